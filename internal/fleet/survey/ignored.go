package survey

import (
	"maps"
	"slices"
	"time"

	"flux-sharder/internal/events"
	"flux-sharder/internal/fleet/inventory"
	"flux-sharder/internal/handover"
	"flux-sharder/internal/object"
)

// AwaitsWorker reports whether an object that has been reconciled before has a change on which no worker has begun.
func AwaitsWorker(o *object.Object, verdict handover.Verdict) bool {
	return o.HasWork && !o.Untouched() && !o.Terminating() && !o.InTransit && !verdict.Active()
}

// addTurn notes whether an object holds a worker, or should have been given one.
func (s *surveyor) addTurn(p *place, o *object.Object, verdict handover.Verdict) {
	switch {
	case verdict.Busy():
		p.activity.Holders[s.Group(o)]++
	case AwaitsWorker(o, verdict) && s.ignores(p.answer, o):
		p.activity.Ignored = append(p.activity.Ignored, o)
	}
}

// ignores reports whether an object's controller had a worker to spare, at a time when its cache must have had
// the change. A reconcile can fail before it writes any status, and the object's owner can bring that about.
// So the controller must also have finished none since.
func (s *surveyor) ignores(answer handover.Answer, o *object.Object) bool {
	controller := s.Inventory.ControllerOf(o.Key)
	if controller == nil || answer.Refusal != "" || !answer.Workers.Idles(controller.Workers) {
		return false
	}
	since := slices.MaxFunc([]time.Time{o.Changed.Time(), o.Moved.Time()}, time.Time.Compare)
	return answer.Worked.Before(since) && answer.Heard.Sub(since) >= controller.Timing.DeadAfter()
}

// findStalled reports each controller that ignores a change. It takes two groups to blame the controller, as with downloads.
// It misses a controller that still runs its periodic reconciles. New commits and new objects do not count as changes, so
// only a changed spec or a reconcile request can show that a controller does nothing.
func (s *surveyor) findStalled() {
	for _, key := range slices.Sorted(maps.Keys(s.Activity)) {
		a := s.Activity[key]
		if len(a.Ignored) == 0 || !s.Inventory.AtWork(key) {
			continue
		}
		s.Events = append(s.Events, ReportIgnored(s.Inventory, a.Ignored[0]))
		first := s.Group(a.Ignored[0])
		a.Stalled = slices.ContainsFunc(a.Ignored, func(o *object.Object) bool { return s.Group(o) != first })
	}
}

// ReportIgnored returns the event for a controller that ignores the change of an object.
func ReportIgnored(inv *inventory.Inventory, o *object.Object) events.Event {
	return inv.Say.ChangesIgnored(inv.DeploymentOf(o.Key), object.Where(o.Key), inv.ControllerOf(o.Key).Container, o)
}
