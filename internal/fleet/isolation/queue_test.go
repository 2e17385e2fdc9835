package isolation_test

import (
	"testing"
	"time"

	"flux-sharder/internal/fleet/isolation"
	"flux-sharder/internal/fleet/shards"
	"flux-sharder/internal/handover"
	"flux-sharder/internal/object"
)

// A new commit does not show on a Kustomization, so nobody can tell whose work is queued.
func TestQueueThatNoObjectShowsBlocksASaturatedShardAtOnce(t *testing.T) {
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
		sh := liveShard(2, shards.Activity{Waiting: tc.shown})
		sh.Answer = &handover.Answer{Fresh: true, Workers: tc.workers}
		all := []*shards.Shard{sh}
		var m isolation.Memory
		now := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
		m.Measure(now, all, nil)
		if p := m.Measure(now.Add(held), all, nil).Pressure["shard0"]; !p.Saturated || p.Blocked != tc.want {
			t.Errorf("%s: got %+v", name, p)
		}
	}
}

func TestQueueThatIsBeingWorkedOffDoesNotEmptyItsShard(t *testing.T) {
	const workedOff = 120
	var m isolation.Memory
	start := time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	for second := range workedOff + 11 {
		backlog := 200 - min(second, workedOff)/2
		// No object shows the queue, and every busy one has only just begun.
		sh := liveShard(4, shards.Activity{Busy: 4})
		sh.Answer = &handover.Answer{Fresh: true, Workers: object.Workers{Active: 4, Queued: backlog, Total: time.Minute}}
		pressure := m.Measure(start.Add(time.Duration(second)*time.Second), []*shards.Shard{sh}, nil).Pressure
		if blocked, want := pressure["shard0"].Blocked, second == workedOff+10; blocked != want {
			t.Fatalf("after %d s, with %d queued, blocked is %t", second, backlog, blocked)
		}
	}
}
