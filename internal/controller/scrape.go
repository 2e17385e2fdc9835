package controller

import (
	"context"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"k8s.io/client-go/util/workqueue"

	"flux-sharder/internal/fleet"
	"flux-sharder/internal/object"
	"flux-sharder/internal/snapshot"
	"flux-sharder/internal/timing"
)

// scrape reads the controllers' metrics beside the reconciles, one reading at a time for each. A later snapshot has the results.
func (r *Reconciler) scrape(d *fleet.Decision) {
	in := &r.inbox
	in.mu.Lock()
	defer in.mu.Unlock()
	targets := d.Answers.Targets
	maps.DeleteFunc(in.found.Readings, func(key string, last snapshot.Reading) bool { return last.Target != targets[key] })
	for _, key := range slices.Sorted(maps.Keys(targets)) {
		last := in.found.Readings[key]
		if in.scraping[key] || d.Now.Sub(last.Ended) < pauseAfter(last, d, key) {
			continue
		}
		var running []*object.Object
		if d.Placement.Departures[key].NeedAnswer {
			// An object with no key may be running on another Flux, and then accounts for none of these workers.
			running = slices.DeleteFunc(slices.Clone(d.Survey.On(key).Running), d.Placement.Scope.OfOtherInstall)
		}
		in.scraping[key] = true
		r.spawn(func(ctx context.Context) {
			reading := r.read(ctx, targets[key], running)
			in.mu.Lock()
			defer in.mu.Unlock()
			in.found.Readings[key] = reading
			in.scraping[key] = false
		})
	}
}

// pauseAfter returns how long to wait after a reading of the controller with a key.
func pauseAfter(last snapshot.Reading, d *fleet.Decision, key string) time.Duration {
	// This is short enough for a reading in each periodic reconcile.
	const soon = timing.Step / 2
	wanted := d.WantsMetrics[key]
	switch {
	case last.Failure != "" && (wanted || d.Answers.Unreachable[key] == ""):
		return timing.QuickRequest
	case !wanted:
		return timing.Refresh
	case d.Placement.Departures[key].NeedProof:
		return soon
	default:
		// A controller with thousands of objects serves megabytes, and must not spend its time on that while no proof waits.
		return max(soon, 4*last.Ended.Sub(last.Asked))
	}
}

// read makes one reading. running are the objects that showed an action before it, and that may account for its workers.
func (r *Reconciler) read(ctx context.Context, target snapshot.Target, running []*object.Object) snapshot.Reading {
	reading := snapshot.Reading{Target: target, Asked: r.opts.Clock.Now()}
	workers, err := r.opts.API.Ask(ctx, target)
	reading.Ended = r.opts.Clock.Now()
	if err != nil {
		reading.Failure = err.Error()
		return reading
	}
	reading.Workers = workers
	if len(running) == workers.Active && r.stillRunning(ctx, running) {
		reading.Running = running
	}
	return reading
}

// stillRunning reports whether each object still shows the same action. It asks the API server, as our own watch may lag.
func (r *Reconciler) stillRunning(ctx context.Context, running []*object.Object) bool {
	ctx, cancel := context.WithTimeout(ctx, timing.QuickRequest)
	defer cancel()
	var changed atomic.Bool
	r.inParallel(running, func(before *object.Object) {
		after, err := r.opts.API.GetObject(ctx, before.ID)
		if err != nil || after == nil || !after.SameAction(before) {
			changed.Store(true)
		}
	})
	return !changed.Load()
}

// inParallel calls do for each object, a few at once, and waits for them all.
func (r *Reconciler) inParallel(objects []*object.Object, do func(*object.Object)) {
	workqueue.ParallelizeUntil(context.Background(), max(r.opts.Parallel, 1), len(objects), func(i int) { do(objects[i]) })
}
