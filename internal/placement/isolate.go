package placement

// Pressure is how hard a shard's workers are pressed. Its zero value is not at all.
type Pressure struct {
	// Full means that it has no worker to offer.
	Full bool
	// Spoken is the share of its workers that are held, or that waiting work will take next.
	Spoken float64
	// Avoid means that groups should go elsewhere if they can.
	Avoid bool
	// Saturated shards lose the groups that have work waiting, and Choked ones all that are not anchored.
	Saturated, Choked bool
}

// Conduct is what a group has been doing. Its zero value is nothing of note.
type Conduct struct {
	// Share is how much of one shard's worker time it has used lately, from 0 to 1.
	Share float64
	// Waiting means that it has work that no worker has begun.
	Waiting bool
	// Wanted is the share of a shard's workers that this work would take.
	Wanted float64
	// Anchored groups do not flee a saturated shard, and Settled ones are not rebalanced.
	Anchored, Settled bool
}

// fullShare is 1, less what adding up fractions can lose.
const fullShare = 0.9999

// weigh returns a group's load. One that holds all of a shard's workers weighs
// twice the mean shard, so that even with two shards the other looks no heavier.
func (p *planner) weigh(g *group) int {
	return len(g.members) + int(g.Share*2*float64(p.plan.Releases)/float64(max(len(p.bins), 1)))
}

// isolate sends the neighbours of whoever saturates a shard to shards with free workers,
// and no more work than those can begin: the rest would only wait there instead.
func (p *planner) isolate() {
	for _, g := range p.groups {
		if !g.mustFlee() {
			continue
		}
		to := preferring(p.bins, func(b *bin) bool { return b.open() && !b.Full && b.Spoken < fullShare })
		if to == nil {
			p.plan.Trapped++
			continue
		}
		to.Spoken += g.Wanted
		g.moveTo(to, Isolation)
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
