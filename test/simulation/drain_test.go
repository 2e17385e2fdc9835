package simulation

import (
	"testing"
	"time"

	"flux-sharder/internal/controller"
	"flux-sharder/internal/fleet"
	"flux-sharder/internal/fleet/shards"
	"flux-sharder/internal/snapshot"
	"flux-sharder/internal/timing"
)

func TestDrainEndsAndRunsNothingTwiceWithOrWithoutTheOperator(t *testing.T) {
	simulate(t, 25, func(w *world) {
		w.populate(2 + w.rng.IntN(2))
		w.run(w.upTo(30*time.Second), w.work)
		first, key := w.operator.last, ""
		if w.oneIn(2) {
			key = w.anyShard().key
		}
		faults := []func(){w.hurtShard, w.stallOperatorCache, w.stallDrainCache, w.lagWatch, w.slowStatus, w.evict, w.slowAPI, w.flakyAPI, w.spoilAnswers, w.obscure, w.spoilLease}
		alone := w.oneIn(2)
		if alone {
			w.operator, w.operatorDown = nil, w.now.Add(2*patience)
			w.run(timing.KeyWrite, func() {})
		} else {
			faults = append(faults, w.restartOperator)
		}

		goal := w.startDrain(first, key)
		noise := w.sometimes(12, faults...)
		w.run(w.upTo(2*time.Minute), func() { w.work(); noise() })
		w.awaitDrain()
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

// startDrain runs the command, which takes its settings from a decision by the operator's.
func (w *world) startDrain(first *fleet.Decision, key string) *controller.Drain {
	goal := &controller.Drain{Key: key, Progress: func(*fleet.Decision, controller.Remains) {}}
	goal.Done = func() { w.drain.done = true }
	w.markDrain(key, "true")
	w.drain = w.start("drain", goal.Settings(first), goal)
	w.drainSkew = w.drain.clock.skew
	return goal
}

func (w *world) awaitDrain() {
	for end := w.now.Add(patience); w.drain != nil && w.broken == ""; w.step() {
		if !w.during(end) {
			w.failf("the drain has not ended after %s", patience)
		}
	}
}

// markDrain does what the command does before it starts its Reconciler, or for "" what --undo does.
func (w *world) markDrain(key, value string) {
	w.logf("user sets the drain of %q to %q", key, value)
	if w.draining = value != ""; key == "" {
		w.api.PatchRecord(map[string]string{snapshot.DrainedEntry: value})
	} else if err := w.server.AnnotateDeployment(w.slot(key).name, shards.DrainedAnnotation, value); err != nil {
		w.failf("the Deployment of %s: %v", key, err)
	}
}

func (w *world) checkDrained(key string) {
	for _, o := range w.objects {
		if r := o.current; r != nil && r.label() != "" && (key == "" || r.Key == key) {
			w.failf("%s is on %s after the drain", r.ID, r.label())
		}
	}
	if key != "" {
		return
	}
	if len(w.server.Deployments.List()) > 1 || len(w.server.Services.List()) > 0 {
		w.failf("a Deployment or Service is left after the drain")
	}
	for _, s := range w.shards {
		// By a clock that is most of a grace period ahead, a pod that stops is on a lost node, and is not waited for.
		if w.drainSkew < 5*time.Minute && (s.listed() || s.lease().version != "") {
			w.failf("a pod or Lease of %s is left after the drain", s.key)
		}
	}
}
