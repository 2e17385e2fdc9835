package controller

import (
	"context"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"flux-sharder/internal/handover"
	"flux-sharder/internal/object"
	"flux-sharder/internal/timing"
)

// This file has the one write of a key, and what follows from its result.

// How often a write over one version may be rejected, before that is no longer taken for a race or for an overload.
const (
	mostConflicts = 10
	mostOverloads = 2
)

// write is one change of the label, over the very version that was judged. The key is a transit key unless it is the Move's.
type write struct {
	handover.Move
	key   string
	proof handover.Proof
}

// attempt judges the latest version of a job's object and, if it may move, writes over that very version.
// It reports whether it has begun a write.
func (m *Mover) attempt(j *job) bool {
	id := j.Object.ID
	if m.jobs[id] != j {
		return false
	}
	o := m.store.Get(id)
	if j.outdatedBy(o) {
		delete(m.jobs, id)
		return false
	}
	now := m.clock.Now()
	// An object in transit has no controller, so a newer version of it is tried at once.
	if past := j.past; past != nil && past.retries.waiting(now) && (!o.InTransit || past.rejectedVersion == o.ResourceVersion) {
		m.waiting[j] = past.retries.until
		return false
	}
	m.waiting[j] = now.Add(timing.Recheck)
	w, ready := m.next(j, o, now)
	if !ready {
		return false
	}
	delete(m.waiting, j)
	f := m.lanes.takeOff(j)
	m.spawn(func(ctx context.Context) {
		version, err := m.send(ctx, w)
		if err != nil && ctx.Err() != nil {
			// The process is ending. The write's place stays taken, so that no further one starts.
			return
		}
		m.update(func() {
			m.lanes.land(f)
			m.conclude(j, w, version, err)
			m.queue.Done(j)
		})
	})
	return true
}

// outdatedBy reports whether the latest version of a job's object, which may be nil, is no longer one to move so.
func (j *job) outdatedBy(o *object.Object) bool {
	const mostRestores = 3
	switch {
	case o == nil || !o.SamePlacement(j.Object):
		return true
	case j.Reason == handover.PutBack:
		return !o.InTransit
	case j.Reason == handover.Restore:
		// A key is better not put back once the controller of the other key has begun an action of its own.
		anotherAction := o.Action != "" && (o.Reconciling != j.Object.Reconciling || o.Action != j.Object.Action)
		return anotherAction || j.history().retries.failures() >= mostRestores
	default:
		return false
	}
}

// PutBack returns one object that is in transit, for a process that is about to end. A failure is not retried.
func (m *Mover) PutBack(ctx context.Context, o *object.Object) {
	w := putBack(o)
	if _, err := m.send(ctx, w); err == nil {
		m.reporter.Moved(w.Move, o, w.proof)
	}
}

// send makes every write of a key, and returns the new resourceVersion.
func (m *Mover) send(ctx context.Context, w write) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, timing.KeyWrite)
	defer cancel()
	return m.api.WriteKey(ctx, w.Object.ID, w.Object.ResourceVersion, w.key)
}

func (m *Mover) conclude(j *job, w write, version string, err error) {
	o := w.Object
	now := m.clock.Now()
	if err != nil {
		m.retry(j, o, err, now)
		return
	}
	m.lanes.succeeded()
	m.store.Relabelled(o, w.key, version, now)
	switch {
	case w.key != w.To:
		// It has no controller now, so its second write waits behind no bulk work.
		j.lane = urgent
		m.waiting[j] = now
		return
	case w.Reason != j.Reason:
		// It was put back for want of an answer.
		j.lane = m.laneOf(j.Move)
		j.history().transits.fail(now, timing.Transit(m.view.Lease), timing.Cooldown)
		m.waiting[j] = now
	case m.jobs[o.ID] == j:
		delete(m.jobs, o.ID)
	}
	m.reporter.Moved(w.Move, o, w.proof)
}

// retry sets when to try again after a write over o that did not succeed. A webhook can deny with any
// code. But an overloaded server says when to come back, and a real conflict is followed by a newer version.
func (m *Mover) retry(j *job, o *object.Object, err error, now time.Time) {
	past := j.history()
	if past.rejectedVersion != o.ResourceVersion {
		past.rejectedVersion = o.ResourceVersion
		past.rejections = 0
	}
	past.rejections++
	seconds, saysWhen := apierrors.SuggestsClientDelay(err)
	switch {
	case (apierrors.IsConflict(err) || apierrors.IsNotFound(err)) && past.rejections <= mostConflicts:
		m.waiting[j] = now.Add(timing.Recheck)
	case apierrors.IsTooManyRequests(err) && (saysWhen || past.rejections <= mostOverloads) && !deniedByWebhook(err):
		m.lanes.overloaded(time.Duration(seconds) * time.Second)
		m.enqueue(j)
	default:
		past.retries.fail(now, timing.Step, timing.MoveRetry)
		m.waiting[j] = past.retries.until
		// One that keeps failing must not take up the places that new objects need.
		if j.lane == urgent && j.Reason != handover.Restore && !o.InTransit {
			j.lane = bulk
		}
		m.reporter.Failed(j.Move, err, past.retries.failures())
	}
}
