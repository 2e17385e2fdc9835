// Package liveness turns what the shards' Leases show over time into each shard's
// state. It is pure: time is an argument, and only our own clock is compared
// with itself, so a skewed clock on a node changes nothing.
package liveness

import (
	"cmp"
	"strings"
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
	// Cleared is when its probation ends if it stays alive, or zero.
	Cleared time.Time
	// Crashed is set on the one look that finds it dead or restarted, and CrashedAt is when, by its node's clock, if that is known.
	Crashed   bool
	CrashedAt time.Time
	// Vacant means that the holder of its Lease is proven dead.
	Vacant bool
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
	fallen      State
	falls       int
	lastFall    time.Time
	lastRestart time.Time
	crashed     bool
	// deceased is the last holder that its pod's status showed to have crashed, until another is heard.
	deceased string
	// before is what renewed was at the last look.
	before time.Time
}

// Tracker remembers the shards from one look to the next. Its zero value has seen nothing.
type Tracker struct {
	shards map[string]*record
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
		statuses[i] = t.judge(now, s, t.shards[s.Key])
	}
	return statuses
}

func held(holder string) bool { return holder != "" && holder != snapshot.FenceHolder }

// meet starts a shard's record. This is the one place that trusts another clock,
// and only to give work a few seconds sooner.
func (t *Tracker) meet(now time.Time, s Sign) *record {
	rec := &record{holder: s.Holder, renewed: s.Renewed, first: now}
	if age := now.Sub(s.Renewed); held(s.Holder) && age.Abs() < fresh(s.Timing) {
		rec.heard = now.Add(-max(age, 0))
		rec.lastHolder, rec.heldSince = s.Holder, rec.heard
	}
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

func (t *Tracker) listen(now time.Time, s Sign, rec *record) {
	renewed := held(s.Holder) && (s.Holder != rec.holder || !s.Renewed.Equal(rec.renewed))
	rec.holder, rec.before, rec.renewed, rec.crashed = s.Holder, rec.renewed, s.Renewed, false
	switch {
	case s.Leaseless && s.Ready:
		// Readiness stays as it is during an outage, so it is no witness for others.
	case !s.Leaseless && renewed:
		t.noteRestart(now, s, rec)
		t.peers.extend(now, fresh(s.Timing))
		t.api.extend(now, fresh(s.Timing))
	default:
		return
	}
	if s.Holder != rec.lastHolder || now.Sub(rec.heard) > s.Duration {
		rec.lastHolder, rec.heldSince = s.Holder, now
	}
	rec.heard, rec.deceased = now, ""
	if rec.fallen == Dead {
		rec.fallen = Recovering
	}
}

// noteRestart counts a new process in the same pod as a crash, unless an outage
// explains it. A holder's identity is its pod's name, an underscore and a UUID.
func (t *Tracker) noteRestart(now time.Time, s Sign, rec *record) {
	pod, _, _ := strings.Cut(s.Holder, "_")
	if s.Holder == rec.lastHolder || !strings.HasPrefix(rec.lastHolder, pod+"_") || rec.fallen == Dead ||
		t.api.start.After(rec.heard) || t.api.resumed && rec.heard.Sub(t.api.start) < s.Duration ||
		now.Sub(t.api.last) > fresh(s.Timing) {
		return
	}
	rec.crashed = rec.deceased != rec.lastHolder
	if now.Sub(rec.lastRestart) < 120*s.Retry && rec.fallen != Flapping {
		rec.fall(now, Flapping)
	}
	rec.lastRestart = now
}

func (rec *record) fall(now time.Time, to State) {
	const forgiven = 2 * time.Hour
	if now.Sub(rec.lastFall) > forgiven {
		rec.falls = 0
	}
	rec.fallen, rec.falls, rec.lastFall = to, rec.falls+1, now
}

func (t *Tracker) judge(now time.Time, s Sign, rec *record) Status {
	since := rec.heard
	if since.Before(rec.first) {
		since = rec.first
	}
	status := rec.look(now, s, since)
	if status.Alive {
		status.Held = rec.heard.Sub(rec.heldSince)
	} else if rec.fallen != Dead && (rec.deceased != "" && s.BackingOff || t.dead(now, s, rec.first, since)) {
		rec.crashed = rec.crashed || rec.deceased == ""
		rec.fall(now, Dead)
		if rec.heard.IsZero() && rec.falls == 1 {
			rec.falls = 0 // a slow first start is no fall
		}
	}
	if status.State, status.Crashed = rec.state(s, status), rec.crashed; status.Alive && rec.fallen != "" {
		status.Cleared = rec.heldSince.Add(probation(s.Timing, rec.falls))
	}
	return status
}

// look says what runs now, in a shard that has been silent since a moment.
func (rec *record) look(now time.Time, s Sign, since time.Time) Status {
	status := Status{First: rec.first, Heard: rec.heard}
	switch {
	case s.Leaseless:
		status.Alive, status.Down = s.Ready, !s.Ready && now.Sub(since) >= s.Duration
	case ended(now, s, rec):
		// A holder that cannot renew, as in an outage, exits by itself, and long after its last renewal.
		if status.Vacant, status.Down = true, true; rec.deceased != s.Holder && s.Finished.Sub(s.Renewed) < fresh(s.Timing) {
			rec.deceased, rec.crashed, status.CrashedAt = s.Holder, true, s.Finished
		}
	default:
		status.Alive = held(s.Holder) && now.Sub(rec.heard) <= fresh(s.Timing)
		status.Down = s.Holder == snapshot.FenceHolder || s.Holder == "" && !s.Running || now.Sub(since) >= s.Duration
	}
	if rec.crashed && status.Alive && !s.Finished.Before(rec.before.Truncate(time.Second)) {
		status.CrashedAt = s.Finished // the next process took over before the pod's status was seen
	}
	return status
}

// ended reports whether the holder's process ended after its last renewal. Within the
// same second the order is not known, until the next renewal has failed to come.
func ended(now time.Time, s Sign, rec *record) bool {
	return held(s.Holder) && !s.Finished.IsZero() && !s.Finished.Before(s.Renewed.Truncate(time.Second)) &&
		(!s.Finished.Before(s.Renewed) || now.Sub(cmp.Or(rec.heard, rec.first)) > s.Retry+s.Retry/5)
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
