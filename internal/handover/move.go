package handover

import "flux-sharder/internal/object"

// Reason says why an object moves. The values are metric labels and stay as they are.
type Reason string

// The reasons for a move.
const (
	Place       Reason = "place"        // it is on no shard
	Regroup     Reason = "regroup"      // the rest of its group is elsewhere
	Rebalance   Reason = "rebalance"    // the load is uneven
	Shrink      Reason = "shrink"       // its shard is surplus
	NoShard     Reason = "no-shard"     // its key names a shard that does not exist
	Unavailable Reason = "unavailable"  // its shard was paused or scaled to zero, or takes long to stop
	Rollout     Reason = "rollout"      // its shard must roll and is never idle
	Failover    Reason = "failover"     // its shard is dead, flaps or holds a quarantined object
	Suspect     Reason = "suspect"      // it was running when its shard crashed
	CannotFetch Reason = "cannot-fetch" // its shard cannot download artifacts
	Isolation   Reason = "isolation"    // a neighbour holds all of its shard's workers
	Fallback    Reason = "fallback"     // no shard takes work
	Drain       Reason = "drain"        // someone drained its shard
	Pin         Reason = "pin"          // its group is pinned to another shard
	Retire      Reason = "retire"       // its controller was made by someone else, and is being replaced
	Repool      Reason = "pool"         // it belongs to another pool than its shard does
	OutOfScope  Reason = "out-of-scope"
	HandBack    Reason = "hand-back"
	Overlap     Reason = "overlap"  // the main controller watches its key too
	Restore     Reason = "restore"  // its key was taken off during an action
	PutBack     Reason = "put-back" // it was in transit, and no answer came
)

// Reasons lists them all, so that the metrics have a series for each from the start.
var Reasons = []Reason{
	Place, Regroup, Rebalance, Shrink, NoShard, Unavailable, Rollout, Failover, Suspect, CannotFetch, Isolation,
	Fallback, Drain, Pin, Retire, Repool, OutOfScope, HandBack, Overlap, Restore, PutBack,
}

// Urgent reports whether a move for this reason takes an object away from a controller that does not serve it.
func (r Reason) Urgent() bool {
	switch r {
	case Place, Regroup, Rebalance, Shrink, Rollout, Drain, Pin, Retire, Repool, OutOfScope, HandBack:
		return false
	default:
		return true
	}
}

// Move is one change of key.
type Move struct {
	// Object is the version that the move was planned for.
	Object *object.Object
	// To is the new key, which is object.MainKey for the main controller.
	To     string
	Reason Reason
	// Group is the object's, if it moves with one.
	Group string
	// Admitted marks the move of a new object that was made without a plan.
	Admitted bool
	// Unhurried means that the object is well served where it is, so that the move can wait for a good moment.
	Unhurried bool
	// NeverRests means that the object keeps starting a new reconcile before its controller is known to have let go of the last.
	NeverRests bool
}
