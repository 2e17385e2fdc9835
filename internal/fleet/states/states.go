// Package states says of each shard whether it takes, keeps or loses objects.
package states

import (
	"cmp"
	"slices"
	"time"

	"flux-sharder/internal/events"
	"flux-sharder/internal/fleet/inventory"
	"flux-sharder/internal/fleet/shards"
	"flux-sharder/internal/handover"
)

// Memory is what the states of one pool need of earlier decisions.
type Memory struct {
	// FallenBack means that no shard has taken work for too long. strandedSince is since when none has.
	FallenBack    bool
	strandedSince time.Time
	// reasons holds each shard's Reason in the last decision, by key.
	reasons map[string]shards.Reason
	// finishingSince is by key, for the shards whose pod is being deleted and still works.
	finishingSince map[string]time.Time
}

// Input is what the states of a pool follow from, beside its shards' records.
type Input struct {
	Now       time.Time
	Inventory *inventory.Inventory
	Pool      *shards.Pool
	// LastRollout is the pool's Rollout in the last decision.
	LastRollout shards.Rollout
	// APIUp is for how long the API server is known to have worked without a break.
	APIUp time.Duration
}

// assigner is one call of Assign.
type assigner struct {
	Input
	memory *Memory
	say    events.Words
	events []events.Event
}

func (a *assigner) report(e events.Event) { a.events = append(a.events, e) }

// Assign gives each shard of a pool its Status, and the pool its ToMain.
func (m *Memory) Assign(in Input) []events.Event {
	a := &assigner{Input: in, memory: m, say: in.Inventory.Say}
	wasFallenBack := m.FallenBack
	for _, sh := range in.Pool.Shards {
		sh.Status = a.statusOf(sh)
		if sh.Trouble != "" && !sh.Health.Alive {
			a.report(a.say.ShardCannotStart(sh.Deployment, sh.Key, sh.Trouble, sh.Diagnosis(a.Now, a.say)))
		}
	}
	a.obeyRollout()
	a.emptySlowStops()
	a.considerFallback()
	for _, sh := range in.Pool.Shards {
		a.fitToInstall(sh)
		sh.NeedsFence = a.needsFence(sh)
	}
	a.reportRecoveries(wasFallenBack)
	return a.events
}

// statusOf lets the first of these decide that has a say: ownership, people's choices, a failure, and readiness.
func (a *assigner) statusOf(sh *shards.Shard) shards.Status {
	if !sh.Ours() {
		return shards.Status{State: shards.Foreign, Reason: shards.ReasonForeign}
	}
	if status, chosen := a.chosen(sh); chosen {
		return status
	}
	if status, failed := a.failure(sh); failed {
		return status
	}
	if !sh.Downloads.FailingSince.IsZero() {
		a.report(a.say.DownloadsFailing(sh.Deployment, sh.Key, sh.Downloads.Fault.Address))
	}
	status := a.readiness(sh)
	if sh.Health.Liveness == shards.ReasonRecovering {
		status.MoveReason = handover.Failover
		a.report(a.say.ShardRecovering(sh.Deployment, sh.Key))
	}
	return status
}

func draining(reason shards.Reason, moves handover.Reason) shards.Status {
	return shards.Status{State: shards.Draining, Reason: reason, MoveReason: moves}
}

func failed(reason shards.Reason, moves handover.Reason) shards.Status {
	return shards.Status{State: shards.Failed, Reason: reason, MoveReason: moves}
}

func pending(reason shards.Reason) shards.Status {
	return shards.Status{State: shards.Pending, Reason: reason}
}

// chosen returns the status of a shard that is to be emptied because someone has asked for that.
func (a *assigner) chosen(sh *shards.Shard) (shards.Status, bool) {
	switch {
	case sh.Ownership == shards.Retiring:
		return draining(shards.ReasonRetiring, handover.Retire), true
	case !sh.Wanted:
		return draining(shards.ReasonSurplus, handover.Shrink), true
	case sh.Drained():
		a.report(a.say.ShardDrained(sh.Deployment, sh.Key))
		return draining(shards.ReasonDrained, handover.Drain), true
	case sh.SwitchedOff():
		a.report(a.say.ShardSwitchedOff(sh.Deployment, sh.Key))
		return draining(shards.ReasonSwitchedOff, handover.Unavailable), true
	default:
		return shards.Status{}, false
	}
}

// failure lists every cause for which a shard fails. The rule that finds a cause also keeps its probation.
func (a *assigner) failure(sh *shards.Shard) (shards.Status, bool) {
	switch {
	case sh.HoldsQuarantined:
		return failed(shards.ReasonQuarantine, handover.Failover), true
	case sh.Health.Liveness == shards.ReasonDead:
		a.report(a.say.ShardDead(sh.Deployment, sh.Key, sh.Timing.DeadAfter(), sh.Diagnosis(a.Now, a.say)))
		return failed(shards.ReasonDead, handover.Failover), true
	case sh.Health.Liveness == shards.ReasonFlapping:
		a.report(a.say.ShardFlapping(sh.Deployment, sh.Key, sh.Diagnosis(a.Now, a.say)))
		return failed(shards.ReasonFlapping, handover.Failover), true
	case sh.Downloads.Blamed:
		a.report(a.say.ShardCannotFetch(sh.Deployment, sh.Key, sh.Downloads.Fault.Address))
		return failed(shards.ReasonCannotFetch, handover.CannotFetch), true
	default:
		return shards.Status{}, false
	}
}

// readiness returns the status of a shard that keeps its objects.
func (a *assigner) readiness(sh *shards.Shard) shards.Status {
	starting := sh.Health.Heard.IsZero() && a.Now.Sub(sh.Health.First) < sh.Timing.Trial()
	switch {
	case sh.Deployment == nil && a.Inventory.Settings.Preview && a.Pool.Template != nil:
		return shards.Status{State: shards.Live, Reason: shards.ReasonMissing}
	case !sh.Managed():
		return shards.Status{State: shards.Pending, Reason: shards.ReasonMissing, Expected: starting}
	case sh.Replacing():
		return pending(shards.ReasonRolling)
	case sh.Finishing():
		return pending(shards.ReasonStopping)
	case sh.Activity.Stalled && sh.Health.Held >= sh.Timing.StartLimit():
		// A controller also leads while it fills its caches, and reconciles nothing then.
		return pending(shards.ReasonStalled)
	case sh.Health.Liveness == shards.ReasonLive && !shards.ScaledToZero(sh.Deployment):
		return shards.Status{State: shards.Live, Reason: shards.ReasonLive}
	default:
		return shards.Status{State: shards.Pending, Reason: sh.Health.Liveness, Expected: starting}
	}
}

// obeyRollout closes the shards that the rollout keeps empty, and empties the one that it has waited for too long.
func (a *assigner) obeyRollout() {
	for _, sh := range a.Pool.Shards {
		if sh.TakesWork() && slices.Contains(a.LastRollout.Reserved, sh.Key) {
			sh.State = shards.Pending
		}
	}
	if sh := shards.Find(a.Pool.Shards, a.LastRollout.Emptying); sh != nil && sh.TakesWork() && a.Pool.Live() > 1 {
		sh.Status = draining(shards.ReasonEmptying, handover.Rollout)
	}
}

// emptySlowStops empties the shards that have been finishing for a whole Lease. Such a pod gets SIGTERM at the end
// of its grace period whatever it runs then, and one tenant's long action must not take its neighbours to that deadline.
func (a *assigner) emptySlowStops() {
	since := map[string]time.Time{}
	for _, sh := range a.Pool.Shards {
		if !sh.Finishing() {
			continue
		}
		since[sh.Key] = cmp.Or(a.memory.finishingSince[sh.Key], a.Now)
		if sh.OnHold() && a.Now.Sub(since[sh.Key]) >= sh.Timing.Duration {
			sh.Status = draining(sh.Reason, handover.Unavailable)
			a.report(a.say.ShardFinishing(sh.Deployment, sh.Key))
		}
	}
	a.memory.finishingSince = since
}

// fitToInstall changes the state of a shard as far as the install leaves no room for it, and keeps the reason.
func (a *assigner) fitToInstall(sh *shards.Shard) {
	possible := a.Pool.Possible
	toBeDeleted := sh.Reason == shards.ReasonSurplus && sh.Deployment != nil || sh.Reason == shards.ReasonRetiring
	switch {
	case !sh.Ours():
	case a.Pool.Overlapped && a.Inventory.MainWatches(sh.Key):
		sh.Status = draining(sh.Reason, handover.Overlap)
	case !possible.Has(shards.Move), toBeDeleted && !possible.Has(shards.Delete):
		sh.State = shards.Pending
		sh.Expected = false
	case sh.Reason == shards.ReasonMissing && !possible.Has(shards.Create):
		sh.Status = draining(sh.Reason, handover.NoShard)
	}
}

// needsFence reports whether a shard is dead, and holding its Lease would keep out every process that could run its objects.
// No other cause of failure brings a fence, as only a silent Lease can be taken from its holder.
func (a *assigner) needsFence(sh *shards.Shard) bool {
	canBeFenced := sh.Ours() && !sh.Leaseless && a.Pool.Possible.Has(shards.Fence)
	return sh.Health.Liveness == shards.ReasonDead && canBeFenced && a.Inventory.OnlyWatcher(sh)
}

// reportRecoveries announces the end of each trouble that the last decision still had.
func (a *assigner) reportRecoveries(wasFallenBack bool) {
	troubles := []shards.Reason{shards.ReasonRecovering, shards.ReasonFlapping, shards.ReasonCannotFetch, shards.ReasonQuarantine}
	reasons := make(map[string]shards.Reason, len(a.Pool.Shards))
	for _, sh := range a.Pool.Shards {
		reasons[sh.Key] = sh.Reason
		if before := a.memory.reasons[sh.Key]; sh.Reason == shards.ReasonLive && slices.Contains(troubles, before) {
			a.report(a.say.ShardRecovered(sh.Deployment, sh.Key, string(before)))
		}
	}
	fallbackEnded := wasFallenBack && !a.memory.FallenBack && len(a.memory.reasons) > 0
	if fallbackEnded && a.Pool.Count > 0 && a.Inventory.Main != nil {
		a.report(a.say.FallbackEnded(a.Inventory.Main.Deployment, a.Pool.Name.Name()))
	}
	a.memory.reasons = reasons
}
