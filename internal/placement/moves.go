package placement

import (
	"cmp"
	"slices"

	"flux-sharder/internal/release"
)

// finish turns homes into moves.
func (p *planner) finish() {
	plan := p.plan
	plan.Homes, plan.Groups = make(map[string]string, len(p.groups)), len(p.groups)
	plan.Moves = slices.Grow(plan.Moves, p.countAway())
	for _, g := range p.groups {
		if len(g.members) > plan.LargestSize {
			plan.Largest, plan.LargestSize = g.name, len(g.members)
		}
		if g.home != nil {
			plan.Homes[g.name] = g.home.Key
			g.home.Groups++
			g.home.Releases += len(g.members)
		}
		if g.origin != nil && g.origin != g.home {
			plan.Transfers = append(plan.Transfers, Transfer{Group: g.name, From: g.origin.Key, To: g.home.Key, Reason: g.reason})
		}
		p.route(g)
	}
	for _, b := range p.bins {
		plan.Loads[b.Key] = b.Load
	}
	slices.SortFunc(plan.Claims, release.Compare)
	plan.bins = p.bins
}

// countAway counts the releases that are not on their group's shard.
func (p *planner) countAway() (n int) {
	for _, g := range p.groups {
		for _, m := range g.members {
			if g.home != nil && m.on != g.home {
				n++
			}
		}
	}
	return n
}

// route adds the moves that take a group's releases home, or to the main controller.
func (p *planner) route(g *group) {
	plan := p.plan
	first, unfinished := len(plan.Moves), false
	for _, m := range g.members {
		claim := m.claim
		switch {
		case m.ending, g.home != nil && g.home == m.on:
		case g.home != nil && g.home.openOrExpected():
			if unfinished = true; g.home.open() {
				plan.Moves = append(plan.Moves, Move{Release: m.release, To: g.home.Key, Reason: reasonToMove(g, m)})
			}
		case p.mayReturn(m):
			plan.Moves = append(plan.Moves, Move{Release: m.release, Reason: p.ToMain})
			// On Cozystack it is the key that puts a release in scope.
			claim = claim || p.Scope.GroupBy.Cozystack()
		}
		if claim {
			plan.Claims = append(plan.Claims, m.release.ID)
		}
	}
	if unfinished {
		plan.Intents[g.name] = Intent{To: g.home.Key, Reason: cmp.Or(g.reason, Regroup)}
	}
	sortMoves(plan.Moves[first:])
}

func reasonToMove(g *group, m member) Reason {
	switch {
	case m.on == nil && m.owned:
		return NoShard
	case m.on == nil:
		return Place
	case m.on.Role == Leaving:
		return m.on.Why
	case g.reason == "" || g.reason == Place:
		return Regroup
	default:
		return g.reason
	}
}

// mayReturn reports whether a release with no shard to go to goes back to the main controller.
func (p *planner) mayReturn(m member) bool {
	if key := m.release.Key; p.ToMain == "" || key == "" || p.Scope.Adopts(key) && p.MainWatches(key) {
		return false
	}
	return m.on == nil || m.on.Role == Leaving
}

func sortMoves(moves []Move) {
	slices.SortFunc(moves, func(a, b Move) int { return release.Compare(a.Release.ID, b.Release.ID) })
}
