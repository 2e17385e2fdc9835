package inventory

import (
	"slices"

	"flux-sharder/internal/object"
)

// Join returns the inventory of all of a kind's shards, from that of each pool. What does not add up is the first one's.
func Join(pools []*Inventory) *Inventory {
	if len(pools) == 1 {
		return pools[0]
	}
	all := *pools[0]
	all.pools, all.Shards, all.Events, all.Count = pools, nil, nil, 0
	for _, inv := range pools {
		all.Shards, all.Events, all.Count = append(all.Shards, inv.Shards...), append(all.Events, inv.Events...), all.Count+inv.Count
		all.Blocked, all.Overlap = all.Blocked || inv.Blocked, all.Overlap || inv.Overlap
	}
	// A pool with nothing to run says nothing of the install.
	all.Mode = pools[max(slices.IndexFunc(pools, func(inv *Inventory) bool { return inv.Count > 0 || slices.ContainsFunc(inv.Shards, (*Shard).Managed) }), 0)].Mode
	return &all
}

// AllBlocked reports whether the install, or each pool's own settings, keep every wanted shard from being made.
func (inv *Inventory) AllBlocked() bool {
	return inv.Blocked && !slices.ContainsFunc(inv.All(), func(one *Inventory) bool { return one.Count > 0 && !one.Blocked })
}

// Pool is the one that the inventory was taken of.
func (inv *Inventory) Pool() object.Pool { return inv.Settings.Clone.Pool }

// All returns the inventory of each pool, the default one first.
func (inv *Inventory) All() []*Inventory {
	if inv.pools == nil {
		return []*Inventory{inv}
	}
	return inv.pools
}

// Of returns the inventory of one pool, or the default pool's if there is no such pool.
func (inv *Inventory) Of(pool object.Pool) *Inventory {
	if inv.pools == nil {
		return inv
	}
	return inv.pools[max(slices.IndexFunc(inv.pools, func(one *Inventory) bool { return one.Pool() == pool }), 0)]
}
