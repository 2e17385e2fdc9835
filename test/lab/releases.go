package lab

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"flux-sharder/test/fakeflux"
	"flux-sharder/test/fixture"
)

// Values is an edit that replaces a release's values.
func Values(values fakeflux.Values) fixture.Edit {
	return func(r *helmv2.HelmRelease) { r.Spec.Values = values.JSON() }
}

// Label is an edit that sets a label. An empty value removes it.
func Label(name, value string) fixture.Edit {
	return func(r *helmv2.HelmRelease) {
		metav1.SetMetaDataLabel(&r.ObjectMeta, name, value)
		if value == "" {
			delete(r.Labels, name)
		}
	}
}

// Key is an edit that sets the shard key as `kubectl label` would, with no guard. "" removes it.
func Key(key string) fixture.Edit { return Label(fixture.KeyLabel, key) }

// Tenant creates a namespace if need be, and replaces its labels.
func (l *Lab) Tenant(name string, labels map[string]string) {
	l.t.Helper()
	l.Must(fixture.CreateNamespace(l.t.Context(), l.Client, name))
	l.Must(l.Client.Update(l.t.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: labels}}))
}

// CreateRelease creates a release, and its namespace if need be. It returns name.
func (l *Lab) CreateRelease(name string, edits ...fixture.Edit) string {
	l.t.Helper()
	release := fixture.Release(name, edits...)
	l.Must(fixture.CreateNamespace(l.t.Context(), l.Client, release.Namespace))
	l.Create(release)
	return name
}

// Fleet creates tenant-0/app-0, tenant-0/app-1 and so on, and returns their names.
func (l *Lab) Fleet(tenants, each int, edits ...fixture.Edit) []string {
	l.t.Helper()
	names, err := fixture.CreateFleet(l.t.Context(), l.Client, tenants, each, edits...)
	l.Must(err)
	return names
}

// Release returns a release, or nil if it does not exist.
func (l *Lab) Release(name string) *helmv2.HelmRelease {
	l.t.Helper()
	release := &helmv2.HelmRelease{}
	if !l.get(fixture.ObjectKey(name), release) {
		return nil
	}
	return release
}

// Releases returns all releases by name.
func (l *Lab) Releases() map[string]*helmv2.HelmRelease {
	l.t.Helper()
	var list helmv2.HelmReleaseList
	l.Must(l.Client.List(l.t.Context(), &list))
	releases := map[string]*helmv2.HelmRelease{}
	for i, r := range list.Items {
		releases[r.Namespace+"/"+r.Name] = &list.Items[i]
	}
	return releases
}

// EditRelease changes a release's metadata or spec with a merge patch.
func (l *Lab) EditRelease(name string, edits ...fixture.Edit) {
	l.t.Helper()
	release, patch := l.edited(name, edits...)
	l.Must(l.Client.Patch(l.t.Context(), release, patch))
}

// SetStatus changes a release's status with a merge patch.
func (l *Lab) SetStatus(name string, edits ...fixture.Edit) {
	l.t.Helper()
	release, patch := l.edited(name, edits...)
	l.Must(l.Client.Status().Patch(l.t.Context(), release, patch))
}

// Condition is an edit for SetStatus that sets a condition for the present generation.
func Condition(kind string, status metav1.ConditionStatus, reason, message string) fixture.Edit {
	return func(r *helmv2.HelmRelease) {
		NoCondition(kind)(r)
		r.Status.Conditions = append(r.Status.Conditions, metav1.Condition{
			Type: kind, Status: status, Reason: reason, Message: message,
			ObservedGeneration: r.Generation, LastTransitionTime: metav1.Now(),
		})
	}
}

// NoCondition is an edit for SetStatus that removes a condition.
func NoCondition(kind string) fixture.Edit {
	return func(r *helmv2.HelmRelease) {
		r.Status.Conditions = slices.DeleteFunc(r.Status.Conditions, func(c metav1.Condition) bool { return c.Type == kind })
	}
}

func (l *Lab) edited(name string, edits ...fixture.Edit) (*helmv2.HelmRelease, client.Patch) {
	l.t.Helper()
	release := &helmv2.HelmRelease{}
	l.Must(l.Client.Get(l.t.Context(), fixture.ObjectKey(name), release))
	patch := client.MergeFrom(release.DeepCopy())
	for _, edit := range edits {
		edit(release)
	}
	return release, patch
}

// MakeWait edits a release so that it also depends on one that is not Ready, and waits until it says so.
func (l *Lab) MakeWait(name, dependency string, edits ...fixture.Edit) {
	l.t.Helper()
	key := fixture.ObjectKey(dependency)
	l.EditRelease(name, append(edits, func(r *helmv2.HelmRelease) {
		r.Spec.DependsOn = []helmv2.DependencyReference{{Namespace: key.Namespace, Name: key.Name}}
	})...)
	l.Eventually(name+" waits for its dependency", func() bool {
		ready := meta.FindStatusCondition(l.Release(name).Status.Conditions, "Ready")
		return ready != nil && ready.Reason == helmv2.DependencyNotReadyReason
	})
}

// LeaveInTransit leaves a release as an operator does that was killed, so long ago, between the two writes of a move.
func (l *Lab) LeaveInTransit(name string, ago time.Duration) {
	l.t.Helper()
	const operator = "flux-sharder"
	release, patch := l.edited(name, Key("handover-from-"+cmp.Or(l.Key(name), "main")))
	l.Must(l.Client.Patch(l.t.Context(), release, patch, client.FieldOwner(operator)))
	l.EditRelease(name, func(r *helmv2.HelmRelease) {
		for _, entry := range r.ManagedFields {
			if entry.Manager == operator {
				entry.Time.Time = entry.Time.Add(-ago)
			}
		}
	})
}

// DeleteRelease deletes a release and does not wait for its uninstall.
func (l *Lab) DeleteRelease(name string) {
	l.t.Helper()
	l.Delete(fixture.Release(name))
}

// Key returns an object's shard key, which is "" on the main controller.
func (l *Lab) Key(name string) string {
	l.t.Helper()
	var object client.Object = &helmv2.HelmRelease{}
	if strings.HasPrefix(name, fakeflux.KustomizationPrefix) {
		object = fixture.Kustomization(name)
	}
	l.Must(l.Client.Get(l.t.Context(), fixture.ObjectKey(name), object))
	return object.GetLabels()[fixture.KeyLabel]
}

// Keys returns the shard key of every release.
func (l *Lab) Keys() map[string]string {
	l.t.Helper()
	var list metav1.PartialObjectMetadataList
	list.SetGroupVersionKind(helmv2.GroupVersion.WithKind(helmv2.HelmReleaseKind + "List"))
	l.Must(l.Client.List(l.t.Context(), &list))
	keys := map[string]string{}
	for _, r := range list.Items {
		keys[r.Namespace+"/"+r.Name] = r.Labels[fixture.KeyLabel]
	}
	return keys
}

// Spread counts the releases with each key.
func (l *Lab) Spread() map[string]int {
	l.t.Helper()
	counts := map[string]int{}
	for _, key := range l.Keys() {
		counts[key]++
	}
	return counts
}

// WaitKey waits until a release has the given key.
func (l *Lab) WaitKey(name, key string) {
	l.t.Helper()
	l.Eventually(fmt.Sprintf("%s has the key %q", name, key), func() bool { return l.Key(name) == key })
}

// WaitPlaced waits until the named releases, or all if none is named, have a key "shard…".
func (l *Lab) WaitPlaced(names ...string) {
	l.t.Helper()
	l.Eventually("the releases are on shards", func() bool {
		return all(l.Keys(), names, func(key string) bool { return strings.HasPrefix(key, "shard") })
	})
}

// WaitReady waits until the named releases, or all if none is named, are Ready at their generation.
func (l *Lab) WaitReady(names ...string) {
	l.t.Helper()
	l.Eventually("the releases are Ready", func() bool { return all(l.Releases(), names, fixture.Ready) })
}

// WaitHeld waits until a controller is inside an action that the release's Values hold.
func (l *Lab) WaitHeld(name string) {
	l.t.Helper()
	l.Eventually("an action on "+name+" is held", func() bool {
		held, err := l.Kubelet.Held(l.t.Context(), name)
		l.Must(err)
		return held
	})
}

// LetGo waits for a held action on the release, and lets it finish.
func (l *Lab) LetGo(name string) {
	l.t.Helper()
	l.WaitHeld(name)
	_, err := l.Kubelet.LetGo(l.t.Context(), name)
	l.Must(err)
}

func all[T any](items map[string]T, names []string, holds func(T) bool) bool {
	if len(names) == 0 {
		names = slices.Collect(maps.Keys(items))
	}
	return !slices.ContainsFunc(names, func(name string) bool {
		item, found := items[name]
		return !found || !holds(item)
	})
}

func (l *Lab) get(key client.ObjectKey, object client.Object) (found bool) {
	l.t.Helper()
	err := l.Client.Get(l.t.Context(), key, object)
	l.Must(client.IgnoreNotFound(err))
	return err == nil
}

// ExpectUpgradeOn changes a release, and fails the test unless the given Deployment upgrades it.
func (l *Lab) ExpectUpgradeOn(name, deployment string) {
	l.t.Helper()
	l.EditRelease(name, Values(fakeflux.Values{Revision: int(l.Release(name).Generation)}))
	l.WaitReady(name)
	ExpectEqual(l.t, "the controller that upgraded "+name, deployment, l.LastController(name))
}

// LastController returns the Deployment that ran the latest action on a release or a Kustomization,
// or "" if none has run.
func (l *Lab) LastController(name string) string {
	actions := l.Kubelet.Storage.Actions(name)
	if len(actions) == 0 {
		return ""
	}
	return actions[len(actions)-1].Controller
}
