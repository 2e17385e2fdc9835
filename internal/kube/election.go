package kube

import (
	"context"
	"os"

	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/client-go/tools/leaderelection/resourcelock"

	"flux-sharder/internal/snapshot"
	"flux-sharder/internal/timing"
)

// newLeaderLock returns the lock on which the operator's replicas elect one of them.
func (c *Client) newLeaderLock() (resourcelock.Interface, error) {
	host, err := os.Hostname()
	if err != nil {
		return nil, err
	}
	replica := resourcelock.ResourceLockConfig{Identity: host + "_" + string(uuid.NewUUID())}
	lock, err := resourcelock.NewFromKubeconfig(
		resourcelock.LeasesResourceLock, c.Namespace, snapshot.LeaderLease, replica, c.config, timing.FluxLease.RenewDeadline(),
	)
	return &leaderLock{Interface: lock}, err
}

// leaderLock frees the Lease only if it is still its own. client-go goes by what it saw at its last renewal, so a
// leader that was frozen or cut off would free its successor's Lease, and a third process would lead beside that one.
type leaderLock struct {
	resourcelock.Interface
	// holder is that of the version which an update replaces.
	holder string
}

func (l *leaderLock) Get(ctx context.Context) (*resourcelock.LeaderElectionRecord, []byte, error) {
	record, raw, err := l.Interface.Get(ctx)
	if err == nil {
		l.holder = record.HolderIdentity
	}
	return record, raw, err
}

// Update relies on client-go to get the Lease just before it frees it.
func (l *leaderLock) Update(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	if record.HolderIdentity == "" && l.holder != l.Identity() {
		return nil
	}
	return l.Interface.Update(ctx, record)
}
