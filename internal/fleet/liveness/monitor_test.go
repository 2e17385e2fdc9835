package liveness_test

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"flux-sharder/internal/fleet/inventory"
	"flux-sharder/internal/fleet/liveness"
	"flux-sharder/internal/fleet/shards"
	"flux-sharder/internal/snapshot"
)

// alone returns an inventory with one pool, which has these shards.
func alone(pool shards.Pool, all ...*shards.Shard) *inventory.Inventory {
	pool.Shards = all
	return &inventory.Inventory{Pools: []*shards.Pool{&pool}, Shards: all}
}

var inOrder = shards.Permissions{Possible: shards.Everything, Allowed: shards.Everything}

func TestShardOfWhichNothingIsKnownIsNeitherAliveNorDown(t *testing.T) {
	var m liveness.Memory
	unlisted := &shards.Shard{Key: "shard0"}
	api := m.Check(epoch, alone(shards.Pool{}), &snapshot.Snapshot{})
	if health := unlisted.Health; health.Alive || health.Down || health.Liveness == shards.ReasonDead || api.NeedsProbe || api.Up > 0 {
		t.Errorf("an empty inventory gives %+v and %+v", health, api)
	}
}

func TestLoneSilentShardIsDeadOnlyIfItsObjectsHaveSomewhereToGo(t *testing.T) {
	for name, tc := range map[string]struct {
		pool                     shards.Pool
		mainReady, surplus, want bool
	}{
		"zero fallback":     {pool: shards.Pool{Permissions: inOrder}, mainReady: true},
		"main is not Ready": {pool: shards.Pool{Permissions: inOrder, FallbackAfter: time.Minute}},
		"parked":            {pool: shards.Pool{Parked: true}, surplus: true},
		"fallback":          {pool: shards.Pool{Permissions: inOrder, FallbackAfter: time.Minute}, mainReady: true, want: true},
		"surplus":           {pool: shards.Pool{Permissions: inOrder}, surplus: true, want: true},
	} {
		var m liveness.Memory
		sh := &shards.Shard{Key: "shard0", Wanted: !tc.surplus, Workload: shards.Workload{Timing: lease}}
		inv := alone(tc.pool, sh)
		inv.MainReady = tc.mainReady
		for now := epoch; now.Sub(epoch) < 10*time.Minute; now = now.Add(lease.Retry) {
			m.Check(now, inv, &snapshot.Snapshot{Probed: now})
		}
		if state := sh.Health.Liveness; (state == shards.ReasonDead) != tc.want {
			t.Errorf("%s: the shard is %s", name, state)
		}
	}
}

func TestShardWithNoLeaseIsDownOnlyWithNoRunningPodOrAfterItsDuration(t *testing.T) {
	for running, after := range []time.Duration{0, lease.Duration} {
		var m liveness.Memory
		sh := &shards.Shard{Key: "shard0", Wanted: true, Workload: shards.Workload{Timing: lease, RunningPods: make([]*corev1.Pod, running)}}
		inv := alone(shards.Pool{Permissions: inOrder}, sh)
		for age := time.Duration(0); age <= lease.Duration; age += time.Second {
			m.Check(epoch.Add(age), inv, &snapshot.Snapshot{})
			if down := sh.Health.Down; down != (age >= after) {
				t.Fatalf("with %d running pods, down is %t after %s", running, down, age)
			}
		}
	}
}
