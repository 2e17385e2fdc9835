package integration_test

import (
	"maps"
	"testing"

	"github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"flux-sharder/test/fixture"
	"flux-sharder/test/lab"
)

func TestDriftAndDeletionAreRepaired(t *testing.T) {
	t.Parallel()
	l := lab.New(t, lab.LeasesOnly())
	l.Fleet(2, 1)
	l.Operator("--shards=2")
	awaitSpread(t, l, map[string]int{"shard0": 1, "shard1": 1})
	shards, service := l.Shards(), awaitService(t, l)
	shardIsBack := func(key string) func() bool {
		return func() bool {
			got, want := l.Shards()[key], shards[key]
			return got != nil && cmp.Equal(got.Spec, want.Spec) && maps.Equal(got.Labels, want.Labels)
		}
	}
	serviceIsBack := func() bool {
		got := awaitService(t, l).Spec
		return maps.Equal(got.Selector, service.Spec.Selector) && cmp.Equal(got.Ports, service.Spec.Ports)
	}

	l.Delete(shards["shard1"])
	l.Delete(service)
	l.Eventually("the deleted shard is back", shardIsBack("shard1"))
	l.Eventually("the deleted Service is back", serviceIsBack)

	l.EditDeployment(lab.ShardName(0), func(d *appsv1.Deployment) {
		fixture.SetFlag(d, "concurrent", "99")
		delete(d.Labels, "app.kubernetes.io/part-of")
		d.Spec.Replicas = new(int32(2))
	})
	drifted := awaitService(t, l)
	drifted.Spec.Selector, drifted.Spec.Ports = map[string]string{"app": "other"}, drifted.Spec.Ports[:1]
	l.Must(l.Client.Update(t.Context(), drifted))
	l.Eventually("the edited shard is repaired", shardIsBack("shard0"))
	l.Eventually("the edited Service is repaired", serviceIsBack)
	l.WaitShards(2)
	awaitSpread(t, l, map[string]int{"shard0": 1, "shard1": 1})
}

func TestShardsOutliveTheMainController(t *testing.T) {
	t.Parallel()
	const pruneLabel = "kustomize.toolkit.fluxcd.io/name"
	appliedByFlux := func(d *appsv1.Deployment) { d.Labels[pruneLabel] = "flux-system" }
	l := lab.New(t, lab.LeasesOnly(), lab.EditMain(appliedByFlux))
	l.Fleet(2, 1)
	operator := l.Operator("--shards=2")
	awaitSpread(t, l, map[string]int{"shard0": 1, "shard1": 1})
	keys, shards, service := l.Keys(), shardVersions(l), awaitService(t, l)
	// No garbage collector runs here, so look for what Kubernetes' and Flux's would act on.
	for _, object := range []metav1.Object{l.Shards()["shard0"], service} {
		lab.ExpectEqual(t, "owners of "+object.GetName(), nil, object.GetOwnerReferences())
		lab.ExpectEqual(t, pruneLabel+" of "+object.GetName(), "", object.GetLabels()[pruneLabel])
	}

	l.Delete(l.Deployment(l.MainName))
	operator.WaitLog("NoSource")
	expectKeys(t, l, severalPlans, keys)
	operator.Stop()
	l.Operator("--shards=2").WaitLog("NoSource")
	expectKeys(t, l, severalPlans, keys)

	main := fixture.FluxAIO(l.Namespace)
	fixture.DefaultLeases(main)
	appliedByFlux(main)
	l.Create(main)
	l.WaitPlaced(l.CreateRelease("tenant-0/late"))
	l.Consistently(severalPlans, "the shards are untouched", func() bool { return maps.Equal(shardVersions(l), shards) })
	lab.ExpectEqual(t, "the Service's version", service.ResourceVersion, awaitService(t, l).ResourceVersion)
}

func TestShardsFollowMainToZeroAndBack(t *testing.T) {
	t.Parallel()
	l := lab.New(t, lab.LeasesOnly())
	l.Fleet(2, 1)
	operator := l.Operator("--shards=2")
	awaitSpread(t, l, map[string]int{"shard0": 1, "shard1": 1})
	keys := l.Keys()

	l.EditDeployment(l.MainName, scaleTo(0))
	awaitReplicas(t, l, 0, 0)
	operator.Kill()
	l.Operator("--shards=2")

	l.EditDeployment(l.MainName, scaleTo(1))
	awaitReplicas(t, l, 1, 1)
	l.WaitShards(2)
	expectKeys(t, l, severalPlans, keys)
}

func TestShardThatAPersonSwitchedOffStaysOffAndLosesItsReleases(t *testing.T) {
	t.Parallel()
	l := lab.New(t, lab.ShortLeases(), lab.LeasesOnly())
	l.Fleet(3, 1)
	l.Operator("--shards=3")
	awaitSpread(t, l, map[string]int{"shard0": 1, "shard1": 1, "shard2": 1})

	l.EditDeployment(lab.ShardName(1), scaleTo(0))
	l.EditDeployment(lab.ShardName(2), func(d *appsv1.Deployment) { d.Spec.Paused = true })
	awaitSpread(t, l, map[string]int{"shard0": 3})
	l.WaitEvent(l.Namespace+"/"+lab.ShardName(1), "ShardSwitchedOff")

	// The main controller's own trip to zero and back does not undo what the person chose.
	l.EditDeployment(l.MainName, scaleTo(0))
	l.Eventually("shard0 follows the main controller", func() bool { return *l.Shards()["shard0"].Spec.Replicas == 0 })
	l.EditDeployment(l.MainName, scaleTo(1))
	awaitReplicas(t, l, 1, 0, 1)
	lab.ExpectEqual(t, "paused", true, l.Shards()["shard2"].Spec.Paused)

	l.EditDeployment(lab.ShardName(1), scaleTo(1))
	l.EditDeployment(lab.ShardName(2), func(d *appsv1.Deployment) { d.Spec.Paused = false })
	awaitSpread(t, l, map[string]int{"shard0": 1, "shard1": 1, "shard2": 1})
}

func TestForeignDeploymentAndForeignKeysAreLeftAlone(t *testing.T) {
	t.Parallel()
	l := lab.New(t, lab.LeasesOnly())
	foreign := fixture.Standard(l.Namespace)
	fixture.DefaultLeases(foreign)
	foreign.Name = lab.ShardName(1)
	fixture.SetFlag(foreign, "watch-label-selector", fixture.KeyLabel+"=shard1")
	l.Create(foreign)
	before := shardVersions(l)["shard1"]
	l.CreateRelease("theirs/app", lab.Key("shard1"))
	l.CreateRelease("tenant-0/other", lab.Key("gpu"))
	l.Fleet(2, 1)

	operator := l.Operator("--shards=2")
	l.WaitEvent(l.Namespace+"/"+foreign.Name, "ForeignShard")
	keys := map[string]string{"theirs/app": "shard1", "tenant-0/other": "gpu", "tenant-0/app-0": "shard0", "tenant-1/app-0": "shard0"}
	expectKeys(t, l, severalPlans, keys)

	operator.Stop()
	l.Operator("--shards=0")
	l.Eventually("our shard is gone", func() bool { return l.Shards()["shard0"] == nil && l.Lease("shard0") == nil })
	keys["tenant-0/app-0"], keys["tenant-1/app-0"] = "", ""
	expectKeys(t, l, severalPlans, keys)
	lab.ExpectEqual(t, "the foreign Deployment", before, shardVersions(l)["shard1"])
	lab.ExpectEqual(t, "it has its Lease", true, l.Lease("shard1") != nil)
}

func scaleTo(replicas int32) func(*appsv1.Deployment) {
	return func(d *appsv1.Deployment) { d.Spec.Replicas = &replicas }
}

// awaitReplicas waits until shard i asks for want[i] replicas.
func awaitReplicas(t *testing.T, l *lab.Lab, want ...int32) {
	t.Helper()
	l.Eventually("the shards have the wanted replicas", func() bool {
		for i, replicas := range want {
			if *l.Deployment(lab.ShardName(i)).Spec.Replicas != replicas {
				return false
			}
		}
		return true
	})
}
