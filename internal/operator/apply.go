package operator

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"strings"
	"time"

	"flux-sharder/internal/clone"
	"flux-sharder/internal/fleet"
	"flux-sharder/internal/fleet/inventory"
	"flux-sharder/internal/fleet/provision"
	"flux-sharder/internal/fleet/survey"
	"flux-sharder/internal/handover"
	"flux-sharder/internal/object"
	"flux-sharder/internal/snapshot"

	"golang.org/x/sync/errgroup"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// view is the guard's, with our fences, and with the shards that are about to stop closed to new work.
func (l *Loop) view(d *fleet.Decision) *handover.View {
	view := d.States.View
	view.Accepting, view.Fenced = maps.Clone(view.Accepting), map[string]time.Time{}
	for _, change := range d.Provision.Changes {
		if change.Action == provision.Roll {
			view.Accepting[change.Shard.Key] = false
		}
		// A pod that is about to start is no longer absent.
		view.Uncached = view.Uncached && change.Action != provision.Start
	}
	for key, f := range l.fences.held {
		view.Fenced[key] = f.written.Add(fenceTrusted)
	}
	return &view
}

// write attempts something that the cache will have to catch up with.
func (l *Loop) write(ctx context.Context, task, what string, do func() error) {
	l.attempt(ctx, task, func() error {
		l.ahead.Store(true)
		return doing(what, do())
	})
}

// doing adds to an error, if there is one, what failed.
func doing(what string, err error) error {
	if err != nil {
		return fmt.Errorf("%s: %w", what, err)
	}
	return nil
}

// apply makes a decision's changes. One that fails holds up no other.
func (l *Loop) apply(ctx context.Context, d *fleet.Decision) {
	plan, api := d.Provision, l.opts.API
	if plan.Service != nil {
		l.write(ctx, "service", "writing Service "+plan.Service.Name, func() error { return api.Put(ctx, plan.Service) })
	}
	inParallel(l.opts.Parallel, plan.Changes, func(change provision.Change) {
		l.attempt(ctx, change.Shard.Key, func() error { return l.change(ctx, d, change) })
	})
	if name := plan.UnusedService; name != "" {
		l.write(ctx, "service", "deleting "+name, func() error { return api.Remove(ctx, &corev1.Service{ObjectMeta: l.named(name)}) })
	}
	for _, name := range plan.UnusedLeases {
		l.write(ctx, "lease", "deleting "+name, func() error { return api.Remove(ctx, &coordinationv1.Lease{ObjectMeta: l.named(name)}) })
	}
}

// inParallel calls do for each item, up to limit at once, and waits for them all.
func inParallel[T any](limit int, items []T, do func(T)) {
	var group errgroup.Group
	group.SetLimit(max(limit, 1))
	for _, item := range items {
		group.Go(func() error { do(item); return nil })
	}
	_ = group.Wait()
}

// withKeys selects the objects that have any of these keys.
func withKeys(keys []string) metav1.ListOptions {
	return metav1.ListOptions{LabelSelector: fmt.Sprintf("%s in (%s)", object.KeyLabel, strings.Join(keys, ","))}
}

func (l *Loop) named(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: l.opts.Settings.Namespace, Name: name}
}

func (l *Loop) change(ctx context.Context, d *fleet.Decision, c provision.Change) error {
	if ok, err := l.preconditionMet(ctx, d, c); !ok {
		return err
	}
	l.ahead.Store(true)
	if err := l.opts.API.ChangeDeployment(ctx, c.Shard.Deployment, c.To); err != nil {
		return fmt.Errorf("cannot %s Deployment %s: %w", c.Action, cmp.Or(c.To, c.Shard.Deployment).Name, err)
	}
	if c.Event.Reason != "" {
		l.reporter.tell(c.Event)
	}
	// What admission changed would count as drift, and be rolled away for ever.
	if c.Action == provision.Create || c.Action == provision.Roll {
		if hash := clone.TemplateHash(c.To); c.To.Annotations[inventory.StoredAnnotation] != hash {
			return l.opts.API.Annotate(ctx, c.To, inventory.StoredAnnotation, hash)
		}
	}
	return nil
}

// preconditionMet checks a change's precondition against the API server, not the cache.
func (l *Loop) preconditionMet(ctx context.Context, d *fleet.Decision, c provision.Change) (bool, error) {
	switch c.Only {
	case provision.Always:
		return true, nil
	case provision.IfDown:
		leases, err := l.opts.API.Leases(ctx)
		live := (&snapshot.Snapshot{Leases: leases}).Lease(c.Shard.LeaseName)
		return err == nil && versionOf(live) == versionOf(c.Shard.Lease), err
	}
	keys := []string{c.Shard.Key}
	if c.Shard.Ownership == inventory.Retiring {
		keys = c.Shard.Controller.Keys()
	}
	for _, key := range keys {
		keys = append(keys, cmp.Or(object.TransitKey(key), key))
	}
	var activity survey.Activity
	now := l.opts.Clock.Now()
	_, err := l.opts.API.ListObjects(ctx, withKeys(keys), func(o *object.Object) {
		o.Changed = now
		if known := l.store.Get(o.ID); known != nil && known.Status == o.Status && known.Key == o.Key {
			o.Seen = known.Seen
		}
		activity.Add(o, d.Answers.Answers[o.Key].Classify(o, now), now)
	})
	return err == nil && (activity.Objects == 0 || c.Only == provision.IfIdle && activity.Active == 0), err
}

// labelNamespaces writes the profile's labels beside the loop, as a first placement may have thousands.
func (l *Loop) labelNamespaces(d *fleet.Decision) {
	if len(d.Placement.NamespaceLabels) == 0 || l.labelling.Swap(true) {
		return
	}
	l.spawn(func(ctx context.Context) {
		defer l.labelling.Store(false)
		profile := d.Settings.Policy.GroupBy.Profile
		what := fmt.Sprintf("setting %s on a tenant's namespace, which --group-by=%s needs the permission for", profile.NamespaceLabel, profile.Name)
		for name, key := range d.Placement.NamespaceLabels {
			var has string
			if l.locked(func() { has = l.seen.Namespaces[name].Labels.Get(profile.NamespaceLabel) }); has != key {
				ctx, cancel := context.WithTimeout(ctx, requestTimeout)
				l.attempt(ctx, "tenant labels", func() error { return doing(what, l.opts.API.LabelNamespace(ctx, name, profile.NamespaceLabel, key)) })
				cancel()
			}
		}
	})
}
