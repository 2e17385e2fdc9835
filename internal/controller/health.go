package controller

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/utils/clock"

	"flux-sharder/internal/events"
	"flux-sharder/internal/fleet"
	"flux-sharder/internal/timing"
)

// stalledAfter is how long a Reconciler may make no decision. It allows for one reconcile whose requests time out.
const stalledAfter = 2 * timing.Request

// health tells that a Reconciler is blind or stuck. It has a lock of its own, as a stuck reconcile may hold any other.
type health struct {
	clock    clock.PassiveClock
	reporter *reporter

	mu sync.Mutex
	// watches holds the first failure of each that fails, by resource.
	watches map[string]watchFailure
	// decided is when the last decision was made, or the Reconciler began to run.
	// reconciled is when the last reconcile ended, or the first could begin.
	decided, reconciled time.Time
	main                *appsv1.Deployment
	// alarms are the events that stand.
	alarms []events.Event
}

type watchFailure struct {
	message string
	since   time.Time
}

func newHealth(clk clock.PassiveClock, reporter *reporter) *health {
	return &health{clock: clk, reporter: reporter, watches: map[string]watchFailure{}}
}

func (h *health) begin() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.decided = h.clock.Now()
}

func (h *health) noteDecided(d *fleet.Decision) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.decided = d.Now
	h.main = cmp.Or(d.Inventory.MainDeployment(), h.main)
}

func (h *health) noteReconciled() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.reconciled = h.clock.Now()
}

// noteWatch keeps the first error of a series, as a changed text would be reported again. A nil error ends the series.
// The API server checks permissions only when a watch starts, so a deleted role can take five to ten minutes to show.
func (h *health) noteWatch(resource string, err error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if err == nil {
		delete(h.watches, resource)
	} else if _, failing := h.watches[resource]; !failing {
		h.watches[resource] = watchFailure{message: err.Error(), since: h.clock.Now()}
	}
}

func (h *health) watchFails() bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return len(h.watches) > 0
}

// check raises and ends the alarms. It runs beside the reconciles.
func (h *health) check() {
	h.mu.Lock()
	defer h.mu.Unlock()
	now := h.clock.Now()
	var alarms []events.Event
	for _, resource := range slices.Sorted(maps.Keys(h.watches)) {
		// A watch may fail for a while as an API server restarts.
		if failure := h.watches[resource]; now.Sub(failure.since) >= timing.Lasting {
			alarms = append(alarms, h.reporter.say.OperatorBlind(h.main, resource, failure.message))
		}
	}
	stalled := now.Sub(h.decided) >= stalledAfter
	h.reporter.Counter.Checked(len(alarms), stalled)
	if stalled {
		alarms = append(alarms, h.reporter.say.OperatorStalled(h.main, stalledAfter))
	}
	for _, alarm := range alarms {
		if !slices.ContainsFunc(h.alarms, func(told events.Event) bool { return told.Text == alarm.Text }) {
			h.reporter.tell(alarm)
		}
	}
	h.alarms = alarms
}

func (h *health) standingAlarms() []events.Event {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.Clone(h.alarms)
}

// Ready says why the Reconciler cannot do its work. One that has not started has no such reason.
func (r *Reconciler) Ready() error {
	var reasons []error
	for _, alarm := range r.health.standingAlarms() {
		reasons = append(reasons, errors.New(alarm.Message))
	}
	return errors.Join(reasons...)
}

// Live fails once a reconcile has outlasted every timeout in it.
func (r *Reconciler) Live() error {
	h := r.health
	h.mu.Lock()
	defer h.mu.Unlock()
	if !h.reconciled.IsZero() && h.clock.Since(h.reconciled) >= timing.Hung {
		return fmt.Errorf("no step has ended for %s", timing.Hung)
	}
	return nil
}
