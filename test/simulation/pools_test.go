package simulation

import (
	"slices"
	"testing"
	"time"

	"flux-sharder/internal/object"
)

// divide gives about half of the namespaces a pool of two shards, and returns it.
func (w *world) divide() pool {
	data := pool{name: poolNames[0], shards: maxPoolShards, tier: "a"}
	for i, o := range w.objects {
		if i == 0 || w.oneIn(3) {
			w.setTier(o.current.Namespace, data.tier)
		}
	}
	w.setPools(data)
	return data
}

func TestObjectIsOnlyEverInItsOwnPoolOrOnItsWayThere(t *testing.T) {
	total := simulate(t, 15, func(w *world) {
		w.appliesFlux = true
		w.populate(w.rng.IntN(3))
		w.divide()
		often := w.sometimes(4, w.changeLabels)
		common := w.sometimes(12, w.changePools, w.changePools, w.stallNamespaces, w.hurtShard, w.stallOperatorCache, w.slowAPI, w.flakyAPI, w.obscure)
		rare := w.sometimes(60, w.loseAPI, w.resize, w.upgradeFlux, w.poison, w.spoilLease, w.refuseDeployments, w.restartOperator, w.spoilAnswers)
		w.run(w.upTo(3*time.Minute), func() { w.work(); often(); common(); rare() })
		w.repair()
		w.settle(3)
		w.checkMovesEnd()
	})
	if usualSeeds() && min(total.repooled, total.byAnswer, total.fencedMoves, total.rolls) == 0 {
		t.Errorf("the histories are too tame to show anything: %s", total)
	}
}

func TestPoolComesAndGoesWithinMinutesAndRollsNoOtherShard(t *testing.T) {
	simulate(t, 3, func(w *world) {
		w.populate(1 + w.rng.IntN(2))
		others := slices.Clone(w.shards)
		before := w.podNames(others)
		for _, change := range []func(){func() { w.divide() }, func() { w.setPools() }} {
			change()
			began := w.operatorDown
			if w.settle(1); w.now.Sub(began) > 2*time.Minute {
				w.failf("the change took %s", w.now.Sub(began))
			}
		}
		if after := w.podNames(others); !slices.Equal(before, after) {
			w.failf("the pods %q have become %q", before, after)
		}
	})
}

func (*world) podNames(slots []*slot) (names []string) {
	for _, s := range slots {
		if s.pod != nil {
			names = append(names, s.pod.name)
		}
	}
	return names
}

func TestBadPatchReachesOneShardOfItsPoolAndHoldsUpNoOtherPool(t *testing.T) {
	simulate(t, 3, func(w *world) {
		w.populate(1)
		data := w.divide()
		w.settle(1)
		data.image = muteImage
		w.setPools(data)
		w.run(w.operatorDown.Sub(w.now)+time.Minute, func() {})
		w.upgradeFlux()
		w.run(2*time.Minute, w.checkOneBadShard)
		if s := w.slot(object.DefaultPool.Key(0)); s.pod == nil || s.pod.image != imageOf(w.deployment(w.main.name)) {
			w.failf("%s has not rolled", s.key)
		}
		w.repair()
		w.settle(1)
	})
}

func TestDeadPoolFallsBackToMainOnlyIfItAsksTo(t *testing.T) {
	simulate(t, 3, func(w *world) {
		w.populate(1)
		data := w.divide()
		data.fallsBack = w.oneIn(2)
		w.setPools(data)
		w.settle(1)
		for i := range data.shards {
			w.slot(data.name.Key(i)).lost = w.now.Add(3 * time.Minute)
		}
		w.run(3*time.Minute, func() {})
		if r := w.objects[0].current; (r.Key == "") != data.fallsBack {
			w.failf("%s is on %s", r.ID, object.Where(r.Key))
		}
		w.settle(1)
	})
}

func TestRemovedPoolLeavesNoLeaseThatTheOperatorSeesLate(t *testing.T) {
	simulate(t, 2, func(w *world) {
		w.populate(1)
		data := w.divide()
		w.settle(1)
		w.setPools()
		w.settle(3)
		w.slot(data.name.Key(0)).writeLease("", w.now, time.Second)
		w.settle(1)
	})
}
