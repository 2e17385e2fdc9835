package compat_test

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"flux-sharder/internal/clone"
	"flux-sharder/test/fixture"
	"flux-sharder/test/lab"
)

const (
	newImage = "ghcr.io/fluxcd/helm-controller:v1.6.6"
	drained  = "shard2"
	revision = "flux-sharder/revision"
	stored   = "flux-sharder/stored"
	// severalPlans is long enough for an operator to act on what it has misread.
	severalPlans = 3 * time.Second
)

var (
	settings = []string{"--shards=3", "--pin=by-flag=shard1"}
	// The declared key is on the drained shard, so it moves as soon as it is not taken for a pin.
	pins = map[string]string{"by-flag/app": "shard1", "by-annotation/app": "shard0", "declared/app": drained}
)

func TestUpgradeFromTheFirstRelease(t *testing.T) {
	t.Parallel()
	old := release(t, firstRelease)
	l := lab.New(t, lab.ShortLeases())
	leaveWorkUnfinished(t, l, old)
	if *record {
		write(t, "stored.yaml", dump(t, l))
		return
	}
	expectTakeover(t, l)
}

func TestUpgradeFromTheSecondRelease(t *testing.T) {
	t.Parallel()
	old := release(t, secondRelease)
	l := lab.New(t, lab.ShortLeases())
	leaveWorkUnfinished(t, l, old)
	expectTakeover(t, l)
}

func TestUpgradeFromWhatTheFirstReleaseStored(t *testing.T) {
	if *record {
		return // TestUpgradeFromTheFirstRelease writes its file
	}
	t.Parallel()
	l := lab.New(t, lab.NoMain())
	load(t, l, read(t, "testdata", "stored.yaml"))
	expectTakeover(t, l)
}

// leaveWorkUnfinished has a version leave three kinds of pin, a drained shard, a pause, and a
// rollout that has reached one shard of three.
func leaveWorkUnfinished(t *testing.T, l *lab.Lab, v version) {
	operator := v.start(t, l, append([]string{"run", "--flux-namespace=" + l.Namespace, "--metrics-addr=0", "--health-addr=0"}, settings...)...)
	l.Create(&corev1.Namespace{ObjectMeta: metav1.ObjectMeta{
		Name: "by-annotation", Annotations: map[string]string{"flux-sharder/pin": pins["by-annotation/app"]},
	}})
	l.WaitShards(3)
	l.CreateRelease("by-flag/app")
	l.CreateRelease("by-annotation/app")
	l.Tenant("declared", nil)
	declared := fixture.Release("declared/app", lab.Key(drained))
	declared.SetGroupVersionKind(helmv2.GroupVersion.WithKind(helmv2.HelmReleaseKind))
	manifest, err := json.Marshal(declared)
	must(t, err)
	must(t, l.Client.Patch(t.Context(), declared, client.RawPatch(types.ApplyPatchType, manifest), client.FieldOwner("kustomize-controller")))
	l.WaitPlaced()
	l.Fleet(3, 1) // after the pins, so that the load is even and no rebalancing is due
	l.WaitPlaced()
	l.WaitReady()

	exited(t, 3, run(t, l.Cluster.Kubeconfig, v.binary, "drain", drained)) // the pin stays
	l.EditDeployment(l.MainName, func(d *appsv1.Deployment) { fixture.HelmContainer(d).Image = newImage })
	l.Eventually("a shard has rolled", func() bool { return len(rolled(l)) > 0 })
	stop(t, l, operator)
	exited(t, 0, run(t, l.Cluster.Kubeconfig, v.binary, "pause"))
}

// rolled returns the keys of the shards that have the new image.
func rolled(l *lab.Lab) []string {
	shards := l.Shards()
	maps.DeleteFunc(shards, func(_ string, d *appsv1.Deployment) bool { return fixture.HelmContainer(d).Image != newImage })
	return slices.Sorted(maps.Keys(shards))
}

// expectTakeover starts today's binary on what leaveWorkUnfinished left.
func expectTakeover(t *testing.T, l *lab.Lab) {
	l.WaitShards(3)
	l.WaitReady()
	done, keys, shards, writes := rolled(l), l.Keys(), l.Shards(), l.Writes()
	if len(done) != 1 {
		t.Fatalf("the rollout has reached %v, want one shard", done)
	}
	// holders has every process that was seen to lead each shard.
	holders := map[string]sets.Set[string]{}
	noteHolders := func() {
		for key := range shards {
			holder := ptr.Deref(l.Lease(key).Spec.HolderIdentity, "")
			holders[key] = sets.New(holder).Union(holders[key]).Delete("")
		}
	}
	noteHolders()
	unwritten := func(resources ...string) bool {
		now := l.Writes()
		return !slices.ContainsFunc(resources, func(resource string) bool { return now[resource] != writes[resource] })
	}
	// The binary is often upgraded before the operator is, and then reads the old one's settings.
	expectOrdersShown(t, l, true)
	expectPinsExplained(t, l)
	for key, shard := range shards {
		// With another hash, the shard would be taken for one that someone has changed.
		lab.ExpectEqual(t, key+"'s stored hash", shard.Annotations[stored], clone.TemplateHash(shard))
	}

	operator := l.Operator(settings...)
	l.Eventually("the operator knows of the pause", func() bool { return operator.Metrics()["flux_sharder_paused"] == 1 })
	l.Consistently(severalPlans, "the paused operator writes nothing", func() bool { return unwritten("helmreleases", "deployments", "services") })
	expectOrdersShown(t, l, true)

	exited(t, 0, l.CLI("resume"))
	l.Eventually("the rollout is over", func() bool {
		noteHolders()
		for _, d := range l.Shards() {
			if fixture.HelmContainer(d).Lifecycle == nil || metav1.HasAnnotation(d.ObjectMeta, "flux-sharder/trial") {
				return false
			}
		}
		return true
	})
	l.WaitShards(3)
	noteHolders()
	// An earlier release's shards have no preStop hook, so each rolls once, also the one that had the new image.
	after := l.Shards()
	for key, shard := range after {
		want := shards[key]
		fixture.HelmContainer(want).Image = newImage
		addWaitBeforeStopping(want, fixture.HelmContainer(after[done[0]]).Lifecycle)
		lab.ExpectEqual(t, key+"'s processes", 2, holders[key].Len())
		lab.ExpectEqual(t, key+"'s UID", want.UID, shard.UID)
		lab.ExpectEqual(t, key+"'s spec", want.Spec, shard.Spec)
		lab.ExpectEqual(t, key+"'s revision", after[done[0]].Annotations[revision], shard.Annotations[revision])
	}
	lab.ExpectEqual(t, "no release and no Service was written to", true, unwritten("helmreleases", "services"))
	lab.ExpectEqual(t, "keys", keys, l.Keys())
	expectOrdersShown(t, l, false)

	l.WaitKey(l.CreateRelease("by-flag/new"), pins["by-flag/app"])
	lab.ExpectEqual(t, "a new key's field manager is flux-sharder", true,
		slices.ContainsFunc(l.Release("by-flag/new").ManagedFields, func(f metav1.ManagedFieldsEntry) bool { return f.Manager == "flux-sharder" }))
	l.AssertNoHarm()
}

// addWaitBeforeStopping gives a shard of the last release all that today's shards have besides.
func addWaitBeforeStopping(d *appsv1.Deployment, hook *corev1.Lifecycle) {
	d.Spec.Template.Spec.TerminationGracePeriodSeconds = new(int64(600))
	c := fixture.HelmContainer(d)
	c.Lifecycle = hook
	for _, probe := range []*corev1.Probe{c.LivenessProbe, c.StartupProbe} {
		if probe != nil {
			probe.TerminationGracePeriodSeconds = new(int64(60))
		}
	}
}

func expectOrdersShown(t *testing.T, l *lab.Lab, paused bool) {
	t.Helper()
	type row struct{ Shard, State string }
	var status struct {
		Paused bool
		Shards []row
	}
	out := exited(t, 0, l.CLI("status", "-o", "json"))
	must(t, json.Unmarshal([]byte(out), &status))
	if status.Paused != paused || !slices.Contains(status.Shards, row{drained, "Drained"}) {
		t.Errorf("want paused=%t and %s Drained in:\n%s", paused, drained, out)
	}
}

func expectPinsExplained(t *testing.T, l *lab.Lab) {
	t.Helper()
	for name := range l.Keys() {
		var got struct{ Shard, Why string }
		must(t, json.Unmarshal([]byte(exited(t, 0, l.CLI("explain", name, "-o", "json"))), &got))
		if key, pinned := pins[name]; strings.Contains(got.Why, " pin") != pinned || pinned && got.Shard != key {
			t.Errorf("%s has the pin %q, and is on %s because %s", name, key, got.Shard, got.Why)
		}
	}
}

// dump prints what is stored, with the main controller and the namespaces that it depends on. It
// leaves out what the API server and the controllers make anew.
func dump(t *testing.T, l *lab.Lab) string {
	var documents []string
	add := func(apiVersion, kind string, options ...client.ListOption) {
		list := &unstructured.UnstructuredList{Object: map[string]any{"apiVersion": apiVersion, "kind": kind + "List"}}
		must(t, l.Client.List(t.Context(), list, options...))
		for _, object := range list.Items {
			managers := object.GetManagedFields()
			if object.SetManagedFields(nil); kind == helmv2.HelmReleaseKind {
				object.SetManagedFields(slices.DeleteFunc(managers, func(f metav1.ManagedFieldsEntry) bool {
					return !strings.Contains(f.FieldsV1.String(), `"f:`+fixture.KeyLabel)
				}))
			}
			for path := range strings.FieldsSeq("status spec.clusterIP spec.clusterIPs metadata.uid metadata.resourceVersion metadata.generation metadata.creationTimestamp") {
				unstructured.RemoveNestedField(object.Object, strings.Split(path, ".")...)
			}
			text, err := yaml.Marshal(object.Object)
			must(t, err)
			documents = append(documents, string(text))
		}
	}
	add("v1", "Namespace", client.MatchingFields{"metadata.name": "by-annotation"})
	add("v1", "ConfigMap", client.InNamespace(l.Namespace))
	add("v1", "Service", client.InNamespace(l.Namespace))
	add("apps/v1", "Deployment", client.InNamespace(l.Namespace))
	add(helmv2.GroupVersion.String(), helmv2.HelmReleaseKind)
	return strings.Join(documents, "---\n")
}

func load(t *testing.T, l *lab.Lab, dumped string) {
	for document := range strings.SplitSeq(dumped, "---\n") {
		object := &unstructured.Unstructured{}
		must(t, yaml.Unmarshal([]byte(document), object))
		if namespace := object.GetNamespace(); namespace != "" {
			must(t, fixture.CreateNamespace(t.Context(), l.Client, namespace))
		}
		managers := object.GetManagedFields()
		l.Create(object)
		if len(managers) > 0 {
			// Whoever creates an object manages all its fields, until a later write says otherwise.
			patch := client.MergeFrom(object.DeepCopy())
			object.SetManagedFields(managers)
			must(t, l.Client.Patch(t.Context(), object, patch))
		}
	}
}
