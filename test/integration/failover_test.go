package integration_test

import (
	"fmt"
	"testing"
	"time"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"flux-sharder/test/fakeflux"
	"flux-sharder/test/fixture"
	"flux-sharder/test/lab"
)

// These are the operator's periods under lab.ShortLeases.
const (
	deadAfter  = 8 * time.Second
	firstTrial = 6 * time.Second
)

// noRebalancing leaves releases where a test put them, so that any move is the failure's doing.
const noRebalancing = "--rebalance-threshold=1000"

var crashLoop = fakeflux.Fault{CrashLoop: true}

func acceptingMetric(shard int) string {
	return fmt.Sprintf(`flux_sharder_shard_accepting{shard="shard%d"}`, shard)
}

func awaitMetric(l *lab.Lab, operator *lab.Operator, sample string, want float64) {
	l.Eventually(fmt.Sprint(sample, " is ", want), func() bool { return operator.Metrics()[sample] == want })
}

// shardObject names a shard's Deployment for Events.
func shardObject(l *lab.Lab, shard int) string { return l.Namespace + "/" + lab.ShardName(shard) }

func leaseHolder(l *lab.Lab, key string) string {
	return ptr.Deref(l.Lease(key).Spec.HolderIdentity, "")
}

func expectOneEvent(t *testing.T, l *lab.Lab, object, reason string) {
	t.Helper()
	l.WaitEvent(object, reason)
	if events := l.Events(object, reason); len(events) != 1 || events[0].Count > 1 {
		t.Errorf("want one event %s about %s, got %v", reason, object, events)
	}
}

func TestDeadShardIsEmptiedWhateverTheCause(t *testing.T) {
	t.Parallel()
	causes := []fakeflux.Fault{crashLoop, {NeverLeads: true}, {Frozen: true}}
	l := lab.New(t, lab.ShortLeases())
	l.StartShards(4, noRebalancing)
	var names []string
	for i := range causes {
		names = append(names, l.CreateRelease(fmt.Sprintf("tenant-%d/app", i), lab.Key(fmt.Sprintf("shard%d", i))))
	}
	l.WaitReady()

	for i, cause := range causes {
		l.Kubelet.Inject(lab.ShardName(i), cause)
	}
	awaitSpread(t, l, map[string]int{"shard3": len(causes)})
	for i, name := range names {
		l.ExpectUpgradeOn(name, lab.ShardName(3))
		expectOneEvent(t, l, shardObject(l, i), "ShardDead")
	}
	l.AssertNoHarm()
}

func TestTerminatingReleasesAndStaleMarkersLeaveADeadShard(t *testing.T) {
	t.Parallel()
	l := lab.New(t, lab.ShortLeases())
	l.StartShards(2, noRebalancing)
	deleted := l.CreateRelease("tenant/deleted", lab.Key("shard0"))
	upgrading := l.CreateRelease("tenant/upgrading", lab.Key("shard0"))
	l.WaitReady()
	l.EditRelease(upgrading, lab.Values(fakeflux.Values{Hold: true}))
	l.WaitHeld(upgrading)

	l.Kubelet.Inject(lab.ShardName(0), crashLoop)
	l.DeleteRelease(deleted)
	l.LetGo(upgrading)
	l.WaitReady(upgrading)
	l.Eventually("the deleted release is uninstalled", func() bool { return l.Release(deleted) == nil })
	for _, name := range []string{deleted, upgrading} {
		lab.ExpectEqual(t, "the controller that finished "+name, lab.ShardName(1), l.LastController(name))
	}
}

func TestFenceKeepsAShardOutUntilOnlyItsPinsAreLeft(t *testing.T) {
	t.Parallel()
	const fence = "flux-sharder/fence"
	l := lab.New(t, lab.ShortLeases())
	l.StartShards(2, noRebalancing)
	slow := l.CreateRelease("tenant/slow", lab.Key("shard0"))
	pinned := l.CreateRelease("declared/pinned", lab.Key("shard0"))
	declareKey(t, l, pinned, "shard0")
	l.WaitReady()
	// While its move is denied, the shard is not empty and the fence stays up to be seen.
	lift := denyReleases(t, l, func(name string) bool { return name != "pinned" })

	l.Kubelet.Inject(lab.ShardName(0), crashLoop)
	l.WaitEvent(shardObject(l, 0), "ShardFenced")
	l.Kubelet.Heal(lab.ShardName(0))
	l.Consistently(deadAfter, "the restarted shard is kept from its Lease", func() bool { return leaseHolder(l, "shard0") == fence })

	lift()
	l.WaitKey(slow, "shard1")
	l.ExpectUpgradeOn(pinned, lab.ShardName(0))
	l.AssertNoHarm()
}

func TestReleasesReturnFromAShardThatCannotFetchCharts(t *testing.T) {
	t.Parallel()
	l := lab.New(t, lab.ShortLeases())
	operator := l.StartShards(1)
	l.Fleet(4, 1)
	awaitSpread(t, l, map[string]int{"shard0": 4})
	l.WaitReady()

	l.Kubelet.Inject(lab.ShardName(1), fakeflux.Fault{NoCharts: true})
	operator.Stop()
	l.Operator("--shards=2")
	showThatChartsAreServed(t, l, "shard1", "shard0")
	event := l.WaitEvent(shardObject(l, 1), "ShardCannotFetch")
	lab.ExpectMentions(t, event.Message, "."+l.Namespace+".svc")
	awaitSpread(t, l, map[string]int{"shard0": 4})
	l.WaitReady()

	l.WaitKey(l.CreateRelease("newcomer/app"), "shard0")
	expectKeys(t, l, pastReturnHold, l.Keys())
	l.AssertNoHarm()
}

// awaitFailedDownloads waits until n releases with a key say that they cannot get their chart.
func awaitFailedDownloads(l *lab.Lab, key string, n int) {
	l.Eventually(fmt.Sprintf("%d downloads have failed on %s", n, key), func() bool {
		failed := 0
		for _, r := range l.Releases() {
			if c := meta.FindStatusCondition(r.Status.Conditions, "Ready"); c != nil && c.Reason == helmv2.ArtifactFailedReason && r.Labels[fixture.KeyLabel] == key {
				failed++
			}
		}
		return failed >= n
	})
}

// showThatChartsAreServed upgrades a release on a working shard, once two have failed on a broken one.
func showThatChartsAreServed(t *testing.T, l *lab.Lab, broken, working string) {
	t.Helper()
	awaitFailedDownloads(l, broken, 2)
	for name, key := range l.Keys() {
		if key == working {
			l.ExpectUpgradeOn(name, fixture.ShardPrefix+working)
			return
		}
	}
	t.Fatalf("%s has no release", working)
}

func TestChartOutageForEverybodyMovesNothing(t *testing.T) {
	t.Parallel()
	l := lab.New(t, lab.ShortLeases())
	names := l.Fleet(2, 2)
	l.WaitReady()
	l.StartShards(2, "--fallback-after=10s")
	awaitSpread(t, l, map[string]int{"shard0": 2, "shard1": 2})
	l.WaitReady()
	keys, image := l.Keys(), fixture.HelmContainer(l.Deployment(l.MainName)).Image

	l.Kubelet.Inject(image, fakeflux.Fault{NoCharts: true})
	for _, name := range names {
		l.EditRelease(name, lab.Values(fakeflux.Values{Revision: 1}))
	}
	awaitFailedDownloads(l, "shard0", 2)
	awaitFailedDownloads(l, "shard1", 2)
	expectKeys(t, l, 10*time.Second+severalPlans, keys)

	// One shard's downloads work before the other's backoff has ended.
	l.Kubelet.Heal(image)
	l.WaitReady()
	expectLabelWrites(t, l, len(names))
	lab.ExpectEqual(t, "shards that were blamed", 0, len(l.Events("", "ShardCannotFetch")))
	l.AssertNoHarm()
}

func TestAPIOutageAndOperatorRestartMoveNothing(t *testing.T) {
	t.Parallel()
	l := lab.New(t, lab.ShortLeases(), lab.LeasesOnly())
	operator := l.StartShards(3)
	l.Fleet(6, 1)
	awaitSpread(t, l, map[string]int{"shard0": 2, "shard1": 2, "shard2": 2})
	keys := l.Keys()
	expectLabelWrites(t, l, len(keys))

	l.Cluster.APIServer.Freeze()
	time.Sleep(deadAfter + severalPlans)
	thawed := time.Now()
	l.Cluster.APIServer.Thaw()
	for key := range l.Shards() {
		l.Eventually(key+" has its Lease back", func() bool {
			return l.Lease(key).Spec.RenewTime.After(thawed.Add(severalPlans))
		})
	}

	operator.Kill()
	l.StartShards(3)
	expectKeys(t, l, deadAfter+severalPlans, keys)
	expectLabelWrites(t, l, len(keys))
	lab.ExpectEqual(t, "shards found dead", 0, len(l.Events("", "ShardDead")))
}

func TestReleasesButNoSuspectsFallBackToMainAndReturn(t *testing.T) {
	t.Parallel()
	for _, shards := range []int{1, 2} {
		t.Run(fmt.Sprint("shards=", shards), func(t *testing.T) {
			t.Parallel()
			l := lab.New(t, lab.ShortLeases())
			operator := l.StartShards(shards, "--fallback-after=10s")
			names := l.Fleet(2, 1)
			l.WaitPlaced()
			l.WaitReady()
			suspect := l.CreateRelease("tenant/suspect", lab.Key("shard0"), lab.Values(fakeflux.Values{Hold: true}))
			l.WaitHeld(suspect)

			for i := range shards {
				l.Kubelet.Inject(lab.ShardName(i), crashLoop)
			}
			l.WaitEvent(l.Namespace+"/"+l.MainName, "FallbackToMain")
			expectKeys(t, l, severalPlans, map[string]string{names[0]: "", names[1]: "", suspect: "shard0"})
			l.ExpectUpgradeOn(names[0], l.MainName)
			awaitMetric(l, operator, "flux_sharder_fallback", 1)

			for i := range shards {
				l.Kubelet.Heal(lab.ShardName(i))
			}
			l.LetGo(suspect)
			l.WaitPlaced()
			l.WaitReady()
			awaitMetric(l, operator, "flux_sharder_fallback", 0)
		})
	}
}

func TestRealShardKilledDuringAnUpgradeLeavesTheReleaseWhole(t *testing.T) {
	t.Parallel()
	l := lab.New(t, lab.ShortLeases(), lab.RealControllers())
	l.StartShards(2, noRebalancing)
	app := l.CreateRelease("tenant/app", lab.Key("shard0"))
	l.WaitReady(app)
	installed := l.Release(app).Status.History.Latest()
	l.EditRelease(app, lab.Values(fakeflux.Values{Hold: true}))
	l.WaitHeld(app)

	l.Kubelet.Inject(lab.ShardName(0), crashLoop)
	l.WaitKey(app, "shard1")
	l.LetGo(app)
	l.WaitReady(app)

	// After any crash in an action helm-controller starts status.history anew, so Helm's own is what counts.
	want := map[string]string{"1": "superseded", "2": "failed", "3": "deployed"}
	lab.ExpectEqual(t, "Helm's stored revisions", want, storedRevisions(t, l, l.Release(app)))
	lab.ExpectEqual(t, "first deployed", installed.FirstDeployed, l.Release(app).Status.History.Latest().FirstDeployed)
}

// storedRevisions returns the state of each revision in Helm's storage.
func storedRevisions(t *testing.T, l *lab.Lab, release *helmv2.HelmRelease) map[string]string {
	t.Helper()
	var secrets corev1.SecretList
	l.Must(l.Client.List(t.Context(), &secrets, client.InNamespace(release.GetStorageNamespace()),
		client.MatchingLabels{"owner": "helm", "name": release.GetReleaseName()}))
	revisions := map[string]string{}
	for _, secret := range secrets.Items {
		revisions[secret.Labels["version"]] = secret.Labels["status"]
	}
	return revisions
}
