// Package handover decides whether an object may change controllers now, and by which proof. It is pure.
package handover

import (
	"time"

	"flux-sharder/internal/object"
)

// The states that the guard adds to those of a kind.
const (
	Unattended = "Unattended" // no controller can be running it
	Stale      = "Stale"      // it shows an action that may be over
	Running    = "Running"
	Settling   = "Settling"
	JustMoved  = "JustMoved"
	Fencing    = "Fencing"
	InTransit  = "InTransit"
)

// Proof is why a move does no harm. The values are metric labels and stay as they are.
type Proof string

// The proofs.
const (
	// ByLock is for an object at rest: the write carries the version that showed so, and a reconcile would have changed it.
	ByLock Proof = "lock"
	// ByAnswer is for an unclear object: no reconcile can begin while it is in transit, and its controller says that none is left.
	ByAnswer Proof = "answer"
	// ByAbsence is for an object whose controller is fenced, or has no pod.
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

// Answer is what a controller has said of its workers. Its zero value says nothing.
type Answer struct {
	// Quiet is a time, by our clock, such that every reconcile which began before it has ended.
	Quiet time.Time
	// Fresh means that Workers is how things are now.
	Fresh   bool
	Workers object.Workers
	// Refusal is why the controller cannot be asked, or "".
	Refusal string
	// Started is when its process did, by its own clock, or zero.
	Started time.Time
}

// Classify judges an object by its status alone.
func Classify(o *object.Object, now time.Time) Verdict { return Answer{}.Classify(o, now) }

// Classify judges an object of the controller that gave the answer. What shows as busy is only
// unclear once the reconcile that said so is over.
func (a Answer) Classify(o *object.Object, now time.Time) Verdict {
	v := Verdict{Activity: o.Activity, State: o.State, WaitsFor: o.WaitsFor}
	if o.Masked && v.Activity == object.AtRest {
		v = Verdict{Activity: object.Busy, State: Running, WaitsFor: object.WaitFor(o.Action)}
	}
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
	if a.Quiet.After(o.Changed) {
		return true
	}
	unanswered, acts := a.Quiet.IsZero() && !a.Fresh || a.Refusal != "", o.Action != "" || o.ActionExpires != 0
	return unanswered && acts && (o.Reconciling != 0 && o.Reconciling < a.Started.Unix() || o.FailsUnseen && now.Unix() >= o.ActionExpires)
}
