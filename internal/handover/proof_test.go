package handover_test

import (
	"strings"
	"testing"
	"time"

	"flux-sharder/internal/handover"
	"flux-sharder/internal/object"
)

// answering is twoShards, with what shard0 has said.
func answering(answer handover.Answer) *handover.View {
	view := twoShards()
	view.Answers = map[string]handover.Answer{"shard0": answer}
	return view
}

func departed(key string, status object.Status, at time.Time) *object.Object {
	o := on(key, status)
	o.InTransit, o.Departed = true, object.At(at)
	return o
}

func TestMarkerIsStaleOnlyOnceItsReconcileMustBeOver(t *testing.T) {
	marked := running
	marked.Reconciling = t0.Unix()
	silent := marked
	silent.FailsUnseen = true
	expiry, after := time.Unix(running.ActionExpires, 0), t0.Add(time.Second)
	for name, tc := range map[string]struct {
		status object.Status
		answer handover.Answer
		now    time.Time
		stale  bool
	}{
		"quiet since it was seen":                {marked, handover.Answer{Quiet: after}, after, true},
		"quiet until it was seen":                {marked, handover.Answer{Quiet: t0}, after, false},
		"no answer, and long overdue":            {marked, handover.Answer{}, expiry.Add(time.Hour), false},
		"no answer, and a newer process":         {marked, handover.Answer{Started: after}, after, true},
		"no answer, and a process as old":        {marked, handover.Answer{Started: t0}, after, false},
		"a newer process that says it is busy":   {marked, handover.Answer{Quiet: t0, Started: after}, after, false},
		"may fail unseen, within its limit":      {silent, handover.Answer{}, expiry.Add(-1), false},
		"may fail unseen, at its limit":          {silent, handover.Answer{}, expiry, true},
		"the same, and it says it is busy":       {silent, handover.Answer{Quiet: t0}, expiry, false},
		"the same, and it has stopped answering": {silent, handover.Answer{Quiet: t0, Refusal: "refused"}, expiry, true},
	} {
		v := answering(tc.answer).Check(move(on("shard0", tc.status), "shard1"), tc.now)
		if (v.State == handover.Stale) != tc.stale || v.Unclear() != tc.stale || v.Busy() == tc.stale || v.Proof == handover.ByLock {
			t.Errorf("%s: got %+v, want stale = %v", name, v, tc.stale)
		}
	}
}

func TestUnclearObjectLeavesOnlyIfAnAnswerIsLikely(t *testing.T) {
	now := t0.Add(time.Hour)
	for name, tc := range map[string]struct {
		status   object.Status
		answer   handover.Answer
		waitsFor string
	}{
		"idle workers":              {waiting, handover.Answer{Quiet: now, Fresh: true}, ""},
		"a short reconcile":         {waiting, handover.Answer{Quiet: now.Add(-time.Second), Fresh: true}, ""},
		"a long reconcile":          {waiting, handover.Answer{Quiet: now.Add(-time.Minute), Fresh: true}, "running for long"},
		"another's long reconcile":  {waiting, handover.Answer{Accounted: now, Running: []object.ID{{Name: "other"}}, Fresh: true}, ""},
		"its own long reconcile":    {waiting, handover.Answer{Accounted: now, Running: []object.ID{{}}, Fresh: true}, "which wrote its status"},
		"never asked":               {waiting, handover.Answer{}, "shard0 to say"},
		"an old answer":             {waiting, handover.Answer{Quiet: now}, "shard0 to say"},
		"cannot be asked":           {waiting, handover.Answer{Quiet: now, Refusal: "no such port"}, "cannot be asked: no such port"},
		"its own reconcile may run": {unmarked, handover.Answer{Quiet: t0, Fresh: true}, "its pruning"},
		"its own reconcile is over": {unmarked, handover.Answer{Quiet: now, Fresh: true}, ""},
		"a stale marker":            {running, handover.Answer{Quiet: now, Fresh: true}, ""},
	} {
		v := answering(tc.answer).Check(move(on("shard0", tc.status), "shard1"), now)
		if v.Movable() != (tc.waitsFor == "") || !strings.Contains(v.WaitsFor, tc.waitsFor) || v.Movable() && v.Proof != handover.ByAnswer {
			t.Errorf("%s: got %+v, want it to wait for %q", name, v, tc.waitsFor)
		}
	}
}

func TestUnclearObjectIsNotCutOffFromTheReconcileThatWroteItsStatus(t *testing.T) {
	now := t0.Add(time.Second)
	for quiet, want := range map[time.Time]bool{t0: false, now: true} {
		if v := answering(handover.Answer{Quiet: quiet, Fresh: true}).Check(move(on("shard0", waiting), "shard1"), now); v.Movable() != want {
			t.Errorf("quiet %s after the status: got %+v", quiet.Sub(t0), v)
		}
	}
}

func TestObjectAtRestMovesOnceItsShardHasLetGoOrALeaseHasPassed(t *testing.T) {
	after := t0.Add(time.Millisecond)
	for name, tc := range map[string]struct {
		answer handover.Answer
		since  time.Duration
		want   bool
	}{
		"every worker is younger":      {handover.Answer{Quiet: after}, time.Second, true},
		"others hold every worker":     {handover.Answer{Accounted: after, Running: []object.ID{{Name: "other"}}}, time.Second, true},
		"a worker is as old":           {handover.Answer{Quiet: t0}, lease - 1, false},
		"others held them before that": {handover.Answer{Accounted: t0}, lease - 1, false},
		"it cannot be asked":           {handover.Answer{Refusal: "refused"}, lease - 1, false},
		"a Lease has passed":           {handover.Answer{Refusal: "refused"}, lease, true},
	} {
		v := answering(tc.answer).Check(move(on("shard0", idle), "shard1"), t0.Add(tc.since))
		if v.Movable() != tc.want || v.Proof != handover.ByLock {
			t.Errorf("%s: got %+v, want movable = %v", name, v, tc.want)
		}
	}
}

func TestObjectThatNeverRestsForLongEnoughMovesByAnswer(t *testing.T) {
	m := move(on("shard0", idle), "shard1")
	m.NeverRests = true
	if v := answering(handover.Answer{Quiet: t0, Fresh: true}).Check(m, t0); !v.Movable() || v.Proof != handover.ByAnswer {
		t.Errorf("got %+v", v)
	}
	if v := answering(handover.Answer{Refusal: "refused"}).Check(m, t0); v.Movable() || !strings.Contains(v.WaitsFor, "cannot be asked") {
		t.Errorf("with no answer: got %+v", v)
	}
}

func TestObjectThatWasFoundInTransitWaitsALeaseFromThatSight(t *testing.T) {
	o := departed("shard0", waiting, time.Time{})
	o.KeyWritten = t0.Unix()
	o.Reported = object.At(t0.Add(time.Minute))
	for quiet, movable := range map[time.Time]bool{o.Reported.Time().Add(lease - 1): false, o.Reported.Time().Add(lease): true} {
		if v := answering(handover.Answer{Quiet: quiet, Fresh: true}).Check(move(o, "shard2"), t0.Add(time.Hour)); v.Movable() != movable {
			t.Errorf("got %+v, want movable = %v", v, movable)
		}
	}
}

func TestObjectInTransitArrivesOnlyOnceItsOwnShardHasLetGoALeaseAfterItLeft(t *testing.T) {
	left := t0.Add(time.Minute)
	for name, tc := range map[string]struct {
		key             string
		departed, quiet time.Time
		movable         bool
	}{
		"quiet since":                    {"shard0", left, left.Add(lease), true},
		"quiet before":                   {"shard0", left, left.Add(lease - 1), false},
		"no answer":                      {"shard0", left, time.Time{}, false},
		"another shard's answer":         {"shard1", left, left.Add(lease), false},
		"from main, on a shard's answer": {"", left, left.Add(lease), false},
	} {
		// Whatever it shows may be out of date: its controller's conditions no longer land.
		for _, status := range []object.Status{idle, waiting, unmarked, running} {
			v := answering(handover.Answer{Quiet: tc.quiet, Fresh: true}).Check(move(departed(tc.key, status, tc.departed), "shard2"), left.Add(time.Hour))
			if v.Movable() != tc.movable || v.State != handover.InTransit || v.Proof != handover.ByAnswer {
				t.Errorf("%s, %s: got %+v, want movable = %v", name, status.State, v, tc.movable)
			}
		}
	}
}

func TestAnswerIsNoProofWithoutAKeyThatNobodySelects(t *testing.T) {
	quiet, long := handover.Answer{Quiet: t0.Add(time.Hour), Fresh: true}, strings.Repeat("k", 63)
	view := &handover.View{
		Answers:   map[string]handover.Answer{"shard0": quiet, "shard1": quiet, long: quiet},
		Unwatched: func(key string) bool { return key == object.TransitKey("shard1") },
	}
	for key, want := range map[string]bool{"shard0": false, long: false, "shard1": true} {
		if v := view.Check(move(on(key, waiting), "shard2"), t0.Add(time.Hour)); v.Movable() != want || (v.WaitsFor == "") != want {
			t.Errorf("on %s: got %+v, want movable = %v", key, v, want)
		}
	}
}

func TestWaitingObjectThatMainRunsAlreadyGoesThereByLock(t *testing.T) {
	view := twoShards()
	view.MainWatches = func(key string) bool { return key == "shard0" }
	for name, tc := range map[string]struct {
		object *object.Object
		to     string
		want   bool
	}{
		"to main":                {on("shard0", waiting), "", true},
		"to a shard":             {on("shard0", waiting), "shard1", false},
		"main does not watch it": {on("shard1", waiting), "", false},
		"it seems to work":       {on("shard0", unmarked), "", false},
		"it runs":                {on("shard0", running), "", false},
	} {
		if v := view.Check(move(tc.object, tc.to), t0); v.Movable() != tc.want || tc.want && v.Proof != handover.ByLock {
			t.Errorf("%s: got %+v, want movable = %v", name, v, tc.want)
		}
	}
}

func TestAbsenceIsProofOnlyIfUncachedOrFenced(t *testing.T) {
	view := twoShards()
	view.Fenced = map[string]time.Time{"shard0": t0.Add(time.Minute)}
	for _, uncached := range []bool{false, true} {
		view.Uncached = uncached
		for _, status := range []object.Status{running, unmarked, waiting, idle} {
			for key, want := range map[string]bool{"shard7": uncached || status == idle, "shard0": true} {
				for _, o := range []*object.Object{on(key, status), departed(key, status, time.Time{})} {
					if v := view.Check(move(o, "shard1"), t0); v.Movable() != want || v.Proof != handover.ByAbsence {
						t.Errorf("%s on %+v, uncached = %v: got %+v", status.State, o.Placement, uncached, v)
					}
				}
			}
		}
	}
}

func TestActionBesideAFailureIsNotTakenToAMainThatSelectsItToo(t *testing.T) {
	failed := waiting
	failed.Action = "upgrade"
	now := t0.Add(time.Hour)
	for quiet, want := range map[time.Time]bool{t0: false, now: true} {
		view := answering(handover.Answer{Quiet: quiet, Fresh: true})
		view.MainWatches = func(string) bool { return true }
		if v := view.Check(move(on("shard0", failed), ""), now); v.Movable() != want {
			t.Errorf("quiet %s after the status: got %+v", quiet.Sub(t0), v)
		}
	}
}
