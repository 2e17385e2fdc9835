package integration_test

import (
	"fmt"
	"testing"

	"flux-sharder/test/fakeflux"
	"flux-sharder/test/lab"
)

// twoWorkers gives each shard as many workers as saturate holds.
const twoWorkers = "--shard-concurrent=2"

// saturate creates a tenant whose stuck installs hold both workers of a shard.
func saturate(l *lab.Lab, tenant, key string) (names []string) {
	for i := range 2 {
		names = append(names, l.CreateRelease(fmt.Sprintf("%s/stuck-%d", tenant, i), lab.Key(key), lab.Values(fakeflux.Values{Hold: true})))
	}
	for _, name := range names {
		l.WaitHeld(name)
	}
	return names
}

func TestNeighbourLeavesANoisyTenantWhoStaysAndNothingMovesBack(t *testing.T) {
	t.Parallel()
	l := lab.New(t, lab.ShortLeases())
	// Three releases against five is past the threshold, and moving the neighbour back would even it.
	names := []string{"neighbour/app", "other/app-0", "other/app-1", "other/app-2", "other/app-3"}
	operator := l.StartShards(2, twoWorkers, noRebalancing)
	neighbour := l.CreateRelease(names[0], lab.Key("shard0"))
	for _, name := range names[1:] {
		l.CreateRelease(name, lab.Key("shard1"))
	}
	l.WaitReady()
	stuck := saturate(l, "noisy", "shard0")
	queued := l.CreateRelease("noisy/queued", lab.Key("shard0"), lab.Values(fakeflux.Values{Hold: true}))
	operator.Stop()
	operator = l.StartShards(2, twoWorkers)

	l.ExpectUpgradeOn(neighbour, lab.ShardName(1))
	lab.ExpectMentions(t, l.WaitEvent(shardObject(l, 0), "NeighboursMoving").Message, "neighbour")
	awaitMetric(l, operator, `flux_sharder_shard_saturated{shard="shard0"}`, 1)
	awaitSpread(t, l, map[string]int{"shard0": 3, "shard1": 5})
	keys := l.Keys()

	for _, name := range append(stuck, queued) {
		l.LetGo(name)
	}
	l.WaitReady()
	expectKeys(t, l, pastReturnHold, keys)
	expectLabelWrites(t, l, 1)
	l.AssertNoHarm()
}

func TestNothingMovesWhenEveryShardIsSaturated(t *testing.T) {
	t.Parallel()
	l := lab.New(t)
	l.StartShards(2, twoWorkers, noRebalancing)
	neighbour := l.CreateRelease("neighbour/app", lab.Key("shard0"))
	l.WaitReady()
	saturate(l, "noisy-0", "shard0")
	stuck := saturate(l, "noisy-1", "shard1")
	keys := l.Keys()

	l.EditRelease(neighbour, lab.Values(fakeflux.Values{Revision: 1}))
	expectOneEvent(t, l, l.Namespace+"/"+l.MainName, "AllShardsSaturated")
	expectKeys(t, l, severalPlans, keys)

	l.LetGo(stuck[0])
	l.WaitReady(neighbour)
	lab.ExpectEqual(t, "the neighbour's key once a worker is free", "shard1", l.Key(neighbour))
	l.AssertNoHarm()
}
