package shards

import (
	"flux-sharder/internal/handover"
)

// State says what becomes of a shard's objects.
type State uint8

// The states.
const (
	// Pending keeps its objects and takes none. It starts or is being replaced, or too little is known of it.
	Pending State = iota
	// Live keeps its objects and takes more.
	Live
	// Failed loses its objects, as it does not serve them.
	Failed
	// Draining loses its objects although it may work, as it is to go or to be replaced.
	Draining
	// Foreign is someone else's, and so are its objects.
	Foreign
)

// Reason is the one word that says why a shard is in its State. Users see these words, and the memory stores some.
type Reason string

// These reasons come from a shard's Lease.
const (
	ReasonStarting   Reason = "Starting" // It has not been heard yet.
	ReasonLive       Reason = "Live"
	ReasonSilent     Reason = "Silent" // It has not been heard lately, which may be anyone's fault.
	ReasonDead       Reason = "Dead"
	ReasonFlapping   Reason = "Flapping"   // It restarts again and again, too quickly to be found dead.
	ReasonRecovering Reason = "Recovering" // It is alive again, and on probation.
)

// These reasons come from what a shard does with its objects.
const (
	ReasonQuarantine  Reason = "Quarantine" // It holds a quarantined object, and nothing else.
	ReasonCannotFetch Reason = "CannotFetch"
	ReasonStalled     Reason = "Stalled" // It holds its Lease, and reconciles nothing.
)

// These reasons come from a shard's Deployment, and from what people have asked for.
const (
	ReasonForeign     Reason = "Foreign"
	ReasonRetiring    Reason = "Retiring" // It is someone else's, and is emptied and then deleted.
	ReasonSurplus     Reason = "Surplus"
	ReasonMissing     Reason = "Missing" // It is wanted, and has no Deployment.
	ReasonSwitchedOff Reason = "SwitchedOff"
	ReasonDrained     Reason = "Drained"
	ReasonRolling     Reason = "Rolling"
	ReasonEmptying    Reason = "Emptying" // It is emptied for a roll, as it is never idle.
	ReasonStopping    Reason = "Stopping" // Its pod is being deleted.
)

// Status is a shard's state, and why it is in that.
type Status struct {
	State  State
	Reason Reason
	// MoveReason is that of the moves which empty a Failed or a Draining shard.
	MoveReason handover.Reason
	// Expected marks a Pending shard that has only just started, for which placement saves a share.
	Expected bool
	// NeedsFence marks a dead shard from which nothing may leave until we hold its Lease.
	NeedsFence bool
}

// TakesWork reports whether the shard may be given objects.
func (s Status) TakesWork() bool { return s.State == Live }

// WillTakeWork reports whether it takes work, or is expected to in a moment.
func (s Status) WillTakeWork() bool { return s.State == Live || s.State == Pending && s.Expected }

// OnHold reports whether it is one of ours that keeps its objects, and may not take any for some time.
func (s Status) OnHold() bool { return s.State == Pending && !s.Expected }

// LosesWork reports whether its objects leave as soon as they have somewhere to go.
func (s Status) LosesWork() bool { return s.State == Failed || s.State == Draining }

// FailsOver reports whether it is emptied, or on probation, because its process ended.
// Its objects then take any live shard, and do not wait for one that is about to start.
func (s Status) FailsOver() bool { return s.MoveReason == handover.Failover }
