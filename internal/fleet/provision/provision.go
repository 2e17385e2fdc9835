// Package provision decides what happens to the shards' Deployments, Service and Leases.
package provision

import (
	"cmp"
	"iter"
	"maps"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"flux-sharder/internal/clone"
	"flux-sharder/internal/events"
	"flux-sharder/internal/fleet/idle"
	"flux-sharder/internal/fleet/inventory"
	"flux-sharder/internal/fleet/liveness"
	"flux-sharder/internal/fleet/rollout"
	"flux-sharder/internal/fleet/shardstate"
	"flux-sharder/internal/fleet/survey"
	"flux-sharder/internal/fleet/writers"
	"flux-sharder/internal/object"
	"flux-sharder/internal/snapshot"
)

// Action says what is done to a shard's Deployment.
type Action string

// The actions.
const (
	Create Action = "create"
	Roll   Action = "roll"  // replaces the pod template
	Amend  Action = "amend" // changes anything else
	Start  Action = "start" // scales up what we stopped
	Delete Action = "delete"
)

// Precondition is what an uncached read must show just before a Change.
type Precondition uint8

// The preconditions.
const (
	IfEmpty Precondition = iota
	IfIdle
	IfDown // the Lease is still the version that was found silent
	Always
)

// Task names a change among the refusals.
func (c Change) Task() string { return string(c.Action) + " " + c.Shard.Key }

// Change is one write to a shard's Deployment, over the very version that was judged.
type Change struct {
	Action Action
	Shard  *inventory.Shard
	// To is the wanted Deployment, and nil for Delete.
	To   *appsv1.Deployment
	Only Precondition
	// Event is reported once it is made. A change without one is routine.
	Event events.Event
}

// Input is what the shards should be, and what they are doing.
type Input struct {
	Snapshot  *snapshot.Snapshot
	Inventory *inventory.Inventory
	States    *shardstate.States
	Survey    *survey.Survey
	Idle      idle.Result
	Rollout   rollout.Step
	IdleWait  time.Duration
	// Leaving holds the keys from which something can move now, and Unproven those where that has no proof by lock.
	Leaving, Unproven map[string]bool
	Writers           writers.Result
	// Doubled means that the main controller selects what a live shard has yet to let go.
	Doubled bool
	// Pins are the objects whose key is declared, sorted.
	Pins []*object.Object
}

// Plan is what to write. A shard gets at most one change.
type Plan struct {
	Changes []Change
	// Services are to be created, or to replace those of their names. A pool has at most one.
	Services []*corev1.Service
	// UnusedServices and UnusedLeases name what we made and no longer need.
	UnusedServices []string
	UnusedLeases   []string
	// Fences are the keys whose Lease is to be held, where "" is the main controller. Any other fence is given up.
	Fences map[string]bool
	// Vacant are the shards whose Lease is to be taken from a holder that is proven dead, and left free.
	Vacant []*inventory.Shard
	// Pods are to be deleted with no grace period, which revokes their tokens.
	Pods []PodDeletion
	// Restarts are the pods to delete in the ordinary way, so that their Deployments start new ones.
	Restarts []PodDeletion
	Events   []events.Event
}

// PodDeletion is a pod to delete, and the event to report then.
type PodDeletion struct {
	Pod   *corev1.Pod
	Event events.Event
	// Fence is the key of the fence that must stand meanwhile, or "" if another pod holds the Lease.
	Fence string
}

// Provisioner keeps the timers, and what it need not work out again.
type Provisioner struct {
	// parkedAt is when the main controller was first seen without replicas, and doubledAt when it first selected a shard's objects.
	parkedAt, doubledAt time.Time
	// amended holds, for each shard that needed no amending, what it was judged by.
	amended   map[string]amendInputs
	lockedOut map[string]progress
	// leases maps the name of each Lease that one of our shards could have, or could have had, to its key.
	leases map[string]string
	// surplus holds the keys of the shards that were seen on their way out. unseen counts those that were only assumed to be.
	surplus map[string]bool
	unseen  int
}

// Provision makes the plan.
func (p *Provisioner) Provision(now time.Time, in Input) *Plan {
	inv, plan, out := in.Inventory, &Plan{}, p.lockOut(now, in)
	plan.tendLeases(in, out)
	plan.deleteDeposedPods(in)
	plan.restartStalled(in)
	p.holdMain(now, in, plan)
	if inv.Mode != inventory.Parked {
		p.parkedAt = time.Time{}
	}
	switch {
	case inv.Mode == inventory.Parked:
		p.park(now, in, plan)
	case inv.Mode == inventory.Normal && inv.Settings.Only == "":
		plan.createAndDelete(in)
		p.bringBack(in, plan)
		plan.dismantle(in)
		plan.retire(in)
		if sh := in.States.Shard(in.Rollout.Roll); sh != nil && in.Rollout.Roll != "" {
			plan.Changes = append(plan.Changes, rollChange(inv, sh))
		}
		plan.stopAndStart(in, out)
		p.amendAll(in, plan)
		plan.tendService(in)
		p.sweep(in, plan)
	case inv.Mode != inventory.Frozen:
		plan.stopAndStart(in, out)
	}
	if inv.Paused {
		// What is missing is still put back, as that stops nothing that runs.
		plan.Changes = slices.DeleteFunc(plan.Changes, func(c Change) bool { return c.Action != Create && c.Action != Start })
		plan.UnusedServices = nil
		plan.UnusedLeases = nil
	}
	return plan
}

func (plan *Plan) createAndDelete(in Input) {
	inv := in.Inventory
	// Deleting a shard whose unfinished trial is all that keeps a template from the others would let a bad one through.
	rolling := slices.ContainsFunc(inv.Shards, func(sh *inventory.Shard) bool { return sh.Wanted && sh.Managed() && !sh.Current })
	for _, sh := range inv.Shards {
		switch {
		case sh.Wanted && sh.Deployment == nil && !sh.Foreign():
			d := in.newShard(sh.Key)
			plan.Changes = append(plan.Changes, Change{Create, sh, d, Always, inv.Say.ShardCreated(d, sh.Key, inv.Main.Deployment.Name)})
		case !sh.Wanted && sh.Managed() && in.Survey.Empty(sh.Key) && (!rolling || !sh.OnTrial() || !sh.Current):
			plan.Changes = append(plan.Changes, Change{Delete, sh, nil, IfEmpty, inv.Say.ShardDeleted(sh.Deployment, sh.Key, "it is surplus and empty")})
		}
	}
}

// dismantle deletes the shards that a drain cannot empty, once the main controller is gone: a pin does not outlast Flux.
func (plan *Plan) dismantle(in Input) {
	const why = "the main controller is gone"
	inv, only := in.Inventory, IfIdle
	if inv.FluxGone {
		only = Always
	}
	for _, sh := range inv.Shards {
		switch {
		case !inv.MainGone || !sh.Managed() || plan.changes(sh):
		case sh.Stopped():
			plan.Changes = append(plan.Changes, Change{Delete, sh, nil, Always, inv.Say.ShardDeleted(sh.Deployment, sh.Key, why)})
		case only == Always || !in.Leaving[sh.Key] && in.Idle.Idle[sh.Key]:
			plan.Changes = append(plan.Changes, Change{Delete, sh, nil, only, inv.Say.ShardDeleted(sh.Deployment, sh.Key, why)})
		}
	}
}

func (in Input) newShard(key string) *appsv1.Deployment {
	inv, d := in.Inventory, in.Inventory.Template.Deployment(key)
	d.Annotations[inventory.SourceAnnotation] = inv.Source
	if model := inv.Shard(in.Rollout.Model); model != nil && in.Rollout.Model != "" {
		d = cmp.Or(inv.Settings.Program.Copy(model.Deployment, key), d)
	}
	d.Annotations[inventory.StoredAnnotation] = clone.TemplateHash(d)
	return d
}

// retire deletes each Deployment that cannot become a shard, once all its keys are empty.
func (plan *Plan) retire(in Input) {
	for i, sh := range in.States.Shards {
		d := sh.Deployment
		if sh.Ownership != inventory.Retiring || slices.ContainsFunc(in.States.Shards[:i], func(other *shardstate.Shard) bool { return other.Deployment == d }) {
			continue
		}
		if sh.Health.State == liveness.Dead && !inventory.ScaledToZero(d) {
			plan.Events = append(plan.Events, in.Inventory.Say.RetiringShardDown(d))
		}
		if d.DeletionTimestamp == nil && !slices.ContainsFunc(sh.Controller.Keys(), func(key string) bool { return !in.Survey.Empty(key) }) {
			plan.Changes = append(plan.Changes, Change{Delete, sh.Shard, nil, IfEmpty, in.Inventory.Say.ShardRetired(d)})
		}
	}
}

// park takes the shards to zero replicas after the main controller. Stopping aborts what runs, so each
// gets a while to become idle. But whoever stopped Flux wants it stopped, and an object that
// keeps retrying is never idle. When all of Flux is being removed, nothing is waited for.
func (p *Provisioner) park(now time.Time, in Input, plan *Plan) {
	inv, wait, only := in.Inventory, in.patience(), IfIdle
	if inv.Main != nil && inventory.ScaledToZero(inv.Main.Deployment) {
		plan.Events = append(plan.Events, inv.Say.MainScaledToZero(inv.Main.Deployment, wait))
	}
	if inv.Paused || inv.Settings.Only != "" {
		return
	}
	if p.parkedAt = cmp.Or(p.parkedAt, now); inv.FluxGone || now.Sub(p.parkedAt) >= wait {
		only = Always
	}
	for _, sh := range inv.Shards {
		if sh.Managed() && !sh.SwitchedOff() && !inventory.ScaledToZero(sh.Deployment) && (only == Always || in.Idle.Idle[sh.Key]) {
			d := stopped(sh)
			plan.Changes = append(plan.Changes, Change{Amend, sh, d, only, inv.Say.ShardParked(d, sh.Key)})
		}
	}
}

// patience is how long running actions are waited for before harm is accepted. A short IdleWait is meant for rolls, which do none.
func (in Input) patience() time.Duration { return max(10*time.Minute, in.IdleWait) }

// sweep finds the Leases of shards that are gone, pods and all, and those that a shard had under another selector.
func (p *Provisioner) sweep(in Input, plan *Plan) {
	inv, pool := in.Inventory, in.Inventory.Settings.Clone.Pool
	if p.leases == nil {
		p.leases = map[string]string{}
	}
	if p.leases[inv.LeaseName(pool.Key(clone.Max-1))] == "" {
		for i := range clone.Max {
			key := pool.Key(i)
			p.leases[inv.LeaseName(key)], p.leases[inv.Settings.Program.LeaseName(object.Selector(key))] = key, key
		}
	}
	for i := range in.Snapshot.Leases {
		name := in.Snapshot.Leases[i].Name
		if sh := inv.Shard(p.leases[name]); p.leases[name] != "" && !inv.Unsure() && (sh == nil || sh.Current && !sh.Leaseless && sh.LeaseName != name) {
			plan.UnusedLeases = append(plan.UnusedLeases, name)
		}
	}
}

// LeaseNames yields the name of each Lease that a shard of the pool could have, or could have had.
func (p *Provisioner) LeaseNames() iter.Seq[string] { return maps.Keys(p.leases) }

func (plan *Plan) changes(sh *inventory.Shard) bool {
	return slices.ContainsFunc(plan.Changes, func(c Change) bool { return c.Shard.Deployment == sh.Deployment })
}
