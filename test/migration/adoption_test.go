package migration_test

import (
	"slices"
	"testing"

	"flux-sharder/test/fakeflux"
	"flux-sharder/test/lab"
)

func TestBalancedClusterMigratesWithNoWriteToAnyRelease(t *testing.T) {
	t.Parallel()
	c := newCozystack(t, 2)
	uid, pods := c.Deployment(lab.ShardName(0)).UID, c.watchPods()
	c.Operator(migration(2)...)
	c.waitAdopted(bothShards...)
	c.WaitShards(2)

	c.expectNoWrites("helmreleases", "namespaces")
	lab.ExpectEqual(t, "new pods", []string{"shard0", "shard1"}, slices.Sorted(slices.Values(pods())))
	lab.ExpectEqual(t, "the Deployment's UID", uid, c.Deployment(lab.ShardName(0)).UID)
	c.WaitKey(c.CreateRelease("tenant-t1/new", lab.Key(placeholder)), "shard1")
	c.WaitReady()
	c.AssertNoHarm()
}

func TestShardWithAnUpgradeInFlightRollsLast(t *testing.T) {
	t.Parallel()
	c := newCozystack(t, 3, lab.ShortLeases())
	const app = "tenant-t0/app"
	c.EditRelease(app, lab.Values(fakeflux.Values{Hold: true}))
	c.WaitHeld(app)
	pods := c.watchPods()
	c.Operator(migration(3)...)
	c.waitAdopted(lab.ShardName(1), lab.ShardName(2))
	c.Consistently(severalPlans, "the busy shard is not rolled", func() bool { return c.Deployment(lab.ShardName(0)).Generation == 1 })

	c.LetGo(app)
	c.waitAdopted(lab.ShardName(0))
	c.WaitReady()
	lab.ExpectEqual(t, "the place of its new pod", 2, slices.Index(pods(), "shard0"))
	lab.ExpectEqual(t, "writes to releases", 0, c.writesTo("helmreleases"))
	c.AssertNoHarm()
}

func TestMigrationResumesAfterAKillAtEveryWrite(t *testing.T) {
	t.Parallel()
	c := newCozystack(t, 2, lab.ShortLeases())
	pods := c.watchPods()
	writes := func() int { return c.writesTo("deployments", "services", "configmaps") }
	for run := 0; !c.adopted(bothShards...); run++ {
		if run == 20 {
			t.Fatal("the migration does not come to an end")
		}
		before, operator := writes(), c.Operator(migration(2)...)
		c.Eventually("the operator takes a step", func() bool { return writes() > before || c.adopted(bothShards...) })
		operator.Kill()
	}
	c.WaitShards(2)
	lab.ExpectEqual(t, "new pods", 2, len(pods()))
	lab.ExpectEqual(t, "writes to releases", 0, c.writesTo("helmreleases"))
	c.AssertNoHarm()
}

func TestWithoutAdoptShardsNothingChangesAndTheFlagIsNamed(t *testing.T) {
	t.Parallel()
	c := newCozystack(t, 2)
	c.Operator("--shards=2", "--group-by=cozystack")
	for _, name := range bothShards {
		lab.ExpectMentions(t, c.WaitEvent(c.about(name), "ForeignShard").Message, "--adopt-shards")
	}
	c.expectNoWrites("deployments", "helmreleases", "namespaces", "leases")
}
