package stopping_test

import (
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"

	"flux-sharder/internal/clone"
	"flux-sharder/internal/fleet/idle"
	"flux-sharder/internal/fleet/inventory"
	"flux-sharder/internal/fleet/shardstate"
	"flux-sharder/internal/fleet/survey"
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
	unclear = survey.Activity{Unclear: 1}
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
func input(a survey.Activity, answer *handover.Answer) (idle.Input, *shardstate.Shard) {
	sh := &shardstate.Shard{Role: shardstate.Open, Shard: &inventory.Shard{Key: key, Ownership: inventory.Owned, Deployment: &appsv1.Deployment{}, Current: true, Workers: 4}}
	in := idle.Input{
		Inventory: &inventory.Inventory{Settings: &inventory.Settings{}, Mode: inventory.Normal, Template: template}, Survey: &survey.Survey{Activity: map[string]*survey.Activity{key: &a}},
		States: &shardstate.States{Shards: []*shardstate.Shard{sh}, View: handover.View{Lease: lease}}, Unproven: map[string]bool{}, Awaited: map[string]bool{},
	}
	if answer != nil {
		in.States.View.Answers = map[string]handover.Answer{key: *answer}
	}
	if answer == refused {
		in.Unasked = map[string]string{key: answer.Refusal}
	}
	return in, sh
}

// overdueAfter looks every ten seconds from a moment on.
func overdueAfter(t *testing.T, j *idle.Judge, from time.Time, in idle.Input) (after time.Duration) {
	t.Helper()
	for ; after < never; after += 10 * time.Second {
		if r := j.Check(from.Add(after), in); r.Overdue[key] {
			if !r.Idle[key] {
				t.Error("an overdue shard is not idle")
			}
			break
		}
	}
	return after
}

func TestSurveyThatWasNeverTakenShowsNoShardIdleOrOverdue(t *testing.T) {
	in, sh := input(survey.Activity{}, says(0, 0))
	in.Survey, sh.Current = &survey.Survey{}, false
	if j := new(idle.Judge); overdueAfter(t, j, epoch, in) != never || j.Check(epoch.Add(never), in).Idle[key] {
		t.Error("a zero survey allows a roll or a stop")
	}
}

func TestShardIsIdleWhenItSaysSoOrCannotAndNothingIsUnclear(t *testing.T) {
	for name, tc := range map[string]struct {
		shows  survey.Activity
		answer *handover.Answer
		want   bool
	}{
		"says so":                  {unclear, says(0, 0), true},
		"says so, shows an action": {survey.Activity{Active: 1}, says(0, 0), false},
		"has a worker":             {answer: says(1, time.Second)},
		"has yet to answer":        {answer: &handover.Answer{}},
		"cannot be asked":          {answer: refused, want: true},
		"cannot be asked, unclear": {unclear, refused, false},
		"has no process":           {want: true},
		"has no process, unclear":  {shows: unclear},
	} {
		in, _ := input(tc.shows, tc.answer)
		if r := new(idle.Judge).Check(epoch, in); r.Idle[key] != tc.want || r.Unheard[key] != (name == "has yet to answer") {
			t.Errorf("%s: %+v", name, r)
		}
	}
}

func TestShardThatMustGoIsOverdueAfterABoundedWaitUnlessAnActionRuns(t *testing.T) {
	for name, tc := range map[string]struct {
		shows  survey.Activity
		answer *handover.Answer
		want   time.Duration
	}{
		"no answer":               {unclear, refused, time.Minute},
		"reconciles come and go":  {unclear, lettingGo, 10 * lease},
		"it says that it is idle": {unclear, says(0, 0), time.Minute},
		"an action shows":         {survey.Activity{Active: 1}, refused, never},
		"a long reconcile runs":   {unclear, says(1, never), never},
		"an answer is due":        {unclear, &handover.Answer{}, never},
		"one reading failed":      {unclear, &handover.Answer{Refusal: "timed out"}, never},
	} {
		for _, why := range []string{"outdated", "leaving", "stays"} {
			in, sh := input(tc.shows, tc.answer)
			want := tc.want
			switch in.Unproven[key] = why != "outdated"; why {
			case "outdated":
				sh.Current = false
			case "leaving":
				sh.Role = shardstate.Leaving
			default:
				want = never
			}
			if got := overdueAfter(t, new(idle.Judge), epoch, in); got != want {
				t.Errorf("%s, %s: overdue after %s, want %s", name, why, got, want)
			}
		}
	}
}

func TestUninstallThatMayBeRunningIsWaitedForOnlyWhereNoHookDoes(t *testing.T) {
	for hook, want := range map[bool]time.Duration{true: time.Minute, false: 10 * lease} {
		in, sh := input(survey.Activity{Busy: 1, Unclear: 1}, refused)
		sh.Current = false
		sh.Controller = &clone.Controller{WaitsForWorkers: hook}
		if got := overdueAfter(t, new(idle.Judge), epoch, in); got != want {
			t.Errorf("with a hook = %v: overdue after %s, want %s", hook, got, want)
		}
	}
}

func TestWaitForARollRunsNeitherInAPauseNorInAnothersTrial(t *testing.T) {
	for _, cause := range []string{"pause", "trial"} {
		var j idle.Judge
		in, sh := input(unclear, refused)
		_, other := input(unclear, nil)
		if sh.Current, other.Key, in.Inventory.Paused = false, "shard1", cause == "pause"; cause == "trial" {
			other.Deployment.Annotations = map[string]string{inventory.TrialAnnotation: ""}
		}
		in.States.Shards = append(in.States.Shards, other)
		during := overdueAfter(t, &j, epoch, in)
		in.Inventory.Paused, other.Deployment.Annotations = false, nil
		if after := overdueAfter(t, &j, epoch.Add(never), in); during != never || after != time.Minute {
			t.Errorf("overdue %s into the %s, and %s after it", during, cause, after)
		}
	}
}

func TestWaitBeginsAnewAfterAStop(t *testing.T) {
	var j idle.Judge
	in, sh := input(unclear, refused)
	sh.Role, in.Unproven[key] = shardstate.Leaving, true
	overdueAfter(t, &j, epoch, in)
	sh.Deployment.Spec.Replicas, sh.Deployment.Annotations = new(int32(0)), map[string]string{inventory.ParkedAnnotation: "true"}
	j.Check(epoch.Add(2*time.Minute), in)
	sh.Deployment = &appsv1.Deployment{}
	if got := overdueAfter(t, &j, epoch.Add(3*time.Minute), in); got != time.Minute {
		t.Errorf("overdue %s after its start", got)
	}
}

func TestShardIsNotOverdueWhileAMoveWaitsForItsDestination(t *testing.T) {
	var j idle.Judge
	in, sh := input(unclear, refused)
	sh.Role = shardstate.Leaving
	in.Unproven[key] = true
	in.Barred = map[string]bool{key: true}
	if got := overdueAfter(t, &j, epoch, in); got != never {
		t.Errorf("it is overdue after %s", got)
	}
}

func TestShardIsNotOverdueWhileObjectsStillLeaveIt(t *testing.T) {
	var j idle.Judge
	in, sh := input(survey.Activity{Objects: 100, Unclear: 1}, refused)
	sh.Role = shardstate.Leaving
	in.Unproven[key] = true
	for after := time.Duration(0); after < 10*time.Minute; after += lease {
		in.Survey.Activity[key].Objects--
		if j.Check(epoch.Add(after), in).Overdue[key] {
			t.Fatalf("it is overdue after %s", after)
		}
	}
}

func TestOnlyAnAnswerThatIsNeededIsWantedSoon(t *testing.T) {
	for name, change := range map[string]func(idle.Input, *shardstate.Shard){
		"none needed":    func(idle.Input, *shardstate.Shard) {},
		"a move":         func(in idle.Input, _ *shardstate.Shard) { in.Unproven[key] = true },
		"a return":       func(in idle.Input, _ *shardstate.Shard) { in.Awaited[key] = true },
		"a roll":         func(_ idle.Input, sh *shardstate.Shard) { sh.Current = false },
		"parking":        func(in idle.Input, _ *shardstate.Shard) { in.Inventory.Mode = inventory.Parked },
		"all seem held":  func(in idle.Input, _ *shardstate.Shard) { in.Survey.Activity[key].Busy = 4 },
		"all said to be": func(in idle.Input, _ *shardstate.Shard) { in.States.View.Answers[key] = *says(4, time.Second) },
	} {
		in, sh := input(unclear, says(3, time.Second))
		change(in, sh)
		in.Unproven[""] = name == "a move"
		if ask := new(idle.Judge).Check(epoch, in).Ask; ask[key] != (name != "none needed") || ask[""] != (name == "a move") {
			t.Errorf("%s: %v", name, ask)
		}
	}
}
