package integration_test

import (
	"maps"
	"testing"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"flux-sharder/internal/snapshot"
	"flux-sharder/test/fixture"
	"flux-sharder/test/lab"
)

func TestOperatorAnswersProbesAndStopsCleanly(t *testing.T) {
	t.Parallel()
	l := lab.New(t, lab.LeasesOnly())
	l.Fleet(2, 1)
	operator := l.Operator("--shards=2")
	l.Eventually("the probes answer", func() bool { return operator.Healthy() && operator.Ready() })
	if len(operator.Metrics()) == 0 {
		t.Error("the metrics endpoint has no samples")
	}
	awaitSpread(t, l, map[string]int{"shard0": 1, "shard1": 1})
	keys, shards := l.Keys(), shardVersions(l)

	operator.Stop()
	lab.ExpectEqual(t, "keys", keys, l.Keys())
	lab.ExpectEqual(t, "shards", shards, shardVersions(l))
	lab.ExpectEqual(t, "logged errors", nil, loggedErrors(operator))
}

// The two replicas are given different counts, so the cluster shows which of them works.
func TestOnlyTheLeaderWorksAndTheStandbyTakesOver(t *testing.T) {
	t.Parallel()
	l := lab.New(t, lab.LeasesOnly())
	l.Fleet(2, 1)
	leader := l.Operator("--shards=1", "--enable-leader-election")
	l.WaitPlaced()

	standby := l.Operator("--shards=2", "--enable-leader-election")
	l.Eventually("the standby is ready", standby.Ready)
	l.Consistently(severalPlans, "the standby adds no shard", func() bool { return len(l.Shards()) == 1 })

	leader.Stop()
	awaitSpread(t, l, map[string]int{"shard0": 1, "shard1": 1})
	standby.Stop()
}

// A leader that was frozen ends in the same way: it has not seen its successor yet.
func TestStoppingLeaderFreesItsLeaseButNotASuccessors(t *testing.T) {
	t.Parallel()
	l := lab.New(t, lab.LeasesOnly())
	lease := &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Namespace: l.Namespace, Name: snapshot.LeaderLease}}
	holder := func() string {
		l.Must(client.IgnoreNotFound(l.Client.Get(t.Context(), client.ObjectKeyFromObject(lease), lease)))
		return snapshot.Holder(lease)
	}
	for _, successor := range []string{"", "successor_1"} {
		operator := l.Operator("--shards=1", "--enable-leader-election")
		l.Eventually("it leads", func() bool { return holder() != "" })
		if successor != "" {
			l.Must(l.Client.Patch(t.Context(), lease, client.RawPatch(types.MergePatchType, []byte(`{"spec":{"holderIdentity":"successor_1"}}`))))
		}
		operator.Stop()
		lab.ExpectEqual(t, "the holder after it has stopped", successor, holder())
	}
}

func TestOperatorWithoutLeaderElectionGivesWayToOneWithIt(t *testing.T) {
	t.Parallel()
	l := lab.New(t, lab.LeasesOnly())
	l.Fleet(2, 1)
	installed := l.Operator("--shards=2", "--enable-leader-election")
	awaitSpread(t, l, map[string]int{"shard0": 1, "shard1": 1})
	l.WaitShards(2)
	changes := func() int {
		writes := l.Writes()
		return writes["helmreleases"] + writes["deployments"] + writes["services"] + writes["configmaps"]
	}
	before := changes()

	l.Operator("--shards=0").WaitLog("another flux-sharder is running")
	l.Consistently(pastReturnHold, "nothing is changed", func() bool { return changes() == before })
	installed.Stop()
	awaitSpread(t, l, map[string]int{"": 2})
}

func TestRestartWritesNothing(t *testing.T) {
	t.Parallel()
	l := lab.New(t, lab.LeasesOnly())
	l.Fleet(4, 2)
	operator := l.Operator("--shards=2")
	awaitSpread(t, l, map[string]int{"shard0": 4, "shard1": 4})
	operator.Stop()

	expectSilentStart(t, l, "--shards=2")
}

func TestTemplateThatAdmissionChangesIsNotRolled(t *testing.T) {
	t.Parallel()
	l := lab.New(t, lab.LeasesOnly(), lab.Standard())
	mirrorImages(t, l)
	l.Fleet(2, 1)
	operator := l.Operator("--shards=2")
	awaitSpread(t, l, map[string]int{"shard0": 1, "shard1": 1})
	l.WaitShards(2)
	operator.Stop()
	lab.ExpectEqual(t, "image", mirrorImage, fixture.HelmContainer(l.Shards()["shard0"]).Image)

	expectSilentStart(t, l, "--shards=2")
	lab.ExpectEqual(t, "rolls", 0, len(l.Events("", "ShardRolling")))
}

func expectSilentStart(t *testing.T, l *lab.Lab, args ...string) {
	t.Helper()
	before := l.Writes()
	defer func() { lab.ExpectEqual(t, "writes by resource", before, l.Writes()) }()
	l.Eventually("the operator is ready", l.Operator(args...).Ready)
	l.Consistently(pastReturnHold, "nothing is written", func() bool { return maps.Equal(l.Writes(), before) })
}
