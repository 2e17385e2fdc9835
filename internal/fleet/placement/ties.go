package placement

import (
	"slices"

	"flux-sharder/internal/object"
	"flux-sharder/internal/snapshot"
)

// Tie is why an object stays with the main controller for the sake of another one.
type Tie struct {
	Why Exclusion
	To  object.ID
}

// confinement is what follows from a controller that cannot see a dependency on another shard.
type confinement uint8

const (
	unconfined       confinement = iota
	linksOfEssential             // what a dependsOn links to an object that stays, stays too
	everyLink                    // both ends of every dependsOn stay
)

// tieCache remembers the ties until something changes that they were found from.
type tieCache struct {
	version     uint64
	confinement confinement
	lockdown    bool
	owners      []object.Reference
	ties        map[object.ID]Tie
}

func (c *tieCache) get(scope *Scope, snap *snapshot.Snapshot, confined confinement) map[object.ID]Tie {
	// Both versions only grow, so their sum changes when either does.
	version := snap.Objects.Version() + snap.NamespacesVersion
	sameRules := confined == c.confinement && scope.Lockdown == c.lockdown && slices.Equal(scope.Owners, c.owners)
	if c.ties == nil || version != c.version || !sameRules {
		*c = tieCache{
			version:     version,
			confinement: confined,
			lockdown:    scope.Lockdown,
			owners:      scope.Owners,
			ties:        findTies(scope, snap.Objects, confined),
		}
	}
	return c.ties
}

// edge leads to an object that stays if the one at its start does.
type edge struct {
	to  object.ID
	why Exclusion
}

// reach is how far an object that stays keeps what it needs.
type reach uint8

const (
	// ownNamespace is the reach of a mere claim in a spec: whoever wrote the one object could write the other.
	ownNamespace reach = iota + 1
	// parents is the reach of an inventory, which can list what its object was not allowed to apply.
	// It also keeps the objects that apply this one.
	parents
	// dependencies is the reach of the platform's objects, of those that have all of Flux's rights, and of what
	// they depend on. It keeps both the objects that apply this one and those that it depends on.
	dependencies
)

// tieFinder walks from the essential objects to those that they need.
type tieFinder struct {
	scope   *Scope
	store   *object.Store
	ties    map[object.ID]Tie
	reaches map[object.ID]reach
	// staying lists the objects in the order in which they got their reach, once for each time that it grew.
	staying []*object.Object
}

// findTies returns the objects that apply one which must stay with the main controller, or that such a one
// depends on, however far away.
func findTies(scope *Scope, store *object.Store, confined confinement) map[object.ID]Tie {
	f := tieFinder{scope: scope, store: store, ties: map[object.ID]Tie{}, reaches: map[object.ID]reach{}}
	needs := map[object.ID][]edge{}
	var dependents []*object.Object
	for _, o := range store.List() {
		switch {
		case scope.appliedToSystem(o) || scope.installsFlux(o):
			f.keep(o, parents)
		case scope.aimsAtSystem(o):
			f.keep(o, ownNamespace)
		}
		if o.Applied == nil {
			continue
		}
		for _, child := range o.Applied.Children {
			needs[child] = append(needs[child], edge{to: o.ID, why: Ancestor})
		}
		for _, dependency := range o.Applied.DependsOn {
			needs[o.ID] = append(needs[o.ID], edge{to: dependency, why: Dependency})
		}
		if len(o.Applied.DependsOn) > 0 {
			dependents = append(dependents, o)
		}
	}
	f.walk(needs)
	switch confined {
	case linksOfEssential:
		f.walk(links(dependents))
	case everyLink:
		f.tieEveryLink(dependents)
	case unconfined:
	}
	return f.ties
}

// keep notes that an object stays, with at least some reach.
func (f *tieFinder) keep(o *object.Object, far reach) {
	unrestricted := !f.scope.Lockdown && (o.Applied == nil || !o.Applied.Impersonates)
	if f.scope.ofPlatform(o) || far == parents && unrestricted {
		far = dependencies
	}
	if far > f.reaches[o.ID] {
		f.reaches[o.ID] = far
		f.staying = append(f.staying, o)
	}
}

// walk follows the edges from each object that stays, and ties every object within its reach.
func (f *tieFinder) walk(edges map[object.ID][]edge) {
	for i := 0; i < len(f.staying); i++ {
		from := f.staying[i]
		for _, e := range edges[from.ID] {
			to := f.store.Get(e.to)
			if to == nil || !f.crosses(from, to, e.why) {
				continue
			}
			far := f.reaches[from.ID]
			if e.why != Dependency {
				// Anybody can list an object in an inventory, or depend on it, so that earns no trust.
				far = min(far, parents)
			}
			f.keep(to, far)
			f.tie(to.ID, Tie{Why: e.why, To: from.ID})
		}
	}
}

// crosses reports whether an object's reach covers an edge.
func (f *tieFinder) crosses(from, to *object.Object, why Exclusion) bool {
	far := f.reaches[from.ID]
	switch {
	case from.Namespace == to.Namespace:
		return true
	case why == Ancestor && far >= parents, why == Dependency && far == dependencies:
		return f.mayKeep(from, to)
	default:
		return false
	}
}

// tie keeps the first reason that an object is given.
func (f *tieFinder) tie(id object.ID, tie Tie) {
	if _, tied := f.ties[id]; !tied {
		f.ties[id] = tie
	}
}

// mayKeep reports whether the pools allow a tie. Only the platform takes another namespace's object out of a named pool.
func (f *tieFinder) mayKeep(from, to *object.Object) bool {
	return from.Namespace == to.Namespace || f.scope.ofPlatform(from) || f.scope.PoolOf(to) == object.DefaultPool
}

// links returns an edge each way for every dependsOn.
func links(dependents []*object.Object) map[object.ID][]edge {
	edges := map[object.ID][]edge{}
	for _, o := range dependents {
		for _, dependency := range o.Applied.DependsOn {
			edges[o.ID] = append(edges[o.ID], edge{to: dependency, why: Linked})
			edges[dependency] = append(edges[dependency], edge{to: o.ID, why: Linked})
		}
	}
	return edges
}

// tieEveryLink keeps both ends of every dependsOn. One that does not exist yet is kept when it comes.
func (f *tieFinder) tieEveryLink(dependents []*object.Object) {
	for _, o := range dependents {
		for _, id := range o.Applied.DependsOn {
			f.tie(o.ID, Tie{Why: Linked, To: id})
			if dependency := f.store.Get(id); dependency != nil && f.mayKeep(o, dependency) {
				f.tie(id, Tie{Why: Linked, To: o.ID})
			}
		}
	}
}
