package fleet_test

import (
	"slices"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"

	"flux-sharder/internal/fleet"
)

func (c *cluster) wantRunning(image string, want ...string) {
	c.Helper()
	if got := c.running(image); !slices.Equal(got, want) {
		c.Fatalf("after %s, %s is on %q, want %q", c.now.Sub(epoch), image, got, want)
	}
}

func halted(t *testing.T) *cluster {
	c := newCluster(t, fleet.Settings{Shards: 3}, "a", "b", "c")
	c.setImage(badImage)
	c.run(3 * time.Minute)
	c.wantRunning(badImage, "shard0")
	c.wantEvent("RolloutHalted")
	return c
}

func TestHaltedRolloutSurvivesARestartAndACorrectionResumesIt(t *testing.T) {
	c := halted(t)
	c.restart()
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
	c := newCluster(t, fleet.Settings{Shards: 2}, "a", "a/busy", "b", "b/2")
	c.put("a/busy", "shard0", upgrading)
	c.setImage(goodImage)
	c.run(c.settings.IdleWait)
	c.wantKey("a", "shard0")
	c.run(time.Minute)
	c.wantEvent("ShardEmptying")
	c.wantKey("a", "shard1")
	c.wantKey("a/busy", "shard0")
	c.wantRunning(goodImage, "shard1")

	c.put("a/busy", "shard0", atRest)
	c.run(10 * time.Second)
	c.wantRunning(goodImage, "shard0", "shard1")
}
