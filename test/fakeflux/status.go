package fakeflux

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const (
	ready       = "Ready"
	reconciling = "Reconciling"
	stalled     = "Stalled"
	progressing = "Progressing"
)

var errNotInCache = errors.New("the object has left this controller's cache")

// patcher makes the writes of one reconciliation, as both controllers do.
type patcher struct {
	*controller
	name   string
	object document
	saved  document // the object at the last save
}

func (r *patcher) set(kind string, status metav1.ConditionStatus, reason, format string, args ...any) {
	setCondition(r.object, metav1.Condition{Type: kind, Status: status, Reason: reason, Message: fmt.Sprintf(format, args...)})
}

// setCondition follows Flux, not Kubernetes: a new reason or message is a transition too, and the generation is always the object's.
func setCondition(object document, c metav1.Condition) {
	c.ObservedGeneration, c.LastTransitionTime = object.GetGeneration(), metav1.Now().Rfc3339Copy()
	old := meta.FindStatusCondition(object.GetConditions(), c.Type)
	if old == nil {
		object.SetConditions(append(object.GetConditions(), c))
		return
	}
	if old.Status == c.Status && old.Reason == c.Reason && old.Message == c.Message {
		c.LastTransitionTime = old.LastTransitionTime
	}
	*old = c
}

func (r *patcher) unset(kind string) { removeCondition(r.object, kind) }

func removeCondition(object document, kind string) {
	conditions := object.GetConditions()
	meta.RemoveStatusCondition(&conditions, kind)
	object.SetConditions(conditions)
}

func (r *patcher) progress(message string) {
	r.unset(stalled)
	r.set(reconciling, metav1.ConditionTrue, progressing, "%s", message)
}

// save writes what changed since the last save: conditions under a lock, then finalizers, then the
// rest of the status with no lock. As in the real ones, a failed step does not stop the next, so
// a controller that has lost an object can still write its history or its inventory.
func (r *patcher) save(ctx context.Context) error {
	conditionsErr := r.saveConditions(ctx)

	after := copyOf(r.saved)
	after.SetFinalizers(r.object.GetFinalizers())
	finalizersErr := r.patch(ctx, r.saved, after, nil)

	after = copyOf(r.object)
	after.SetFinalizers(r.saved.GetFinalizers())
	after.SetConditions(r.saved.GetConditions())
	statusErr := r.patch(ctx, r.saved, after, []string{"status"})

	err := errors.Join(conditionsErr, finalizersErr, statusErr)
	if err == nil {
		r.saved = copyOf(r.object)
	}
	return err
}

// saveConditions takes the resourceVersion for its lock from the cache, which holds only objects
// with this controller's key. The handover's guard relies on exactly that. With no change there is no write, and so no lock.
func (r *patcher) saveConditions(ctx context.Context) error {
	was, now := r.saved.GetConditions(), r.object.GetConditions()
	if equality.Semantic.DeepEqual(was, now) {
		return nil
	}
	backoff := wait.Backoff{Steps: 5, Duration: 100 * time.Millisecond, Jitter: 1}
	return wait.ExponentialBackoffWithContext(ctx, backoff, func(ctx context.Context) (bool, error) {
		latest := r.cached(r.name)
		if latest == nil {
			return false, errNotInCache
		}
		after := copyOf(latest)
		replay(after, was, now)
		err := r.patch(ctx, latest, after, []string{"status"}, client.MergeFromWithOptimisticLock{})
		if apierrors.IsConflict(err) {
			return false, nil
		}
		return true, err
	})
}

// replay applies the difference between was and now to an object's conditions.
func replay(object document, was, now []metav1.Condition) {
	for _, c := range was {
		if meta.FindStatusCondition(now, c.Type) == nil {
			removeCondition(object, c.Type)
		}
	}
	for _, c := range now {
		if !slices.Contains(was, c) {
			setCondition(object, c)
		}
	}
}

func (r *patcher) patch(ctx context.Context, before, after document, subresource []string, lock ...client.MergeFromOption) error {
	if len(lock) == 0 && equality.Semantic.DeepEqual(before, after) {
		return nil
	}
	data, err := client.MergeFromWithOptions(before, lock...).Data(after)
	if err != nil {
		return err
	}
	return r.api.Patch(types.MergePatchType).Namespace(after.GetNamespace()).Resource(r.program.resource()).Name(after.GetName()).
		SubResource(subresource...).Param("fieldManager", r.program.name).Body(data).Do(ctx).Error()
}

// awaitCache keeps the next reconciliation from starting on an older version of a part of what was just saved.
func (r *patcher) awaitCache(ctx context.Context, part func(document) any) {
	_ = wait.PollUntilContextTimeout(ctx, cacheCatchUpPeriod, 10*time.Second, true, func(context.Context) (bool, error) {
		latest := r.cached(r.name)
		return latest == nil || digest(part(latest)) == digest(part(r.object)), nil
	})
}
