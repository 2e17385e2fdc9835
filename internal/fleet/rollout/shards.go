package rollout

import (
	"slices"
	"time"

	"flux-sharder/internal/fleet/inventory"
	"flux-sharder/internal/fleet/liveness"
	"flux-sharder/internal/fleet/placement"
	"flux-sharder/internal/fleet/shardstate"
	"flux-sharder/internal/fleet/survey"
)

// Input is the shards, and what they are doing.
type Input struct {
	Inventory     *inventory.Inventory
	States        *shardstate.States
	Survey        *survey.Survey
	Idle, Unheard map[string]bool
	// Loads are what each shard keeps once all moves are made.
	Loads    map[string]placement.Load
	IdleWait time.Duration
	// Overdue is the shard that the last step had waited for too long, or "".
	Overdue string
	// Pilot is the pool that is trying a change for the others, or nil.
	Pilot *inventory.Inventory
}

// Advance takes one step towards every shard having the wanted template.
func (r *Roller) Advance(now time.Time, in Input) Step {
	inv := in.Inventory
	if !inv.MayRoll() {
		return Step{}
	}
	shards := in.shards()
	step := r.Next(now, shards, Limits{Retry: inv.Timing().Retry, IdleWait: in.IdleWait})
	step.Reserved = in.reserved(shards, step)
	// The reservation takes effect in the next step, and objects could arrive until then.
	if slices.ContainsFunc(step.Reserved, func(key string) bool { return in.States.Shard(key).Accepting() }) {
		step.Roll = ""
	}
	if !slices.ContainsFunc(shards, Shard.proves) || step.Halted != "" || slices.ContainsFunc(shards, func(s Shard) bool { return s.Current && s.OnTrial }) {
		step.Model = in.model()
	}
	step.Queued = slices.ContainsFunc(shards, func(s Shard) bool { return in.waitsForPilot(in.States.Shard(s.Key)) })
	if step.Queued {
		step.Events = append(step.Events, inv.Say.RolloutQueued(inv.MainDeployment(), inv.Pool().Name(), in.Pilot.Pool().Name()))
	}
	switch sh := in.States.Shard(step.Halted + step.Waiting); {
	case sh == nil:
	case step.Halted != "":
		step.Events = append(step.Events, inv.Say.RolloutHalted(sh.Deployment, sh.Key, inv.Template.Revision, step.Why, inv.Main.Deployment.Name))
	case sh.State == shardstate.Emptying:
		step.Events = append(step.Events, inv.Say.ShardEmptying(sh.Deployment, sh.Key, in.IdleWait))
	case step.Emptying != "" && in.States.Count(shardstate.Open) < 2:
		step.Events = append(step.Events, inv.Say.RolloutWaiting(sh.Deployment, sh.Key, in.IdleWait))
	}
	if inv.Paused {
		return Step{Halted: step.Halted, Model: step.Model, Events: step.Events}
	}
	for _, key := range step.Passed {
		step.Events = append(step.Events, inv.Say.ShardRolled(inv.Shard(key).Deployment, key))
	}
	return step
}

// model returns a shard that still has an earlier template of ours which works, or "".
func (in Input) model() string {
	for _, sh := range in.States.Shards {
		if sh.Ownership == inventory.Owned && sh.Managed() && !sh.Current && !sh.Drifted && !sh.OnTrial() && !sh.Has(inventory.AdoptedAnnotation) &&
			sh.Health.Alive && sh.Health.Fetch != liveness.CannotFetch {
			return sh.Key
		}
	}
	return ""
}

// shards lists those that are to be rolled, or still have a say.
func (in Input) shards() (shards []Shard) {
	for _, sh := range in.States.Shards {
		stays := (sh.Wanted || in.Loads[sh.Key].Objects > 0) && sh.Managed() && !sh.SwitchedOff() && !inventory.ScaledToZero(sh.Deployment)
		// Switching off or giving up a shard that fails its trial does not make the template good.
		if stays || sh.Managed() && sh.OnTrial() && sh.Current {
			shards = append(shards, in.describe(sh))
		}
	}
	// During a rollout a shard that could not fetch artifacts is on trial until it has.
	rolling := slices.ContainsFunc(shards, func(s Shard) bool { return !s.Current || s.OnTrial })
	for i := range shards {
		if health := in.States.Shard(shards[i].Key).Health; rolling && health.Fetch != liveness.Fetches {
			shards[i].OnTrial, shards[i].Fetching = true, true
			if health.Fetch == liveness.CannotFetch {
				shards[i].Fault = in.Inventory.Say.Sprintf("it cannot fetch {artifact}s from %s", health.Fault.Address)
			}
		}
	}
	return shards
}

func (in Input) describe(sh *shardstate.Shard) Shard {
	a := in.Survey.On(sh.Key)
	s := Shard{
		Key: sh.Key, Current: sh.Current, Down: sh.Health.Down, Idle: in.Idle[sh.Key], Unheard: in.Unheard[sh.Key], Objects: a.Objects,
		// Once the pod has got an artifact, a reconcile that is slow to begin its action is slow for reasons of its own.
		// Until then even a young one counts, as a retry hides the failure before it.
		Fetching: a.Preparing > 0 && !sh.Health.Downloaded || a.Unfetched > 0 && 2*a.Unfetched >= a.Objects,
		Refused:  sh.Refusal.Error != "", Later: sh.Refusal.Waiting || in.waitsForPilot(sh),
		// The crashes of a quarantined object say nothing about the template.
		OnTrial: sh.OnTrial() && !sh.Quarantine, Alive: sh.Health.Alive && !sh.Quarantine,
	}
	s.Downloaded = sh.Health.Downloaded
	s.Planned = in.Loads[sh.Key].Objects
	s.Finishing = sh.Replacing() && sh.Finishing()
	if sh.OnTrial() && !sh.Replacing() {
		s.Kept = sh.Health.Held
	}
	return s
}
