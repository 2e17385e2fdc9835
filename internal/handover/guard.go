package handover

import (
	"time"

	"flux-sharder/internal/object"
)

// returnTime lets a reconcile on the shard just left run into its empty cache
// and end. With the object back in that cache it would go on with stale facts.
const returnTime = 5 * time.Second

// View is what the guard knows of the controllers. It is not changed once shared, and its zero value allows no move.
type View struct {
	Pools object.Pools
	// Accepting holds the keys that may be given work. "" is the main controller.
	Accepting map[string]bool
	// Unwatched reports whether no controller, nor what is left of one, selects a key.
	Unwatched func(key string) bool
	// Fenced holds the keys whose only controller is locked out, and until when.
	Fenced map[string]time.Time
	// Unfenced holds the keys of dead shards. Nothing leaves one until it is fenced,
	// which is what proves that it is dead.
	Unfenced map[string]bool
	// Until is when this view becomes too old to act on.
	Until time.Time
}

// Accepts reports whether a key may be given work now.
func (v *View) Accepts(key string, now time.Time) bool {
	return v.Accepting[key] && !now.After(v.Until)
}

func (v *View) watched(key string) bool { return key == "" || v.Unwatched == nil || !v.Unwatched(key) }

// Classify judges an object together with whoever could be running it.
func (v *View) Classify(o *object.Object, now time.Time) Verdict {
	if v.watched(o.Key) && !now.Before(v.Fenced[o.Key]) {
		return Classify(o, now)
	}
	// A placeholder key has no controller, but it may have been written over a
	// shard's key in the middle of an action, which that shard is still running.
	if until := time.Unix(o.ActionExpires, 0); !v.Pools.Has(o.Key) && now.Before(until) {
		return Verdict{State: Running, WaitsFor: object.WaitFor(o.Action), Until: until}
	}
	return Verdict{Activity: object.AtRest, State: Unattended}
}

// Check judges a move of o to the key to. It is the guard of every label write.
func (v *View) Check(o *object.Object, to string, now time.Time) Verdict {
	verdict := v.Classify(o, now)
	attended := verdict.State != Unattended
	switch settled, back := o.Changed.Add(o.Settle), v.mayReturnAt(o, to, now); {
	case attended && v.Unfenced[o.Key] && v.watched(o.Key):
		return Verdict{object.AtRest, Fencing, "its dead shard to be fenced", time.Time{}}
	case verdict.Busy():
	case attended && o.Settle > 0 && now.Before(settled):
		return Verdict{object.AtRest, Settling, "its status to settle", settled}
	case now.Before(back):
		return Verdict{object.AtRest, JustMoved, "its last move to settle", back}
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
// key must be put back before another controller starts the same one.
func (v *View) Displaced(old, o *object.Object, now time.Time) bool {
	return old != nil && old.Key != o.Key && o.KeyWritten == 0 && v.Pools.Has(old.Key) && Classify(old, now).Busy() && Classify(o, now).Busy()
}
