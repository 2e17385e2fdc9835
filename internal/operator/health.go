package operator

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	appsv1 "k8s.io/api/apps/v1"

	"flux-sharder/internal/events"
)

const (
	// blindAfter lets a watch fail while an API server restarts.
	blindAfter = 30 * time.Second
	// stalledAfter is how long the loop may make no decision, and hungAfter how long one step may take before only a restart can help.
	stalledAfter = 2 * requestTimeout
	hungAfter    = 5 * time.Minute
)

// health is what tells that the loop is blind or stuck. It has a lock of its own, as a stuck step may hold any other.
type health struct {
	mu      sync.Mutex
	watches map[string]failure
	// decided is when the last decision was made, or the loop started. stepped is when the last step ended, or the first began.
	decided, stepped time.Time
	main             *appsv1.Deployment
	// alarms are the events that stand.
	alarms []events.Event
}

func (h *health) set(change func()) {
	h.mu.Lock()
	defer h.mu.Unlock()
	change()
}

// watchFailing keeps the first error of a series, as a changed text is reported again.
func (l *Loop) watchFailing(resource string, err error) {
	l.health.set(func() {
		if _, failing := l.health.watches[resource]; err == nil {
			delete(l.health.watches, resource)
		} else if !failing {
			l.health.watches[resource] = failure{err.Error(), l.opts.Clock.Now()}
		}
	})
}

// check raises and ends the alarms. It runs beside the steps.
func (l *Loop) check() {
	h, now, say := &l.health, l.opts.Clock.Now(), l.reporter.say
	h.mu.Lock()
	defer h.mu.Unlock()
	var alarms []events.Event
	for _, resource := range slices.Sorted(maps.Keys(h.watches)) {
		if f := h.watches[resource]; now.Sub(f.at) >= blindAfter {
			alarms = append(alarms, say.OperatorBlind(h.main, resource, f.text))
		}
	}
	stalled := now.Sub(h.decided) >= stalledAfter
	if l.opts.Counter.Checked(len(alarms), stalled); stalled {
		alarms = append(alarms, say.OperatorStalled(h.main, stalledAfter))
	}
	for _, alarm := range alarms {
		if !slices.ContainsFunc(h.alarms, func(told events.Event) bool { return told.Text == alarm.Text }) {
			l.reporter.tell(alarm)
		}
	}
	h.alarms = alarms
}

// Ready says why the Loop cannot do its work. One that has not started has no such reason.
func (l *Loop) Ready() (err error) {
	l.health.set(func() {
		for _, alarm := range l.health.alarms {
			err = errors.Join(err, errors.New(alarm.Message))
		}
	})
	return err
}

// Live fails once a step has outlasted every timeout in it.
func (l *Loop) Live() (err error) {
	l.health.set(func() {
		if last := l.health.stepped; !last.IsZero() && l.opts.Clock.Since(last) >= hungAfter {
			err = fmt.Errorf("no step has ended for %s", hungAfter)
		}
	})
	return err
}
