// Package liveness turns what the shards' Leases show over time into each shard's
// state. It is pure: time is an argument. After the first look at a shard, a clock
// is compared only with itself, so a skewed clock on a node changes nothing.
package liveness

import (
	"cmp"
	"time"

	"flux-sharder/internal/fleet/shards"
	"flux-sharder/internal/snapshot"
	"flux-sharder/internal/timing"
)

// Sign is what one look at the cluster shows of one shard.
type Sign struct {
	Key    string
	Timing timing.Lease
	// Holder and Renewed are from the Lease, and zero without one. The Lease's own
	// duration is left out on purpose: a clean stop sets it to one second.
	Holder  string
	Renewed time.Time
	// Written is when that renewal was made, by the API server's clock if that is known.
	// It is zero if only Renewed is.
	Written time.Time
	// Leaseless marks a pod without leader election, whose sign of life is Ready.
	Leaseless, Ready bool
	// Running means that a pod may have a process, whatever the Lease says: anyone can delete or clear that.
	Running bool
	// Finished is when the last process in the holder's pod ended, by the clock of Renewed and in whole
	// seconds, or zero. BackingOff means that the kubelet waits before it starts another.
	Finished   time.Time
	BackingOff bool
	// Patience is the silence after which the shard is dead even though no other
	// shard is heard, provided that the API server answers. Zero is never.
	Patience time.Duration
}

// run is an unbroken series of signs that the API server works.
type run struct {
	start, last time.Time
	// resumed means that it follows a break. A watch then delivers renewals from before that.
	resumed bool
}

func (r *run) extend(now time.Time, gap time.Duration) {
	if now.Sub(r.last) > gap {
		r.start = now
		r.resumed = r.resumed || !r.last.IsZero()
	}
	r.last = now
}

// witnessed is how much of the time since a moment the run covers, up to its last sign and up to now.
func (r *run) witnessed(since, now time.Time, gap time.Duration) (proven, total time.Duration) {
	if now.Sub(r.last) > gap {
		return 0, 0
	}
	if r.start.After(since) {
		since = r.start
	}
	return r.last.Sub(since), now.Sub(since)
}

// record is what is remembered of one shard.
type record struct {
	// holder and renewed are from the Lease at the last look.
	holder  string
	renewed time.Time
	// first is when the shard was first looked at, and heard when it last showed a sign of life.
	first, heard time.Time
	// lastHolder is the holder that was heard last, and heldSince is when that holder was first heard.
	lastHolder string
	heldSince  time.Time
	// fallen is Dead, Recovering or Flapping from a failure until the probation is served, and otherwise "".
	fallen    shards.Reason
	probation shards.Probation
	// restarts are the times of the recent restarts, whatever caused them.
	restarts []time.Time
	// lastCrash is the last restart that no outage explains.
	lastCrash time.Time
	// repeated means that lastCrash soon followed another, and that the shard has not fallen for that.
	repeated bool
	// alive, crashed and crashedAt are what the latest look has found.
	alive     bool
	crashed   bool
	crashedAt time.Time
	// deceased names the holder of the Lease whose process has ended by its pod's status. The next renewal clears it.
	deceased string
	// finished is the last end of a process that the pod's status has shown, and finishedAtFirst the one at the first look.
	finished, finishedAtFirst time.Time
	// outlived is the end of a process that was known before the last renewal, and so was not the present holder's.
	outlived time.Time
}

// Memory has the shards from one look to the next. Its zero value has seen nothing.
type Memory struct {
	records map[string]*record
	// main is the main controller, which serves only as a witness.
	main record
	// peers is made of the shards' renewals, and api of those and our own probes.
	peers, api run
	restored   map[string]shards.Reason
}

// Restore tells a new Memory the states that an earlier process had reached. A
// probation starts again from the beginning.
func (m *Memory) Restore(states map[string]shards.Reason) { m.restored = states }

// Answered records that the API server has just answered us.
func (m *Memory) Answered(now time.Time, lease timing.Lease) { m.api.extend(now, lease.Fresh()) }

// Outage records that the API server refused a write, as it may refuse the shards' too.
func (m *Memory) Outage() {
	m.peers = run{resumed: true}
	m.api = run{resumed: true}
}

// NeedsProbe reports whether only a request of our own can show that the API server works.
func (m *Memory) NeedsProbe(now time.Time, lease timing.Lease) bool {
	return now.Sub(m.api.last) > lease.Retry*3/2
}

// Observe takes one look at all shards, and returns a Health for each Sign.
func (m *Memory) Observe(now time.Time, signs []Sign) []shards.Health {
	known := m.records
	m.records = make(map[string]*record, len(signs))
	for _, s := range signs {
		rec := known[s.Key]
		if rec == nil {
			rec = m.meet(now, s)
		}
		m.records[s.Key] = rec
		m.listen(now, s, rec)
	}
	m.restored = nil
	statuses := make([]shards.Health, len(signs))
	for i, s := range signs {
		statuses[i] = m.records[s.Key].look(now, s)
	}
	// A shard is judged against the others, so all are looked at first.
	for i, s := range signs {
		statuses[i] = m.judge(now, s, statuses[i])
	}
	return statuses
}

func held(holder string) bool { return holder != "" && holder != snapshot.FenceHolder }

// firstHeard returns when a controller that we have only just met was heard, or zero if that was not lately.
// This is the one place that trusts another clock. A command that looks once has nothing else to go by.
func firstHeard(now time.Time, s Sign) time.Time {
	age := now.Sub(cmp.Or(s.Written, s.Renewed))
	if !held(s.Holder) || age.Abs() >= s.Timing.Fresh() {
		return time.Time{}
	}
	return now.Add(-max(age, 0))
}

// newRecord starts the record of a controller that we have only just met.
func newRecord(now time.Time, s Sign) *record {
	rec := &record{holder: s.Holder, renewed: s.Renewed, first: now, heard: firstHeard(now, s), finishedAtFirst: s.Finished}
	if !rec.heard.IsZero() {
		rec.lastHolder = s.Holder
		rec.heldSince = rec.heard
	}
	return rec
}

// meet starts a shard's record from what its Lease shows, and what an earlier process has stored.
func (m *Memory) meet(now time.Time, s Sign) *record {
	rec := newRecord(now, s)
	switch state := m.restored[s.Key]; {
	case s.Holder == snapshot.FenceHolder:
		rec.fall(now, shards.ReasonDead)
	case state == shards.ReasonFlapping, state != "" && rec.heard.IsZero():
		rec.fall(now, state)
	case state != "":
		rec.fall(now, shards.ReasonRecovering)
	}
	return rec
}

// renewedIn reports whether a sign shows a renewal that the last one did not.
func (rec *record) renewedIn(s Sign) bool {
	return held(s.Holder) && (s.Holder != rec.holder || !s.Renewed.Equal(rec.renewed))
}

func (m *Memory) listen(now time.Time, s Sign, rec *record) {
	rec.crashed = false
	rec.crashedAt = time.Time{}
	switch {
	case s.Leaseless && s.Ready:
		// Readiness stays as it is during an outage, so it is no witness for others.
		rec.hear(now, s)
	case !s.Leaseless && rec.renewedIn(s):
		m.noteRestart(now, s, rec)
		m.peers.extend(now, s.Timing.Fresh())
		m.api.extend(now, s.Timing.Fresh())
		rec.hear(now, s)
	}
	rec.holder = s.Holder
	rec.renewed = s.Renewed
	// No end shows while nobody holds the Lease, and the same one shows again afterwards.
	rec.finished = cmp.Or(s.Finished, rec.finished)
}

// hear records a sign of life, which refutes every death that was known before it.
func (rec *record) hear(now time.Time, s Sign) {
	if s.Holder != rec.lastHolder || now.Sub(rec.heard) > s.Timing.Duration {
		rec.lastHolder = s.Holder
		rec.heldSince = now
	}
	rec.heard = now
	rec.deceased = ""
	rec.outlived = rec.finished
	if rec.fallen == shards.ReasonDead {
		rec.fallen = shards.ReasonRecovering
	}
}

func (rec *record) fall(now time.Time, to shards.Reason) {
	rec.fallen = to
	rec.probation.Fail(now)
	rec.repeated = false
}

// judge completes what a look has found of a shard, and lets the shard fall if it has failed.
func (m *Memory) judge(now time.Time, s Sign, status shards.Health) shards.Health {
	rec := m.records[s.Key]
	switch {
	case rec.fallen == shards.ReasonDead:
	case !status.Alive && (m.crashLoops(now, s, rec) || m.dead(now, s, rec.first, rec.silentSince())):
		rec.crashed = rec.crashed || rec.deceased == ""
		rec.fall(now, shards.ReasonDead)
		if rec.heard.IsZero() && rec.probation.Failures == 1 {
			// A slow first start is no failure.
			rec.probation = shards.Probation{}
		}
	case m.flaps(now, s, rec):
		rec.fall(now, shards.ReasonFlapping)
	}
	status.Liveness = rec.state(s, status)
	status.JustCrashed = rec.crashed
	status.CrashedAt = rec.crashedAt
	if status.Alive && rec.fallen != "" {
		status.ProbationEnds = rec.heldSince.Add(rec.probation.Length(s.Timing.Probation()))
	}
	return status
}

// silentSince returns when we last heard the shard, or began to listen.
func (rec *record) silentSince() time.Time {
	if rec.heard.Before(rec.first) {
		return rec.first
	}
	return rec.heard
}

// look says what runs in a shard now.
func (rec *record) look(now time.Time, s Sign) shards.Health {
	status := shards.Health{First: rec.first, Heard: rec.heard}
	expired := now.Sub(rec.silentSince()) >= s.Timing.Duration
	switch {
	case s.Leaseless:
		status.Alive = s.Ready
		status.Down = !s.Ready && expired
	case rec.holderEnded(now, s):
		status.Vacant = true
		status.Down = true
		// A holder that cannot renew, as in an outage, exits by itself, and long after its last renewal.
		if rec.deceased != s.Holder && s.Finished.Sub(s.Renewed) < s.Timing.Fresh() {
			rec.deceased = s.Holder
			rec.crashed = true
			rec.crashedAt = s.Finished
		}
	default:
		status.Alive = held(s.Holder) && now.Sub(rec.heard) <= s.Timing.Fresh()
		status.Down = s.Holder == snapshot.FenceHolder || s.Holder == "" && !s.Running || expired
	}
	if status.Alive {
		status.Held = rec.heard.Sub(rec.heldSince)
	}
	rec.alive = status.Alive
	return status
}

// holderEnded reports whether the process whose end the pod's status shows is the holder of the Lease.
// The end and the renewal are dated by one clock, but that may have been set back between them.
func (rec *record) holderEnded(now time.Time, s Sign) bool {
	silence := now.Sub(cmp.Or(rec.heard, rec.first))
	renewalMissed := silence > s.Timing.Retry+s.Timing.Retry/5
	switch {
	case !held(s.Holder) || s.Finished.IsZero():
		return false
	case s.Finished.Before(s.Renewed.Truncate(time.Second)):
		// An earlier process ended.
		return false
	case s.Finished.Equal(rec.outlived):
		// The Lease has been renewed since we learned of this end.
		return false
	case s.Finished.After(s.Renewed.Add(silence)):
		// The node's clock has yet to reach this end, so it has been set back.
		return false
	case s.Finished.Before(s.Renewed):
		// The end and the renewal fall within one second, in an order that is not known.
		return renewalMissed
	case s.Finished.Equal(rec.finishedAtFirst):
		// Renewals may have followed this end before we began to listen.
		return renewalMissed || s.BackingOff
	default:
		return true
	}
}

func (rec *record) state(s Sign, status shards.Health) shards.Reason {
	if status.Alive && rec.fallen != "" && status.Held >= rec.probation.Length(s.Timing.Probation()) {
		rec.fallen = ""
	}
	switch {
	case rec.fallen != "":
		return rec.fallen
	case status.Alive:
		return shards.ReasonLive
	case rec.heard.IsZero() && !held(s.Holder):
		return shards.ReasonStarting
	default:
		return shards.ReasonSilent
	}
}

// dead reports whether a shard that has been silent since a moment could have renewed its Lease all along.
func (m *Memory) dead(now time.Time, s Sign, first, since time.Time) bool {
	if s.Leaseless {
		return now.Sub(since) >= s.Timing.DeadAfter()
	}
	if s.Holder == snapshot.FenceHolder {
		return true
	}
	// An outage makes every shard exit, and the kubelet then restarts each after a
	// delay that has grown with the outage, up to five minutes.
	var restart time.Duration
	if !since.Equal(first) {
		restart = min(max(m.api.start.Sub(since), 0), s.Timing.LongestBackoff())
	}
	proven, total := m.peers.witnessed(since, now, s.Timing.Fresh())
	if proven >= s.Timing.Duration && total >= s.Timing.DeadAfter()+restart {
		return true
	}
	proven, total = m.api.witnessed(since, now, s.Timing.Fresh())
	return s.Patience > 0 && proven >= s.Timing.Duration && total >= max(s.Patience, s.Timing.DeadAfter())
}
