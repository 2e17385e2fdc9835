package controller

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"flux-sharder/internal/clone"
	"flux-sharder/internal/fleet"
	"flux-sharder/internal/fleet/provision"
	"flux-sharder/internal/fleet/shards"
	"flux-sharder/internal/fleet/survey"
	"flux-sharder/internal/handover"
	"flux-sharder/internal/object"
	"flux-sharder/internal/snapshot"
	"flux-sharder/internal/timing"
)

// view is the guard's, with our fences, and with the shards that are about to stop closed to new work.
func (r *Reconciler) view(d *fleet.Decision) *handover.View {
	view := *d.View
	view.Accepting = maps.Clone(view.Accepting)
	for _, change := range append(r.dueChanges(d), r.tasks.changes()...) {
		switch change.Action {
		case shards.Roll, shards.Delete:
			view.Accepting[change.Shard.Key] = false
		case shards.Start:
			// A pod that is about to start is no longer absent.
			view.Uncached = false
		}
	}
	view.Fenced = map[string]time.Time{}
	for key, f := range r.fences.held {
		// An old pod of the main controller may lead under another Lease.
		if key != object.MainKey {
			view.Fenced[key] = f.written.Add(timing.FenceTrusted)
		}
	}
	return &view
}

// dueChanges returns those that may begin now: one for each Deployment, one roll in all, and none that was only just refused.
func (r *Reconciler) dueChanges(d *fleet.Decision) []provision.Change {
	running := r.tasks.changes()
	var due []provision.Change
	for _, c := range d.Provision.Changes {
		clashes := func(other provision.Change) bool {
			return other.Shard.Key == c.Shard.Key || other.Action == shards.Roll && c.Action == shards.Roll
		}
		switch {
		case r.opts.Parallel > 0 && len(running)+len(due) >= r.opts.Parallel:
			return due
		case d.Snapshot.Refusal(c.Task()).Waiting, slices.ContainsFunc(running, clashes):
		case c.Action != shards.Roll || r.tasks.noOtherRollPending(c.Shard.Key):
			due = append(due, c)
		}
	}
	return due
}

func (r *Reconciler) change(ctx context.Context, d *fleet.Decision, c provision.Change) error {
	met, err := r.preconditionMet(ctx, d, c)
	if err != nil {
		return err
	}
	if !met || !r.stillWanted(c) {
		return errNotNow
	}
	if err := r.opts.API.ChangeDeployment(ctx, c.Shard.Deployment, c.To); err != nil {
		if c.Action == shards.Roll {
			r.tasks.rollFailed(c.Shard.Key, err)
		}
		return fmt.Errorf("cannot %s Deployment %s: %w", c.Verb(), cmp.Or(c.To, c.Shard.Deployment).Name, err)
	}
	if c.Event.Reason != "" {
		r.reporter.tell(c.Event)
	}
	if c.Action != shards.Create && c.Action != shards.Roll {
		return nil
	}
	// What admission changed would count as drift, and be rolled away for ever.
	if hash := clone.TemplateHash(c.To); c.To.Annotations[shards.StoredAnnotation] != hash {
		return r.opts.API.Annotate(ctx, c.To, shards.StoredAnnotation, hash)
	}
	return nil
}

// stillWanted reports whether the latest decision has the change too. While its precondition was read,
// the shard may have answered that it is at work, which no object need show, or the user may have paused.
func (r *Reconciler) stillWanted(c provision.Change) bool {
	return slices.ContainsFunc(r.latest.Load().Provision.Changes, func(other provision.Change) bool {
		return other.Task() == c.Task() && other.Only == c.Only
	})
}

// preconditionMet checks a change's precondition against the API server, and not the cache.
func (r *Reconciler) preconditionMet(ctx context.Context, d *fleet.Decision, c provision.Change) (bool, error) {
	switch c.Only {
	case provision.Always:
		return true, nil
	case provision.IfDown:
		leases, err := r.opts.API.Leases(ctx)
		live := snapshot.Snapshot{Leases: leases}
		return versionOf(live.Lease(c.Shard.LeaseName)) == versionOf(c.Shard.Lease), err
	case provision.IfIdle:
		activity, err := r.liveActivity(ctx, d, c.Shard)
		return activity.Active == 0, err
	default:
		activity, err := r.liveActivity(ctx, d, c.Shard)
		return activity.Objects == 0, err
	}
}

// liveActivity counts the objects that the API server has on a shard's Deployment, or in transit from it.
func (r *Reconciler) liveActivity(ctx context.Context, d *fleet.Decision, sh *shards.Shard) (shards.Activity, error) {
	keys := []string{sh.Key}
	if sh.Ownership == shards.Retiring {
		keys = sh.Controller.Keys()
	}
	var activity shards.Activity
	now := r.opts.Clock.Now()
	_, err := r.opts.API.ListObjects(ctx, withKeys(slices.Concat(keys, transitKeys(keys))), func(o *object.Object) {
		if d.Placement.Scope.OfOtherInstall(o) {
			return
		}
		o.Changed = object.At(now)
		if known := r.store.Get(o.ID); known != nil && known.Status == o.Status && known.Key == o.Key {
			o.Seen = known.Seen
		}
		survey.Add(&activity, o, d.Answers.Answers[o.Key].Classify(o, now), now)
	})
	return activity, err
}

// transitKeys returns those that an object can have on its way from any of some keys.
func transitKeys(keys []string) []string {
	var transit []string
	for _, key := range keys {
		if t := object.TransitKey(key); t != "" {
			transit = append(transit, t)
		}
	}
	return transit
}

// withKeys selects the objects that have any of these keys.
func withKeys(keys []string) metav1.ListOptions {
	return metav1.ListOptions{LabelSelector: fmt.Sprintf("%s in (%s)", object.KeyLabel, strings.Join(keys, ","))}
}
