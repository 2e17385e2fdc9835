package controller

import (
	"cmp"
	"context"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"flux-sharder/internal/fleet"
	"flux-sharder/internal/fleet/shards"
	"flux-sharder/internal/object"
	"flux-sharder/internal/snapshot"
	"flux-sharder/internal/timing"
)

// fences are the Leases of dead shards that we hold, so that no process of theirs can start.
type fences struct {
	// held are those that the last decision relied on, by key.
	held map[string]fence
	// unneededSince has the others that still stand.
	unneededSince map[string]time.Time
}

type fence struct {
	// lease is as we wrote it, which the cache may not show yet.
	lease *coordinationv1.Lease
	// takenFrom is the holder before us.
	takenFrom string
	written   time.Time
}

// raiseFences takes and renews the Leases that the decision asks for, and stops relying on all others.
func (r *Reconciler) raiseFences(ctx context.Context, d *fleet.Decision) {
	before := r.fences.held
	r.fences.held = map[string]fence{}
	for _, sh := range d.Inventory.Leased() {
		if !d.Provision.Fences[sh.Key] {
			continue
		}
		f, stood := before[sh.Key]
		if !stood || !sh.Fenced() && sh.Holder() != f.takenFrom {
			f = fence{lease: sh.Lease, takenFrom: sh.Holder()}
		}
		isNew := f.written.IsZero() && !sh.Fenced()
		write := func(ctx context.Context) error { return r.writeFence(ctx, sh, &f) }
		if r.opts.Clock.Since(f.written) >= timing.FenceRenewal && !r.tasks.attempt(ctx, "fence "+sh.Key, write) {
			continue
		}
		r.fences.held[sh.Key] = f
		switch {
		case isNew && sh.Key == object.MainKey:
			r.reporter.tell(d.Inventory.Say.MainHeld(sh.Deployment))
		case isNew:
			r.reporter.tell(d.Inventory.Say.ShardFenced(sh.Deployment, sh.Key))
		}
	}
}

// writeFence writes over the very Lease that was found silent. A renewal since then makes it fail.
func (r *Reconciler) writeFence(ctx context.Context, sh *shards.Shard, f *fence) error {
	now := r.opts.Clock.Now()
	lease := r.heldBy(snapshot.FenceHolder, sh.LeaseName, f.lease, timing.Fence)
	err := r.opts.API.Put(ctx, lease)
	switch {
	case err == nil:
		f.lease = lease
		f.written = now
	case !lostRace(err):
		r.inbox.update(func(in *snapshot.Snapshot) { in.LeaseRefused = true })
	}
	return wrap("fencing "+object.Where(sh.Key), err)
}

// heldBy returns the next version of a Lease, as a holder takes or renews it now. last is nil if there is no such Lease.
func (r *Reconciler) heldBy(holder, name string, last *coordinationv1.Lease, lasts time.Duration) *coordinationv1.Lease {
	now := metav1.NewMicroTime(r.opts.Clock.Now())
	lease := cmp.Or(last.DeepCopy(), &coordinationv1.Lease{ObjectMeta: r.named(name)})
	if snapshot.Holder(lease) != holder {
		lease.Spec.AcquireTime = &now
	}
	lease.Spec.HolderIdentity = &holder
	lease.Spec.LeaseDurationSeconds = new(int32(lasts.Seconds()))
	lease.Spec.RenewTime = &now
	return lease
}

// lowerFences gives up those that are no longer needed, so that what is left on a shard gets its controller back.
// An earlier process may have raised them.
func (r *Reconciler) lowerFences(ctx context.Context, d *fleet.Decision) {
	earlier := r.fences.unneededSince
	r.fences.unneededSince = map[string]time.Time{}
	if d.Inventory.Yielding {
		// The other operator may rely on them, and ours run out by themselves.
		return
	}
	now := r.opts.Clock.Now()
	for _, sh := range d.Inventory.Leased() {
		// A drain of one shard does not judge the others, and so cannot tell that their fences are unneeded.
		if !sh.Fenced() || d.Provision.Fences[sh.Key] || !d.Settings.Concerns(sh.Key) {
			continue
		}
		since, seenBefore := earlier[sh.Key]
		r.fences.unneededSince[sh.Key] = cmp.Or(since, now)
		// A write of a key that was begun under a shard's fence must have landed first.
		if seenBefore && (now.Sub(since) >= timing.KeyWrite || sh.Key == object.MainKey) {
			r.free(ctx, sh)
		}
	}
}

// freeLeases lets the next process of each shard that has crashed lead at once.
func (r *Reconciler) freeLeases(ctx context.Context, d *fleet.Decision) {
	for _, sh := range d.Provision.Vacant {
		if r.free(ctx, sh) {
			r.reporter.tell(d.Inventory.Say.ShardCrashed(sh.Deployment, sh.Key))
		}
	}
}

// free gives up the very version of a Lease that was judged, as its holder would on a clean stop.
func (r *Reconciler) free(ctx context.Context, sh *shards.Shard) bool {
	lease := sh.Lease.DeepCopy()
	lease.Spec.HolderIdentity = new("")
	lease.Spec.LeaseDurationSeconds = new(int32(1))
	return r.tasks.attempt(ctx, "fence "+sh.Key, func(ctx context.Context) error {
		return wrap("freeing the Lease of "+object.Where(sh.Key), client.IgnoreNotFound(r.opts.API.Put(ctx, lease)))
	})
}
