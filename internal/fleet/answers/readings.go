package answers

import (
	"time"

	"flux-sharder/internal/handover"
	"flux-sharder/internal/snapshot"
	"flux-sharder/internal/timing"
)

// prove adds to an answer what a reading shows to have ended. before is the last reading of the same
// process, or zero. stopping means that the pod is being deleted, so that it may have had SIGTERM.
//
// The count of busy workers is live. Their ages are refreshed twice a second, and not at all after SIGTERM. So they
// count only if they differ from those in the reading before, which shows that they are from after that was asked.
func prove(a *handover.Answer, before, reading snapshot.Reading, stopping bool) {
	workers := reading.Workers
	refreshed := before.Target == reading.Target && before.Failure == "" && before.Workers.Oldest != workers.Oldest
	switch {
	case workers.Active == 0 && stopping:
		// SIGTERM frees the workers at once, while what Helm began for them runs on.
	case workers.Active == 0:
		a.Quiet = later(a.Quiet, reading.Asked)
	case refreshed:
		a.Quiet = later(a.Quiet, before.Asked.Add(-workers.Oldest))
		if accountedFor(reading, before.Asked) {
			a.Accounted = reading.Asked
			a.Running = nil
			for _, o := range reading.Running {
				a.Running = append(a.Running, o.ID)
			}
		}
	}
}

// accountedFor reports whether the objects that showed an action around a reading held all of its busy workers. A marker
// can outlive its reconcile, so the workers must also be as old as those reconciles. Their ages were taken after since.
func accountedFor(reading snapshot.Reading, since time.Time) bool {
	if len(reading.Running) != reading.Workers.Active || reading.Asked.Sub(since) >= timing.Moment {
		return false
	}
	var oldest, total time.Duration
	for _, o := range reading.Running {
		age := since.Sub(o.Began.Time())
		oldest = max(oldest, age)
		total += age
	}
	// A reconcile may be a moment older than its first condition.
	leeway := reading.Ended.Sub(since) + timing.Moment
	totalLeeway := leeway * time.Duration(len(reading.Running))
	return between(reading.Workers.Oldest, oldest, leeway) && between(reading.Workers.Total, total, totalLeeway)
}

func between(value, least, leeway time.Duration) bool { return value >= least && value <= least+leeway }

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
