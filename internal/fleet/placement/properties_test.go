package placement_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"pgregory.net/rapid"

	"flux-sharder/internal/fleet/placement"
	"flux-sharder/internal/fleet/shards"
	"flux-sharder/internal/handover"
	"flux-sharder/internal/object"
)

var (
	// steady statuses are those of a fleet in which no shard's fate is open.
	steady    = []shards.Status{live, live, draining}
	anyStatus = []shards.Status{live, live, draining, starting, onHold}
)

// drawWorld draws an untidy cluster with at least one open shard.
func drawWorld(t *rapid.T, statuses []shards.Status) *world {
	drawn := rapid.SliceOfN(rapid.SampledFrom(statuses), 1, 6).Draw(t, "statuses")
	drawn[rapid.IntRange(0, len(drawn)-1).Draw(t, "open")] = live
	w := newWorld(drawn...)
	w.Rebalance[object.DefaultPool] = rapid.Bool().Draw(t, "rebalance")
	w.Scope.GroupBy, _ = placement.ParseGroupBy(rapid.SampledFrom([]string{"namespace", "release", "label:team"}).Draw(t, "groupBy"))
	keys := []string{"", placeholder, "theirs", object.EmptyKey}
	for i := range len(drawn) + 1 {
		keys = append(keys, object.DefaultPool.Key(i))
	}
	for range rapid.IntRange(0, 60).Draw(t, "releases") {
		r := w.add(drawNamespace(t), rapid.SampledFrom(keys).Draw(t, "key"))
		if team := rapid.SampledFrom([]string{"", "a", "b"}).Draw(t, "team"); team != "" {
			r.Labels = object.NewLabels(map[string]string{"team": team})
		}
		if r.Key != "" {
			r.KeyWritten = rapid.Int64Range(0, 3).Draw(t, "written")
		}
		switch quirk := rapid.IntRange(0, 15).Draw(t, "quirk"); {
		case quirk == 5:
			r.Target = "kube-system"
		case quirk == 6 && r.Key != "":
			r.DeclaredBy = git
		case quirk == 7 && r.Key != "":
			r.Deleted = 1
		}
	}
	return w
}

func drawNamespace(t *rapid.T) string {
	return fmt.Sprint("ns", rapid.IntRange(0, 11).Draw(t, "namespace"))
}

func pinned(r *object.Object) bool { return r.DeclaredBy != "" && r.Key != placeholder }

func foreign(r *object.Object) bool { return r.Key == "theirs" || r.Key == object.EmptyKey }

// placeable names the releases that are ours to place, without asking the code under test.
func (w *world) placeable() map[object.ID]bool {
	ids := map[object.ID]bool{}
	for _, r := range w.Objects {
		ids[r.ID] = !pinned(r) && !foreign(r) && (r.Key == placeholder || r.Target != "kube-system")
	}
	return ids
}

func TestEveryReleaseInScopeGetsALiveShardAndNoOtherDoes(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w := drawWorld(t, steady)
		ours := w.placeable()
		w.settle()
		for _, r := range w.Objects {
			if ours[r.ID] && !w.has(r.Key, live) {
				t.Fatalf("%s ends on %q", r.ID, r.Key)
			}
			if !ours[r.ID] && !pinned(r) && !foreign(r) && r.Key != "" {
				t.Fatalf("%s is out of scope and ends on %q", r.ID, r.Key)
			}
		}
	})
}

func TestGroupsEndWhole(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w := drawWorld(t, steady)
		ours := w.placeable()
		plan := w.settle()
		for _, r := range w.Objects {
			if home := plan.Homes[w.Scope.GroupBy.Group(r)]; ours[r.ID] && r.Key != home {
				t.Fatalf("%s ends on %q and its group on %q", r.ID, r.Key, home)
			}
		}
	})
}

func TestPinsAndForeignKeysHold(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w := drawWorld(t, anyStatus)
		w.ToMain[object.DefaultPool] = rapid.SampledFrom([]handover.Reason{"", handover.HandBack}).Draw(t, "toMain")
		for _, m := range w.plan().Moves {
			if pinned(m.Object) || foreign(m.Object) {
				t.Fatalf("moves %+v", m.Object.Placement)
			}
		}
	})
}

func TestEachMoveIsOneRealChangeToAnOpenShardWithAReason(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w := drawWorld(t, anyStatus)
		moved := map[object.ID]bool{}
		for _, m := range w.plan().Moves {
			allowed := w.has(m.To, live) || m.To == "" && m.Reason == handover.OutOfScope
			if !allowed || moved[m.Object.ID] || m.To == m.Object.Key || m.Reason == "" {
				t.Fatalf("plans %s", describe([]handover.Move{m}))
			}
			moved[m.Object.ID] = true
		}
	})
}

func TestPlanningTheResultAgainMovesNothing(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w := drawWorld(t, anyStatus)
		w.Intents = w.settle().Intents
		if again := describe(w.plan().Moves); again != nil {
			t.Fatalf("moves again: %q", again)
		}
	})
}

func TestRestartAfterAFinishedPlanMovesNothing(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w := drawWorld(t, steady)
		w.settle()
		if again := describe(w.plan().Moves); again != nil {
			t.Fatalf("moves again: %q", again)
		}
	})
}

func TestPartlyAppliedPlanIsContinuedUnchanged(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w := drawWorld(t, steady)
		first := w.plan()
		w.apply(first, slices.DeleteFunc(slices.Clone(first.Moves), func(handover.Move) bool { return rapid.Bool().Draw(t, "busy") }))
		w.Intents = first.Intents
		if diff := cmp.Diff(first.Homes, w.plan().Homes); diff != "" {
			t.Fatalf("homes (-first +second):\n%s", diff)
		}
	})
}

func TestInputOrderDoesNotMatter(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w := drawWorld(t, anyStatus)
		first := w.plan()
		w.Objects = rapid.Permutation(w.Objects).Draw(t, "order")
		byID := cmp.Transformer("ID", func(r *object.Object) object.ID { return r.ID })
		if diff := cmp.Diff(first, w.plan(), byID, cmpopts.IgnoreUnexported(placement.Plan{})); diff != "" {
			t.Fatalf("(-first +shuffled):\n%s", diff)
		}
	})
}

func TestAdmitAgreesWithTheNextPlan(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w := drawWorld(t, anyStatus)
		plan := w.settle()
		a := w.admitter(plan)
		admitted := map[object.ID]string{}
		for range rapid.IntRange(1, 8).Draw(t, "arrivals") {
			r := w.add(drawNamespace(t), rapid.SampledFrom([]string{"", placeholder}).Draw(t, "key"))
			if m, ok := a.admit(r); ok {
				admitted[r.ID] = m.To
			}
		}
		w.Intents = plan.Intents
		for group, key := range a.since.Homes {
			w.Intents[group] = placement.Intent{To: key, Reason: handover.Place}
		}
		// Arrivals may tip the load, and evening it out is then no disagreement.
		w.Rebalance[object.DefaultPool] = false
		w.settle()
		for _, r := range w.Objects {
			if to, ok := admitted[r.ID]; ok && to != r.Key {
				t.Fatalf("%s was admitted to %s and planned for %q", r.ID, to, r.Key)
			}
		}
	})
}

func TestHandBackLeavesOnlyPinsAndForeignKeys(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w := drawWorld(t, steady)
		for i := range w.Shards {
			w.Shards[i].Status = draining
		}
		w.ToMain[object.DefaultPool] = handover.HandBack
		w.settle()
		for _, r := range w.Objects {
			if r.Key != "" && !pinned(r) && !foreign(r) {
				t.Fatalf("%s stays on %s", r.ID, r.Key)
			}
		}
	})
}
