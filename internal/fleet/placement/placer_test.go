package placement_test

import (
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/labels"

	"flux-sharder/internal/clone"
	"flux-sharder/internal/fleet/inventory"
	"flux-sharder/internal/fleet/placement"
	"flux-sharder/internal/fleet/shards"
	"flux-sharder/internal/fleet/survey"
	"flux-sharder/internal/handover"
)

// place plans for an open shard0 and a surplus shard1, and describes the moves that may be made.
func place(w *world, change func(*placement.Input)) []string {
	w.Scope.Main = labels.Everything()
	pool := &shards.Pool{
		Shards:      newWorld(live, draining).Shards,
		Permissions: shards.Permissions{Possible: shards.Everything, Allowed: shards.Everything},
	}
	in := placement.Input{
		Now: time.Unix(1e9, 0),
		Inventory: &inventory.Inventory{
			Settings:  &inventory.Settings{},
			Main:      &clone.Main{},
			MainReady: true,
			Pools:     []*shards.Pool{pool},
			Shards:    pool.Shards,
		},
		View:         &handover.View{},
		Survey:       &survey.Survey{},
		Scope:        w.Scope,
		Objects:      w.Objects,
		StoredClaims: func() []string { return nil },
	}
	change(&in)
	return describe(new(placement.Memory).Place(in).Moves)
}

func TestOnlyMovesThatTheInstallPermitsAreMadeAndNoneOnAZeroInput(t *testing.T) {
	type input = *placement.Input
	const parked = shards.Fence | shards.Stop
	const fresh, installed, surplus = "r000 >shard0 place", "r001 >shard0 place", "r002 shard1>shard0 shrink"
	for name, tc := range map[string]struct {
		change func(input)
		want   []string
	}{
		"in order": {func(input) {}, []string{fresh, installed, surplus}},
		"paused": {func(in input) {
			in.Inventory.Pools[0].Allowed = shards.Admit | shards.Fence | shards.Start | shards.Create
		}, []string{fresh}},
		"draining one shard": {func(in input) { in.Inventory.Pools[0].Only = "shard1" }, []string{surplus}},
		"parked": {func(in input) {
			in.Inventory.Pools[0].Permissions = shards.Permissions{Possible: parked, Allowed: parked}
		}, nil},
		"zero inventory": {func(in input) {
			in.Inventory = &inventory.Inventory{Settings: &inventory.Settings{}, Pools: []*shards.Pool{{}}}
		}, nil},
		"zero permissions": {func(in input) { in.Inventory.Pools[0].Permissions = shards.Permissions{} }, nil},
		"no shards": {func(in input) {
			in.Inventory.Shards = nil
			in.Inventory.Pools[0].Shards = nil
		}, nil},
		"zero statuses": {func(in input) {
			in.Inventory.Shards[0].Status = shards.Status{}
			in.Inventory.Shards[1].Status = shards.Status{}
		}, nil},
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
