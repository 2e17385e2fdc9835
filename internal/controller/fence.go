package controller

import (
	"cmp"
	"context"
	"fmt"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"flux-sharder/internal/fleet"
	"flux-sharder/internal/handover"
	"flux-sharder/internal/liveness"
	"flux-sharder/internal/shard"
)

const (
	// fenceSeconds is how long a fence keeps its shard out after each write.
	fenceSeconds = 60
	// fenceTrusted is how much of that we rely on: a label write begun at its end still lands in time.
	fenceTrusted = fenceSeconds*time.Second - handover.WriteTimeout - 5*time.Second
	fenceRenewal = 10 * time.Second
)

// fence is a dead shard's Lease while we hold it.
type fence struct {
	// lease is as we wrote it, which the cache may not show yet.
	lease *coordinationv1.Lease
	// over is the holder that it was taken from.
	over    string
	written time.Time
}

// raiseFences takes and renews the Leases that the decision asks for, and stops
// relying on all others.
func (e *Engine) raiseFences(ctx context.Context, d *fleet.Decision) {
	held := map[string]fence{}
	for _, sh := range d.Shards {
		if !sh.Fence {
			continue
		}
		f, ok := e.fences[sh.Key]
		if ok = ok && (sh.Holder() == liveness.FenceHolder || sh.Holder() == f.over); !ok {
			f = fence{lease: sh.Lease, over: sh.Holder()}
		}
		if time.Since(f.written) >= fenceRenewal && !e.attempt(ctx, "fence "+sh.Key, func() error { return e.take(ctx, sh, &f) }) {
			continue
		}
		if held[sh.Key] = f; !ok && f.over != liveness.FenceHolder {
			e.reporter.notice(fleet.Notice{Severity: fleet.Info, Deployment: sh.Deployment, Problem: shard.Problem{
				Reason: "ShardFenced", Message: fmt.Sprintf("took the Lease of %s, so that it cannot start while its releases leave", sh.Key),
			}})
		}
	}
	e.fences = held
}

// take writes over the very Lease that was found silent. A renewal since then makes it fail.
func (e *Engine) take(ctx context.Context, sh *fleet.Shard, f *fence) error {
	now := time.Now()
	lease := f.lease.DeepCopy()
	if lease == nil {
		lease = &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Namespace: e.Settings.Namespace, Name: sh.LeaseName}}
	}
	lease.Spec.HolderIdentity, lease.Spec.LeaseDurationSeconds = new(liveness.FenceHolder), new(int32(fenceSeconds))
	lease.Spec.RenewTime = new(metav1.NewMicroTime(now))
	var err error
	if f.lease == nil {
		err = e.client.Create(ctx, lease)
	} else {
		err = e.client.Update(ctx, lease)
	}
	if err != nil {
		if !apierrors.IsConflict(err) && !apierrors.IsAlreadyExists(err) {
			e.withDecider((*fleet.Decider).Refused)
		}
		return fmt.Errorf("fencing %s: %w", sh.Key, err)
	}
	f.lease, f.written = lease, now
	return nil
}

// lowerFences gives up the Leases that are no longer needed, ours or an earlier
// process's, so that what is left on a shard gets its controller back. before are
// the fences that we held until this step.
func (e *Engine) lowerFences(ctx context.Context, d *fleet.Decision, before map[string]fence) {
	earlier := e.unneeded
	e.unneeded = map[string]time.Time{}
	if d.Yielding {
		return // the other operator may rely on them, and ours run out by themselves
	}
	for _, sh := range d.Shards {
		_, ours := before[sh.Key]
		since, waiting := earlier[sh.Key]
		if sh.Fence || sh.Holder() != liveness.FenceHolder || e.Assist && !ours && !waiting {
			continue
		}
		// A label write that was begun under the fence must have landed first.
		if e.unneeded[sh.Key] = cmp.Or(since, time.Now()); time.Since(e.unneeded[sh.Key]) < handover.WriteTimeout {
			continue
		}
		e.attempt(ctx, "fence "+sh.Key, func() error {
			lease := sh.Lease.DeepCopy()
			lease.Spec.HolderIdentity, lease.Spec.LeaseDurationSeconds = new(""), new(int32(1))
			if err := e.client.Update(ctx, lease); client.IgnoreNotFound(err) != nil {
				return fmt.Errorf("giving up the Lease of %s: %w", sh.Key, err)
			}
			return nil
		})
	}
}
