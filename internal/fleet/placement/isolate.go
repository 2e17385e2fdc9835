package placement

import "flux-sharder/internal/handover"

// fullShare is 1, less what adding up fractions can lose.
const fullShare = 0.9999

// weigh returns a group's load. One that holds all of a shard's workers weighs
// twice the mean shard, so that even with two shards the other looks no heavier.
func (p *planner) weigh(g *group) int {
	return len(g.members) + int(g.Share*2*float64(p.plan.Objects)/float64(max(len(p.bins), 1)))
}

// isolate sends the neighbours of whoever saturates a shard to shards with free workers,
// and no more work than those can begin: the rest would only wait there instead.
func (p *planner) isolate() {
	for _, g := range p.groups {
		if !g.mustFlee() {
			continue
		}
		to := preferring(p.bins, func(b *bin) bool { return b.open() && !b.Full && b.Demand < fullShare })
		if to == nil {
			p.plan.Trapped++
			continue
		}
		to.Demand += g.Wanted
		g.moveTo(to, handover.Isolation)
	}
}

func (g *group) mustFlee() bool {
	return g.home != nil && g.home.open() && g.home.Saturated && (g.Waiting || g.home.Choked) &&
		!g.Anchored && g.pin == nil && len(g.members) > 0
}

// preferring returns the lightest bin that passes ok, and one to avoid only if there is no other.
func preferring(bins []bin, ok func(*bin) bool) *bin {
	if b := lightest(bins, func(b *bin) bool { return ok(b) && !b.Avoid }); b != nil {
		return b
	}
	return lightest(bins, ok)
}
