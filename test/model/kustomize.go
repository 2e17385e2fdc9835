package model

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	fluxmeta "github.com/fluxcd/pkg/apis/meta"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
)

// KustomizeHost adds the Kustomization's source, and the steps of a reconcile. Each step takes its
// time, and returns a Failure if the real one would report one. Objects go by their IDs in an inventory.
type KustomizeHost interface {
	Host
	// Revision returns that of the source's artifact. The steps then work on that revision.
	Revision() (string, error)
	Fetch() error
	Build() error
	// Apply is given the objects that the inventory has, and returns those of the revision.
	Apply(known []string) ([]string, error)
	// Prune deletes what the revision no longer has.
	Prune(stale []string) error
	CheckHealth() error
	// Delete deletes all that a deleted Kustomization has applied.
	Delete(known []string) error
}

// kustomizeRun is one reconcile of a Kustomization.
type kustomizeRun struct {
	patcher
	steps    KustomizeHost
	k        *kustomizev1.Kustomization
	revision string
}

// ReconcileKustomization is as ReconcileRelease, for kustomize-controller.
func ReconcileKustomization(host KustomizeHost, k *kustomizev1.Kustomization) (time.Duration, error) {
	r := &kustomizeRun{patcher: newPatcher(host, k), steps: host, k: k}
	after, err := r.converge()
	if request, ok := k.Annotations[fluxmeta.ReconcileRequestAnnotation]; ok {
		k.Status.LastHandledReconcileAt = request
	}
	if r.is(ready, metav1.ConditionTrue) {
		r.unset(reconciling)
		k.Status.ObservedGeneration = k.Generation
	}
	if c := r.condition(reconciling); c != nil && r.is(ready, metav1.ConditionFalse) {
		c.Reason = fluxmeta.ProgressingWithRetryReason
	}
	return after, cmp.Or(r.save(), err)
}

func (r *kustomizeRun) converge() (time.Duration, error) {
	k := r.k
	switch {
	case k.DeletionTimestamp != nil:
		return 0, r.finalize()
	case controllerutil.AddFinalizer(k, kustomizev1.KustomizationFinalizer):
		return 0, ErrAgain
	case k.Spec.Suspend:
		return 0, nil
	}
	err := r.report(r.applyRevision())
	switch {
	case errors.Is(err, ErrDependency):
		return 0, err
	case err != nil:
		return k.GetRetryInterval(), nil //nolint:nilerr // The controller retries at a fixed interval, with no backoff.
	default:
		return k.Spec.Interval.Duration, nil
	}
}

func (r *kustomizeRun) applyRevision() error {
	revision, err := r.steps.Revision()
	if err != nil {
		return err
	}
	r.revision = revision
	if err := r.checkDependencies(); err != nil {
		return err
	}

	r.set(ready, metav1.ConditionUnknown, progressing, "Reconciliation in progress")
	if err := r.take("Fetching manifests", r.steps.Fetch); err != nil {
		return err
	}
	r.k.Status.LastAttemptedRevision = revision
	if err := r.take("Building manifests", r.steps.Build); err != nil {
		return err
	}
	if err := r.take("Detecting drift", r.applyAndPrune); err != nil {
		return err
	}
	if err := r.checkHealth(); err != nil {
		return err
	}
	r.k.Status.LastAppliedRevision = revision
	r.set(ready, metav1.ConditionTrue, fluxmeta.ReconciliationSucceededReason, "Applied revision: "+revision)
	return nil
}

// checkDependencies also waits for a dependency with the same source to have applied the same revision.
func (r *kustomizeRun) checkDependencies() error {
	for _, ref := range r.k.Spec.DependsOn {
		id := types.NamespacedName{Namespace: cmp.Or(ref.Namespace, r.k.Namespace), Name: ref.Name}
		other, found := r.host.Get(id).(*kustomizev1.Kustomization)
		behind := found && SourceOf(other) == SourceOf(r.k) && other.Status.LastAppliedRevision != r.revision
		if !found || behind || !isReady(other, other.Status.ObservedGeneration) {
			r.set(ready, metav1.ConditionFalse, fluxmeta.DependencyNotReadyReason, fmt.Sprintf("dependency '%s' is not ready", id))
			return ErrDependency
		}
	}
	return nil
}

// SourceOf names a Kustomization's source as "namespace/name".
func SourceOf(k *kustomizev1.Kustomization) string {
	return cmp.Or(k.Spec.SourceRef.Namespace, k.Namespace) + "/" + k.Spec.SourceRef.Name
}

func (r *kustomizeRun) marker(doing string) string {
	return doing + " for revision " + r.revision + " with a timeout of " + r.k.GetTimeout().String()
}

// take saves the marker of a step, which must not start without it. The real controller alerts the tenant
// if it cannot. No handover can rule that out for the first marker, so that one is no mishap.
func (r *kustomizeRun) take(doing string, step func() error) error {
	first := !meta.IsStatusConditionPresentAndEqual(r.saved.GetConditions(), ready, metav1.ConditionUnknown)
	r.progress(r.marker(doing))
	err := r.save()
	if errors.Is(err, errNotInCache) && !first {
		r.host.Notice(FalseAlarm)
	}
	if err != nil {
		return err
	}
	return step()
}

// applyAndPrune keeps in the inventory what could not be pruned.
func (r *kustomizeRun) applyAndPrune() error {
	known := Inventory(&r.k.Status)
	applied, err := r.steps.Apply(known)
	if err != nil {
		return err
	}
	stale := slices.DeleteFunc(known, func(id string) bool { return slices.Contains(applied, id) })
	err = r.steps.Prune(stale)
	if err != nil {
		applied = slices.Concat(applied, stale)
	}
	entries := make([]kustomizev1.ResourceRef, len(applied))
	for i, id := range applied {
		entries[i] = kustomizev1.ResourceRef{ID: id, Version: "v1"}
	}
	r.k.Status.Inventory = &kustomizev1.ResourceInventory{Entries: entries}
	return err
}

// Inventory returns the IDs in the inventory of a status.
func Inventory(status *kustomizev1.KustomizationStatus) []string {
	if status.Inventory == nil {
		return nil
	}
	var ids []string
	for _, entry := range status.Inventory.Entries {
		ids = append(ids, entry.ID)
	}
	return ids
}

func (r *kustomizeRun) checkHealth() error {
	const doing = "Running health checks"
	if !r.k.Spec.Wait && len(r.k.Spec.HealthChecks) == 0 {
		r.unset(fluxmeta.HealthyCondition)
		return nil
	}
	r.set(fluxmeta.HealthyCondition, metav1.ConditionUnknown, progressing, r.marker(doing))
	err := r.take(doing, r.steps.CheckHealth)
	if failure, ok := errors.AsType[*Failure](err); ok {
		r.set(fluxmeta.HealthyCondition, metav1.ConditionFalse, failure.Reason, failure.Message)
	}
	if err != nil {
		return err
	}
	r.set(fluxmeta.HealthyCondition, metav1.ConditionTrue, fluxmeta.SucceededReason, "Health check passed")
	return r.save()
}

// finalize sets no marker and takes no lock.
func (r *kustomizeRun) finalize() error {
	if r.k.Spec.Prune && !r.k.Spec.Suspend {
		if err := r.steps.Delete(Inventory(&r.k.Status)); err != nil {
			return err
		}
	}
	controllerutil.RemoveFinalizer(r.k, kustomizev1.KustomizationFinalizer)
	return nil
}
