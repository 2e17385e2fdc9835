package fleet_test

import (
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"flux-sharder/internal/fleet"
	"flux-sharder/internal/fleet/inventory"
	"flux-sharder/internal/fleet/provision"
	"flux-sharder/internal/snapshot"
	"flux-sharder/test/fixture"
)

func TestNothingIsLabelledWhileAnOldPodOfTheMainControllerLacksTheSelector(t *testing.T) {
	c := newCluster(t, fleet.Settings{Shards: 1})
	old := c.deployments[0].DeepCopy()
	fixture.SetFlag(old, "watch-label-selector", "")
	c.pods = []corev1.Pod{{
		ObjectMeta: metav1.ObjectMeta{Name: "old", UID: "old", Labels: old.Spec.Template.Labels},
		Spec:       old.Spec.Template.Spec,
	}}
	c.put("a", "", atRest)
	c.run(time.Minute)
	c.wantEvent("SourceRollingOut")
	c.wantKey("a", "")

	c.pods = nil
	c.run(time.Minute)
	c.wantKey("a", "shard0")
}

func TestEmptySnapshotChangesNothing(t *testing.T) {
	c := newCluster(t, fleet.Settings{Shards: 2}, "a")
	c.put("new", "", atRest)
	c.restart()
	d := c.decider.Step(c.now, &snapshot.Snapshot{Objects: &c.store})
	maps.DeleteFunc(d.Provision.Fences, func(_ string, held bool) bool { return !held })
	if diff := cmp.Diff(&provision.Plan{}, d.Provision, cmpopts.EquateEmpty()); diff != "" || len(d.Placement.Moves) > 0 || d.Finished() {
		t.Errorf("moves %v, finished is %t, and (-want +got):\n%s", d.Placement.Moves, d.Finished(), diff)
	}
	if move, ok := c.decider.Observe(nil, c.store.Get(id("new")), c.now); ok {
		t.Errorf("admitted a release to %s", move.To)
	}
}

func (c *cluster) setSelector(selector string) {
	c.edit("helm-controller", func(d *appsv1.Deployment) { fixture.SetFlag(d, "watch-label-selector", selector) })
}

func TestMainThatLosesItsSelectorIsHeldUntilTheShardsHaveLetGoOrForTenMinutes(t *testing.T) {
	for _, finishes := range []bool{true, false} {
		c := newCluster(t, fleet.Settings{Shards: 2}, "a", "b")
		c.put("a", "shard0", upgrading)
		c.setSelector("")
		c.run(9 * time.Minute)
		c.wantKey("a", "shard0")
		c.wantKey("b", "")
		if holder := c.last.Inventory.MainLease.Holder(); holder != snapshot.FenceHolder {
			t.Fatalf("the main controller's Lease is held by %q", holder)
		}
		if finishes {
			c.put("a", "shard0", atRest)
			c.run(15 * time.Second)
			c.wantKey("a", "")
		} else {
			c.run(75 * time.Second)
		}
		if !c.last.Inventory.MainReady {
			t.Errorf("after %s: %s", c.now.Sub(epoch), c.last.Inventory.MainTrouble)
		}
	}
}

func TestMainThatAlreadyLeadsIsNeverFenced(t *testing.T) {
	c := newCluster(t, fleet.Settings{Shards: 2}, "a")
	c.put("a", "shard0", upgrading)
	c.setSelector("")
	c.renew()
	if c.run(time.Second); c.last.Provision.Fences[""] {
		t.Error("it is fenced")
	}
}

func TestNothingIsHandedBackToAMainThatDoesNotLead(t *testing.T) {
	c := newCluster(t, fleet.Settings{Shards: 1}, "a")
	c.settings.Shards, c.silent[""] = 0, true
	c.hold("", "old_1")
	c.restart()
	c.run(time.Minute)
	c.wantEvent("MainNotLeading")
	c.wantKey("a", "shard0")
	c.silent[""] = false
	c.run(10 * time.Second)
	c.wantKey("a", "")
}

func (c *cluster) wantStopped(want ...string) {
	c.Helper()
	var got []string
	for _, d := range c.deployments {
		if inventory.ScaledToZero(&d) {
			got = append(got, strings.TrimPrefix(d.Name, fixture.ShardPrefix))
		}
	}
	if !slices.Equal(got, want) {
		c.Fatalf("after %s, %q are stopped, want %q", c.now.Sub(epoch), got, want)
	}
}

func TestShardsFollowADeletedMainAndStayStoppedThroughARestart(t *testing.T) {
	c := newCluster(t, fleet.Settings{Shards: 2}, "a", "b")
	main := c.deployments[0]
	c.put("a", "shard0", upgrading)
	c.deleteMain()
	c.run(30 * time.Second)
	c.wantStopped()
	c.run(2 * time.Second)
	c.wantEvent("MainGone")
	c.wantStopped("shard1")
	c.restart()
	c.run(2 * time.Second)
	c.wantStopped("shard1")
	c.put("a", "shard0", atRest)
	c.run(time.Minute)
	c.wantStopped("shard0", "shard1")
	c.deployments = slices.Concat([]appsv1.Deployment{main}, c.deployments)
	c.write(&main)
	c.run(2 * time.Second)
	c.wantStopped()
}

func TestFailoverGoesOnWhileMainIsUnknownOrTooOld(t *testing.T) {
	for name, change := range map[string]func(*appsv1.Deployment){
		"too old":    func(d *appsv1.Deployment) { fixture.HelmContainer(d).Image = "helm-controller:v0.37.0" },
		"unreadable": func(d *appsv1.Deployment) { fixture.SetFlag(d, "concurrent", "many") },
	} {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t, fleet.Settings{Shards: 2, FallbackAfter: time.Minute}, "a", "b")
			c.edit("helm-controller", change)
			c.put("new", "", atRest)
			clear(c.written)
			c.silent["shard0"] = true
			c.run(time.Minute)
			c.wantKey("a", "shard1")
			c.silent["shard1"] = true
			c.run(5 * time.Minute)
			c.wantKey("a", "shard1")
			c.wantKey("new", "")
			c.wantWritten()
		})
	}
}

func TestNoShardIsCreatedAndNoKeyTakenBesideAnUnreadableController(t *testing.T) {
	c := newCluster(t, fleet.Settings{Shards: 1, Settings: inventory.Settings{MainName: "helm-controller"}})
	d := fixture.Standard(c.settings.Namespace)
	d.Name = handMade
	fixture.SetFlag(d, "concurrent", "many")
	c.write(d)
	c.silent[handMade], c.settings.Shards = true, 2
	c.put("a", "shard1", upgrading)
	c.put("b", "shard7", atRest)
	c.restart()
	clear(c.written)
	c.run(2 * time.Minute)
	c.wantKey("a", "shard1")
	c.wantKey("b", "shard7")
	c.wantWritten()
}

func TestBusyShardStopsAtOnceWhenAllOfFluxIsRemoved(t *testing.T) {
	c := newCluster(t, fleet.Settings{Shards: 1}, "a")
	source := &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Name: "source-controller", Labels: map[string]string{"app.kubernetes.io/part-of": "flux"}}}
	source.Spec.Template.Spec.Containers = []corev1.Container{{Image: source.Name}}
	c.write(source)
	c.put("a", "shard0", upgrading)
	c.run(time.Second)
	c.deleteMain()
	c.run(5 * time.Second)
	c.wantStopped()
	c.deployments = c.deployments[:1]
	c.run(time.Second)
	c.wantStopped("shard0")
}

func TestDrainLeavesNothingAfterMainIsGone(t *testing.T) {
	c := newCluster(t, fleet.Settings{Shards: 2}, "a", "b")
	c.deleteMain()
	c.run(time.Minute)
	c.restart()
	c.drained = true
	c.run(10 * time.Second)
	c.wantKey("a", "")
	c.wantKey("b", "")
	if len(c.deployments) > 0 {
		t.Errorf("%s is left", c.deployments[0].Name)
	}
}

func TestMovesAndPinsAreReportedWhileMainIsUnknown(t *testing.T) {
	c := crowded(t)
	c.settings.Policy.Pins = map[string]string{"typo": "shard0", "other": "shard7"}
	c.edit("helm-controller", func(d *appsv1.Deployment) { fixture.SetFlag(d, "concurrent", "many") })
	c.restart()
	c.run(10 * time.Second)
	c.wantKey("neighbour", "shard1")
	c.wantEvent("PinUnused")
	c.wantEvent("PinIgnored")
}
