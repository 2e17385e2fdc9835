package placement_test

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/labels"

	"flux-sharder/internal/fleet/placement"
	"flux-sharder/internal/handover"
	"flux-sharder/internal/object"
)

func wantMoves(t *testing.T, plan *placement.Plan, want ...string) {
	t.Helper()
	if diff := cmp.Diff(want, describe(plan.Moves)); diff != "" {
		t.Errorf("moves (-want +got):\n%s", diff)
	}
}

func TestEachMoveSaysWhy(t *testing.T) {
	w := newWorld(live, draining)
	w.add("a", "")
	w.add("b", placeholder)
	w.add("c", "shard1")
	w.add("d", "shard7")
	w.add("kube-system", "shard0")
	wantMoves(t, w.plan(), "r004 shard0> out-of-scope",
		"r000 >shard0 place", "r001 tenants>shard0 place", "r002 shard1>shard0 shrink", "r003 shard7>shard0 no-shard")
}

func TestRebalancingStartsOnlyPastTheThreshold(t *testing.T) {
	for name, tc := range map[string]struct {
		heavy, light int
		threshold    float64
		moves        int
	}{
		"at the threshold":       {heavy: 45, light: 35, threshold: 0.25},
		"past it":                {heavy: 46, light: 34, threshold: 0.25, moves: 6},
		"a wider threshold":      {heavy: 46, light: 34, threshold: 0.5},
		"a gap that cannot shut": {heavy: 2, light: 1},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(open(2)...)
			w.Scope.Threshold = tc.threshold
			w.fill("shard0", tc.heavy, 1)
			w.fill("shard1", tc.light, 1)
			if moves := describe(w.plan().Moves); len(moves) != tc.moves {
				t.Errorf("got %q, want %d moves", moves, tc.moves)
			}
		})
	}
}

func TestGroupThatOutweighsTheRestStaysPut(t *testing.T) {
	w := newWorld(open(2)...)
	w.fill("shard0", 1, 50)
	w.fill("shard1", 3, 1)
	wantMoves(t, w.plan())
}

func TestFifthShardTakesAFifthAndNothingElseMoves(t *testing.T) {
	w := newWorld(open(5)...)
	for _, s := range w.Shards[:4] {
		w.fill(s.Key, 10, 3)
	}
	moves := w.settle().Moves
	for _, m := range moves {
		if m.To != "shard4" || m.Reason != handover.Rebalance {
			t.Errorf("plans %s", describe([]handover.Move{m}))
		}
	}
	if diff := cmp.Diff(map[string]int{"shard0": 24, "shard1": 24, "shard2": 24, "shard3": 24, "shard4": 24}, w.counts()); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestShrinkingMovesOnlyTheSurplusShardsReleases(t *testing.T) {
	w := newWorld(append(open(4), draining)...)
	for _, s := range w.Shards {
		w.fill(s.Key, 8, 3)
	}
	if moves := w.settle().Moves; len(moves) != 24 {
		t.Errorf("%d moves, want 24", len(moves))
	}
	if diff := cmp.Diff(map[string]int{"shard0": 30, "shard1": 30, "shard2": 30, "shard3": 30}, w.counts()); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestHalfMovedGroupIsFinishedFromItsLabelsAlone(t *testing.T) {
	w := newWorld(open(2)...)
	w.add("a", "shard0").KeyWritten = 100
	w.add("a", "shard0").KeyWritten = 100
	w.add("a", "shard1").KeyWritten = 200
	wantMoves(t, w.plan(), "r000 shard0>shard1 regroup", "r001 shard0>shard1 regroup")
}

func TestClearedSuspectRejoinsItsGroupAndDoesNotDragItAlong(t *testing.T) {
	w := newWorld(open(2)...)
	w.add("a", "shard0").KeyWritten = 100
	w.add("a", "shard1").KeyWritten = 200
	w.Homes = map[string]string{"a": "shard0"}
	wantMoves(t, w.plan(), "r001 shard1>shard0 regroup")
}

func TestReleaseWithoutAControllerDoesNotSitOutItsShardsProbation(t *testing.T) {
	w := newWorld(onHold, live)
	w.Shards[0].MoveReason = handover.Failover
	w.add("a", "shard0")
	wantMoves(t, w.plan())

	w.add("a", "shard9")
	wantMoves(t, w.plan(), "r000 shard0>shard1 regroup", "r001 shard9>shard1 no-shard")
}

func TestOneRelabelledReleaseDoesNotDragItsGroupAlong(t *testing.T) {
	w := newWorld(open(2)...)
	w.add("a", "shard1").KeyWritten = 100
	w.add("a", "shard1").KeyWritten = 100
	w.add("a", "shard0")
	wantMoves(t, w.plan(), "r002 shard0>shard1 regroup")
}

func TestGroupFollowsItsPinUnlessThatShardIsLeaving(t *testing.T) {
	w := newWorld(open(2)...)
	w.add("a", "shard1").DeclaredBy = git
	w.add("a", "shard0")
	wantMoves(t, w.plan(), "r001 shard0>shard1 regroup")

	w.Shards[1].Status = draining
	plan := w.plan()
	wantMoves(t, plan)
	if len(plan.Pins) != 1 || plan.Loads["shard1"].Objects != 1 {
		t.Errorf("pins %v and loads %v do not show the pinned release", plan.Pins, plan.Loads)
	}
}

func TestStartingShardsAreSavedTheirShare(t *testing.T) {
	w := newWorld(live, starting, starting)
	w.fill("", 9, 1)
	w.Intents = w.settle().Intents
	if diff := cmp.Diff(map[string]int{"shard0": 3, "": 6}, w.counts()); diff != "" {
		t.Errorf("while they start (-want +got):\n%s", diff)
	}
	w.Shards[1].Status, w.Shards[2].Status = live, onHold
	w.settle()
	if counts := w.counts(); counts["shard0"]+counts["shard1"] != 9 {
		t.Errorf("once one has failed to start: %v", counts)
	}
}

func TestReleasesStayWhileTheyHaveNowhereToGo(t *testing.T) {
	w := newWorld(onHold, draining)
	w.add("a", "shard0")
	w.add("b", "shard1")
	w.add("c", "")
	wantMoves(t, w.plan())
}

func TestReleaseThatMainIsUninstallingIsLeftThere(t *testing.T) {
	w := newWorld(open(1)...)
	w.add("a", "").Deleted = 1
	w.add("a", "shard7").Deleted = 1
	wantMoves(t, w.plan(), "r001 shard7>shard0 no-shard")
}

func TestAdmitSpreadsNewGroupsAndKeepsEachTogether(t *testing.T) {
	w := newWorld(live, live, starting)
	w.add("old", "shard0")
	a := w.admitter(w.plan())
	var got []string
	for _, namespace := range []string{"a", "a", "old", "old", "b"} {
		m, _ := a.admit(w.add(namespace, ""))
		got = append(got, m.To)
	}
	if diff := cmp.Diff([]string{"shard1", "shard1", "shard0", "shard0", "shard1"}, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestGroupThatWasStartedDuringAPlanStaysWhereItsFirstObjectWent(t *testing.T) {
	w := newWorld(live, live)
	w.add("new", "")
	plan := w.plan()
	wantMoves(t, plan, "r000 >shard0 place")
	a := w.admitter(plan)
	a.since.Homes["new"] = "shard1"
	if m, _ := a.admit(w.add("new", "")); m.To != "shard1" {
		t.Errorf("the second object goes to %q, and the first is on shard1", m.To)
	}
}

func TestAdmitLeavesTheDoubtfulToThePlan(t *testing.T) {
	for name, change := range map[string]func(*object.Object){
		"a shard's key":      func(r *object.Object) { r.Key = "shard0" },
		"a foreign key":      func(r *object.Object) { r.Key = "theirs" },
		"terminating":        func(r *object.Object) { r.Deleted = 1 },
		"out of scope":       func(r *object.Object) { r.Target = "kube-system" },
		"needs a claim":      func(r *object.Object) { r.Key, r.Target = placeholder, "kube-system" },
		"its home is closed": func(r *object.Object) { r.Namespace = "held" },
	} {
		w := newWorld(live, onHold)
		w.add("held", "shard1")
		plan := w.plan()
		r := w.add("a", "")
		change(r)
		if m, ok := w.admitter(plan).admit(r); ok {
			t.Errorf("%s: admitted to %s", name, m.To)
		}
	}
}

func TestEveryPlacementOfWorkPrefersAShardWithFreeWorkers(t *testing.T) {
	for name, from := range map[string]string{"new": "", "failover": "shard2", "no shard": "shard7"} {
		w := newWorld(live, live, draining)
		// The heavier shard was stuck a while ago, and the empty one is so now.
		w.Shards[0].Pressure.Full, w.Shards[0].Pressure.Avoid, w.Shards[1].Pressure.Avoid, w.Shards[2].MoveReason = true, true, true, handover.Failover
		w.fill("shard1", 3, 1)
		w.add("a", from).HasWork = true
		if home := w.plan().Homes["a"]; home != "shard1" {
			t.Errorf("%s: it goes to %s", name, home)
		}
	}
}

func TestObjectsOfOtherControllersAreLeftToThem(t *testing.T) {
	w := newWorld(live)
	w.Scope.Main, w.Scope.Others = labels.Set{"flux": "a"}.AsSelector(), []labels.Selector{labels.Set{"team": "x"}.AsSelector()}
	w.add("another-flux", "shard1")
	w.add("keyed-by-us", "shard0").KeyWritten = 1
	w.add("another-controller", "").Labels = object.NewLabels(map[string]string{"flux": "a", "team": "x"})
	plan := w.plan()
	if diff := cmp.Diff([]string{"r001 shard0> " + string(handover.OutOfScope)}, describe(plan.Moves)); diff != "" || plan.Excluded[placement.OtherController] != 1 {
		t.Errorf("%v are excluded, and (-want +got):\n%s", plan.Excluded, diff)
	}
}

func TestDependentsWaitForWhatMovesToAShardThatIsStarting(t *testing.T) {
	w := newWorld(live, starting)
	w.add("a", "shard1").DeclaredBy = git
	w.add("b", "shard0").DeclaredBy = git
	database := w.add("a", "")
	app := w.add("b", "")
	app.Applied = &object.Applied{Awaits: []object.ID{database.ID}}
	parent := w.add("b", "")
	parent.Applied = &object.Applied{Awaits: []object.ID{app.ID}}
	other := w.add("b", "")
	for _, o := range w.Objects {
		o.HasHistory = true
	}
	if moves := w.plan().Moves; len(moves) != 1 || moves[0].Object != other {
		t.Errorf("while the shard starts the moves are %q, want only that of %s", describe(moves), other.Name)
	}
	w.Shards[1].Status = live
	if moves := w.plan().Moves; len(moves) != 4 {
		t.Errorf("once it has started the moves are %q, want all four", describe(moves))
	}
}
