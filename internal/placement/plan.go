// Package placement decides which shard each release belongs on. It is pure: the
// same input gives the same plan, in whatever order the releases come.
package placement

import (
	"flux-sharder/internal/release"
)

// Role is what a shard may be given and what it keeps.
type Role uint8

// The roles of a shard.
const (
	// Open shards keep their releases and take more.
	Open Role = iota
	// Expected shards are starting. Bulk placement saves them a share.
	Expected
	// Holding shards keep their releases and take none.
	Holding
	// Leaving shards lose their releases as soon as those have somewhere to go.
	Leaving
)

// Shard is what the planner knows of one shard.
type Shard struct {
	Key  string
	Role Role
	// Why is the reason of the moves that empty a Leaving shard. On a Holding one, Failover marks a probation.
	Why Reason
	Pressure
}

// Reason says why a release moves. The values are metric labels and stay as they are.
type Reason string

// The reasons for a move.
const (
	Place       Reason = "place"        // it is on no shard
	Regroup     Reason = "regroup"      // the rest of its group is elsewhere
	Rebalance   Reason = "rebalance"    // the load is uneven
	Shrink      Reason = "shrink"       // its shard is surplus
	NoShard     Reason = "no-shard"     // its key names a shard that does not exist
	Unavailable Reason = "unavailable"  // someone paused its shard or scaled it to zero
	Rollout     Reason = "rollout"      // its shard must roll and is never idle
	Failover    Reason = "failover"     // its shard is dead, flaps or holds a quarantined release
	Suspect     Reason = "suspect"      // it was running when its shard crashed
	CannotFetch Reason = "cannot-fetch" // its shard cannot download charts
	Isolation   Reason = "isolation"    // a neighbour holds all of its shard's workers
	Fallback    Reason = "fallback"     // no shard takes work
	Drain       Reason = "drain"        // someone drained its shard
	Pin         Reason = "pin"          // its group is pinned to another shard
	Retire      Reason = "retire"       // its controller was made by someone else, and is being replaced
	OutOfScope  Reason = "out-of-scope"
	HandBack    Reason = "hand-back"
	Overlap     Reason = "overlap" // the main controller watches its key too
	Restore     Reason = "restore" // its key was taken off during an action
)

// Reasons lists them all.
var Reasons = []Reason{
	Place, Regroup, Rebalance, Shrink, NoShard, Unavailable, Rollout, Failover, Suspect, CannotFetch, Isolation,
	Fallback, Drain, Pin, Retire, OutOfScope, HandBack, Overlap, Restore,
}

// Move is one change of key.
type Move struct {
	// Release is the version that the move was planned for.
	Release *release.Release
	// To is the new key, or "" for the main controller.
	To     string
	Reason Reason
	// Admitted marks the move of a new release that was made without a plan.
	Admitted bool
}

// Transfer is a group that a plan has decided to take off a shard that could keep it.
type Transfer struct {
	Group, From, To string
	Reason          Reason
}

// Intent is a group's move that is decided and not finished.
type Intent struct {
	To     string
	Reason Reason
}

// Input is everything that a plan depends on.
type Input struct {
	Scope    *Scope
	Releases []*release.Release
	Shards   []Shard
	// ToMain, unless "", lets releases with no shard to go to return to the main
	// controller, and is the reason for which those on no shard do.
	ToMain Reason
	// MainWatches reports whether the main controller selects a key.
	MainWatches func(key string) bool
	// Rebalance allows settled groups to move for an even load.
	Rebalance bool
	// Isolate allows groups to flee a saturated shard.
	Isolate bool
	// Conduct is by group.
	Conduct map[string]Conduct
	// Holds takes releases out of their groups, and gives the key that each must have.
	Holds map[release.ID]string
	// Homes and Intents are the last plan's. Without them a group's labels decide alone.
	Homes   map[string]string
	Intents map[string]Intent
}

// BadPin is a group and what it is pinned to.
type BadPin struct{ Group, Key string }

// Load is what a shard carries.
type Load struct {
	Groups, Releases int
}

// Plan is the outcome. Moves lists only what can be done now: a group that waits
// for its shard has a home and no moves.
type Plan struct {
	Moves []Move
	// Homes maps each group to its shard, and omits those with none.
	Homes     map[string]string
	Intents   map[string]Intent
	Transfers []Transfer
	// Trapped counts the groups that would flee a saturated shard and have nowhere to go.
	Trapped int
	// Loads are by key, once all groups are home.
	Loads map[string]Load
	// Pins are the releases whose shard key is not ours to change.
	Pins []*release.Release
	// BadPins are the user's pins that name no shard.
	BadPins  []BadPin
	Excluded map[Exclusion]int
	// Claims are the releases that must be remembered to stay in scope.
	Claims []release.ID
	// Releases and Groups count what is in scope.
	Releases, Groups int
	// Largest is the group with the most releases.
	Largest     string
	LargestSize int

	bins []bin
}

// Admit places one new release without planning the rest again, and records that
// in the plan. It reports false if the release is better left to the next plan.
func (p *Plan) Admit(scope *Scope, r *release.Release) (Move, bool) {
	if r.Key != "" && !scope.Adopts(r.Key) || r.Terminating() || scope.Exclusion(r) != "" {
		return Move{}, false
	}
	name := scope.GroupBy.Group(r)
	home, settled := p.Homes[name]
	var to *bin
	if settled {
		to = find(p.bins, home)
	} else if to = find(p.bins, scope.PinOf(name, r)); to == nil || !to.openOrExpected() {
		to = preferring(p.bins, (*bin).open)
	}
	if to == nil || to.Role != Open || scope.needsClaim(r) {
		return Move{}, false
	}
	to.weight++
	if !settled {
		p.Homes[name], p.Intents[name] = to.Key, Intent{To: to.Key, Reason: Place}
	}
	return Move{Release: r, To: to.Key, Reason: Place, Admitted: !r.HasHistory}, true
}
