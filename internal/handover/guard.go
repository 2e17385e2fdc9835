package handover

import (
	"cmp"
	"time"

	"flux-sharder/internal/object"
)

const (
	// returnTime lets a reconcile on the shard just left run into its empty cache
	// and end. With the object back in that cache it would go on with stale facts.
	returnTime = 5 * time.Second
	// AnswerWait is how long an object stays in transit before it is put back.
	AnswerWait = 10 * time.Second
	// longReconcile is how long a worker may have been running for an answer to be likely within AnswerWait.
	longReconcile = 5 * time.Second
)

// View is what the guard knows of the controllers. It is not changed once shared, and its zero value allows no move.
type View struct {
	Pools object.Pools
	// Accepting holds the keys that may be given work. "" is the main controller.
	Accepting map[string]bool
	// Unwatched reports whether no controller, nor what is left of one, selects a key, and
	// Uncached means that the API server itself said so. MainWatches may be nil, as Unwatched may.
	Unwatched, MainWatches func(key string) bool
	Uncached               bool
	// Fenced holds the keys whose only controller is locked out, and until when.
	Fenced map[string]time.Time
	// Unfenced holds the keys of dead shards. Nothing leaves one until it is fenced,
	// which is what proves that it is dead.
	Unfenced map[string]bool
	// Answers are by key.
	Answers map[string]Answer
	// Until is when this view becomes too old to act on.
	Until time.Time
}

// Accepts reports whether a key may be given work now.
func (v *View) Accepts(key string, now time.Time) bool {
	return v.Accepting[key] && !now.After(v.Until)
}

// Watched reports whether a controller may select a key.
func (v *View) Watched(key string) bool { return key == "" || v.Unwatched == nil || !v.Unwatched(key) }

// Classify judges an object together with whoever could be running it, and names the proof that its move needs.
func (v *View) Classify(o *object.Object, now time.Time) Verdict {
	fenced := now.Before(v.Fenced[o.Key])
	if !fenced && v.Watched(o.Key) {
		return v.attended(o, now)
	}
	// A placeholder key has no controller, but it may have been written over a
	// shard's key in the middle of an action, which that shard is still running.
	if until := time.Unix(o.ActionExpires, 0); !v.Pools.Has(o.Key) && now.Before(until) {
		return Verdict{State: Running, WaitsFor: cmp.Or(o.WaitsFor, object.WaitFor(o.Action)), Until: until}
	}
	verdict := Verdict{Activity: object.AtRest, State: Unattended, Proof: ByAbsence}
	if !fenced && !v.Uncached && o.Activity < object.Starting {
		verdict.WaitsFor = "the API server to confirm that its shard has no pod"
	}
	return verdict
}

func (v *View) attended(o *object.Object, now time.Time) Verdict {
	answer, where := v.Answers[o.Key], object.Where(o.Key)
	verdict := answer.Classify(o, now)
	switch transit := object.TransitKey(o.Key); {
	case o.InTransit:
		verdict = Verdict{Activity: object.Waiting, State: InTransit, Proof: ByAnswer}
		if o.Departed.IsZero() || answer.Quiet.Before(o.Departed) {
			verdict.WaitsFor = where + " to say that no reconcile is left"
		}
	case verdict.Activity == object.Busy:
	case !verdict.Unclear():
		verdict.Proof = ByLock
	case answer.Refusal != "":
		verdict.WaitsFor = "an answer from " + where + ", which cannot be asked: " + answer.Refusal
	case transit == "" || v.Watched(transit):
		verdict.WaitsFor = "its status to be at rest: an answer needs a key that no controller selects, and one selects " + transit
	default:
		if verdict.Proof = ByAnswer; verdict.WaitsFor == "" && (!answer.Fresh || answer.Workers.Oldest >= longReconcile) {
			verdict.WaitsFor = where + " to say that no reconcile has been running for long"
		}
	}
	return verdict
}

// Check judges a move of o to the key to. It is the guard of every label write. A movable object whose
// proof is ByAnswer, and that is not in transit yet, may only be given its transit key.
func (v *View) Check(o *object.Object, to string, now time.Time) Verdict {
	verdict := v.Classify(o, now)
	attended := verdict.State != Unattended
	wait := func(state, what string, until time.Time) Verdict {
		return Verdict{object.AtRest, state, what, verdict.Proof, until}
	}
	if verdict.Activity == object.Waiting && to == "" && v.MainWatches != nil && v.MainWatches(o.Key) {
		// The main controller runs it already, so that no second one is about to.
		verdict.Proof, verdict.WaitsFor = ByLock, ""
	}
	switch settled, back := o.Changed.Add(o.Settle), v.mayReturnAt(o, to, now); {
	case attended && v.Unfenced[o.Key] && v.Watched(o.Key):
		verdict.Proof = ByAbsence
		return wait(Fencing, "its dead shard to be fenced", time.Time{})
	case !verdict.Movable() || o.InTransit:
	case attended && o.Settle > 0 && now.Before(settled):
		return wait(Settling, "its status to settle", settled)
	case now.Before(back):
		return wait(JustMoved, "its last move to settle", back)
	}
	return verdict
}

func (v *View) mayReturnAt(o *object.Object, to string, now time.Time) time.Time {
	if !o.Moved.IsZero() {
		// Whoever took the key off has left the object without its shard: no wait helps.
		if o.Left == to && (v.Pools.Has(o.Key) || o.Key == "") {
			return o.Moved.Add(returnTime)
		}
		return time.Time{}
	}
	// An earlier process wrote the key, and any shard may be the one it left. A
	// time in the future is a skewed clock and no reason to wait.
	if written := time.Unix(o.KeyWritten, 0); o.KeyWritten != 0 && written.Before(now.Add(time.Second)) {
		return written.Add(returnTime)
	}
	return time.Time{}
}

// Displaced reports whether the change from old to o took an object away from a
// shard in the middle of an action. That shard goes on with the action, so its
// key must be put back before another controller starts the same one. One that
// was in transit has left by an answer, which another process may have had.
func (v *View) Displaced(old, o *object.Object, now time.Time) bool {
	return old != nil && !old.InTransit && old.Key != o.Key && o.KeyWritten == 0 && v.Pools.Has(old.Key) && Classify(old, now).Busy() && Classify(o, now).Busy()
}
