package fleet

import (
	"fmt"
	"time"

	"k8s.io/utils/ptr"

	"flux-sharder/internal/placement"
)

// What Cozystack's flux-shard-operator leaves in a cluster.
const (
	// RivalName names its Deployment and its MutatingWebhookConfiguration.
	RivalName = "flux-shard-operator"
	// TenantShardLabel on a tenant's namespace is where it looks first for the tenant's shard.
	TenantShardLabel = "internal.cozystack.io/flux-shard"

	rivalLease = "flux-shard-operator.cozystack.io"
	// legacyShard is the one Deployment that ran all tenants before it.
	legacyShard = "flux-tenants"
)

// rival is the last renewal of that operator's Lease, and when we saw it.
type rival struct{ renewed, seen time.Time }

// rivalRuns reports whether that operator's Lease is being renewed. A Lease that we
// have only just met counts unless it is minutes old, so that no skew is likely to hide it.
func (s *step) rivalRuns() bool {
	spec := s.snap.lease(rivalLease)
	if spec == nil || spec.RenewTime == nil || ptr.Deref(spec.HolderIdentity, "") == "" {
		return false
	}
	if renewed := spec.RenewTime.Time; !renewed.Equal(s.rival.renewed) {
		seen := s.now
		if s.rival.renewed.IsZero() && (s.snap.ServerClock || s.now.Sub(renewed) > 2*time.Minute) {
			seen = renewed
		}
		s.rival = rival{renewed: renewed, seen: seen}
	}
	// Twice its duration gives a standby replica the time to take over.
	return s.now.Sub(s.rival.seen) < 2*time.Duration(ptr.Deref(spec.LeaseDurationSeconds, 15))*time.Second
}

// yieldToRival stops everything while the other operator works, and names what is left of it.
func (s *step) yieldToRival() {
	if s.Source == nil {
		return
	}
	if s.rivalRuns() {
		s.notify(Error, s.Source.Deployment, "OtherOperator",
			fmt.Sprintf("Cozystack's %s is running, as its Lease %s is being renewed: nothing is changed, since two operators would undo each other", RivalName, rivalLease),
			"take it out of the platform bundle and remove it, as docs/migration.md describes")
		if s.Blocked, s.Yielding = true, true; !s.settings.Preview {
			s.mode = frozen
		}
	}
	if s.snap.RivalWebhook {
		s.notify(Warning, s.Source.Deployment, "OtherWebhook",
			fmt.Sprintf("the webhook of Cozystack's %s is still registered: with nothing behind it, it can delay each new release by 5 s", RivalName),
			"once that operator is gone, run kubectl delete mutatingwebhookconfiguration "+RivalName)
	}
}

// labelTenants keeps each tenant's namespace label in step with its shard, so that
// going back to Cozystack's operator moves nothing. A hand-back takes the labels off.
func (s *step) labelTenants() {
	if !s.Scope.GroupBy.Cozystack() || s.Paused || s.settings.Only != "" || s.mode != sound && s.mode != coasting {
		return
	}
	s.TenantLabels = map[string]string{}
	handBack := s.toMain() == placement.HandBack
	for name, ns := range s.snap.Namespaces {
		home, label := s.Plan.Homes[name], ns.Labels.Get(TenantShardLabel)
		if home != label && (s.View.Accepting[home] && home != "" || handBack) {
			s.TenantLabels[name] = home
		}
	}
}
