package controller

import (
	"context"
	"slices"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"flux-sharder/internal/fleet"
	"flux-sharder/internal/liveness"
)

// probe asks the API server for a sign of life, when no shard gives one. An answer
// counts only if our cache agrees with it: a stalled watch looks like silent shards.
func (e *Engine) probe(ctx context.Context, d *fleet.Decision) {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	var leases coordinationv1.LeaseList
	unseen := func(live coordinationv1.Lease) bool {
		return slices.ContainsFunc(d.Shards, func(sh *fleet.Shard) bool {
			return sh.LeaseName == live.Name && ptr.Deref(live.Spec.HolderIdentity, "") != liveness.FenceHolder &&
				(sh.Lease == nil || sh.Lease.ResourceVersion != live.ResourceVersion)
		})
	}
	if e.client.List(ctx, &leases, client.InNamespace(e.Settings.Namespace)) == nil && !slices.ContainsFunc(leases.Items, unseen) {
		e.withDecider(func(d *fleet.Decider) { d.Answered(time.Now()) })
	}
}
