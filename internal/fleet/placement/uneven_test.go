package placement_test

import (
	"testing"

	"flux-sharder/internal/object"
)

func TestEmptyShardOnProbationMakesTheLoadUnevenAndGetsNothing(t *testing.T) {
	statuses := open(3)
	statuses[2] = onHold
	w := newWorld(statuses...)
	w.Rebalance = nil
	w.fill("shard0", 6, 1)
	w.fill("shard1", 6, 1)
	if plan := w.plan(); !plan.Of(object.DefaultPool).Uneven || len(plan.Moves) > 0 {
		t.Errorf("got uneven %t with the moves %q, want uneven with none", plan.Of(object.DefaultPool).Uneven, describe(plan.Moves))
	}
}
