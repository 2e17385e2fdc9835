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
	"flux-sharder/internal/timing"
)

// Result is by key, and has the main controller too. A key with no process at work is in none of its maps.
type Result struct {
	Answers map[string]handover.Answer
	// Targets are those that can be asked.
	Targets map[string]snapshot.Target
	// Unreachable holds why a controller has not answered for a while.
	Unreachable map[string]string
	Events      []events.Event
}

// record is what is remembered of the controller with one key.
type record struct {
	// proved holds what its readings have shown to have ended. That stays true, whoever leads now.
	proved handover.Answer
	// last is the latest reading that was taken in.
	last snapshot.Reading
	// silent is since when it has not answered, or zero.
	silent time.Time
}

// Memory is what each controller has said, and for how long one has not.
type Memory struct {
	// Unreachable is the last Result's, or what an earlier process stored.
	Unreachable map[string]string
	records     map[string]record
}

// Listen judges the latest readings, which are by key, and fills in each shard's Answer.
func (m *Memory) Listen(now time.Time, inv *inventory.Inventory, readings map[string]snapshot.Reading) Result {
	r := Result{Answers: map[string]handover.Answer{}, Targets: map[string]snapshot.Target{}, Unreachable: map[string]string{}}
	records := map[string]record{}
	for key, leader := range inv.Leaders() {
		rec := m.records[key]
		answer := rec.proved
		answer.Refusal = m.Unreachable[key]
		target, why := leader.Target()
		if why != "" {
			answer.Refusal = why
		} else {
			r.Targets[key] = target
		}
		if why == "" && readings[key].Target == target {
			answer = rec.hear(now, readings[key], leader.Pod.DeletionTimestamp != nil)
		}
		answer.Started = leader.Started()
		if reason := rec.unreachable(now, answer.Refusal, m.Unreachable[key]); reason != "" {
			r.Unreachable[key] = reason
		}
		r.Answers[key] = answer
		records[key] = rec
		if sh := inv.Shard(key); sh != nil {
			sh.Answer = &answer
			sh.MetricsUnreachable = r.Unreachable[key]
		}
	}
	for _, key := range slices.Sorted(maps.Keys(r.Unreachable)) {
		r.Events = append(r.Events, inv.Say.CannotAsk(inv.DeploymentOf(key), object.Where(key), r.Unreachable[key]))
	}
	m.Unreachable = r.Unreachable
	m.records = records
	return r
}

// hear takes in a reading of the very process that leads now, and returns all that it has said.
func (rec *record) hear(now time.Time, reading snapshot.Reading, stopping bool) handover.Answer {
	if reading.Failure == "" {
		prove(&rec.proved, rec.last, reading, stopping)
		rec.proved.Heard = reading.Ended
		if rec.last.Target != reading.Target || rec.last.Failure != "" || reading.Workers.Finished > rec.last.Workers.Finished {
			rec.proved.Worked = reading.Ended
		}
	}
	rec.last = reading
	answer := rec.proved
	if reading.Failure != "" {
		answer.Refusal = reading.Failure
		return answer
	}
	answer.Fresh = now.Sub(reading.Ended) < timing.Moment
	answer.Workers = reading.Workers
	if reading.Workers.Active == 0 {
		// The count is live, and the ages lag behind it.
		answer.Workers = object.Workers{Queued: reading.Workers.Queued, Finished: reading.Workers.Finished}
	}
	return answer
}

// unreachable returns the reason to report for a controller that has refused for a while, or "".
// The reason that was reported first is kept, as a changed one would be stored and reported again.
func (rec *record) unreachable(now time.Time, refusal, reported string) string {
	if refusal == "" {
		rec.silent = time.Time{}
		return ""
	}
	if rec.silent.IsZero() {
		rec.silent = now
	}
	if reported == "" && now.Sub(rec.silent) >= timing.Lasting {
		return refusal
	}
	return reported
}
