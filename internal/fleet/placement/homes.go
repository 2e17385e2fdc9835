package placement

import (
	"cmp"
	"slices"

	"flux-sharder/internal/handover"
)

// settle gives each group a home: the one it has, else the least loaded shard, the heaviest group first.
func (p *planner) settle() {
	var homeless []*group
	pins := p.Scope.hasPins()
	for _, g := range p.groups {
		if pins {
			p.readPins(g)
		}
		g.Conduct = p.Conduct[g.name]
		g.weight = p.weigh(g)
		if b, reason := p.currentHome(g); b != nil {
			g.moveTo(b, reason)
			g.origin = b
		} else if len(g.members) > 0 {
			homeless = append(homeless, g)
		}
	}
	slices.SortStableFunc(homeless, func(a, b *group) int { return cmp.Compare(b.weight, a.weight) })
	for _, g := range homeless {
		if b := g.newHome(); b != nil {
			g.moveTo(b, handover.Place)
		}
	}
}

// readPins applies the user's pins to a group that no declared key ties down.
func (p *planner) readPins(g *group) {
	var key, namespace string
	for _, m := range g.members {
		o := m.object
		if o.Namespace == namespace {
			continue
		}
		namespace = o.Namespace
		if pin := p.Scope.PinOf(g.name, o); pin != "" && (key == "" || pin < key) {
			key = pin
		}
	}
	switch b := find(g.bins, key); {
	case key == "" || g.pin != nil:
	case b == nil || b.MoveReason == handover.Shrink:
		p.plan.BadPins = append(p.plan.BadPins, BadPin{Group: g.name, Key: key})
	case b.WillTakeWork():
		g.pin = b
		g.chosen = true
	}
}

// newHome saves a share for shards that are starting, but a failover does not wait for one.
func (g *group) newHome() *bin {
	if slices.ContainsFunc(g.members, func(m member) bool { return m.on != nil && m.on.FailsOver() }) {
		if b := preferring(g.bins, g.hasWork, (*bin).TakesWork); b != nil {
			return b
		}
	}
	return preferring(g.bins, g.hasWork, (*bin).WillTakeWork)
}

func (p *planner) currentHome(g *group) (*bin, handover.Reason) {
	if g.chosen {
		return g.pin, handover.Pin
	}
	if g.pin != nil {
		return g.pin, ""
	}
	if intent, ok := p.Intents[g.name]; ok {
		if b := find(g.bins, intent.To); b != nil && b.WillTakeWork() {
			return b, intent.Reason
		}
	}
	home := homeByLabels(g, p.Homes[g.name])
	// A probation can be long, and an object without a controller must not sit it out.
	if home != nil && home.OnHold() && home.FailsOver() && slices.ContainsFunc(g.members, member.stranded) {
		return nil, ""
	}
	return home, ""
}

// homeByLabels finds where a group is, or was going. If we wrote all its keys, that
// is its last home or, for want of one, where the newest key shows an unfinished
// move to lead. Otherwise most objects win.
func homeByLabels(g *group, last string) *bin {
	type share struct {
		bin    *bin
		count  int
		newest int64
	}
	shares := make([]share, 0, 2)
	allOurs := true
	for _, m := range g.members {
		b := m.on
		if b == nil || b.LosesWork() {
			continue
		}
		i := slices.IndexFunc(shares, func(s share) bool { return s.bin == b })
		if i < 0 {
			i = len(shares)
			shares = append(shares, share{bin: b})
		}
		shares[i].count++
		shares[i].newest = max(shares[i].newest, m.written)
		allOurs = allOurs && m.written != 0
	}
	if len(shares) == 0 {
		return nil
	}
	if i := slices.IndexFunc(shares, func(s share) bool { return s.bin.Key == last }); i >= 0 && allOurs {
		return shares[i].bin
	}
	return slices.MaxFunc(shares, func(a, b share) int {
		if allOurs && a.newest != b.newest {
			return cmp.Compare(a.newest, b.newest)
		}
		return cmp.Or(cmp.Compare(a.count, b.count), cmp.Compare(b.bin.Key, a.bin.Key))
	}).bin
}
