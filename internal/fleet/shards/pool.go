package shards

import (
	"slices"
	"time"

	"flux-sharder/internal/clone"
	"flux-sharder/internal/handover"
	"flux-sharder/internal/object"
)

// Pool is one set of shards, and all that is known of it.
type Pool struct {
	Name object.Pool
	// Count is how many shards are wanted.
	Count int
	// FallbackAfter is for how long no shard must take work before the objects go back to the main controller. Zero is never.
	FallbackAfter time.Duration

	// The fields from here to Permissions are filled in by package inventory.
	Shards []*Shard
	// Template is nil if it is not known what its shards should look like.
	Template *clone.Template
	// Blocked means that something keeps it from being sharded as the install is now.
	Blocked bool
	// Overlapped means that the main controller selects its keys too, so that they come off.
	Overlapped bool
	// Parked means that the main controller has no replicas or is gone for good, so that its shards stop too.
	Parked bool
	Permissions

	// ToMain says why its objects with no shard to go to return to the main controller, or is "" if they stay.
	// It is filled in by package states.
	ToMain handover.Reason
	// Rollout is filled in by package rollout.
	Rollout Rollout
}

// Rollout is what is to be done now for every shard to get the Template. Its strings are keys of shards, or empty.
type Rollout struct {
	// Roll gets the template now, and Passed have finished their trial.
	Roll   string
	Passed []string
	// Waiting is next, and not idle. Emptying has been waited for too long, and is emptied first.
	Waiting, Emptying string
	// Halted has failed its trial, which stops the rollout.
	Halted string
	// Reserved are empty, and take no objects while another shard shows whether their template can download.
	Reserved []string
	// Model has the template that a new shard gets, as the wanted one has yet to prove itself.
	Model string
	// Queued means that the shards wait until another pool has tried the change.
	Queued bool
}

// InOrder reports whether nothing about the install restricts what is done in the pool.
func (p *Pool) InOrder() bool { return p.Possible.Has(Delete) }

// FallenBack reports whether the pool's objects go back to the main controller, as no shard has taken work for too long.
func (p *Pool) FallenBack() bool { return p.ToMain == handover.Fallback }

// Live counts the shards that take work.
func (p *Pool) Live() int {
	count := 0
	for _, sh := range p.Shards {
		if sh.TakesWork() {
			count++
		}
	}
	return count
}

// Has reports whether a test holds for any of its shards.
func (p *Pool) Has(test func(*Shard) bool) bool { return slices.ContainsFunc(p.Shards, test) }

// Saturated reports whether it has shards that take work, and all of their workers are held.
func (p *Pool) Saturated() bool {
	return p.Live() > 0 && !p.Has(func(sh *Shard) bool { return sh.TakesWork() && !sh.Pressure.Saturated })
}
