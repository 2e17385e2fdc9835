package stopping_test

import (
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"

	"flux-sharder/internal/clone"
	"flux-sharder/internal/fleet/inventory"
	"flux-sharder/internal/fleet/shards"
	"flux-sharder/internal/fleet/stopping"
	"flux-sharder/internal/handover"
	"flux-sharder/internal/kinds/helm"
	"flux-sharder/internal/object"
	"flux-sharder/test/fixture"
)

const (
	key   = "shard0"
	never = time.Hour
	// lease makes the wait for a shard a minute.
	lease = 30 * time.Second
)

var (
	epoch = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

	refused = &handover.Answer{Refusal: "refused"}
	unclear = shards.Activity{Unclear: 1}
)

func says(active int, oldest time.Duration) *handover.Answer {
	return &handover.Answer{Fresh: true, Workers: object.Workers{Active: active, Oldest: oldest}}
}

// lettingGo is the answer of a shard that is never idle, and whose reconciles all end.
var lettingGo = &handover.Answer{Fresh: true, Quiet: epoch.Add(2 * never), Workers: object.Workers{Active: 1}}

// template is that of a standard install.
var template = func() *clone.Template {
	main, _ := helm.Kind.FindMain([]appsv1.Deployment{*fixture.Standard("flux-system")}, "flux-system", "")
	template, _ := clone.Clone(main, clone.Surroundings{}, clone.Options{})
	return template
}()

// input has one shard that is up to date and stays. A nil answer is a shard with no process.
func input(a shards.Activity, answer *handover.Answer) (*inventory.Inventory, *shards.Shard) {
	pool := &shards.Pool{Template: template, Permissions: shards.Permissions{Possible: shards.Everything, Allowed: shards.Everything}}
	sh := &shards.Shard{
		Key:      key,
		Pool:     pool,
		Workload: shards.Workload{Ownership: shards.Owned, Deployment: &appsv1.Deployment{}, Current: true, Concurrent: 4},
		Answer:   answer,
		Activity: a,
		Status:   shards.Status{State: shards.Live},
	}
	if answer == refused {
		sh.MetricsUnreachable = answer.Refusal
	}
	pool.Shards = []*shards.Shard{sh}
	main := &clone.Main{}
	main.Timing.Duration = lease
	return &inventory.Inventory{Settings: &inventory.Settings{}, Main: main, Pools: []*shards.Pool{pool}, Shards: pool.Shards}, sh
}

// check takes one look, with a record that is as new as in a decision.
func check(m *stopping.Memory, now time.Time, inv *inventory.Inventory) shards.Stopping {
	sh := inv.Shard(key)
	sh.Stop = shards.Stopping{}
	m.Check(now, inv, nil)
	return sh.Stop
}

// overdueAfter looks every ten seconds from a moment on.
func overdueAfter(t *testing.T, m *stopping.Memory, from time.Time, in *inventory.Inventory) (after time.Duration) {
	t.Helper()
	for ; after < never; after += 10 * time.Second {
		if r := check(m, from.Add(after), in); r.Overdue {
			if !r.Idle {
				t.Error("an overdue shard is not idle")
			}
			break
		}
	}
	return after
}

func TestShardThatWasNeverCheckedIsNeitherIdleNorOverdue(t *testing.T) {
	if _, sh := input(shards.Activity{}, says(0, 0)); sh.Stop.Idle || sh.Stop.Overdue {
		t.Error("a new record allows a roll or a stop")
	}
}

func TestShardIsIdleWhenItSaysSoOrCannotAndNothingIsUnclear(t *testing.T) {
	for name, tc := range map[string]struct {
		shows  shards.Activity
		answer *handover.Answer
		want   bool
	}{
		"says so":                  {unclear, says(0, 0), true},
		"says so, shows an action": {shards.Activity{Active: 1}, says(0, 0), false},
		"has a worker":             {answer: says(1, time.Second)},
		"has yet to answer":        {answer: &handover.Answer{}},
		"cannot be asked":          {answer: refused, want: true},
		"cannot be asked, unclear": {unclear, refused, false},
		"has no process":           {want: true},
		"has no process, unclear":  {shows: unclear},
	} {
		in, _ := input(tc.shows, tc.answer)
		if r := check(new(stopping.Memory), epoch, in); r.Idle != tc.want || r.AwaitsAnswer != (name == "has yet to answer") {
			t.Errorf("%s: %+v", name, r)
		}
	}
}

func TestShardThatMustGoIsOverdueAfterABoundedWaitUnlessAnActionRuns(t *testing.T) {
	for name, tc := range map[string]struct {
		shows  shards.Activity
		answer *handover.Answer
		want   time.Duration
	}{
		"no answer":               {unclear, refused, time.Minute},
		"reconciles come and go":  {unclear, lettingGo, 10 * lease},
		"it says that it is idle": {unclear, says(0, 0), time.Minute},
		"an action shows":         {shards.Activity{Active: 1}, refused, never},
		"a long reconcile runs":   {unclear, says(1, never), never},
		"an answer is due":        {unclear, &handover.Answer{}, never},
		"one reading failed":      {unclear, &handover.Answer{Refusal: "timed out"}, never},
	} {
		for _, why := range []string{"outdated", "leaving", "stays"} {
			in, sh := input(tc.shows, tc.answer)
			want := tc.want
			sh.Departures.NeedProof = why != "outdated"
			switch why {
			case "outdated":
				sh.Current = false
			case "leaving":
				sh.State = shards.Draining
			default:
				want = never
			}
			if got := overdueAfter(t, new(stopping.Memory), epoch, in); got != want {
				t.Errorf("%s, %s: overdue after %s, want %s", name, why, got, want)
			}
		}
	}
}

func TestUninstallThatMayBeRunningIsWaitedForOnlyWhereNoHookDoes(t *testing.T) {
	for hook, want := range map[bool]time.Duration{true: time.Minute, false: 10 * lease} {
		in, sh := input(shards.Activity{Busy: 1, Unclear: 1}, refused)
		sh.Current = false
		sh.Controller = &clone.Controller{WaitsForWorkers: hook}
		if got := overdueAfter(t, new(stopping.Memory), epoch, in); got != want {
			t.Errorf("with a hook = %v: overdue after %s, want %s", hook, got, want)
		}
	}
}

func TestWaitForARollRunsNeitherInAPauseNorInAnothersTrial(t *testing.T) {
	for _, cause := range []string{"pause", "trial"} {
		var m stopping.Memory
		in, sh := input(unclear, refused)
		sh.Current = false
		_, other := input(unclear, nil)
		other.Key = "shard1"
		other.Pool = sh.Pool
		sh.Pool.Shards = append(sh.Pool.Shards, other)
		in.Shards = sh.Pool.Shards
		if cause == "trial" {
			other.Deployment.Annotations = map[string]string{shards.TrialAnnotation: ""}
		} else {
			sh.Pool.Allowed = shards.Admit | shards.Fence | shards.Start | shards.Create
		}
		during := overdueAfter(t, &m, epoch, in)
		sh.Pool.Allowed = shards.Everything
		other.Deployment.Annotations = nil
		if after := overdueAfter(t, &m, epoch.Add(never), in); during != never || after != time.Minute {
			t.Errorf("overdue %s into the %s, and %s after it", during, cause, after)
		}
	}
}

func TestWaitBeginsAnewAfterAStop(t *testing.T) {
	var m stopping.Memory
	in, sh := input(unclear, refused)
	sh.State = shards.Draining
	sh.Departures.NeedProof = true
	overdueAfter(t, &m, epoch, in)
	sh.Deployment.Spec.Replicas, sh.Deployment.Annotations = new(int32(0)), map[string]string{shards.ParkedAnnotation: "true"}
	check(&m, epoch.Add(2*time.Minute), in)
	sh.Deployment = &appsv1.Deployment{}
	if got := overdueAfter(t, &m, epoch.Add(3*time.Minute), in); got != time.Minute {
		t.Errorf("overdue %s after its start", got)
	}
}

func TestShardIsNotOverdueWhileAMoveWaitsForItsDestination(t *testing.T) {
	var m stopping.Memory
	in, sh := input(unclear, refused)
	sh.State = shards.Draining
	sh.Departures.NeedProof = true
	sh.Departures.HeldByDestination = true
	if got := overdueAfter(t, &m, epoch, in); got != never {
		t.Errorf("it is overdue after %s", got)
	}
}

func TestShardIsNotOverdueWhileObjectsStillLeaveIt(t *testing.T) {
	var m stopping.Memory
	in, sh := input(shards.Activity{Objects: 100, Unclear: 1}, refused)
	sh.State = shards.Draining
	sh.Departures.NeedProof = true
	for after := time.Duration(0); after < 10*time.Minute; after += lease {
		sh.Activity.Objects--
		if check(&m, epoch.Add(after), in).Overdue {
			t.Fatalf("it is overdue after %s", after)
		}
	}
}

func TestOnlyAnAnswerThatIsNeededIsWantedSoon(t *testing.T) {
	for name, change := range map[string]func(*shards.Shard){
		"none needed":    func(*shards.Shard) {},
		"a move":         func(sh *shards.Shard) { sh.Departures.NeedProof = true },
		"a return":       func(sh *shards.Shard) { sh.Departures.NeedAnswer = true },
		"a roll":         func(sh *shards.Shard) { sh.Current = false },
		"parking":        func(sh *shards.Shard) { sh.Pool.Parked = true },
		"all seem held":  func(sh *shards.Shard) { sh.Activity.Busy = 4 },
		"all said to be": func(sh *shards.Shard) { sh.Answer = says(4, time.Second) },
	} {
		in, sh := input(unclear, says(3, time.Second))
		change(sh)
		if wanted := new(stopping.Memory).Check(epoch, in, nil); wanted[key] != (name != "none needed") {
			t.Errorf("%s: %v", name, wanted)
		}
	}
}
