package regression_test

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"flux-sharder/test/fakeflux"
	"flux-sharder/test/fixture"
	"flux-sharder/test/lab"
)

// The longest test comes first, so that the others run beside it.
func TestNothingIsLeftOnAFrozenShardAndItsPodGoesFirst(t *testing.T) {
	t.Parallel()
	l := lab.New(t)
	l.StartShards(2, noRebalancing)
	resting := l.CreateRelease("tenant/resting", lab.Key("shard0"))
	running := l.CreateRelease("tenant/running", lab.Key("shard0"))
	l.WaitReady()
	l.EditRelease(running, held)
	l.WaitHeld(running)
	frozen := podOf(t, l, lab.ShardName(0))

	l.Kubelet.Inject(lab.ShardName(0), fakeflux.Fault{Frozen: true})
	l.Eventually("the running release has moved", func() bool { return l.Key(running) == "shard1" })

	lab.ExpectEqual(t, "the pod that could thaw is gone", true, l.Pod(frozen) == nil)
	l.WaitEvent(l.Namespace+"/"+lab.ShardName(0), "ShardFenced")
	l.WaitKey(resting, "shard1")
	l.ExpectUpgradeOn(resting, lab.ShardName(1))
}

// podOf returns the name of a Deployment's one pod.
func podOf(t *testing.T, l *lab.Lab, deployment string) string {
	t.Helper()
	var pods corev1.PodList
	l.Must(l.Client.List(t.Context(), &pods, client.MatchingLabels(l.Deployment(deployment).Spec.Selector.MatchLabels)))
	if len(pods.Items) != 1 {
		t.Fatalf("%s has %d pods, want one", deployment, len(pods.Items))
	}
	return pods.Items[0].Name
}

func TestBothKindsAreSpreadOverShardsAndADrainHandsThemBack(t *testing.T) {
	t.Parallel()
	l := lab.New(t, lab.Kustomize())
	releases := l.Fleet(4, 1)
	kustomizations := l.KustomizationFleet(2, 1)
	system := l.CreateRelease("kube-system/network")
	l.WaitReady()
	l.WaitApplied()

	l.StartShards(2, "--kustomize-shards=1")
	spread := map[string]int{"": 1, "shard0": 2, "shard1": 2}
	l.Eventually(fmt.Sprint("the spread is ", spread), func() bool { return maps.Equal(l.Spread(), spread) })
	l.WaitKustomizationsPlaced()
	l.ExpectUpgradeOn(releases[0], fixture.ShardPrefix+l.Key(releases[0]))
	l.ExpectUpgradeOn(system, l.MainName)
	l.WaitRevision(kustomizations[0], l.Push(kustomizations[0], fakeflux.Commit{ConfigMaps: []string{"next"}}))
	lab.ExpectEqual(t, "the controller that applied", lab.KustomizeShardName(0), l.LastController(kustomizations[0]))

	drain := l.CLI("drain", "--all")
	if drain.Code != 0 {
		t.Fatalf("drain --all exited with %d:\n%s%s", drain.Code, drain.Stdout, drain.Stderr)
	}
	lab.ExpectEqual(t, "the spread after the drain", map[string]int{"": 5}, l.Spread())
	lab.ExpectEqual(t, "the key of a Kustomization", "", l.Key(kustomizations[0]))
	lab.ExpectEqual(t, "the shards that are left", 0, len(l.Shards())+len(l.KustomizeShards()))
	l.ExpectUpgradeOn(releases[0], l.MainName)
	l.AssertNoHarm()
}

func TestMoveWaitsForARunningActionAndForTheShardsWord(t *testing.T) {
	t.Parallel()
	l := lab.New(t)
	l.Kubelet.Inject(lab.ShardName(1), fakeflux.Fault{NoMetrics: true})
	operator := l.StartShards(2, noRebalancing)
	running := l.CreateRelease("tenant/running", lab.Key("shard1"))
	waiting := l.CreateRelease("tenant/waiting", lab.Key("shard1"))
	l.WaitReady()
	l.MakeWait(waiting, "other/missing")
	l.EditRelease(running, held)
	l.WaitHeld(running)

	operator.Stop()
	l.Operator("--shards=1")
	l.WaitEvent(running, "MoveWaiting")
	lab.ExpectMentions(t, l.WaitEvent(waiting, "MoveWaiting").Message, "shard1, which cannot be asked")
	lab.ExpectEqual(t, "label writes while both wait", 0, l.Writes()["helmreleases"])

	l.LetGo(running)
	l.Kubelet.Heal(lab.ShardName(1))
	l.WaitKey(running, "shard0")
	l.WaitKey(waiting, "shard0")
	l.WaitShards(1)
	l.AssertNoHarm()
}

func TestEvictedShardFinishesItsActionFirst(t *testing.T) {
	t.Parallel()
	l := lab.New(t)
	l.StartShards(1)
	app := l.CreateRelease("tenant/app", lab.Key("shard0"), held)
	l.WaitHeld(app)

	pod := l.Evict(lab.ShardName(0))
	l.Eventually("the hook is running", func() bool { return strings.Contains(l.Kubelet.Log(), "simulated preStop hook") })
	l.LetGo(app)

	l.WaitReady(app)
	l.Eventually("the pod is gone", func() bool { return l.Pod(pod) == nil })
	l.AssertNoHarm()
}

func TestNeighbourOfAStuckTenantIsUpgradedElsewhere(t *testing.T) {
	t.Parallel()
	l := lab.New(t)
	l.StartShards(2, "--shard-concurrent=1", noRebalancing)
	neighbour := l.CreateRelease("neighbour/app", lab.Key("shard0"))
	l.WaitReady()
	stuck := l.CreateRelease("noisy/stuck", lab.Key("shard0"), held)
	l.WaitHeld(stuck)

	l.ExpectUpgradeOn(neighbour, lab.ShardName(1))

	lab.ExpectEqual(t, "the stuck release's key", "shard0", l.Key(stuck))
	l.AssertNoHarm()
}

func TestPoolTakesItsOwnTenantsAndNoOther(t *testing.T) {
	t.Parallel()
	l := lab.New(t, lab.LeasesOnly())
	pools := filepath.Join(t.TempDir(), "pools.yaml")
	l.Must(os.WriteFile(pools, []byte(productionPool), 0o600))
	l.Tenant("shop", map[string]string{"env": "production"})
	shop := l.CreateRelease("shop/web")
	intruder := l.CreateRelease("staging/web", lab.Label("env", "production"), lab.Key("production-shard0"))

	l.Operator("--shards=1", "--pools="+pools)

	l.WaitKey(shop, "production-shard0")
	l.WaitKey(intruder, "shard0")
}

const productionPool = `
pools:
  - name: production
    shards: 1
    namespaceSelector: env=production
`

func TestNothingIsShardedWhileMainWouldRunItToo(t *testing.T) {
	t.Parallel()
	l := lab.New(t, lab.LeasesOnly(), lab.MainFlag("watch-label-selector", ""))
	app := l.CreateRelease("tenant/app")

	operator := l.Operator("--shards=1")
	l.Eventually("the operator has refused in several steps", func() bool {
		samples := operator.Metrics()
		return samples["flux_sharder_main_overlap"] == 1 && samples["flux_sharder_steps_total"] >= 5
	})

	lab.ExpectEqual(t, "the shards", 0, len(l.Shards()))
	lab.ExpectEqual(t, "the key", "", l.Key(app))
}
