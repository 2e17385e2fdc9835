package controller

import (
	"context"
	"fmt"
	"slices"

	"flux-sharder/internal/fleet"
	"flux-sharder/internal/fleet/provision"
	"flux-sharder/internal/object"
	"flux-sharder/internal/timing"
)

// Stop leaves nothing without a controller that a next process may never come for. No task may still be running.
func (r *Reconciler) Stop(ctx context.Context) {
	last := r.latest.Load()
	if last != nil && r.leading.Load() && !last.Inventory.Yielding {
		const doing = "putting back what is in transit, which an operator or the next drain will do"
		r.reporter.trouble(ctx, "put back", wrap(doing, r.putBackAll(ctx, last)))
	}
	r.opts.Goal.end(ctx, r)
}

// putBackAll asks the API server too, as the watch has ended and a write that was cancelled may have landed.
func (r *Reconciler) putBackAll(ctx context.Context, last *fleet.Decision) error {
	const tries = 3
	left := slices.DeleteFunc(r.store.List(), func(o *object.Object) bool { return !answersFor(last, o) })
	if len(left) == 0 && !r.mover.Busy() {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, timing.QuickRequest)
	defer cancel()
	keys := []string{object.MainKey}
	for _, sh := range last.Inventory.Shards {
		keys = append(keys, sh.Key)
	}
	for range tries {
		// The next list shows a write that failed.
		r.inParallel(left, func(o *object.Object) { r.mover.PutBack(ctx, o) })
		left = nil
		_, err := r.opts.API.ListObjects(ctx, withKeys(transitKeys(keys)), func(o *object.Object) {
			if answersFor(last, o) {
				left = append(left, o)
			}
		})
		if err != nil || len(left) == 0 {
			return err
		}
	}
	return fmt.Errorf("%d still have a transit key, such as %s", len(left), left[0].ID)
}

// startStopped starts the shards that this process may have stopped. It reads
// them anew, as the last decision may itself have led to a stop.
func (r *Reconciler) startStopped(ctx context.Context) {
	snap, err := r.opts.API.Gather(ctx)
	r.reporter.trouble(ctx, "gather", err)
	if err != nil {
		return
	}
	snap.Objects = &object.Store{}
	inv := fleet.Decide(r.opts.Clock.Now(), &r.opts.Settings, snap, &fleet.Memory{}).Inventory
	for _, sh := range inv.Shards {
		// This undoes our own stop, and so needs no permission. The shard must only not be meant to stand still.
		meantToStand := sh.Pool.Parked || inv.MainWatches(sh.Key)
		if sh.Stopped() && sh.Ours() && inv.Settings.Concerns(sh.Key) && !meantToStand {
			err := r.opts.API.ChangeDeployment(ctx, sh.Deployment, provision.Started(sh))
			r.reporter.trouble(ctx, sh.Key, wrap("starting "+sh.Key, err))
		}
	}
}
