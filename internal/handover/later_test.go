package handover_test

import (
	"testing"
	"time"

	"flux-sharder/internal/handover"
	"flux-sharder/internal/object"
	"flux-sharder/internal/timing"
)

var database = object.ID{Namespace: "team", Name: "database"}

func nobody(object.ID) (*object.Object, bool) { return nil, false }

func TestObjectMovesAfterWhatItNeedsIsReadyAgain(t *testing.T) {
	failed := idle
	failed.Ready = "False"
	suspended := idle
	suspended.Suspended = true
	for name, tc := range map[string]struct {
		status object.Status
		moved  time.Duration
		moving bool
		waits  bool
	}{
		"it is yet to move":            {status: idle, moved: -time.Hour, moving: true, waits: true},
		"its new shard has not begun":  {status: idle, moved: time.Second, waits: true},
		"its new shard is at work":     {status: running, moved: -time.Second, waits: true},
		"it is Ready again":            {status: idle, moved: -time.Second},
		"it has failed":                {status: failed, moved: time.Second, moving: true},
		"it is suspended, and so kept": {status: suspended, moved: time.Second, moving: true},
	} {
		needed := on("shard1", tc.status)
		needed.ID = database
		needed.Moved = object.At(t0.Add(tc.moved))
		find := func(object.ID) (*object.Object, bool) { return needed, tc.moving }
		o := on("shard0", idle)
		o.Applied = &object.Applied{Awaits: []object.ID{database}}
		if got := twoShards().BetterLater(move(o, "shard1"), find, t0, 0); (got != "") != tc.waits {
			t.Errorf("%s: it waits for %q", name, got)
		}
	}
}

func TestWaitForAnotherObjectEndsSoonerIfTheMoveIsUrgent(t *testing.T) {
	o := on("shard0", idle)
	o.Applied = &object.Applied{Awaits: []object.ID{database}}
	neverMoves := func(object.ID) (*object.Object, bool) { return on("shard0", idle), true }
	for unhurried, limit := range map[bool]time.Duration{false: lease, true: 10 * lease} {
		m := handover.Move{Object: o, To: "shard1", Unhurried: unhurried}
		if twoShards().BetterLater(m, neverMoves, t0, limit-1) == "" || twoShards().BetterLater(m, neverMoves, t0, limit) != "" {
			t.Errorf("unhurried = %v: the wait does not end after %s", unhurried, limit)
		}
	}
}

func TestObjectWaitsNeitherForItselfNorForWhatIsMissing(t *testing.T) {
	o := on("shard0", idle)
	o.Applied = &object.Applied{Awaits: []object.ID{o.ID, database}}
	find := func(id object.ID) (*object.Object, bool) {
		if id == o.ID {
			return o, true
		}
		return nil, false
	}
	if got := twoShards().BetterLater(move(o, "shard1"), find, t0, 0); got != "" {
		t.Errorf("it waits for %s", got)
	}
}

func TestOnlyAnUnhurriedMoveWaitsForAnEmptyQueueAndAtMostALease(t *testing.T) {
	queued := handover.Answer{Fresh: true, Workers: object.Workers{Queued: 1}}
	edited := idle
	edited.HasWork = true
	for name, tc := range map[string]struct {
		status object.Status
		answer handover.Answer
		waits  bool
	}{
		"the queue is empty":       {idle, handover.Answer{Fresh: true}, false},
		"work is queued":           {idle, queued, true},
		"it has just been edited":  {edited, handover.Answer{Fresh: true}, true},
		"the shard has yet to say": {idle, handover.Answer{}, true},
		"it cannot be asked":       {idle, handover.Answer{Refusal: "refused"}, false},
	} {
		view := answering(tc.answer)
		hurried := move(on("shard0", tc.status), "shard1")
		unhurried := hurried
		unhurried.Unhurried = true
		if got := view.BetterLater(unhurried, nobody, t0, lease-1); (got != "") != tc.waits {
			t.Errorf("%s: it waits for %q", name, got)
		}
		if got := view.BetterLater(unhurried, nobody, t0, lease) + view.BetterLater(hurried, nobody, t0, 0); got != "" {
			t.Errorf("%s, after a Lease or in a hurry: it waits for %q", name, got)
		}
	}
}

func TestChangeThatItsControllerNeverTakesUpDoesNotPutOffAMove(t *testing.T) {
	edited := idle
	edited.HasWork = true
	m := move(on("shard0", edited), "shard1")
	m.Unhurried = true
	if got := answering(handover.Answer{Fresh: true}).BetterLater(m, nobody, t0.Add(timing.Moment), 0); got != "" {
		t.Errorf("it waits for %s", got)
	}
}
