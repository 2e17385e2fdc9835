// Package placement decides which shard each object belongs on. It is pure: the
// same input gives the same plan, in whatever order the objects come.
package placement

import (
	"k8s.io/utils/ptr"

	"flux-sharder/internal/fleet/isolation"
	"flux-sharder/internal/fleet/shardstate"
	"flux-sharder/internal/handover"
	"flux-sharder/internal/object"
)

// Shard is what the planner knows of one shard.
type Shard struct {
	Key  string
	Role shardstate.Role
	// Why is the reason of the moves that empty a Leaving shard. On a Holding one, Failover marks a probation.
	Why handover.Reason
	isolation.Pressure
}

// Transfer is a group that a plan has decided to take off a shard that could keep it.
type Transfer struct {
	Group, From, To string
	Reason          handover.Reason
}

// Intent is a group's move that is decided and not finished.
type Intent struct {
	To     string
	Reason handover.Reason
}

// Problem is everything that a plan depends on.
type Problem struct {
	Scope   *Scope
	Objects []*object.Object
	// Shards of one pool lie together.
	Shards []Shard
	// ToMain, unless "", lets a pool's objects with no shard to go to return to the main
	// controller, and is the reason for which those on no shard do.
	ToMain map[object.Pool]handover.Reason
	// MainWatches reports whether the main controller selects a key.
	MainWatches func(key string) bool
	// Rebalance allows a pool's settled groups to move for an even load.
	Rebalance map[object.Pool]bool
	// Isolate allows groups to flee a saturated shard.
	Isolate bool
	// Conduct is by group.
	Conduct map[string]isolation.Conduct
	// Holds takes objects out of their groups, and gives the key that each must have.
	Holds map[object.ID]string
	// Homes and Intents are the last plan's. Without them a group's labels decide alone.
	Homes   map[string]string
	Intents map[string]Intent
}

// BadPin is a group and what it is pinned to.
type BadPin struct{ Group, Key string }

// Load is what a shard carries.
type Load struct {
	Groups, Objects int
}

// PoolLoad is what belongs to one pool.
type PoolLoad struct {
	Load
	// Trapped counts the groups that would flee a saturated shard and have nowhere to go.
	Trapped int
	// Uneven means that the load, worker time included, stays further apart than the threshold.
	Uneven bool
	// Largest is the group with the most objects.
	Largest     string
	LargestSize int
}

// Of returns what belongs to a pool.
func (p *Plan) Of(pool object.Pool) PoolLoad { return ptr.Deref(p.Pools[pool], PoolLoad{}) }

// Plan is the outcome. Moves lists only what can be done now: a group that waits
// for its shard has a home and no moves.
type Plan struct {
	Moves []handover.Move
	// Homes maps each group to its shard, and omits those with none.
	Homes     map[string]string
	Intents   map[string]Intent
	Transfers []Transfer
	// Pools holds what there is to say of each that has objects.
	Pools map[object.Pool]*PoolLoad
	// Loads are by key, once all groups are home.
	Loads map[string]Load
	// Pins are the objects whose shard key is not ours to change.
	Pins []*object.Object
	// Contested are the objects whose key someone keeps changing back.
	Contested []*object.Object
	// BadPins are the user's pins that name no shard.
	BadPins  []BadPin
	Excluded map[Exclusion]int
	// Claims are the objects that must be remembered to stay in scope.
	Claims []object.ID
	// Objects and Groups count what is in scope.
	Objects, Groups int

	bins []bin
}

// Admit places one new object without planning the rest again, and records that
// in the plan. It reports false if the object is better left to the next plan.
func (p *Plan) Admit(scope *Scope, o *object.Object) (handover.Move, bool) {
	if o.Key != "" && !scope.Adopts(o.Key) || o.Terminating() || scope.Exclusion(o) != "" {
		return handover.Move{}, false
	}
	name, bins := scope.Group(o), within(p.bins, scope.PoolOf(o))
	home, settled := p.Homes[name]
	var to *bin
	if settled {
		to = find(bins, home)
	} else if to = find(bins, scope.PinOf(name, o)); to == nil || !to.openOrExpected() {
		to = preferring(bins, true, (*bin).open)
	}
	if to == nil || to.Role != shardstate.Open || scope.needsClaim(o) {
		return handover.Move{}, false
	}
	to.weight++
	if !settled {
		p.Homes[name], p.Intents[name] = to.Key, Intent{To: to.Key, Reason: handover.Place}
	}
	return handover.Move{Object: o, To: to.Key, Reason: handover.Place, Group: name, Admitted: !o.HasHistory}, true
}
