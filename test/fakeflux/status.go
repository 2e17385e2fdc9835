package fakeflux

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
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

var errNotInCache = errors.New("the release has left this controller's cache")

func (r *reconciliation) set(kind string, status metav1.ConditionStatus, reason, format string, args ...any) {
	setCondition(r.release, metav1.Condition{Type: kind, Status: status, Reason: reason, Message: fmt.Sprintf(format, args...)})
}

// setCondition follows Flux, not Kubernetes: a new reason or message is a transition too, and the generation is always the object's.
func setCondition(release *helmv2.HelmRelease, c metav1.Condition) {
	c.ObservedGeneration, c.LastTransitionTime = release.Generation, metav1.Now().Rfc3339Copy()
	old := meta.FindStatusCondition(release.Status.Conditions, c.Type)
	if old == nil {
		release.Status.Conditions = append(release.Status.Conditions, c)
		return
	}
	if old.Status == c.Status && old.Reason == c.Reason && old.Message == c.Message {
		c.LastTransitionTime = old.LastTransitionTime
	}
	*old = c
}

func (r *reconciliation) unset(kind string) {
	meta.RemoveStatusCondition(&r.release.Status.Conditions, kind)
}

func (r *reconciliation) progress(message string) {
	r.unset(stalled)
	r.set(reconciling, metav1.ConditionTrue, progressing, "%s", message)
}

// summarize makes Ready repeat the outcome of the remediation, or else of the test, or else of the last release action.
func (r *reconciliation) summarize() {
	if !r.release.GetTest().Enable {
		r.unset(helmv2.TestSuccessCondition)
	}
	for _, kind := range []string{helmv2.RemediatedCondition, helmv2.TestSuccessCondition, helmv2.ReleasedCondition} {
		if c := meta.FindStatusCondition(r.release.Status.Conditions, kind); c != nil {
			status := c.Status
			if kind == helmv2.RemediatedCondition {
				status = metav1.ConditionFalse
			}
			r.set(ready, status, c.Reason, "%s", c.Message)
			return
		}
	}
}

// save writes what changed since the last save: conditions under a lock, then finalizers, then the
// rest of the status with no lock. As in helm-controller, a failed step does not stop the next, so
// a controller that has lost a release can still write its history.
func (r *reconciliation) save(ctx context.Context) error {
	conditionsErr := r.saveConditions(ctx)

	after := r.saved.DeepCopy()
	after.Finalizers = r.release.Finalizers
	finalizersErr := r.patch(ctx, r.saved, after, nil)

	after = r.saved.DeepCopy()
	after.Status = *r.release.Status.DeepCopy()
	after.Status.Conditions = r.saved.Status.Conditions
	statusErr := r.patch(ctx, r.saved, after, []string{"status"})

	err := errors.Join(conditionsErr, finalizersErr, statusErr)
	if err == nil {
		r.saved = r.release.DeepCopy()
	}
	return err
}

// saveConditions takes the resourceVersion for its lock from the cache, which holds only releases
// with this controller's key. The handover's guard relies on exactly that. With no change there is no write, and so no lock.
func (r *reconciliation) saveConditions(ctx context.Context) error {
	was, now := r.saved.Status.Conditions, r.release.Status.Conditions
	if equality.Semantic.DeepEqual(was, now) {
		return nil
	}
	backoff := wait.Backoff{Steps: 5, Duration: 100 * time.Millisecond, Jitter: 1}
	return wait.ExponentialBackoffWithContext(ctx, backoff, func(ctx context.Context) (bool, error) {
		latest := r.cached(r.name)
		if latest == nil {
			return false, errNotInCache
		}
		after := latest.DeepCopy()
		replay(after, was, now)
		err := r.patch(ctx, latest, after, []string{"status"}, client.MergeFromWithOptimisticLock{})
		if apierrors.IsConflict(err) {
			return false, nil
		}
		return true, err
	})
}

// replay applies the difference between was and now to a release's conditions.
func replay(release *helmv2.HelmRelease, was, now []metav1.Condition) {
	for _, c := range was {
		if meta.FindStatusCondition(now, c.Type) == nil {
			meta.RemoveStatusCondition(&release.Status.Conditions, c.Type)
		}
	}
	for _, c := range now {
		if !slices.Contains(was, c) {
			setCondition(release, c)
		}
	}
}

func (r *reconciliation) patch(ctx context.Context, before, after *helmv2.HelmRelease, subresource []string, lock ...client.MergeFromOption) error {
	if len(lock) == 0 && slices.Equal(before.Finalizers, after.Finalizers) && equality.Semantic.DeepEqual(before.Status, after.Status) {
		return nil
	}
	data, err := client.MergeFromWithOptions(before, lock...).Data(after)
	if err != nil {
		return err
	}
	return r.api.Patch(types.MergePatchType).Namespace(after.Namespace).Resource(helmReleases).Name(after.Name).
		SubResource(subresource...).Param("fieldManager", "helm-controller").Body(data).Do(ctx).Error()
}

// awaitCache keeps the next reconciliation from starting on a history older than the one just saved.
func (r *reconciliation) awaitCache(ctx context.Context) {
	_ = wait.PollUntilContextTimeout(ctx, cacheCatchUpPeriod, 10*time.Second, true, func(context.Context) (bool, error) {
		latest := r.cached(r.name)
		return latest == nil || digest(latest.Status.History) == digest(r.release.Status.History), nil
	})
}
