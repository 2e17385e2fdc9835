package controller

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"time"

	"golang.org/x/sync/errgroup"
	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"flux-sharder/internal/fleet"
	"flux-sharder/internal/handover"
	"flux-sharder/internal/release"
	"flux-sharder/internal/shard"
)

// publish gives the guard its view, with our fences, and with the shards that are about to stop closed to new work.
func (e *Engine) publish(d *fleet.Decision) {
	view := d.View
	view.Accepting = maps.Clone(view.Accepting)
	for _, change := range d.Changes {
		if change.Kind == fleet.Roll {
			view.Accepting[change.Key] = false
		}
	}
	view.Fenced = make(map[string]time.Time, len(e.fences))
	for key, f := range e.fences {
		view.Fenced[key] = f.written.Add(fenceTrusted)
	}
	e.mover.SetView(&view)
}

// apply makes a decision's changes. One that fails holds up no other.
func (e *Engine) apply(ctx context.Context, d *fleet.Decision) {
	if d.Service != nil {
		e.attempt(ctx, "service", func() error { return e.putService(ctx, d.Service) })
	}
	var group errgroup.Group
	group.SetLimit(8)
	for _, change := range d.Changes {
		group.Go(func() error {
			e.attempt(ctx, change.Key, func() error { return e.change(ctx, change) })
			return nil
		})
	}
	_ = group.Wait()

	inFlux := func(name string) metav1.ObjectMeta {
		return metav1.ObjectMeta{Namespace: e.Settings.Namespace, Name: name}
	}
	if d.Litter.Service {
		e.attempt(ctx, "service", func() error { return e.remove(ctx, &corev1.Service{ObjectMeta: inFlux(shard.ServiceName)}) })
	}
	for _, name := range d.Litter.Leases {
		e.attempt(ctx, "lease", func() error { return e.remove(ctx, &coordinationv1.Lease{ObjectMeta: inFlux(name)}) })
	}
}

func (e *Engine) remove(ctx context.Context, object client.Object) error {
	e.ahead.Store(true)
	if err := e.client.Delete(ctx, object); client.IgnoreNotFound(err) != nil {
		return fmt.Errorf("deleting %s: %w", object.GetName(), err)
	}
	return nil
}

func (e *Engine) putService(ctx context.Context, service *corev1.Service) (err error) {
	e.ahead.Store(true)
	if service.ResourceVersion == "" {
		err = e.client.Create(ctx, service)
	} else {
		err = e.client.Update(ctx, service)
	}
	if err != nil {
		return fmt.Errorf("writing Service %s: %w", service.Name, err)
	}
	return nil
}

// change writes one Deployment, over the very version that was judged.
func (e *Engine) change(ctx context.Context, c fleet.Change) error {
	if ok, err := e.preconditionMet(ctx, c); !ok {
		return err
	}
	e.ahead.Store(true)
	var err error
	subject := c.To
	switch c.Kind {
	case fleet.Create:
		err = e.client.Create(ctx, c.To)
	case fleet.Delete:
		subject = c.From
		err = e.client.Delete(ctx, c.From, client.Preconditions{UID: &c.From.UID, ResourceVersion: &c.From.ResourceVersion},
			client.PropagationPolicy(metav1.DeletePropagationBackground))
	default:
		// A patch, because an update would drop the fields that this binary does not know.
		err = e.client.Patch(ctx, c.To, client.MergeFromWithOptions(c.From, client.MergeFromWithOptimisticLock{}))
	}
	if err != nil {
		return fmt.Errorf("cannot %s Deployment %s: %w", c.Kind, subject.Name, err)
	}
	if c.Reason != "" {
		e.reporter.notice(fleet.Notice{Severity: fleet.Info, Deployment: subject, Problem: shard.Problem{Reason: c.Reason, Message: c.Message}})
	}
	if c.Kind == fleet.Create || c.Kind == fleet.Roll {
		return e.noteStored(ctx, c.To)
	}
	return nil
}

// noteStored records the template as it was stored, if admission changed it.
// Otherwise that change would count as drift, and be rolled away for ever.
func (e *Engine) noteStored(ctx context.Context, stored *appsv1.Deployment) error {
	hash := fleet.TemplateHash(stored)
	if stored.Annotations[fleet.StoredAnnotation] == hash {
		return nil
	}
	next := stored.DeepCopy()
	metav1.SetMetaDataAnnotation(&next.ObjectMeta, fleet.StoredAnnotation, hash)
	if err := e.client.Patch(ctx, next, client.MergeFrom(stored)); err != nil {
		return fmt.Errorf("annotating Deployment %s: %w", stored.Name, err)
	}
	return nil
}

// preconditionMet checks a change's precondition against the API server, not the cache.
func (e *Engine) preconditionMet(ctx context.Context, c fleet.Change) (bool, error) {
	if c.Only == fleet.Always {
		return true, nil
	}
	if c.Only == fleet.IfDown {
		var lease coordinationv1.Lease
		if err := e.client.Get(ctx, client.ObjectKey{Namespace: e.Settings.Namespace, Name: c.LeaseName}, &lease); client.IgnoreNotFound(err) != nil {
			return false, fmt.Errorf("reading the Lease of %s: %w", c.Key, err)
		}
		return lease.ResourceVersion == c.LeaseVersion, nil
	}
	var activity fleet.Activity
	now := time.Now()
	_, err := e.client.ListReleases(ctx, metav1.ListOptions{LabelSelector: cmp.Or(c.Selector, shard.Selector(c.Key))}, func(r *release.Release) {
		r.Changed = now
		if known := e.store.Get(r.ID); known != nil && known.Status == r.Status && known.Key == r.Key {
			r.Seen = known.Seen
		}
		activity.Add(r, handover.Classify(r, now), now)
	})
	if err != nil {
		return false, err
	}
	return activity.Releases == 0 || c.Only == fleet.IfIdle && activity.Idle(), nil
}
