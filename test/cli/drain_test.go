package cli_test

import (
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"flux-sharder/test/fakeflux"
	"flux-sharder/test/fixture"
	"flux-sharder/test/lab"
)

// severalPlans is long enough for an operator to have acted, had it meant to.
const severalPlans = 3 * time.Second

func TestDrainedShardStaysEmptyUntilUndone(t *testing.T) {
	t.Parallel()
	l := lab.New(t, lab.ShortLeases(), lab.LeasesOnly())
	l.Fleet(4, 1)
	operator := sharded(l, 2)
	lab.ExpectMentions(t, run(t, l, 1, "drain", "shard7").Stderr, "there is no shard7")
	lab.ExpectMentions(t, run(t, l, 0, "drain", "shard1", "--undo").Stdout, "no drain to undo")

	lab.ExpectMentions(t, run(t, l, 0, "drain", "shard1").Stdout, "shard1 is empty")
	l.WaitKey(l.CreateRelease("late/app"), "shard0")
	l.Consistently(severalPlans, "shard1 is empty", func() bool { return l.Spread()["shard1"] == 0 })
	lab.ExpectMentions(t, run(t, l, 1, "drain", "shard0").Stderr, "no other shard")

	run(t, l, 0, "drain", "shard1", "--undo")
	l.Eventually("shard1 has releases again", func() bool { return l.Spread()["shard1"] > 0 })

	operator.Stop()
	run(t, l, 0, "drain", lab.ShardName(0))
	lab.ExpectEqual(t, "the spread after a drain with no operator", map[string]int{"shard1": 5}, l.Spread())
}

func TestDrainWaitsForARunningActionAndIsSafeToCutShort(t *testing.T) {
	t.Parallel()
	dir := install(t)
	l := lab.New(t)
	app := l.Fleet(2, 1)[0]
	operator := sharded(l, 2)
	l.WaitReady()
	operator.Stop()
	l.EditRelease(app, lab.Values(fakeflux.Values{Hold: true}))
	l.WaitHeld(app)
	key := l.Key(app)

	drain := start(t, l, dir, filepath.Join(dir, "flux-sharder"), "drain", "--all")
	waitOutput(l, drain, app+" waits for")
	l.Must(syscall.Kill(drain.PID(), syscall.SIGINT))
	lab.ExpectEqual(t, "the exit code after Ctrl-C", 1, drain.Wait())
	lab.ExpectMentions(t, drain.Log(), "interrupted", "drain --all --undo")
	// On a busy machine the time can be up before the drain has looked at the release.
	l.Eventually("a drain that times out names the action", func() bool {
		stderr := run(t, l, 4, "drain", "--all", "--timeout=5s").Stderr
		return strings.Contains(stderr, app) && strings.Contains(stderr, `"upgrade"`)
	})
	lab.ExpectEqual(t, "the running release's key", key, l.Key(app))

	l.LetGo(app)
	run(t, l, 0, "drain", "--all")
	lab.ExpectEqual(t, "the spread", map[string]int{"": 2}, l.Spread())
	var services corev1.ServiceList
	l.Must(l.Client.List(t.Context(), &services, client.InNamespace(l.Namespace)))
	lab.ExpectEqual(t, "shards and Services left", 0, len(l.Shards())+len(services.Items))
	lab.ExpectEqual(t, "a Lease is left", false, l.Lease(key) != nil)
	l.AssertNoHarm()
}

func TestDrainOfAllNamesPinsAndHoldsTheOperatorUntilUndone(t *testing.T) {
	t.Parallel()
	l := lab.New(t, lab.LeasesOnly())
	l.Fleet(2, 1)
	declareKey(t, l, l.CreateRelease("git/app"), "shard1", "kustomize-controller")
	sharded(l, 2)

	lab.ExpectMentions(t, run(t, l, 3, "drain", "--all").Stderr, "git/app", "shard1", "kustomize-controller")
	lab.ExpectEqual(t, "the spread", map[string]int{"": 2, "shard1": 1}, l.Spread())
	declareKey(t, l, "git/app", "", "kustomize-controller")
	lab.ExpectMentions(t, run(t, l, 0, "drain", "--all").Stdout, "the operator shards nothing until")
	l.Consistently(severalPlans, "there is no shard", func() bool { return len(l.Shards()) == 0 })
	lab.ExpectEqual(t, "drained", true, decode[status](t, l, 0, "status").Drained)

	run(t, l, 0, "drain", "--all", "--undo")
	l.WaitShards(2)
	l.WaitPlaced()
}

func TestUninstallMovesNothingWhileAPinWouldStopIt(t *testing.T) {
	t.Parallel()
	l := lab.New(t, lab.LeasesOnly())
	l.Fleet(2, 1)
	declareKey(t, l, l.CreateRelease("git/app"), "shard1", "argocd-controller")
	sharded(l, 2)
	keys := l.Keys()

	lab.ExpectMentions(t, run(t, l, 3, "drain", "--all", "--uninstall").Stderr, "git/app", "argocd-controller", "nothing was changed")
	lab.ExpectEqual(t, "keys", keys, l.Keys())
	lab.ExpectEqual(t, "the mark", "", record(t, l).Data["drained"])
	run(t, l, 2, "drain", "shard1", "--uninstall")
	run(t, l, 2, "drain", "--all", "--undo", "--uninstall")
}

func record(t *testing.T, l *lab.Lab) *corev1.ConfigMap {
	t.Helper()
	cm := &corev1.ConfigMap{}
	l.Must(l.Client.Get(t.Context(), client.ObjectKey{Namespace: l.Namespace, Name: "flux-sharder"}, cm))
	return cm
}

func TestUninstallStaysCalledOffWhileItIsRetried(t *testing.T) {
	t.Parallel()
	l := lab.New(t, lab.LeasesOnly())
	l.Fleet(2, 1)
	sharded(l, 1, "--enable-leader-election")
	hook := func(code int) string { return run(t, l, code, "drain", "--all", "--uninstall").Stderr }
	undo := func() string { return run(t, l, 0, "drain", "--all", "--undo").Stdout }
	lastTried := func(ago time.Duration) string {
		at := time.Now().Add(-ago).UTC().Format(time.RFC3339)
		l.Must(l.Client.Patch(t.Context(), record(t, l), client.RawPatch(types.MergePatchType, []byte(`{"data":{"uninstall":"`+at+`"}}`))))
		return at
	}

	hook(0)
	lab.ExpectMentions(t, undo(), "called off")
	before := lastTried(20 * time.Minute)
	lab.ExpectMentions(t, hook(3), "called off", "run flux-sharder drain --all first")
	if data := record(t, l).Data; data["drained"] != "" || data["uninstall"] <= before {
		t.Errorf("a refused retry must renew the time %s and begin no drain: %v", before, data)
	}

	run(t, l, 0, "drain", "--all")
	hook(0)

	undo()
	lastTried(31 * time.Minute)
	hook(0)
}

func TestUndoWaitsForTheOperatorThatLeads(t *testing.T) {
	t.Parallel()
	l := lab.New(t, lab.LeasesOnly())
	operator := sharded(l, 1, "--enable-leader-election")
	run(t, l, 0, "drain", "--all")
	lab.ExpectMentions(t, run(t, l, 0, "drain", "--all", "--undo").Stdout, "the operator has taken up its work")
	if memory := record(t, l).Data["memory"]; strings.Contains(memory, "drained") {
		t.Errorf("the undo returned before the operator's answer: %s", memory)
	}

	run(t, l, 0, "drain", "--all")
	operator.Kill()
	lab.ExpectMentions(t, run(t, l, 4, "drain", "--all", "--undo", "--timeout=5s").Stderr, "has not answered yet")
}

func TestUndoSaysSoIfNoOperatorLeads(t *testing.T) {
	t.Parallel()
	l := lab.New(t, lab.LeasesOnly())
	operator := sharded(l, 1, "--enable-leader-election")
	run(t, l, 0, "drain", "--all")
	operator.Stop()
	lab.ExpectMentions(t, run(t, l, 0, "drain", "--all", "--undo").Stdout, "no operator has answered")
}

func TestDrainCleansUpAfterTheMainControllerIsGone(t *testing.T) {
	t.Parallel()
	l := lab.New(t, lab.LeasesOnly())
	l.CreateRelease("tenant/app")
	declareKey(t, l, l.CreateRelease("git/app"), "shard1", "kustomize-controller")
	sharded(l, 2).Stop()
	l.Delete(l.Deployment(l.MainName))

	lab.ExpectMentions(t, run(t, l, 0, "drain", "--all", "--uninstall").Stdout, "there is no main controller")
	lab.ExpectEqual(t, "keys", map[string]string{"tenant/app": "", "git/app": "shard1"}, l.Keys())
	var services corev1.ServiceList
	l.Must(l.Client.List(t.Context(), &services, client.InNamespace(l.Namespace)))
	lab.ExpectEqual(t, "shards and Services left", 0, len(l.Shards())+len(services.Items))
	lab.ExpectEqual(t, "a Lease is left", false, l.Lease("shard0") != nil)
}

func TestShardsStopAtOnceWhenAllOfFluxIsDeleted(t *testing.T) {
	t.Parallel()
	l := lab.New(t, lab.Standard())
	sibling := fixture.Standard(l.Namespace)
	sibling.Name, sibling.Labels = "source-controller", map[string]string{"app.kubernetes.io/part-of": "flux"}
	sibling.Spec.Replicas, sibling.Spec.Template.Spec.Containers = new(int32(0)), []corev1.Container{{Name: "manager", Image: "source-controller"}}
	l.Create(sibling)
	app := l.CreateRelease("tenant/app")
	sharded(l, 1)
	l.WaitReady()
	// A shard that is waited for would never stop.
	l.EditRelease(app, lab.Values(fakeflux.Values{Hold: true}))
	l.WaitHeld(app)

	l.Delete(sibling)
	l.Delete(l.Deployment(l.MainName))
	l.Eventually("the busy shard is stopped", func() bool { return *l.Shards()["shard0"].Spec.Replicas == 0 })
}

func TestDrainPrintsASelectorThatCoversAdoptedKeys(t *testing.T) {
	t.Parallel()
	l := lab.New(t, lab.LeasesOnly())
	l.Fleet(2, 1, lab.Key("tenants"))
	operator := sharded(l, 2, "--adopt-keys=tenants,spare")
	l.CreateRelease("other/app", lab.Key("theirs"))
	operator.Stop()

	_, rest, _ := strings.Cut(run(t, l, 0, "drain", "--all").Stderr, "--watch-label-selector=")
	text, _, _ := strings.Cut(rest, "\n")
	selector, err := labels.Parse(text)
	l.Must(err)
	for key, want := range map[string]bool{"tenants": true, "spare": true, "theirs": false} {
		lab.ExpectEqual(t, text+" selects "+key, want, selector.Matches(labels.Set{fixture.KeyLabel: key}))
	}
	lab.ExpectEqual(t, text+" selects a release with no key", true, selector.Matches(labels.Set{}))
}

func TestDrainInTheWrongNamespaceIsRefusedAndLeavesNothing(t *testing.T) {
	t.Parallel()
	l := lab.New(t, lab.LeasesOnly())
	l.CreateRelease("tenant/app", lab.Key("shard0"))
	lab.ExpectMentions(t, run(t, l, 3, "drain", "--all", "-n", "tenant").Stderr, "--flux-namespace")
	lab.ExpectEqual(t, "a ConfigMap is left", false, hasRecord(t, l, "tenant"))
}

func TestDrainIsRefusedWhileTheMainControllerHasNoReplicas(t *testing.T) {
	t.Parallel()
	l := lab.New(t, lab.LeasesOnly())
	l.Fleet(2, 1)
	sharded(l, 2).Stop()
	keys := l.Keys()
	l.EditDeployment(l.MainName, func(d *appsv1.Deployment) { d.Spec.Replicas = new(int32(0)) })

	lab.ExpectMentions(t, run(t, l, 3, "drain", "--all").Stderr, "has no replicas", "none was drained")
	lab.ExpectEqual(t, "keys", keys, l.Keys())
	lab.ExpectEqual(t, "shards", 2, len(l.Shards()))
}

func TestPauseHoldsAPinBackButLabelsNewReleases(t *testing.T) {
	t.Parallel()
	l := lab.New(t)
	app := l.Fleet(2, 1)[0]
	l.WaitReady()
	operator := sharded(l, 2)
	paused := func(want float64) {
		l.Eventually("the metric shows it", func() bool { return operator.Metrics()["flux_sharder_paused"] == want })
	}
	run(t, l, 0, "pause")
	paused(1)
	lab.ExpectMentions(t, run(t, l, 0, "status").Stdout, "PAUSED")
	lab.ExpectMentions(t, run(t, l, 1, "drain", "--all").Stderr, "resume")

	from := l.Key(app)
	to := map[string]string{"shard0": "shard1", "shard1": "shard0"}[from]
	pinNamespace(t, l, "tenant-0", to)
	l.WaitPlaced(l.CreateRelease("late/app"))
	l.Consistently(severalPlans, "the pinned release stays", func() bool { return l.Key(app) == from })
	lab.ExpectMentions(t, run(t, l, 0, "explain", app).Stdout, to+" (pin)", "flux-sharder resume")

	run(t, l, 0, "resume")
	paused(0)
	l.WaitKey(app, to)
	lab.ExpectMentions(t, run(t, l, 0, "resume").Stdout, "not paused")
}

func TestDrainOfAllNamesTheReleasesThatItLeavesToOthers(t *testing.T) {
	t.Parallel()
	l := lab.New(t, lab.LeasesOnly())
	l.CreateRelease("tenant/app")
	sharded(l, 1)
	theirs := l.CreateRelease("other/app", lab.Key("blue"))
	lab.ExpectMentions(t, run(t, l, 0, "drain", "--all").Stderr, `key "blue", which is not ours`)
	lab.ExpectEqual(t, "keys", map[string]string{"tenant/app": "", theirs: "blue"}, l.Keys())
}
