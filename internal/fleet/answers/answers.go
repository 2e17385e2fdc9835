// Package answers turns readings of the controllers' metrics into what each is known to have said.
package answers

import (
	"maps"
	"slices"
	"time"

	"flux-sharder/internal/events"
	"flux-sharder/internal/fleet/inventory"
	"flux-sharder/internal/handover"
	"flux-sharder/internal/object"
	"flux-sharder/internal/snapshot"
)

const (
	// margin allows for the gauge of the oldest reconcile, which is refreshed twice a second,
	// and for the controller's cache, which may begin a reconcile of what has just left it.
	margin = 1500 * time.Millisecond
	// freshFor is how long a reading counts as how things are now.
	freshFor = 3 * time.Second
	// reportAfter keeps a controller that is starting from being reported.
	reportAfter = 30 * time.Second
)

// Result is by key, where "" is the main controller. A key with no process at work is in none of its maps.
type Result struct {
	Answers map[string]handover.Answer
	// Targets are those that can be asked.
	Targets map[string]snapshot.Target
	// Unasked holds why a controller has not answered for a while.
	Unasked map[string]string
	Events  []events.Event
}

// Listener remembers what each controller has said, and for how long one has not.
type Listener struct {
	// Unasked is the last Result's, or what an earlier process stored.
	Unasked map[string]string
	quiet   map[string]time.Time
	silent  map[string]time.Time
}

// Listen judges the latest readings, which are by key.
func (l *Listener) Listen(now time.Time, inv *inventory.Inventory, readings map[string]snapshot.Reading) Result {
	r := Result{Answers: map[string]handover.Answer{}, Targets: map[string]snapshot.Target{}, Unasked: map[string]string{}}
	quiet, silent := map[string]time.Time{}, map[string]time.Time{}
	for key, leader := range inv.Leaders() {
		// What was said of past reconciles stays true, whoever leads now.
		a := handover.Answer{Quiet: l.quiet[key], Started: leader.Started(), Refusal: l.Unasked[key]}
		if target, why := leader.Target(); why != "" {
			a.Refusal = why
		} else if r.Targets[key] = target; readings[key].Target == target {
			hear(now, &a, readings[key])
		}
		if r.Answers[key], quiet[key] = a, a.Quiet; a.Refusal == "" {
			continue
		}
		if silent[key] = l.silent[key]; silent[key].IsZero() {
			silent[key] = now
		}
		// The first reason is kept, as a changed one would be stored and reported again.
		if why := l.Unasked[key]; why != "" {
			r.Unasked[key] = why
		} else if now.Sub(silent[key]) >= reportAfter {
			r.Unasked[key] = a.Refusal
		}
	}
	for _, key := range slices.Sorted(maps.Keys(r.Unasked)) {
		r.Events = append(r.Events, inv.Say.CannotAsk(inv.DeploymentOf(key), object.Where(key), r.Unasked[key]))
	}
	l.Unasked, l.quiet, l.silent = r.Unasked, quiet, silent
	return r
}

// hear takes in a reading of the very process that leads now. Its gauges were read after it was asked.
func hear(now time.Time, a *handover.Answer, reading snapshot.Reading) {
	if a.Refusal = reading.Failure; a.Refusal != "" {
		return
	}
	w := reading.Workers
	if w.Active == 0 {
		w.Oldest, w.Total = 0, 0 // the count is live, and the ages lag
	}
	a.Fresh, a.Workers = now.Sub(reading.Ended) < freshFor, w
	// A worker that has no age yet has only just begun, or else the gauge has stopped.
	if quiet := reading.Asked.Add(-w.Oldest - margin); quiet.After(a.Quiet) && (w.Active == 0 || w.Oldest > 0) {
		a.Quiet = quiet
	}
}
