package main

import (
	"fmt"
	"runtime"
	"slices"
	"time"

	"flux-sharder/internal/fleet/placement"
	"flux-sharder/internal/fleet/shards"
	"flux-sharder/internal/object"
)

// runPlanner measures the planner alone, on a first placement, which has the most moves.
func (b *bench) runPlanner(on machine) error {
	const small, large = 10_000, 100_000
	report := b.newReport("The planner alone, on 64 shards", on)
	smallTime, smallMiB := measurePlan(small)
	largeTime, largeMiB := measurePlan(large)
	report.add(row{
		Measure: "a first plan for 100,000 releases", Target: "under 100 ms",
		Figure: fmt.Sprintf("%.1f ms, %.1f MiB allocated", ms(largeTime), largeMiB), Verdict: holdsIf(largeTime < 100*time.Millisecond),
	})
	timeGrowth, memoryGrowth := ms(largeTime)/ms(smallTime), largeMiB/smallMiB
	report.add(row{
		Measure: "from 10,000 to 100,000 releases", Target: "about linear: at most 20×",
		Figure:  fmt.Sprintf("%.1f× the time, %.1f× the memory", timeGrowth, memoryGrowth),
		Verdict: holdsIf(max(timeGrowth, memoryGrowth) <= 20),
	})
	return report.err
}

// measurePlan returns the median time of a plan, and the MiB that one allocates.
func measurePlan(size int) (time.Duration, float64) {
	const runs = 11
	in := &placement.Problem{
		Scope:       &placement.Scope{Policy: placement.Policy{Threshold: placement.DefaultThreshold}, FluxNamespace: namespace},
		MainWatches: func(key string) bool { return key == "" }, Rebalance: map[object.Pool]bool{object.DefaultPool: true},
	}
	for i := range 64 {
		in.Shards = append(in.Shards, &shards.Shard{Key: shardKey(i), Status: shards.Status{State: shards.Live}})
	}
	// The operator's store decides the order in which a plan meets the releases.
	var store object.Store
	for i := range size {
		id := object.ID{Namespace: fmt.Sprintf("tenant-%d", i/perTenant), Name: fmt.Sprintf("app-%d", i%perTenant)}
		store.Put(&object.Object{ID: id, Placement: object.Placement{Target: id.Namespace}}, time.Time{})
	}
	in.Objects = store.List()

	var before, after runtime.MemStats
	times := make([]time.Duration, runs)
	runtime.GC()
	runtime.ReadMemStats(&before)
	for i := range times {
		start := time.Now()
		placement.Compute(in)
		times[i] = time.Since(start)
	}
	runtime.ReadMemStats(&after)
	slices.Sort(times)
	return times[runs/2], float64(after.TotalAlloc-before.TotalAlloc) / runs / (1 << 20)
}
