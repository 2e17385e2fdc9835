package placement

import (
	"flux-sharder/internal/handover"
	"flux-sharder/internal/object"
)

// A straggler is an object that has the key of another pool than the one that it belongs to. Until
// its own pool takes it, the pool that it is in looks after it, so that it is never without a controller.

// noteStraggler records the shard of one of the group's objects, if it takes work and is in another pool. on may be nil.
func (g *group) noteStraggler(on *bin) {
	if on == nil || on.pool == g.pool || !on.TakesWork() {
		return
	}
	on.stragglers++
	if known := g.shelters[on.pool]; known == nil || on.Key < known.Key {
		g.setShelter(on)
	}
}

func (g *group) setShelter(b *bin) {
	if g.shelters == nil {
		g.shelters = map[object.Pool]*bin{}
	}
	g.shelters[b.pool] = b
}

// moveWithinOldPool returns the move of a straggler whose shard cannot keep it. It goes to another
// shard of the pool that it is in, or to the main controller if that pool has fallen back.
func (p *planner) moveWithinOldPool(g *group, m member) (handover.Move, bool) {
	move := handover.Move{Object: m.object, Group: g.name}
	key := m.object.Key
	pool := object.PoolOf(key)
	if !m.owned || pool == g.pool || !pool.Has(key) {
		return move, false
	}
	if on := p.byKey[key]; on != nil && !on.LosesWork() {
		return move, false
	}
	to := p.shelter(g, pool)
	if to == nil {
		move.Reason = handover.Fallback
		return move, p.ToMain[pool] == handover.Fallback
	}
	to.stragglers++
	move.To = to.Key
	move.Reason = reasonToMove(g, m)
	return move, true
}

// shelter returns the open shard of another pool on which a group's stragglers stay together, or nil.
func (p *planner) shelter(g *group, pool object.Pool) *bin {
	if known := g.shelters[pool]; known != nil {
		return known
	}
	// Stragglers count only here. A pool's own groups are not rebalanced for objects that are about to leave it.
	var weighed []bin
	for _, b := range within(p.bins, pool) {
		b.weight += b.stragglers
		weighed = append(weighed, b)
	}
	best := preferring(weighed, g.hasWork, (*bin).TakesWork)
	if best == nil {
		return nil
	}
	g.setShelter(p.byKey[best.Key])
	return g.shelters[pool]
}
