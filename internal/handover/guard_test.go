package handover_test

import (
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"flux-sharder/internal/handover"
	"flux-sharder/internal/object"
)

// t0 is when every object was last seen to change.
var t0 = time.Date(2020, 1, 1, 12, 0, 0, 0, time.UTC)

const lease = 35 * time.Second

var (
	idle    = object.Status{Activity: object.AtRest, State: "Idle", Ready: "True", Concluded: t0.Unix()}
	running = object.Status{Activity: object.Busy, State: "Applying", WaitsFor: "its apply", Action: "apply", ActionExpires: t0.Add(time.Minute).Unix()}
	// unmarked seems to work without naming an action.
	unmarked = object.Status{Activity: object.Working, State: "Pruning", WaitsFor: "its pruning"}
	waiting  = object.Status{Activity: object.Waiting, State: "Waiting"}
)

func on(key string, status object.Status) *object.Object {
	return &object.Object{Placement: object.Placement{Key: key}, Status: status, Seen: object.Seen{First: object.At(t0), Changed: object.At(t0), Reported: object.At(t0)}}
}

func move(o *object.Object, to string) handover.Move { return handover.Move{Object: o, To: to} }

func written(o *object.Object, at time.Time) *object.Object {
	o.KeyWritten = at.Unix()
	return o
}

// twoShards is a view in which the main controller, shard0 and shard1 work.
func twoShards() *handover.View {
	return &handover.View{
		Lease:     lease,
		Accepting: map[string]bool{"": true, "shard0": true, "shard1": true},
		Unwatched: func(key string) bool { return key != "shard0" && key != "shard1" },
		Uncached:  true,
		Until:     t0.Add(time.Hour),
	}
}

func TestZeroValuesAllowNoMove(t *testing.T) {
	var zero handover.View
	for name, v := range map[string]handover.Verdict{
		"Verdict":            {},
		"Status":             handover.Classify(&object.Object{}, t0),
		"Status, on a shard": twoShards().Check(move(on("shard0", object.Status{}), "shard1"), t0.AddDate(1, 0, 0)),
		"View":               zero.Check(move(on("shard7", unmarked), "shard1"), t0),
	} {
		if v.Movable() || !v.Busy() || !v.Active() {
			t.Errorf("a zero %s gives %+v", name, v)
		}
	}
	if zero.Accepts("", t0) || zero.Accepts("shard0", time.Time{}) {
		t.Error("a zero View accepts work")
	}
}

func TestOnlyAFreshViewAcceptsAndOnlyItsKeys(t *testing.T) {
	view := twoShards()
	got := []bool{view.Accepts("", t0), view.Accepts("shard1", view.Until), view.Accepts("shard1", view.Until.Add(1)), view.Accepts("shard2", t0)}
	if diff := cmp.Diff([]bool{true, true, false, false}, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestEachActivityHasItsProof(t *testing.T) {
	type verdict struct {
		busy, active, unclear, movable bool
		proof                          handover.Proof
	}
	for status, want := range map[object.Status]verdict{
		running:                     {busy: true, active: true},
		unmarked:                    {busy: true, active: true, unclear: true, proof: handover.ByAnswer},
		waiting:                     {unclear: true, proof: handover.ByAnswer},
		{Activity: object.Starting}: {active: true, movable: true, proof: handover.ByLock},
		{Activity: object.AtRest}:   {movable: true, proof: handover.ByLock},
	} {
		v := answering(handover.Answer{Quiet: t0, Fresh: true}).Check(move(on("shard0", status), "shard1"), t0)
		if got := (verdict{v.Busy(), v.Active(), v.Unclear(), v.Movable(), v.Proof}); got != want {
			t.Errorf("%+v: got %+v, want %+v", status, got, want)
		}
	}
}

func TestVerdictFollowsWhoCouldBeRunningTheObject(t *testing.T) {
	view := twoShards()
	view.Pools, view.Fenced = object.Pools{"gpu-"}, map[string]time.Time{"shard0": t0.Add(time.Minute)}
	for name, tc := range map[string]struct {
		object *object.Object
		after  time.Duration
		state  string
	}{
		"a live shard":                     {on("shard1", running), 0, "Applying"},
		"the main controller":              {on("", running), 0, "Applying"},
		"a fenced shard":                   {on("shard0", running), 0, handover.Unattended},
		"a fence that has lapsed":          {on("shard0", running), time.Minute, "Applying"},
		"a missing shard":                  {on("shard7", running), 0, handover.Unattended},
		"a missing shard of another pool":  {on("gpu-shard7", running), 0, handover.Unattended},
		"a placeholder over an action":     {on("tenants", running), 0, handover.Running},
		"a placeholder, after that action": {on("tenants", running), time.Minute, handover.Unattended},
		"a placeholder over no action":     {on("tenants", unmarked), 0, handover.Unattended},
		"a status that has just changed":   {on("shard1", idle), lease - 1, handover.Settling},
		"a status that has settled":        {on("shard1", idle), lease, "Idle"},
		"a status that nobody can write":   {on("shard7", idle), 0, handover.Unattended},
	} {
		v := view.Check(move(tc.object, "shard2"), t0.Add(tc.after))
		if v.State != tc.state || v.Movable() != (tc.state == handover.Unattended || tc.state == "Idle") {
			t.Errorf("%s: got %+v, want %s", name, v, tc.state)
		}
	}
}

func TestNothingLeavesADeadShardUntilItIsFenced(t *testing.T) {
	view, now := twoShards(), t0.Add(time.Hour)
	view.NeedsFence = map[string]bool{"shard0": true}
	for _, status := range []object.Status{idle, running} {
		view.Fenced = nil
		if v := view.Check(move(on("shard0", status), "shard1"), now); v.State != handover.Fencing || v.Movable() || v.Busy() {
			t.Errorf("%s, before: got %+v", status.State, v)
		}
		view.Fenced = map[string]time.Time{"shard0": now.Add(time.Minute)}
		if v := view.Check(move(on("shard0", status), "shard1"), now); !v.Movable() {
			t.Errorf("%s, after: got %+v", status.State, v)
		}
	}
}

func TestOnlyWhatAFrozenProcessHadFinishedWithLeavesBeforeItsTokenIsRefused(t *testing.T) {
	now := t0.Add(time.Hour)
	for name, tc := range map[string]struct {
		object *object.Object
		heard  time.Duration
		want   bool
	}{
		"at rest for a Lease when it froze": {on("shard0", idle), lease, true},
		"it froze as it wrote the status":   {on("shard0", idle), lease - 1, false},
		"running":                           {on("shard0", running), lease, false},
		"unclear":                           {on("shard0", waiting), lease, false},
		"in transit":                        {departed("shard0", idle, t0), lease, false},
		"running, and the pod has vanished": {on("shard7", running), lease, false},
	} {
		view := twoShards()
		view.Fenced = map[string]time.Time{"shard0": now.Add(time.Minute)}
		view.Writers = map[string]time.Time{tc.object.Key: t0.Add(tc.heard)}
		if v := view.Check(move(tc.object, "shard1"), now); v.Movable() != tc.want {
			t.Errorf("%s: got %+v, want movable = %v", name, v, tc.want)
		}
		view.Writers = nil
		if v := view.Check(move(tc.object, "shard1"), now); !v.Movable() || v.Proof != handover.ByAbsence {
			t.Errorf("%s, once nothing can write: got %+v", name, v)
		}
	}
}

func TestOnlyAKeyTakenOffAShardDuringAnActionIsDisplaced(t *testing.T) {
	view, busy := &handover.View{Pools: object.Pools{"gpu-"}}, on("shard0", running)
	for name, tc := range map[string]struct {
		before, after *object.Object
		want          bool
	}{
		"removed":                {busy, on("", running), true},
		"reset to a placeholder": {busy, on("tenants", running), true},
		"set to another shard":   {busy, on("shard1", running), true},
		"removed while unmarked": {on("shard0", unmarked), on("", unmarked), true},
		"removed in a pool":      {on("gpu-shard0", running), on("", running), true},
		"unchanged":              {busy, busy, false},
		"removed while idle":     {on("shard0", idle), on("", idle), false},
		"the action has ended":   {busy, on("", idle), false},
		"our own write":          {busy, written(on("shard1", running), t0), false},
		"it was on no shard":     {on("", running), on("shard1", running), false},
		"it is new":              {nil, busy, false},
	} {
		if got := view.Displaced(tc.before, tc.after, t0); got != tc.want {
			t.Errorf("%s: got %v, want %v", name, got, tc.want)
		}
	}
}
