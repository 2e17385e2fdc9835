package scripted

import (
	"slices"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"

	"flux-sharder/internal/fleet"
	"flux-sharder/internal/object"
	"flux-sharder/test/fixture"
)

func (c *cluster) wantRunning(image string, want ...string) {
	c.t.Helper()
	if got := c.running(image); !slices.Equal(got, want) {
		c.t.Fatalf("after %s, %s is on %q, want %q", c.clock.Since(epoch), image, got, want)
	}
}

func halted(t *testing.T) *cluster {
	c := standard(t, fleet.Settings{Shards: 3}, "a", "b", "c")
	c.setImage(badImage)
	c.run(3 * time.Minute)
	c.wantRunning(badImage, "shard0")
	c.wantEvent("RolloutHalted")
	return c
}

func TestHaltedRolloutSurvivesARestartAndACorrectionResumesIt(t *testing.T) {
	c := halted(t)
	c.start()
	c.run(10 * time.Minute)
	c.wantRunning(badImage, "shard0")
	c.wantEvent("RolloutHalted")

	c.setImage(goodImage)
	c.run(10 * time.Second)
	c.wantRunning(goodImage, "shard0")
	c.run(2 * time.Minute)
	c.wantRunning(goodImage, "shard0", "shard1", "shard2")
}

func TestSwitchingOffTheBrokenShardDoesNotResumeTheRollout(t *testing.T) {
	c := halted(t)
	c.edit("helm-controller-shard0", func(d *appsv1.Deployment) { d.Spec.Replicas = new(int32(0)) })
	c.run(time.Minute)
	c.wantRunning(badImage, "shard0")
}

func TestShardThatIsNeverIdleIsEmptiedBeforeItRolls(t *testing.T) {
	c := standard(t, fleet.Settings{Shards: 2}, "a", "a/busy", "b", "b/2")
	c.put("a/busy", "shard0", upgrading)
	c.setImage(goodImage)
	c.run(c.settings.IdleWait)
	c.wantKey("a", "shard0")
	c.run(time.Minute)
	c.wantEvent("ShardEmptying")
	c.wantKey("a", "shard1")
	c.wantKey("a/busy", "shard0")
	c.wantRunning(goodImage, "shard1")

	c.put("a/busy", "shard0", idle)
	c.run(10 * time.Second)
	c.wantRunning(goodImage, "shard0", "shard1")
}

func TestBusyShardIsNotRolledBecauseItsLeaseWasDeleted(t *testing.T) {
	c := standard(t, fleet.Settings{Shards: 1}, "a")
	c.node = "node"
	c.put("a", "shard0", upgrading)
	c.setImage(goodImage)
	for range 12 {
		c.Leases.Delete(leaseName("shard0"))
		c.run(10 * time.Second)
		c.wantRunning(goodImage)
	}
}

func TestShardWhoseRollIsRefusedKeepsTakingWork(t *testing.T) {
	c := standard(t, fleet.Settings{Shards: 2}, "a", "b")
	c.put("a", "shard0", upgrading)
	c.setImage(goodImage)
	c.run(c.settings.IdleWait + time.Minute)
	c.wantEvent("ShardEmptying")

	c.refuse["deployment "+fixture.ShardPrefix+"shard0"] = errDenied
	c.put("a", "shard0", idle)
	c.run(2 * (c.settings.IdleWait + time.Minute))
	c.wantEvent("WriteRefused")
	if sh := c.last.Inventory.Shard("shard0"); !sh.TakesWork() {
		t.Errorf("it is %s", sh.Reason)
	}
	c.wantRunning(goodImage, "shard1")
	clear(c.refuse)
	c.run(12 * time.Second)
	c.wantRunning(goodImage, "shard0", "shard1")
}

func TestShardCreatedDuringAHaltedRolloutGetsTheLastGoodTemplate(t *testing.T) {
	c := halted(t)
	c.settings.Shards = 4
	c.start()
	c.run(time.Minute)
	c.wantRunning(badImage, "shard0")
	if sh := c.last.Inventory.Shard("shard3"); !sh.TakesWork() || sh.Controller.SelectorText != object.Selector("shard3") {
		t.Errorf("the new shard is %s, and runs %+v", sh.Reason, sh.Controller)
	}
}

func TestDeletingTheBrokenShardBreaksNoSecondOne(t *testing.T) {
	c := halted(t)
	c.Deployments.Delete("helm-controller-shard0")
	for range 30 {
		if c.run(10 * time.Second); len(c.running(badImage)) > 1 {
			t.Fatalf("the bad image is on %q", c.running(badImage))
		}
	}
	if n := c.last.Inventory.Pool(object.DefaultPool).Live(); n != 2 || !c.last.Halted() {
		t.Errorf("%d shards take work, and halted is %t", n, c.last.Halted())
	}
}

func TestShardRollsToTheOtherTermsOfMainsSelectorWhenIdleAndItsOldLeaseGoes(t *testing.T) {
	c := standard(t, fleet.Settings{Shards: 1}, "a")
	plain := object.Selector("shard0")
	want := func(selector string) {
		t.Helper()
		if sh := c.last.Inventory.Shard("shard0"); sh.Controller.SelectorText != selector || sh.LeaseName != c.settings.Program.LeaseName(selector) || !sh.TakesWork() {
			t.Fatalf("after %s the shard is %s and selects %q, want %q", c.clock.Since(epoch), sh.Reason, sh.Controller.SelectorText, selector)
		}
	}
	want(plain) // as earlier versions made it, so that it does not roll
	clear(c.changed)
	c.put("a", "shard0", upgrading)
	c.setSelector("!" + object.KeyLabel + ",!other-flux")
	c.run(5 * time.Minute)
	want(plain)
	c.wantChanged()

	c.put("a", "shard0", idle)
	c.run(time.Minute)
	want("!other-flux," + plain)
	c.wantChanged(c.settings.Program.LeaseName(plain), "helm-controller-shard0")
	c.wantKey("a", "shard0")
}
