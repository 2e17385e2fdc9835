package integration_test

import (
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"flux-sharder/test/fakeflux"
	"flux-sharder/test/fixture"
	"flux-sharder/test/lab"
)

func TestSurplusShardIsEmptiedAndThenDeleted(t *testing.T) {
	t.Parallel()
	l := lab.New(t)
	l.CreateRelease("a/app", lab.Key("shard0"))
	l.CreateRelease("b/app", lab.Key("shard1"))
	busy := l.CreateRelease("c/app", lab.Key("shard2"), lab.Values(fakeflux.Values{Hold: true}))
	operator := l.Operator("--shards=3")
	l.WaitReady("a/app", "b/app")
	l.WaitHeld(busy)
	operator.Stop()

	l.Operator("--shards=1")
	l.WaitShards(2)
	expectKeys(t, l, severalPlans, map[string]string{"a/app": "shard0", "b/app": "shard0", busy: "shard2"})
	lab.ExpectEqual(t, "the busy shard exists", true, l.Shards()["shard2"] != nil)

	l.LetGo(busy)
	l.WaitShards(1)
	lab.ExpectEqual(t, "spread", map[string]int{"shard0": 3}, l.Spread())
	l.Eventually("the surplus Leases are gone", func() bool { return l.Lease("shard1") == nil && l.Lease("shard2") == nil })
	l.WaitReady()
	l.AssertNoHarm()
}

func TestZeroShardsHandsEverythingBackAndLeavesNothing(t *testing.T) {
	t.Parallel()
	l := lab.New(t)
	releases := append(l.Fleet(2, 2), l.CreateRelease("kube-system/adopted", lab.Key("tenants")))
	before := countFluxObjects(t, l)
	operator := l.Operator("--shards=2", "--adopt-keys=tenants")
	l.WaitPlaced()
	l.WaitReady()
	operator.Stop()

	operator = l.Operator("--shards=0", "--adopt-keys=tenants")
	l.Eventually("only what was there before is left", func() bool { return countFluxObjects(t, l) == before })
	l.CreateRelease("tenant-0/new")
	l.EditRelease(releases[0], lab.Values(fakeflux.Values{Revision: 1}))
	l.WaitReady()
	l.Consistently(severalPlans, "nothing comes back", func() bool { return countFluxObjects(t, l) == before })
	for name, release := range l.Releases() {
		if key, labelled := release.Labels[fixture.KeyLabel]; labelled {
			t.Errorf("%s still has the key %q", name, key)
		}
	}
	lab.ExpectEqual(t, "controller", l.MainName, l.LastController(releases[0]))
	l.AssertNoHarm()
	operator.Stop()
}

// countFluxObjects counts the Deployments, Services, Leases and ConfigMaps in Flux's namespace.
func countFluxObjects(t *testing.T, l *lab.Lab) (counts [4]int) {
	t.Helper()
	for i, list := range []client.ObjectList{&appsv1.DeploymentList{}, &corev1.ServiceList{}, &coordinationv1.LeaseList{}, &corev1.ConfigMapList{}} {
		l.Must(l.Client.List(t.Context(), list, client.InNamespace(l.Namespace)))
		counts[i] = meta.LenList(list)
	}
	return counts
}
