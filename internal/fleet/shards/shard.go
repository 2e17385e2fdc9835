// Package shards has the records that the rules work on: one for each shard, and one for each pool.
//
// Each decision makes them anew. A rule fills in its own part, and reads only the parts above that.
package shards

import (
	"cmp"
	"time"

	"flux-sharder/internal/handover"
	"flux-sharder/internal/object"
	"flux-sharder/internal/snapshot"
)

// Shard is one key, and all that is known of whatever runs it.
type Shard struct {
	Key  string
	Pool *Pool
	// Wanted means that it is one of the first Count of its pool.
	Wanted bool

	// Workload is filled in by package inventory.
	Workload
	// Answer is what its metrics have said, or nil if no process is at work. MetricsUnreachable
	// is why they have not been read for a while, or "". Both are filled in by package answers.
	Answer             *handover.Answer
	MetricsUnreachable string
	// Health is filled in by package liveness.
	Health Health
	// Writers is filled in by package writers.
	Writers Writers
	// Activity is filled in by package survey.
	Activity Activity
	// Pressure is filled in by package isolation.
	Pressure Pressure
	// Downloads is filled in by package downloads.
	Downloads Downloads
	// HoldsQuarantined means that a quarantined object stays on it. It is filled in by package quarantine.
	HoldsQuarantined bool
	// Status is filled in by package states.
	Status
	// Departures is filled in by package placement.
	Departures Departures
	// Stop is filled in by package stopping.
	Stop Stopping
}

// Workers returns what its metrics last said of its workers, which is zero if they have said nothing.
func (sh *Shard) Workers() object.Workers {
	if sh.Answer == nil {
		return object.Workers{}
	}
	return sh.Answer.Workers
}

// Finishing reports whether its work is done by a pod that is being deleted, and whose hook waits for its workers.
func (sh *Shard) Finishing() bool {
	return sh.Health.Alive && sh.Leader.Pod != nil && sh.Leader.Pod.DeletionTimestamp != nil
}

// BetweenPods reports whether a roll has stopped its old process, and the new one is not overdue.
// A new pod has as long to lead as any shard may be silent before it is found dead.
func (sh *Shard) BetweenPods(now time.Time) bool {
	if !sh.Managed() || !sh.OnTrial() || sh.Health.Alive {
		return false
	}
	if sh.Trouble != "" || sh.Health.Liveness == ReasonDead || ScaledToZero(sh.Deployment) {
		return false
	}
	lastSign := cmp.Or(sh.Health.Heard, snapshot.RenewedAt(sh.Lease))
	return now.Sub(lastSign) < sh.Timing.DeadAfter()
}

// Find returns the shard with a key, or nil.
func Find(all []*Shard, key string) *Shard {
	for _, sh := range all {
		if sh.Key == key {
			return sh
		}
	}
	return nil
}
