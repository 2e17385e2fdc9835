package rollout_test

import (
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"flux-sharder/internal/rollout"
)

var (
	epoch  = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	limits = rollout.Limits{Retry: 5 * time.Second, IdleWait: 10 * time.Minute}

	idle   = rollout.Shard{Alive: true, Idle: true}
	busy   = rollout.Shard{Alive: true}
	down   = rollout.Shard{Down: true}
	silent = rollout.Shard{Idle: true}
	done   = rollout.Shard{Current: true, Alive: true, Idle: true}
	failed = rollout.Shard{Current: true, OnTrial: true, Down: true}
)

func onTrial(kept time.Duration) rollout.Shard {
	return rollout.Shard{Current: true, OnTrial: true, Alive: true, Kept: kept}
}

// fleet gives the shards the keys a, b, c.
func fleet(shards ...rollout.Shard) []rollout.Shard {
	for i := range shards {
		shards[i].Key = "abc"[i : i+1]
	}
	return shards
}

type example struct {
	name   string
	shards []rollout.Shard
	// after is for how long the shards have looked so.
	after time.Duration
	want  rollout.Step
}

func check(t *testing.T, examples []example) {
	t.Helper()
	for _, tc := range examples {
		t.Run(tc.name, func(t *testing.T) {
			var r rollout.Roller
			r.Next(epoch, tc.shards, limits)
			if diff := cmp.Diff(tc.want, r.Next(epoch.Add(tc.after), tc.shards, limits)); diff != "" {
				t.Errorf("(-want +got):\n%s", diff)
			}
		})
	}
}

func TestOneShardRollsAndOnlyIfThatAbortsNothing(t *testing.T) {
	check(t, []example{
		{name: "nothing to do", shards: fleet(done, done)},
		{name: "one of several", shards: fleet(idle, idle), want: rollout.Step{Roll: "a"}},
		{name: "an idle one first", shards: fleet(busy, idle), want: rollout.Step{Roll: "b"}},
		{name: "all busy", shards: fleet(busy, busy), after: limits.IdleWait - time.Second, want: rollout.Step{Waiting: "a"}},
		{name: "never idle", shards: fleet(busy, busy), after: limits.IdleWait, want: rollout.Step{Waiting: "a", Empty: true}},
		{name: "silent may still be working", shards: fleet(silent, silent), after: time.Hour},
		{name: "a dead one is no test of a template", shards: fleet(down, busy), want: rollout.Step{Waiting: "b"}},
		{name: "a dead one gets a proven template", shards: fleet(done, busy, down), want: rollout.Step{Roll: "c"}},
		{name: "all dead", shards: fleet(down, down), want: rollout.Step{Roll: "a"}},
	})
}

func TestNewPodMustKeepItsLeaseBeforeTheNextRolls(t *testing.T) {
	passed := rollout.Step{Passed: []string{"a"}}
	check(t, []example{
		{name: "first, too soon", shards: fleet(onTrial(29*time.Second), idle)},
		{name: "first", shards: fleet(onTrial(30*time.Second), idle), want: passed},
		{name: "later, too soon", shards: fleet(onTrial(9*time.Second), done, idle)},
		{name: "later", shards: fleet(onTrial(10*time.Second), done, idle), want: passed},
		{name: "late, after a halt", shards: fleet(onTrial(30*time.Second), idle), after: time.Hour, want: passed},
	})
}

func TestFailedTrialHaltsUntilTheSourceIsCorrected(t *testing.T) {
	fetching, faulty := onTrial(time.Minute), onTrial(time.Minute)
	fetching.Fetching, faulty.Fault = true, "it cannot fetch charts"
	check(t, []example{
		{name: "still in time", shards: fleet(idle, failed), after: 119 * time.Second},
		{
			name: "no Lease", shards: fleet(idle, failed), after: 2 * time.Minute,
			want: rollout.Step{Halted: "b", Why: "its new pod has not taken and kept its Lease within 2m0s"},
		},
		{
			name: "no charts yet", shards: fleet(idle, fetching), after: 2 * time.Minute,
			want: rollout.Step{Halted: "b", Why: "its new pod is still waiting for charts"},
		},
		{name: "a fault", shards: fleet(idle, faulty), want: rollout.Step{Halted: "b", Why: faulty.Fault}},
		{name: "the broken shard tries the correction", shards: fleet(idle, rollout.Shard{OnTrial: true, Down: true}), want: rollout.Step{Roll: "b"}},
	})
}

func TestEmptiedShardStaysClosedUntilItHasRolled(t *testing.T) {
	var r rollout.Roller
	r.Next(epoch, fleet(busy, done), limits)
	got := r.Next(epoch.Add(limits.IdleWait), fleet(idle, done), limits)
	if diff := cmp.Diff(rollout.Step{Roll: "a", Empty: true}, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestEachShardGetsTheWholeWait(t *testing.T) {
	var r rollout.Roller
	r.Next(epoch, fleet(busy, busy), limits)
	got := r.Next(epoch.Add(limits.IdleWait), fleet(done, busy), limits)
	if diff := cmp.Diff(rollout.Step{Waiting: "b"}, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}
