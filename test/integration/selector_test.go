package integration_test

import (
	"regexp"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"flux-sharder/test/fakeflux"
	"flux-sharder/test/fixture"
	"flux-sharder/test/lab"
)

func TestMainWithoutTheSelectorGetsAPatchThatWorks(t *testing.T) {
	t.Parallel()
	for name, options := range map[string][]lab.Option{"flux-aio": nil, "standard": {lab.Standard()}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			l := lab.New(t, append(options, lab.LeasesOnly(), lab.MainFlag("watch-label-selector", ""))...)
			l.Fleet(2, 1)
			problem := expectRefusal(t, l, l.Operator("--shards=2"), 1)[0]
			lab.ExpectMentions(t, problem.Msg, "--watch-label-selector")

			runPrintedPatch(t, l, problem.Fix)
			awaitSpread(t, l, map[string]int{"shard0": 1, "shard1": 1})
		})
	}
}

func TestSelectorIsJudgedByWhatItMatches(t *testing.T) {
	t.Parallel()
	l := lab.New(t, lab.LeasesOnly(), lab.MainFlag("watch-label-selector", fixture.KeyLabel+" notin (shard0,shard1)"))
	l.Fleet(6, 1)
	operator := l.Operator("--shards=2")
	awaitSpread(t, l, map[string]int{"shard0": 3, "shard1": 3})
	lab.ExpectEqual(t, "logged errors", nil, loggedErrors(operator))
	operator.Stop()
	keys, shards := l.Keys(), shardVersions(l)

	operator = l.Operator("--shards=3")
	l.Eventually("the overlap is logged", func() bool { return len(loggedErrors(operator)) > 0 })
	problem := loggedErrors(operator)[0]
	lab.ExpectMentions(t, problem.Msg, "--watch-label-selector", "shard2")
	expectKeys(t, l, pastReturnHold, keys)
	lab.ExpectEqual(t, "shards", shards, shardVersions(l))

	runPrintedPatch(t, l, problem.Fix)
	awaitSpread(t, l, map[string]int{"shard0": 2, "shard1": 2, "shard2": 2})
}

func TestLostSelectorTakesOurKeysOffByHandoverAndRollsNothing(t *testing.T) {
	t.Parallel()
	l := lab.New(t, lab.ShortLeases(), lab.LeasesOnly())
	busy := l.Fleet(2, 2)[0]
	operator := l.Operator("--shards=2")
	awaitSpread(t, l, map[string]int{"shard0": 2, "shard1": 2})
	home, shards := l.Key(busy), shardVersions(l)
	const marker = "Running 'upgrade' action with timeout of 5m0s"
	// A shard that said it was idle would make the marker a stale one.
	l.Kubelet.Pretend(fixture.ShardPrefix+home, fakeflux.Work{Active: 1, Since: time.Now().Add(-time.Minute)})
	l.SetStatus(busy, lab.Condition("Reconciling", metav1.ConditionTrue, "Progressing", marker),
		lab.Condition("Ready", metav1.ConditionUnknown, "Progressing", marker))

	// A reinstall may bring a new version too, which would otherwise roll the shards.
	l.EditDeployment(l.MainName, func(d *appsv1.Deployment) {
		fixture.SetFlag(d, "watch-label-selector", "")
		fixture.HelmContainer(d).Image = "ghcr.io/fluxcd/helm-controller:v1.6.6"
	})
	lab.ExpectEqual(t, "event type", corev1.EventTypeWarning, l.WaitEvent(l.Namespace+"/"+l.MainName, "SelectorOverlap").Type)
	l.CreateRelease("tenant-1/new")
	awaitSpread(t, l, map[string]int{"": 4, home: 1})
	expectKeys(t, l, severalPlans, l.Keys())

	l.SetStatus(busy, lab.NoCondition("Reconciling"), lab.Condition("Ready", metav1.ConditionTrue, "UpgradeSucceeded", "done"))
	l.Kubelet.Pretend(fixture.ShardPrefix+home, fakeflux.Work{})
	l.WaitKey(busy, "")
	lab.ExpectEqual(t, "shards", shards, shardVersions(l))
	problems := loggedErrors(operator)
	if len(problems) != 1 {
		t.Fatalf("want one logged error, got %v", problems)
	}

	runPrintedPatch(t, l, problems[0].Fix)
	l.WaitPlaced()
}

func TestMainThatLosesItsSelectorDuringAnUpgradeStartsOnlyAfterIt(t *testing.T) {
	t.Parallel()
	l := lab.New(t, lab.ShortLeases(), lab.Standard())
	l.StartShards(1)
	app := l.CreateRelease("tenant/app", lab.Key("shard0"))
	l.WaitReady(app)
	l.EditRelease(app, lab.Values(fakeflux.Values{Hold: true}))
	l.WaitHeld(app)

	// A simulated pod would start faster than any real one.
	l.Kubelet.Inject(l.MainName, fakeflux.Fault{StartDelay: time.Hour})
	l.EditDeployment(l.MainName, func(d *appsv1.Deployment) { fixture.SetFlag(d, "watch-label-selector", "") })
	l.WaitEvent(l.Namespace+"/"+l.MainName, "MainHeld")
	l.Kubelet.Heal(l.MainName)
	l.WaitMain()
	expectKeys(t, l, deadAfter, map[string]string{app: "shard0"})

	l.LetGo(app)
	l.WaitKey(app, "")
	l.ExpectUpgradeOn(app, l.MainName)
	l.AssertNoHarm()
}

func TestShard1OfASecondFluxKeepsItsReleases(t *testing.T) {
	t.Parallel()
	l := lab.New(t, lab.MainFlag("watch-label-selector", "flux=first,!"+fixture.KeyLabel))
	l.Tenant("second-flux", nil)
	second := fixture.Standard("second-flux")
	fixture.DefaultLeases(second)
	fixture.SetFlag(second, "watch-label-selector", "flux=second,"+fixture.KeyLabel+"=shard1")
	l.Create(second)
	theirs := l.CreateRelease("theirs/app", lab.Label("flux", "second"), lab.Key("shard1"))
	ours := l.CreateRelease("ours/app", lab.Label("flux", "first"))
	operator := l.StartShards(2, "--pin=ours=shard1")
	l.WaitKey(ours, "shard1")
	l.WaitReady()
	l.ExpectUpgradeOn(ours, lab.ShardName(1))

	// Two controllers would both enter an action that is held.
	l.EditRelease(theirs, lab.Values(fakeflux.Values{Hold: true}))
	l.WaitHeld(theirs)
	operator.Stop()
	l.Operator("--shards=1")
	l.Eventually("our shard1 is deleted", func() bool { return l.Shards()["shard1"] == nil })
	l.LetGo(theirs)
	l.WaitReady()
	lab.ExpectEqual(t, "keys", map[string]string{ours: "shard0", theirs: "shard1"}, l.Keys())
	lab.ExpectEqual(t, "the controller of their release", second.Name, l.LastController(theirs))
	l.AssertNoHarm()
}

var printedPatch = regexp.MustCompile(`^kubectl -n (\S+) patch deployment (\S+) --type=json -p '([^']+)'$`)

// runPrintedPatch does what the kubectl command would.
func runPrintedPatch(t *testing.T, l *lab.Lab, command string) {
	t.Helper()
	words := printedPatch.FindStringSubmatch(command)
	if words == nil {
		t.Fatalf("the fix is not a kubectl patch command: %q", command)
	}
	main := &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Namespace: words[1], Name: words[2]}}
	l.Must(l.Client.Patch(t.Context(), main, client.RawPatch(types.JSONPatchType, []byte(words[3]))))
}
