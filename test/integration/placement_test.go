package integration_test

import (
	"fmt"
	"testing"

	"flux-sharder/test/fakeflux"
	"flux-sharder/test/lab"
)

func TestGroupsStayTogetherAndNewReleasesJoinThem(t *testing.T) {
	t.Parallel()
	// Each case gives the name and the team of release i of group g.
	for groupBy, member := range map[string]func(g, i int) (string, string){
		"namespace":  func(g, i int) (string, string) { return fmt.Sprintf("tenant-%d/app-%d", g, i), fmt.Sprint(i) },
		"label:team": func(g, i int) (string, string) { return fmt.Sprintf("tenant-%d/app-%d", i, g), fmt.Sprint(g) },
	} {
		t.Run(groupBy, func(t *testing.T) {
			t.Parallel()
			l := lab.New(t, lab.LeasesOnly())
			create := func(g, i int) string {
				name, team := member(g, i)
				return l.CreateRelease(name, lab.Label("team", team))
			}
			heavy, light := []string{create(0, 0), create(0, 1), create(0, 2)}, []string{create(1, 0), create(1, 1)}
			l.Operator("--shards=2", "--group-by="+groupBy)
			l.WaitPlaced()

			// The heavy group's newcomer passes over the lighter shard, where a new group goes.
			heavy, light = append(heavy, create(0, 3)), append(light, create(2, 0))
			l.WaitPlaced()
			keys := l.Keys()
			for _, together := range [][]string{heavy, light} {
				for _, name := range together {
					lab.ExpectEqual(t, "key of "+name, keys[together[0]], keys[name])
				}
			}
			lab.ExpectEqual(t, "shards in use", 2, len(l.Spread()))
			expectLabelWrites(t, l, len(keys))
		})
	}
}

func TestGroupingByReleaseSpreadsOneNamespace(t *testing.T) {
	t.Parallel()
	l := lab.New(t, lab.LeasesOnly())
	l.Fleet(1, 6)
	l.Operator("--shards=3", "--group-by=release")
	awaitSpread(t, l, map[string]int{"shard0": 2, "shard1": 2, "shard2": 2})
}

func TestGrowingMovesOnlyTheNewShardsShare(t *testing.T) {
	t.Parallel()
	l := lab.New(t, lab.LeasesOnly())
	l.Fleet(12, 2)
	operator := l.Operator("--shards=3")
	awaitSpread(t, l, map[string]int{"shard0": 8, "shard1": 8, "shard2": 8})
	operator.Stop()
	shards, writes := shardVersions(l), l.Writes()["helmreleases"]

	l.Operator("--shards=4")
	awaitSpread(t, l, map[string]int{"shard0": 6, "shard1": 6, "shard2": 6, "shard3": 6})
	expectKeys(t, l, severalPlans, l.Keys())
	expectLabelWrites(t, l, writes+6)
	lab.ExpectEqual(t, "groups are whole", true, namespacesAreWhole(l.Keys()))
	after := shardVersions(l)
	delete(after, "shard3")
	lab.ExpectEqual(t, "the old shards", shards, after)
}

func TestHalfMovedGroupIsFinishedAfterAKill(t *testing.T) {
	t.Parallel()
	l := lab.New(t, lab.LeasesOnly())
	l.Fleet(2, 4, lab.Key("shard0"))
	lift := denyReleases(t, l, func(name string) bool { return name != "app-0" })
	operator := l.Operator("--shards=2")
	awaitSpread(t, l, map[string]int{"shard0": 7, "shard1": 1})
	operator.Kill()
	halfway := l.Keys()
	lift()

	l.Operator("--shards=2")
	l.Eventually("each group has a shard to itself", func() bool { return namespacesAreWhole(l.Keys()) && len(l.Spread()) == 2 })
	for _, name := range []string{"tenant-0/app-0", "tenant-1/app-0"} {
		lab.ExpectEqual(t, "key of "+name, halfway[name], l.Key(name))
	}
}

func TestReleasesRestoredFromABackupAllGetAController(t *testing.T) {
	t.Parallel()
	l := lab.New(t)
	restore := func(prefix string) {
		for _, key := range []string{"shard0", "shard1", "shard2", "shard500"} {
			l.CreateRelease(prefix+key+"/app", lab.Key(key))
		}
	}
	restore("before-")
	l.Operator("--shards=2")
	l.WaitReady()
	lab.ExpectEqual(t, "the key that names a shard", "shard1", l.Key("before-shard1/app"))

	restore("after-")
	l.WaitReady()
	awaitSpread(t, l, map[string]int{"shard0": 4, "shard1": 4})
	l.AssertNoHarm()
}

func TestShardsStartInParallelAndGetNoWorkWithoutTheirLease(t *testing.T) {
	t.Parallel()
	l := lab.New(t, lab.ShortLeases(), lab.LeasesOnly())
	l.Fleet(3, 1)
	l.Kubelet.Inject(lab.ShardName(0), fakeflux.Fault{NeverStarts: true})
	l.Kubelet.Inject(lab.ShardName(1), fakeflux.Fault{NeverLeads: true})
	l.Kubelet.Inject(lab.ShardName(2), fakeflux.Fault{NeverStarts: true})
	l.Operator("--shards=3")
	l.Eventually("all shards exist", func() bool { return len(l.Shards()) == 3 })
	l.CreateRelease("early/app")
	l.Consistently(severalPlans, "main keeps every release", func() bool { return l.Spread()[""] == 4 })

	l.Kubelet.Heal(lab.ShardName(2))
	awaitSpread(t, l, map[string]int{"shard2": 4})
	l.WaitKey(l.CreateRelease("late/app"), "shard2")
}

func TestSlowStarterGetsItsShareWithoutASecondMove(t *testing.T) {
	t.Parallel()
	// The wait for a starting shard grows with the Lease's timings, and Flux's own leave ample room.
	l := lab.New(t, lab.LeasesOnly())
	l.Fleet(8, 1)
	l.Kubelet.Inject(lab.ShardName(1), fakeflux.Fault{NeverStarts: true})
	l.Operator("--shards=2")
	l.Eventually("shard0 has its Lease", func() bool { return l.Lease("shard0") != nil })
	l.Consistently(severalPlans, "shard0 has no more than its share", func() bool { return l.Spread()["shard0"] <= 4 })

	l.Kubelet.Heal(lab.ShardName(1))
	awaitSpread(t, l, map[string]int{"shard0": 4, "shard1": 4})
	expectLabelWrites(t, l, 8)
}
