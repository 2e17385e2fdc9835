package scripted

import (
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"

	"flux-sharder/internal/controller"
	"flux-sharder/internal/cozystack"
	"flux-sharder/internal/fleet"
	"flux-sharder/internal/fleet/shards"
	"flux-sharder/internal/snapshot"
	"flux-sharder/test/fixture"
)

// mark sets or takes back the mark of a drain of one shard, or of all for "".
func (c *cluster) mark(key, value string) {
	if key == "" {
		c.PatchRecord(map[string]string{snapshot.DrainedEntry: value})
		return
	}
	c.edit(fixture.ShardPrefix+key, func(d *appsv1.Deployment) {
		if d.Annotations[shards.DrainedAnnotation] = value; value == "" {
			delete(d.Annotations, shards.DrainedAnnotation)
		}
	})
}

func (c *cluster) newDrain(key string) *controller.Drain {
	return &controller.Drain{
		Key:      key,
		Name:     "test",
		Progress: func(*fleet.Decision, controller.Remains) {},
		Done:     func() { c.reached = true },
	}
}

// drain does what the command does, with the operator stopped.
func (c *cluster) drain(key string) *controller.Drain {
	c.mark(key, "true")
	goal := c.newDrain(key)
	c.writes = nil
	c.startWith(goal.Settings(c.last), goal)
	return goal
}

func (c *cluster) untilReached() {
	c.t.Helper()
	c.until("the goal is reached", func() bool { return c.reached })
}

func TestDrainOfOneShardWaitsForAnActionAndTouchesNothingElse(t *testing.T) {
	c := sharded(t, 2)
	c.put("tenant-0/app", "shard0", upgrading)
	c.StoreUnseen(newObject("unplaced/app", "", idle))
	c.setTag("v1.6.6")
	goal := c.drain("shard0")
	c.run(time.Minute)
	equal(t, "objects left to move", 1, len(goal.Remains(goal.Last).Movable))
	c.toldOnce("MoveWaiting")

	c.put("tenant-0/app", "shard0", idle)
	c.untilReached()
	equal(t, "writes", []string{"access", "key tenant-0/app"}, c.writesBesideTheLead())
	equal(t, "its key", "shard1", c.key("tenant-0/app"))
	equal(t, "undone", false, goal.Undone)
}

// leadOperator lets a replica of the operator hold its Lease, or none for "".
func (c *cluster) leadOperator(holder string) {
	c.holdLease(snapshot.LeaderLease, holder)
}

func (c *cluster) remember(m fleet.Stored) {
	c.PatchRecord(map[string]string{snapshot.MemoryEntry: m.Entry()})
}

func TestDrainBeginsAtOnceAndEndsWhenTheOperatorHasAnsweredOrIsGone(t *testing.T) {
	for name, end := range map[string]func(*cluster){
		"it answers":           func(c *cluster) { c.remember(fleet.Stored{Drained: true}) },
		"its Lease is free":    func(c *cluster) { c.leadOperator("") },
		"its Lease runs out":   func(c *cluster) { c.clock.Step(time.Minute) },
		"it has left no trace": func(c *cluster) { c.PatchRecord(map[string]string{snapshot.SettingsEntry: ""}) },
	} {
		t.Run(name, func(t *testing.T) {
			c := sharded(t, 1)
			goal := c.drain("")
			equal(t, "the time to the first write", tick, c.until("it writes", func() bool { return len(c.writesBesideTheLead()) > 0 }))
			c.untilDrainLetsGo()
			c.leadOperator("replica")
			c.run(30 * time.Second)
			equal(t, "all is done, and it waits", true, goal.Remains(goal.Last).Done() && !c.reached)
			end(c)
			c.step()
			equal(t, "it has ended", true, c.reached && !goal.Undone)
		})
	}
}

func TestDrainGivesAnOperatorWithoutALeaseFiveSecondsToAnswer(t *testing.T) {
	c := sharded(t, 1)
	c.drain("")
	c.untilDrainLetsGo()
	equal(t, "the time to its end", 5*time.Second, c.until("it ends", func() bool { return c.reached }))
}

// claiming has an object that is in scope only for the key that it carries.
func claiming(t *testing.T) *cluster {
	c := newCluster(t, 1)
	c.settings.Policy.GroupBy.Profile = cozystack.Profile
	c.put("tenant-a/app", "shard0", idle)
	c.start()
	c.run(20 * time.Second)
	return c
}

func TestDrainMovesNothingWhoseClaimCannotBeStored(t *testing.T) {
	c := claiming(t)
	c.refuse["record"] = errDenied
	c.drain("")
	c.run(time.Minute)
	equal(t, "its key", "shard0", c.key("tenant-a/app"))
	clear(c.refuse)
	c.untilKey("tenant-a/app", "")
}

func TestDrainLosesNoClaimToAnAnswerThatLacksIt(t *testing.T) {
	c := claiming(t)
	c.drain("")
	c.untilDrainLetsGo()
	c.leadOperator("replica")
	c.run(20 * time.Second)
	c.remember(fleet.Stored{Drained: true})
	c.untilReached()
	equal(t, "the claims", []string{"tenant-a/app"}, fleet.Recall(c.Record).Claimed)
}

func TestOperatorKeepsAClaimThatADrainStoresBetweenTwoPlans(t *testing.T) {
	c := claiming(t)
	c.mark("", "true")
	c.put("tenant-a/app", "", idle)
	c.run(10 * time.Second)
	c.remember(fleet.Stored{Drained: true, Claimed: []string{"tenant-a/app"}})
	c.run(time.Second)
	equal(t, "the claims", []string{"tenant-a/app"}, fleet.Recall(c.Record).Claimed)
	c.mark("", "")
	c.untilKey("tenant-a/app", "shard0")
}

func TestDrainOfAllLeavesOnlyWhatAPinNeeds(t *testing.T) {
	c, pinned := sharded(t, 2), newObject("git/app", "shard1", idle)
	pinned.DeclaredBy = "kustomize-controller"
	c.storeObject(pinned)
	goal := c.drain("")
	c.untilReached()
	equal(t, "the spread", map[string]int{"": 2, "shard1": 1}, c.spread())
	equal(t, "what is fixed", 1, len(goal.Remains(goal.Last).Fixed))
	equal(t, "the shard deleted", fixture.ShardPrefix+"shard0", c.toldOnce("ShardDeleted").Deployment.Name)
	equal(t, "the operator's settings", flags, c.Record.Entries[snapshot.SettingsEntry])
}

func TestDrainStoresItsClaimsBeforeItMoves(t *testing.T) {
	c := claiming(t)
	c.drain("")
	c.untilReached()
	equal(t, "the first writes", []string{"access", "record"}, c.writesBesideTheLead()[:2])
	equal(t, "the claims", []string{"tenant-a/app"}, fleet.Recall(c.Record).Claimed)
}

func TestUndoneDrainStopsAndMovesNothingMore(t *testing.T) {
	for _, key := range []string{"shard0", ""} {
		c := sharded(t, 2)
		c.put("tenant-0/app", "shard0", upgrading)
		goal := c.drain(key)
		c.run(10 * time.Second)
		c.mark(key, "")
		c.step()
		equal(t, "stopped as undone", true, c.reached && goal.Undone)
		c.put("tenant-0/app", "shard0", idle)
		c.run(5 * time.Second)
		equal(t, "its key", "shard0", c.key("tenant-0/app"))
	}
}

func TestUndoneDrainPutsBackWhatIsInTransit(t *testing.T) {
	c := sharded(t, 2)
	c.put(app0, "shard0", unclear)
	c.drain("shard0")
	c.untilKey(app0, "handover-from-shard0")
	c.mark("shard0", "")
	c.untilReached()
	c.loop.Stop(t.Context())
	equal(t, "its key", "shard0", c.key(app0))
}

func TestCacheFromBeforeTheMarkIsNotTakenForAnUndo(t *testing.T) {
	c := sharded(t, 2)
	c.put("tenant-0/app", "shard0", upgrading)
	c.stale = c.snapshot()
	c.drain("shard0")
	c.run(2 * time.Second)
	equal(t, "stopped", false, c.reached)
}

func TestDrainStartsAShardAgainWhoseKeyHasReturned(t *testing.T) {
	c := sharded(t, 2)
	c.put("tenant-0/app", "shard0", upgrading)
	goal := c.drain("")
	c.until("shard1 is deleted", func() bool { return len(c.told("ShardDeleted")) == 1 })
	returned := newObject("tenant-1/app", "shard1", idle)
	returned.DeclaredBy = "kustomize-controller"
	c.refuse["deployment "+fixture.ShardPrefix+"shard1"] = errDenied
	c.storeObject(returned)
	c.put("tenant-0/app", "shard0", idle)
	c.run(time.Minute)
	equal(t, "it has ended while an object has no controller", false, c.reached)

	clear(c.refuse)
	c.untilReached()
	equal(t, "the shard that came back", fixture.ShardPrefix+"shard1", c.toldOnce("ShardBroughtBack").Deployment.Name)
	equal(t, "what is fixed", 1, len(goal.Remains(goal.Last).Fixed))
}
