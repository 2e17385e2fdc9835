package liveness_test

import (
	"testing"
	"time"

	"flux-sharder/internal/fleet/shards"
)

func TestBackOffThatEveryShardIsInKillsNone(t *testing.T) {
	w := newWatch().pass(60, both)
	w.peer.Holder = "pod1_b"
	w.heldBy("pod0_b").pass(60, both)
	// The peer's second crash shows two seconds later.
	w.finished(time.Second).backingOff().pass(2, nobody).want(t, shards.ReasonSilent)
	w.peer.Finished = w.peer.Renewed.Add(time.Second)
	w.peer.BackingOff = true
	w.pass(10, nobody).want(t, shards.ReasonSilent)
}

func TestBackOffAfterASecondCrashOfItsOwnKillsAShardAtOnce(t *testing.T) {
	w := newWatch().pass(60, both).heldBy("pod0_b").pass(60, both)
	w.finished(time.Second).backingOff().pass(1, nobody).want(t, shards.ReasonDead)
}
