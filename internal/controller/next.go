package controller

import (
	"cmp"
	"time"

	"flux-sharder/internal/handover"
	"flux-sharder/internal/object"
	"flux-sharder/internal/timing"
)

// mostRests is how often an object may come to rest and be reconciled again, before its move gives up on the lock.
const mostRests = 10

// putBack returns an object to the controller that it never left, which is always safe.
func putBack(o *object.Object) write {
	return write{Move: handover.Move{Object: o, To: o.Key, Reason: handover.PutBack}, key: o.Key}
}

// next returns the write that may be made now for a job, if there is one. o is the latest version of its object.
func (m *Mover) next(j *job, o *object.Object, now time.Time) (write, bool) {
	move := j.Move
	move.Object = o
	switch j.Reason {
	case handover.Restore:
		return write{Move: move, key: j.To, proof: handover.ByLock}, true
	case handover.PutBack:
		return putBack(o), true
	}
	var verdict handover.Verdict
	if m.view.Accepts(j.To, now) {
		verdict = m.check(j, move, now)
	}
	switch {
	case !verdict.Movable():
		return putBack(o), o.InTransit && now.Sub(o.InTransitSince()) >= timing.Transit(m.view.Lease)
	case o.InTransit:
		return write{Move: move, key: j.To, proof: verdict.Proof}, true
	case m.putsOff(j, move, now):
		return write{}, false
	case verdict.Proof == handover.ByAnswer:
		return write{Move: move, key: object.TransitKey(o.Key), proof: verdict.Proof}, !j.history().transits.waiting(now)
	default:
		return write{Move: move, key: j.To, proof: verdict.Proof}, true
	}
}

// check asks the guard. It reports a wait, unless that is only a moment.
func (m *Mover) check(j *job, move handover.Move, now time.Time) handover.Verdict {
	o := move.Object
	verdict := m.view.Check(move, now)
	if verdict.State == handover.Settling {
		j.noteRest(o)
	}
	if !verdict.Until.IsZero() && verdict.Until.Before(m.waiting[j]) {
		m.waiting[j] = verdict.Until
	}
	waited := now.Sub(j.since)
	unclearForLong := verdict.Unclear() && waited >= timing.Moment && (now.Sub(o.Changed.Time()) >= timing.Moment || j.NeverRests)
	barredForLong := verdict.State == handover.JustMoved && waited > timing.Transit(m.view.Lease)
	if (verdict.Activity == object.Busy || unclearForLong || barredForLong) && !verdict.Movable() && !o.InTransit {
		m.reportWait(j, o, verdict)
	}
	return verdict
}

// noteRest counts each time that an object is seen to have come to rest.
func (j *job) noteRest(o *object.Object) {
	if past := j.history(); !o.Reported.Time().Equal(past.lastRest) {
		past.lastRest = o.Reported.Time()
		past.rests++
		j.NeverRests = past.rests >= mostRests
	}
}

// putsOff reports whether a move that is safe is better made later. It reports a wait that lasts for more than a Lease.
func (m *Mover) putsOff(j *job, move handover.Move, now time.Time) bool {
	since := now
	if j.past != nil {
		since = cmp.Or(j.past.putOff, now)
	}
	waitsFor := m.view.BetterLater(move, m.find, now, now.Sub(since))
	if waitsFor == "" {
		return false
	}
	j.history().putOff = since
	if now.Sub(since) > m.view.Lease {
		verdict := handover.Verdict{Activity: object.AtRest, State: move.Object.State, WaitsFor: waitsFor}
		m.reportWait(j, move.Object, verdict)
	}
	return true
}

// find is the guard's handover.Finder.
func (m *Mover) find(id object.ID) (*object.Object, bool) {
	return m.store.Get(id), m.jobs[id] != nil
}

// reportWait tells of the first wait of a move, and of no later one.
func (m *Mover) reportWait(j *job, o *object.Object, verdict handover.Verdict) {
	if past := j.history(); !past.reported {
		past.reported = true
		m.reporter.Deferred(j.Move, o, verdict)
	}
}
