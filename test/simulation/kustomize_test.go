package simulation

import (
	"cmp"
	"fmt"
	"slices"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	"github.com/fluxcd/pkg/apis/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"flux-sharder/internal/kinds"
	"flux-sharder/internal/kinds/kustomize"
	"flux-sharder/internal/object"
	"flux-sharder/test/model"
)

// kustomizeController is what the histories need to know of the simulated kustomize-controller.
type kustomizeController struct{}

func (kustomizeController) kind() kinds.Kind { return kustomize.Kind }

func (kustomizeController) gracePeriod() int64 { return 60 }

func (kustomizeController) read(d *document) *object.Object {
	k := kustomize.Kustomization{Metadata: d.Metadata}
	k.Spec.Interval = cmp.Or(d.interval, interval).String()
	k.Spec.RetryInterval = retryInterval.String()
	k.Spec.Timeout = uninstallTimeout.String()
	k.Spec.TargetNamespace = d.target
	k.Spec.SourceRef = d.source
	k.Spec.DependsOn = dependencies(d.dependsOn)
	for _, id := range d.healthChecks {
		entry := grow(&k.Spec.HealthChecks)
		entry.Kind = "Kustomization"
		entry.Namespace = id.Namespace
		entry.Name = id.Name
	}
	k.Status.ObservedGeneration = d.kustomization.ObservedGeneration
	k.Status.Conditions = d.conditions
	k.Status.LastAppliedRevision = d.kustomization.LastAppliedRevision
	if d.kustomization.Inventory != nil {
		k.Status.Inventory = &kinds.Inventory{}
	}
	for _, id := range d.inventory() {
		grow(&k.Status.Inventory.Entries).ID = id
	}
	return k.Object()
}

// expand gives each Kustomization a source of its own.
func (kustomizeController) expand(o *item, v *version) model.Object {
	d := &v.document
	k := &kustomizev1.Kustomization{ObjectMeta: v.objectMeta(), Status: d.kustomization}
	k.Status.Conditions = d.conditions
	k.Spec.Interval.Duration = cmp.Or(d.interval, interval)
	k.Spec.RetryInterval = &metav1.Duration{Duration: retryInterval}
	k.Spec.Timeout = &metav1.Duration{Duration: uninstallTimeout}
	k.Spec.SourceRef = kustomizev1.CrossNamespaceSourceReference{Kind: d.source.Kind, Name: cmp.Or(d.source.Name, v.Name)}
	k.Spec.Prune = true
	k.Spec.Wait = o.waits
	for _, id := range d.dependsOn {
		k.Spec.DependsOn = append(k.Spec.DependsOn, kustomizev1.DependencyReference{Namespace: id.Namespace, Name: id.Name})
	}
	for _, id := range d.healthChecks {
		k.Spec.HealthChecks = append(k.Spec.HealthChecks, meta.NamespacedObjectKindReference{Namespace: id.Namespace, Name: id.Name})
	}
	return k
}

func (kustomizeController) sameRecord(a, b model.Object) bool {
	x := &a.(*kustomizev1.Kustomization).Status
	y := &b.(*kustomizev1.Kustomization).Status
	return x.LastAppliedRevision == y.LastAppliedRevision && sameInventory(x.Inventory, y.Inventory)
}

func sameInventory(a, b *kustomizev1.ResourceInventory) bool {
	if a == nil || b == nil {
		return a == b
	}
	return slices.Equal(a.Entries, b.Entries)
}

func (kustomizeController) patchStatus(j *job, d *document, before, after model.Object) bool {
	var m merge
	stored := &d.kustomization
	was := &before.(*kustomizev1.Kustomization).Status
	is := &after.(*kustomizev1.Kustomization).Status
	take(&m, &stored.ObservedGeneration, was.ObservedGeneration, is.ObservedGeneration)
	take(&m, &stored.LastAttemptedRevision, was.LastAttemptedRevision, is.LastAttemptedRevision)
	take(&m, &stored.LastAppliedRevision, was.LastAppliedRevision, is.LastAppliedRevision)
	if o := j.objects[j.index]; o.unrecorded == j.process {
		o.unrecorded = nil
	}
	if sameInventory(was.Inventory, is.Inventory) {
		return m.changed
	}
	stored.Inventory = is.Inventory.DeepCopy()
	return true
}

func (d *document) inventory() []string { return model.Inventory(&d.kustomization) }

func dependencies(ids []object.ID) kinds.Dependencies {
	var all kinds.Dependencies
	for _, id := range ids {
		entry := grow(&all)
		entry.Namespace = id.Namespace
		entry.Name = id.Name
	}
	return all
}

// grow appends a zero value of a type that has no name, and returns it.
func grow[List ~[]T, T any](list *List) *T {
	var zero T
	*list = append(*list, zero)
	return &(*list)[len(*list)-1]
}

func revision(commit int64) string {
	if commit == 0 {
		return ""
	}
	return fmt.Sprintf("main@sha1:%040d", commit)
}

func (kustomizeController) fill(w *world, o *item, r *document) {
	r.kustomization.ObservedGeneration = -1
	o.waits = w.oneIn(3)
	if w.oneIn(3) {
		r.Metadata.Namespace = fluxNamespace
	}
	o.commit, o.manifests = 1, []*manifest{w.anyManifest()}
}

// edit is a commit, which does not show on the Kustomization unless its spec changes too.
func (kustomizeController) edit(w *world, index int) {
	o := w.objects[index]
	w.push(index, append(slices.DeleteFunc(slices.Clone(o.manifests), func(*manifest) bool { return w.oneIn(3) }), w.anyManifest())...)
	if w.oneIn(4) {
		w.update(index, func(r *document) { r.Metadata.Generation++ })
	}
}

// skipsLock is never so in a way that matters, since the write before the build always changes the status.
func (kustomizeController) skipsLock(*version) bool { return false }

func (kustomizeController) showsAction(r *version) bool {
	c := r.reconciling()
	return c != nil && c.Reason == meta.ProgressingReason
}

func (kustomizeController) done(o *item) bool {
	r := o.current
	return o.applied == r.Generation && o.attempted == o.commit && !r.Terminating() &&
		(o.fails || r.Ready == metav1.ConditionTrue && o.liveAt == o.commit && r.document.kustomization.LastAppliedRevision == revision(o.commit))
}
