package handover

import (
	"time"

	"flux-sharder/internal/object"
	"flux-sharder/internal/timing"
)

// A reconcile on a controller that an object has left ends harmlessly, as its next locked write finds the object
// gone. With the object back it would go on with what it read at its start, and undo what has happened since.

func toLetGo(key string) string {
	return object.Where(key) + " to have nothing left from an earlier stay there"
}

// mayReturn reports whether a move could bring an object back to such a reconcile. It cannot if no controller has
// touched the object. With a placeholder key the object has no controller, so that no wait would do any good.
func (v *View) mayReturn(o *object.Object) bool {
	placeholder := o.Key != object.MainKey && !v.Pools.Has(o.Key)
	return !o.Untouched() && !placeholder
}

// Cleared reports whether no move that we have seen can have left a reconcile of an object on the controller of the key to.
func (v *View) Cleared(o *object.Object, to string, now time.Time) bool {
	if !v.mayReturn(o) {
		return true
	}
	// Until that controller's cache shows the move, it can still begin a reconcile.
	if o.Left == to && now.Sub(o.Moved.Time()) < v.Lease {
		return false
	}
	answer := v.Answers[to]
	for _, left := range o.Unfinished {
		if left.Key != to || answer.LetGo(o).After(left.At.Add(v.Lease)) {
			continue
		}
		// A download can take minutes, so only a controller that has said nothing for a Lease is no longer waited for.
		return !v.answering(to) && now.Sub(left.At) >= v.Lease && now.Sub(answer.Heard) >= v.Lease
	}
	return true
}

// ClearedOfEarlierMoves is Cleared for the moves that an earlier process made, of which only the time of the
// last is known. Any old worker of the controller counts against it, so an urgent move does not wait for this for long.
func (v *View) ClearedOfEarlierMoves(o *object.Object, to string, now time.Time) bool {
	// The time of a transit key is not that of a move.
	if !v.mayReturn(o) || !o.Moved.IsZero() || o.KeyWritten == 0 || o.InTransit {
		return true
	}
	// The key is dated by the API server's clock. By ours it was there when we first saw it.
	written := time.Unix(o.KeyWritten+1, 0)
	if !v.answering(to) {
		return now.Sub(written) >= v.Lease || now.Sub(o.First.Time()) >= v.Lease
	}
	answer := v.Answers[to]
	letGo := answer.LetGo(o)
	idle := answer.Fresh && answer.Workers.Active == 0
	return idle || letGo.After(o.First.Time()) || letGo.After(written.Add(timing.LongestSkew))
}
