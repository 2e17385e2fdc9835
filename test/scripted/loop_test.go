package scripted

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"flux-sharder/internal/controller"
	"flux-sharder/internal/cozystack"
	"flux-sharder/internal/fleet/autoscale"
	"flux-sharder/internal/kinds/helm"
	"flux-sharder/internal/object"
	"flux-sharder/internal/snapshot"
	"flux-sharder/test/fixture"
	"flux-sharder/test/lab"
)

func TestIdlenessAndIrrelevantStatusUpdatesCauseNoWriteAndNoPlan(t *testing.T) {
	c := sharded(t, 2)
	reword := func() {
		document := helm.Kind.New()
		if err := json.Unmarshal(fmt.Appendf(nil, `{
			"metadata": {"namespace": "tenant-0", "name": "app", "generation": 1, "labels": {%q: "shard0"}},
			"status": {"observedGeneration": 1, "lastAttemptedConfigDigest": "sha256:%[2]d",
				"conditions": [{"type": "Ready", "status": "True", "observedGeneration": 1, "message": "reworded %[2]d times"}]}
		}`, object.KeyLabel, c.clock.Now().UnixMilli()), document); err != nil {
			t.Fatal(err)
		}
		c.storeObject(*document.Object())
	}
	reword()
	c.run(5 * time.Second)
	for what, do := range map[string]func(){"while idle": func() {}, "during status updates": reword} {
		c.plans = 0
		for range time.Minute / tick {
			do()
			c.step()
		}
		equal(t, "plans, of which one in 30 s is periodic, "+what, 2, c.plans)
		equal(t, "writes "+what, nil, c.writes)
	}
}

func TestRestartWritesNothingAndMakesNoEventOfAnOldRemark(t *testing.T) {
	c := newCluster(t, 1)
	c.edit(mainName, func(d *appsv1.Deployment) {
		d.Spec.Template.Spec.Tolerations = []corev1.Toleration{{Operator: corev1.TolerationOpExists}}
	})
	for _, first := range []bool{true, false} {
		c.writes = nil
		c.start()
		c.run(20 * time.Second)
		equal(t, "something was written", first, len(c.writes) > 0)
		equal(t, "the remark is about a Deployment", first, c.toldOnce("NarrowedToleration").Deployment != nil)
	}
}

func TestNewObjectIsLabelledWithoutWaitingForAStep(t *testing.T) {
	c := sharded(t, 2)
	c.put("tenant-1/new", "", idle)
	c.finishTasks()
	equal(t, "its key", "shard1", c.key("tenant-1/new"))
}

func TestKeyTakenOffDuringAnActionIsPutBackAndReported(t *testing.T) {
	c := sharded(t, 1)
	c.put("tenant-0/app", "shard0", upgrading)
	c.put("tenant-0/app", "", upgrading)
	c.finishTasks()
	equal(t, "its key", "shard0", c.key("tenant-0/app"))
	c.toldOnce("KeyRestored")
}

func TestDeniedReleaseHoldsUpNoOther(t *testing.T) {
	const denied = "tenant-0/a-frozen-app"
	c := newCluster(t, 2)
	c.put(denied, "", idle)
	for i := range 12 {
		c.put(fmt.Sprintf("tenant-%d/app-%d", i/3, i%3), "", idle)
	}
	c.refuse["key "+denied] = errDenied
	c.start()
	c.until("the others are placed", func() bool { return c.spread()[""] == 1 })
	c.put("tenant-0/new", "", idle)
	c.step()
	keys := c.keys()
	equal(t, "a new neighbour's key", keys["tenant-0/app-0"], keys["tenant-0/new"])

	c.run(time.Minute)
	equal(t, "the keys while it is retried", keys, c.keys())
	event := c.toldOnce("MoveFailed")
	equal(t, "what it is about", denied, event.Object.String())
	lab.ExpectMentions(t, event.Message, "change freeze")

	clear(c.refuse)
	c.until("it joins its group", func() bool { return c.key(denied) == keys["tenant-0/app-0"] })
}

// wantRefusal returns the errors of an operator that logs just so many, writes nothing, and goes on.
func (c *cluster) wantRefusal(problems int) string {
	c.t.Helper()
	c.start()
	c.run(time.Minute)
	equal(c.t, fmt.Sprintf("how many errors are in %q", c.errors), problems, len(c.errors))
	equal(c.t, "writes", nil, c.writes)
	equal(c.t, "the Reconciler has ended", false, c.reached)
	return strings.Join(c.errors, "\n")
}

func memory(quantity string) corev1.ResourceList {
	return corev1.ResourceList{corev1.ResourceMemory: resource.MustParse(quantity)}
}

func TestBadInstallIsReportedOnceChangesNothingAndHeals(t *testing.T) {
	for name, test := range map[string]struct {
		spoil func(*cluster)
		// mentions are the problem and its fix.
		mentions []string
	}{
		"no main":   {func(c *cluster) { c.deleteDeployments() }, []string{"flux-system", "--flux-namespace"}},
		"two mains": {func(c *cluster) { c.storeDeployment(fixture.Standard(namespace)) }, []string{"flux, helm-controller", "--source-deployment"}},
		"too old":   {func(c *cluster) { c.setTag("v0.37.4") }, []string{"v0.37.4", "1.0", "upgrade"}},
		"request above an inherited limit": {func(c *cluster) {
			c.settings.Clone.Resources.Requests = memory("512Mi")
			c.edit(mainName, func(d *appsv1.Deployment) { fixture.HelmContainer(d).Resources.Limits = memory("256Mi") })
		}, []string{"512Mi", "256Mi", "--shard-memory-limit"}},
	} {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t, 1)
			c.put("tenant/app", "", idle)
			test.spoil(c)
			lab.ExpectMentions(t, c.wantRefusal(1), test.mentions...)
			equal(t, "ready", true, c.loop.Preflight(t.Context()))

			c.deleteDeployments()
			c.storeDeployment(fixture.FluxAIO(namespace))
			c.put("tenant/new", "", idle)
			c.until("both are placed", func() bool { return c.spread()["shard0"] == 2 })
		})
	}
}

func TestEveryProblemIsReportedNotOnlyTheFirst(t *testing.T) {
	c := newCluster(t, 1)
	c.settings.Clone.Resources.Requests = memory("2Gi")
	c.setTag("v0.37.4")
	c.edit(mainName, func(d *appsv1.Deployment) { fixture.SetFlag(d, "watch-label-selector", "") })
	lab.ExpectMentions(t, c.wantRefusal(3), "v0.37.4", "--watch-label-selector", "--shard-memory-limit")
}

func TestOperatorStoppedByAnOverlapStoresNothing(t *testing.T) {
	c := newCluster(t, 2)
	c.put("other/app", "blue", idle)
	c.edit(mainName, func(d *appsv1.Deployment) { fixture.SetFlag(d, "watch-label-selector", "") })
	lab.ExpectMentions(t, c.wantRefusal(1), "SelectorOverlap")
}

func TestMissingPermissionStopsTheFirstChangeUntilItIsGranted(t *testing.T) {
	c := newCluster(t, 1)
	c.put("tenant/app", "", idle)
	c.refuse["access"] = errors.New("may not patch")
	c.start()
	c.run(time.Minute)
	equal(t, "writes", c.written("access"), c.writes)
	equal(t, "errors", 1, len(c.errors))
	lab.ExpectMentions(t, c.errors[0], "may not patch")

	clear(c.refuse)
	c.writes = nil
	c.until("it is placed", func() bool { return c.key("tenant/app") == "shard0" })
	equal(t, "checks once it is granted", 1, len(c.written("access")))
}

func TestForbiddenReadNamesEveryMissingPermission(t *testing.T) {
	c := newCluster(t, 1)
	c.refuse["read"], c.refuse["access"] = errDenied, errors.New("may not list or watch")
	c.replaceLoop(c.settings, controller.Sharding{})
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	c.onError = cancel
	equal(t, "ready", false, c.loop.Preflight(ctx))
	lab.ExpectMentions(t, fmt.Sprint(c.errors), "may not list or watch")
}

func TestFailingChangeBacksOffIsLoggedOnceAndHoldsUpNoOther(t *testing.T) {
	const write = "deployment " + fixture.ShardPrefix + "shard0"
	c := newCluster(t, 2)
	c.refuse[write] = errDenied
	c.start()
	c.step()
	equal(t, "the shard that was created", fixture.ShardPrefix+"shard1", c.toldOnce("ShardCreated").Deployment.Name)
	for i, seconds := range []float64{.5, 1, 2, 4, 8, 10, 10} {
		equal(t, "seconds until the next attempt", seconds, c.until("it is tried again", func() bool { return len(c.written(write)) > i+1 }).Seconds())
	}
	equal(t, "errors", 1, len(c.errors))
	lab.ExpectMentions(t, c.errors[0], "cannot create Deployment", "change freeze")
}

func TestLostRaceIsNoFailure(t *testing.T) {
	c := newCluster(t, 1)
	c.refuse["deployment"] = errConflict
	c.start()
	c.run(10 * tick)
	equal(t, "attempts", 10, len(c.written("deployment")))
	equal(t, "errors", nil, c.errors)
}

func TestStaleCacheCausesNoSecondWrite(t *testing.T) {
	c := newCluster(t, 2)
	c.stale = c.snapshot()
	c.start()
	c.run(3 * time.Second)
	equal(t, "writes of Deployments and the record", []int{2, 1}, []int{len(c.written("deployment")), len(c.written("record"))})
}

func TestWhatAdmissionAddsIsNoDrift(t *testing.T) {
	c := newCluster(t, 1)
	c.admit = func(d *appsv1.Deployment) { d.Spec.Template.Spec.PriorityClassName = "injected" }
	c.start()
	c.run(time.Minute)
	equal(t, "writes and annotations", []int{1, 1}, []int{len(c.written("deployment")), len(c.written("annotate"))})
}

func TestRollWaitsForAnActionThatTheWatchHasNotShown(t *testing.T) {
	c := sharded(t, 1)
	c.StoreUnseen(newObject("tenant-0/app", "shard0", upgrading))
	c.setTag("v1.6.6")
	c.run(20 * time.Second)
	equal(t, "changes that are wanted", 1, len(c.last.Provision.Changes))
	equal(t, "writes but the report's", c.written("record"), c.writes)

	c.put("tenant-0/app", "shard0", idle)
	c.until("it rolls", func() bool { return len(c.told("ShardRolling")) == 1 })
}

func TestDeadShardIsNotRolledOverARenewalThatTheWatchHasNotShown(t *testing.T) {
	c := sharded(t, 1)
	c.put("tenant-0/app", "shard0", upgrading)
	c.down["shard0"] = true
	c.until("it is down", func() bool { return c.last.Inventory.Shard("shard0").Health.Down })
	c.setTag("v1.6.6")
	c.stale = c.snapshot()
	c.hold("shard0", "revived")
	c.until("a roll is wanted", func() bool { return len(c.last.Provision.Changes) > 0 })
	equal(t, "writes", nil, c.written("deployment"))

	c.stale = nil
	c.until("it rolls", func() bool { return len(c.told("ShardRolling")) == 1 })
}

func TestShardThatIsAboutToRollGetsNoNewWork(t *testing.T) {
	c := sharded(t, 1)
	c.refuse["deployment"] = errConflict
	c.setTag("v1.6.6")
	c.until("a roll is tried", func() bool { return len(c.written("deployment")) > 0 })
	c.put("tenant-0/new", "", idle)
	c.run(5 * time.Second)
	equal(t, "label writes", nil, c.written("key"))

	clear(c.refuse)
	c.until("it is placed", func() bool { return c.key("tenant-0/new") == "shard0" })
}

func TestDeletionWaitsForAnObjectThatTheWatchHasNotShown(t *testing.T) {
	c := sharded(t, 2)
	late := c.StoreUnseen(newObject("late/app", "shard1", idle))
	c.settings.Shards = 1
	c.start()
	c.client.Watcher.Objects.Delete(late.ID)
	c.run(time.Minute)
	equal(t, "the spread", map[string]int{"shard0": 2, "shard1": 1}, c.spread())
	equal(t, "deletions", nil, c.told("ShardDeleted"))

	c.storeObject(*late)
	c.until("it is deleted", func() bool { return len(c.told("ShardDeleted")) == 1 })
	equal(t, "the spread", map[string]int{"shard0": 3}, c.spread())
}

func TestRecordHoldsTheFlagsAndGoesWithTheLastShard(t *testing.T) {
	c := sharded(t, 1)
	equal(t, "the record", map[string]string{snapshot.SettingsEntry: flags, snapshot.ReportEntry: c.last.Report().Entry()}, c.Record.Entries)
	c.settings.Shards = 0
	c.start()
	c.run(time.Minute)
	equal(t, "the record", snapshot.Record{}, c.Record)
	equal(t, "Deployments, Services and Leases", []int{1, 0, 0}, []int{len(c.Deployments.List()), len(c.Services.List()), len(c.Leases.List())})
}

func TestRecordThatVanishesAfterADrainIsNotPutBack(t *testing.T) {
	c := sharded(t, 1)
	c.PatchRecord(map[string]string{snapshot.DrainedEntry: "true"})
	c.run(time.Minute)
	c.Record, c.writes = snapshot.Record{}, nil
	c.run(time.Minute)
	equal(t, "writes", nil, c.writes)
}

func TestNamespaceIsLabelledOnceForAProfile(t *testing.T) {
	c := newCluster(t, 1)
	c.settings.Policy.GroupBy.Profile = cozystack.Profile
	c.put("tenant-a/app", "shard0", idle)
	c.start()
	c.run(20 * time.Second)
	equal(t, "writes", []string{"namespace tenant-a shard0"}, c.written("namespace"))
}

func TestPinWithNoShardIsReportedAndStrandsNoNeighbour(t *testing.T) {
	c, pinned := newCluster(t, 1), newObject("tenant/pinned", "shard7", idle)
	pinned.DeclaredBy = "kustomize-controller"
	c.storeObject(pinned)
	c.put("tenant/neighbour", "", idle)
	c.start()
	c.run(time.Minute)
	equal(t, "the keys", map[string]string{"tenant/pinned": "shard7", "tenant/neighbour": "shard0"}, c.keys())
	event := c.toldOnce("PinWithoutShard")
	equal(t, "what it is about", pinned.ID, event.Object.ID)
	lab.ExpectMentions(t, event.Message, "shard7", "kustomize-controller")
}

func TestAutoAddsAShardForWorkThatWaitsOnSaturatedOnes(t *testing.T) {
	c := newCluster(t, 0)
	c.settings.Auto, c.settings.Clone.Concurrent = new(autoscale.Defaults), 2
	c.put("neighbour/app", "shard0", idle)
	c.start()
	c.run(20 * time.Second)
	c.put("noisy/stuck-0", "shard0", upgrading)
	c.put("noisy/stuck-1", "shard0", upgrading)
	c.run(time.Minute)
	equal(t, "shards while nothing waits", 1, c.last.Inventory.Count())

	c.put("neighbour/app", "shard0", edited)
	c.until("the neighbour has a new shard", func() bool { return c.key("neighbour/app") == "shard1" })
	equal(t, "shards", 2, c.last.Inventory.Count())
	equal(t, "the label writes", []string{"key neighbour/app"}, c.written("key"))
	equal(t, "the spread", map[string]int{"shard0": 2, "shard1": 1}, c.spread())
	equal(t, "rolls", nil, c.told("ShardRolling"))
}
