package autoscale_test

import (
	"testing"
	"time"

	"flux-sharder/internal/clone"
	"flux-sharder/internal/events"
	"flux-sharder/internal/fleet/autoscale"
	"flux-sharder/internal/fleet/inventory"
	"flux-sharder/internal/fleet/shards"
)

var epoch = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

func TestAutoGrowsQuicklyAndShrinksSlowly(t *testing.T) {
	type period struct {
		lasts time.Duration
		autoscale.Demand
	}
	load := func(releases int, lasts time.Duration) period {
		return period{lasts: lasts, Demand: autoscale.Demand{Objects: releases, Groups: 50}}
	}
	starved := func(groups int, lasts time.Duration) period {
		return period{lasts: lasts, Demand: autoscale.Demand{Objects: 50, Groups: groups, Starved: true, Pressed: true}}
	}
	for _, tc := range []struct {
		name       string
		from, want int
		periods    []period
	}{
		{name: "full", from: 2, want: 2, periods: []period{load(200, time.Hour)}},
		{name: "one release more", from: 2, want: 3, periods: []period{load(201, 0)}},
		{name: "many more", from: 2, want: 7, periods: []period{load(650, 0)}},
		{name: "never above the most", from: 2, want: 8, periods: []period{load(5000, time.Hour)}},
		{name: "never above the groups", from: 2, want: 3, periods: []period{{lasts: time.Hour, Demand: autoscale.Demand{Objects: 5000, Groups: 3}}}},
		{name: "never below the fewest", from: 4, want: 2, periods: []period{{lasts: 3 * time.Hour}}},
		{name: "briefly starved", from: 2, want: 2, periods: []period{starved(9, 20*time.Second), load(50, 0), starved(9, 20*time.Second)}},
		{name: "starved", from: 2, want: 3, periods: []period{starved(9, 50*time.Second)}},
		{name: "starved, with a shard for each group", from: 3, want: 3, periods: []period{starved(3, time.Hour)}},
		{name: "too soon to shrink", from: 5, want: 5, periods: []period{load(10, 29*time.Minute)}},
		{name: "one shard at a time", from: 5, want: 4, periods: []period{load(10, 59*time.Minute)}},
		{name: "a peak restarts the wait", from: 5, want: 5, periods: []period{load(10, 29*time.Minute), load(450, 0), load(10, 29*time.Minute)}},
		{name: "just under a boundary", from: 3, want: 3, periods: []period{load(199, 3*time.Hour)}},
		{name: "under pressure", from: 3, want: 3, periods: []period{{lasts: time.Hour, Demand: autoscale.Demand{Objects: 10, Groups: 9, Pressed: true}}}},
	} {
		t.Run(tc.name, func(t *testing.T) {
			limits := autoscale.Limits{Min: 2, Max: 8, PerShard: 100, ShrinkAfter: 30 * time.Minute}
			scaler := autoscale.Memory{Count: tc.from}
			now := epoch
			for _, p := range tc.periods {
				for end := now.Add(p.lasts); !now.After(end); now = now.Add(5 * time.Second) {
					before := scaler.Count
					if why := scaler.Next(now, limits, events.Words{}, p.Demand); (why != "") != (scaler.Count != before) {
						t.Fatalf("going from %d to %d gave the reason %q", before, scaler.Count, why)
					}
				}
			}
			if scaler.Count != tc.want {
				t.Errorf("%d shards, want %d", scaler.Count, tc.want)
			}
		})
	}
}

func TestCountStandsWhileTheOperatorDoesNotShard(t *testing.T) {
	running := inventory.Inventory{Main: &clone.Main{}, Settings: &inventory.Settings{}}
	drained := running
	drained.Drained = true
	inOrder := shards.Permissions{Possible: shards.Everything, Allowed: shards.Everything}
	paused := shards.Permissions{Possible: shards.Everything, Allowed: shards.Admit | shards.Fence | shards.Start | shards.Create}
	for name, tc := range map[string]struct {
		inv  inventory.Inventory
		pool shards.Pool
		want int
	}{
		"zero inventory": {want: 3},
		"blocked":        {inv: running, pool: shards.Pool{Permissions: inOrder, Blocked: true}, want: 3},
		"paused":         {inv: running, pool: shards.Pool{Permissions: paused}, want: 3},
		"drained":        {inv: drained, pool: shards.Pool{Permissions: inOrder}, want: 3},
		"sharding":       {inv: running, pool: shards.Pool{Permissions: inOrder}, want: 2},
	} {
		scaler := autoscale.Memory{Count: 3}
		scaler.Choose(epoch, autoscale.Defaults, &tc.inv, &tc.pool, autoscale.Demand{})
		said := scaler.Choose(epoch.Add(time.Hour), autoscale.Defaults, &tc.inv, &tc.pool, autoscale.Demand{})
		if scaler.Count != tc.want || len(said) != 3-tc.want {
			t.Errorf("%s: %d shards and the events %v, want %d shards", name, scaler.Count, said, tc.want)
		}
	}
}
