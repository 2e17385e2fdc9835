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
	return &all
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
