package controller

import (
	"context"
	"slices"

	coordinationv1 "k8s.io/api/coordination/v1"

	"flux-sharder/internal/fleet"
	"flux-sharder/internal/fleet/shards"
	"flux-sharder/internal/snapshot"
	"flux-sharder/internal/timing"
)

// gather makes the snapshot that the next decision is about.
func (r *Reconciler) gather(ctx context.Context) (*snapshot.Snapshot, error) {
	refusals, wrote := r.tasks.collect()
	r.cacheBehind = r.cacheBehind || wrote
	r.lookForWebhooks()
	snap, err := r.readNamespace(ctx)
	if err != nil {
		return nil, err
	}
	snap.Refusals = refusals
	snap.Objects = &r.store
	r.inbox.addTo(snap)
	return snap, nil
}

// readNamespace reads the cache, or the API server while the cache lacks our own writes: deciding on a stale Deployment
// could roll two shards at once. Only the API server can prove an absence, too. While a watch fails, the cache is not used.
func (r *Reconciler) readNamespace(ctx context.Context) (*snapshot.Snapshot, error) {
	if r.health.watchFails() {
		return r.opts.API.Gather(ctx)
	}
	cached, err := r.opts.API.Cached(ctx)
	if err != nil || !r.cacheBehind && !r.needsAbsence() {
		return cached, err
	}
	live, err := r.opts.API.Gather(ctx)
	if err != nil {
		return nil, err
	}
	r.cacheBehind = cached.Record.Version != live.Record.Version || !slices.Equal(cached.Versions(), live.Versions())
	// Leases come from the watch, so that they never seem to go back in time.
	live.Leases = cached.Leases
	return live, nil
}

// needsAbsence reports whether an object that has no proof by lock is to leave a key whose controller seems to be dead or gone.
func (r *Reconciler) needsAbsence() bool {
	last := r.latest.Load()
	if last == nil {
		return false
	}
	for key, departures := range last.Placement.Departures {
		if departures.NeedProof && (last.View.NeedsFence[key] || !last.View.Watched(key)) {
			return true
		}
	}
	return false
}

// lookForWebhooks reads those of the rivals now and then. We have no permission to watch them.
func (r *Reconciler) lookForWebhooks() {
	names := r.opts.Settings.Webhooks()
	if len(names) == 0 || r.opts.Clock.Since(r.webhooksRead) < timing.Round {
		return
	}
	r.webhooksRead = r.opts.Clock.Now()
	r.spawn(func(ctx context.Context) {
		ctx, cancel := context.WithTimeout(ctx, timing.Request)
		defer cancel()
		found := r.opts.API.Webhooks(ctx, names)
		r.inbox.update(func(in *snapshot.Snapshot) { in.Webhooks = found })
	})
}

// probe asks the API server for a sign of life, when no shard gives one. An answer
// counts only if our cache agrees with it: a stalled watch looks like silent shards.
func (r *Reconciler) probe(d *fleet.Decision) {
	if !d.APIServer.NeedsProbe {
		return
	}
	missedByCache := func(live coordinationv1.Lease) bool {
		outdated := func(sh *shards.Shard) bool {
			return sh.LeaseName == live.Name && versionOf(sh.Lease) != live.ResourceVersion
		}
		return snapshot.Holder(&live) != snapshot.FenceHolder && slices.ContainsFunc(d.Inventory.Shards, outdated)
	}
	r.tasks.start("probe", task{}, func(ctx context.Context) error {
		ctx, cancel := context.WithTimeout(ctx, timing.QuickRequest)
		defer cancel()
		if leases, err := r.opts.API.Leases(ctx); err == nil && !slices.ContainsFunc(leases, missedByCache) {
			r.inbox.update(func(in *snapshot.Snapshot) { in.Probed = r.opts.Clock.Now() })
		}
		return nil
	})
}

func versionOf(lease *coordinationv1.Lease) string {
	if lease == nil {
		return ""
	}
	return lease.ResourceVersion
}
