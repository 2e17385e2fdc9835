package scripted

import (
	"fmt"
	"maps"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"

	"flux-sharder/internal/fleet"
	"flux-sharder/internal/fleet/shards"
	"flux-sharder/internal/timing"
	"flux-sharder/test/fixture"
)

// fence kills shard0 and steps until its Lease is taken.
func (c *cluster) fence() {
	c.t.Helper()
	c.down["shard0"] = true
	c.until("shard0 is fenced", func() bool { return c.fenced("shard0") })
}

func TestDeadShardIsFencedThenEmptiedThenLetGoOnceNoWriteCanLand(t *testing.T) {
	c := sharded(t, 2)
	c.fence()
	equal(t, "the spread", map[string]int{"shard1": 2}, c.spread())
	equal(t, "the Lease's seconds", 60, *c.Leases.Get(leaseName("shard0")).Spec.LeaseDurationSeconds)
	equal(t, "what is remembered", map[string]shards.Reason{"shard0": shards.ReasonDead}, fleet.Recall(c.Record).Fallen)

	if held := c.until("it is let go", func() bool { return c.holder("shard0") == "" }); held < timing.KeyWrite || held > timing.KeyWrite+2*time.Second {
		t.Errorf("the fence stood for %s after the last write, want just over %s", held, timing.KeyWrite)
	}
	c.toldOnce("ShardFenced")
}

func TestNothingLeavesADeadShardThatCannotBeFenced(t *testing.T) {
	for name, err := range map[string]error{"denied": errDenied, "renewed meanwhile": errConflict} {
		t.Run(name, func(t *testing.T) {
			c := sharded(t, 2)
			c.down["shard0"], c.refuse["lease"] = true, err
			c.run(time.Minute)
			equal(t, "it was tried", true, len(c.written("lease")) > 0)
			equal(t, "label writes", nil, c.written("key"))
			equal(t, "fences reported", nil, c.told("ShardFenced"))

			clear(c.refuse)
			c.until("it is emptied", func() bool { return c.spread()["shard0"] == 0 })
		})
	}
}

func TestFenceIsRenewedAndNotReliedOnOnceThatFails(t *testing.T) {
	c := sharded(t, 2)
	c.refuse["key"] = errConflict
	c.fence()
	for renewals := 1; renewals <= 2; renewals++ {
		c.put(fmt.Sprint("tenant-0/more-", renewals), "shard0", idle) // a change in its count keeps the fence from being given up as useless
		equal(t, "the time to a renewal", 10*time.Second, c.until("it is renewed", func() bool { return len(c.written("lease")) > renewals }))
	}
	c.toldOnce("ShardFenced")

	c.refuse["lease"] = errDenied
	c.run(10 * time.Second)
	delete(c.refuse, "key")
	c.run(time.Minute)
	equal(t, "objects left on it", 3, c.spread()["shard0"])
}

func TestFenceOfAnEarlierProcessIsGivenUpByTheOperatorAndNotByADrain(t *testing.T) {
	c := sharded(t, 3)
	c.put("tenant-2/app", "shard2", upgrading)
	c.fence()
	c.drain("shard2")
	c.run(time.Minute)
	equal(t, "fenced beside a drain", true, c.fenced("shard0") && !c.reached)

	c.start()
	if held := c.until("it is let go", func() bool { return !c.fenced("shard0") }); held < timing.KeyWrite {
		t.Errorf("it was let go after %s, when a write could still land", held)
	}
}

func TestStalledWatchKillsNoShard(t *testing.T) {
	c := sharded(t, 1)
	c.settings.FallbackAfter = 10 * time.Second
	c.start()
	c.run(5 * time.Second)
	c.stale = c.snapshot()
	c.run(2 * time.Minute)
	equal(t, "writes", nil, c.writes)

	c.stale = nil
	c.fence()
	c.until("its object is with the main controller", func() bool { return c.spread()[""] == 1 })
}

func TestReleasesStayOnDeadShardsIfFallbackIsOff(t *testing.T) {
	c := sharded(t, 1)
	c.settings.FallbackAfter = 0
	c.start()
	c.run(5 * time.Second)
	c.down["shard0"] = true
	c.run(10 * time.Minute)
	equal(t, "objects without a controller", 1, c.last.Survey.WithoutController())
	equal(t, "the keys", map[string]string{"tenant-0/app": "shard0"}, c.keys())
	equal(t, "label writes", nil, c.written("key"))
}

func TestRecoveredShardGetsWorkOnlyAfterItHasStayedAlive(t *testing.T) {
	c := sharded(t, 2)
	c.put("tenant-2/app", "shard0", idle)
	c.put("tenant-3/app", "shard1", idle)
	c.fence()
	c.until("it is emptied", func() bool { return maps.Equal(c.spread(), map[string]int{"shard1": 4}) })

	c.down["shard0"] = false
	c.until("it has its Lease", func() bool { return strings.HasPrefix(c.holder("shard0"), "shard0") })
	equal(t, "what is recovering", "helm-controller-shard0", c.toldOnce("ShardRecovering").Deployment.Name)
	c.put("newcomer/app", "", idle)
	if waited := c.until("it has work", func() bool { return c.spread()["shard0"] > 0 }); waited < probation {
		t.Errorf("the shard got work %s after its recovery, want no sooner than %s", waited, probation)
	}
}

// unselecting has a main controller that has lost its selector while a shard runs an upgrade.
func unselecting(t *testing.T, mainWaits bool) *cluster {
	c := sharded(t, 1)
	c.put(app0, "shard0", upgrading)
	c.edit(mainName, func(d *appsv1.Deployment) {
		fixture.SetFlag(d, "watch-label-selector", "")
		fixture.SetFlag(d, "enable-leader-election", "true")
	})
	c.down[""] = mainWaits
	c.step()
	return c
}

func TestMainThatLostItsSelectorIsHeldUntilTheShardsHaveLetGo(t *testing.T) {
	c := unselecting(t, true)
	equal(t, "fenced in the first step", true, c.fenced(""))
	c.run(5 * time.Minute)
	equal(t, "fenced, and the upgrade is left alone", true, c.fenced("") && c.key(app0) == "shard0")
	c.toldOnce("MainHeld")

	c.put(app0, "shard0", idle)
	c.until("it is let go", func() bool { return !c.fenced("") })
	equal(t, "the key", "", c.key(app0))
}

func TestMainIsHeldForTenMinutesAtMost(t *testing.T) {
	c := unselecting(t, true)
	c.run(10*time.Minute - tick)
	equal(t, "fenced", true, c.fenced(""))
	c.run(2 * time.Second)
	for range time.Minute / tick {
		equal(t, "fenced after that", false, c.fenced(""))
		c.step()
	}
}

func TestMainThatAlreadyLeadsIsNotFenced(t *testing.T) {
	c := unselecting(t, false)
	c.run(time.Minute)
	equal(t, "writes of a Lease", nil, c.written("lease"))
}

func TestWithdrawnMoveIsNotMadeWhileAFenceIsSlowToBeWritten(t *testing.T) {
	begin := func() *cluster {
		c := sharded(t, 3)
		c.down["shard0"] = true
		c.refuse["key"] = errDenied
		c.mark("shard1", "true")
		return c
	}
	rehearsal := begin()
	untilFenced := rehearsal.until("shard0 is fenced", func() bool { return rehearsal.fenced("shard0") })
	c := begin()
	c.run(untilFenced - tick)
	equal(t, "a move from shard1 was tried", true, len(c.written("key")) > 0)

	c.mark("shard1", "")
	c.mark("shard2", "true")
	clear(c.refuse)
	c.hang["lease"] = true
	c.wait = func() {
		clear(c.hang)
		c.clock.Step(10 * time.Second)
		c.loop.Sweep()
		c.finishTasks()
	}
	c.step()
	equal(t, "what still hangs", 0, len(c.hang))
	equal(t, "its key", "shard1", c.key(app1))
}
