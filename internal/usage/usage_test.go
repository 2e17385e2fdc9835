package usage_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"flux-sharder/internal/clone"
	"flux-sharder/internal/fleet/inventory"
	"flux-sharder/internal/fleet/placement"
	"flux-sharder/internal/object"
	"flux-sharder/internal/snapshot"
	"flux-sharder/internal/usage"
)

func at(second int) time.Time { return time.Unix(1_900_000_000+int64(second), 0) }

func seconds(n int) time.Duration { return time.Duration(n) * time.Second }

// reconcile runs from one second to another. Its status dates from shows, and a hidden one has none.
type reconcile struct {
	name            string
	from, to, shows int
	hidden          bool
}

func controller(key string) inventory.Controller {
	return inventory.Controller{Name: key, Controller: &clone.Controller{Workers: 4, Selector: labels.SelectorFromSet(labels.Set{object.KeyLabel: key})}}
}

func shown(name, key string, activity object.Activity, since int) *object.Object {
	o := &object.Object{ID: object.ParseID(name)}
	o.Key, o.Activity, o.Reconciling = key, activity, at(since).Unix()
	return o
}

// sample is what a controller that runs the reconciles says at a second.
func sample(key string, now int, all ...reconcile) *usage.Sample {
	s, totals := &usage.Sample{Controller: controller(key), At: at(now)}, map[string]snapshot.Total{}
	for _, r := range all {
		if took := float64(r.to - r.from); r.to <= now {
			totals[r.name] = snapshot.Total{ID: object.ParseID(r.name), Count: totals[r.name].Count + 1, Seconds: totals[r.name].Seconds + took}
			s.Worked += took
		} else if age := seconds(now - r.from); age >= 0 {
			s.Workers = object.Workers{Active: s.Workers.Active + 1, Oldest: max(s.Workers.Oldest, age), Total: s.Workers.Total + age}
			if !r.hidden {
				s.Objects = append(s.Objects, shown(r.name, key, object.Busy, map[bool]int{true: r.shows, false: r.from}[r.shows != 0 && r.shows <= now]))
			}
		}
	}
	for _, total := range totals {
		s.Totals = append(s.Totals, total)
	}
	return s
}

func window(samples ...*usage.Sample) *usage.Window {
	meter, w := &usage.Meter{}, &usage.Window{}
	for _, s := range samples {
		w.Add(s, meter.Add(s))
	}
	return w
}

func summarize(w *usage.Window, objects ...*object.Object) *usage.Summary {
	store := &object.Store{}
	for _, o := range objects {
		store.Put(o, at(0))
	}
	return w.Summarize(&placement.Scope{FluxNamespace: "flux-system"}, store)
}

func times(rows []*usage.Row) map[string]float64 {
	all := map[string]float64{}
	for _, r := range rows {
		all[r.Name] = r.Seconds
	}
	return all
}

func near[T any](t *testing.T, what string, want, got T) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateApprox(0, 0.6), cmpopts.EquateEmpty()); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func TestObjectIsChargedWithThePartOfEachReconcileThatLiesInTheInterval(t *testing.T) {
	type charged = map[string]float64
	for name, tc := range map[string]struct {
		all     []reconcile
		want    charged
		unnamed float64
	}{
		"before":       {all: []reconcile{{name: "a/x", from: 10, to: 90}}},
		"inside":       {[]reconcile{{name: "a/x", from: 102, to: 104}, {name: "a/x", from: 107, to: 121}}, charged{"a/x": 16}, 0},
		"throughout":   {[]reconcile{{name: "a/x", from: 10, to: 999}}, charged{"a/x": 30}, 0},
		"ends":         {[]reconcile{{name: "a/x", from: 10, to: 113}}, charged{"a/x": 13}, 0},
		"begins":       {[]reconcile{{name: "a/x", from: 124, to: 999}}, charged{"a/x": 6}, 0},
		"ends, begins": {[]reconcile{{name: "a/x", from: 10, to: 103}, {name: "a/x", from: 106, to: 999}}, charged{"a/x": 27}, 0},
		"its status dates a later step": {
			[]reconcile{{name: "a/x", from: 10, shows: 95, to: 103}, {name: "b/x", from: 10, shows: 115, to: 999}}, charged{"a/x": 3, "b/x": 30}, 0,
		},
		"hidden, and ends":         {[]reconcile{{name: "a/x", from: 101, to: 126, hidden: true}}, charged{"a/x": 25}, 0},
		"hidden since long before": {[]reconcile{{name: "a/x", from: 10, to: 110, hidden: true}}, charged{"a/x": 10}, 0},
		"hidden throughout":        {[]reconcile{{name: "a/x", from: 10, to: 999, hidden: true}, {name: "b/x", from: 120, to: 999}}, charged{"b/x": 10}, 30},
	} {
		s := summarize(window(sample("shard0", 100, tc.all...), sample("shard0", 110, tc.all...), sample("shard0", 120, tc.all...), sample("shard0", 130, tc.all...)))
		near(t, name, tc.want, times(s.Objects))
		near(t, name+": unnamed", tc.unnamed, s.Unnamed)
	}
}

func TestStatusThatNoWorkerBacksIsNotCharged(t *testing.T) {
	for name, running := range map[string][]reconcile{"idle": nil, "busy with another": {{name: "b/x", from: 90, to: 999}}} {
		samples := []*usage.Sample{sample("shard0", 100, running...), sample("shard0", 110, running...)}
		for _, s := range samples {
			s.Objects = append([]*object.Object{shown("crashed/x", "shard0", object.Busy, 1), shown("elsewhere/x", "shard1", object.Busy, 99)}, s.Objects...)
		}
		got := times(summarize(window(samples...)).Objects)
		delete(got, "b/x")
		near(t, name, nil, got)
	}
}

func TestNewProcessIsMeasuredAfreshAndThatIsSaid(t *testing.T) {
	for name, replace := range map[string]func(*usage.Sample){
		"restarted":   func(s *usage.Sample) { s.Started = 5 },
		"another pod": func(s *usage.Sample) { s.Target.Pod = "other" },
	} {
		all := []reconcile{{name: "a/x", from: 101, to: 108}, {name: "a/x", from: 111, to: 113}}
		second, third := sample("shard0", 110, all...), sample("shard0", 120, all...)
		replace(second)
		replace(third)
		s := summarize(window(sample("shard0", 100), second, third))
		near(t, name, []any{map[string]float64{"a": 2}, 10.0, "its process was replaced"}, []any{times(s.Groups), s.Seconds, s.Loads[0].Unread})
	}
}

func TestObjectThatIsMadeAgainCountsFromZero(t *testing.T) {
	first := sample("shard0", 100, reconcile{name: "a/x", from: 1, to: 50}, reconcile{name: "a/x", from: 51, to: 60})
	second := sample("shard0", 110, reconcile{name: "a/x", from: 102, to: 106})
	second.Worked += first.Worked
	near(t, "seconds", map[string]float64{"a/x": 4}, times(summarize(window(first, second)).Objects))
}

func TestGroupsAreRankedAcrossControllersWithTheirFailuresAndQueueing(t *testing.T) {
	on0 := []reconcile{{name: "big/moved", from: 100, to: 103}, {name: "bad/always", from: 104, to: 105}, {name: "bad/always", from: 106, to: 107}, {name: "big/stuck", from: 50, to: 999}}
	on1 := []reconcile{{name: "big/moved", from: 104, to: 109}, {name: "bad/once", from: 101, to: 102}, {name: "bad/once", from: 103, to: 104}}
	waits, always, once := shown("late/x", "shard0", object.AtRest, 0), shown("bad/always", "shard0", object.AtRest, 0), shown("bad/once", "shard1", object.AtRest, 0)
	waits.HasWork, waits.Changed, always.Ready = true, object.At(at(104)), metav1.ConditionFalse
	last := sample("shard0", 110, on0...)
	last.Objects, last.Workers.Queued = append(last.Objects, waits), 1
	w := window(sample("shard0", 99, on0...), sample("shard1", 99, on1...), last, sample("shard1", 110, on1...))
	w.Observe(once, &object.Object{ID: once.ID, Status: always.Status})

	s := summarize(w, waits, always, once, shown("bad/idle", "shard1", object.AtRest, 0))
	near(t, "groups", []*usage.Row{
		{Name: "big", Seconds: 19, Reconciles: 2, Running: 1, Longest: 60, On: map[string]float64{"shard0": 14, "shard1": 5}},
		{Name: "bad", Seconds: 4, Reconciles: 4, Failures: 3, On: map[string]float64{"shard0": 2, "shard1": 2}, Objects: 3, Movable: 3},
		{Name: "late", Queued: 6, On: map[string]float64{"shard0": 0}, Objects: 1, Movable: 1},
	}, s.Groups)
	near(t, "percent", 100*19/23.0, 100*s.Share(19))
	near(t, "groups on each", map[string]int{"shard0": 2, "shard1": 1}, s.Tenants)
}

// amountsOf has a thousand light groups, a heavy one from round 30 on, and nothing in round 39.
func amountsOf(round int) map[string]usage.Amount {
	amounts := map[string]usage.Amount{}
	for i := 0; i < 1000 && round < 39; i++ {
		amounts[fmt.Sprint("tenant-", i)] = usage.Amount{Seconds: 1 + float64((i+round)%3)/10}
	}
	if round >= 30 && round < 39 {
		amounts["night"] = usage.Amount{Seconds: 240}
	}
	return amounts
}

func TestLedgerNamesABoundedNumberOfGroupsAndLosesNoTime(t *testing.T) {
	var ledger usage.Ledger
	var last map[string]usage.Amount
	var given, grown float64
	for round := range 40 {
		amounts := amountsOf(round)
		for _, a := range amounts {
			given += a.Seconds
		}
		totals, fresh := ledger.Book(amounts), 0
		for group, total := range totals {
			before, known := last[group]
			if grown += total.Seconds - before.Seconds; total.Seconds < before.Seconds || !known && group != usage.Others && total.Seconds != 0 {
				t.Fatalf("round %d: %s goes from %v to %v", round, group, before, total)
			} else if !known {
				fresh++
			}
		}
		if last = totals; len(totals) != usage.MostGroups+1 || round > 0 && fresh != map[bool]int{true: 1}[round == 30] {
			t.Fatalf("round %d has %d series, %d of them new", round, len(totals), fresh)
		}
	}
	near(t, "all time, and the newcomer's", []float64{given, 9 * 240}, []float64{grown, last["night"].Seconds})
}
