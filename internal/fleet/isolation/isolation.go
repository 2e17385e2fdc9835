// Package isolation finds the shards whose workers are all held, and the groups
// that hold them. It is pure; the planner moves the neighbours.
package isolation

import (
	"maps"
	"math"
	"slices"
	"time"

	"flux-sharder/internal/events"
	"flux-sharder/internal/fleet/inventory"
	"flux-sharder/internal/fleet/shardstate"
	"flux-sharder/internal/fleet/survey"
	"flux-sharder/internal/object"
)

const (
	// saturatedAfter is how long all workers must be held before groups with waiting work leave.
	saturatedAfter = 5 * time.Second
	// chokedAfter is when every group that is not busy leaves. That is at once if the shard says
	// that work is queued which no object shows, such as a new artifact or a changed input.
	chokedAfter = 30 * time.Second
	// movingFor is how long a queue counts as being worked off after it has got shorter.
	movingFor = 10 * time.Second
	// shunFor is how long a shard that was choked is no refuge, as it may be between two retries.
	shunFor = time.Minute
	// restFor is how long a group that fled stays put whatever happens.
	restFor = 30 * time.Second
	// RememberFor is how long a choked shard is avoided, a noisy group stays, and a
	// group that fled is left out of rebalancing.
	RememberFor = 10 * time.Minute
	// memory is the time constant with which worker time is averaged.
	memory = 15 * time.Minute
)

// Shard is one look at a shard's workers.
type Shard struct {
	Key           string
	Workers, Busy int
	// Queued is how many objects are about to take a worker, or wait for one.
	Queued int
	// Backlog is the length of its queue, if it has said that all of its workers are held.
	Backlog int
	// Churning means that most of the busy ones have only just begun.
	Churning bool
	// Hidden means that its workers have all been held for a while, and that work is queued which no object shows.
	Hidden bool
}

// Pressure is how hard a shard's workers are pressed. Its zero value is not at all.
type Pressure struct {
	// Full means that it has no worker to offer.
	Full bool
	// Demand is the share of its workers that are held, or that waiting work will take next.
	Demand float64
	// Avoid means that groups should go elsewhere if they can.
	Avoid bool
	// Saturated shards lose the groups that have work waiting, and Choked ones all that are not anchored.
	Saturated, Choked bool
}

// Conduct is what a group has been doing. Its zero value is nothing of note.
type Conduct struct {
	// Share is how much of one shard's worker time it has used lately, from 0 to 1.
	Share float64
	// Waiting means that it has work that no worker has begun.
	Waiting bool
	// Wanted is the share of a shard's workers that this work would take.
	Wanted float64
	// Anchored groups do not flee a saturated shard, and Settled ones are not rebalanced.
	Anchored, Settled bool
}

// Result is the pressure on each shard, and the conduct of each group that has any to speak of.
type Result struct {
	Shards map[string]Pressure
	Groups map[string]Conduct
	// Saturated holds the pools in which every shard that takes work is.
	Saturated map[object.Pool]bool
	Events    []events.Event
}

type shardRecord struct {
	fullSince, lastFull, choked time.Time
	// backlog is as of the last look, and shortened is when it last fell.
	backlog   int
	shortened time.Time
}

type groupRecord struct {
	// held is as of the last look, and share its average over time.
	held, share                    float64
	hogSince, hogged, noisy, moved time.Time
}

// Monitor remembers from one look to the next. Its zero value has seen nothing.
type Monitor struct {
	last   time.Time
	shards map[string]shardRecord
	groups map[string]groupRecord
}

// Measure takes one look at a survey.
func (m *Monitor) Measure(now time.Time, inv *inventory.Inventory, states *shardstate.States, surveyed *survey.Survey) (r Result) {
	var shards []Shard
	for _, sh := range states.Shards {
		if a := surveyed.On(sh.Key); sh.Health.Alive && !sh.Foreign() {
			s := Shard{Key: sh.Key, Workers: sh.Workers, Busy: a.Busy, Queued: max(a.Waiting, a.Active-a.Busy), Churning: 2*a.Stuck < a.Busy}
			if answer := states.View.Answers[sh.Key]; answer.Fresh {
				w := answer.Workers
				s.Busy, s.Queued = max(s.Busy, w.Active), max(s.Queued, w.Queued)
				if w.Active >= sh.Workers {
					s.Backlog = w.Queued
				}
				s.Hidden = w.Queued > a.Waiting && w.Total >= time.Duration(sh.Workers)*(saturatedAfter-time.Second)
			}
			shards = append(shards, s)
		}
	}
	r.Shards, r.Groups = m.Observe(now, shards, surveyed.Work)
	free := func(sh *shardstate.Shard) bool { return sh.Accepting() && !r.Shards[sh.Key].Saturated }
	r.Saturated = map[object.Pool]bool{}
	for _, one := range inv.All() {
		if pool := states.Of(one.Pool()); pool.Count(shardstate.Open) > 0 && !slices.ContainsFunc(pool.Shards, free) {
			r.Saturated[one.Pool()], r.Events = true, append(r.Events, inv.Say.AllShardsSaturated(inv.MainDeployment(), one.Pool().Name()))
		}
	}
	return r
}

// Observe takes one look at the shards' workers and the groups' work.
func (m *Monitor) Observe(now time.Time, shards []Shard, groups map[string]survey.Work) (map[string]Pressure, map[string]Conduct) {
	pressure := make(map[string]Pressure, len(shards))
	records := make(map[string]shardRecord, len(shards))
	for _, s := range shards {
		rec := m.shards[s.Key]
		p := rec.observe(now, s)
		// A worker that is free between two objects of a queue is not on offer. A
		// queue beside workers that stay free waits for something else.
		if now.Sub(rec.lastFull) < saturatedAfter {
			p.Demand = float64(s.Queued) / float64(max(s.Workers, 1))
		}
		p.Demand += float64(s.Busy) / float64(max(s.Workers, 1))
		pressure[s.Key], records[s.Key] = p, rec
	}
	conduct := m.observeGroups(now, groups)
	m.last, m.shards = now, records
	return pressure, conduct
}

func (rec *shardRecord) observe(now time.Time, s Shard) Pressure {
	var lasted time.Duration
	full := s.Workers > 0 && s.Busy >= s.Workers
	if rec.fullSince = since(rec.fullSince, now, full); full {
		lasted, rec.lastFull = now.Sub(rec.fullSince), now
	}
	// A long queue that is being worked off is over when it is over, and is not held against the shard.
	if lasted >= chokedAfter && !s.Churning {
		rec.choked = now
	}
	if s.Backlog > 0 && s.Backlog < rec.backlog {
		rec.shortened = now
	}
	rec.backlog = s.Backlog
	// Each move costs a reconcile, so to empty such a shard would only carry its queue to the next one.
	moving := s.Churning && now.Sub(rec.shortened) < movingFor
	return Pressure{
		Full:      full || now.Sub(rec.choked) < shunFor,
		Avoid:     lasted >= saturatedAfter || now.Sub(rec.choked) < RememberFor,
		Saturated: lasted >= saturatedAfter,
		Choked:    !moving && (lasted >= chokedAfter || lasted >= saturatedAfter && s.Hidden),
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

func (m *Monitor) observeGroups(now time.Time, groups map[string]survey.Work) map[string]Conduct {
	if m.groups == nil {
		m.groups = map[string]groupRecord{}
	}
	conduct := make(map[string]Conduct, len(groups))
	for name, work := range groups {
		conduct[name] = Conduct{Waiting: work.Waiting, Wanted: work.Wanted, Anchored: work.Active}
		if _, known := m.groups[name]; !known && work.Held > 0 {
			m.groups[name] = groupRecord{}
		}
	}
	weight := 1 - math.Exp(-now.Sub(m.last).Seconds()/memory.Seconds())
	for name, rec := range m.groups {
		rec.share += (rec.held - rec.share) * weight
		hog := rec.observe(now, groups[name].Held)
		noisy, c := now.Sub(rec.noisy) < RememberFor, conduct[name]
		c.Share = rec.share
		// A shard's last answer may still count the workers that this group has just let go.
		c.Anchored = c.Anchored || now.Sub(rec.hogged) < saturatedAfter || noisy || now.Sub(rec.moved) < restFor
		c.Settled = hog || noisy || now.Sub(rec.moved) < RememberFor
		m.groups[name], conduct[name] = rec, c
	}
	maps.DeleteFunc(m.groups, func(name string, rec groupRecord) bool {
		return rec.held == 0 && rec.share < 0.005 && !conduct[name].Settled && !conduct[name].Anchored
	})
	return conduct
}

// observe reports whether the group holds half of a shard's workers or more.
func (rec *groupRecord) observe(now time.Time, held float64) (hog bool) {
	rec.held, hog = min(held, 1), held >= 0.5
	if rec.hogSince = since(rec.hogSince, now, hog); hog {
		if rec.hogged = now; now.Sub(rec.hogSince) >= chokedAfter {
			rec.noisy = now
		}
	}
	return hog
}

// Fled starts the cooldown of the groups that were sent away from a saturated shard.
func (m *Monitor) Fled(now time.Time, groups ...string) {
	for _, group := range groups {
		rec := m.groups[group]
		rec.moved = now
		m.groups[group] = rec
	}
}
