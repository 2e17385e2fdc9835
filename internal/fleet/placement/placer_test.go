package placement_test

import (
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/labels"

	"flux-sharder/internal/clone"
	"flux-sharder/internal/fleet/inventory"
	"flux-sharder/internal/fleet/placement"
	"flux-sharder/internal/fleet/shardstate"
	"flux-sharder/internal/fleet/survey"
	"flux-sharder/internal/handover"
)

// place plans for an open shard0 and a surplus shard1, and describes the moves that may be made.
func place(w *world, change func(*placement.Input)) []string {
	shard := func(key string, role shardstate.Role) *shardstate.Shard {
		return &shardstate.Shard{Shard: &inventory.Shard{Key: key, Ownership: inventory.Owned}, Role: role, Why: handover.Shrink}
	}
	w.Scope.Main = labels.Everything()
	in := placement.Input{
		Inventory: &inventory.Inventory{Settings: &inventory.Settings{}, Mode: inventory.Normal, Main: &clone.Main{}, MainReady: true},
		States:    &shardstate.States{Shards: []*shardstate.Shard{shard("shard0", shardstate.Open), shard("shard1", shardstate.Leaving)}},
		Survey:    &survey.Survey{}, Scope: w.Scope, Objects: w.Objects, StoredClaims: func() []string { return nil },
	}
	change(&in)
	return describe(new(placement.Placer).Place(time.Unix(1e9, 0), in).Moves)
}

func TestOnlyMovesThatTheInstallPermitsAreMadeAndNoneOnAZeroInput(t *testing.T) {
	type input = *placement.Input
	const fresh, installed, surplus = "r000 >shard0 place", "r001 >shard0 place", "r002 shard1>shard0 shrink"
	for name, tc := range map[string]struct {
		change func(input)
		want   []string
	}{
		"in order":           {func(input) {}, []string{fresh, installed, surplus}},
		"paused":             {func(in input) { in.Inventory.Paused = true }, []string{fresh}},
		"draining one shard": {func(in input) { in.Inventory.Settings.Only = "shard1" }, []string{surplus}},
		"parked":             {func(in input) { in.Inventory.Mode = inventory.Parked }, nil},
		"zero inventory":     {func(in input) { in.Inventory = &inventory.Inventory{Settings: &inventory.Settings{}} }, nil},
		"zero states":        {func(in input) { in.States = &shardstate.States{} }, nil},
		"zero roles":         {func(in input) { in.States.Shards[0].Role, in.States.Shards[1].Role = 0, 0 }, nil},
	} {
		w := newWorld()
		w.add("a", "")
		w.add("b", "").HasHistory = true
		w.add("c", "shard1")
		if diff := cmp.Diff(tc.want, place(w, tc.change)); diff != "" {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
	}
}

func TestMoveWaitsUntilItsClaimIsStored(t *testing.T) {
	w := newWorld()
	w.add("kube-system", placeholder)
	if moves := place(w, func(*placement.Input) {}); moves != nil {
		t.Errorf("before: %q", moves)
	}
	if moves := place(w, func(in *placement.Input) { in.StoredClaims = func() []string { return []string{"kube-system/r000"} } }); len(moves) != 1 {
		t.Errorf("after: %q", moves)
	}
}
