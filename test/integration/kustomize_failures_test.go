package integration_test

import (
	"fmt"
	"testing"
	"time"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"flux-sharder/test/fakeflux"
	"flux-sharder/test/fixture"
	"flux-sharder/test/lab"
)

func kustomizeShardObject(l *lab.Lab, shard int) string {
	return l.Namespace + "/" + lab.KustomizeShardName(shard)
}

func createOn(l *lab.Lab, name string, shard int, edits ...fixture.KustomizationEdit) string {
	return l.CreateKustomization(name, fakeflux.Commit{}, append(edits, lab.KustomizationKey(fmt.Sprintf("shard%d", shard)))...)
}

func TestDeadKustomizeShardIsEmptiedAndItsNamesakeForReleasesIsLeftAlone(t *testing.T) {
	t.Parallel()
	l := lab.New(t, lab.ShortLeases(), lab.Kustomize())
	operator := startKustomizeShards(l, 2, "--shards=2", noRebalancing)
	awaitMetric(l, operator, acceptingMetric(0), 1)
	release := l.CreateRelease("tenant/idle", lab.Key("shard0"))
	idle, interrupted := createOn(l, "tenant/idle", 0), createOn(l, "tenant/interrupted", 0)
	l.WaitApplied()
	l.Push(interrupted, fakeflux.Commit{Hold: fakeflux.Apply})
	l.WaitHeld(interrupted)

	l.Kubelet.Inject(lab.KustomizeShardName(0), crashLoop)
	l.Push(interrupted, fakeflux.Commit{})
	for _, name := range []string{idle, interrupted} {
		l.WaitKey(name, "shard1")
		expectCommitOn(t, l, name, lab.KustomizeShardName(1))
	}
	expectOneEvent(t, l, kustomizeShardObject(l, 0), "ShardDead")
	l.ExpectUpgradeOn(release, lab.ShardName(0))
	for _, harm := range l.Kubelet.Harms() {
		lab.ExpectEqual(t, "harm", fakeflux.Aborted, harm.Kind)
	}
}

func TestKustomizationThatKillsItsControllerTakesDownTwoShardsAtMost(t *testing.T) {
	t.Parallel()
	l := lab.New(t, lab.ShortLeases(), lab.Kustomize())
	operator := startKustomizeShards(l, 3, noRebalancing)
	neighbours := []string{createOn(l, "tenant-0/app", 0), createOn(l, "tenant-1/app", 1), createOn(l, "tenant-2/app", 2)}
	killer := createOn(l, "tenant-0/killer", 0)
	l.WaitApplied()

	l.Push(killer, fakeflux.Commit{Kill: fakeflux.Build})
	l.Eventually("it is quarantined", func() bool { return len(l.Events(killer, "ReleaseQuarantined")) > 0 })
	cell := l.Key(killer)
	metric := fmt.Sprintf(`flux_sharder_kustomize_quarantined_kustomization{kustomization="tenant-0/killer",shard=%q}`, cell)
	awaitMetric(l, operator, metric, 1)
	for _, name := range neighbours {
		l.WaitRevision(name, l.Push(name, fakeflux.Commit{}))
	}
	lab.ExpectEqual(t, "controllers that it crashed", 2, len(abortedControllers(l)))

	// The fix is a commit, which leaves the Kustomization's generation as it is.
	l.WaitRevision(killer, l.Push(killer, fakeflux.Commit{}))
	awaitMetric(l, operator, metric, 0)
}

func TestKustomizeShardRollsOnlyAfterItsApply(t *testing.T) {
	t.Parallel()
	const image = "ghcr.io/fluxcd/kustomize-controller:v1.9.5"
	l := lab.New(t, lab.ShortLeases(), lab.Standard(), lab.Kustomize())
	startKustomizeShards(l, 2, "--shards=1", noRebalancing)
	l.WaitShards(1)
	running, helmShards := createOn(l, "tenant/running", 0), shardVersions(l)
	l.WaitApplied(running, createOn(l, "other/app", 1))
	l.Push(running, fakeflux.Commit{Hold: fakeflux.Apply})
	l.WaitHeld(running)
	rolled := func(key string) bool { return fixture.KustomizeContainer(l.KustomizeShards()[key]).Image == image }

	l.EditDeployment(l.KustomizeMainName, func(d *appsv1.Deployment) { fixture.KustomizeContainer(d).Image = image })
	l.Eventually("the idle shard rolls", func() bool { return rolled("shard1") })
	l.Consistently(firstTrial+severalPlans, "the busy shard waits", func() bool { return !rolled("shard0") })

	l.Push(running, fakeflux.Commit{})
	l.LetGo(running)
	l.Eventually("the other shard rolls", func() bool { return rolled("shard0") })
	l.WaitKustomizeShards(2)
	expectCommitOn(t, l, running, lab.KustomizeShardName(0))
	lab.ExpectEqual(t, "the shards of helm-controller", helmShards, shardVersions(l))
	l.AssertNoHarm()
}

func TestNeighboursCommitIsAppliedBesideAStuckTenant(t *testing.T) {
	t.Parallel()
	l := lab.New(t, lab.Kustomize())
	startKustomizeShards(l, 2, "--kustomize-shard-concurrent=2", noRebalancing)
	neighbour := createOn(l, "neighbour/app", 0)
	stuck := []string{createOn(l, "noisy/stuck-0", 0, checksHealth), createOn(l, "noisy/stuck-1", 0, checksHealth)}
	l.WaitApplied()
	for _, name := range stuck {
		l.Push(name, fakeflux.Commit{Hold: fakeflux.Check})
		l.WaitHeld(name)
	}

	// Only the shard's queue shows this commit.
	expectCommitOn(t, l, neighbour, lab.KustomizeShardName(1))
	lab.ExpectMentions(t, l.WaitEvent(kustomizeShardObject(l, 0), "NeighboursMoving").Message, "neighbour")
	expectStay(l, "shard0", stuck...)
	l.AssertNoHarm()
}

func TestKustomizeShardThatCannotDownloadIsEmptied(t *testing.T) {
	t.Parallel()
	l := lab.New(t, lab.ShortLeases(), lab.Kustomize())
	startKustomizeShards(l, 2, noRebalancing)
	retries := func(k *kustomizev1.Kustomization) { k.Spec.RetryInterval = &metav1.Duration{Duration: 3 * time.Second} }
	stranded, working := []string{createOn(l, "tenant-0/app", 0, retries), createOn(l, "tenant-1/app", 0, retries)}, createOn(l, "other/app", 1)
	l.WaitApplied()

	l.Kubelet.Inject(lab.KustomizeShardName(0), fakeflux.Fault{NoCharts: true})
	for _, name := range stranded {
		l.Push(name, fakeflux.Commit{})
	}
	l.Eventually("the shard is blamed", func() bool {
		expectCommitOn(t, l, working, lab.KustomizeShardName(1))
		time.Sleep(time.Second)
		return len(l.Events(kustomizeShardObject(l, 0), "ShardCannotFetch")) > 0
	})
	awaitKustomizationSpread(l, map[string]int{"shard1": 3})
	l.WaitApplied()
	l.AssertNoHarm()
}
