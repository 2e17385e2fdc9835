package placement_test

import (
	"testing"

	"flux-sharder/internal/fleet/shardstate"
	"flux-sharder/internal/object"
)

func TestEmptyShardOnProbationMakesTheLoadUnevenAndGetsNothing(t *testing.T) {
	shards := open(3)
	shards[2] = shardstate.Holding
	w := newWorld(shards...)
	w.Rebalance = nil
	w.fill("shard0", 6, 1)
	w.fill("shard1", 6, 1)
	if plan := w.plan(); !plan.Of(object.DefaultPool).Uneven || len(plan.Moves) > 0 {
		t.Errorf("got uneven %t with the moves %q, want uneven with none", plan.Of(object.DefaultPool).Uneven, describe(plan.Moves))
	}
}
