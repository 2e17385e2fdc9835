package liveness

import (
	"slices"
	"strings"
	"time"

	"flux-sharder/internal/fleet/shards"
	"flux-sharder/internal/timing"
)

// A restart counts against a shard only as far as another controller did without it. What
// restarts them all, such as a firewall that drops connections, is no reason to move anything.

// ObserveMain takes one look at the main controller, and is called before Observe looks at the shards.
func (m *Memory) ObserveMain(now time.Time, s Sign) {
	if m.main.first.IsZero() {
		m.main = *newRecord(now, s)
	}
	rec := &m.main
	if rec.renewedIn(s) {
		// The main controller may have a standby, so its next process can be in any pod.
		if rec.lastHolder != "" && s.Holder != rec.lastHolder {
			rec.addRestart(now, s.Timing)
		}
		rec.hear(now, s)
	}
	rec.holder = s.Holder
	rec.renewed = s.Renewed
	rec.alive = held(s.Holder) && now.Sub(rec.heard) <= s.Timing.Fresh()
}

// noteRestart records a new process in the same pod, and counts it as a crash unless an outage
// explains it. A holder's identity is its pod's name, an underscore and a UUID.
func (m *Memory) noteRestart(now time.Time, s Sign, rec *record) {
	pod, _, _ := strings.Cut(s.Holder, "_")
	if s.Holder == rec.lastHolder || !strings.HasPrefix(rec.lastHolder, pod+"_") {
		return
	}
	rec.addRestart(now, s.Timing)
	if rec.fallen == shards.ReasonDead || m.outageSince(now, rec.heard, s.Timing) {
		return
	}
	// The next process may take over before the pod's status has proved its predecessor dead.
	rec.crashed = rec.deceased != rec.lastHolder
	earlier := s.Finished.Before(rec.renewed.Truncate(time.Second)) || s.Finished.Equal(rec.outlived)
	if rec.crashed && !earlier {
		rec.crashedAt = s.Finished
	}
	rec.repeated = now.Sub(rec.lastCrash) < s.Timing.Recent() && rec.fallen != shards.ReasonFlapping
	rec.lastCrash = now
}

// outageSince reports whether the API server may have failed a process that was last heard at a moment.
func (m *Memory) outageSince(now, heard time.Time, lease timing.Lease) bool {
	return m.api.start.After(heard) ||
		m.api.resumed && heard.Sub(m.api.start) < lease.Duration ||
		now.Sub(m.api.last) > lease.Fresh()
}

func (rec *record) addRestart(now time.Time, lease timing.Lease) {
	rec.restarts = slices.DeleteFunc(rec.restarts, func(at time.Time) bool {
		return now.Sub(at) > 2*lease.Recent()
	})
	rec.restarts = append(rec.restarts, now)
}

func (rec *record) restartsSince(since time.Time) int {
	count := 0
	for _, at := range rec.restarts {
		if at.After(since) {
			count++
		}
	}
	return count
}

// charge is the restarts that a shard is blamed for.
type charge struct {
	shard *record
	// since is from when restarts count.
	since time.Time
	// pending is 1 if the shard's process has ended and the next one has not been heard yet.
	pending int
	// lead is how many restarts more than a witness the shard must have had.
	lead int
	// heardSince is the time from which on a witness must have been heard.
	heardSince time.Time
}

// flaps reports whether a shard has restarted twice more than another controller.
func (m *Memory) flaps(now time.Time, s Sign, rec *record) bool {
	window := s.Timing.Recent()
	if !rec.repeated || now.Sub(rec.lastCrash) >= window {
		return false
	}
	// A controller that has not renewed since may have ended too, and be slower to come back.
	return m.upheld(now, s.Timing, charge{shard: rec, since: rec.lastCrash.Add(-window), lead: 2, heardSince: rec.lastCrash})
}

// crashLoops reports whether the kubelet holds back the successor of a crashed process, for a fault of this shard's own.
func (m *Memory) crashLoops(now time.Time, s Sign, rec *record) bool {
	if rec.deceased == "" || !s.BackingOff {
		return false
	}
	since := now.Add(-s.Timing.Recent())
	// A lead of one is no proof after a restart that all had, as the others' second one may be about to show.
	lead := min(rec.restartsSince(since)+1, 2)
	return m.upheld(now, s.Timing, charge{shard: rec, since: since, pending: 1, lead: lead})
}

// upheld reports whether a witness bears a charge out, or there is no controller that could speak for the shard.
func (m *Memory) upheld(now time.Time, lease timing.Lease, c charge) bool {
	atWork := func(rec *record) bool {
		return held(rec.lastHolder) && rec.fallen != shards.ReasonDead && now.Sub(rec.heard) < lease.Recent()
	}
	alone := true
	for _, other := range m.records {
		if other == c.shard || !atWork(other) {
			continue
		}
		if c.borneOutBy(other) {
			return true
		}
		alone = false
	}
	if !atWork(&m.main) {
		return alone
	}
	if !alone {
		// The main controller may be on another network, and so be spared what restarts every shard.
		// If that goes on, it is the better place for their objects all the same.
		c.lead = 3
	}
	return c.borneOutBy(&m.main)
}

func (c charge) borneOutBy(witness *record) bool {
	if !witness.alive || witness.heard.Before(c.heardSince) {
		return false
	}
	since := c.since
	if witness.first.After(since) {
		since = witness.first
	}
	return c.shard.restartsSince(since)+c.pending-witness.restartsSince(since) >= c.lead
}
