package placement

import (
	"cmp"
	"slices"

	"flux-sharder/internal/fleet/shards"
	"flux-sharder/internal/handover"
	"flux-sharder/internal/object"
)

// finish turns homes into moves.
func (p *planner) finish() {
	plan := p.plan
	plan.Homes = make(map[string]string, len(p.groups))
	plan.Groups = len(p.groups)
	plan.Moves = slices.Grow(plan.Moves, p.countAway())
	for _, g := range p.groups {
		if load := plan.Pools[g.pool]; len(g.members) > load.LargestSize {
			load.Largest = g.name
			load.LargestSize = len(g.members)
		}
		if g.home != nil {
			plan.Homes[g.name] = g.home.Key
			g.home.Groups++
			g.home.Objects += len(g.members)
		}
		if g.origin != nil && g.origin != g.home {
			plan.Transfers = append(plan.Transfers, Transfer{Group: g.name, From: g.origin.Key, To: g.home.Key, Reason: g.reason})
		}
		p.route(g)
	}
	p.postponeDependents()
	for _, b := range p.bins {
		plan.Loads[b.Key] = b.Load
	}
	slices.SortFunc(plan.Claims, object.Compare)
	plan.bins = p.bins
}

// countAway counts the objects that are not on their group's shard.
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

// route adds the moves that take a group's objects home, or to the main controller.
func (p *planner) route(g *group) {
	plan := p.plan
	first := len(plan.Moves)
	unfinished := false
	for _, m := range g.members {
		claim := m.claim
		away := !m.ending && (g.home == nil || g.home != m.on)
		hasHome := g.home != nil && g.home.WillTakeWork()
		unfinished = unfinished || away && hasHome
		if away {
			move, ok := p.nextMove(g, m)
			if ok {
				plan.Moves = append(plan.Moves, move)
			}
			// Under a profile it may be the key that puts an object in scope.
			claim = claim || ok && move.To == object.MainKey && p.Scope.GroupBy.Profile != nil
		}
		if claim {
			plan.Claims = append(plan.Claims, m.object.ID)
		}
	}
	if unfinished {
		plan.Intents[g.name] = Intent{To: g.home.Key, Reason: cmp.Or(g.reason, handover.Regroup)}
	}
	sortMoves(plan.Moves[first:])
}

// nextMove returns the move that an object away from its home can make now, if there is one.
func (p *planner) nextMove(g *group, m member) (handover.Move, bool) {
	move := handover.Move{Object: m.object, Group: g.name}
	expected := g.home != nil && g.home.WillTakeWork() && !g.home.TakesWork()
	switch {
	case g.home != nil && g.home.TakesWork():
		move.To = g.home.Key
		move.Reason = reasonToMove(g, m)
		return move, true
	case !expected && p.mayReturn(g, m):
		move.Reason = p.ToMain[g.pool]
		return move, true
	case expected && (m.on == nil || !m.on.FailsOver()):
		// Only a failover does not wait for a shard that is starting.
		p.postponed = append(p.postponed, m.object.ID)
		return move, false
	default:
		return p.moveWithinOldPool(g, m)
	}
}

// postponeDependents takes back the moves of the objects that need one whose shard has yet to start. That one
// would follow within seconds, and not be Ready while they are reconciled. An urgent move does not wait.
func (p *planner) postponeDependents() {
	if len(p.postponed) == 0 {
		return
	}
	dependents := map[object.ID][]object.ID{}
	for _, m := range p.plan.Moves {
		o := m.Object
		if o.Applied == nil || !unhurried(&m, shards.Pressure{}) {
			continue
		}
		for _, needed := range o.Applied.Awaits {
			dependents[needed] = append(dependents[needed], o.ID)
		}
	}
	waiting := map[object.ID]bool{}
	for queue := p.postponed; len(queue) > 0; queue = queue[1:] {
		for _, id := range dependents[queue[0]] {
			if !waiting[id] {
				waiting[id] = true
				queue = append(queue, id)
			}
		}
	}
	p.plan.Moves = slices.DeleteFunc(p.plan.Moves, func(m handover.Move) bool { return waiting[m.Object.ID] })
}

func reasonToMove(g *group, m member) handover.Reason {
	switch {
	case m.on == nil && m.owned:
		return handover.NoShard
	case m.on == nil:
		return handover.Place
	case m.on.LosesWork():
		return m.on.MoveReason
	case g.reason == "" || g.reason == handover.Place:
		return handover.Regroup
	default:
		return g.reason
	}
}

// mayReturn reports whether an object with no shard to go to goes back to the main controller.
func (p *planner) mayReturn(g *group, m member) bool {
	key := m.object.Key
	why := p.ToMain[g.pool]
	if why == "" || key == object.MainKey {
		return false
	}
	// A placeholder key is left as it is if the main controller runs the object anyway, or only the shards' keys come off.
	if p.Scope.Adopts(key) && (p.MainWatches(key) || why == handover.Overlap) {
		return false
	}
	return m.on == nil || m.on.LosesWork()
}

func sortMoves(moves []handover.Move) {
	slices.SortFunc(moves, func(a, b handover.Move) int { return object.Compare(a.Object.ID, b.Object.ID) })
}
