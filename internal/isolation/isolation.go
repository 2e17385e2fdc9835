// Package isolation finds the shards whose workers are all held, and the groups
// that hold them. It is pure; the planner moves the neighbours.
package isolation

import (
	"maps"
	"math"
	"time"

	"flux-sharder/internal/placement"
)

const (
	// saturatedAfter is how long all workers must be held before groups with waiting work leave.
	saturatedAfter = 5 * time.Second
	// chokedAfter is when every group that is not busy leaves: a new chart version
	// or changed valuesFrom is work that no release shows.
	chokedAfter = 30 * time.Second
	// shunFor is how long a shard that was choked is no refuge, as it may be between two retries.
	shunFor = time.Minute
	// restFor is how long a group that fled stays put whatever happens.
	restFor = 30 * time.Second
	// rememberFor is how long a choked shard is avoided, a noisy group stays, and a
	// group that fled is left out of rebalancing.
	rememberFor = 10 * time.Minute
	// memory is the time constant with which worker time is averaged.
	memory = 15 * time.Minute
)

// Shard is one look at a shard's workers.
type Shard struct {
	Key           string
	Workers, Busy int
	// Queued is how many releases are about to take a worker, or wait for one.
	Queued int
	// Churning means that most of the busy ones have only just begun.
	Churning bool
}

// Work is what a group's releases are doing.
type Work struct {
	// Held is the share of a shard's workers that they hold.
	Held float64
	// Wanted is the share that those with waiting work would take.
	Wanted float64
	// Active means that one is busy, and Waiting that one has work that no worker has begun.
	Active, Waiting bool
}

type shardRecord struct{ fullSince, lastFull, choked time.Time }

type groupRecord struct {
	// held is as of the last look, and share its average over time.
	held, share            float64
	hogSince, noisy, moved time.Time
}

// Monitor remembers from one look to the next. Its zero value has seen nothing.
type Monitor struct {
	last   time.Time
	shards map[string]shardRecord
	groups map[string]groupRecord
}

// Observe takes one look, and returns the pressure on each shard and the conduct
// of each group that has any to speak of.
func (m *Monitor) Observe(now time.Time, shards []Shard, groups map[string]Work) (map[string]placement.Pressure, map[string]placement.Conduct) {
	pressure := make(map[string]placement.Pressure, len(shards))
	records := make(map[string]shardRecord, len(shards))
	for _, s := range shards {
		rec := m.shards[s.Key]
		p := rec.observe(now, s.Workers > 0 && s.Busy >= s.Workers, s.Churning)
		// A worker that is free between two releases of a queue is not on offer. A
		// queue beside workers that stay free waits for something else.
		if now.Sub(rec.lastFull) < saturatedAfter {
			p.Spoken = float64(s.Queued) / float64(max(s.Workers, 1))
		}
		p.Spoken += float64(s.Busy) / float64(max(s.Workers, 1))
		pressure[s.Key], records[s.Key] = p, rec
	}
	conduct := m.observeGroups(now, groups)
	m.last, m.shards = now, records
	return pressure, conduct
}

func (rec *shardRecord) observe(now time.Time, full, churning bool) placement.Pressure {
	var lasted time.Duration
	if rec.fullSince = since(rec.fullSince, now, full); full {
		lasted, rec.lastFull = now.Sub(rec.fullSince), now
	}
	// A long queue that is being worked off is over when it is over, and is not held against the shard.
	if lasted >= chokedAfter && !churning {
		rec.choked = now
	}
	return placement.Pressure{
		Full:      full || now.Sub(rec.choked) < shunFor,
		Avoid:     lasted >= saturatedAfter || now.Sub(rec.choked) < rememberFor,
		Saturated: lasted >= saturatedAfter,
		Choked:    lasted >= chokedAfter,
	}
}

// since returns the start of the period for which something has held, or zero if it does not.
func since(start, now time.Time, holds bool) time.Time {
	switch {
	case !holds:
		return time.Time{}
	case start.IsZero():
		return now
	default:
		return start
	}
}

func (m *Monitor) observeGroups(now time.Time, groups map[string]Work) map[string]placement.Conduct {
	if m.groups == nil {
		m.groups = map[string]groupRecord{}
	}
	conduct := make(map[string]placement.Conduct, len(groups))
	for name, work := range groups {
		conduct[name] = placement.Conduct{Waiting: work.Waiting, Wanted: work.Wanted, Anchored: work.Active}
		if _, known := m.groups[name]; !known && work.Held > 0 {
			m.groups[name] = groupRecord{}
		}
	}
	weight := 1 - math.Exp(-now.Sub(m.last).Seconds()/memory.Seconds())
	for name, rec := range m.groups {
		rec.share += (rec.held - rec.share) * weight
		rec.held = min(groups[name].Held, 1)
		hog := rec.held >= 0.5
		if rec.hogSince = since(rec.hogSince, now, hog); hog && now.Sub(rec.hogSince) >= chokedAfter {
			rec.noisy = now
		}
		noisy, c := now.Sub(rec.noisy) < rememberFor, conduct[name]
		c.Share = rec.share
		c.Anchored = c.Anchored || hog || noisy || now.Sub(rec.moved) < restFor
		c.Settled = hog || noisy || now.Sub(rec.moved) < rememberFor
		m.groups[name], conduct[name] = rec, c
	}
	maps.DeleteFunc(m.groups, func(name string, rec groupRecord) bool {
		return rec.held == 0 && rec.share < 0.005 && !conduct[name].Settled
	})
	return conduct
}

// Fled starts the cooldown of a group that was sent away from a saturated shard.
func (m *Monitor) Fled(now time.Time, group string) {
	rec := m.groups[group]
	rec.moved = now
	m.groups[group] = rec
}
