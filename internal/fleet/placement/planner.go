package placement

import (
	"cmp"
	"slices"

	"flux-sharder/internal/fleet/isolation"
	"flux-sharder/internal/fleet/shards"
	"flux-sharder/internal/handover"
	"flux-sharder/internal/object"
)

// bin is a shard while it is being filled.
type bin struct {
	*shards.Shard
	Load
	// demand starts as that of its Pressure, and grows with the work that this plan sends there.
	demand float64
	pool   object.Pool
	weight int
	// stragglers counts the objects on it that belong to another pool.
	stragglers int
}

func find(bins []bin, key string) *bin {
	for i := range bins {
		if bins[i].Key == key {
			return &bins[i]
		}
	}
	return nil
}

// lightest returns the first of the least loaded bins that pass ok, or nil.
func lightest(bins []bin, ok func(*bin) bool) *bin {
	var best *bin
	for i := range bins {
		if b := &bins[i]; ok(b) && (best == nil || b.weight < best.weight) {
			best = b
		}
	}
	return best
}

// member is an object and what the later passes need of it. A large fleet does not
// fit the processor's cache, so each object is read once.
type member struct {
	object *object.Object
	// on is the shard that its key names, or nil.
	on      *bin
	written int64
	// owned means that its key is a shard's, and claim that it needs a claim.
	owned, claim bool
	// ending means that the main controller is uninstalling it, which leaves nothing to move.
	ending bool
}

func (m member) stranded() bool {
	return m.on == nil && m.object.Key != object.MainKey || m.on != nil && m.on.LosesWork()
}

// group is the objects that stay together.
type group struct {
	name string
	pool object.Pool
	// bins are those of its pool.
	bins []bin
	// members are the objects that may be moved.
	members []member
	// shelters has, for each other pool that some members are still in, the open shard that they gather on, or nil.
	shelters map[object.Pool]*bin
	// size counts the pinned ones too.
	size, weight int
	hasWork      bool
	isolation.Conduct
	// pin is the shard that a pinned object ties the group to.
	pin *bin
	// chosen means that the pin is the user's instead.
	chosen bool
	// home is where it goes, and origin where it was or was going before this plan.
	home, origin *bin
	// reason is set when this plan, or an intent, chose the home.
	reason handover.Reason
}

func (g *group) moveTo(b *bin, reason handover.Reason) {
	if g.home != nil {
		g.home.weight -= g.weight
	}
	g.home = b
	g.reason = reason
	b.weight += g.weight
}

type planner struct {
	*Problem
	plan   *Plan
	bins   []bin
	byKey  map[string]*bin
	groups []*group
	// postponed are the objects that will move once their shard has started.
	postponed []object.ID
}

// Compute makes a plan.
func Compute(in *Problem) *Plan {
	p := planner{
		Problem: in,
		plan: &Plan{
			Intents:  map[string]Intent{},
			Loads:    map[string]Load{},
			Excluded: map[Exclusion]int{},
			Pools:    map[object.Pool]*PoolLoad{},
		},
		bins:  make([]bin, len(in.Shards)),
		byKey: make(map[string]*bin, len(in.Shards)),
	}
	for i, s := range in.Shards {
		p.bins[i] = bin{Shard: s, pool: object.PoolOf(s.Key), demand: s.Pressure.Demand}
		p.byKey[s.Key] = &p.bins[i]
	}
	p.gather()
	p.settle()
	if in.Isolate {
		p.isolate()
	}
	for pool := range p.plan.Pools {
		p.rebalance(pool)
	}
	p.finish()
	return p.plan
}

// gather sorts the objects into groups, and deals with those that belong to none.
func (p *planner) gather() {
	byName := map[string]*group{}
	var g *group
	for _, o := range p.Objects {
		if p.Scope.OfOtherInstall(o) {
			p.plan.Excluded[p.Scope.Exclusion(o)]++
			continue
		}
		if o.Contested() && !p.Scope.Adopts(o.Key) {
			p.plan.Contested = append(p.plan.Contested, o)
		}
		pinned := p.Scope.Pinned(o) && p.Scope.Owns(o.Key)
		if pinned {
			p.plan.Pins = append(p.plan.Pins, o)
			p.carry(o.Key)
		}
		to, held := p.Holds[o.ID]
		if why := p.Scope.Exclusion(o); why != "" {
			p.exclude(o, why, pinned || held)
			continue
		}
		p.plan.Objects++
		if held && !pinned {
			p.hold(o, to)
			continue
		}
		g = p.groupOf(byName, o, g)
		p.join(g, o, pinned)
	}
	for _, g := range p.groups {
		p.plan.Pools[g.pool].Objects += g.size
	}
	slices.SortFunc(p.groups, func(a, b *group) int { return cmp.Compare(a.name, b.name) })
	slices.SortFunc(p.plan.Pins, func(a, b *object.Object) int { return object.Compare(a.ID, b.ID) })
	sortMoves(p.plan.Moves)
}

func (p *planner) join(g *group, o *object.Object, pinned bool) {
	on := p.byKey[o.Key]
	g.noteStraggler(on)
	if on != nil && on.pool != g.pool && !on.LosesWork() {
		on = elsewhere
	}
	g.size++
	if pinned {
		g.pinTo(on)
		return
	}
	g.hasWork = g.hasWork || o.HasWork
	g.members = append(g.members, member{
		object:  o,
		on:      on,
		written: o.KeyWritten,
		owned:   p.Scope.Owns(o.Key),
		claim:   p.Scope.needsClaim(o),
		ending:  o.Key == object.MainKey && o.Terminating(),
	})
}

func (p *planner) groupOf(byName map[string]*group, o *object.Object, last *group) *group {
	name := p.Scope.Group(o)
	if last != nil && last.name == name {
		return last
	}
	g := byName[name]
	if g == nil {
		pool := p.Scope.PoolOf(o)
		g = &group{name: name, pool: pool, bins: within(p.bins, pool)}
		p.plan.Pools[pool] = cmp.Or(p.plan.Pools[pool], &PoolLoad{})
		p.plan.Pools[pool].Groups++
		if n := len(p.groups); n > 0 {
			// Tenants tend to be alike, so this mostly saves growing the slice.
			g.members = make([]member, 0, len(p.groups[n-1].members))
		}
		byName[name] = g
		p.groups = append(p.groups, g)
	}
	return g
}

// carry counts an object that stays on a shard whatever its group does.
func (p *planner) carry(key string) {
	if b := p.byKey[key]; b != nil {
		b.weight++
		b.Objects++
	}
}

func (p *planner) hold(o *object.Object, to string) {
	p.carry(to)
	if to != o.Key {
		p.plan.Moves = append(p.plan.Moves, handover.Move{Object: o, To: to, Reason: handover.Suspect})
	}
	if p.Scope.needsClaim(o) {
		p.plan.Claims = append(p.plan.Claims, o.ID)
	}
}

func (p *planner) exclude(o *object.Object, why Exclusion, stays bool) {
	p.plan.Excluded[why]++
	if p.Scope.Owns(o.Key) && !stays && why != NamespaceUnknown {
		p.plan.Moves = append(p.plan.Moves, handover.Move{Object: o, Reason: handover.OutOfScope})
	}
}

// pinTo ties the group to b, unless b takes no work. Of several pins the first key wins.
func (g *group) pinTo(b *bin) {
	if b != nil && b.WillTakeWork() && (g.pin == nil || b.Key < g.pin.Key) {
		g.pin = b
	}
}
