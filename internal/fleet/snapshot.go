// Package fleet decides what to do with a cluster: it joins cloning, liveness,
// placement and rollouts into one step from a Snapshot to a Decision. It has no
// API client and no clock. The operator applies the Decision and the other
// commands print it, so they judge by the same rules.
package fleet

import (
	"time"

	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"flux-sharder/internal/placement"
	"flux-sharder/internal/release"
	"flux-sharder/internal/shard"
)

// Settings are what the user chose.
type Settings struct {
	// Namespace is Flux's. Source names the source Deployment, or is "" to find it.
	Namespace, Source string
	// Shards is the count, unless Auto is set.
	Shards int
	Auto   *Auto
	Clone  shard.Options
	Policy placement.Policy
	// AdoptShards takes over the shard Deployments that others made.
	AdoptShards bool
	// IdleWait is how long a roll waits for a busy shard before emptying it.
	IdleWait time.Duration
	// FallbackAfter is for how long no shard must take work before releases go back
	// to the main controller. Zero is never.
	FallbackAfter time.Duration
	// Unelected marks an operator without leader election, which gives way to one with it.
	Unelected bool

	// Preview decides as if the shards that do not exist yet were live, and as if
	// whatever makes the operator wait had passed. Its decisions are not for applying.
	Preview bool
	// Only restricts what is done to emptying the shard with this key.
	Only string
}

// Migrating reports whether the cluster may have been sharded by something else.
func (s Settings) Migrating() bool { return s.AdoptShards || s.Policy.GroupBy.Cozystack() }

// Snapshot is one look at the cluster. A Decider changes nothing in it.
type Snapshot struct {
	// These are all in Flux's namespace.
	Deployments []appsv1.Deployment
	Pods        []corev1.Pod
	Leases      []coordinationv1.Lease
	Services    []corev1.Service

	APIServerIP string
	// RivalWebhook means that the webhook of Cozystack's operator is registered.
	RivalWebhook bool
	// ServerClock means that the time given with it is by the API server's clock.
	ServerClock bool
	Record      Record
	Releases    *release.Store
	Namespaces  map[string]placement.Namespace
	// NamespacesVersion changes whenever Namespaces does.
	NamespacesVersion uint64
}

// LeaderLease is the Lease, in Flux's namespace, on which the operator's replicas elect one of them.
const LeaderLease = "flux-sharder-leader-election"

// Leader reports whether the operator has a Lease, and whether a replica holds it.
func (s *Snapshot) Leader(now time.Time) (known, alive bool) {
	spec := s.lease(LeaderLease)
	if spec == nil || spec.RenewTime == nil {
		return false, false
	}
	return true, ptr.Deref(spec.HolderIdentity, "") != "" && now.Sub(spec.RenewTime.Time) < time.Minute
}

func (s *Snapshot) lease(name string) *coordinationv1.LeaseSpec {
	for i := range s.Leases {
		if s.Leases[i].Name == name {
			return &s.Leases[i].Spec
		}
	}
	return nil
}
