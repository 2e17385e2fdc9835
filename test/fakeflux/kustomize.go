package fakeflux

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	fluxmeta "github.com/fluxcd/pkg/apis/meta"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
)

// kustomizing is one pass of the simulated kustomize-controller over one Kustomization.
type kustomizing struct {
	*patcher
	k      *kustomizev1.Kustomization
	commit *artifact
}

func reconcileKustomization(ctx context.Context, p *patcher) (time.Duration, error) {
	k := p.object.(*kustomizev1.Kustomization)
	r := &kustomizing{p, k, p.kubelet.sources.get(sourceOf(k))}
	after, err := r.converge(ctx)
	if request, ok := k.Annotations[requestedAt]; ok {
		k.Status.LastHandledReconcileAt = request
	}
	if meta.IsStatusConditionTrue(k.Status.Conditions, ready) {
		r.unset(reconciling)
		k.Status.ObservedGeneration = k.Generation
	}
	if c := meta.FindStatusCondition(k.Status.Conditions, reconciling); c != nil && meta.IsStatusConditionFalse(k.Status.Conditions, ready) {
		c.Reason = fluxmeta.ProgressingWithRetryReason
	}
	saveErr := r.save(ctx)
	r.awaitCache(ctx, timelessStatus)
	return after, errors.Join(err, saveErr)
}

// timelessStatus leaves out the times of the conditions, since a save stamps them again.
func timelessStatus(d document) any {
	status := d.(*kustomizev1.Kustomization).Status.DeepCopy()
	for i := range status.Conditions {
		status.Conditions[i].LastTransitionTime = metav1.Time{}
	}
	return status
}

func (r *kustomizing) converge(ctx context.Context) (time.Duration, error) {
	switch k := r.k; {
	case k.DeletionTimestamp != nil:
		return 0, r.prune(ctx)
	case controllerutil.AddFinalizer(k, kustomizev1.KustomizationFinalizer):
		return 0, errAgain
	case k.Spec.Suspend:
		return 0, nil
	case r.commit == nil:
		r.set(ready, metav1.ConditionFalse, fluxmeta.ArtifactFailedReason, "GitRepository.source.toolkit.fluxcd.io %q not found", k.Spec.SourceRef.Name)
		return k.GetRetryInterval(), nil
	case !r.dependenciesReady(ctx):
		return r.flags.requeueDependency, nil
	}
	r.set(ready, metav1.ConditionUnknown, progressing, "Reconciliation in progress")
	for _, step := range []func(context.Context) bool{r.fetch, r.build, r.apply, r.check} {
		if !step(ctx) {
			return r.k.GetRetryInterval(), nil
		}
	}
	r.k.Status.LastAppliedRevision = r.commit.revision()
	r.set(ready, metav1.ConditionTrue, fluxmeta.ReconciliationSucceededReason, "Applied revision: %s", r.commit.revision())
	return r.k.Spec.Interval.Duration, nil
}

func (r *kustomizing) dependenciesReady(ctx context.Context) bool {
	for _, ref := range r.k.Spec.DependsOn {
		namespace, other := cmp.Or(ref.Namespace, r.k.Namespace), &kustomizev1.Kustomization{}
		err := r.api.Get().Namespace(namespace).Resource(r.program.resource()).Name(ref.Name).Do(ctx).Into(other)
		if err != nil || other.Status.ObservedGeneration != other.Generation || !meta.IsStatusConditionTrue(other.Status.Conditions, ready) ||
			sourceOf(other) == sourceOf(r.k) && other.Status.LastAppliedRevision != r.commit.revision() {
			return r.fail(fluxmeta.DependencyNotReadyReason, fmt.Errorf("dependency '%s/%s' is not ready", namespace, ref.Name))
		}
	}
	return true
}

func (r *kustomizing) fail(reason string, err error) bool {
	r.set(ready, metav1.ConditionFalse, reason, "%s", err)
	return false
}

func (r *kustomizing) message(doing string) string {
	return fmt.Sprintf("%s for revision %s with a timeout of %s", doing, r.commit.revision(), r.k.GetTimeout())
}

// announce saves the marker of a step, which must not start without it. The real controller sends the
// tenant an alert if it cannot. No handover can rule that out for the first marker, so that one is no harm.
func (r *kustomizing) announce(ctx context.Context, doing string) bool {
	first := !meta.IsStatusConditionPresentAndEqual(r.saved.GetConditions(), ready, metav1.ConditionUnknown)
	r.progress(r.message(doing))
	err := r.save(ctx)
	if errors.Is(err, errNotInCache) && !first {
		r.storage.harm(FalseAlarm, r.container, r.subject())
	}
	return err == nil
}

func (r *kustomizing) subject() string { return KustomizationPrefix + r.name }

// run takes a step as the commit says, and reports whether it came to its end. Only a health check has a time limit.
func (r *kustomizing) run(ctx context.Context, step Step) bool {
	running := r.storage.begin(r.container, r.subject(), string(step), r.commit.Hold == step)
	if r.commit.Kill == step {
		r.stop(fmt.Errorf("killed by %s", r.subject()))
	}
	duration := map[Step]time.Duration{Apply: r.commit.Duration}[step]
	limit := cmp.Or(map[Step]time.Duration{Check: r.k.GetTimeout()}[step], math.MaxInt64)
	return r.awaitWithin(ctx, running, duration, limit) == nil
}

func (r *kustomizing) fetch(ctx context.Context) bool {
	if !r.announce(ctx, "Fetching manifests") || r.downloads.pass(ctx) != nil || !r.run(ctx, Fetch) {
		return false
	}
	return !r.noCharts.Load() || r.fail(fluxmeta.ArtifactFailedReason, fmt.Errorf("failed to download archive: %w", r.downloadError(r.commit.path)))
}

func (r *kustomizing) build(ctx context.Context) bool {
	if r.k.Status.LastAttemptedRevision = r.commit.revision(); !r.announce(ctx, "Building manifests") {
		return false
	}
	select {
	case r.building <- struct{}{}:
		defer func() { <-r.building }()
	case <-ctx.Done():
		return false
	}
	return r.run(ctx, Build) && (!r.commit.Broken || r.fail(fluxmeta.BuildFailedReason, errors.New("kustomize build failed: broken on purpose")))
}

func (r *kustomizing) apply(ctx context.Context) bool {
	if !r.announce(ctx, "Detecting drift") || !r.run(ctx, Apply) {
		return false
	}
	if r.commit.Refused {
		return r.fail(fluxmeta.ReconciliationFailedReason, errors.New("dry-run failed (Invalid): refused on purpose"))
	}
	var known []string
	for _, entry := range cmp.Or(r.k.Status.Inventory, &kustomizev1.ResourceInventory{}).Entries {
		known = append(known, entry.ID)
	}
	ids := r.commit.inventory(cmp.Or(r.k.Spec.TargetNamespace, r.k.Namespace))
	for _, kind := range r.storage.replace(r.subject(), known, applied{r.commit, ids}) {
		r.storage.harm(kind, r.container, r.subject())
	}
	r.k.Status.Inventory = &kustomizev1.ResourceInventory{Entries: []kustomizev1.ResourceRef{}}
	for _, id := range ids {
		r.k.Status.Inventory.Entries = append(r.k.Status.Inventory.Entries, kustomizev1.ResourceRef{ID: id, Version: "v1"})
	}
	return true
}

func (r *kustomizing) check(ctx context.Context) bool {
	const doing = "Running health checks"
	if !r.k.Spec.Wait {
		r.unset(fluxmeta.HealthyCondition)
		return true
	}
	if r.set(fluxmeta.HealthyCondition, metav1.ConditionUnknown, progressing, "%s", r.message(doing)); !r.announce(ctx, doing) {
		return false
	}
	if !r.run(ctx, Check) || r.commit.Unhealthy {
		err := errors.New("timeout waiting for its objects")
		r.set(fluxmeta.HealthyCondition, metav1.ConditionFalse, fluxmeta.HealthCheckFailedReason, "%s", err)
		return r.fail(fluxmeta.HealthCheckFailedReason, err)
	}
	r.set(fluxmeta.HealthyCondition, metav1.ConditionTrue, fluxmeta.SucceededReason, "Health check passed")
	return r.save(ctx) == nil
}

// prune deletes what was applied. It sets no marker and takes no lock.
func (r *kustomizing) prune(ctx context.Context) error {
	if r.commit = r.storage.lastApplied(r.subject()); r.commit != nil && r.k.Spec.Prune && !r.k.Spec.Suspend && !r.run(ctx, Prune) {
		return errAgain
	}
	r.storage.replace(r.subject(), nil, applied{})
	controllerutil.RemoveFinalizer(r.k, kustomizev1.KustomizationFinalizer)
	return nil
}

// applied is what a Kustomization has in the cluster.
type applied struct {
	commit *artifact
	ids    []string
}

func (s *Storage) lastApplied(name string) *artifact {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.applied[name].commit
}

// replace records an apply by a controller whose inventory had the known IDs, and returns the harm in it.
func (s *Storage) replace(name string, known []string, now applied) (harms []HarmKind) {
	s.mu.Lock()
	defer s.mu.Unlock()
	was := s.applied[name]
	if s.applied[name] = now; was.commit == nil || now.commit == nil {
		return nil
	}
	if was.commit.number > now.commit.number {
		harms = append(harms, Outdated)
	}
	if slices.ContainsFunc(was.ids, func(id string) bool { return !slices.Contains(known, id) && !slices.Contains(now.ids, id) }) {
		harms = append(harms, Unpruned)
	}
	return harms
}
