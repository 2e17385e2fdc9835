package liveness_test

import (
	"testing"
	"time"

	"flux-sharder/internal/fleet/shards"
)

// wantLiveFor fails if the shard is taken for dead at any look within a period.
func (w *watch) wantLiveFor(t *testing.T, seconds int, heard who) {
	t.Helper()
	for range seconds {
		w.pass(1, heard)
		if w.status.Liveness != shards.ReasonLive || w.status.Vacant || w.status.Down || w.status.JustCrashed {
			t.Fatalf("after %s: %+v", w.now.Sub(epoch), w.status)
		}
	}
}

func TestEndDatedByAClockThatWasSetBackIsNoDeath(t *testing.T) {
	for _, ahead := range []time.Duration{7 * time.Second, 23 * time.Second, time.Hour} {
		t.Run(ahead.String(), func(t *testing.T) {
			w := newWatch().pass(60, both).finished(ahead)
			// The node's clock passes the end on the way.
			w.wantLiveFor(t, 2*3600, both)
		})
	}
}

func TestRenewalRefutesADeathForGood(t *testing.T) {
	w := newWatch().pass(60, both).finished(23*time.Second).pass(20, both).pass(20, peerOnly)
	if w.status.Vacant || w.crashes != 0 {
		t.Errorf("a silence brought the death back: %d crashes, and %+v", w.crashes, w.status)
	}
}

func TestFirstLookTakesNoRenewingShardForDead(t *testing.T) {
	for _, ahead := range []time.Duration{time.Second, time.Hour} {
		t.Run(ahead.String(), func(t *testing.T) {
			newWatch().finished(ahead).wantLiveFor(t, 60, both)
		})
	}
}

func TestCrashBeforeTheFirstLookIsProvedByAMissedRenewalOrABackOff(t *testing.T) {
	if w := newWatch().finished(time.Second).pass(7, peerOnly); !w.status.Vacant {
		t.Errorf("after a missed renewal: %+v", w.status)
	}
	if w := newWatch().finished(time.Second).backingOff().pass(1, peerOnly); !w.status.Vacant {
		t.Errorf("in a back-off: %+v", w.status)
	}
}

func TestCrashAfterTheClockWasSetBackIsProvedAtOnce(t *testing.T) {
	w := newWatch().pass(60, both).finished(time.Hour).pass(60, both).finished(time.Second).pass(1, peerOnly)
	if !w.status.Vacant || !w.status.CrashedAt.Equal(w.shard.Finished) {
		t.Errorf("got %+v", w.status)
	}
}

func TestRefutedEndDatesNoCrash(t *testing.T) {
	w := newWatch().pass(60, both).finished(time.Hour).pass(64, both).heldBy("pod0_b").pass(1, both)
	if !w.status.JustCrashed || !w.status.CrashedAt.IsZero() {
		t.Errorf("got %+v", w.status)
	}
}
