package handover_test

import (
	"testing"
	"time"

	"flux-sharder/internal/handover"
	"flux-sharder/internal/object"
)

func TestObjectReturnsOnlyOnceTheCacheThatItLeftHasSeenItGo(t *testing.T) {
	moved := t0.Add(time.Hour)
	for name, tc := range map[string]struct {
		key, left string
		after     time.Duration
		want      bool
	}{
		"back within a Lease":                  {"shard0", "shard1", lease - 1, false},
		"back after a Lease":                   {"shard0", "shard1", lease, true},
		"onwards":                              {"shard0", "", 0, true},
		"from a placeholder that nothing runs": {"tenants", "shard1", 0, true},
	} {
		o := on(tc.key, idle)
		o.Moved = object.At(moved)
		o.Left = tc.left
		v := twoShards().Check(move(o, "shard1"), moved.Add(tc.after))
		if v.Movable() != tc.want || (v.State == handover.JustMoved) == tc.want {
			t.Errorf("%s: got %+v, want movable = %v", name, v, tc.want)
		}
	}
}

func TestObjectThatLeftItsFirstReconcileReturnsOnlyOnThatControllersWord(t *testing.T) {
	now := t0.Add(time.Hour)
	for name, tc := range map[string]struct {
		left   string
		answer handover.Answer
		want   bool
	}{
		"the download may still run":      {"shard1", handover.Answer{Quiet: t0.Add(lease), Heard: now}, false},
		"it has let go":                   {"shard1", handover.Answer{Quiet: t0.Add(lease + 1), Heard: now}, true},
		"one reading has failed":          {"shard1", handover.Answer{Heard: now.Add(-time.Second), Refusal: "timeout"}, false},
		"it has said nothing for a Lease": {"shard1", handover.Answer{Heard: now.Add(-lease), Refusal: "timeout"}, true},
		"it left another controller":      {"", handover.Answer{Heard: now}, true},
	} {
		o := on("shard0", idle)
		o.Unfinished = []object.Departure{{Key: tc.left, At: t0}}
		view := twoShards()
		view.Answers = map[string]handover.Answer{"shard1": tc.answer}
		if v := view.Check(move(o, "shard1"), now); v.Movable() != tc.want {
			t.Errorf("%s: got %+v, want movable = %v", name, v, tc.want)
		}
	}
}

func TestKeyWrittenBeforeARestartCountsAsAMoveFromAnywhere(t *testing.T) {
	busySince := func(since time.Duration) handover.Answer {
		return handover.Answer{Quiet: t0.Add(since), Fresh: true, Workers: object.Workers{Active: 1}}
	}
	for name, tc := range map[string]struct {
		written time.Duration
		answer  handover.Answer
		want    bool
	}{
		"no worker is busy":                          {-time.Minute, handover.Answer{Fresh: true}, true},
		"a worker is older than the key":             {-time.Minute, busySince(-2 * time.Minute), false},
		"it may only seem younger, by another clock": {-10 * time.Minute, busySince(-time.Minute), false},
		"it began after the object was first seen":   {-10 * time.Minute, busySince(time.Second), true},
		"the key is older by any clock":              {-2 * time.Hour, busySince(-time.Minute), true},
		"the key is from the future":                 {time.Hour, busySince(time.Second), true},
		"no answer, and a new key":                   {-time.Second, handover.Answer{Refusal: "refused"}, false},
		"no answer, and a key older than a Lease":    {-time.Minute, handover.Answer{Refusal: "refused"}, true},
	} {
		view := twoShards()
		view.Answers = map[string]handover.Answer{"shard1": tc.answer}
		m := move(written(on("shard0", idle), t0.Add(tc.written)), "shard1")
		if got := view.BetterLater(m, nobody, t0.Add(time.Second), 0); (got == "") != tc.want {
			t.Errorf("%s: it waits for %q", name, got)
		}
	}
}

func TestKeyFromTheFutureHoldsUpNoObjectThatKeepsReporting(t *testing.T) {
	now := t0.Add(lease)
	for name, answer := range map[string]handover.Answer{
		"no answer":     {Refusal: "refused"},
		"a busy worker": {Quiet: t0.Add(time.Second), Fresh: true, Workers: object.Workers{Active: 1}},
	} {
		view := twoShards()
		view.Answers = map[string]handover.Answer{"shard1": answer}
		o := written(on("shard0", idle), t0.Add(time.Hour))
		o.Reported = object.At(now)
		if !view.ClearedOfEarlierMoves(o, "shard1", now) {
			t.Errorf("%s: it still waits a Lease after its key was first seen", name)
		}
	}
}

func TestOnlyAnUrgentMoveGivesUpOnAnEarlierStayAfterALease(t *testing.T) {
	for reason, want := range map[handover.Reason]bool{handover.Shrink: false, handover.Failover: true} {
		view := twoShards()
		view.Answers = map[string]handover.Answer{"shard0": {}, "shard1": {Fresh: true, Workers: object.Workers{Active: 1}}}
		m := handover.Move{Object: written(on("shard0", idle), t0), To: "shard1", Reason: reason}
		if view.BetterLater(m, nobody, t0, lease-1) == "" {
			t.Errorf("%s: it does not wait", reason)
		}
		if got := view.BetterLater(m, nobody, t0, time.Hour); (got == "") != want {
			t.Errorf("%s, after an hour: it waits for %q", reason, got)
		}
	}
}
