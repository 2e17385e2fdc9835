package handover

import (
	"time"

	"flux-sharder/internal/object"
	"flux-sharder/internal/timing"
)

// Finder returns the latest version of an object, or nil, and whether a move of it is planned.
type Finder func(object.ID) (o *object.Object, moving bool)

// BetterLater says what a move that has its proof should still wait for. The result ends the sentence "it waits for …",
// or is "". What it waits for may be another tenant's doing, so an object that is not served where it is waits one Lease at most.
func (v *View) BetterLater(m Move, find Finder, now time.Time, waited time.Duration) string {
	_, hasController := v.Answers[m.Object.Key]
	served := hasController && !m.Reason.Urgent()
	if (served || waited < v.Lease) && !v.ClearedOfEarlierMoves(m.Object, m.To, now) {
		return toLetGo(m.To)
	}
	patience := v.Lease
	if m.Unhurried {
		patience = timing.Patience(v.Lease)
	}
	if waited >= patience {
		return ""
	}
	if first := firstToMove(m.Object, find); first != nil {
		return first.String() + ", which it needs, to be Ready on its own shard"
	}
	if m.Unhurried && waited < v.Lease && v.mayBeginSoon(m.Object, now) {
		return "the queue of " + object.Where(m.Object.Key) + " to be empty"
	}
	return ""
}

// firstToMove returns an object that is to be Ready before o moves, or nil. A move starts a reconcile,
// which fails if what the object depends on or health-checks is in a reconcile of its own.
func firstToMove(o *object.Object, find Finder) *object.Object {
	if o.Applied == nil || o.Ready != "True" || o.Suspended {
		return nil
	}
	for _, id := range o.Applied.Awaits {
		needed, moving := find(id)
		// One that has failed will not be Ready for our waiting, and one that is suspended is not reconciled.
		if needed == nil || id == o.ID || needed.Ready == "False" || needed.Suspended {
			continue
		}
		arriving := !needed.Reported.Time().After(needed.Moved.Time())
		if moving || arriving || needed.Activity != object.AtRest {
			return needed
		}
	}
	return nil
}

// mayBeginSoon reports whether an object's controller may be about to reconcile it. A reconcile that
// begins in the moment of a move loses the lock, and reports that to the object's owner as a failure.
func (v *View) mayBeginSoon(o *object.Object, now time.Time) bool {
	answer := v.Answers[o.Key]
	// A change that the controller fails on before it writes any status shows as work for ever.
	justChanged := o.HasWork && now.Sub(o.Changed.Time()) < timing.Moment
	return v.answering(o.Key) && (justChanged || !answer.Fresh || answer.Workers.Queued > 0)
}
