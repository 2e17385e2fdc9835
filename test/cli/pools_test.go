package cli_test

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"github.com/fluxcd/pkg/apis/meta"
	corev1 "k8s.io/api/core/v1"

	"flux-sharder/test/fakeflux"
	"flux-sharder/test/fixture"
	"flux-sharder/test/lab"
)

// recipe returns the flag for the first file under a heading of docs/operations.md.
func recipe(t *testing.T, heading string) string {
	t.Helper()
	page, err := os.ReadFile("../../docs/operations.md")
	match := regexp.MustCompile("(?s)# " + heading + "\n.*?```yaml\n(.*?)```").FindSubmatch(page)
	if match == nil {
		t.Fatalf("there is no recipe %q: %v", heading, err)
	}
	file := filepath.Join(t.TempDir(), "pools.yaml")
	if err := os.WriteFile(file, match[1], 0o600); err != nil {
		t.Fatal(err)
	}
	return "--pools=" + file
}

// waitPools waits until each of the objects, of which keys returns the keys, is on a shard of a pool. "" is the default one.
func waitPools(l *lab.Lab, keys func() map[string]string, want map[string]string) {
	l.Eventually("each object is in its pool", func() bool {
		got := keys()
		for name, pool := range want {
			if !strings.HasPrefix(got[name], strings.TrimPrefix(pool+"-shard", "-")) {
				return false
			}
		}
		return true
	})
}

func podOf(l *lab.Lab, key string) corev1.PodSpec {
	return l.Deployment(fixture.ShardPrefix + key).Spec.Template.Spec
}

type (
	member struct{ Release, Shard, Group, Pool string }
	group  struct {
		Kind, Group, Pool, Rule, Shard string
		Objects                        []member
	}
)

func TestRecipeForALargeMemoryPoolRollsNoOtherShardAndCanBeRemoved(t *testing.T) {
	t.Parallel()
	l, pools := lab.New(t, lab.LeasesOnly()), recipe(t, "A large-memory pool")
	small, first, second := l.CreateRelease("team/small"), l.CreateRelease("team/first", lab.Label("size", "large")), l.CreateRelease("team/second", lab.Label("size", "large"))
	operator := sharded(l, 1)
	before := l.Deployment(lab.ShardName(0))
	lab.ExpectEqual(t, "the plan", []move{{first, "shard0", "large-shard0", "pool"}, {second, "shard0", "large-shard1", "pool"}}, decode[plan](t, l, 0, "plan", pools).Moves)

	operator.Stop()
	operator = l.Operator("--shards=1", pools)
	l.WaitKey(first, "large-shard0")
	l.WaitKey(second, "large-shard1")
	large := podOf(l, "large-shard1").Containers[0]
	lab.ExpectEqual(t, "memory", "1Gi 4Gi", large.Resources.Requests.Memory().String()+" "+large.Resources.Limits.Memory().String())
	lab.ExpectEqual(t, "has two workers", true, slices.Contains(large.Args, "--concurrent=2"))
	lab.ExpectMentions(t, run(t, l, 0, "render").Stdout, "name: helm-controller-shard0", "name: helm-controller-large-shard1")
	lab.ExpectMentions(t, run(t, l, 1, "drain", "shard0").Stderr, "no other shard of its pool")
	run(t, l, 0, "drain", "large-shard0")
	lab.ExpectEqual(t, "the keys after a drain", map[string]string{small: "shard0", first: "large-shard1", second: "large-shard1"}, l.Keys())

	operator.Stop()
	l.Operator("--shards=1")
	l.WaitPlaced()
	l.Eventually("nothing is left of the pool", func() bool {
		var left corev1.ServiceList
		l.Must(l.Client.List(t.Context(), &left))
		return l.Deployment(fixture.ShardPrefix+"large-shard0") == nil && l.Deployment(fixture.ShardPrefix+"large-shard1") == nil &&
			!slices.ContainsFunc(left.Items, func(s corev1.Service) bool { return strings.HasPrefix(s.Name, "large-") })
	})
	lab.ExpectEqual(t, "the generation of the default pool's shard", before.Generation, l.Deployment(before.Name).Generation)
}

func TestRecipeForAProductionLaneTakesBothKindsAndTheCommandsShowIt(t *testing.T) {
	t.Parallel()
	l := lab.New(t, lab.LeasesOnly(), lab.Kustomize())
	l.Tenant("shop", map[string]string{"env": "production"})
	shop, staging := l.CreateRelease("shop/web"), l.CreateRelease("staging/web", lab.Label("env", "production"), lab.Key("production-shard1"))
	apps, tests := l.CreateKustomization("shop/apps", fakeflux.Commit{}), l.CreateKustomization("staging/apps", fakeflux.Commit{})
	l.Operator("--shards=1", "--kustomize-shards=1", recipe(t, "A production lane"))
	waitPools(l, l.Keys, map[string]string{shop: "production", staging: ""})
	waitPools(l, l.KustomizationKeys, map[string]string{apps: "production", tests: ""})

	const rule = `what matches namespaceSelector "env=production"`
	key, other := l.Key(shop), l.KustomizationKeys()[apps]
	release, kustomization := []member{{shop, key, "production:shop", "production"}}, []member{{"shop/apps", other, "production:shop", "production"}}
	for _, name := range []string{"namespace/shop", "group/production:shop"} {
		lab.ExpectEqual(t, name, []group{
			{"HelmRelease", "production:shop", "production", rule, key, release}, {"Kustomization", "production:shop", "production", rule, other, kustomization},
		}, decode[struct{ Groups []group }](t, l, 0, "explain", name).Groups)
	}
	for name, want := range map[string][]member{key: release, "ks/" + other: kustomization, "main": {}} {
		lab.ExpectEqual(t, "who is on "+name, want, decode[struct{ Objects []member }](t, l, 0, "status", name).Objects)
	}
	lab.ExpectMentions(t, run(t, l, 0, "explain", apps).Stdout, "production, which takes "+rule)
	lab.ExpectMentions(t, run(t, l, 1, "status", "shard7").Stderr, "there is no shard7")
	lab.ExpectMentions(t, run(t, l, 1, "explain", "group/nobody").Stderr, `no object in group "nobody"`)
	lab.ExpectMentions(t, run(t, l, 0, "explain", l.CreateRelease("group/shop", lab.Key("shard0"))).Stdout, "Release:", "group/shop")

	l.Tenant("staging", map[string]string{"env": "production"})
	waitPools(l, l.Keys, map[string]string{staging: "production"})
	waitPools(l, l.KustomizationKeys, map[string]string{tests: "production"})
	run(t, l, 0, "drain", "--all")
	lab.ExpectEqual(t, "the keys after a hand-back", []string{"", ""}, []string{l.Key(shop), l.KustomizationKeys()[apps]})
	lab.ExpectEqual(t, "a shard is left", false, l.Deployment(fixture.ShardPrefix+key) != nil || l.Deployment(fixture.KustomizeShardPrefix+other) != nil)
}

func TestRecipeForAPoolOnItsOwnNodesPatchesOnlyItsPods(t *testing.T) {
	t.Parallel()
	l := lab.New(t, lab.LeasesOnly(), lab.Standard())
	want := map[string]string{l.CreateRelease("payments/api"): "payments", l.CreateRelease("billing/api"): "payments", l.CreateRelease("other/api"): ""}
	l.Operator("--shards=1", recipe(t, "A pool on its own nodes"))
	waitPools(l, l.Keys, want)
	for _, key := range []string{"payments-shard0", "payments-shard1"} {
		lab.ExpectEqual(t, "the nodes of "+key, map[string]string{"team": "payments"}, podOf(l, key).NodeSelector)
		lab.ExpectEqual(t, "its tolerations", []corev1.Toleration{{Key: "team", Value: "payments", Effect: corev1.TaintEffectNoSchedule}}, podOf(l, key).Tolerations)
	}
	lab.ExpectEqual(t, "the default pool's node selectors and tolerations", 0, len(podOf(l, "shard0").NodeSelector)+len(podOf(l, "shard0").Tolerations))
}

func TestRecipeForAHubKeepsEachClusterOnOneShard(t *testing.T) {
	t.Parallel()
	l, clusters, want := lab.New(t, lab.LeasesOnly()), []string{"east", "north", "west"}, map[string]string{}
	for _, cluster := range clusters {
		for _, app := range []string{"dns", "ingress"} {
			want[l.CreateRelease("fleet/"+app+"-"+cluster, func(r *helmv2.HelmRelease) {
				r.Spec.TargetNamespace, r.Spec.KubeConfig = "kube-system", &meta.KubeConfigReference{SecretRef: &meta.SecretKeyReference{Name: cluster}}
			})] = "remote"
		}
	}
	l.Operator("--shards=0", recipe(t, "A hub with many clusters"))
	waitPools(l, l.Keys, want)
	lab.ExpectEqual(t, "the spread", map[string]int{"remote-shard0": 2, "remote-shard1": 2, "remote-shard2": 2}, l.Spread())
	for _, cluster := range clusters {
		lab.ExpectEqual(t, "the shard of "+cluster, l.Key("fleet/dns-"+cluster), l.Key("fleet/ingress-"+cluster))
	}
	lab.ExpectEqual(t, "the group", "remote:fleet/secret/east", decode[explanation](t, l, 0, "explain", "fleet/dns-east").Group)
}
