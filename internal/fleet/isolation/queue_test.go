package isolation_test

import (
	"testing"
	"time"

	"flux-sharder/internal/fleet/inventory"
	"flux-sharder/internal/fleet/isolation"
	"flux-sharder/internal/fleet/liveness"
	"flux-sharder/internal/fleet/shardstate"
	"flux-sharder/internal/fleet/survey"
	"flux-sharder/internal/handover"
	"flux-sharder/internal/object"
)

// A new commit does not show on a Kustomization, so nobody can tell whose work is queued.
func TestQueueThatNoObjectShowsChokesASaturatedShardAtOnce(t *testing.T) {
	const held = 6 * time.Second
	for name, tc := range map[string]struct {
		workers object.Workers
		shown   int
		want    bool
	}{
		"a commit waits":             {object.Workers{Active: 2, Queued: 1, Total: 2 * held}, 0, true},
		"nothing waits":              {object.Workers{Active: 2, Total: 2 * held}, 0, false},
		"an object shows the work":   {object.Workers{Active: 2, Queued: 1, Total: 2 * held}, 1, false},
		"the queue is being drained": {object.Workers{Active: 2, Queued: 50, Total: time.Second}, 0, false},
	} {
		states := &shardstate.States{
			Shards: []*shardstate.Shard{{Shard: &inventory.Shard{Key: "shard0", Ownership: inventory.Owned, Workers: 2}, Health: liveness.Status{Alive: true}}},
			View:   handover.View{Answers: map[string]handover.Answer{"shard0": {Fresh: true, Workers: tc.workers}}},
		}
		surveyed := &survey.Survey{Activity: map[string]*survey.Activity{"shard0": {Waiting: tc.shown}}}
		var m isolation.Monitor
		now, inv := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC), &inventory.Inventory{Settings: &inventory.Settings{}}
		m.Measure(now, inv, states, surveyed)
		if p := m.Measure(now.Add(held), inv, states, surveyed).Shards["shard0"]; !p.Saturated || p.Choked != tc.want {
			t.Errorf("%s: got %+v", name, p)
		}
	}
}

func TestQueueThatIsBeingWorkedOffDoesNotEmptyItsShard(t *testing.T) {
	const workedOff = 120
	var m isolation.Monitor
	start := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	for second := range workedOff + 11 {
		backlog := 200 - min(second, workedOff)/2
		pressure, _ := m.Observe(start.Add(time.Duration(second)*time.Second), []isolation.Shard{
			{Key: "shard0", Workers: 4, Busy: 4, Queued: backlog, Backlog: backlog, Churning: true, Hidden: true},
		}, nil)
		if choked, want := pressure["shard0"].Choked, second == workedOff+10; choked != want {
			t.Fatalf("after %d s, with %d queued, choked is %t", second, backlog, choked)
		}
	}
}
