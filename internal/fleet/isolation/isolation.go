// Package isolation finds the shards whose workers are all held, and the groups that hold them.
// Package placement then moves the neighbours.
package isolation

import (
	"cmp"
	"time"

	"flux-sharder/internal/fleet/shards"
	"flux-sharder/internal/fleet/survey"
	"flux-sharder/internal/timing"
)

// Conduct is what a group has been doing. Its zero value is nothing of note.
type Conduct struct {
	// Share is how much of one shard's worker time it has used lately, from 0 to 1.
	Share float64
	// Waiting means that it has work that no worker has begun.
	Waiting bool
	// Wanted is the share of a shard's workers that this work would take.
	Wanted float64
	// Anchored groups do not leave a saturated shard, and Settled ones are not rebalanced.
	Anchored, Settled bool
}

// Result is the pressure on each shard by its key, and the conduct of each group that has any to speak of.
type Result struct {
	Pressure map[string]shards.Pressure
	Groups   map[string]Conduct
}

// Memory is how the shards' workers have been used. Its zero value has seen nothing.
type Memory struct {
	measured time.Time
	workers  map[string]workerHistory
	groups   map[string]groupHistory
}

// Measure takes one look. work is by group.
func (m *Memory) Measure(now time.Time, all []*shards.Shard, work map[string]survey.Work) Result {
	r := Result{Pressure: map[string]shards.Pressure{}, Groups: m.observeGroups(now, work)}
	histories := map[string]workerHistory{}
	for _, sh := range all {
		if sh.Health.Alive && sh.Ours() {
			history := m.workers[sh.Key]
			r.Pressure[sh.Key] = history.observe(now, useOf(sh))
			histories[sh.Key] = history
		}
	}
	m.measured = now
	m.workers = histories
	return r
}

// workerUse is one look at a shard's workers, by its objects and by its metrics.
type workerUse struct {
	workers, busy int
	// queued is how many objects are about to take a worker, or wait for one.
	queued int
	// backlog is the length of its queue, if it has said that all of its workers are held.
	backlog int
	// churning means that most of the busy workers have only just begun.
	churning bool
	// hiddenQueue means that its workers have all been held for a while, and that work is
	// queued which no object shows, such as a new artifact or a changed input.
	hiddenQueue bool
}

func useOf(sh *shards.Shard) workerUse {
	a := &sh.Activity
	use := workerUse{workers: sh.Concurrent, busy: a.Busy, queued: max(a.Waiting, a.Active-a.Busy), churning: 2*a.Stuck < a.Busy}
	if sh.Answer == nil || !sh.Answer.Fresh {
		return use
	}
	said := sh.Workers()
	use.busy = max(use.busy, said.Active)
	use.queued = max(use.queued, said.Queued)
	if said.Active >= sh.Concurrent {
		use.backlog = said.Queued
	}
	// The ages in the metrics are a little behind.
	heldAWhile := said.Total >= time.Duration(sh.Concurrent)*(timing.Noticeable-timing.Recheck)
	use.hiddenQueue = heldAWhile && said.Queued > a.Waiting
	return use
}

// workerHistory is how one shard's workers have been used.
type workerHistory struct {
	// fullSince is zero unless all workers are busy now. lastFull is when they
	// last were, and lastBlocked is when they had last been so for long.
	fullSince, lastFull, lastBlocked time.Time
	// backlog is as of the last look, and shortened is when it last fell.
	backlog   int
	shortened time.Time
}

func (h *workerHistory) observe(now time.Time, use workerUse) shards.Pressure {
	full := use.workers > 0 && use.busy >= use.workers
	h.fullSince = since(h.fullSince, now, full)
	var lasted time.Duration
	if full {
		lasted = now.Sub(h.fullSince)
		h.lastFull = now
	}
	// A long queue that is being worked off is over when it is over, and is not held against the shard.
	if lasted >= timing.Lasting && !use.churning {
		h.lastBlocked = now
	}
	if use.backlog > 0 && use.backlog < h.backlog {
		h.shortened = now
	}
	h.backlog = use.backlog

	// Each move costs a reconcile, so to empty such a shard would only carry its queue to the next one.
	queueMoves := use.churning && now.Sub(h.shortened) < 2*timing.Noticeable
	saturated := lasted >= timing.Noticeable
	return shards.Pressure{
		// A shard that was blocked only just now may be between two retries.
		Full:      full || now.Sub(h.lastBlocked) < 2*timing.Lasting,
		Demand:    h.demand(now, use),
		Avoid:     saturated || now.Sub(h.lastBlocked) < timing.Cooldown,
		Saturated: saturated,
		Blocked:   !queueMoves && (lasted >= timing.Lasting || saturated && use.hiddenQueue),
	}
}

// demand counts the queue only if all workers were busy just now. A worker that is free between two
// objects of a queue is not on offer, and a queue beside workers that stay free waits for something else.
func (h *workerHistory) demand(now time.Time, use workerUse) float64 {
	wanted := use.busy
	if now.Sub(h.lastFull) < timing.Noticeable {
		wanted += use.queued
	}
	return float64(wanted) / float64(max(use.workers, 1))
}

// since returns the start of the period for which something has held, or zero if it does not.
func since(start, now time.Time, holds bool) time.Time {
	if !holds {
		return time.Time{}
	}
	return cmp.Or(start, now)
}
