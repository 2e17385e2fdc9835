package scripted

import (
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"

	"flux-sharder/internal/fleet"
	"flux-sharder/internal/snapshot"
	"flux-sharder/internal/timing"
)

func TestDeadShardIsEmptiedWithinAMinuteAndThenLetGo(t *testing.T) {
	c := standard(t, fleet.Settings{Shards: 2}, "a", "b", "a/marked", "a/deleted")
	deleted := uninstalling
	deleted.Deleted = c.clock.Now().Add(20 * time.Second).Unix()
	c.put("a/marked", "shard0", upgrading)
	c.put("a/deleted", "shard0", deleted)
	c.down["shard0"] = true
	c.run(44 * time.Second)
	c.wantKey("a", "shard0")
	c.run(16 * time.Second)
	c.wantEvent("ShardDead")
	for _, name := range []string{"a", "a/marked", "a/deleted"} {
		c.wantKey(name, "shard1")
	}
	c.run(timing.KeyWrite + 2*time.Second)
	if holder := c.last.Inventory.Shard("shard0").Holder(); holder != "" {
		t.Errorf("the empty shard's Lease is held by %s", holder)
	}
}

func TestRestartDoesNotFenceAShardThatHasRecoveredMeanwhile(t *testing.T) {
	c := standard(t, fleet.Settings{Shards: 2}, "a", "b")
	c.put("a", "shard0", upgrading)
	c.PatchRecord(map[string]string{snapshot.MemoryEntry: `{"fallen":{"shard0":"Dead"}}`})
	c.skew = -time.Minute
	c.renew()
	c.skew = 0
	c.hold("shard1", "on-time")
	c.start()
	c.run(time.Minute)
	c.wantKey("a", "shard0")
}

func TestReleasesFallBackToMainAndReturnSuspectsExcepted(t *testing.T) {
	c := standard(t, fleet.Settings{Shards: 1, FallbackAfter: 5 * time.Minute}, "a", "suspect")
	c.put("suspect", "shard0", upgrading)
	c.down["shard0"] = true
	c.run(299 * time.Second)
	c.wantKey("a", "shard0")
	c.run(30 * time.Second)
	c.wantKey("a", "")
	c.wantKey("suspect", "shard0")
	c.wantEvent("FallbackToMain")

	c.start()
	c.run(10 * time.Minute)
	c.wantKey("suspect", "shard0")

	c.down["shard0"] = false
	c.run(30 * time.Second)
	c.wantKey("a", "")
	c.run(time.Minute)
	c.wantKey("a", "shard0")
}

func TestNothingFallsBackWithoutCause(t *testing.T) {
	for _, tc := range []struct {
		name  string
		after time.Duration
		setUp func(*cluster)
	}{
		{name: "turned off", setUp: func(*cluster) {}},
		{name: "API outage", after: 5 * time.Minute, setUp: func(c *cluster) { c.refuse[""] = errUnreachable }},
		{name: "main is not Ready", after: 5 * time.Minute, setUp: func(c *cluster) {
			c.edit("helm-controller", func(d *appsv1.Deployment) { d.Status.ReadyReplicas = 0 })
		}},
	} {
		t.Run(tc.name, func(t *testing.T) {
			c := standard(t, fleet.Settings{Shards: 2, FallbackAfter: tc.after}, "a", "b")
			c.down["shard0"], c.down["shard1"] = true, true
			tc.setUp(c)
			c.run(20 * time.Minute)
			clear(c.refuse)
			c.run(time.Minute)
			c.wantKey("a", "shard0")
			c.wantKey("b", "shard1")
		})
	}
}

func TestLoneShardInACrashLoopFallsBack(t *testing.T) {
	c := standard(t, fleet.Settings{Shards: 1, FallbackAfter: 5 * time.Minute}, "a", "poison")
	c.put("poison", "shard0", upgrading)
	for range 7 {
		c.down["shard0"] = true
		c.run(85 * time.Second)
		c.down["shard0"] = false
		c.restarts["shard0"]++
		c.run(5 * time.Second)
	}
	c.wantKey("a", "")
	c.wantKey("poison", "shard0")
}

func TestShardThatKeepsRestartingIsEmptied(t *testing.T) {
	c := standard(t, fleet.Settings{Shards: 2}, "a", "b")
	c.restarts["shard0"]++
	c.run(5 * time.Minute)
	c.wantKey("a", "shard0")
	c.restarts["shard0"]++
	c.run(5 * time.Second)
	c.wantEvent("ShardFlapping")
	c.wantKey("a", "shard1")
}

// failDownload has a release fail to get its chart, where it is.
func (c *cluster) failDownload(name string) {
	status := idle
	status.FetchFailure, status.Ready = "http://source-controller", "False"
	c.put(name, c.Object(id(name)).Key, status)
}

// download has a release get its chart, where it is.
func (c *cluster) download(name string) {
	key, status := c.Object(id(name)).Key, idle
	status.Reconciling = c.clock.Now().Unix()
	c.put(name, key, status)
	c.put(name, key, idle)
}

func TestChartOutageMovesNothingAndARolloutGoesOnAfterIt(t *testing.T) {
	c := standard(t, fleet.Settings{Shards: 2, FallbackAfter: time.Minute}, "a", "b")
	c.download("b")
	c.setImage(goodImage)
	c.run(5 * time.Second)
	c.failDownload("a")
	c.failDownload("b")
	c.run(20 * time.Minute)
	c.wantEvent("DownloadsFailing")
	c.wantKey("a", "shard0")
	c.wantKey("b", "shard1")
	c.wantRunning(goodImage, "shard0")
	c.download("b")
	c.run(time.Minute)
	c.download("a")
	c.run(time.Minute)
	c.wantKey("a", "shard0")
	c.wantRunning(goodImage, "shard0", "shard1")
}

func TestLoneShardThatCannotFetchFallsBackNoSoonerThanAsked(t *testing.T) {
	c := standard(t, fleet.Settings{Shards: 1, FallbackAfter: 2 * time.Minute}, "a", "b", "late")
	c.failDownload("a")
	c.failDownload("b")
	c.run(5 * time.Second)
	c.put("witness", "", idle)
	c.download("witness")
	c.deleteObject("witness")
	c.run(30 * time.Second)
	c.wantEvent("ShardCannotFetch")
	c.download("late")
	c.run(80 * time.Second)
	c.wantKey("a", "shard0")
	c.run(10 * time.Second)
	c.wantKey("a", "")
}
