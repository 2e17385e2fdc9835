// Package placement decides which shard each object belongs on. It is pure: the
// same input gives the same plan, in whatever order the objects come.
package placement

import (
	"k8s.io/utils/ptr"

	"flux-sharder/internal/fleet/isolation"
	"flux-sharder/internal/fleet/shards"
	"flux-sharder/internal/handover"
	"flux-sharder/internal/object"
)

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
	Shards []*shards.Shard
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
