package scripted

import (
	"errors"
	"fmt"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"flux-sharder/internal/fleet"
	"flux-sharder/internal/fleet/shards"
	"flux-sharder/internal/object"
	"flux-sharder/internal/snapshot"
	"flux-sharder/test/fixture"
)

const app0, app1 = "tenant-0/app", "tenant-1/app"

var errUnreachable = errors.New("connection refused")

func (c *cluster) stopped(key string) bool {
	return shards.ScaledToZero(c.deployment(fixture.ShardPrefix + key))
}

func (c *cluster) untilKey(name, key string) time.Duration {
	c.t.Helper()
	return c.until(name+" has the key "+key, func() bool { return c.key(name) == key })
}

func (c *cluster) untilStopped(key string) time.Duration {
	c.t.Helper()
	return c.until(key+" is stopped", func() bool { return c.stopped(key) })
}

// shrinking has an operator that is to remove shard1, whose object has a status.
func shrinking(t *testing.T, status object.Status, askErr error) *cluster {
	c := sharded(t, 2)
	c.put(app1, "shard1", status)
	c.settings.Shards, c.refuse["ask"] = 1, askErr
	c.start()
	return c
}

func TestShrinkEndsByTheCheapestProofThatThereIs(t *testing.T) {
	for proof, tc := range map[string]struct {
		status        object.Status
		askErr        error
		writes, stops int
	}{"lock": {idle, errUnreachable, 1, 0}, "answer": {unclear, nil, 2, 0}, "absence": {unclear, errUnreachable, 1, 1}} {
		c := shrinking(t, tc.status, tc.askErr)
		c.until("shard1 is deleted", func() bool { return len(c.told("ShardDeleted")) == 1 })
		equal(t, "moves", []string{app1 + " shrink " + proof}, c.moves)
		equal(t, "label writes and stops", []int{tc.writes, tc.stops}, []int{len(c.written("key")), len(c.told("ShardStopped"))})
	}
}

func TestAbsenceCountsOnlyIfTheAPIServerShowsItToo(t *testing.T) {
	c := sharded(t, 1)
	c.stale = c.snapshot()
	unseen := fixture.Standard(namespace)
	fixture.SetFlag(unseen, "watch-label-selector", object.Selector("shard7"))
	c.storeDeployment(unseen)
	c.put("stray/app", "shard7", unclear)
	c.run(2 * time.Second)
	equal(t, "label writes", nil, c.written("key"))

	c.stale = nil
	c.Deployments.Delete(unseen.Name)
	c.untilKey("stray/app", "shard0")
	equal(t, "moves", []string{"stray/app no-shard absence"}, c.moves)
}

func TestShardThatShowsAnActionIsNeverStopped(t *testing.T) {
	c := shrinking(t, unclear, errUnreachable)
	c.put("tenant-1/busy", "shard1", upgrading)
	c.run(10 * time.Minute)
	equal(t, "stopped", false, c.stopped("shard1"))
	equal(t, "label writes", nil, c.written("key"))
}

func TestStopWaitsForAnActionThatTheWatchHasNotShown(t *testing.T) {
	c := shrinking(t, unclear, errUnreachable)
	c.StoreUnseen(newObject(app1, "shard1", upgrading))
	c.run(2 * time.Minute)
	equal(t, "changes that are wanted", 1, len(c.last.Provision.Changes))
	equal(t, "stopped", false, c.stopped("shard1"))
}

func TestStoppedShardFromWhichNothingCanLeaveRunsAgainForAWhile(t *testing.T) {
	c := shrinking(t, unclear, errUnreachable)
	c.refuse["key"] = errDenied
	c.untilStopped("shard1")
	c.until("it is started", func() bool { return !c.stopped("shard1") })
	if ran := c.untilStopped("shard1"); ran < 2*lease {
		t.Errorf("it was stopped again after %s", ran)
	}
}

func TestPauseStopsNoShardAndStartsOneThatWasStopped(t *testing.T) {
	c := shrinking(t, unclear, errUnreachable)
	c.refuse["key"] = errDenied
	c.untilStopped("shard1")
	c.PatchRecord(map[string]string{snapshot.PausedEntry: "true"})
	c.run(time.Second)
	for range 3 * time.Minute / tick {
		equal(t, "stopped", false, c.stopped("shard1"))
		c.step()
	}
}

func TestParkedShardsStayAtZeroWhileTheMainControllerIsGoneOrWatchesTheirKeys(t *testing.T) {
	for name, change := range map[string]func(*cluster){
		"gone": func(c *cluster) { c.Deployments.Delete(mainName) },
		"overlapping": func(c *cluster) {
			c.edit(mainName, func(d *appsv1.Deployment) {
				d.Spec.Replicas = new(int32(1))
				fixture.SetFlag(d, "watch-label-selector", "")
			})
		},
	} {
		t.Run(name, func(t *testing.T) {
			c := sharded(t, 1)
			c.edit(mainName, func(d *appsv1.Deployment) { d.Spec.Replicas = new(int32(0)) })
			c.untilStopped("shard0")
			change(c)
			c.run(time.Minute)
			equal(t, "stopped", true, c.stopped("shard0"))
		})
	}
}

func TestMainControllerIsNeverStoppedForAnAnswer(t *testing.T) {
	c := sharded(t, 1)
	c.refuse["ask"] = errUnreachable
	c.run(time.Minute)
	c.put("late/app", "", unclear)
	c.run(10 * time.Minute)
	equal(t, "writes but the record", c.written("record"), c.writes)

	clear(c.refuse)
	c.untilKey("late/app", "handover-from-main")
	c.untilKey("late/app", "shard0")
}

func TestRollWaitsUntilTheShardSaysThatItIsIdle(t *testing.T) {
	c := sharded(t, 1)
	c.workers["shard0"] = object.Workers{Active: 1, Oldest: time.Second}
	c.run(5 * time.Second)
	c.setTag("v1.6.6")
	c.run(50 * time.Second)
	equal(t, "rolls", nil, c.told("ShardRolling"))
	clear(c.workers)
	c.run(2 * time.Second)
	c.toldOnce("ShardRolling")
}

func TestRollOfAShardThatCannotBeAskedEndsWhateverItsObjectsShow(t *testing.T) {
	c := sharded(t, 1)
	c.put(app0, "shard0", unclear)
	c.refuse["ask"] = errUnreachable
	c.run(time.Minute)
	c.setTag("v1.6.6")
	equal(t, "the wait", 2*lease+tick, c.until("it rolls", func() bool { return len(c.told("ShardRolling")) == 1 }))
	equal(t, "label writes", nil, c.written("key"))
}

func TestDrainOfAllEndsWithOrWithoutAnswers(t *testing.T) {
	for proof, askErr := range map[string]error{"answer": nil, "absence": errUnreachable} {
		c := sharded(t, 1)
		c.put(app0, "shard0", unclear)
		c.refuse["ask"] = askErr
		c.drain("")
		c.untilReached()
		equal(t, "moves", []string{app0 + " hand-back " + proof}, c.moves)
		equal(t, "Deployments", 1, len(c.Deployments.List()))
	}
}

func TestControllersAreAskedSeldomAndOneQuestionAtATime(t *testing.T) {
	c := sharded(t, 1)
	c.asked = 0
	c.run(time.Minute)
	equal(t, "questions to the shard and the main controller in a minute", 4, c.asked)
	for range time.Minute / tick {
		c.clock.Step(tick)
		c.hold("shard0", c.holder("shard0"))
		c.reconcile(c.loop)
	}
	equal(t, "questions that are open", 2, len(c.tasks))
}

func TestControllerThatCannotBeAskedIsReportedOnceAndRememberedUntilItAnswers(t *testing.T) {
	c := sharded(t, 1)
	c.refuse["ask"] = errUnreachable
	c.run(5 * time.Minute)
	equal(t, "reports", 2, len(c.told("CannotAsk")))
	equal(t, "what is remembered", map[string]string{"": "connection refused", "shard0": "connection refused"}, fleet.Recall(c.Record).MetricsUnreachable)
	clear(c.refuse)
	c.run(time.Minute)
	equal(t, "what is remembered", nil, fleet.Recall(c.Record).MetricsUnreachable)
}

func TestNeighbourLeavesWithin8SecondsIfWorkIsQueuedThatNoObjectShows(t *testing.T) {
	for _, queued := range []int{0, 1} {
		c := sharded(t, 2)
		workers := c.last.Inventory.Shard("shard0").Concurrent
		for i := range workers {
			c.put(fmt.Sprint("tenant-1/more-", i), "shard1", idle)
			c.put(fmt.Sprint("noisy/stuck-", i), "shard0", upgrading)
		}
		for held := time.Duration(0); held < 8*time.Second; held += tick {
			c.workers["shard0"] = object.Workers{Queued: queued, Total: time.Duration(workers) * held}
			c.step()
		}
		equal(t, "the neighbour's key", []string{"shard0", "shard1"}[queued], c.key(app0))
	}
}

func TestTransitKeyThatAKillLeftIsPutBackAtOnce(t *testing.T) {
	for name, tc := range map[string]struct {
		// later is how long after the kill the next process starts.
		later   time.Duration
		restart func(*cluster)
	}{
		"no move is due":       {0, func(c *cluster) { c.settings.Shards = 2; c.start() }},
		"paused":               {0, func(c *cluster) { c.PatchRecord(map[string]string{snapshot.PausedEntry: "true"}); c.start() }},
		"no main controller":   {0, func(c *cluster) { c.Deployments.Delete(mainName); c.start() }},
		"the same move is due": {4 * lease, (*cluster).start},
		"a drain of another":   {0, func(c *cluster) { c.drain("shard0") }},
		"a drain of all":       {4 * lease, func(c *cluster) { c.drain("") }},
	} {
		t.Run(name, func(t *testing.T) {
			c := shrinking(t, unclear, nil)
			c.untilKey(app1, "handover-from-shard1")
			c.clock.Step(tc.later)
			tc.restart(c)
			equal(t, "the time to its return", tick, c.untilKey(app1, "shard1"))
		})
	}
}

// A controller whose cache lags would see the object go and come back, and would repeat an uninstall that it had just made.
func TestProcessThatFindsAFreshTransitWaitsALeaseAndFinishesTheMove(t *testing.T) {
	c := shrinking(t, unclear, nil)
	c.untilKey(app1, "handover-from-shard1")
	c.run(lease / 2)
	c.start()
	if took := c.untilKey(app1, "shard0"); took < lease {
		t.Errorf("it arrived %s after the process first saw it in transit", took)
	}
	equal(t, "moves", []string{app1 + " shrink answer"}, c.moves)
}

func TestObjectInTransitReturnsWhenAPauseCallsOffItsMove(t *testing.T) {
	c := shrinking(t, unclear, nil)
	c.untilKey(app1, "handover-from-shard1")
	c.PatchRecord(map[string]string{snapshot.PausedEntry: "true"})
	if away := c.untilKey(app1, "shard1"); away > time.Second {
		t.Errorf("it had no controller for %s", away)
	}
	equal(t, "moves", []string{app1 + " put-back "}, c.moves)
}

func TestReconcilerThatEndsPutsBackWhatIsInTransit(t *testing.T) {
	c := shrinking(t, unclear, nil)
	c.untilKey(app1, "handover-from-shard1")
	c.loop.Stop(t.Context())
	equal(t, "its key", "shard1", c.key(app1))
}

func TestReconcilerThatEndsPutsBackATransitWriteThatItsWatchHasNotShown(t *testing.T) {
	c := shrinking(t, unclear, errUnreachable)
	c.run(5 * time.Second)
	landed := *c.Object(id(app1))
	landed.InTransit = true
	c.StoreUnseen(landed)
	equal(t, "its key before", "handover-from-shard1", c.key(app1))
	c.loop.Stop(t.Context())
	equal(t, "its key", "shard1", c.key(app1))
}

func TestDrainWithNoAnswersStopsItsShardAndStartsItAgain(t *testing.T) {
	for _, interrupted := range []bool{false, true} {
		c := sharded(t, 2)
		c.put(app0, "shard0", unclear)
		c.refuse["ask"] = errUnreachable
		c.drain("shard0")
		if c.untilStopped("shard0"); interrupted {
			c.refuse["key"] = errDenied
			c.step()
		} else {
			c.untilReached()
			equal(t, "moves", []string{app0 + " drain absence"}, c.moves)
		}
		c.loop.Stop(t.Context())
		equal(t, fmt.Sprint("stopped, after an interruption: ", interrupted), false, c.stopped("shard0"))
	}
}

func TestDrainOfOneShardStartsNoOther(t *testing.T) {
	c := shrinking(t, unclear, errUnreachable)
	c.untilStopped("shard1")
	c.drain("shard0")
	c.run(10 * time.Second)
	c.loop.Stop(t.Context())
	equal(t, "stopped", true, c.stopped("shard1"))
}

func TestDrainBesideAnOperatorMovesEachObjectOnce(t *testing.T) {
	for proof, askErr := range map[string]error{"answer": nil, "absence": errUnreachable} {
		c := sharded(t, 2)
		c.put(app0, "shard0", unclear)
		c.refuse["ask"] = askErr
		running := c.drainBeside("shard0")
		c.until("the drain is done", func() bool {
			c.reconcile(running)
			running.Sweep()
			return c.reached
		})
		c.loop.Stop(t.Context())
		equal(t, "moves", []string{app0 + " drain " + proof}, c.moves)
		equal(t, "stopped", false, c.stopped("shard0"))
	}
}

// crash ends the process of shard0 a second after its last renewal.
func (c *cluster) crash(state corev1.ContainerState) {
	c.down["shard0"] = true
	c.run(time.Second)
	ended := corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{FinishedAt: metav1.NewTime(c.clock.Now().Truncate(time.Second))}}
	name := fixture.ShardPrefix + "shard0"
	c.containers[name] = []corev1.ContainerStatus{{Name: fixture.HelmContainer(c.deployment(name)).Name, State: state, LastTerminationState: ended}}
}

func TestLeaseOfACrashedShardIsFreedAtOnceAndItKeepsItsObjects(t *testing.T) {
	c := sharded(t, 2)
	c.crash(corev1.ContainerState{})
	c.step()
	equal(t, "the holder", "", c.holder("shard0"))
	c.down["shard0"] = false
	c.run(time.Minute)
	c.toldOnce("ShardCrashed")
	equal(t, "writes", []string{"lease " + leaseName("shard0")}, c.writes)
}

func TestLeaseIsNotFreedOverARenewalThatTheWatchHasNotShown(t *testing.T) {
	c := sharded(t, 2)
	c.crash(corev1.ContainerState{})
	c.stale = c.snapshot()
	c.hold("shard0", "next")
	c.run(time.Second)
	equal(t, "it was tried", true, len(c.written("lease")) > 0)
	equal(t, "the holder", "next", c.holder("shard0"))
	equal(t, "reports", nil, c.told("ShardCrashed"))
}

func TestShardInACrashLoopFailsOverWithoutWaitingOutItsLease(t *testing.T) {
	c := sharded(t, 2)
	c.put(app0, "shard0", unclear)
	c.crash(corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "CrashLoopBackOff"}})
	c.run(time.Second)
	equal(t, "moves", []string{app0 + " failover absence"}, c.moves)
	equal(t, "fenced", true, c.fenced("shard0"))
}

func TestTerminatingPodGetsNoWork(t *testing.T) {
	c := sharded(t, 1)
	c.stale = c.snapshot()
	c.stale.Pods[1].DeletionTimestamp = &metav1.Time{Time: c.clock.Now().Add(time.Minute)}
	c.step()
	c.put("tenant-0/new", "", idle)
	c.step()
	equal(t, "its state", "Stopping", c.last.Inventory.Shard("shard0").Reason)
	equal(t, "label writes", nil, c.written("key"))
	c.stale = nil
	c.untilKey("tenant-0/new", "shard0")
}
