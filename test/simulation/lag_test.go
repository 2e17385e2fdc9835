package simulation

import (
	"testing"
	"time"

	"flux-sharder/internal/object"
	"flux-sharder/internal/timing"
)

// The histories in this file aim at moments that random faults seldom hit.

// editAll changes every object that has a key.
func (w *world) editAll(key string) {
	for index, o := range w.objects {
		if o.changeable() && o.current.Key == key {
			w.edit(index)
		}
	}
}

// setShards restarts the operator at once with another count.
func (w *world) setShards(count int) {
	w.logf("--shards=%d", count)
	w.settings.Shards = count
	w.operator = nil
}

func TestUnclearObjectsLeaveAShardWhoseWatchLags(t *testing.T) {
	total := simulate(t, 30, func(w *world) {
		w.unanswered = time.Time{}
		w.populate(2)
		s := w.shards[1]
		for index, o := range w.objects {
			if o.changeable() && o.current.Key == s.key {
				w.obscureUntil(index, w.now.Add(time.Minute+w.upTo(time.Minute)))
			}
		}
		w.run(w.upTo(time.Minute), func() {})
		s.lag = w.belowLease()
		s.lagging = w.now.Add(3 * time.Minute)
		w.setShards(1)
		w.run(3*time.Minute, w.sometimes(10, w.lagWatch, w.obscure))
		w.settle(1)
	})
	if usualSeeds() && total.byAnswer == 0 {
		t.Errorf("the histories are too tame to show anything: %s", total)
	}
}

func TestMoveWaitsForASlowStatusWrite(t *testing.T) {
	total := simulate(t, 20, func(w *world) {
		w.populate(2)
		s := w.shards[1]
		s.slowWrites = w.now.Add(3 * time.Minute)
		// The number of a commit decides whether a Kustomization fails before its apply or after it.
		for range 1 + w.rng.IntN(2) {
			w.editAll(s.key)
		}
		for _, o := range w.objects {
			if o.current.Key == s.key && w.oneIn(2) {
				o.fails = true
				o.rollsBack = true
			}
		}
		w.run(round, func() {})
		w.setShards(1)
		w.run(time.Minute, w.sometimes(10, w.restartOperator))
		w.settle(1)
	})
	if usualSeeds() && min(total.slowWrites, total.byLock) == 0 {
		t.Errorf("the histories are too tame to show anything: %s", total)
	}
}

func TestActionBesideAnOldFailureIsNotMovedByANewOperator(t *testing.T) {
	simulateKinds(t, []simulated{helmController{}}, 10, func(w *world) {
		w.populate(2)
		w.editAll(w.shards[1].key)
		for _, o := range w.objects {
			o.fails = false
			o.failsOnce = true
			o.takes = 30 * time.Second
		}
		w.run(30*time.Second+w.upTo(30*time.Second), func() {})
		w.setShards(1)
		w.settle(1)
	})
}

func TestObjectDoesNotReturnToAControllerThatStillDownloadsForIt(t *testing.T) {
	simulate(t, 15, func(w *world) {
		w.unanswered = time.Time{}
		w.populate(0)
		index := w.create()
		o := w.objects[index]
		o.slowUntil = w.now.Add(3 * round)
		o.download = 4 * time.Minute
		w.run(3*round, func() {})
		w.setShards(1)
		w.run(leaseDuration+w.upTo(time.Minute), func() {})
		w.edit(index)
		w.run(w.upTo(30*time.Second), func() {})
		w.setShards(0)
		w.run(4*time.Minute, func() {})
		w.settle(1)
	})
}

func TestEvictionsAndRollsAbortNothing(t *testing.T) {
	total := simulate(t, 15, func(w *world) {
		w.populate(1 + w.rng.IntN(3))
		often := w.sometimes(6, w.evict)
		seldom := w.sometimes(15, w.upgradeFlux, w.resize, w.obscure, w.slowStatus)
		w.run(2*time.Minute, func() {
			w.work()
			often()
			seldom()
		})
		w.settle(1)
	})
	if usualSeeds() && min(total.evictions, total.rolls, total.hookWaits) == 0 {
		t.Errorf("the histories are too tame to show anything: %s", total)
	}
}

// The hook gives up in the end, and the process then goes on with an uninstall behind gauges that stand still.
func TestShardThatIsStuckInItsHookLosesTheNeighboursFirst(t *testing.T) {
	simulate(t, 2, func(w *world) {
		w.unanswered = time.Time{}
		w.populate(2)
		stuck := w.objects[0]
		s := w.slot(stuck.current.Key)
		w.delete(0)
		stuck.uninstallTakes = time.Hour
		w.run(2*round, func() {})
		evicted := s.pod
		evicted.delete("eviction")
		w.run(evicted.killAt.Sub(w.now)-hookReserve-round, func() {})
		for _, o := range w.objects {
			if o != stuck && o.changeable() && o.current.Key == s.key {
				w.failf("%s is still on %s as its hook gives up", o.current.ID, s.key)
			}
		}
		stuck.uninstallTakes = round
		w.settle(1)
	})
}

func TestThawedShardWritesNothingThatHasLeftIt(t *testing.T) {
	dead := timing.Lease{Duration: leaseDuration, Retry: round}.DeadAfter()
	total := simulate(t, 20, func(w *world) {
		w.populate(2)
		s := w.anyShard()
		w.editAll(s.key)
		w.run(w.upTo(2*round), func() {})
		s.freeze(w.now.Add(dead-2*round+w.upTo(time.Minute)), true)
		noise := w.sometimes(20, w.slowAPI, w.flakyAPI, w.restartOperator)
		w.run(dead+time.Minute, func() {
			w.work()
			noise()
		})
		w.settle(1)
	})
	if usualSeeds() && min(total.thaws, total.podsDeleted, total.fencedMoves) == 0 {
		t.Errorf("the histories are too tame to show anything: %s", total)
	}
}

func TestRestartThatIsDatedInTheFutureCostsNoLease(t *testing.T) {
	simulate(t, 3, func(w *world) {
		w.populate(1 + w.rng.IntN(2))
		w.anyShard().restartAhead()
		w.run(2*time.Minute, w.sometimes(10, w.restartOperator))
		w.settle(1)
	})
}

func TestRestartThatIsDatedInTheFutureCostsNoLeaseUnderAnOperatorThatNeverHeardTheShard(t *testing.T) {
	simulate(t, 5, func(w *world) {
		w.populate(2)
		s := w.anyShard()
		s.restartAhead()
		for w.step(); !s.process().inCharge() && w.broken == ""; {
			w.step()
		}
		s.pod.skew -= time.Minute
		w.run(2*round, func() {})
		s.lost = w.now.Add(time.Minute)
		w.operator = nil
		w.settle(1)
	})
}

func TestVeryShortIntervalHoldsUpNoShrink(t *testing.T) {
	simulate(t, 5, func(w *world) {
		w.populate(2)
		for index, o := range w.objects {
			if o.changeable() && o.current.Key == w.shards[1].key && w.oneIn(2) {
				w.hurry(index)
			}
		}
		w.run(2*round, func() {})
		w.setShards(1)
		// The shard is stopped once nothing has left it for two Leases. The rest is for the moves before and after that.
		w.run(5*time.Minute, func() {})
		if w.deployment(w.shards[1].name) != nil {
			w.failf("the shrink has not ended")
		}
		w.settle(1)
	})
}

// link makes Kustomizations of which each depends on an earlier one, or checks its health.
func (w *world) link() {
	var ids []object.ID
	for range 4 + w.rng.IntN(3) {
		index := w.create()
		o := w.objects[index]
		o.manifests = []*manifest{{ID: "apps_web" + w.nextVersion() + "_apps_Deployment"}}
		if len(ids) > 0 {
			other := []object.ID{ids[len(ids)-1-w.rng.IntN(min(len(ids), 2))]}
			w.update(index, func(r *document) {
				if o.waits {
					r.healthChecks = other
				} else {
					r.dependsOn = other
				}
			})
		}
		w.install(index)
		o.takes = round
		ids = append(ids, o.current.ID)
	}
}

func TestMovesOfAHealthyChainMakeNothingUnready(t *testing.T) {
	simulateKustomizations(t, 12, func(w *world) {
		w.link()
		for _, count := range []int{2 + w.rng.IntN(2), 1, 0} {
			w.setShards(count)
			w.settle(2)
		}
		if w.tally.unready > 0 || w.tally.healthWaits > 0 {
			w.failf("%d reconciles failed, and health checks waited %d times", w.tally.unready, w.tally.healthWaits)
		}
	})
}

func TestChainRecoversWhateverHappens(t *testing.T) {
	simulateKustomizations(t, 6, func(w *world) {
		w.link()
		w.setShards(2)
		faults := w.sometimes(12, w.hurtShard, w.lagWatch, w.slowStatus, w.evict, w.resize, w.stallOperatorCache, w.flakyAPI)
		w.run(2*time.Minute, faults)
		w.settle(3)
	})
}

// By such a clock every step has timed out as it begins.
func TestNodesWhoseClocksAreBehindHideNoAction(t *testing.T) {
	simulate(t, 4, func(w *world) {
		w.unanswered = time.Time{}
		w.populate(3)
		for _, s := range w.slots {
			if s.pod != nil {
				s.pod.skew -= 2 * time.Hour
			}
		}
		w.run(time.Minute, func() { w.create(); w.operator = nil })
		w.settle(1)
		w.checkPoisonIsContained(func() {})
	})
}
