package placement

import (
	"cmp"
	"slices"

	"flux-sharder/internal/handover"
	"flux-sharder/internal/object"
	"flux-sharder/internal/snapshot"
)

// SincePlan is what has happened since a plan was made, as far as it matters to a new object.
type SincePlan struct {
	// Namespaces are all of them, as they are now.
	Namespaces map[string]snapshot.Namespace
	// Homes maps each group that a new object has started to its shard, and Objects counts the new objects by key.
	Homes   map[string]string
	Objects map[string]int
}

// Admit places one new object without planning the rest again. It reports false if the object is better left to the next plan.
func (r *Result) Admit(o *object.Object, since SincePlan) (handover.Move, bool) {
	scope := *r.Scope
	scope.Namespaces = since.Namespaces
	unplaced := o.Key == object.MainKey || scope.Adopts(o.Key)
	if !unplaced || o.Terminating() || scope.Exclusion(o) != "" || scope.needsClaim(o) {
		return handover.Move{}, false
	}
	group := scope.Group(o)
	bins := slices.Clone(within(r.bins, scope.PoolOf(o)))
	for i := range bins {
		bins[i].weight += since.Objects[bins[i].Key]
	}

	var to *bin
	// A group that was started while this plan was being made stays where its first object went.
	home := cmp.Or(since.Homes[group], r.Homes[group])
	switch pin := find(bins, scope.PinOf(group, o)); {
	case home != "":
		to = find(bins, home)
	case pin != nil && pin.WillTakeWork():
		to = pin
	default:
		to = preferring(bins, true, (*bin).TakesWork)
	}
	if to == nil || !to.TakesWork() {
		return handover.Move{}, false
	}
	return handover.Move{Object: o, To: to.Key, Reason: handover.Place, Group: group, Admitted: !o.HasHistory}, true
}
