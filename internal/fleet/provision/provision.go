// Package provision decides what happens to the shards' Deployments, pods, Services and Leases.
package provision

import (
	"cmp"
	"iter"
	"maps"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"

	"flux-sharder/internal/clone"
	"flux-sharder/internal/events"
	"flux-sharder/internal/fleet/inventory"
	"flux-sharder/internal/fleet/shards"
	"flux-sharder/internal/object"
	"flux-sharder/internal/snapshot"
	"flux-sharder/internal/timing"
)

// Input is what all pools' plans follow from, beside the shards' records.
type Input struct {
	Now       time.Time
	Snapshot  *snapshot.Snapshot
	Inventory *inventory.Inventory
	IdleWait  time.Duration
	// Objects returns how many objects have a key.
	Objects func(key string) int
	// Pins are the objects whose key is declared, sorted.
	Pins []*object.Object
}

// Memory is what the plan of one pool needs of earlier decisions, and what it need not work out again.
type Memory struct {
	// doubledSince is when the main controller first selected a shard's objects.
	doubledSince time.Time
	// parkedSince is when the pool was first seen parked, or zero if it is not.
	parkedSince time.Time
	// amended holds, for each shard that needed no amending, what it was judged by.
	amended  map[string]amendInputs
	lockouts map[string]lockout
	// leases maps the name of each Lease that one of our shards could have, or could have had, to its key.
	leases map[string]string
	// surplus holds the keys of the shards that were seen on their way out. assumed counts those that were not seen.
	surplus map[string]bool
	assumed int
}

// planner adds one pool's part to a Plan.
type planner struct {
	Input
	pool   *shards.Pool
	memory *Memory
	say    events.Words
	plan   *Plan
}

// Provision makes the plan. memories has one for each pool, in the same order.
func Provision(in Input, memories []*Memory) *Plan {
	plan := &Plan{Fences: map[string]bool{}}
	for i, pool := range in.Inventory.Pools {
		p := &planner{Input: in, pool: pool, memory: memories[i], say: in.Inventory.Say, plan: plan}
		p.provision()
	}
	return plan
}

func (p *planner) provision() {
	lockedOut := p.lockOut()
	p.tendLeases(lockedOut)
	p.deletePods()
	p.holdMain()
	if !p.pool.Parked {
		p.memory.parkedSince = time.Time{}
	}
	switch {
	case p.pool.Parked:
		p.park()
	case p.pool.InOrder() && p.pool.Only == "":
		p.createAndDelete()
		p.bringBack()
		p.dismantle()
		p.retire()
		p.roll()
		p.stopAndStart(lockedOut)
		p.amendAll()
		p.tendService()
		p.sweepLeases()
	default:
		p.stopAndStart(lockedOut)
	}
}

func (p *planner) createAndDelete() {
	// Deleting a shard whose unfinished trial is all that keeps a template from the others would let a bad one through.
	rolling := p.pool.Has(func(sh *shards.Shard) bool { return sh.Wanted && sh.Managed() && !sh.Current })
	for _, sh := range p.pool.Shards {
		guardsRollout := rolling && sh.OnTrial() && sh.Current
		switch {
		case sh.Wanted && sh.Deployment == nil && sh.Ours():
			d := p.newShard(sh.Key)
			event := p.say.ShardCreated(d, sh.Key, p.Inventory.Main.Deployment.Name)
			p.change(Change{Action: shards.Create, Shard: sh, To: d, Only: Always, Event: event})
		case !sh.Wanted && sh.Managed() && sh.Activity.Objects == 0 && !guardsRollout:
			p.deleteShard(sh, IfEmpty, "it is surplus and empty")
		}
	}
}

func (p *planner) deleteShard(sh *shards.Shard, only Precondition, why string) {
	p.change(Change{Action: shards.Delete, Shard: sh, Only: only, Event: p.say.ShardDeleted(sh.Deployment, sh.Key, why)})
}

// dismantle deletes the shards that a drain cannot empty, once the main controller is gone: a pin does not outlast Flux.
func (p *planner) dismantle() {
	const why = "the main controller is gone"
	for _, sh := range p.pool.Shards {
		switch {
		case !p.Inventory.MainGone || !sh.Managed():
		case sh.Stopped() || p.Inventory.FluxGone:
			p.deleteShard(sh, Always, why)
		case sh.Stop.Idle && !emptiesByAbsence(sh):
			p.deleteShard(sh, IfIdle, why)
		}
	}
}

func (p *planner) newShard(key string) *appsv1.Deployment {
	d := p.pool.Template.Deployment(key)
	d.Annotations[shards.SourceAnnotation] = p.Inventory.Source
	if model := shards.Find(p.pool.Shards, p.pool.Rollout.Model); model != nil {
		d = cmp.Or(p.Inventory.Settings.Program.Copy(model.Deployment, key), d)
	}
	d.Annotations[shards.StoredAnnotation] = clone.TemplateHash(d)
	return d
}

// retire deletes each Deployment that cannot become a shard, once all its keys are empty.
func (p *planner) retire() {
	inUse := func(key string) bool { return p.Objects(key) > 0 }
	for _, sh := range p.pool.Shards {
		if sh.Ownership != shards.Retiring {
			continue
		}
		d := sh.Deployment
		if sh.Health.Liveness == shards.ReasonDead && !shards.ScaledToZero(d) {
			p.report(p.say.RetiringShardDown(d))
		}
		if d.DeletionTimestamp == nil && !slices.ContainsFunc(sh.Controller.Keys(), inUse) {
			p.change(Change{Action: shards.Delete, Shard: sh, Only: IfEmpty, Event: p.say.ShardRetired(d)})
		}
	}
}

// park takes the shards to zero replicas after the main controller. Stopping aborts what runs, so each
// gets a while to become idle. But whoever stopped Flux wants it stopped, and an object that
// keeps retrying is never idle. When all of Flux is being removed, nothing is waited for.
func (p *planner) park() {
	inv := p.Inventory
	if inv.Main != nil && shards.ScaledToZero(inv.Main.Deployment) {
		p.report(p.say.MainScaledToZero(inv.Main.Deployment, p.patience()))
	}
	if p.pool.Only != "" {
		// A drain of one shard does nothing but empty that shard.
		return
	}
	p.memory.parkedSince = cmp.Or(p.memory.parkedSince, p.Now)
	for _, sh := range p.pool.Shards {
		if !sh.Managed() || sh.SwitchedOff() || shards.ScaledToZero(sh.Deployment) {
			continue
		}
		// The time for which a shard had been waiting for a roll does not count.
		waited := min(sh.Stop.Waited, p.Now.Sub(p.memory.parkedSince))
		switch {
		case inv.FluxGone || waited >= p.patience():
			p.stop(sh, Always, p.say.ShardParked(sh.Deployment, sh.Key))
		case sh.Stop.Idle:
			p.stop(sh, IfIdle, p.say.ShardParked(sh.Deployment, sh.Key))
		}
	}
}

// patience is how long running actions are waited for before harm is accepted.
// A short IdleWait is meant for rolls, which do none.
func (p *planner) patience() time.Duration { return max(timing.Cooldown, p.IdleWait) }

// sweepLeases finds the Leases of shards that are gone, pods and all, and those that a shard had under another selector.
func (p *planner) sweepLeases() {
	inv := p.Inventory
	if inv.Unsure() {
		return
	}
	p.learnLeaseNames()
	for i := range p.Snapshot.Leases {
		name := p.Snapshot.Leases[i].Name
		key, ours := p.memory.leases[name]
		if !ours {
			continue
		}
		if sh := inv.Shard(key); sh == nil || sh.Current && !sh.Leaseless && sh.LeaseName != name {
			p.deleteLease(name)
		}
	}
}

// LeaseNames yields the name of each Lease that a shard of the pool could have, or could have had.
func (m *Memory) LeaseNames() iter.Seq[string] { return maps.Keys(m.leases) }

// learnLeaseNames adds the names that the Leases have under the wanted template, unless they are known.
func (p *planner) learnLeaseNames() {
	inv := p.Inventory
	if _, known := p.memory.leases[inv.LeaseName(p.pool.Name.Key(clone.Max-1))]; known {
		return
	}
	if p.memory.leases == nil {
		p.memory.leases = map[string]string{}
	}
	for i := range clone.Max {
		key := p.pool.Name.Key(i)
		p.memory.leases[inv.LeaseName(key)] = key
		p.memory.leases[inv.Settings.Program.LeaseName(object.Selector(key))] = key
	}
}
