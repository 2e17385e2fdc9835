package fleet_test

import (
	"testing"
	"time"

	"flux-sharder/internal/fleet"
)

func TestAutoGrowsQuicklyAndShrinksSlowly(t *testing.T) {
	type period struct {
		lasts time.Duration
		fleet.Demand
	}
	load := func(releases int, lasts time.Duration) period {
		return period{lasts: lasts, Demand: fleet.Demand{Releases: releases, Groups: 50}}
	}
	starved := func(groups int, lasts time.Duration) period {
		return period{lasts: lasts, Demand: fleet.Demand{Releases: 50, Groups: groups, Starved: true, Pressed: true}}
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
		{name: "never above the groups", from: 2, want: 3, periods: []period{{lasts: time.Hour, Demand: fleet.Demand{Releases: 5000, Groups: 3}}}},
		{name: "never below the fewest", from: 4, want: 2, periods: []period{{lasts: 3 * time.Hour}}},
		{name: "briefly starved", from: 2, want: 2, periods: []period{starved(9, 20*time.Second), load(50, 0), starved(9, 20*time.Second)}},
		{name: "starved", from: 2, want: 3, periods: []period{starved(9, 50*time.Second)}},
		{name: "starved, with a shard for each group", from: 3, want: 3, periods: []period{starved(3, time.Hour)}},
		{name: "too soon to shrink", from: 5, want: 5, periods: []period{load(10, 29*time.Minute)}},
		{name: "one shard at a time", from: 5, want: 4, periods: []period{load(10, 59*time.Minute)}},
		{name: "a peak restarts the wait", from: 5, want: 5, periods: []period{load(10, 29*time.Minute), load(450, 0), load(10, 29*time.Minute)}},
		{name: "just under a boundary", from: 3, want: 3, periods: []period{load(199, 3*time.Hour)}},
		{name: "under pressure", from: 3, want: 3, periods: []period{{lasts: time.Hour, Demand: fleet.Demand{Releases: 10, Groups: 9, Pressed: true}}}},
	} {
		t.Run(tc.name, func(t *testing.T) {
			scaler := fleet.Scaler{Auto: fleet.Auto{Min: 2, Max: 8, PerShard: 100, ShrinkAfter: 30 * time.Minute}, Count: tc.from}
			now := epoch
			for _, p := range tc.periods {
				for end := now.Add(p.lasts); !now.After(end); now = now.Add(5 * time.Second) {
					before := scaler.Count
					if why := scaler.Next(now, p.Demand); (why != "") != (scaler.Count != before) {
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

func TestRestartKeepsTheAutoCount(t *testing.T) {
	c := newCluster(t, fleet.Settings{Auto: &fleet.Auto{Min: 1, Max: 8, PerShard: 2, ShrinkAfter: 30 * time.Minute}}, "a", "b", "c", "d", "e")
	c.wantCount(3)
	for _, name := range []string{"b", "c", "d", "e"} {
		c.store.Delete(id(name))
	}
	c.restart()
	c.run(29 * time.Minute)
	c.wantCount(3)
	c.run(2 * time.Minute)
	c.wantCount(2)
}

func TestRestartDoesNotCountAShardThatIsBeingEmptied(t *testing.T) {
	c := newCluster(t, fleet.Settings{Auto: &fleet.Auto{Min: 1, Max: 8, PerShard: 2, ShrinkAfter: time.Minute}}, "a", "b", "c")
	c.put("b", "shard1", upgrading)
	c.store.Delete(id("a"))
	c.store.Delete(id("c"))
	c.run(2 * time.Minute)
	c.wantCount(1)
	c.wantKey("b", "shard1")
	c.restart()
	c.run(time.Second)
	c.wantCount(1)
}
