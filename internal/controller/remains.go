package controller

import (
	"flux-sharder/internal/fleet"
	"flux-sharder/internal/fleet/provision"
	"flux-sharder/internal/fleet/shards"
	"flux-sharder/internal/object"
)

// Remains is what a drain has yet to deal with.
type Remains struct {
	// Movable will leave, and Fixed never will.
	Movable, Fixed []*object.Object
	// Leftovers counts the Deployments, Service and Leases that are still to be deleted.
	Leftovers int
	// Missing counts the shards and Services that are still to be created again, for the Fixed that have no controller.
	Missing int
}

// Done reports whether nothing more can be done.
func (r Remains) Done() bool { return len(r.Movable) == 0 && r.Leftovers == 0 && r.Missing == 0 }

// stranded reports whether an object has a placeholder key that the main controller does not select.
func stranded(d *fleet.Decision, o *object.Object) bool {
	scope := d.Placement.Scope
	return scope.Adopts(o.Key) && d.Inventory.Main != nil && !d.Inventory.MainWatches(o.Key) && scope.Exclusion(o) == ""
}

// orphaned reports whether an object declares the key of a pool that is gone, and no controller selects it.
func orphaned(d *fleet.Decision, o *object.Object) bool {
	scope := d.Placement.Scope
	if !scope.Pinned(o) || scope.OfOtherInstall(o) || scope.Pools.Has(o.Key) || !object.PoolOf(o.Key).Has(o.Key) {
		return false
	}
	return len(d.Inventory.Watchers(o.Key)) == 0 && !d.Inventory.Unsure()
}

// concerns reports whether an object has a key that the drain is to take off.
func (g *Drain) concerns(d *fleet.Decision, o *object.Object) bool {
	scope := d.Placement.Scope
	switch {
	case scope.OfOtherInstall(o):
		return false
	case !g.All():
		return o.Key == g.Key
	default:
		return scope.Owns(o.Key) || stranded(d, o)
	}
}

// Remains lists what is left in a decision.
func (g *Drain) Remains(d *fleet.Decision) Remains {
	var left Remains
	kept := map[string]bool{}
	// An operator may have quarantined an object since this process started.
	stored := fleet.Recall(d.Snapshot.Record).Suspects
	quarantined := func(o *object.Object) bool {
		return d.Suspects[o.ID].StaysOn != "" || len(stored) > 0 && stored[o.String()].StaysOn != ""
	}
	for _, o := range d.Snapshot.Objects.List() {
		switch {
		case answersFor(d, o) && (g.All() || g.Key == o.Key):
			left.Movable = append(left.Movable, o)
		case g.All() && orphaned(d, o):
			left.Fixed = append(left.Fixed, o)
		case !g.concerns(d, o):
		case d.Placement.Scope.Pinned(o) || quarantined(o):
			left.Fixed = append(left.Fixed, o)
			kept[o.Key] = true
		default:
			left.Movable = append(left.Movable, o)
		}
	}
	if d.Inventory.MainMissing {
		clear(kept)
	}
	if g.All() {
		left.Leftovers = d.Leftovers(kept)
	}
	left.Missing = missing(d.Provision, kept)
	return left
}

// missing counts the writes that the shards with the kept keys need in order to work.
func missing(plan *provision.Plan, kept map[string]bool) int {
	if len(kept) == 0 {
		return 0
	}
	n := len(plan.Services)
	for _, change := range plan.Changes {
		if kept[change.Shard.Key] && (change.Action == shards.Create || change.Action == shards.Start) {
			n++
		}
	}
	return n
}
