package simulation

import (
	"slices"

	"flux-sharder/internal/fleet/shards"
	"flux-sharder/internal/object"
)

// The checks in this file are of where an object belongs, and hold in every history.

// catchUp is how long an operator that nothing troubles takes to see a change, and its earlier writes to land.
const catchUp = 3 * round

// forgetLayouts is called after each round. It drops those that the operator can no longer be going by.
func (w *world) forgetLayouts() {
	if o := w.operator; o == nil || w.during(o.staleNamespaces) {
		w.rearranged = w.now
	}
	if min(w.now.Sub(w.rearranged), w.now.Sub(w.troubled)) > catchUp {
		w.former = nil
	}
}

// checkDestination is called as an object is given to another controller.
func (w *world) checkDestination(o *item, key string) {
	r := o.current
	admits := func(l layout) bool { return w.admits(l, o, key) }
	w.noteEssentials()
	// The version that is written over shows what it does itself. What others need of it can be known late.
	known := o.appliesFlux() || o.aimsAtSystem() || len(w.former) == 0 && min(w.now.Sub(o.needed), w.now.Sub(w.troubled)) > catchUp
	if key != "" && o.essential() && known {
		w.failf("the cluster needs %s to repair itself, and it is given to %s", r.ID, key)
	}
	if !admits(w.layout) && !slices.ContainsFunc(w.former, admits) {
		w.failf("%s belongs to pool %s, and is given to %s", r.ID, w.layout.poolOf(r).name.Name(), object.Where(key))
	}
}

// admits reports whether an object may be given a key while the pools are laid out in one way.
func (w *world) admits(l layout, o *item, key string) bool {
	r := o.current
	// Until an object has reached its pool, the one that it is in looks after it.
	current, _ := l.pool(r.Key)
	fallsBack := current.fallsBack || object.DefaultPool.Has(r.Key)
	if object.PoolOf(r.Key).Has(r.Key) && (object.PoolOf(r.Key).Has(key) || key == "" && fallsBack) {
		return true
	}
	p := l.poolOf(r)
	return p.name.Has(key) || key == "" && (p.fallsBack || p.shards == 0 || w.draining || o.wasNeeded)
}

// misplaced says how an object is not where it must be in the end, or returns "".
func (w *world) misplaced(o *item) string {
	r := o.current
	switch p := w.layout.poolOf(r); {
	case o.essential() && r.Key != "":
		return " is needed to repair the cluster, and is on " + r.Key
	case r.Key != "" && !p.name.Has(r.Key) && !w.mayStay(o):
		return " belongs to pool " + p.name.Name() + ", and is on " + r.Key
	case r.Key == "" && !w.mayStay(o) && !o.essential() && w.operator.last.Inventory.Pool(p.name).Count > 0:
		return " is on no shard"
	default:
		return ""
	}
}

// misfit says how a shard of a named pool is not as the file has it, or returns "".
func (w *world) misfit(s *slot) string {
	p, listed := w.layout.pool(s.key)
	index, _ := p.name.Index(s.key)
	switch d := w.deployment(s.name); {
	case object.PoolOf(s.key) == object.DefaultPool || p.auto:
		return ""
	case listed && index < p.shards && (d == nil || shards.ScaledToZero(d)):
		return " does not run"
	case (!listed || index >= p.shards) && (d != nil || s.listed() || s.lease().version != ""):
		return " has left a Deployment, pod or Lease"
	default:
		return ""
	}
}
