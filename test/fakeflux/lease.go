package fakeflux

import (
	"context"
	"errors"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/uuid"
	coordinationclient "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/client-go/tools/leaderelection"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
)

var errLeaseLost = errors.New("leader election lost")

func (c *container) newLock() (*resourcelock.LeaseLock, error) {
	leases, err := coordinationclient.NewForConfig(c.config)
	return &resourcelock.LeaseLock{
		LeaseMeta:  metav1.ObjectMeta{Namespace: c.namespace, Name: c.program.lease(c.flags.selector)},
		Client:     leases,
		LockConfig: resourcelock.ResourceLockConfig{Identity: c.pod + "_" + string(uuid.NewUUID())},
	}, err
}

// holdLease takes the Lease, calls acquired, and renews until ctx ends or the Lease is lost.
// acquired is called again if a thawed or delayed process gets its Lease back.
func (c *container) holdLease(ctx context.Context, lock *resourcelock.LeaseLock, acquired func()) error {
	var limit <-chan time.Time
	for {
		if err := c.elect(ctx, lock, limit, acquired); err != nil {
			return err
		}
		if ctx.Err() != nil || !c.gate.shut() && !c.stillHolds(ctx, lock) {
			return errLeaseLost
		}
		// A frozen process notices nothing. Once thawed, it works on while it tries to renew.
		if err := c.gate.pass(ctx); err != nil {
			return err
		}
		limit = time.After(c.flags.renewDeadline)
	}
}

// stillHolds reports whether the API server answers, and names this process as the holder. A renewal
// was then missed only because the machine is busy. A real controller would exit, and abort its actions.
func (c *container) stillHolds(ctx context.Context, lock *resourcelock.LeaseLock) bool {
	ctx, cancel := context.WithTimeout(ctx, c.flags.renewDeadline)
	defer cancel()
	held, _, err := lock.Get(ctx)
	return err == nil && held.HolderIdentity == lock.Identity()
}

// elect runs one term as leader. It gives up if limit fires before the term begins.
func (c *container) elect(ctx context.Context, lock *resourcelock.LeaseLock, limit <-chan time.Time, acquired func()) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	leading := make(chan struct{})
	elector, err := leaderelection.NewLeaderElector(leaderelection.LeaderElectionConfig{
		Lock:          lock,
		LeaseDuration: c.flags.leaseDuration,
		RenewDeadline: c.flags.renewDeadline,
		RetryPeriod:   c.flags.retryPeriod,
		Callbacks: leaderelection.LeaderCallbacks{
			OnStartedLeading: func(context.Context) { close(leading) },
			OnStoppedLeading: func() {},
		},
	})
	if err != nil {
		return err
	}
	go func() {
		select {
		case <-leading:
			acquired()
		case <-limit:
			cancel()
		case <-ctx.Done():
		}
	}()
	elector.Run(ctx)
	return nil
}

// releaseLease writes what client-go writes on a clean stop. It is separate from the election
// because the Lease must outlast the last worker, and a killed process must keep it.
func releaseLease(ctx context.Context, lock *resourcelock.LeaseLock) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 2*time.Second)
	defer cancel()
	held, _, err := lock.Get(ctx)
	if err != nil || held.HolderIdentity != lock.Identity() {
		return
	}
	now := metav1.Now()
	_ = lock.Update(ctx, resourcelock.LeaderElectionRecord{
		LeaderTransitions: held.LeaderTransitions, LeaseDurationSeconds: 1, AcquireTime: now, RenewTime: now,
	})
}
