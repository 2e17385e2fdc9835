package fleet

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"flux-sharder/internal/clone"
	"flux-sharder/internal/events"
	"flux-sharder/internal/fleet/autoscale"
	"flux-sharder/internal/fleet/inventory"
	"flux-sharder/internal/fleet/placement"
	"flux-sharder/internal/fleet/provision"
	"flux-sharder/internal/fleet/rollout"
	"flux-sharder/internal/fleet/shardstate"
	"flux-sharder/internal/object"
	"flux-sharder/internal/snapshot"
)

// Pool is what the user chose for one set of shards.
type Pool struct {
	// Clone.Pool names it.
	Clone clone.Options
	// Shards is the count, unless Auto is set.
	Shards int
	Auto   *autoscale.Limits
	// FallbackAfter is zero for never.
	FallbackAfter time.Duration
}

// pool holds the memory of the phases that each pool goes through by itself.
type pool struct {
	Pool
	scaler      autoscale.Scaler
	inventory   inventory.Taker
	states      shardstate.Assigner
	rollout     rollout.Roller
	provisioner provision.Provisioner
	// removed means that it is no longer in the settings, and is kept until nothing is left of it.
	removed bool
}

// PoolDecision is one pool's part of a Decision.
type PoolDecision struct {
	Name      object.Pool
	Inventory *inventory.Inventory
	States    *shardstate.States
	Rollout   rollout.Step
	Provision *provision.Plan
}

// Of returns a pool's part, which allows nothing if there is no such pool.
func (d *Decision) Of(name object.Pool) *PoolDecision {
	if i := slices.IndexFunc(d.Pools, func(p *PoolDecision) bool { return p.Name == name }); i >= 0 {
		return d.Pools[i]
	}
	return &PoolDecision{Name: name, Inventory: &inventory.Inventory{}, States: &shardstate.States{}}
}

// AllPools returns every pool of the settings, the default one first.
func (s *Settings) AllPools() []Pool {
	return append([]Pool{{s.Clone, s.Shards, s.Auto, s.FallbackAfter}}, s.Named...)
}

// patience is the shortest time after which any pool falls back, or zero.
func (s *Settings) patience() (shortest time.Duration) {
	for _, p := range s.AllPools() {
		if p.FallbackAfter > 0 {
			shortest = min(cmp.Or(shortest, p.FallbackAfter), p.FallbackAfter)
		}
	}
	return shortest
}

// keep adds, as pools of no shards, those that are not known.
func (d *Decider) keep(names object.Pools) {
	for _, name := range names {
		if !slices.ContainsFunc(d.pools, func(p *pool) bool { return p.Clone.Pool == name }) {
			d.pools = append(d.pools, &pool{Pool: Pool{Clone: clone.Options{Pool: name}}, inventory: d.pools[0].inventory.Restarted(), removed: true})
		}
	}
}

// updatePools forgets the removed pools of which nothing is left, and finds those that have a shard, a Service or a late Lease.
func (d *Decider) updatePools(snap *snapshot.Snapshot) (names object.Pools) {
	for _, p := range slices.Clone(d.pools) {
		if p.removed && d.last.gone(p.Clone.Pool) {
			d.forget(p)
		}
	}
	for i := range snap.Leases {
		if name, late := d.lateLeases[snap.Leases[i].Name]; late {
			maps.DeleteFunc(d.lateLeases, func(_ string, of object.Pool) bool { return of == name })
			d.keep(object.Pools{name})
		}
	}
	d.keep(d.settings.StandingPools(snap.Deployments))
	d.keep(d.settings.ServedPools(snap.Services))
	for _, p := range d.pools[1:] {
		names = append(names, p.Clone.Pool)
	}
	return names
}

// forget drops a removed pool. A Lease of it can still appear: our cache may lag, and a deleted pod can write for a moment.
func (d *Decider) forget(p *pool) {
	d.pools = slices.DeleteFunc(d.pools, func(other *pool) bool { return other == p })
	for name := range p.provisioner.LeaseNames() {
		// One that was left standing is someone else's.
		if d.last.Snapshot.Lease(name) == nil {
			d.lateLeases[name] = p.Clone.Pool
		}
	}
}

func (d *Decision) gone(name object.Pool) bool {
	p := d.Of(name)
	return p.Inventory.Mode == inventory.Normal && !p.Inventory.Paused && p.Inventory.Settings.Only == "" && d.Replanned &&
		!slices.ContainsFunc(p.Inventory.Shards, func(sh *inventory.Shard) bool { return !sh.Foreign() }) &&
		len(p.Provision.UnusedLeases) == 0 && len(p.Provision.UnusedServices) == 0 && !slices.ContainsFunc(slices.Collect(maps.Keys(d.Survey.Activity)), name.Has)
}

// takeInventory gives each pool its count, and finds who runs what.
func (d *Decider) takeInventory(now time.Time, snap *snapshot.Snapshot) (parts []*PoolDecision, _ *inventory.Inventory, said []events.Event) {
	names := d.updatePools(snap)
	all := make([]*inventory.Inventory, len(d.pools))
	for i, p := range d.pools {
		name, settings := p.Clone.Pool, d.settings.Settings
		settings.Clone, settings.Pools = p.Clone, names
		settings.Removed = p.removed
		count, resized := p.scaler.Choose(now, d.last.Of(name).Inventory, d.last.demand(name))
		all[i] = p.inventory.Take(now, &settings, snap, count)
		parts, said = append(parts, &PoolDecision{Name: name, Inventory: all[i]}), append(said, resized...)
	}
	return parts, inventory.Join(all), said
}

func (d *Decider) assignStates(now time.Time, parts []*PoolDecision, in shardstate.Input) *shardstate.States {
	joined, all := in.Inventory, make([]*shardstate.States, len(parts))
	for i, part := range parts {
		rolled := d.last.Of(part.Name).Rollout
		in.Inventory = part.Inventory
		in.Emptying = rolled.Emptying
		in.Reserved = rolled.Reserved
		in.FallbackAfter = d.pools[i].FallbackAfter
		all[i] = d.pools[i].states.Assign(now, in)
		part.States = all[i]
	}
	return shardstate.Join(joined, all)
}

// provide rolls and provisions each pool. A change that they all share waits for the pool that tries it first.
func (d *Decider) provide(now time.Time, parts []*PoolDecision, loads map[string]placement.Load, in provision.Input) (_ *provision.Plan, said []events.Event) {
	rolls := make([]rollout.Input, len(parts))
	for i, part := range parts {
		rolls[i] = rollout.Input{
			Inventory: part.Inventory, States: part.States, Survey: in.Survey, Idle: in.Idle.Idle, Unheard: in.Idle.Unheard, Loads: loads, IdleWait: in.IdleWait,
			Overdue: d.last.Of(part.Name).Rollout.Emptying,
		}
	}
	pilot := rollout.Pilot(rolls)
	all := make([]*provision.Plan, len(parts))
	for i, part := range parts {
		rolls[i].Pilot = pilot
		part.Rollout = d.pools[i].rollout.Advance(now, rolls[i])
		said = append(said, part.Rollout.Events...)
		in.Inventory = part.Inventory
		in.States = part.States
		in.Rollout = part.Rollout
		part.Provision = d.pools[i].provisioner.Provision(now, in)
		all[i] = part.Provision
	}
	return provision.Join(all), said
}

// queued returns the pools whose rollout waits for another pool's.
func (d *Decision) queued() map[object.Pool]bool {
	pools := map[object.Pool]bool{}
	for _, p := range d.Pools {
		pools[p.Name] = p.Rollout.Queued
	}
	return pools
}

func (d *Decision) demand(name object.Pool) autoscale.Demand {
	load := d.Placement.Of(name)
	demand := autoscale.Demand{Objects: load.Objects, Groups: load.Groups, Starved: d.Pressure.Saturated[name] && load.Trapped > 0}
	for _, sh := range d.Of(name).States.Shards {
		demand.Pressed = demand.Pressed || d.Pressure.Shards[sh.Key].Avoid
		// Another shard is no use while the last one has not come up.
		demand.Starved = demand.Starved && (!sh.Wanted || sh.Foreign() || sh.Accepting())
	}
	return demand
}

func (d *Decision) emptying() map[object.Pool]bool {
	pools := map[object.Pool]bool{}
	for _, p := range d.Pools {
		pools[p.Name] = p.Rollout.Emptying != ""
	}
	return pools
}

// Halted reports whether the rollout of any pool has.
func (d *Decision) Halted() bool {
	return slices.ContainsFunc(d.Pools, func(p *PoolDecision) bool { return p.Rollout.Halted != "" })
}

// Fixed returns the settings with every count as it is in the decision, and with no fallback.
func (d *Decision) Fixed() Settings {
	s := *d.Settings
	s.Shards, s.Auto, s.FallbackAfter, s.Named = d.Of(object.DefaultPool).Inventory.Count, nil, 0, slices.Clone(s.Named)
	for i, p := range s.Named {
		s.Named[i] = Pool{Clone: p.Clone, Shards: d.Of(p.Clone.Pool).Inventory.Count}
	}
	return s
}
