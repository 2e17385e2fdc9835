package cli

import (
	"context"
	"errors"
	"time"

	"github.com/go-logr/logr"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/clock"

	"flux-sharder/internal/fleet"
	"flux-sharder/internal/kinds"
	"flux-sharder/internal/kube"
	"flux-sharder/internal/object"
)

// target is one kind in a cluster, and the settings to judge it by.
type target struct {
	*kube.Client
	kind     kinds.Kind
	settings fleet.Settings
	// sharded is true if a flag or the operator gives the kind a shard count.
	sharded bool
	clock   clock.PassiveClock
	// skew is how far the API server's clock is ahead of ours.
	skew time.Duration
	// allowForbidden permits a look that lacks the parts in snapshot.Unread.
	allowForbidden bool
}

// now returns the time by the API server's clock.
func (t *target) now() time.Time { return t.clock.Now().Add(t.skew) }

// look reads everything once and decides.
func (t *target) look(ctx context.Context) (*fleet.Decision, error) {
	store := &object.Store{}
	now := t.now()
	put := func(o *object.Object) { store.Put(o, now) }
	if _, err := t.ListObjects(ctx, metav1.ListOptions{ResourceVersion: "0"}, put); err != nil {
		return nil, err
	}
	return t.lookAt(ctx, store)
}

// lookAtAll returns a decision for each kind that can be read, and an error that says why the others cannot.
func lookAtAll(ctx context.Context, targets []*target) ([]*fleet.Decision, error) {
	var views []*fleet.Decision
	var failures []error
	for _, t := range targets {
		view, err := t.look(ctx)
		if err != nil {
			failures = append(failures, err)
			continue
		}
		views = append(views, view)
	}
	return views, errors.Join(failures...)
}

// viewOf returns the decision that is about a kind, or nil.
func viewOf(views []*fleet.Decision, kind kinds.Kind) *fleet.Decision {
	for _, view := range views {
		if view.Settings.Program == kind.Program {
			return view
		}
	}
	return nil
}

// anyView returns one of the decisions, for reading what the snapshots of all kinds have in common.
func anyView(views []*fleet.Decision) *fleet.Decision { return views[0] }

// watch keeps a store in step with the kind's objects until ctx ends. It returns after the first list.
func (t *target) watch(ctx context.Context, store *object.Store, changed func(old, o *object.Object)) {
	ctx = logr.NewContext(ctx, logr.Discard())
	t.WatchObjects(ctx, kube.Watcher{
		Objects:       store,
		ObjectChanged: changed,
		Go:            func(task func(context.Context)) { go task(ctx) },
	})
}

// lookAt decides on objects that are already loaded. The Leases are read last, so that they are fresh.
func (t *target) lookAt(ctx context.Context, store *object.Store) (*fleet.Decision, error) {
	snap, err := t.Snapshot(ctx, t.settings.Webhooks())
	if err != nil {
		return nil, err
	}
	if len(snap.Unread) > 0 && !t.allowForbidden {
		return nil, errors.New(snap.Unread[0].Why)
	}
	snap.Objects = store
	settings := t.settings
	if !t.sharded {
		settings.Shards = settings.StandingCount(object.DefaultPool, snap.Deployments)
	}
	return fleet.Decide(t.now(), &settings, snap, &fleet.Memory{}), nil
}
