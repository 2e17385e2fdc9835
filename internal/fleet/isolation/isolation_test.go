package isolation_test

import (
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"flux-sharder/internal/fleet/isolation"
	"flux-sharder/internal/fleet/shards"
	"flux-sharder/internal/fleet/survey"
)

// period is a time during which the group "team" holds some of shard0's four workers.
type period struct {
	lasts time.Duration
	busy  int
	// fled means that the group is sent away at its start.
	fled bool
}

// liveShard returns shard0 with so many workers.
func liveShard(workers int, activity shards.Activity) *shards.Shard {
	return &shards.Shard{
		Key:      "shard0",
		Workload: shards.Workload{Ownership: shards.Owned, Concurrent: workers},
		Health:   shards.Health{Alive: true},
		Activity: activity,
		Status:   shards.Status{State: shards.Live},
	}
}

// observe looks once a second, and at both ends of each period.
func observe(periods []period) (pressure shards.Pressure, conduct isolation.Conduct) {
	var m isolation.Memory
	now := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	m.Measure(now, nil, nil)
	for _, p := range periods {
		if p.fled {
			m.Moved(now, "team")
		}
		all := []*shards.Shard{liveShard(4, shards.Activity{Busy: p.busy, Stuck: p.busy})}
		work := map[string]survey.Work{"team": {Held: float64(p.busy) / 4, Active: p.busy > 0}}
		for at := time.Duration(0); at <= p.lasts; at += time.Second {
			r := m.Measure(now.Add(at), all, work)
			pressure = r.Pressure["shard0"]
			conduct = r.Groups["team"]
		}
		now = now.Add(p.lasts)
	}
	return pressure, conduct
}

func TestPressureGrowsWithHowLongAllWorkersAreHeld(t *testing.T) {
	choke := period{lasts: 30 * time.Second, busy: 4}
	for _, tc := range []struct {
		name    string
		periods []period
		want    shards.Pressure
	}{
		{name: "one worker free", periods: []period{{lasts: time.Hour, busy: 3}}},
		{name: "a burst", periods: []period{{lasts: 4 * time.Second, busy: 4}}, want: shards.Pressure{Full: true}},
		{
			name: "bursts do not add up", want: shards.Pressure{Full: true},
			periods: []period{{lasts: 4 * time.Second, busy: 4}, {busy: 3}, {lasts: 4 * time.Second, busy: 4}},
		},
		{name: "saturated", periods: []period{{lasts: 5 * time.Second, busy: 4}}, want: shards.Pressure{Full: true, Avoid: true, Saturated: true}},
		{name: "saturated and over", periods: []period{{lasts: 29 * time.Second, busy: 4}, {}}},
		{name: "choked", periods: []period{choke}, want: shards.Pressure{Full: true, Avoid: true, Saturated: true, Blocked: true}},
		{name: "between two retries", periods: []period{choke, {lasts: 59 * time.Second}}, want: shards.Pressure{Full: true, Avoid: true}},
		{name: "choked lately", periods: []period{choke, {lasts: 9 * time.Minute}}, want: shards.Pressure{Avoid: true}},
		{name: "choked long ago", periods: []period{choke, {lasts: 10 * time.Minute}}},
	} {
		t.Run(tc.name, func(t *testing.T) {
			got, _ := observe(tc.periods)
			// Package fleet tests what follows from the share.
			if got.Demand = 0; got != tc.want {
				t.Errorf("got %+v, want %+v", got, tc.want)
			}
		})
	}
}

func TestNoisyGroupStaysAndOneThatFledDoesNotReturn(t *testing.T) {
	noise, stays := period{lasts: 30 * time.Second, busy: 4}, isolation.Conduct{Anchored: true, Settled: true}
	for _, tc := range []struct {
		name    string
		periods []period
		want    isolation.Conduct
	}{
		{name: "quiet", periods: []period{{lasts: time.Minute}}},
		{name: "one action", periods: []period{{lasts: time.Minute, busy: 1}}, want: isolation.Conduct{Anchored: true}},
		{name: "one action, finished", periods: []period{{lasts: time.Minute, busy: 1}, {}}},
		{name: "half the workers", periods: []period{{busy: 2}}, want: stays},
		{name: "a burst, just finished", periods: []period{{lasts: 29 * time.Second, busy: 4}, {lasts: 3 * time.Second}}, want: isolation.Conduct{Anchored: true}},
		{name: "a burst, finished", periods: []period{{lasts: 29 * time.Second, busy: 4}, {lasts: 5 * time.Second}}},
		{name: "noisy, between two retries", periods: []period{noise, {lasts: 9 * time.Minute}}, want: stays},
		{name: "noisy long ago", periods: []period{noise, {lasts: 10 * time.Minute}}},
		{name: "just fled", periods: []period{{fled: true, lasts: 29 * time.Second}}, want: stays},
		{name: "may flee again", periods: []period{{fled: true, lasts: 30 * time.Second}}, want: isolation.Conduct{Settled: true}},
		{name: "fled long ago", periods: []period{{fled: true, lasts: 10 * time.Minute}}},
	} {
		t.Run(tc.name, func(t *testing.T) {
			_, got := observe(tc.periods)
			if diff := cmp.Diff(tc.want, got, cmpopts.IgnoreFields(isolation.Conduct{}, "Share")); diff != "" {
				t.Errorf("(-want +got):\n%s", diff)
			}
		})
	}
}

func TestShareFollowsLastingUseOfWorkers(t *testing.T) {
	for _, tc := range []struct {
		name      string
		periods   []period
		low, high float64
	}{
		{name: "a burst", periods: []period{{lasts: 10 * time.Second, busy: 4}}, high: 0.02},
		{name: "half for long", periods: []period{{lasts: time.Hour, busy: 2}}, low: 0.45, high: 0.5},
		{name: "more marked than workers", periods: []period{{lasts: time.Hour, busy: 40}}, low: 0.9, high: 1},
		{name: "long over", periods: []period{{lasts: time.Hour, busy: 4}, {lasts: 2 * time.Hour}}},
	} {
		t.Run(tc.name, func(t *testing.T) {
			if _, got := observe(tc.periods); got.Share < tc.low || got.Share > tc.high {
				t.Errorf("the share is %.3f, want %.2f to %.2f", got.Share, tc.low, tc.high)
			}
		})
	}
}

func TestZeroSurveyHealthOrWorkersPressNoShard(t *testing.T) {
	for name, zero := range map[string]func(*shards.Shard){
		"nothing": func(*shards.Shard) {},
		"survey":  func(sh *shards.Shard) { sh.Activity = shards.Activity{} },
		"health":  func(sh *shards.Shard) { sh.Health = shards.Health{} },
		"workers": func(sh *shards.Shard) { sh.Concurrent = 0 },
	} {
		sh := liveShard(4, shards.Activity{Busy: 4, Stuck: 4})
		zero(sh)
		var m isolation.Memory
		pool := shards.Pool{Shards: []*shards.Shard{sh}}
		now := time.Unix(1e9, 0)
		m.Measure(now, pool.Shards, nil)
		sh.Pressure = m.Measure(now.Add(time.Hour), pool.Shards, nil).Pressure["shard0"]
		want := name == "nothing"
		if p := sh.Pressure; p.Saturated != want || p.Blocked != want || pool.Saturated() != want {
			t.Errorf("with zero %s: %+v", name, p)
		}
	}
}
