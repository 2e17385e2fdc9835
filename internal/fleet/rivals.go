package fleet

import (
	"fmt"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/utils/ptr"
)

// rivals are the other operators that could be sharding this cluster.
type rivals struct{ cozystack, elected rival }

// rival is the last renewal of an operator's Lease, and when we saw it.
type rival struct{ renewed, seen time.Time }

// succession is how long a standby flux-sharder has to take a Lease that the leader gave up.
const succession = 20 * time.Second

// runs reports whether a Lease is being renewed, or was given up less than grace ago. One that
// we have only just met counts unless it is minutes old, so that no skew is likely to hide it.
func (r *rival) runs(now time.Time, snap *Snapshot, lease string, grace time.Duration) bool {
	spec := snap.lease(lease)
	if spec == nil || spec.RenewTime == nil {
		return false
	}
	if renewed := spec.RenewTime.Time; !renewed.Equal(r.renewed) {
		seen := now
		if r.renewed.IsZero() && (snap.ServerClock || now.Sub(renewed) > 2*time.Minute) {
			seen = renewed
		}
		*r = rival{renewed: renewed, seen: seen}
	}
	if ptr.Deref(spec.HolderIdentity, "") == "" {
		return grace > 0 && now.Sub(r.seen) < grace
	}
	// Twice its duration gives a standby replica the time to take over.
	return now.Sub(r.seen) < 2*time.Duration(ptr.Deref(spec.LeaseDurationSeconds, 15))*time.Second
}

// yieldToRivals stops everything while another operator works, and names what is left of Cozystack's.
func (s *step) yieldToRivals() {
	var source *appsv1.Deployment
	if s.Source != nil {
		source = s.Source.Deployment
	}
	yield := func(name, lease, fix string) {
		s.notify(Error, source, "OtherOperator",
			fmt.Sprintf("%s is running, as its Lease %s is being renewed: nothing is changed, since two operators would undo each other", name, lease), fix)
		if s.Blocked, s.Yielding = true, true; !s.settings.Preview {
			s.mode = frozen
		}
	}
	if s.Outranked = s.settings.Unelected && s.rivals.elected.runs(s.now, s.snap, LeaderLease, succession); s.Outranked {
		yield("another flux-sharder", LeaderLease, "stop this one and change the other's settings; to hand everything back, run flux-sharder drain --all")
	}
	if s.rivals.cozystack.runs(s.now, s.snap, rivalLease, 0) {
		yield("Cozystack's "+RivalName, rivalLease, "take it out of the platform bundle and remove it, as docs/migration.md describes")
	}
	if s.snap.RivalWebhook {
		s.notify(Warning, source, "OtherWebhook",
			fmt.Sprintf("the webhook of Cozystack's %s is still registered: with nothing behind it, it can delay each new release by 5 s", RivalName),
			"once that operator is gone, run kubectl delete mutatingwebhookconfiguration "+RivalName)
	}
}
