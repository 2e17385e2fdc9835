package placement

import "flux-sharder/internal/handover"

// fullShare is 1, less what adding up fractions can lose.
const fullShare = 0.9999

// weigh returns a group's load. One that holds all of a shard's workers weighs
// twice the mean shard, so that even with two shards the other looks no heavier.
func (p *planner) weigh(g *group) int {
	return len(g.members) + int(g.Share*2*float64(p.plan.Pools[g.pool].Objects)/float64(max(len(g.bins), 1)))
}

// isolate sends the neighbours of whoever saturates a shard to shards with free workers,
// and no more work than those can begin: the rest would only wait there instead.
func (p *planner) isolate() {
	for _, g := range p.groups {
		if !g.mustFlee() {
			continue
		}
		to := preferring(g.bins, true, func(b *bin) bool { return b.TakesWork() && !b.Pressure.Full && b.demand < fullShare })
		if to == nil {
			p.plan.Pools[g.pool].Trapped++
			continue
		}
		to.demand += g.Wanted
		g.moveTo(to, handover.Isolation)
	}
}

func (g *group) mustFlee() bool {
	return g.home != nil && g.home.TakesWork() && g.home.Pressure.Saturated && (g.Waiting || g.home.Pressure.Blocked) &&
		!g.Anchored && g.pin == nil && len(g.members) > 0
}

// preferring returns the lightest of the least pressed bins that pass ok. A shard that
// is full only just now is as good as any for a group that has no work for it.
func preferring(bins []bin, hasWork bool, ok func(*bin) bool) *bin {
	for _, free := range []func(*bin) bool{
		func(b *bin) bool { return !b.Pressure.Avoid && (!b.Pressure.Full || !hasWork) },
		func(b *bin) bool { return !b.Pressure.Full },
		func(b *bin) bool { return !b.Pressure.Avoid },
		func(b *bin) bool { return !b.Pressure.Saturated },
	} {
		if b := lightest(bins, func(b *bin) bool { return ok(b) && free(b) }); b != nil {
			return b
		}
	}
	return lightest(bins, ok)
}
