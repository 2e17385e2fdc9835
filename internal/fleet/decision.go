package fleet

import (
	"slices"
	"time"

	"flux-sharder/internal/events"
	"flux-sharder/internal/fleet/answers"
	"flux-sharder/internal/fleet/inventory"
	"flux-sharder/internal/fleet/liveness"
	"flux-sharder/internal/fleet/placement"
	"flux-sharder/internal/fleet/provision"
	"flux-sharder/internal/fleet/quarantine"
	"flux-sharder/internal/fleet/shards"
	"flux-sharder/internal/fleet/survey"
	"flux-sharder/internal/handover"
	"flux-sharder/internal/object"
	"flux-sharder/internal/snapshot"
)

// Decision is what one call of Decide looked at, and what is to be done. It is not changed once it is returned.
type Decision struct {
	Now      time.Time
	Settings *Settings
	Snapshot *snapshot.Snapshot
	// Inventory has the records of the shards and the pools.
	Inventory *inventory.Inventory
	Answers   answers.Result
	APIServer liveness.APIServer
	Suspects  map[object.ID]quarantine.Suspect
	Holds     quarantine.Holds
	// Survey and Placement are the latest ones, and Replanned says whether this decision made the Placement.
	Survey    *survey.Survey
	Placement *placement.Result
	Replanned bool
	// View is what the guard of the moves goes by.
	View *handover.View
	// WantsMetrics holds the keys whose controller's next answer is wanted soon.
	WantsMetrics map[string]bool
	Provision    *provision.Plan
	// Events are the conditions that hold now. Whoever reports them drops repeats.
	Events []events.Event
}

// Finished reports whether no shard is wanted and nothing of ours runs any more.
func (d *Decision) Finished() bool {
	inv := d.Inventory
	nothingLeft := len(d.Placement.Moves) == 0 && d.Leftovers(nil) == 0 && !slices.ContainsFunc(inv.Shards, (*shards.Shard).Ours)
	return inv.Count() == 0 && nothingLeft && inv.FirstInUse().Allowed.Has(shards.Delete)
}

// Leftovers counts what is still to be deleted after a hand-back, when the shards
// with the kept keys cannot be. A pod on a lost node is not waited for.
func (d *Decision) Leftovers(kept map[string]bool) int {
	count := len(d.Provision.UnusedServices) + len(d.Provision.UnusedLeases) + len(d.Placement.NamespaceLabels)
	for _, sh := range d.Inventory.Shards {
		if sh.Ours() && !kept[sh.Key] && (sh.Deployment != nil || sh.Pods > sh.OverduePods) {
			count++
		}
	}
	return count
}

// HoldsNothing reports whether no shard is ours yet, and no object is waiting to return to one.
func (d *Decision) HoldsNothing() bool {
	owned := func(sh *shards.Shard) bool { return sh.Deployment != nil && sh.Ownership == shards.Owned }
	return len(d.Placement.Claimed) == 0 && !slices.ContainsFunc(d.Inventory.Shards, owned)
}

// Halted reports whether the rollout of any pool has halted.
func (d *Decision) Halted() bool {
	return slices.ContainsFunc(d.Inventory.Pools, func(pool *shards.Pool) bool { return pool.Rollout.Halted != "" })
}

// FallenBack reports whether any pool has given its objects back to the main controller for want of a shard.
func (d *Decision) FallenBack() bool {
	return slices.ContainsFunc(d.Inventory.Pools, (*shards.Pool).FallenBack)
}

// Fixed returns the settings with every count as it is in the decision, and with no fallback.
func (d *Decision) Fixed() Settings {
	s := *d.Settings
	s.Shards = d.Inventory.Pool(object.DefaultPool).Count
	s.Auto = nil
	s.FallbackAfter = 0
	s.Named = nil
	for _, pool := range d.Settings.Named {
		s.Named = append(s.Named, Pool{Clone: pool.Clone, Shards: d.Inventory.Pool(pool.Clone.Pool).Count})
	}
	return s
}

// Restore returns the move that puts back a key which someone has taken off during an action, if the
// change from old to o is that. A pin is obeyed even so, as its manager would only write it again.
func (d *Decision) Restore(old, o *object.Object, now time.Time) (handover.Move, bool) {
	if d.Inventory.Yielding || !d.View.Displaced(old, o, now) || d.Placement.Scope.Pinned(o) {
		return handover.Move{}, false
	}
	sh := d.Inventory.Shard(old.Key)
	return handover.Move{Object: o, To: old.Key, Reason: handover.Restore}, sh != nil && sh.Ours() && sh.Health.Alive
}

// Admit returns the move that gives a new object a shard without waiting for the next plan, if it can have one.
func (d *Decision) Admit(o *object.Object, since placement.SincePlan) (handover.Move, bool) {
	if _, suspect := d.Suspects[o.ID]; suspect {
		return handover.Move{}, false
	}
	move, placed := d.Placement.Admit(o, since)
	return move, placed && d.Inventory.Pool(object.PoolOf(move.To)).AllowsMove(move, false)
}
