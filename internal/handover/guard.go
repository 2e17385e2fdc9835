package handover

import (
	"time"

	"flux-sharder/internal/release"
	"flux-sharder/internal/shard"
)

const (
	// settleTime covers the history, which helm-controller writes after the
	// conditions and without a lock.
	settleTime = time.Second
	// lateStatus is the longest wait for that write when it is plainly missing.
	lateStatus = 15 * time.Second
	// returnTime lets a reconcile on the shard just left run into its empty cache
	// and end. With the release back in that cache it would go on with stale facts.
	returnTime = 5 * time.Second
)

// View is what the guard knows of the controllers. It is not changed once shared.
type View struct {
	// Accepting holds the keys that may be given work. "" is the main controller.
	Accepting map[string]bool
	// Watched reports whether any controller, or what is left of one, selects a key.
	Watched func(key string) bool
	// Fenced holds the keys whose only controller is locked out, and until when.
	Fenced map[string]time.Time
	// Unfenced holds the keys of dead shards. Nothing leaves one until it is fenced,
	// which is what proves that it is dead.
	Unfenced map[string]bool
	// Until is when this view becomes too old to act on.
	Until time.Time
}

// Classify judges a release together with whoever could be running it.
func (v *View) Classify(r *release.Release, now time.Time) Verdict {
	if r.Key == "" || v.Watched(r.Key) && !now.Before(v.Fenced[r.Key]) {
		return Classify(r, now)
	}
	// A placeholder key has no controller, but a chart may have written it over a
	// shard's key in the middle of an action, which that shard is still running.
	if _, isShard := shard.Index(r.Key); !isShard && r.Phase == release.Running && marked(r, now).Busy() {
		return busyUntil(Running, markerLimit(r), now)
	}
	return Verdict{State: Unattended}
}

// Check judges a move of r to the key to. It is the guard of every label write.
func (v *View) Check(r *release.Release, to string, now time.Time) Verdict {
	verdict := v.Classify(r, now)
	if v.Unfenced[r.Key] && v.Watched(r.Key) && verdict.State != Unattended {
		return Verdict{State: Fencing}
	}
	if verdict.Busy() {
		return verdict
	}
	if until := settledAt(r, verdict.State); now.Before(until) {
		return Verdict{State: Settling, Until: until}
	}
	if until := mayReturnAt(r, to, now); now.Before(until) {
		return Verdict{State: JustMoved, Until: until}
	}
	return verdict
}

func settledAt(r *release.Release, state State) time.Time {
	switch {
	case state != Idle && state != Failed:
		return time.Time{}
	case r.Phase == release.AtRest && !r.Observed && !r.HasWork && !r.Suspended:
		// The conditions know this generation, and the rest of the status does not.
		return r.Changed.Add(lateStatus)
	default:
		return r.Changed.Add(settleTime)
	}
}

func mayReturnAt(r *release.Release, to string, now time.Time) time.Time {
	if _, onShard := shard.Index(r.Key); !r.Moved.IsZero() {
		// Whoever took the key off has left the release without its shard: no wait helps.
		if r.Left == to && (onShard || r.Key == "") {
			return r.Moved.Add(returnTime)
		}
		return time.Time{}
	}
	// An earlier process wrote the key, and any shard may be the one it left. A
	// time in the future is a skewed clock and no reason to wait.
	if written := time.Unix(r.KeyWritten, 0); r.KeyWritten != 0 && written.Before(now.Add(time.Second)) {
		return written.Add(returnTime)
	}
	return time.Time{}
}

// Displaced reports whether the change from old to r took a release away from a
// shard in the middle of an action. That shard goes on with the action, so its
// key must be put back before another controller starts the same one.
func Displaced(old, r *release.Release, now time.Time) bool {
	if old == nil || old.Key == r.Key || r.KeyWritten != 0 {
		return false
	}
	_, wasOnShard := shard.Index(old.Key)
	return wasOnShard && Classify(old, now).Busy() && Classify(r, now).Busy()
}
