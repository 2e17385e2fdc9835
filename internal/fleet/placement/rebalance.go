package placement

import (
	"cmp"
	"slices"
	"sort"

	"flux-sharder/internal/handover"
	"flux-sharder/internal/object"
)

// balancer evens out the load of the shards that take work.
type balancer struct {
	bins []*bin
	// movable holds each bin's groups that may leave it, the lightest first.
	movable map[*bin][]*group
	mean    float64
}

// rebalance leaves the groups alone until a move could narrow a spread that is
// past the threshold. Then it goes on until no move helps, so that the result is
// far from the threshold and planning it again moves nothing.
func (p *planner) rebalance(pool object.Pool) {
	b := balancer{movable: map[*bin][]*group{}}
	total := 0
	for i := range p.bins {
		// A shard that takes no work yet stops all rebalancing, and may be why the load is uneven.
		if s := &p.bins[i]; s.pool == pool && (s.WillTakeWork() || !p.Rebalance[pool] && s.OnHold() && !p.Scope.Foreign[s.Key]) {
			b.bins = append(b.bins, s)
			total += s.weight
		}
	}
	if len(b.bins) < 2 {
		return
	}
	b.mean = float64(total) / float64(len(b.bins))
	// No placement is more even than within one object.
	threshold := max(p.Scope.Threshold*b.mean, 1)
	if b.spread() <= threshold {
		return
	}
	p.plan.Pools[pool].Uneven = true
	if !p.Rebalance[pool] {
		return
	}
	b.findMovable(p.groups, pool)
	if from, to := b.pair(); from == nil || float64(from.weight-to.weight) <= threshold {
		return
	}
	for from, to := b.pair(); from != nil; from, to = b.pair() {
		b.move(from, to)
	}
	p.plan.Pools[pool].Uneven = b.spread() > threshold
}

func (b *balancer) findMovable(all []*group, pool object.Pool) {
	for _, g := range all {
		if g.pool == pool && g.home != nil && g.pin == nil && len(g.members) > 0 && !g.Settled && g.reason != handover.Isolation {
			b.movable[g.home] = append(b.movable[g.home], g)
		}
	}
	for _, groups := range b.movable {
		slices.SortStableFunc(groups, func(x, y *group) int { return cmp.Compare(x.weight, y.weight) })
	}
}

// spread returns how much more the heaviest shard carries than the lightest.
func (b *balancer) spread() float64 {
	heaviest := slices.MaxFunc(b.bins, byWeight)
	lightest := slices.MinFunc(b.bins, byWeight)
	return float64(heaviest.weight - lightest.weight)
}

func byWeight(a, b *bin) int { return cmp.Compare(a.weight, b.weight) }

// pair returns the lightest shard that is not under pressure, and the heaviest one that has a group worth sending there.
func (b *balancer) pair() (from, to *bin) {
	for _, s := range b.bins {
		if !s.Pressure.Full && !s.Pressure.Avoid && (to == nil || s.weight < to.weight) {
			to = s
		}
	}
	for _, s := range b.bins {
		if to == nil || from != nil && s.weight <= from.weight {
			continue
		}
		if groups := b.movable[s]; len(groups) > 0 && worthMoving(groups[0].weight, s.weight-to.weight) {
			from = s
		}
	}
	return from, to
}

// worthMoving reports whether a move at least halves the gap between two shards or
// leaves the giver the heavier one. Anything larger mostly swaps their places.
func worthMoving(weight, gap int) bool { return 4*weight <= 3*gap }

// move sends the largest group that takes neither shard past the mean, or else the smallest.
func (b *balancer) move(from, to *bin) {
	groups := b.movable[from]
	room := min(float64(from.weight)-b.mean, b.mean-float64(to.weight))
	i := max(sort.Search(len(groups), func(i int) bool { return float64(groups[i].weight) > room })-1, 0)
	g := groups[i]
	b.movable[from] = slices.Delete(groups, i, i+1)
	at := sort.Search(len(b.movable[to]), func(i int) bool { return b.movable[to][i].weight > g.weight })
	b.movable[to] = slices.Insert(b.movable[to], at, g)
	g.moveTo(to, handover.Rebalance)
}
