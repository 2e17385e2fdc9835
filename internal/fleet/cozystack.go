package fleet

import "flux-sharder/internal/placement"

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
