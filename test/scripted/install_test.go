package scripted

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
	"flux-sharder/internal/fleet/placement"
	"flux-sharder/internal/fleet/provision"
	"flux-sharder/internal/fleet/shards"
	"flux-sharder/internal/snapshot"
	"flux-sharder/test/fixture"
)

func TestNothingIsLabelledWhileAnOldPodOfTheMainControllerLacksTheSelector(t *testing.T) {
	c := standard(t, fleet.Settings{Shards: 1})
	old := c.deployment(c.main).DeepCopy()
	fixture.SetFlag(old, "watch-label-selector", "")
	c.lingering = []corev1.Pod{{
		ObjectMeta: metav1.ObjectMeta{Name: "old", UID: "old", Labels: old.Spec.Template.Labels},
		Spec:       old.Spec.Template.Spec,
	}}
	c.step()
	c.put("a", "", idle)
	c.run(time.Minute)
	c.wantEvent("SourceRollingOut")
	c.wantKey("a", "")

	c.lingering = nil
	c.run(time.Minute)
	c.wantKey("a", "shard0")
}

func TestEmptySnapshotChangesNothing(t *testing.T) {
	c := standard(t, fleet.Settings{Shards: 2}, "a")
	c.put("new", "", idle)
	d := fleet.Decide(c.clock.Now(), &c.settings, &snapshot.Snapshot{Objects: c.client.Watcher.Objects}, &fleet.Memory{})
	maps.DeleteFunc(d.Provision.Fences, func(_ string, held bool) bool { return !held })
	if diff := cmp.Diff(&provision.Plan{}, d.Provision, cmpopts.EquateEmpty()); diff != "" || len(d.Placement.Moves) > 0 || d.Finished() {
		t.Errorf("moves %v, finished is %t, and (-want +got):\n%s", d.Placement.Moves, d.Finished(), diff)
	}
	if move, ok := d.Admit(c.Object(id("new")), placement.SincePlan{}); ok {
		t.Errorf("admitted a release to %s", move.To)
	}
}

func (c *cluster) setSelector(selector string) {
	c.edit("helm-controller", func(d *appsv1.Deployment) { fixture.SetFlag(d, "watch-label-selector", selector) })
}

func TestMainThatLosesItsSelectorIsHeldUntilTheShardsHaveLetGoOrForTenMinutes(t *testing.T) {
	for _, finishes := range []bool{true, false} {
		c := standard(t, fleet.Settings{Shards: 2}, "a", "b")
		c.put("a", "shard0", upgrading)
		c.setSelector("")
		c.run(9 * time.Minute)
		c.wantKey("a", "shard0")
		c.wantKey("b", "")
		if holder := c.last.Inventory.MainLease.Holder(); holder != snapshot.FenceHolder {
			t.Fatalf("the main controller's Lease is held by %q", holder)
		}
		if finishes {
			c.put("a", "shard0", idle)
			c.run(15 * time.Second)
			c.wantKey("a", "")
		} else {
			c.run(75 * time.Second)
		}
		if !c.last.Inventory.MainReady {
			t.Errorf("after %s: %s", c.clock.Since(epoch), c.last.Inventory.MainTrouble)
		}
	}
}

func TestMainThatAlreadyLeadsIsNeverFenced(t *testing.T) {
	c := standard(t, fleet.Settings{Shards: 2}, "a")
	c.put("a", "shard0", upgrading)
	c.setSelector("")
	c.renew()
	if c.run(time.Second); c.last.Provision.Fences[""] {
		t.Error("it is fenced")
	}
}

func TestNothingIsHandedBackToAMainThatDoesNotLead(t *testing.T) {
	c := standard(t, fleet.Settings{Shards: 1}, "a")
	c.settings.Shards, c.down[""] = 0, true
	c.hold("", "old_1")
	c.start()
	c.run(time.Minute)
	c.wantEvent("MainNotLeading")
	c.wantKey("a", "shard0")
	c.down[""] = false
	c.run(10 * time.Second)
	c.wantKey("a", "")
}

func (c *cluster) wantStopped(want ...string) {
	c.t.Helper()
	var got []string
	for _, d := range c.Deployments.List() {
		if shards.ScaledToZero(&d) {
			got = append(got, strings.TrimPrefix(d.Name, fixture.ShardPrefix))
		}
	}
	if !slices.Equal(got, want) {
		c.t.Fatalf("after %s, %q are stopped, want %q", c.clock.Since(epoch), got, want)
	}
}

func TestShardsFollowADeletedMainAndStayStoppedThroughARestart(t *testing.T) {
	c := standard(t, fleet.Settings{Shards: 2}, "a", "b")
	main := c.deployment(c.main)
	c.put("a", "shard0", upgrading)
	c.Deployments.Delete(c.main)
	c.run(30 * time.Second)
	c.wantStopped()
	c.run(2 * time.Second)
	c.wantEvent("MainGone")
	c.wantStopped("shard1")
	c.start()
	c.run(2 * time.Second)
	c.wantStopped("shard1")
	c.put("a", "shard0", idle)
	c.run(time.Minute)
	c.wantStopped("shard0", "shard1")
	c.storeDeployment(main)
	c.run(2 * time.Second)
	c.wantStopped()
}

func TestFailoverGoesOnWhileMainIsUnknownOrTooOld(t *testing.T) {
	for name, change := range map[string]func(*appsv1.Deployment){
		"too old":    func(d *appsv1.Deployment) { fixture.HelmContainer(d).Image = "helm-controller:v0.37.0" },
		"unreadable": func(d *appsv1.Deployment) { fixture.SetFlag(d, "concurrent", "many") },
	} {
		t.Run(name, func(t *testing.T) {
			c := standard(t, fleet.Settings{Shards: 2, FallbackAfter: time.Minute}, "a", "b")
			c.edit("helm-controller", change)
			c.step()
			c.put("new", "", idle)
			clear(c.changed)
			c.down["shard0"] = true
			c.run(time.Minute)
			c.wantKey("a", "shard1")
			c.down["shard1"] = true
			c.run(5 * time.Minute)
			c.wantKey("a", "shard1")
			c.wantKey("new", "")
			c.wantChanged()
		})
	}
}

func TestNoShardIsCreatedAndNoKeyTakenBesideAnUnreadableController(t *testing.T) {
	c := standard(t, fleet.Settings{Shards: 1, Settings: inventory.Settings{MainName: "helm-controller"}})
	d := fixture.Standard(c.settings.Namespace)
	d.Name = handMade
	fixture.SetFlag(d, "concurrent", "many")
	c.storeDeployment(d)
	c.down[handMade], c.settings.Shards = true, 2
	c.put("a", "shard1", upgrading)
	c.put("b", "shard7", idle)
	c.start()
	clear(c.changed)
	c.run(2 * time.Minute)
	c.wantKey("a", "shard1")
	c.wantKey("b", "shard7")
	c.wantChanged()
}

func TestBusyShardStopsAtOnceWhenAllOfFluxIsRemoved(t *testing.T) {
	c := standard(t, fleet.Settings{Shards: 1}, "a")
	source := &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Name: "source-controller", Labels: map[string]string{"app.kubernetes.io/part-of": "flux"}}}
	source.Spec.Template.Spec.Containers = []corev1.Container{{Image: source.Name}}
	c.storeDeployment(source)
	c.put("a", "shard0", upgrading)
	c.run(time.Second)
	c.Deployments.Delete(c.main)
	c.run(5 * time.Second)
	c.wantStopped()
	c.Deployments.Delete(source.Name)
	c.run(time.Second)
	c.wantStopped("shard0")
}

func TestDrainLeavesNothingAfterMainIsGone(t *testing.T) {
	c := standard(t, fleet.Settings{Shards: 2}, "a", "b")
	c.Deployments.Delete(c.main)
	c.run(time.Minute)
	c.start()
	c.mark("", "true")
	c.run(10 * time.Second)
	c.wantKey("a", "")
	c.wantKey("b", "")
	if len(c.Deployments.List()) > 0 {
		t.Errorf("%s is left", c.Deployments.List()[0].Name)
	}
}

func TestMovesAndPinsAreReportedWhileMainIsUnknown(t *testing.T) {
	c := crowded(t)
	c.settings.Policy.Pins = map[string]string{"typo": "shard0", "other": "shard7"}
	c.edit("helm-controller", func(d *appsv1.Deployment) { fixture.SetFlag(d, "concurrent", "many") })
	c.start()
	c.run(10 * time.Second)
	c.wantKey("neighbour", "shard1")
	c.wantEvent("PinUnused")
	c.wantEvent("PinIgnored")
}
