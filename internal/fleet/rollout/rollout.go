// Package rollout decides which shard gets a changed pod template next. Its progress is read from the
// shards, so it survives a restart. Only the timers are in memory, and starting them again only delays.
package rollout

import (
	"fmt"
	"slices"
	"time"

	"flux-sharder/internal/events"
	"flux-sharder/internal/fleet/inventory"
	"flux-sharder/internal/fleet/placement"
	"flux-sharder/internal/fleet/shards"
)

// Memory is what the rollout of one pool needs of earlier decisions. Its zero value is ready for use.
type Memory struct {
	// Last is the result of the last decision.
	Last shards.Rollout
	// trial runs for the shard on trial, and waiting for the one that is next and not idle.
	trial, waiting timer
	// loaded runs while a shard has objects on a template that has yet to download.
	loaded timer
}

// Restored returns the Memory of a rollout that an earlier process had halted at a shard, or kept some shards empty for.
func Restored(halted string, reserved []string) Memory {
	return Memory{Last: shards.Rollout{Reserved: reserved}, trial: timer{key: halted}}
}

// timer measures for how long it has been asked about the same shard.
type timer struct {
	key   string
	since time.Time
}

func (t *timer) elapsed(key string, now time.Time) time.Duration {
	if t.key != key {
		*t = timer{key: key, since: now}
	}
	return now.Sub(t.since)
}

// Input is what all pools' rollouts follow from, beside the shards' records.
type Input struct {
	Now       time.Time
	Inventory *inventory.Inventory
	// Loads are what each shard has once all moves are made.
	Loads map[string]placement.Load
	// IdleWait is how long to wait for a shard to be idle before emptying it.
	IdleWait time.Duration
}

// run is one step of one pool's rollout.
type run struct {
	Input
	pool   *shards.Pool
	memory *Memory
	// members are the shards that are to be rolled, or still have a say.
	members []*shards.Shard
	// underWay means that one of them is outdated or on trial.
	underWay bool
	// pilot is the pool that tries a change for the others, or nil.
	pilot  *shards.Pool
	events []events.Event
}

// Advance fills in the Rollout of every pool. memories has one for each, in the same order.
func Advance(in Input, memories []*Memory) []events.Event {
	runs := make([]*run, len(memories))
	for i, pool := range in.Inventory.Pools {
		runs[i] = newRun(in, pool, memories[i])
	}
	pilot := choosePilot(runs)
	var said []events.Event
	for _, r := range runs {
		r.pilot = pilot
		if r.pool.Possible.Has(shards.Roll) {
			r.pool.Rollout = r.advance()
		}
		r.memory.Last = r.pool.Rollout
		said = append(said, r.events...)
	}
	return said
}

func (r *run) report(e events.Event) { r.events = append(r.events, e) }

func (r *run) advance() shards.Rollout {
	say := r.Inventory.Say
	step := r.next()
	if !r.pool.Allowed.Has(shards.Roll) {
		step.Roll = ""
	}
	step.Reserved = r.reserved(step)
	// A reservation takes effect in the next decision, and objects could arrive until then.
	if slices.ContainsFunc(step.Reserved, func(key string) bool { return r.Inventory.Shard(key).TakesWork() }) {
		step.Roll = ""
	}
	if !r.any(r.proves) || step.Halted != "" || r.any(func(sh *shards.Shard) bool { return sh.Current && r.onTrial(sh) }) {
		step.Model = r.model()
	}
	step.Queued = r.any(r.waitsForPilot)
	if step.Queued {
		r.report(say.RolloutQueued(r.Inventory.MainDeployment(), r.pool.Name.Name(), r.pilot.Name.Name()))
	}
	r.reportWait(step)
	if !r.pool.Allowed.Has(shards.Roll) {
		// No shard is emptied or closed for a roll that would not be made.
		return shards.Rollout{Halted: step.Halted, Model: step.Model, Reserved: step.Reserved}
	}
	for _, key := range step.Passed {
		r.report(say.ShardRolled(r.Inventory.Shard(key).Deployment, key))
	}
	return step
}

func (r *run) reportWait(step shards.Rollout) {
	sh := shards.Find(r.members, step.Waiting)
	switch {
	case sh == nil:
	case sh.Reason == shards.ReasonEmptying:
		r.report(r.Inventory.Say.ShardEmptying(sh.Deployment, sh.Key, r.IdleWait))
	case step.Emptying != "" && r.pool.Live() < 2:
		r.report(r.Inventory.Say.RolloutWaiting(sh.Deployment, sh.Key, r.IdleWait))
	}
}

// next decides one step. It never has more than one shard on trial.
func (r *run) next() shards.Rollout {
	m := r.memory
	untested, loadedFor := r.untested()
	if passed := r.finishedTrials(); len(passed) > 0 {
		m.trial = timer{}
		m.waiting = timer{}
		return shards.Rollout{Passed: passed}
	}
	outdated := r.all(func(sh *shards.Shard) bool { return !sh.Current })
	for _, sh := range r.members {
		failing := r.fault(sh) != "" || sh == untested && r.fetching(sh)
		if sh.Current && (r.onTrial(sh) || failing && len(outdated) > 0) {
			m.waiting = timer{}
			return r.watchTrial(sh)
		}
	}
	m.trial = timer{}
	if waited := shards.Find(outdated, m.waiting.key); waited == nil || refused(waited) {
		m.waiting = timer{}
	}
	step := r.choose(r.candidates(outdated))
	if untested != nil && loadedFor < r.Inventory.Timing().Trial() {
		step.Roll = ""
	}
	return step
}

// finishedTrials returns the keys of the shards whose trial is over. It is the
// short one if another shard has shown as much of the template as this one can.
func (r *run) finishedTrials() []string {
	lease := r.Inventory.Timing()
	var keys []string
	for _, sh := range r.members {
		showsAsMuch := func(other *shards.Shard) bool {
			return r.proves(other) && (other.Activity.Objects > 0 || sh.Activity.Objects == 0)
		}
		needed := lease.Trial()
		if r.any(showsAsMuch) {
			needed = lease.ShortTrial()
		}
		if r.onTrial(sh) && keptLease(sh) >= needed && !r.fetching(sh) && r.fault(sh) == "" {
			keys = append(keys, sh.Key)
		}
	}
	return keys
}

// watchTrial halts the rollout if the shard on trial is at fault, or takes too long.
func (r *run) watchTrial(sh *shards.Shard) shards.Rollout {
	if sh.Replacing() && sh.Finishing() {
		// The old pod still waits for its workers, so the new one cannot have started.
		r.memory.trial = timer{}
	}
	limit := r.Inventory.Timing().StartLimit()
	overdue := r.memory.trial.elapsed(sh.Key, r.Now) >= limit
	why := r.fault(sh)
	switch {
	case why != "":
	case overdue && r.fetching(sh):
		why = "its new pod is still waiting for its downloads"
	case overdue:
		why = fmt.Sprintf("its new pod has not taken and kept its Lease within %s", limit)
	default:
		return shards.Rollout{}
	}
	inv := r.Inventory
	r.report(inv.Say.RolloutHalted(sh.Deployment, sh.Key, r.pool.Template.Revision, why, inv.Main.Deployment.Name))
	return shards.Rollout{Halted: sh.Key}
}

// model returns the key of a shard that still has an earlier template of ours which works, or "".
func (r *run) model() string {
	for _, sh := range r.pool.Shards {
		ours := sh.Ownership == shards.Owned && sh.Managed() && !sh.Drifted && !sh.Annotated(shards.AdoptedAnnotation)
		works := !sh.OnTrial() && sh.Health.Alive && !sh.Downloads.Blamed
		if ours && works && !sh.Current {
			return sh.Key
		}
	}
	return ""
}
