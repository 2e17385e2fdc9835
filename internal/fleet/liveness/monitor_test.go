package liveness_test

import (
	"testing"
	"time"

	"flux-sharder/internal/fleet/inventory"
	"flux-sharder/internal/fleet/liveness"
)

func noDownloads(string) liveness.Downloads { return liveness.Downloads{} }

func TestShardOfWhichNothingIsKnownIsNeitherAliveNorDown(t *testing.T) {
	var m liveness.Monitor
	health := m.Check(epoch, &inventory.Inventory{}, 0, noDownloads)
	if status := health.Shards["shard0"]; status.Alive || status.Down || status.State == liveness.Dead || health.Probe || health.APIUp > 0 {
		t.Errorf("a zero inventory gives %+v", health)
	}
}

func TestLoneSilentShardIsDeadOnlyIfItsObjectsHaveSomewhereToGo(t *testing.T) {
	for name, tc := range map[string]struct {
		inv           inventory.Inventory
		fallbackAfter time.Duration
		surplus, want bool
	}{
		"zero fallback":     {inv: inventory.Inventory{Mode: inventory.Normal, MainReady: true}},
		"main is not Ready": {inv: inventory.Inventory{Mode: inventory.Normal}, fallbackAfter: time.Minute},
		"parked":            {inv: inventory.Inventory{Mode: inventory.Parked}, surplus: true},
		"fallback":          {inv: inventory.Inventory{Mode: inventory.Normal, MainReady: true}, fallbackAfter: time.Minute, want: true},
		"surplus":           {inv: inventory.Inventory{Mode: inventory.Normal}, surplus: true, want: true},
	} {
		var m liveness.Monitor
		var health liveness.Health
		tc.inv.Shards = []*inventory.Shard{{Key: "shard0", Wanted: !tc.surplus, Timing: timing}}
		for now := epoch; now.Sub(epoch) < 10*time.Minute; now = now.Add(timing.Retry) {
			m.Answered(now, timing)
			health = m.Check(now, &tc.inv, tc.fallbackAfter, noDownloads)
		}
		if state := health.Shards["shard0"].State; (state == liveness.Dead) != tc.want {
			t.Errorf("%s: the shard is %s", name, state)
		}
	}
}

func TestShardWithNoLeaseIsDownOnlyWithNoRunningPodOrAfterItsDuration(t *testing.T) {
	for running, after := range []time.Duration{0, timing.Duration} {
		var m liveness.Monitor
		inv := &inventory.Inventory{Mode: inventory.Normal, Shards: []*inventory.Shard{{Key: "shard0", Wanted: true, Timing: timing, RunningPods: running}}}
		for age := time.Duration(0); age <= timing.Duration; age += time.Second {
			if down := m.Check(epoch.Add(age), inv, 0, noDownloads).Shards["shard0"].Down; down != (age >= after) {
				t.Fatalf("with %d running pods, down is %t after %s", running, down, age)
			}
		}
	}
}
