package placement_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"flux-sharder/internal/fleet/placement"
	"flux-sharder/internal/object"
)

const benchShards = 64

// benchWorld has tenants of ten releases, sorted as a Store lists them and scattered in memory
// as their updates leave them. They are placed on the first settledOn of its shards, or nowhere for 0.
func benchWorld(releases, settledOn int) *world {
	w := newWorld(open(benchShards)...)
	w.fill("", releases/10, 10)
	slices.SortFunc(w.Objects, func(a, b *object.Object) int { return object.Compare(a.ID, b.ID) })
	for _, i := range rand.New(rand.NewPCG(1, 1)).Perm(releases) { //nolint:gosec // the order must repeat
		w.Objects[i] = new(*w.Objects[i])
	}
	if settledOn > 0 {
		before := w.Problem
		before.Shards = w.Shards[:settledOn]
		for _, move := range placement.Compute(&before).Moves {
			move.Object.Key = move.To
		}
	}
	return w
}

func BenchmarkCompute(b *testing.B) {
	for _, state := range []struct {
		name      string
		settledOn int
	}{{"first", 0}, {"settled", benchShards}, {"grown", benchShards / 2}} {
		for _, releases := range []int{1000, 10_000, 100_000} {
			b.Run(fmt.Sprintf("%s/%d", state.name, releases), func(b *testing.B) {
				w := benchWorld(releases, state.settledOn)
				b.ReportAllocs()
				var moves int
				for b.Loop() {
					moves = len(w.plan().Moves)
				}
				if settled := state.settledOn == benchShards; settled != (moves == 0) {
					b.Fatalf("the plan has %d moves", moves)
				}
				b.ReportMetric(float64(moves), "moves")
			})
		}
	}
}

func BenchmarkAdmit(b *testing.B) {
	w := benchWorld(100_000, benchShards)
	for _, tenant := range []struct {
		name  string
		isNew bool
	}{{"known-tenant", false}, {"new-tenant", true}} {
		b.Run(tenant.name, func(b *testing.B) {
			a := w.admitter(w.plan())
			r := &object.Object{ID: object.ID{Namespace: w.Objects[0].Namespace, Name: "new"}}
			b.ReportAllocs()
			for b.Loop() {
				if tenant.isNew {
					delete(a.result.Homes, r.Namespace)
					delete(a.since.Homes, r.Namespace)
				}
				if _, ok := a.admit(r); !ok {
					b.Fatal("the release was not admitted")
				}
			}
		})
	}
}
