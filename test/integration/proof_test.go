package integration_test

import (
	"fmt"
	"strings"
	"testing"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"

	"flux-sharder/test/fakeflux"
	"flux-sharder/test/lab"
)

func proofMetric(proof string) string {
	return fmt.Sprintf(`flux_sharder_move_proofs_total{proof=%q}`, proof)
}

func TestWaitingReleaseMovesByAnAnswerWithTwoWritesAndOneAtRestWithOne(t *testing.T) {
	t.Parallel()
	l := lab.New(t)
	operator := handoverTwoShards(l)
	waiting := handoverOnShard1(l, "waiting")
	l.WaitReady(waiting, handoverOnShard1(l, "at-rest"))
	l.MakeWait(waiting, "other/base")

	operator = handoverShrink(l, operator)
	awaitMetric(l, operator, proofMetric("answer"), 1)
	awaitMetric(l, operator, proofMetric("lock"), 1)
	awaitSpread(t, l, map[string]int{"shard0": 2})
	expectLabelWrites(t, l, 3)
	lab.ExpectMentions(t, operator.Log(), `"proof":"answer"`, `"proof":"lock"`)
	l.AssertNoHarm()
}

func TestWaitingReleaseStaysUntilItsShardCanBeAsked(t *testing.T) {
	t.Parallel()
	l := lab.New(t)
	l.Kubelet.Inject(lab.ShardName(1), fakeflux.Fault{NoMetrics: true})
	operator := handoverTwoShards(l)
	app := handoverOnShard1(l, "app")
	l.WaitReady(app)
	l.MakeWait(app, "other/base")

	handoverShrink(l, operator)
	lab.ExpectMentions(t, l.WaitEvent(app, "MoveWaiting").Message, "shard1, which cannot be asked")
	expectLabelWrites(t, l, 0)
	l.Kubelet.Heal(lab.ShardName(1))
	l.WaitKey(app, "shard0")
}

func TestLateDownloadOnTheOldShardDoesNoHarm(t *testing.T) {
	t.Parallel()
	l := lab.New(t, lab.ShortLeases(), lab.MainFlag("requeue-dependency", "500ms"))
	operator := handoverTwoShards(l)
	upgraded, renamed := handoverOnShard1(l, "upgraded"), handoverOnShard1(l, "renamed")
	l.WaitReady()
	l.MakeWait(upgraded, "other/base", lab.Values(fakeflux.Values{Revision: 1}))
	l.MakeWait(renamed, "other/base", func(r *helmv2.HelmRelease) { r.Spec.ChartRef.Name = fakeflux.OtherChart })
	l.Kubelet.Inject(lab.ShardName(1), fakeflux.Fault{SlowCharts: true})
	l.CreateRelease("other/base", lab.Key("shard0"))
	l.Eventually("both download unseen", func() bool { return l.Kubelet.Downloading(upgraded) && l.Kubelet.Downloading(renamed) })

	handoverShrink(l, operator)
	for _, name := range []string{upgraded, renamed} {
		l.Eventually(name+" is due to move", func() bool { return l.Key(name) != "shard1" || len(l.Events(name, "MoveWaiting")) > 0 })
	}
	l.Consistently(handoverGrace, "the new shard has neither", func() bool { return l.Spread()["shard0"] == 1 })
	l.Kubelet.Heal(lab.ShardName(1))
	l.WaitShards(1)
	l.WaitReady()

	for name, want := range map[string]string{upgraded: "install upgrade", renamed: "install uninstall install"} {
		var actions []string
		for _, action := range l.Kubelet.Storage.Actions(name) {
			actions = append(actions, action.Name)
		}
		lab.ExpectEqual(t, "the actions on "+name, want, strings.Join(actions, " "))
	}
	l.AssertNoHarm()
}

func TestStartingOperatorPutsBackWhatWasLeftInTransit(t *testing.T) {
	t.Parallel()
	l := lab.New(t, lab.LeasesOnly())
	handoverTwoShards(l).Kill()
	app, system := handoverOnShard1(l, "app"), l.CreateRelease("kube-system/app")
	l.LeaveInTransit(app, 0)
	l.LeaveInTransit(system, 0)

	l.Operator("--shards=2")
	l.WaitKey(app, "shard1")
	l.WaitKey(system, "")
	expectLabelWrites(t, l, 2)
}

func TestKilledProcessDoesNotKeepTheLeaseFromItsSuccessor(t *testing.T) {
	t.Parallel()
	// This Lease outlasts the test's patience.
	l := lab.New(t, lab.MainFlag("leader-election-lease-duration", "10m"))
	l.StartShards(1)
	app := l.CreateRelease("tenant/app", lab.Key("shard0"))
	l.WaitReady(app)

	l.Kubelet.Kill(lab.ShardName(0))
	l.ExpectUpgradeOn(app, lab.ShardName(0))
	expectOneEvent(t, l, shardObject(l, 0), "ShardCrashed")
	expectLabelWrites(t, l, 0)
	l.AssertNoHarm()
}
