package states_test

import (
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/labels"

	"flux-sharder/internal/clone"
	"flux-sharder/internal/fleet/inventory"
	"flux-sharder/internal/fleet/liveness"
	"flux-sharder/internal/fleet/shardstate"
	"flux-sharder/internal/handover"
	"flux-sharder/internal/object"
)

var epoch = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

var live = liveness.Status{State: liveness.Live, Alive: true, Heard: epoch}

// healthy has two live shards.
func healthy() shardstate.Input {
	in := shardstate.Input{
		Inventory: &inventory.Inventory{
			Settings: &inventory.Settings{Program: &clone.Program{}}, Mode: inventory.Normal, Count: 2, MainReady: true,
			Main: &clone.Main{Controller: clone.Controller{Selector: labels.SelectorFromSet(labels.Set{object.KeyLabel: "main"})}},
		},
		Health: liveness.Health{Shards: map[string]liveness.Status{"shard0": live, "shard1": live}},
	}
	for _, key := range []string{"shard0", "shard1"} {
		in.Inventory.Shards = append(in.Inventory.Shards, &inventory.Shard{Key: key, Wanted: true, Ownership: inventory.Owned, Deployment: &appsv1.Deployment{}})
	}
	return in
}

func TestFirstOfOwnershipChoiceFailureAndHealthDecides(t *testing.T) {
	type (
		input = *shardstate.Input
		shard = *inventory.Shard
	)
	die := func(in input) { in.Health.Shards["shard0"] = liveness.Status{State: liveness.Dead} }
	for name, tc := range map[string]struct {
		change   func(input, shard)
		state    shardstate.State
		role     shardstate.Role
		why      handover.Reason
		unfenced bool
	}{
		"live":                       {func(input, shard) {}, liveness.Live, shardstate.Open, "", false},
		"dead":                       {func(in input, _ shard) { die(in) }, liveness.Dead, shardstate.Leaving, handover.Failover, true},
		"dead without a Lease":       {func(in input, sh shard) { die(in); sh.Leaseless = true }, liveness.Dead, shardstate.Leaving, handover.Failover, false},
		"dead and surplus":           {func(in input, sh shard) { die(in); sh.Wanted = false }, shardstate.Surplus, shardstate.Leaving, handover.Shrink, true},
		"dead and foreign":           {func(in input, sh shard) { die(in); sh.Ownership = inventory.Foreign }, shardstate.Foreign, shardstate.Holding, "", false},
		"paused by hand":             {func(_ input, sh shard) { sh.Deployment.Spec.Paused = true }, shardstate.SwitchedOff, shardstate.Leaving, handover.Unavailable, false},
		"never idle":                 {func(in input, _ shard) { in.Emptying = "shard0" }, shardstate.Emptying, shardstate.Leaving, handover.Rollout, false},
		"never idle, and the last":   {func(in input, _ shard) { in.Emptying = "shard0"; delete(in.Health.Shards, "shard1") }, liveness.Live, shardstate.Open, "", false},
		"surplus without a template": {func(in input, sh shard) { in.Inventory.Mode, sh.Wanted = inventory.NoTemplate, false }, shardstate.Surplus, shardstate.Holding, handover.Shrink, false},
	} {
		in := healthy()
		tc.change(&in, in.Inventory.Shards[0])
		s := new(shardstate.Assigner).Assign(epoch, in)
		if sh := s.Shards[0]; sh.State != tc.state || sh.Role != tc.role || sh.Why != tc.why || s.View.Unfenced["shard0"] != tc.unfenced {
			t.Errorf("%s: %s in role %d for %q, unfenced: %t", name, sh.State, sh.Role, sh.Why, s.View.Unfenced["shard0"])
		}
	}
}

func TestZeroHealthOrModeOpensAndEmptiesNoShard(t *testing.T) {
	for name, change := range map[string]func(*shardstate.Input){
		"health": func(in *shardstate.Input) { in.Health, in.FallbackAfter = liveness.Health{}, time.Minute },
		"mode": func(in *shardstate.Input) {
			in.Inventory.Mode, in.Inventory.Count, in.Inventory.Shards[0].Wanted = 0, 0, false
		},
	} {
		var a shardstate.Assigner
		in := healthy()
		change(&in)
		a.Assign(epoch, in)
		if s := a.Assign(epoch.Add(time.Hour), in); s.Count(shardstate.Holding) != 2 || s.ToMain != "" || s.View.Accepting["shard1"] || s.View.Unfenced["shard1"] {
			t.Errorf("zero %s: %+v", name, s)
		}
	}
}

func TestFallbackWaitsForAsLongAsTheAPIServerIsKnownToWork(t *testing.T) {
	var a shardstate.Assigner
	in := healthy()
	in.Health.Shards, in.FallbackAfter = nil, time.Minute
	a.Assign(epoch, in)
	for _, up := range []time.Duration{59 * time.Second, time.Minute} {
		in.Health.APIUp = up
		if s := a.Assign(epoch.Add(time.Hour), in); (s.ToMain == handover.Fallback) != (up == time.Minute) {
			t.Errorf("with the API server up for %s, ToMain is %q", up, s.ToMain)
		}
	}
}
