package simulation

import (
	"slices"
	"testing"
	"time"

	"flux-sharder/internal/fleet/shards"
)

func TestUnclearReleasesSurviveConstantResizes(t *testing.T) {
	total := simulate(t, 20, func(w *world) {
		w.populate(2 + w.rng.IntN(2))
		often, seldom := w.sometimes(2, w.obscure), w.sometimes(10, w.resize, w.spoilAnswers)
		w.run(4*time.Minute, func() { often(); seldom() })
		w.settle(1)
	})
	if usualSeeds() && min(total.byLock, total.byAnswer, total.putBack) == 0 {
		t.Errorf("the histories are too tame to show anything: %s", total)
	}
}

// jam gives some releases a fault that never ends.
func (w *world) jam() {
	for range 1 + w.rng.IntN(3) {
		if index := w.anyObject(); index >= 0 {
			w.logf("fault: %s is in trouble for ever", w.objects[index].current.ID)
			w.obscureUntil(index, never)
		}
	}
	w.run(w.upTo(time.Minute), func() {})
}

func TestShrinkEndsWhateverTheReleasesShow(t *testing.T) {
	total := simulate(t, 12, func(w *world) {
		w.populate(3)
		w.jam()
		w.settings.Shards = w.rng.IntN(3)
		w.restartOperator()
		w.settle(1)
		if left := len(w.server.Deployments.List()) - 1; left != w.settings.Shards {
			w.failf("%d shards are left of a shrink to %d", left, w.settings.Shards)
		}
	})
	if usualSeeds() && min(total.byAbsence, total.stops) == 0 {
		t.Errorf("the histories are too tame to show anything: %s", total)
	}
}

func TestRolloutEndsWhateverTheReleasesShow(t *testing.T) {
	simulate(t, 10, func(w *world) {
		// The old pod's clock says since when a download has failed, and the new pod's when it started.
		w.clocksAgree = true
		w.populate(1 + w.rng.IntN(3))
		w.jam()
		w.run(time.Minute, func() {})
		// A shard that has seemed unable to fetch must show that it can, or the rollout halts.
		if slices.ContainsFunc(w.operator.last.Inventory.Shards, func(sh *shards.Shard) bool { return sh.Downloads.Blamed || sh.Downloads.Retrying }) {
			for _, o := range w.objects {
				o.unfetchable = w.now.Add(5 * time.Minute)
			}
		}
		w.upgradeFlux()
		w.settle(1)
	})
}

func TestDrainEndsWhateverTheReleasesShow(t *testing.T) {
	simulate(t, 10, func(w *world) {
		w.populate(2)
		w.jam()
		first, key := w.operator.last, []string{"", w.anyShard().key}[w.rng.IntN(2)]
		if w.oneIn(2) {
			w.operator, w.operatorDown = nil, never
		}
		w.startDrain(first, key)
		w.awaitDrain()
		w.checkDrained(key)
	})
}

func TestKillAtAnyStepOfAMoveStrandsNothing(t *testing.T) {
	kills := 0
	simulate(t, 20, func(w *world) {
		w.unanswered = time.Time{}
		w.populate(3)
		w.jam()
		first, byDrain, left := w.operator.last, w.oneIn(2), 3
		if w.settings.Shards, w.operator = 1, nil; byDrain {
			w.operatorDown = never
			w.startDrain(first, "")
		}
		w.eachTurn = func() {
			if left == 0 || !w.oneIn(20) || !slices.ContainsFunc(w.objects, func(o *item) bool { return o.current != nil && o.current.InTransit }) {
				return
			}
			w.logf("fault: kill -9 in the middle of a move")
			if left, kills, w.operator = left-1, kills+1, nil; byDrain {
				w.startDrain(first, "")
			}
		}
		if byDrain {
			w.awaitDrain()
			w.checkDrained("")
		} else {
			w.settle(1)
		}
	})
	if usualSeeds() && kills == 0 {
		t.Error("no history had a kill in the middle of a move")
	}
}
