package lab

import (
	"fmt"
	"strings"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"flux-sharder/test/fakeflux"
	"flux-sharder/test/fixture"
)

// KustomizeShardName returns the name of the Deployment of kustomize-controller's shard i.
func KustomizeShardName(i int) string {
	return fmt.Sprintf("%sshard%d", fixture.KustomizeShardPrefix, i)
}

// KustomizeShards is Shards for kustomize-controller.
func (l *Lab) KustomizeShards() map[string]*appsv1.Deployment {
	l.t.Helper()
	return l.shards(fixture.KustomizeShardPrefix)
}

// WaitKustomizeShards is WaitShards for kustomize-controller.
func (l *Lab) WaitKustomizeShards(n int) {
	l.t.Helper()
	l.waitShards(fixture.KustomizeShardPrefix, fakeflux.KustomizeLeaseName, n)
}

// KustomizationKey is an edit that sets the shard key as `kubectl label` would, with no guard.
func KustomizationKey(key string) fixture.KustomizationEdit {
	return func(k *kustomizev1.Kustomization) { metav1.SetMetaDataLabel(&k.ObjectMeta, fixture.KeyLabel, key) }
}

// CreateKustomization creates "namespace/name" with a source that has a commit, and its namespace if need be.
// It returns "kustomization/namespace/name".
func (l *Lab) CreateKustomization(name string, commit fakeflux.Commit, edits ...fixture.KustomizationEdit) string {
	l.t.Helper()
	kustomization := fixture.Kustomization(name, edits...)
	l.Must(fixture.CreateNamespace(l.t.Context(), l.Client, kustomization.Namespace))
	l.Push(name, commit)
	l.Create(kustomization)
	return fixture.KustomizationName(kustomization)
}

// KustomizationFleet creates the Kustomizations tenant-0/app-0, tenant-0/app-1 and so on, and returns their names.
func (l *Lab) KustomizationFleet(tenants, each int, edits ...fixture.KustomizationEdit) (names []string) {
	l.t.Helper()
	for i := range tenants * each {
		names = append(names, l.CreateKustomization(fmt.Sprintf("tenant-%d/app-%d", i/each, i%each), fakeflux.Commit{}, edits...))
	}
	return names
}

// Push publishes a commit for the source that has a Kustomization's name, and returns its revision.
func (l *Lab) Push(name string, commit fakeflux.Commit) string {
	l.t.Helper()
	revision, err := l.Kubelet.Publish(l.t.Context(), fixture.ObjectKey(name).String(), commit)
	l.Must(err)
	return revision
}

// Kustomization returns one, or nil if it does not exist.
func (l *Lab) Kustomization(name string) *kustomizev1.Kustomization {
	l.t.Helper()
	kustomization := &kustomizev1.Kustomization{}
	if !l.get(fixture.ObjectKey(name), kustomization) {
		return nil
	}
	return kustomization
}

// Kustomizations returns all by name.
func (l *Lab) Kustomizations() map[string]*kustomizev1.Kustomization {
	l.t.Helper()
	var list kustomizev1.KustomizationList
	l.Must(l.Client.List(l.t.Context(), &list))
	found := map[string]*kustomizev1.Kustomization{}
	for i := range list.Items {
		found[fixture.KustomizationName(&list.Items[i])] = &list.Items[i]
	}
	return found
}

// KustomizationKeys returns the shard key of every Kustomization.
func (l *Lab) KustomizationKeys() map[string]string {
	l.t.Helper()
	keys := map[string]string{}
	for name, k := range l.Kustomizations() {
		keys[name] = k.Labels[fixture.KeyLabel]
	}
	return keys
}

// EditKustomization changes one's metadata or spec with a merge patch.
func (l *Lab) EditKustomization(name string, edit fixture.KustomizationEdit) {
	l.t.Helper()
	kustomization := l.Kustomization(name)
	patch := client.MergeFrom(kustomization.DeepCopy())
	edit(kustomization)
	l.Must(l.Client.Patch(l.t.Context(), kustomization, patch))
}

// WaitKustomizationsPlaced waits until the named Kustomizations, or all if none is named, have a key "shard…".
func (l *Lab) WaitKustomizationsPlaced(names ...string) {
	l.t.Helper()
	l.Eventually("the Kustomizations are on shards", func() bool {
		return all(l.KustomizationKeys(), names, func(key string) bool { return strings.HasPrefix(key, "shard") })
	})
}

// WaitApplied waits until the named Kustomizations, or all if none is named, are Ready at their generation.
func (l *Lab) WaitApplied(names ...string) {
	l.t.Helper()
	l.Eventually("the Kustomizations are Ready", func() bool { return all(l.Kustomizations(), names, fixture.Applied) })
}

// WaitRevision waits until a Kustomization has applied a revision.
func (l *Lab) WaitRevision(name, revision string) {
	l.t.Helper()
	l.Eventually(name+" has applied "+revision, func() bool { return l.Kustomization(name).Status.LastAppliedRevision == revision })
}
