package handover

import (
	"cmp"
	"time"

	"flux-sharder/internal/object"
	"flux-sharder/internal/timing"
)

// View is what the guard knows of the controllers. It is not changed once shared, and its zero value allows no move.
type View struct {
	Pools object.Pools
	// Lease is the duration of the controllers' Leases. The guard assumes, as leader election does, that no
	// controller is further behind than that: in what its cache shows, and in the writes that it has yet to make.
	Lease time.Duration
	// Accepting holds the keys that may be given work, the main controller's among them.
	Accepting map[string]bool
	// Unwatched reports whether no controller, nor what is left of one, selects a key, and
	// Uncached means that the API server itself said so. MainWatches may be nil, as Unwatched may.
	Unwatched, MainWatches func(key string) bool
	Uncached               bool
	// Fenced holds the keys whose only controller cannot start, and until when.
	// The Reconciler fills it in, from the fences that it has written.
	Fenced map[string]time.Time
	// NeedsFence holds the keys of dead shards, fenced or not. Nothing leaves one until
	// it is in Fenced too, as only the fence proves that it is dead.
	NeedsFence map[string]bool
	// Writers holds the keys for which the API server may still take the writes
	// of a process that has led, and when that shard last showed a sign of life.
	Writers map[string]time.Time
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
func (v *View) Watched(key string) bool {
	return key == object.MainKey || v.Unwatched == nil || !v.Unwatched(key)
}

// answering reports whether a key has a controller that can be asked.
func (v *View) answering(key string) bool {
	answer, atWork := v.Answers[key]
	return atWork && answer.Refusal == ""
}

// Check judges a move of the version of an object that the move holds. It is the guard of every label write.
// A movable object whose proof is ByAnswer, and that is not in transit yet, may only be given its transit key.
func (v *View) Check(m Move, now time.Time) Verdict {
	o := m.Object
	verdict := v.Classify(o, now)
	switch {
	case verdict.State == Settling && m.NeverRests:
		// Only the rest of the status is left to write, and a transit key does not hinder that.
		verdict = v.byAnswer(o, Verdict{Activity: object.Waiting, State: o.State}, now)
	case verdict.Activity == object.Waiting && m.To == object.MainKey && v.sharedWithMain(o):
		verdict.Proof = ByLock
		verdict.WaitsFor = ""
	}
	if verdict.Movable() && !v.Cleared(o, m.To, now) {
		return Verdict{Activity: object.AtRest, State: JustMoved, Proof: verdict.Proof, WaitsFor: toLetGo(m.To)}
	}
	return verdict
}

// sharedWithMain reports whether the main controller selects an unclear object already, so that its move
// gives it no second controller. The reconcile that wrote its status must still have ended, if the shard can tell.
func (v *View) sharedWithMain(o *object.Object) bool {
	if v.MainWatches == nil || !v.MainWatches(o.Key) {
		return false
	}
	return o.Action == "" || !v.answering(o.Key) || v.Answers[o.Key].LetGo(o).After(o.Reported.Time())
}

// Classify judges an object together with whoever could be running it, and names the proof that its move needs.
func (v *View) Classify(o *object.Object, now time.Time) Verdict {
	fenced := now.Before(v.Fenced[o.Key])
	heard, writes := v.Writers[o.Key]
	switch {
	case !fenced && v.Watched(o.Key):
		return v.attended(o, now)
	case writes:
		return v.silent(o, heard)
	default:
		return v.unattended(o, fenced, now)
	}
}

// attended judges an object that has a controller.
func (v *View) attended(o *object.Object, now time.Time) Verdict {
	where := object.Where(o.Key)
	answer := v.Answers[o.Key]
	verdict := answer.Classify(o, now)
	switch {
	case v.NeedsFence[o.Key]:
		return Verdict{Activity: object.AtRest, State: Fencing, Proof: ByAbsence, WaitsFor: "its dead shard to be fenced"}
	case o.InTransit:
		verdict = Verdict{Activity: object.Waiting, State: InTransit, Proof: ByAnswer}
		// Nothing shows how far a cache lags, so a reconcile can begin for as long as a Lease lasts.
		// For an object that was found in transit, only our own sight of it counts.
		if answer.LetGo(o).Before(cmp.Or(o.Departed, o.Reported).Time().Add(v.Lease)) {
			verdict.WaitsFor = where + " to see that it has left, and to say that no reconcile is left"
		}
	case verdict.Activity == object.Busy:
	case verdict.Unclear() && verdict.WaitsFor == "" && v.answering(o.Key) && !answer.LetGo(o).After(o.Reported.Time()):
		// A status that is unclear may be that of a running action, which a transit key would cut off from its status.
		verdict.Proof = ByAnswer
		verdict.WaitsFor = where + " to say that the reconcile which wrote its status has ended"
	case verdict.Unclear():
		verdict = v.byAnswer(o, verdict, now)
	case !v.Settled(o, now):
		verdict = Verdict{Activity: object.AtRest, State: Settling, Proof: ByLock, Until: o.Reported.Time().Add(v.Lease)}
		verdict.WaitsFor = where + " to finish writing its status"
	default:
		verdict.Proof = ByLock
	}
	return verdict
}

// byAnswer adds to a verdict whether the object may be given its transit key.
func (v *View) byAnswer(o *object.Object, verdict Verdict, now time.Time) Verdict {
	where := object.Where(o.Key)
	answer := v.Answers[o.Key]
	transit := object.TransitKey(o.Key)
	switch {
	case answer.Refusal != "":
		verdict.WaitsFor = "an answer from " + where + ", which cannot be asked: " + answer.Refusal
	case transit == "" || v.Watched(transit):
		verdict.WaitsFor = "its status to be at rest: an answer needs a key that no controller selects, and one selects " + transit
	case !answer.Fresh || now.Sub(answer.LetGo(o)) >= timing.Noticeable:
		// No safety rests on this. It spares the object a time without a controller at whose end no answer would come.
		verdict.Proof = ByAnswer
		verdict.WaitsFor = cmp.Or(verdict.WaitsFor, where+" to say that no reconcile of it has been running for long")
	default:
		verdict.Proof = ByAnswer
	}
	return verdict
}

// silent judges an object of a shard that cannot start, and whose last process may be frozen. That
// process would go on where it was, so only what it had finished with when it was last heard can leave.
func (v *View) silent(o *object.Object, heard time.Time) Verdict {
	if o.Activity == object.AtRest && !o.InTransit && v.Settled(o, heard) {
		return Verdict{Activity: object.AtRest, State: o.State, Proof: ByLock}
	}
	return Verdict{
		Activity: object.AtRest,
		State:    Fencing,
		Proof:    ByAbsence,
		WaitsFor: "the API server to refuse the last pod of its shard",
	}
}

// unattended judges an object whose key has no process that can write.
func (v *View) unattended(o *object.Object, fenced bool, now time.Time) Verdict {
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

// Settled reports whether the reconcile that wrote an object's conditions can write nothing more. The lock covers only
// the start of a reconcile: a release's history and a Kustomization's inventory follow the conditions without one.
func (v *View) Settled(o *object.Object, now time.Time) bool {
	return o.Concluded == 0 || v.Answers[o.Key].LetGo(o).After(o.Reported.Time()) || now.Sub(o.Reported.Time()) >= v.Lease
}

// Displaced reports whether the change from old to o took an object away from a
// shard in the middle of an action. That shard goes on with the action, so its
// key must be put back before another controller starts the same one. One that
// was in transit has left by an answer, which another process may have had.
func (v *View) Displaced(old, o *object.Object, now time.Time) bool {
	if old == nil || old.InTransit || !v.Pools.Has(old.Key) {
		return false
	}
	changedByOthers := old.Key != o.Key && o.KeyWritten == 0
	return changedByOthers && Classify(old, now).Busy() && Classify(o, now).Busy()
}
