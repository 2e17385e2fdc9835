package simulation

import (
	"slices"
	"testing"
	"time"

	"flux-sharder/internal/fleet"
	"flux-sharder/internal/fleet/inventory"
	"flux-sharder/internal/operator"
	"flux-sharder/internal/snapshot"
)

func TestDrainEndsAndRunsNothingTwiceWithOrWithoutTheOperator(t *testing.T) {
	simulate(t, 200, func(w *world) {
		w.populate(2 + w.rng.IntN(2))
		w.run(w.upTo(30*time.Second), w.work)
		first, goal := w.operator.last, &operator.Drain{Progress: func(*fleet.Decision, operator.Remains) {}}
		if w.oneIn(2) {
			goal.Key = w.anyShard().key
		}
		faults := []func(){w.hurtShard, w.stallOperatorCache, w.stallDrainCache, w.stallShardCache, w.slowAPI, w.flakyAPI}
		alone := w.oneIn(2)
		if alone {
			w.operator, w.operatorDown = nil, w.now.Add(2*patience)
			w.run(operator.WriteTimeout, func() {})
		} else {
			faults = append(faults, w.restartOperator)
		}

		w.markDrain(goal.Key, "true")
		w.drain = w.start("drain", goal.Settings(first), goal)
		noise := w.sometimes(12, faults...)
		w.run(w.upTo(2*time.Minute), func() { w.work(); noise() })
		for end := w.now.Add(patience); w.drain != nil && w.broken == ""; w.step() {
			if !w.during(end) {
				w.failf("the drain has not ended after %s", patience)
			}
		}
		if goal.Undone {
			w.failf("the drain ended as if it had been undone")
		}
		if !alone {
			// An operator that sees the mark late may still give the shard work, and then takes it back.
			w.settle(3)
		}
		w.checkDrained(goal.Key)

		w.markDrain(goal.Key, "")
		w.operatorDown = w.now
		w.settle(3)
	})
}

// markDrain does what the command does before it starts its Loop, or for "" what --undo does.
func (w *world) markDrain(key, value string) {
	w.logf("user sets the drain of %q to %q", key, value)
	if w.draining = value != ""; key == "" {
		w.patchRecord(map[string]string{snapshot.DrainedEntry: value})
	} else if err := w.annotate(w.slot(key).name, inventory.DrainedAnnotation, value); err != nil {
		w.failf("the Deployment of %s: %v", key, err)
	}
}

func (w *world) checkDrained(key string) {
	for _, o := range w.objects {
		if r := o.current; r != nil && r.Key != "" && (key == "" || r.Key == key) {
			w.failf("%s is on %s after the drain", r.ID, r.Key)
		}
	}
	if key == "" && (len(w.deployments) > 1 || slices.ContainsFunc(w.shards[:], func(s *slot) bool { return s.pod != nil || s.lease.version != "" })) {
		w.failf("a Deployment, pod or Lease is left after the drain")
	}
}
