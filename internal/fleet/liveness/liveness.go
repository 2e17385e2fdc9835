// Package liveness turns what the shards' Leases show over time into each shard's
// state. It is pure: time is an argument. After the first look at a shard, a clock
// is compared only with itself, so a skewed clock on a node changes nothing.
package liveness

import (
	"cmp"
	"time"

	"flux-sharder/internal/clone"
	"flux-sharder/internal/snapshot"
)

// Every period in this package derives from a shard's Timing. The figures in comments are for the defaults.

// fresh is how long one renewal counts as a sign of life: 15 s.
func fresh(t clone.Timing) time.Duration { return 3 * t.Retry }

// probation is how long a shard must stay alive after its nth fall: a minute,
// doubled with each further fall up to 32.
func probation(t clone.Timing, falls int) time.Duration { return 12 * t.Retry << min(falls-1, 5) }

// Sign is what one look at the cluster shows of one shard.
type Sign struct {
	Key string
	clone.Timing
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

// State is how alive a shard is.
type State string

// The states of a shard.
const (
	Starting   State = "Starting" // not heard yet
	Live       State = "Live"
	Silent     State = "Silent" // not heard lately, which may be anyone's fault
	Dead       State = "Dead"
	Recovering State = "Recovering" // alive again, and not for long enough
	Flapping   State = "Flapping"   // restarts again and again, too quickly to be found dead
)

// Status is what is known of a shard.
type Status struct {
	State State
	// Alive means that it holds its Lease now, whatever its past.
	Alive bool
	// Down means that no process can be running objects under its Lease.
	Down bool
	// First is when it was first looked at, and Heard its last sign of life, or zero.
	First, Heard time.Time
	// Held is for how long the present holder is known to have kept the Lease.
	Held time.Duration
	// heldSince is when that holder was first seen.
	heldSince time.Time
	// Cleared is when its probation ends if it stays alive, or zero.
	Cleared time.Time
	// Crashed is set on the one look that finds it dead or restarted, and CrashedAt is when, by its node's clock, if that is known.
	Crashed   bool
	CrashedAt time.Time
	// Vacant means that the holder of its Lease is proven dead.
	Vacant bool
	// Downloaded means that the process which holds the Lease has been seen to get an artifact.
	Downloaded bool
	// Fetch is whether it can download artifacts, and Fault why not. Failing is since when its downloads have, or zero.
	Fetch   Fetch
	Fault   Fault
	Failing time.Time
}

// run is an unbroken series of signs that the API server works.
type run struct {
	start, last time.Time
	// resumed means that it follows a break. A watch then delivers renewals from before that.
	resumed bool
}

func (r *run) extend(now time.Time, gap time.Duration) {
	if now.Sub(r.last) > gap {
		r.start, r.resumed = now, r.resumed || !r.last.IsZero()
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

type record struct {
	holder       string
	renewed      time.Time
	first, heard time.Time
	// lastHolder is the last one heard, and heldSince when it was first.
	lastHolder string
	heldSince  time.Time
	// fallen is Dead, Recovering or Flapping, until the probation is served.
	fallen   State
	falls    int
	lastFall time.Time
	// restarts are the recent ones, whatever caused them.
	restarts []time.Time
	// lastCrash is the last restart that no outage explains.
	lastCrash time.Time
	// repeated means that lastCrash soon followed another, and that the shard has not fallen for that.
	repeated bool
	// alive, crashed and crashedAt are what the latest look has found.
	alive     bool
	crashed   bool
	crashedAt time.Time
	// deceased is the last holder that its pod's status showed to have crashed, until another is heard.
	deceased string
	// finished is the last end of a process that the pod's status has shown, and finishedAtFirst the one at the first look.
	finished, finishedAtFirst time.Time
	// outlived is an end that was known before a renewal was heard, and so is not the holder's.
	outlived time.Time
}

// Tracker remembers the shards from one look to the next. Its zero value has seen nothing.
type Tracker struct {
	shards map[string]*record
	// main is the main controller, which serves only as a witness.
	main record
	// peers is made of the shards' renewals, and api of those and our own probes.
	peers, api run
	restored   map[string]State
}

// Restore tells a new Tracker the states that an earlier process had reached. A
// probation starts again from the beginning.
func (t *Tracker) Restore(states map[string]State) { t.restored = states }

// Answered records that the API server has just answered us.
func (t *Tracker) Answered(now time.Time, timing clone.Timing) { t.api.extend(now, fresh(timing)) }

// Outage records that the API server refused a write, as it may refuse the shards' too.
func (t *Tracker) Outage() { t.peers, t.api = run{resumed: true}, run{resumed: true} }

// NeedsProbe reports whether only a request of our own can show that the API server works.
func (t *Tracker) NeedsProbe(now time.Time, timing clone.Timing) bool {
	return now.Sub(t.api.last) > timing.Retry*3/2
}

// Observe takes one look at all shards, and returns a Status for each Sign.
func (t *Tracker) Observe(now time.Time, signs []Sign) []Status {
	known := t.shards
	t.shards = make(map[string]*record, len(signs))
	for _, s := range signs {
		rec := known[s.Key]
		if rec == nil {
			rec = t.meet(now, s)
		}
		t.shards[s.Key] = rec
		t.listen(now, s, rec)
	}
	t.restored = nil
	statuses := make([]Status, len(signs))
	for i, s := range signs {
		statuses[i] = t.shards[s.Key].look(now, s)
	}
	// A shard is judged against the others, so all are looked at first.
	for i, s := range signs {
		statuses[i] = t.judge(now, s, statuses[i])
	}
	return statuses
}

func held(holder string) bool { return holder != "" && holder != snapshot.FenceHolder }

// firstHeard returns when a controller that we have only just met was heard, or zero if that was not lately.
// This is the one place that trusts another clock. A command that looks once has nothing else to go by.
func firstHeard(now time.Time, s Sign) time.Time {
	age := now.Sub(cmp.Or(s.Written, s.Renewed))
	if !held(s.Holder) || age.Abs() >= fresh(s.Timing) {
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
func (t *Tracker) meet(now time.Time, s Sign) *record {
	rec := newRecord(now, s)
	switch state := t.restored[s.Key]; {
	case s.Holder == snapshot.FenceHolder:
		rec.fall(now, Dead)
	case state == Flapping, state != "" && rec.heard.IsZero():
		rec.fall(now, state)
	case state != "":
		rec.fall(now, Recovering)
	}
	return rec
}

// renewedIn reports whether a sign shows a renewal that the last one did not.
func (rec *record) renewedIn(s Sign) bool {
	return held(s.Holder) && (s.Holder != rec.holder || !s.Renewed.Equal(rec.renewed))
}

func (t *Tracker) listen(now time.Time, s Sign, rec *record) {
	rec.crashed = false
	rec.crashedAt = time.Time{}
	switch {
	case s.Leaseless && s.Ready:
		// Readiness stays as it is during an outage, so it is no witness for others.
		rec.hear(now, s)
	case !s.Leaseless && rec.renewedIn(s):
		t.noteRestart(now, s, rec)
		t.peers.extend(now, fresh(s.Timing))
		t.api.extend(now, fresh(s.Timing))
		rec.hear(now, s)
	}
	rec.holder = s.Holder
	rec.renewed = s.Renewed
	// No end shows while nobody holds the Lease, and the same one shows again afterwards.
	rec.finished = cmp.Or(s.Finished, rec.finished)
}

// hear records a sign of life, which refutes every death that was known before it.
func (rec *record) hear(now time.Time, s Sign) {
	if s.Holder != rec.lastHolder || now.Sub(rec.heard) > s.Duration {
		rec.lastHolder = s.Holder
		rec.heldSince = now
	}
	rec.heard = now
	rec.deceased = ""
	rec.outlived = rec.finished
	if rec.fallen == Dead {
		rec.fallen = Recovering
	}
}

func (rec *record) fall(now time.Time, to State) {
	const forgiven = 2 * time.Hour
	if now.Sub(rec.lastFall) > forgiven {
		rec.falls = 0
	}
	rec.fallen = to
	rec.falls++
	rec.lastFall = now
	rec.repeated = false
}

// judge completes what a look has found of a shard, and lets the shard fall if it has failed.
func (t *Tracker) judge(now time.Time, s Sign, status Status) Status {
	rec := t.shards[s.Key]
	switch {
	case rec.fallen == Dead:
	case !status.Alive && (t.crashLoops(now, s, rec) || t.dead(now, s, rec.first, rec.silentSince())):
		rec.crashed = rec.crashed || rec.deceased == ""
		rec.fall(now, Dead)
		if rec.heard.IsZero() && rec.falls == 1 {
			rec.falls = 0 // a slow first start is no fall
		}
	case t.flaps(now, s, rec):
		rec.fall(now, Flapping)
	}
	status.State = rec.state(s, status)
	status.Crashed = rec.crashed
	status.CrashedAt = rec.crashedAt
	if status.Alive && rec.fallen != "" {
		status.Cleared = rec.heldSince.Add(probation(s.Timing, rec.falls))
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
func (rec *record) look(now time.Time, s Sign) Status {
	status := Status{First: rec.first, Heard: rec.heard}
	expired := now.Sub(rec.silentSince()) >= s.Duration
	switch {
	case s.Leaseless:
		status.Alive = s.Ready
		status.Down = !s.Ready && expired
	case rec.holderEnded(now, s):
		status.Vacant = true
		status.Down = true
		// A holder that cannot renew, as in an outage, exits by itself, and long after its last renewal.
		if rec.deceased != s.Holder && s.Finished.Sub(s.Renewed) < fresh(s.Timing) {
			rec.deceased = s.Holder
			rec.crashed = true
			rec.crashedAt = s.Finished
		}
	default:
		status.Alive = held(s.Holder) && now.Sub(rec.heard) <= fresh(s.Timing)
		status.Down = s.Holder == snapshot.FenceHolder || s.Holder == "" && !s.Running || expired
	}
	if status.Alive {
		status.Held = rec.heard.Sub(rec.heldSince)
		status.heldSince = rec.heldSince
	}
	rec.alive = status.Alive
	return status
}

// holderEnded reports whether the process whose end the pod's status shows is the holder of the Lease.
// The end and the renewal are dated by one clock, but that may have been set back between them.
func (rec *record) holderEnded(now time.Time, s Sign) bool {
	silence := now.Sub(cmp.Or(rec.heard, rec.first))
	renewalMissed := silence > s.Retry+s.Retry/5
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

func (rec *record) state(s Sign, status Status) State {
	if status.Alive && rec.fallen != "" && (rec.falls == 0 || status.Held >= probation(s.Timing, rec.falls)) {
		rec.fallen = ""
	}
	switch {
	case rec.fallen != "":
		return rec.fallen
	case status.Alive:
		return Live
	case rec.heard.IsZero() && !held(s.Holder):
		return Starting
	default:
		return Silent
	}
}

// dead reports whether a shard that has been silent since a moment could have renewed its Lease all along.
func (t *Tracker) dead(now time.Time, s Sign, first, since time.Time) bool {
	if s.Leaseless {
		return now.Sub(since) >= s.DeadAfter()
	}
	if s.Holder == snapshot.FenceHolder {
		return true
	}
	// An outage makes every shard exit, and the kubelet then restarts each after a
	// delay that has grown with the outage, up to five minutes.
	var restart time.Duration
	if !since.Equal(first) {
		restart = min(max(t.api.start.Sub(since), 0), 60*s.Retry)
	}
	if proven, total := t.peers.witnessed(since, now, fresh(s.Timing)); proven >= s.Duration && total >= s.DeadAfter()+restart {
		return true
	}
	proven, total := t.api.witnessed(since, now, fresh(s.Timing))
	return s.Patience > 0 && proven >= s.Duration && total >= max(s.Patience, s.DeadAfter())
}
