package fleet

import (
	"maps"
	"slices"

	"flux-sharder/internal/clone"
	"flux-sharder/internal/fleet/autoscale"
	"flux-sharder/internal/fleet/inventory"
	"flux-sharder/internal/fleet/provision"
	"flux-sharder/internal/fleet/rollout"
	"flux-sharder/internal/fleet/shards"
	"flux-sharder/internal/object"
	"flux-sharder/internal/snapshot"
)

func (p *poolMemory) name() object.Pool { return p.settings.Clone.Pool }

func (m *Memory) startPools(settings *Settings, snap *snapshot.Snapshot, stored Stored) {
	for _, pool := range settings.AllPools() {
		p := &poolMemory{settings: pool}
		p.count.Count = pool.Shards
		if auto := pool.Auto; auto != nil {
			standing := settings.StandingCount(p.name(), snap.Deployments)
			p.count.Count = min(max(standing, auto.Min), auto.Max)
		}
		m.pools = append(m.pools, p)
	}
	for _, name := range slices.Sorted(maps.Keys(stored.Pools)) {
		m.keepPool(object.NamedPool(name))
	}
	for _, p := range m.pools {
		own := stored.of(p.name())
		p.rollout = rollout.Restored(own.Halted, own.Reserved)
		p.states.FallenBack = own.Fallback
	}
}

// keepRemovedPools finds the pools that are not in the settings, and still have a shard, a Service or a Lease.
func (m *Memory) keepRemovedPools(settings *Settings, snap *snapshot.Snapshot) {
	for _, name := range slices.Concat(settings.StandingPools(snap.Deployments), settings.ServedPools(snap.Services)) {
		m.keepPool(name)
	}
	for i := range snap.Leases {
		if name, late := m.lateLeases[snap.Leases[i].Name]; late {
			maps.DeleteFunc(m.lateLeases, func(_ string, of object.Pool) bool { return of == name })
			m.keepPool(name)
		}
	}
}

// keepPool adds a pool that is not known as one that wants no shards.
func (m *Memory) keepPool(name object.Pool) {
	if !slices.ContainsFunc(m.pools, func(p *poolMemory) bool { return p.name() == name }) {
		m.pools = append(m.pools, &poolMemory{settings: Pool{Clone: clone.Options{Pool: name}}, removed: true})
	}
}

// forgetEmptiedPools drops the removed pools of which a new plan finds nothing left.
func (m *Memory) forgetEmptiedPools(d *Decision) {
	if !d.Replanned || len(d.Provision.UnusedLeases)+len(d.Provision.UnusedServices) > 0 {
		return
	}
	keys := slices.Collect(maps.Keys(d.Survey.Activity))
	for _, p := range slices.Clone(m.pools) {
		pool := d.Inventory.Pool(p.name())
		tidied := pool.Allows(shards.Delete, "")
		if p.removed && tidied && !pool.Has((*shards.Shard).Ours) && !slices.ContainsFunc(keys, pool.Name.Has) {
			m.forgetPool(p, d.Snapshot)
		}
	}
}

// forgetPool drops a pool, and keeps only the names of its Leases. Such a Lease can
// still appear, as our cache may lag and a deleted pod can write for a moment.
func (m *Memory) forgetPool(p *poolMemory, snap *snapshot.Snapshot) {
	m.pools = slices.DeleteFunc(m.pools, func(other *poolMemory) bool { return other == p })
	for name := range p.provision.LeaseNames() {
		// A Lease that was left standing is someone else's.
		if snap.Lease(name) == nil {
			m.lateLeases[name] = p.name()
		}
	}
}

func (m *Memory) wantedPools() []inventory.WantedPool {
	wanted := make([]inventory.WantedPool, len(m.pools))
	for i, p := range m.pools {
		wanted[i] = inventory.WantedPool{
			Clone:         p.settings.Clone,
			Count:         p.count.Count,
			FallbackAfter: p.settings.FallbackAfter,
			Removed:       p.removed,
		}
	}
	return wanted
}

// queuedPools returns the pools whose rollout was waiting for another pool's in the last decision.
func (m *Memory) queuedPools() map[object.Pool]bool {
	queued := map[object.Pool]bool{}
	for _, p := range m.pools {
		queued[p.name()] = p.rollout.Last.Queued
	}
	return queued
}

func (m *Memory) rollouts() []*rollout.Memory {
	all := make([]*rollout.Memory, len(m.pools))
	for i, p := range m.pools {
		all[i] = &p.rollout
	}
	return all
}

func (m *Memory) provisions() []*provision.Memory {
	all := make([]*provision.Memory, len(m.pools))
	for i, p := range m.pools {
		all[i] = &p.provision
	}
	return all
}

// resize chooses the next count of each pool whose count is auto.
func (d *Decision) resize(m *Memory) {
	for i, p := range m.pools {
		if p.settings.Auto == nil {
			continue
		}
		pool := d.Inventory.Pools[i]
		load := d.Placement.Of(pool.Name)
		// Another shard is no use while the last one has not come up.
		comingUp := pool.Has(func(sh *shards.Shard) bool { return sh.Wanted && sh.Ours() && !sh.TakesWork() })
		demand := autoscale.Demand{
			Objects: load.Objects,
			Groups:  load.Groups,
			Starved: pool.Saturated() && load.Trapped > 0 && !comingUp,
			Pressed: pool.Has(func(sh *shards.Shard) bool { return sh.Pressure.Avoid }),
		}
		d.report(p.count.Choose(d.Now, *p.settings.Auto, d.Inventory, pool, demand))
	}
}
