package scripted

import (
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"flux-sharder/internal/object"
	"flux-sharder/test/fixture"
)

// tokenCache is for how long the API server accepts the token of a pod that is gone.
const tokenCache = 10 * time.Second

// firstPod names the pod that shard0 has now.
func (c *cluster) firstPod() string {
	return podName(c.deployment(fixture.ShardPrefix + "shard0"))
}

// freezing returns a cluster whose shard0 has just stopped renewing during an upgrade, and whose pods claim to run.
func freezing(t *testing.T) *cluster {
	c := sharded(t, 2)
	c.node = "node"
	c.put("tenant-0/quiet", "shard0", concluded)
	c.put(app0, "shard0", upgrading)
	c.run(2 * lease)
	c.down["shard0"] = true
	return c
}

func TestWhatAFrozenShardWasRunningMovesOnlyOnceItsTokenIsRefused(t *testing.T) {
	c := freezing(t)
	c.until("its pod is deleted", func() bool { return c.deletedPods[c.firstPod()] })
	equal(t, "fenced", true, c.fenced("shard0"))
	equal(t, "the key of what was at rest", "shard1", c.key("tenant-0/quiet"))
	if waited := c.untilKey(app0, "shard1"); waited < tokenCache || waited > tokenCache+2*time.Second {
		t.Errorf("it moved %s after the pod was deleted, want just over %s", waited, tokenCache)
	}
	c.toldOnce("ShardPodDeleted")
	equal(t, "pods deleted", 1, len(c.written("pod")))
}

func TestDeathIsReportedOnceAlthoughItsFixChanges(t *testing.T) {
	c := sharded(t, 2)
	c.crash(corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "CrashLoopBackOff"}})
	c.run(time.Second)
	c.toldOnce("ShardDead")

	c.containers[fixture.ShardPrefix+"shard0"][0].LastTerminationState.Terminated.Reason = "OOMKilled"
	c.run(time.Second)

	c.toldOnce("ShardDead")
}

func TestWhatAFrozenShardWasRunningStaysWhileItsPodCannotBeDeleted(t *testing.T) {
	c := freezing(t)
	c.refuse["pod"] = errDenied
	c.until("it is fenced", func() bool { return c.fenced("shard0") })
	c.run(lease)
	c.toldOnce("WriteRefused")
	c.run(time.Minute)
	equal(t, "the keys", []string{"shard0", "shard1"}, []string{c.key(app0), c.key("tenant-0/quiet")})
}

func TestOperatorThatStartsBesideAFenceWaitsForTheTokenToo(t *testing.T) {
	c := freezing(t)
	c.until("its pod is deleted", func() bool { return c.deletedPods[c.firstPod()] })
	c.start()
	c.run(tokenCache)
	equal(t, "the key", "shard0", c.key(app0))
	c.untilKey(app0, "shard1")
	equal(t, "pods deleted, of which the replacement is none", 1, len(c.written("pod")))
}

func TestNoPodIsDeletedUnderAFenceThatMayHaveRunOut(t *testing.T) {
	c := freezing(t)
	c.refuse["pod"] = errDenied
	c.until("it is fenced", func() bool { return c.fenced("shard0") })
	c.refuse["lease"] = errDenied
	delete(c.refuse, "pod")
	c.start()
	c.run(lease)
	equal(t, "its pod is deleted", false, c.deletedPods[c.firstPod()])
	delete(c.refuse, "lease")
	c.until("its pod is deleted", func() bool { return c.deletedPods[c.firstPod()] })
}

func TestFrozenShardGetsANewPodAlsoIfNothingCanLeaveIt(t *testing.T) {
	c := freezing(t)
	for _, o := range c.Objects() {
		declared := *o
		declared.DeclaredBy = "git"
		c.storeObject(declared)
	}
	c.until("its pod is deleted", func() bool { return c.deletedPods[c.firstPod()] })
	if held := c.until("the new pod may lead", func() bool { return !c.fenced("shard0") }); held < tokenCache {
		t.Errorf("the fence stood for %s after the deletion, while the old token was still good", held)
	}
	equal(t, "label writes", nil, c.written("key"))
}

func TestEvictedPodThatIsFrozenIsDeletedOnceItsReplacementLeads(t *testing.T) {
	c := freezing(t)
	old := c.snapshot().Pods[1]
	old.Name = "shard0-evicted"
	c.lingering = []corev1.Pod{old}
	for range 2 * lease / tick {
		c.hold("shard0", old.Name)
		c.step()
	}
	equal(t, "pods deleted while it finishes", nil, c.written("pod"))
	c.down["shard0"] = false
	c.until("it is deleted", func() bool { return c.deletedPods[old.Name] })
	equal(t, "its replacement is deleted", false, c.deletedPods[c.firstPod()])
}

func TestPodWhoseProcessIsDeadIsKeptForItsLogs(t *testing.T) {
	c := freezing(t)
	c.crash(corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "CrashLoopBackOff"}})
	if waited := c.untilKey(app0, "shard1"); waited >= tokenCache {
		t.Errorf("it moved after %s", waited)
	}
	equal(t, "pods deleted", nil, c.written("pod"))
}

func TestShardThatStaysInItsHookIsEmptiedOfAllButWhatItRuns(t *testing.T) {
	c := sharded(t, 2)
	c.put("neighbour/app", "shard0", concluded)
	c.put(app0, "shard0", upgrading)
	c.step()
	c.terminating[c.firstPod()] = true
	if waited := c.untilKey("neighbour/app", "shard1"); waited < lease || waited > lease+2*time.Second {
		t.Errorf("the neighbour left after %s, want just over %s", waited, lease)
	}
	c.run(time.Minute)
	equal(t, "the key of what it runs", "shard0", c.key(app0))
	equal(t, "Deployments written", nil, c.written("deployment"))
	c.toldOnce("ShardFinishing")
}

func TestPodThatMayHaveHadSIGTERMIsNotBelievedToBeIdle(t *testing.T) {
	c := sharded(t, 2)
	c.terminating[c.firstPod()] = true
	c.step()
	c.put(app0, "shard0", unclear)
	c.run(time.Minute)
	equal(t, "label writes", nil, c.written("key"))
}

func TestRolloutIsNotHaltedWhileTheOldPodFinishes(t *testing.T) {
	c := sharded(t, 1)
	old := c.firstPod()
	c.down["shard0"] = true
	before := c.snapshot()
	c.setTag("v1.6.6")
	c.until("it rolls", func() bool { c.hold("shard0", old); return len(c.told("ShardRolling")) == 1 })
	c.lingering = before.Pods[1:]
	for range 2 * time.Minute / tick {
		c.hold("shard0", old)
		c.step()
	}
	equal(t, "halts", nil, c.told("RolloutHalted"))
}

func TestNeighbourOfAStuckTenantNeedsNoLeaseToLeave(t *testing.T) {
	c := sharded(t, 2)
	c.put("neighbour/app", "shard0", concluded)
	c.put("neighbour/waits", "shard0", unclear)
	c.put(app0, "shard0", upgrading)
	c.mark("shard0", "true")
	if waited := c.untilKey("neighbour/app", "shard1"); waited > lease/2 {
		t.Errorf("the release at rest left after %s", waited)
	}
	c.untilKey("neighbour/waits", "shard1")
	equal(t, "moves", []string{"neighbour/app drain lock", "neighbour/waits drain answer"}, c.moves)
}

func TestActionThatOnlyOurWatchStillShowsAccountsForNoWorker(t *testing.T) {
	c := sharded(t, 2)
	c.put("neighbour/app", "shard0", concluded)
	c.put(app0, "shard0", upgrading)
	c.StoreUnseen(newObject(app0, "shard0", idle))
	c.mark("shard0", "true")
	if waited := c.untilKey("neighbour/app", "shard1"); waited < lease {
		t.Errorf("it left after %s, while the busy worker may have been its own", waited)
	}
}

func TestReleaseWhoseHistoryIsStillBeingWrittenStays(t *testing.T) {
	c := sharded(t, 2)
	c.put(app0, "shard0", concluded)
	c.mark("shard0", "true")
	for age := time.Minute; age < time.Minute+lease/2; age += tick {
		c.workers["shard0"] = object.Workers{Active: 1, Oldest: age, Total: age}
		c.step()
	}
	equal(t, "label writes", nil, c.written("key"))
	clear(c.workers)
	c.run(3 * tick)
	equal(t, "moves", []string{app0 + " drain lock"}, c.moves)
}

// holdUnseen keeps one worker of shard0 busy with a reconcile that no object shows, and that began at a time.
func (c *cluster) holdUnseen(began time.Time, period time.Duration) {
	for range period / tick {
		age := c.clock.Since(began)
		c.workers["shard0"] = object.Workers{Active: 1, Oldest: age, Total: age}
		c.step()
	}
}

// show gives an object another status, and leaves its key as it was written.
func (c *cluster) show(name string, status object.Status) {
	o := *c.Object(id(name))
	o.Status = status
	c.storeObject(o)
}

func TestAnotherTenantsHiddenWorkerKeepsNoObjectOffAShard(t *testing.T) {
	for _, restart := range []bool{false, true} {
		c := sharded(t, 2)
		began := c.clock.Now()
		c.holdUnseen(began, time.Second)
		c.put("tenant-1/new", "", object.Status{Activity: object.AtRest, State: "New"})
		c.holdUnseen(began, time.Second)
		c.show("tenant-1/new", concluded)
		if restart {
			c.start()
		}
		c.down["shard1"] = true
		c.holdUnseen(began, 5*lease)
		equal(t, fmt.Sprint("the key, after a restart: ", restart), "shard0", c.key("tenant-1/new"))
	}
}

func TestObjectThatLeftDuringItsFirstDownloadReturnsOnlyAfterThat(t *testing.T) {
	c := sharded(t, 2)
	began := c.clock.Now()
	c.put(app0, "shard0", object.Status{Activity: object.Starting, State: "Starting", Reconciling: began.Unix()})
	c.mark("shard0", "true")
	c.holdUnseen(began, 2*time.Second)
	equal(t, "the key", "shard1", c.key(app0))
	c.show(app0, concluded)
	c.mark("shard0", "")
	c.mark("shard1", "true")
	c.holdUnseen(began, 5*time.Minute)
	c.refuse["ask"] = errUnreachable
	c.holdUnseen(began, lease/2)
	equal(t, "the key, also after a reading has failed", "shard1", c.key(app0))
	c.toldOnce("MoveWaiting")
	clear(c.refuse)
	clear(c.workers)
	c.untilKey(app0, "shard0")
}

func TestDrainOfOneShardLeavesTheTransitsOfOthersToTheOperator(t *testing.T) {
	c := sharded(t, 3)
	c.put(app0, "shard0", upgrading)
	c.leadOperator("replica")
	c.drain("shard0")
	c.step()
	sent := newObject(app1, "shard1", unclear)
	sent.InTransit = true
	c.storeObject(sent)
	c.run(lease)
	c.loop.Stop(t.Context())
	equal(t, "its key", "handover-from-shard1", c.key(app1))
}

func TestDrainOfOneShardBesideTheOperatorOfAnotherKindLeavesTheTransitsOfOthersAlone(t *testing.T) {
	c := sharded(t, 3)
	c.put(app0, "shard0", upgrading)
	c.put("neighbour/app", "shard0", idle)
	c.leadOperator("replica")
	c.Record.OtherKind = true
	c.drain("shard0")
	c.until("the drain is at work", func() bool { return c.key("neighbour/app") != "shard0" })
	sent := newObject(app1, "shard1", unclear)
	sent.InTransit = true
	c.storeObject(sent)
	c.run(3 * lease)
	c.loop.Stop(t.Context())
	equal(t, "its key", "handover-from-shard1", c.key(app1))
}
