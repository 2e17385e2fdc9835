package liveness_test

import (
	"testing"
	"time"

	"flux-sharder/internal/fleet/shards"
	"flux-sharder/internal/snapshot"
)

// finished has the pod's status show a process that ended this long after the last renewal.
func (w *watch) finished(after time.Duration) *watch {
	w.shard.Finished = w.shard.Renewed.Add(after).Truncate(time.Second)
	return w
}

func (w *watch) backingOff() *watch {
	w.shard.BackingOff = true
	return w
}

func TestLeaseIsVacantOnlyIfItsHolderEndedAfterItsLastRenewal(t *testing.T) {
	for name, tc := range map[string]struct {
		history func(*watch)
		want    shards.Reason
		vacant  bool
		crashes int
	}{
		"crashed":                {func(w *watch) { w.finished(2*time.Second).pass(3, peerOnly) }, shards.ReasonSilent, true, 1},
		"an earlier process did": {func(w *watch) { w.finished(-time.Second).pass(30, peerOnly) }, shards.ReasonSilent, false, 0},
		"same second, early":     {func(w *watch) { w.finished(0).pass(6, peerOnly) }, shards.ReasonLive, false, 0},
		"same second, silent":    {func(w *watch) { w.finished(0).pass(7, peerOnly) }, shards.ReasonSilent, true, 1},
		"same second, renewing":  {func(w *watch) { w.finished(0).pass(60, both) }, shards.ReasonLive, false, 0},
		"exited in an outage": {func(w *watch) {
			w.pass(40, nobody).finished(30*time.Second).backingOff().pass(10, peerOnly)
		}, shards.ReasonSilent, true, 0},
		"crash loop": {func(w *watch) { w.finished(time.Second).backingOff().pass(1, peerOnly) }, shards.ReasonDead, true, 1},
		"crash loop once freed": {func(w *watch) {
			w.finished(time.Second).pass(1, peerOnly).heldBy("").backingOff().pass(1, peerOnly)
		}, shards.ReasonDead, false, 1},
		"back-off with no proof": {func(w *watch) { w.backingOff().pass(30, peerOnly) }, shards.ReasonSilent, false, 0},
		"never back":             {func(w *watch) { w.finished(time.Second).pass(1, peerOnly).heldBy("").pass(60, peerOnly) }, shards.ReasonDead, false, 1},
		"back": {func(w *watch) {
			w.finished(time.Second).pass(1, peerOnly).heldBy("").pass(3, peerOnly).heldBy("pod0_b").pass(1, both)
		}, shards.ReasonLive, false, 1},
		"back twice": {func(w *watch) {
			for _, next := range []string{"pod0_b", "pod0_c"} {
				w.finished(time.Second).pass(1, peerOnly).heldBy("").pass(3, peerOnly).heldBy(next).pass(6, both)
			}
		}, shards.ReasonFlapping, false, 2},
		"our fence": {func(w *watch) { w.heldBy(snapshot.FenceHolder).finished(time.Second).pass(5, peerOnly) }, shards.ReasonDead, false, 1},
	} {
		// The node's clock is its own, and renewals fall within a second.
		w := newWatch().skewed(time.Hour+time.Second/2).pass(60, both)
		tc.history(w)
		if w.status.Liveness != tc.want || w.status.Vacant != tc.vacant || w.crashes != tc.crashes {
			t.Errorf("%s: %s, vacant %t, %d crashes; want %s, %t, %d", name, w.status.Liveness, w.status.Vacant, w.crashes, tc.want, tc.vacant, tc.crashes)
		}
	}
}

func TestCrashIsDatedByThePodsStatusUnlessThatSpeaksOfAnEarlierOne(t *testing.T) {
	w := newWatch().pass(60, both).finished(time.Second).pass(1, peerOnly)
	if !w.status.JustCrashed || !w.status.CrashedAt.Equal(w.shard.Finished) {
		t.Errorf("seen in the status: %+v", w.status)
	}
	for after, dated := range map[time.Duration]bool{time.Second: true, -30 * time.Second: false} {
		w := newWatch().pass(60, both).pass(4, peerOnly).finished(after).heldBy("pod0_b").pass(1, both)
		if !w.status.JustCrashed || w.status.CrashedAt.IsZero() == dated {
			t.Errorf("seen in the Lease, with an end %s after the last renewal: %+v", after, w.status)
		}
	}
}
