package rollout_test

import (
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"

	"flux-sharder/internal/clone"
	"flux-sharder/internal/fleet/inventory"
	"flux-sharder/internal/fleet/liveness"
	"flux-sharder/internal/fleet/rollout"
	"flux-sharder/internal/fleet/shardstate"
	"flux-sharder/internal/fleet/survey"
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
		{name: "never idle", shards: fleet(busy, busy), after: limits.IdleWait, want: rollout.Step{Waiting: "a", Emptying: "a"}},
		{name: "silent may still be working", shards: fleet(silent, silent), after: time.Hour},
		{name: "a dead one is no test of a template", shards: fleet(down, busy), want: rollout.Step{Waiting: "b"}},
		{name: "a dead one gets a proven template", shards: fleet(done, busy, down), want: rollout.Step{Roll: "c"}},
		{name: "all dead", shards: fleet(down, down), want: rollout.Step{Roll: "a"}},
	})
}

func holding(objects int, s rollout.Shard) rollout.Shard {
	s.Objects = objects
	return s
}

func TestEmptiestShardTriesATemplateFirst(t *testing.T) {
	unheard := rollout.Shard{Alive: true, Unheard: true}
	check(t, []example{
		{name: "an empty one", shards: fleet(holding(9, idle), idle), want: rollout.Step{Roll: "b"}},
		{name: "the lightest", shards: fleet(holding(9, idle), holding(2, idle), holding(5, idle)), want: rollout.Step{Roll: "b"}},
		{name: "it has yet to answer", shards: fleet(holding(9, idle), holding(2, unheard))},
		{name: "it is busy", shards: fleet(holding(9, idle), holding(2, busy), holding(5, idle)), want: rollout.Step{Roll: "c"}},
	})
}

func TestEmptyShardDoesNotShortenTheTrialOfTheFirstThatDownloads(t *testing.T) {
	check(t, []example{
		{name: "too soon", shards: fleet(done, holding(1, onTrial(29*time.Second)))},
		{name: "in full", shards: fleet(done, holding(1, onTrial(30*time.Second))), want: rollout.Step{Passed: []string{"b"}}},
		{name: "the second", shards: fleet(holding(1, done), holding(1, onTrial(10*time.Second))), want: rollout.Step{Passed: []string{"b"}}},
	})
}

func TestShardThatGetsItsFirstObjectsAfterItsTrialHoldsUpTheNextRoll(t *testing.T) {
	next := holding(5, idle)
	roll := rollout.Step{Roll: "b"}
	awaited := done
	awaited.Planned = 1
	downloaded := holding(1, done)
	downloaded.Downloaded = true
	fetching := holding(1, done)
	fetching.Fetching = true
	check(t, []example{
		{name: "still empty", shards: fleet(done, next), want: roll},
		{name: "objects are on their way", shards: fleet(awaited, next), after: 29 * time.Second},
		{name: "nothing shown yet", shards: fleet(holding(1, done), next), after: 29 * time.Second},
		{name: "nothing to download", shards: fleet(holding(1, done), next), after: 30 * time.Second, want: roll},
		{name: "it has downloaded", shards: fleet(downloaded, next), want: roll},
		{name: "another has downloaded", shards: fleet(fetching, next, downloaded), want: roll},
		{name: "it is still trying", shards: fleet(fetching, next), after: 119 * time.Second},
		{
			name: "it has tried for too long", shards: fleet(fetching, next), after: 2 * time.Minute,
			want: rollout.Step{Halted: "a", Why: "its new pod is still waiting for its downloads"},
		},
		{name: "no shard is left to roll", shards: fleet(fetching, done), after: time.Hour},
	})
}

func TestShardThatHadObjectsThroughoutItsTrialIsNotWaitedForAgain(t *testing.T) {
	var r rollout.Roller
	r.Next(epoch, fleet(holding(1, onTrial(time.Second)), idle), limits)
	end := epoch.Add(30 * time.Second)
	r.Next(end, fleet(holding(1, onTrial(31*time.Second)), idle), limits)
	if got := r.Next(end, fleet(holding(1, done), idle), limits); got.Roll != "b" {
		t.Errorf("got %+v, want b to roll", got)
	}
}

func TestEmptyShardStaysEmptyWhileAnotherTriesItsTemplateWithObjects(t *testing.T) {
	type pair struct{ empty, loaded *shardstate.Shard }
	startTrial := func(p pair) {
		p.loaded.Current = true
		p.loaded.Role = shardstate.Holding
		p.loaded.Deployment.Annotations = map[string]string{inventory.TrialAnnotation: ""}
	}
	for _, tc := range []struct {
		name   string
		change func(pair)
		want   rollout.Step
	}{
		{"it is closed before the roll", func(pair) {}, rollout.Step{Reserved: []string{"a"}}},
		{"the roll follows", func(p pair) { p.empty.Role = shardstate.Holding }, rollout.Step{Reserved: []string{"a"}, Roll: "b"}},
		{"during the trial", startTrial, rollout.Step{Reserved: []string{"a"}}},
		{"it has downloaded before", func(p pair) { p.empty.Health.Downloaded = true }, rollout.Step{Roll: "b"}},
		{"no other shard is left", func(p pair) {
			startTrial(p)
			p.loaded.Role = shardstate.Leaving
		}, rollout.Step{}},
	} {
		t.Run(tc.name, func(t *testing.T) {
			p := pair{empty: openShard("a"), loaded: openShard("b")}
			p.empty.Current = true
			tc.change(p)
			got := new(rollout.Roller).Advance(epoch, rollout.Input{
				Inventory: &inventory.Inventory{Settings: &inventory.Settings{}, Mode: inventory.Normal, Template: &clone.Template{}},
				States:    &shardstate.States{Shards: []*shardstate.Shard{p.empty, p.loaded}},
				Survey:    &survey.Survey{Activity: map[string]*survey.Activity{"b": {Objects: 3}}},
				Idle:      map[string]bool{"b": true},
				IdleWait:  limits.IdleWait,
			})
			if diff := cmp.Diff(tc.want, rollout.Step{Reserved: got.Reserved, Roll: got.Roll}); diff != "" {
				t.Errorf("(-want +got):\n%s", diff)
			}
		})
	}
}

func openShard(key string) *shardstate.Shard {
	return &shardstate.Shard{
		Shard:  &inventory.Shard{Key: key, Wanted: true, Ownership: inventory.Owned, Deployment: &appsv1.Deployment{}},
		Health: liveness.Status{Alive: true},
		Role:   shardstate.Open,
	}
}

func TestShardThatWasEmptiedForItsRollKeepsItsTurn(t *testing.T) {
	var r rollout.Roller
	r.Next(epoch, fleet(holding(2, busy), holding(3, busy)), limits)
	for _, shards := range [][]rollout.Shard{fleet(holding(2, busy), holding(1, busy)), fleet(idle, holding(5, busy))} {
		got := r.Next(epoch.Add(limits.IdleWait), shards, limits)
		if got.Emptying != "a" || got.Roll+got.Waiting != "a" {
			t.Errorf("got %+v", got)
		}
	}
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

func TestFailedTrialHaltsUntilMainIsCorrected(t *testing.T) {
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
			want: rollout.Step{Halted: "b", Why: "its new pod is still waiting for its downloads"},
		},
		{name: "a fault", shards: fleet(idle, faulty), want: rollout.Step{Halted: "b", Why: faulty.Fault}},
		{name: "the broken shard tries the correction", shards: fleet(idle, rollout.Shard{OnTrial: true, Down: true}), want: rollout.Step{Roll: "b"}},
	})
}

func TestEmptiedShardStaysClosedUntilItHasRolled(t *testing.T) {
	var r rollout.Roller
	r.Next(epoch, fleet(busy, done), limits)
	got := r.Next(epoch.Add(limits.IdleWait), fleet(idle, done), limits)
	if diff := cmp.Diff(rollout.Step{Roll: "a", Emptying: "a"}, got); diff != "" {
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

func TestNoShardRollsOnAZeroInputOrDuringAPause(t *testing.T) {
	type input = *rollout.Input
	for name, change := range map[string]func(input){
		"due":                func(input) {},
		"zero inventory":     func(in input) { in.Inventory = &inventory.Inventory{} },
		"zero mode":          func(in input) { in.Inventory.Mode = 0 },
		"zero template":      func(in input) { in.Inventory.Template = nil },
		"zero states":        func(in input) { in.States = &shardstate.States{} },
		"zero ownership":     func(in input) { in.States.Shards[0].Ownership = 0 },
		"zero health":        func(in input) { in.States.Shards[0].Health = liveness.Status{} },
		"zero survey":        func(in input) { in.Survey, in.Idle = &survey.Survey{}, nil },
		"zero idleness":      func(in input) { in.Idle = nil },
		"paused":             func(in input) { in.Inventory.Paused = true },
		"drained":            func(in input) { in.Inventory.Drained = true },
		"draining one shard": func(in input) { in.Inventory.Settings.Only = "b" },
	} {
		in := rollout.Input{
			Inventory: &inventory.Inventory{Settings: &inventory.Settings{}, Mode: inventory.Normal, Template: &clone.Template{}},
			States: &shardstate.States{Shards: []*shardstate.Shard{{
				Shard: &inventory.Shard{Key: "a", Wanted: true, Ownership: inventory.Owned, Deployment: &appsv1.Deployment{}}, Health: liveness.Status{Alive: true},
			}}},
			Survey: &survey.Survey{Activity: map[string]*survey.Activity{}}, Idle: map[string]bool{"a": true}, IdleWait: limits.IdleWait,
		}
		change(&in)
		if step := new(rollout.Roller).Advance(epoch, in); (step.Roll != "") != (name == "due") || step.Emptying != "" {
			t.Errorf("%s: %+v", name, step)
		}
	}
}
