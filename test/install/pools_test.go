package install

import (
	"bytes"
	"encoding/json"
	"fmt"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/cli-runtime/pkg/genericiooptions"

	"flux-sharder/internal/cli"
	"flux-sharder/internal/kinds/helm"
	"flux-sharder/test/lab"
)

// poolsValues writes a file of pools, which is also a file of values.
func poolsValues(t *testing.T, pools ...string) string {
	t.Helper()
	return write(t, t.TempDir(), "pools.yaml", "pools: ["+strings.Join(pools, ",\n  ")+"]\n")
}

// renderPools returns the shards that the binary makes of a file of pools.
func renderPools(t *testing.T, file string) (string, error) {
	t.Helper()
	var out, problems bytes.Buffer
	cmd := cli.NewCommand(genericiooptions.IOStreams{Out: &out, ErrOut: &problems})
	cmd.SetArgs([]string{"render", "--shards=4", "--filename=../fixture/standard.yaml", "--pools=" + file})
	err := cmd.ExecuteContext(t.Context())
	return out.String(), err
}

// mount writes the files of a pod's ConfigMap volumes to directories, and returns pairs of a path in the pod and its stand-in.
func mount(t *testing.T, pod corev1.PodSpec, get func(name string) *corev1.ConfigMap) (pairs []string) {
	t.Helper()
	for _, m := range pod.Containers[0].VolumeMounts {
		volume, dir := pod.Volumes[slices.IndexFunc(pod.Volumes, func(v corev1.Volume) bool { return v.Name == m.Name })], t.TempDir()
		for file, text := range get(volume.ConfigMap.Name).Data {
			write(t, dir, file, text)
		}
		pairs = append(pairs, m.MountPath, dir)
	}
	return pairs
}

// mountedPools returns the operator's pod, and a copy of the file that its --pools names.
func mountedPools(t *testing.T, manifests string) (corev1.PodTemplateSpec, string) {
	t.Helper()
	all := parse(t, manifests)
	pod := as[appsv1.Deployment](t, all, "Deployment/"+name).Spec.Template
	paths := mount(t, pod.Spec, func(name string) *corev1.ConfigMap { return as[corev1.ConfigMap](t, all, "ConfigMap/"+name) })
	return pod, strings.NewReplacer(paths...).Replace(given(operatorFlags(t, manifests))["pools"])
}

func TestPoolsReachTheOperatorAndAChangeRestartsIt(t *testing.T) {
	t.Parallel()
	pools := []string{
		`{name: data, shards: 2, namespaceSelector: "tier in (data, queue),!trial", selector: "size>3", groupBy: cluster, concurrent: 20, fallbackAfter: 1m,
		  resources: {requests: {cpu: 500m, memory: 1G}, limits: {cpu: 1, memory: 1073741824}},
		  podPatch: {metadata: {annotations: {a: "1"}}, spec: {nodeSelector: null, containers: [{name: proxy, image: proxy, args: [--on]}]}}}`,
		`{name: "no", kind: HelmRelease, shards: "1", selector: a!=b}`,
		`{name: typed, kind: helmrelease, shards: 1, concurrent: "20", namespaceSelector: {matchLabels: {a: b}, matchExpressions: [{key: c, operator: NotIn, values: [d]}]},
		  selector: "env in (a,b),env!=a", podPatch: {metadata: {labels: {a: "true"}}, spec: {containers: [{name: manager, args: [--log-level, debug]}]}}}`,
		`{name: default, shards: 0}`,
	}
	for tool, install := range map[string]func(file string) string{
		"helm": func(file string) string { return template(t, "--values="+file) },
		"kustomize": func(file string) string {
			more := strings.NewReplacer("../config", "config", "pools.yaml", "pools.yaml=given.yaml").Replace(example(t, "install.md", "configMapGenerator"))
			return overlayWith(t, map[string]string{"given.yaml": read(t, file)}, fluxNamespace, more, "default")
		},
	} {
		var pods []corev1.PodTemplateSpec
		for _, file := range []string{poolsValues(t, pools...), poolsValues(t, pools[0])} {
			pod, mounted := mountedPools(t, install(file))
			want, err := renderPools(t, file)
			must(t, err)
			got, err := renderPools(t, mounted)
			must(t, err)
			lab.ExpectMentions(t, got, "helm-controller-data-shard1")
			lab.ExpectEqual(t, "the shards with "+tool, want, got)
			pods = append(pods, pod)
		}
		if reflect.DeepEqual(pods[0], pods[1]) {
			t.Errorf("with %s, other pools leave the operator's pod as it is", tool)
		}
	}
}

// poolWith returns a valid pool with more fields.
func poolWith(fields string) string { return "{name: data, shards: 1, selector: a, " + fields + "}" }

func poolWithPatch(spec string) string { return poolWith("podPatch: {spec: {" + spec + "}}") }

func TestChartRefusesMalformedPoolsAndThoseThatWouldHarmThePolicy(t *testing.T) {
	t.Parallel()
	var many []string
	for i := range 33 {
		many = append(many, fmt.Sprintf("{name: p%d, shards: 1, selector: a}", i))
	}
	for _, c := range []struct{ pools, says string }{
		{poolWith("shardz: 1"), "shardz"},
		{"{shards: 1, selector: a}", "name"},
		{"{name: Data, shards: 1, selector: a}", "Data"},
		{"{name: " + strings.Repeat("a", 25) + ", shards: 1, selector: a}", "name"},
		{"{name: handover-from, shards: 1, selector: a}", "name"},
		{poolWith("kind: Bucket"), "kind"},
		{poolWith("kind: Kustomization"), "no count for the rest"},
		{"{name: data, shards: 129, selector: a}", "129"},
		{"{name: data, shards: 1, selector: ' '}", "selector is empty"},
		{"{name: data, shards: 1}", "selects nothing"},
		{poolWith(`namespaceSelector: ""`), "namespaceSelector is empty"},
		{poolWith("namespaceSelector: {}"), "namespaceSelector is empty"},
		{poolWith("namespaceSelector: null"), "namespaceSelector"},
		{poolWith("namespaceSelector: {tier: data}"), "namespaceSelector"},
		{poolWith("namespaceSelector: {matchLabels: {tier: 1}}"), "namespaceSelector"},
		{poolWith("namespaceSelector: {matchExpressions: [{key: a, operator: In}]}"), "namespaceSelector"},
		{poolWith("namespaceSelector: {matchLabels: {env: null}}"), "namespaceSelector"},
		{poolWith("namespaceSelector: {matchLabels: {env: prod-}}"), "prod-"},
		{poolWith("namespaceSelector: {matchLabels: {a/b/c: x}}"), "a/b/c"},
		{poolWith("namespaceSelector: env=prod."), "prod."},
		{poolWithPatch("containers: [{name: manager, args: null}]"), "args"},
		{poolWithPatch("containers: [{name: manager, env: [{name: A, value: 1}]}]"), "value"},
		{poolWith("resources: {limits: {cpu: 500M}}"), "500M"},
		{poolWith("resources: {limits: {cpu: 500}}"), "cpu"},
		{poolWith("resources: {limits: {cpu: null}}"), "cpu"},
		{poolWith("resources: {limits: {ephemeral-storage: 500m}}"), "500m"},
		{poolWith("fallbackAfter: null"), "fallbackAfter"},
		{poolWith("namespaceSelector: 'tier in data'"), "namespaceSelector"},
		{poolWith("namespaceSelector: 'a,'"), "namespaceSelector"},
		{poolWith("namespaceSelector: sharding.fluxcd.io/key"), "namespaceSelector"},
		{poolWith("groupBy: cozystack"), "groupBy"},
		{poolWith("groupBy: 'label:sharding.fluxcd.io/key'"), "groupBy"},
		{poolWith("concurrent: 0"), "concurrent"},
		{poolWith("fallbackAfter: 0s"), "fallbackAfter"},
		{"{name: data, shards: auto, selector: a, objectsPerShard: 0}", "objectsPerShard"},
		{poolWith("resources: {limits: {memory: 4GB}}"), "4GB"},
		{poolWith("resources: {limits: {memory: 512}}"), "memory"},
		{poolWith("resources: {limits: {gpu: 1}}"), "gpu"},
		{poolWith("podPatch: {metadata: {labels: {app.kubernetes.io/name: b}}}"), "app.kubernetes.io/name"},
		{poolWithPatch("hostNetwork: false"), "hostNetwork"},
		{poolWithPatch("nodeSelectr: {a: b}"), "nodeSelectr"},
		{poolWithPatch("containers: []"), "containers"},
		{poolWithPatch("containers: [{image: a}]"), "name"},
		{strings.Join(many, ","), "32"},
	} {
		file := poolsValues(t, c.pools)
		if _, err := renderPools(t, file); err == nil || !strings.Contains(err.Error(), c.says) {
			t.Errorf("%.100s: the operator says %v, want %q", c.pools, err, c.says)
		}
		refuse(t, templateCommand(t, "--set=shards=4", "--values="+file), c.says)
	}
}

func TestOperatorRefusesThePoolsThatTheChartLeavesToIt(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ pools, says string }{
		{poolWith("") + "," + poolWith("kind: HelmRelease"), "two pools"},
		{"{name: data, selector: a}", "has no count"},
		{poolWith("namespaceSelector: {matchLabels: {sharding.fluxcd.io/key: a}}"), "names sharding.fluxcd.io/key"},
		{poolWith("namespaceSelector: 'env=prod,env=test'"), "can match nothing"},
		{poolWith("namespaceSelector: 'env in (a,b),env!=a,env!=b'"), "can match nothing"},
		{poolWith("namespaceSelector: {matchLabels: {a: b}, matchExpressions: [{key: a, operator: DoesNotExist}]}"), "can match nothing"},
		{poolWith("namespaceSelector: 'x>5,x<3'"), "can match nothing"},
		{"{name: default, selector: a}", "has a selector"},
		{poolWith("maxShards: 2"), "go with shards: auto"},
		{"{name: data, shards: auto, selector: a, minShards: 3, maxShards: 2}", "minShards"},
		{poolWith("resources: {requests: {memory: 1Gi}, limits: {memory: 1G}}"), "is above"},
		{poolWith("resources: {requests: {cpu: 1}, limits: {cpu: 900m}}"), "is above"},
		{poolWithPatch("containers: [{name: manager, image: a, args: [--concurrent=9]}]"), "which flux-sharder sets"},
		{poolWithPatch("containers: [{name: manager, args: [debug]}]"), "an entry of its own"},
		{poolWithPatch("containers: [{name: other, image: a, command: [--enable-leader-election]}]"), "replaces the command"},
		{poolWith("podPatch: {metadata: {annotations: {a: " + strings.Repeat("a", 128<<10) + "}}}"), "128 KiB"},
	} {
		_, mounted := mountedPools(t, succeed(t, templateCommand(t, "--set=shards=4", "--values="+poolsValues(t, c.pools))))
		if _, err := renderPools(t, mounted); err == nil || !strings.Contains(err.Error(), c.says) {
			t.Errorf("%.100s: the operator says %v, want %q", c.pools, err, c.says)
		}
	}
}

func TestSchemaKnowsEveryFieldOfAPodThatMayBePatched(t *testing.T) {
	t.Parallel()
	var schema struct {
		Definitions struct {
			PodPatch struct {
				Properties struct {
					Spec struct{ PropertyNames struct{ Enum []string } }
				}
			}
		}
	}
	must(t, json.Unmarshal([]byte(read(t, filepath.Join(chart, "values.schema.json"))), &schema))
	var want []string
	for _, field := range reflect.VisibleFields(reflect.TypeFor[corev1.PodSpec]()) {
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		if name == "containers" || helm.Kind.CheckPodPatch(fmt.Appendf(nil, `{"spec": {%q: null}}`, name)) == nil {
			want = append(want, name)
		}
	}
	slices.Sort(want)
	lab.ExpectEqual(t, "fields", want, schema.Definitions.PodPatch.Properties.Spec.PropertyNames.Enum)
}

func TestPoolNamedDefaultCanGiveAKindItsCount(t *testing.T) {
	t.Parallel()
	got := succeed(t, templateCommand(t, "--values="+poolsValues(t, "{name: default, kind: Kustomization, shards: auto, minShards: 2, maxShards: 3, objectsPerShard: 1000000}")))
	lab.ExpectEqual(t, "permissions", granted(t, parse(t, template(t, onlyKustomizations))), granted(t, parse(t, got)))
}
