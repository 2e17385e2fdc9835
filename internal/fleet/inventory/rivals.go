package inventory

import (
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/utils/ptr"

	"flux-sharder/internal/snapshot"
)

// Rival is another operator that could be sharding this cluster.
type Rival struct {
	// Lease is the one that it leads with, and Webhook names its MutatingWebhookConfiguration, if it has one.
	Name, Lease, Webhook string
	// Fix says how to get rid of it.
	Fix string
	// Succession is how long a standby has to take a Lease that the leader gave up.
	Succession time.Duration
}

var elected = Rival{
	Name: "another flux-sharder", Lease: snapshot.LeaderLease, Succession: 20 * time.Second,
	Fix: "stop this one and change the other's settings; to hand everything back, run flux-sharder drain --all",
}

// renewal is the last one of a rival's Lease, and when we saw it.
type renewal struct{ renewed, seen time.Time }

// runs reports whether a rival's Lease is being renewed, or was given up only just. One that
// we have only just met counts unless it is minutes old, so that no skew is likely to hide it.
func (t *Taker) runs(now time.Time, snap *snapshot.Snapshot, rival Rival) bool {
	lease := snap.Lease(rival.Lease)
	if lease == nil || lease.Spec.RenewTime == nil {
		return false
	}
	last, met := t.rivals[rival.Lease]
	if renewed := lease.Spec.RenewTime.Time; !renewed.Equal(last.renewed) {
		if last = (renewal{renewed, now}); !met && (snap.ServerClock || now.Sub(renewed) > 2*time.Minute) {
			last.seen = renewed
		}
		t.rivals[rival.Lease] = last
	}
	if snapshot.Holder(lease) == "" {
		return rival.Succession > 0 && now.Sub(last.seen) < rival.Succession
	}
	// Twice its duration gives a standby replica the time to take over.
	return now.Sub(last.seen) < 2*time.Duration(ptr.Deref(lease.Spec.LeaseDurationSeconds, 15))*time.Second
}

// yieldToRivals stops everything while another operator works, and names the webhooks that are left.
func (t *Taker) yieldToRivals(now time.Time, inv *Inventory, snap *snapshot.Snapshot) {
	var main *appsv1.Deployment
	if inv.Main != nil {
		main = inv.Main.Deployment
	}
	if t.rivals == nil {
		t.rivals = map[string]renewal{}
	}
	yield := func(rival Rival) bool {
		runs := t.runs(now, snap, rival)
		if runs {
			inv.Events = append(inv.Events, inv.Say.OtherOperator(main, rival.Name, rival.Lease, rival.Fix))
			if inv.Blocked, inv.Yielding = true, true; !inv.Settings.Preview {
				inv.Mode = Frozen
			}
		}
		return runs
	}
	inv.Outranked = inv.Settings.Unelected && yield(elected)
	for _, rival := range inv.Settings.Rivals {
		if yield(rival); slices.Contains(snap.Webhooks, rival.Webhook) {
			inv.Events = append(inv.Events, inv.Say.OtherWebhook(main, rival.Name, rival.Webhook))
		}
	}
}
