package rollout_test

import (
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"

	"strings"

	"flux-sharder/internal/clone"
	"flux-sharder/internal/events"
	"flux-sharder/internal/fleet/inventory"
	"flux-sharder/internal/fleet/placement"
	"flux-sharder/internal/fleet/rollout"
	"flux-sharder/internal/fleet/shards"
	"flux-sharder/internal/timing"
)

const (
	idleWait = 10 * time.Minute
	address  = "http://source-controller"
)

// shard says in short what a shard shows.
type shard struct {
	Key              string
	Current, OnTrial bool
	Alive, Down      bool
	// Kept is for how long its new pod has kept the Lease.
	Kept               time.Duration
	Idle, AwaitsAnswer bool
	// Fetching means that its first download has yet to end, and Blamed that its downloads fail where others' work.
	Fetching, Downloaded, Blamed bool
	// Objects is how many it has, and Planned how many it has once all moves are made.
	Objects, Planned int
}

func (s shard) record() *shards.Shard {
	sh := &shards.Shard{
		Key:       s.Key,
		Wanted:    true,
		Workload:  shards.Workload{Ownership: shards.Owned, Deployment: &appsv1.Deployment{}, Current: s.Current},
		Health:    shards.Health{Alive: s.Alive, Down: s.Down, Held: s.Kept},
		Activity:  shards.Activity{Objects: s.Objects},
		Downloads: shards.Downloads{Worked: s.Downloaded, Blamed: s.Blamed, Fault: shards.DownloadFault{Address: address}},
		Stop:      shards.Stopping{Idle: s.Idle, AwaitsAnswer: s.AwaitsAnswer},
	}
	if s.OnTrial {
		sh.Deployment.Annotations = map[string]string{shards.TrialAnnotation: "the old pod"}
		sh.Deployment.Status.UpdatedReplicas = 1
	}
	if s.Fetching {
		sh.Activity.Preparing = 1
	}
	return sh
}

// input has one pool, in which everything is allowed.
func input(now time.Time, all ...*shards.Shard) rollout.Input {
	pool := &shards.Pool{
		Shards:      all,
		Template:    &clone.Template{},
		Permissions: shards.Permissions{Possible: shards.Everything, Allowed: shards.Everything},
	}
	for _, sh := range all {
		sh.Pool = pool
	}
	main := &clone.Main{Deployment: &appsv1.Deployment{}}
	main.Timing = timing.FluxLease
	inv := &inventory.Inventory{
		Settings: &inventory.Settings{},
		Say:      events.Words{Artifact: "chart"},
		Main:     main,
		Pools:    []*shards.Pool{pool},
		Shards:   all,
	}
	return rollout.Input{Now: now, Inventory: inv, Loads: map[string]placement.Load{}, IdleWait: idleWait}
}

func advance(m *rollout.Memory, in rollout.Input) (shards.Rollout, []events.Event) {
	said := rollout.Advance(in, []*rollout.Memory{m})
	return in.Inventory.Pools[0].Rollout, said
}

// step is what happens to the shards' Deployments next. Why is the reason that the event of a halt gives.
type step struct {
	Passed                               []string
	Roll, Waiting, Emptying, Halted, Why string
}

func nextStep(m *rollout.Memory, now time.Time, described []shard) step {
	var all []*shards.Shard
	for _, s := range described {
		all = append(all, s.record())
	}
	in := input(now, all...)
	for _, s := range described {
		in.Loads[s.Key] = placement.Load{Objects: s.Planned}
	}
	r, said := advance(m, in)
	got := step{Passed: r.Passed, Roll: r.Roll, Waiting: r.Waiting, Emptying: r.Emptying, Halted: r.Halted}
	for _, e := range said {
		if e.Reason == "RolloutHalted" {
			_, got.Why, _ = strings.Cut(e.Message, " stops at "+r.Halted+": ")
		}
	}
	return got
}

var (
	epoch = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

	idle   = shard{Alive: true, Idle: true}
	busy   = shard{Alive: true}
	down   = shard{Down: true}
	silent = shard{Idle: true}
	done   = shard{Current: true, Alive: true, Idle: true}
	failed = shard{Current: true, OnTrial: true, Down: true}
)

func onTrial(kept time.Duration) shard {
	return shard{Current: true, OnTrial: true, Alive: true, Kept: kept}
}

// fleet gives the shards the keys a, b, c.
func fleet(all ...shard) []shard {
	for i := range all {
		all[i].Key = "abc"[i : i+1]
	}
	return all
}

type example struct {
	name   string
	shards []shard
	// after is for how long the shards have looked so.
	after time.Duration
	want  step
}

func check(t *testing.T, examples []example) {
	t.Helper()
	for _, tc := range examples {
		t.Run(tc.name, func(t *testing.T) {
			var m rollout.Memory
			nextStep(&m, epoch, tc.shards)
			if diff := cmp.Diff(tc.want, nextStep(&m, epoch.Add(tc.after), tc.shards)); diff != "" {
				t.Errorf("(-want +got):\n%s", diff)
			}
		})
	}
}

func TestOneShardRollsAndOnlyIfThatAbortsNothing(t *testing.T) {
	check(t, []example{
		{name: "nothing to do", shards: fleet(done, done)},
		{name: "one of several", shards: fleet(idle, idle), want: step{Roll: "a"}},
		{name: "an idle one first", shards: fleet(busy, idle), want: step{Roll: "b"}},
		{name: "all busy", shards: fleet(busy, busy), after: idleWait - time.Second, want: step{Waiting: "a"}},
		{name: "never idle", shards: fleet(busy, busy), after: idleWait, want: step{Waiting: "a", Emptying: "a"}},
		{name: "silent may still be working", shards: fleet(silent, silent), after: time.Hour},
		{name: "a dead one is no test of a template", shards: fleet(down, busy), want: step{Waiting: "b"}},
		{name: "a dead one gets a proven template", shards: fleet(done, busy, down), want: step{Roll: "c"}},
		{name: "all dead", shards: fleet(down, down), want: step{Roll: "a"}},
	})
}

func holding(objects int, s shard) shard {
	s.Objects = objects
	return s
}

func TestEmptiestShardTriesATemplateFirst(t *testing.T) {
	unanswered := shard{Alive: true, AwaitsAnswer: true}
	check(t, []example{
		{name: "an empty one", shards: fleet(holding(9, idle), idle), want: step{Roll: "b"}},
		{name: "the lightest", shards: fleet(holding(9, idle), holding(2, idle), holding(5, idle)), want: step{Roll: "b"}},
		{name: "it has yet to answer", shards: fleet(holding(9, idle), holding(2, unanswered))},
		{name: "it is busy", shards: fleet(holding(9, idle), holding(2, busy), holding(5, idle)), want: step{Roll: "c"}},
	})
}

func TestEmptyShardDoesNotShortenTheTrialOfTheFirstThatDownloads(t *testing.T) {
	check(t, []example{
		{name: "too soon", shards: fleet(done, holding(1, onTrial(29*time.Second)))},
		{name: "in full", shards: fleet(done, holding(1, onTrial(30*time.Second))), want: step{Passed: []string{"b"}}},
		{name: "the second", shards: fleet(holding(1, done), holding(1, onTrial(10*time.Second))), want: step{Passed: []string{"b"}}},
	})
}

func TestShardThatGetsItsFirstObjectsAfterItsTrialHoldsUpTheNextRoll(t *testing.T) {
	next := holding(5, idle)
	roll := step{Roll: "b"}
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
			want: step{Halted: "a", Why: "its new pod is still waiting for its downloads"},
		},
		{name: "no shard is left to roll", shards: fleet(fetching, done), after: time.Hour},
	})
}

func TestShardThatHadObjectsThroughoutItsTrialIsNotWaitedForAgain(t *testing.T) {
	var m rollout.Memory
	nextStep(&m, epoch, fleet(holding(1, onTrial(time.Second)), idle))
	end := epoch.Add(30 * time.Second)
	nextStep(&m, end, fleet(holding(1, onTrial(31*time.Second)), idle))
	if got := nextStep(&m, end, fleet(holding(1, done), idle)); got.Roll != "b" {
		t.Errorf("got %+v, want b to roll", got)
	}
}

func TestEmptyShardStaysEmptyWhileAnotherTriesItsTemplateWithObjects(t *testing.T) {
	type pair struct{ empty, loaded *shards.Shard }
	startTrial := func(p pair) {
		p.loaded.Current = true
		p.loaded.State = shards.Pending
		p.loaded.Deployment.Annotations = map[string]string{shards.TrialAnnotation: ""}
	}
	for _, tc := range []struct {
		name   string
		change func(pair)
		want   shards.Rollout
	}{
		{"it is closed before the roll", func(pair) {}, shards.Rollout{Reserved: []string{"a"}}},
		{"the roll follows", func(p pair) { p.empty.State = shards.Pending }, shards.Rollout{Reserved: []string{"a"}, Roll: "b"}},
		{"a pause holds the roll back", func(p pair) { p.empty.Pool.Allowed &^= shards.Roll }, shards.Rollout{}},
		{"during the trial", startTrial, shards.Rollout{Reserved: []string{"a"}}},
		{"it has downloaded before", func(p pair) { p.empty.Downloads.Worked = true }, shards.Rollout{Roll: "b"}},
		{"no other shard is left", func(p pair) {
			startTrial(p)
			p.loaded.State = shards.Failed
		}, shards.Rollout{}},
	} {
		t.Run(tc.name, func(t *testing.T) {
			p := pair{empty: liveShard("a", done), loaded: liveShard("b", holding(3, idle))}
			in := input(epoch, p.empty, p.loaded)
			tc.change(p)
			got, _ := advance(new(rollout.Memory), in)
			if diff := cmp.Diff(tc.want, shards.Rollout{Reserved: got.Reserved, Roll: got.Roll}); diff != "" {
				t.Errorf("(-want +got):\n%s", diff)
			}
		})
	}
}

func liveShard(key string, s shard) *shards.Shard {
	s.Key = key
	sh := s.record()
	sh.State = shards.Live
	return sh
}

func TestShardThatWasEmptiedForItsRollKeepsItsTurn(t *testing.T) {
	var m rollout.Memory
	nextStep(&m, epoch, fleet(holding(2, busy), holding(3, busy)))
	for _, described := range [][]shard{fleet(holding(2, busy), holding(1, busy)), fleet(idle, holding(5, busy))} {
		got := nextStep(&m, epoch.Add(idleWait), described)
		if got.Emptying != "a" || got.Roll+got.Waiting != "a" {
			t.Errorf("got %+v", got)
		}
	}
}

func TestNewPodMustKeepItsLeaseBeforeTheNextRolls(t *testing.T) {
	passed := step{Passed: []string{"a"}}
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
	fetching.Fetching = true
	faulty.Blamed = true
	check(t, []example{
		{name: "still in time", shards: fleet(idle, failed), after: 119 * time.Second},
		{
			name: "no Lease", shards: fleet(idle, failed), after: 2 * time.Minute,
			want: step{Halted: "b", Why: "its new pod has not taken and kept its Lease within 2m0s"},
		},
		{
			name: "no charts yet", shards: fleet(idle, fetching), after: 2 * time.Minute,
			want: step{Halted: "b", Why: "its new pod is still waiting for its downloads"},
		},
		{name: "a fault", shards: fleet(idle, faulty), want: step{Halted: "b", Why: "it cannot fetch charts from " + address}},
		{name: "the broken shard tries the correction", shards: fleet(idle, shard{OnTrial: true, Down: true}), want: step{Roll: "b"}},
	})
}

func TestEmptiedShardStaysClosedUntilItHasRolled(t *testing.T) {
	var m rollout.Memory
	nextStep(&m, epoch, fleet(busy, done))
	got := nextStep(&m, epoch.Add(idleWait), fleet(idle, done))
	if diff := cmp.Diff(step{Roll: "a", Emptying: "a"}, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestEachShardGetsTheWholeWait(t *testing.T) {
	var m rollout.Memory
	nextStep(&m, epoch, fleet(busy, busy))
	got := nextStep(&m, epoch.Add(idleWait), fleet(done, busy))
	if diff := cmp.Diff(step{Waiting: "b"}, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

// Package inventory tests that a pause, a drain and a missing template each take the permission away.
func TestNoShardRollsOnAZeroInputOrWithoutPermission(t *testing.T) {
	for name, change := range map[string]func(*shards.Pool){
		"due":              func(*shards.Pool) {},
		"zero pool":        func(p *shards.Pool) { *p = shards.Pool{} },
		"zero permissions": func(p *shards.Pool) { p.Permissions = shards.Permissions{} },
		"no shards":        func(p *shards.Pool) { p.Shards = nil },
		"zero ownership":   func(p *shards.Pool) { p.Shards[0].Ownership = 0 },
		"zero health":      func(p *shards.Pool) { p.Shards[0].Health = shards.Health{} },
		"zero idleness":    func(p *shards.Pool) { p.Shards[0].Stop = shards.Stopping{} },
		"not allowed":      func(p *shards.Pool) { p.Allowed &^= shards.Roll },
		"not possible": func(p *shards.Pool) {
			p.Template = nil
			p.Possible &^= shards.Roll
			p.Allowed = p.Possible
		},
	} {
		in := input(epoch, liveShard("a", idle))
		change(in.Inventory.Pools[0])
		if got, _ := advance(new(rollout.Memory), in); (got.Roll != "") != (name == "due") || got.Emptying != "" {
			t.Errorf("%s: %+v", name, got)
		}
	}
}
