package handover

import (
	"time"

	"flux-sharder/internal/object"
)

// The states that the guard adds to those of a kind.
const (
	Unattended = "Unattended" // No controller can be running it.
	Stale      = "Stale"      // It shows an action that may be over.
	Running    = "Running"    // It shows an action, under a key that has no controller.
	Settling   = "Settling"   // It is at rest, and its last reconcile may still write the rest of the status.
	JustMoved  = "JustMoved"  // The controller that it is to go to may still have a reconcile of it from an earlier stay.
	Fencing    = "Fencing"    // Its shard is dead, and could still write.
	InTransit  = "InTransit"  // It is between the two writes of a move.
)

// Proof is why a move does no harm. The values are metric labels and stay as they are.
type Proof string

// The proofs.
const (
	// ByLock is for an object at rest whose controller has let go of it. The write carries the
	// version that showed so, and a new reconcile would have changed that version.
	ByLock Proof = "lock"
	// ByAnswer is for an unclear object. It stays in transit until its controller's cache must have
	// dropped it, and that controller then says that no reconcile is left.
	ByAnswer Proof = "answer"
	// ByAbsence is for an object whose shard has no process that can still write.
	ByAbsence Proof = "absence"
)

// Proofs lists them all.
var Proofs = []Proof{ByLock, ByAnswer, ByAbsence}

// Verdict is the result of judging one version of an object. Its zero value is busy.
type Verdict struct {
	Activity object.Activity
	// State names what it is doing. WaitsFor ends "it waits for …", or is "" if the next write may be made.
	State, WaitsFor string
	// Proof is the one that a move would rest on, if that is known yet.
	Proof Proof
	// Until is when the verdict changes even if the object does not, or zero.
	Until time.Time
}

// Busy reports whether the object seems to hold one of its controller's workers.
func (v Verdict) Busy() bool { return v.Activity <= object.Working }

// Unclear reports whether its status cannot tell if a reconcile runs.
func (v Verdict) Unclear() bool { return v.Activity == object.Working || v.Activity == object.Waiting }

// Active reports whether the object is busy or about to be.
func (v Verdict) Active() bool { return v.Busy() || v.Activity == object.Starting }

// Movable reports whether the key may be written.
func (v Verdict) Movable() bool { return v.Proof != "" && v.WaitsFor == "" }

// Classify judges an object by its status alone.
func Classify(o *object.Object, now time.Time) Verdict { return Answer{}.Classify(o, now) }

// Classify judges an object of the controller that gave the answer. What shows as busy is only
// unclear once the reconcile that said so is over.
func (a Answer) Classify(o *object.Object, now time.Time) Verdict {
	v := Verdict{Activity: o.Activity, State: o.State, WaitsFor: o.WaitsFor}
	switch over := a.over(o, now); {
	case v.Activity == object.Busy && over:
		return Verdict{Activity: object.Waiting, State: Stale}
	case v.Activity == object.Working && over:
		return Verdict{Activity: object.Waiting, State: o.State}
	case v.Activity == object.Starting && over:
		return Verdict{Activity: object.AtRest, State: o.State}
	default:
		return v
	}
}

// over reports whether the reconcile that wrote an object's status has ended. With no answer to tell that, it
// has if the action is older than the process, or is of a sort that can fail unseen and has long timed out.
func (a Answer) over(o *object.Object, now time.Time) bool {
	if a.LetGo(o).After(o.Changed.Time()) {
		return true
	}
	answers := a.Refusal == "" && (a.Fresh || !a.Quiet.IsZero())
	acts := o.Action != "" || o.ActionExpires != 0
	if answers || !acts {
		return false
	}
	olderThanProcess := o.Reconciling != 0 && o.Reconciling < a.Started.Unix()
	timedOut := o.FailsUnseen && now.Unix() >= o.ActionExpires
	return olderThanProcess || timedOut
}
