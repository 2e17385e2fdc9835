package states_test

import (
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/labels"

	"flux-sharder/internal/clone"
	"flux-sharder/internal/fleet/inventory"
	"flux-sharder/internal/fleet/shards"
	"flux-sharder/internal/fleet/states"
	"flux-sharder/internal/handover"
	"flux-sharder/internal/object"
)

var epoch = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

// healthy has two live shards.
func healthy() states.Input {
	pool := &shards.Pool{Count: 2, Permissions: shards.Permissions{Possible: shards.Everything, Allowed: shards.Everything}}
	for _, key := range []string{"shard0", "shard1"} {
		pool.Shards = append(pool.Shards, &shards.Shard{
			Key:      key,
			Pool:     pool,
			Wanted:   true,
			Workload: shards.Workload{Ownership: shards.Owned, Deployment: &appsv1.Deployment{}},
			Health:   shards.Health{Liveness: shards.ReasonLive, Alive: true, Heard: epoch},
		})
	}
	inv := &inventory.Inventory{
		Settings:  &inventory.Settings{Program: &clone.Program{}},
		Main:      &clone.Main{Controller: clone.Controller{Selector: labels.SelectorFromSet(labels.Set{object.KeyLabel: "main"})}},
		MainReady: true,
		Pools:     []*shards.Pool{pool},
		Shards:    pool.Shards,
	}
	return states.Input{Now: epoch, Inventory: inv, Pool: pool}
}

func view(in states.Input) *handover.View { return states.View(in.Now, in.Inventory, nil, nil, false) }

func TestFirstOfOwnershipChoiceFailureAndHealthDecides(t *testing.T) {
	type (
		input = *states.Input
		shard = *shards.Shard
	)
	live := shards.Status{State: shards.Live, Reason: shards.ReasonLive}
	for name, tc := range map[string]struct {
		dead   bool
		change func(input, shard)
		want   shards.Status
	}{
		"live": {want: live},
		"dead": {
			dead: true,
			want: shards.Status{State: shards.Failed, Reason: shards.ReasonDead, MoveReason: handover.Failover, NeedsFence: true},
		},
		"dead without a Lease": {
			dead:   true,
			change: func(_ input, sh shard) { sh.Leaseless = true },
			want:   shards.Status{State: shards.Failed, Reason: shards.ReasonDead, MoveReason: handover.Failover},
		},
		"dead and surplus": {
			dead:   true,
			change: func(_ input, sh shard) { sh.Wanted = false },
			want:   shards.Status{State: shards.Draining, Reason: shards.ReasonSurplus, MoveReason: handover.Shrink, NeedsFence: true},
		},
		"dead and foreign": {
			dead:   true,
			change: func(_ input, sh shard) { sh.Ownership = shards.NotOurs },
			want:   shards.Status{State: shards.Foreign, Reason: shards.ReasonForeign},
		},
		"paused by hand": {
			change: func(_ input, sh shard) { sh.Deployment.Spec.Paused = true },
			want:   shards.Status{State: shards.Draining, Reason: shards.ReasonSwitchedOff, MoveReason: handover.Unavailable},
		},
		"never idle": {
			change: func(in input, _ shard) { in.LastRollout.Emptying = "shard0" },
			want:   shards.Status{State: shards.Draining, Reason: shards.ReasonEmptying, MoveReason: handover.Rollout},
		},
		"never idle, and the last": {
			change: func(in input, _ shard) {
				in.LastRollout.Emptying = "shard0"
				in.Pool.Shards[1].Health = shards.Health{}
			},
			want: live,
		},
		"surplus without a template": {
			change: func(in input, sh shard) {
				in.Pool.Possible &^= shards.HandBack | shards.Create | shards.Roll | shards.Amend | shards.Delete
				in.Pool.Allowed = in.Pool.Possible
				sh.Wanted = false
			},
			want: shards.Status{State: shards.Pending, Reason: shards.ReasonSurplus, MoveReason: handover.Shrink},
		},
	} {
		in := healthy()
		sh := in.Pool.Shards[0]
		if tc.dead {
			sh.Health = shards.Health{Liveness: shards.ReasonDead}
		}
		if tc.change != nil {
			tc.change(&in, sh)
		}
		new(states.Memory).Assign(in)
		if unfenced := view(in).NeedsFence["shard0"]; sh.Status != tc.want || unfenced != tc.want.NeedsFence {
			t.Errorf("%s: got %+v and unfenced: %t, want %+v", name, sh.Status, unfenced, tc.want)
		}
	}
}

func forgetHealth(pool *shards.Pool) {
	for _, sh := range pool.Shards {
		sh.Health = shards.Health{}
	}
}

func TestZeroHealthOrPermissionsOpenAndEmptyNoShard(t *testing.T) {
	for name, change := range map[string]func(*shards.Pool){
		"health": func(pool *shards.Pool) {
			forgetHealth(pool)
			pool.FallbackAfter = time.Minute
		},
		"permissions": func(pool *shards.Pool) {
			pool.Permissions = shards.Permissions{}
			pool.Count = 0
			pool.Shards[0].Wanted = false
		},
	} {
		var m states.Memory
		in := healthy()
		pool := in.Pool
		change(pool)
		m.Assign(in)
		in.Now = epoch.Add(time.Hour)
		m.Assign(in)
		held := pool.Shards[0].OnHold() && pool.Shards[1].OnHold()
		if v := view(in); !held || pool.ToMain != "" || v.Accepting["shard1"] || v.NeedsFence["shard1"] {
			t.Errorf("zero %s: %+v and %+v, and ToMain is %q", name, pool.Shards[0].Status, pool.Shards[1].Status, pool.ToMain)
		}
	}
}

func TestFallbackWaitsForAsLongAsTheAPIServerIsKnownToWork(t *testing.T) {
	var m states.Memory
	in := healthy()
	forgetHealth(in.Pool)
	in.Pool.FallbackAfter = time.Minute
	m.Assign(in)
	in.Now = epoch.Add(time.Hour)
	for _, up := range []time.Duration{59 * time.Second, time.Minute} {
		in.APIUp = up
		m.Assign(in)
		if (in.Pool.ToMain == handover.Fallback) != (up == time.Minute) {
			t.Errorf("with the API server up for %s, ToMain is %q", up, in.Pool.ToMain)
		}
	}
}

func TestMainControllerTakesNoWorkWhileNothingMayGoToIt(t *testing.T) {
	for possible, want := range map[shards.Actions]bool{
		shards.Everything: true,
		shards.Fence | shards.Stop | shards.Start | shards.Move: false,
		0: false,
	} {
		in := healthy()
		in.Pool.Permissions = shards.Permissions{Possible: possible, Allowed: possible}
		if got := view(in).Accepting[object.MainKey]; got != want {
			t.Errorf("with %012b possible, it takes work: %t", possible, got)
		}
	}
}
