package scripted

import (
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"

	"flux-sharder/internal/fleet"
	"flux-sharder/internal/handover"
	"flux-sharder/internal/object"
)

// withUnstartedPool has a, a/2 and a/3 on shard2 of three, and belonging to a pool whose shard never starts.
// A third pool works, and is empty.
func withUnstartedPool(t *testing.T) *cluster {
	settings := withPool(fleet.Settings{Shards: 3, FallbackAfter: 2 * time.Minute}, "other", fleet.Pool{Shards: 1})
	c := standard(t, settings, "b", "c")
	for _, name := range stragglers {
		c.put(name, "shard2", idle)
	}
	c.down["data-shard0"] = true
	c.label("a", "data")
	c.restartWith(withPool(settings, "data", fleet.Pool{Shards: 1}))
	c.run(5 * time.Second)
	return c
}

var stragglers = []string{"a", "a/2", "a/3"}

func TestObjectWhosePoolDoesNotStartLeavesAShardWithinItsOldPool(t *testing.T) {
	causes := map[handover.Reason]func(*cluster){
		handover.Failover: func(c *cluster) { c.down["shard2"] = true },
		handover.Shrink: func(c *cluster) {
			c.settings.Shards = 2
			c.start()
		},
		handover.Unavailable: func(c *cluster) {
			c.edit("helm-controller-shard2", func(d *appsv1.Deployment) { d.Spec.Replicas = new(int32(0)) })
		},
		handover.CannotFetch: func(c *cluster) {
			c.failDownload("a")
			c.put("d", "shard2", idle)
			c.failDownload("d")
			c.run(5 * time.Second)
			c.download("b")
		},
	}
	for reason, cause := range causes {
		t.Run(string(reason), func(t *testing.T) {
			c := withUnstartedPool(t)
			cause(c)
			c.run(time.Minute)
			for _, name := range stragglers {
				c.wantMoved(name, object.DefaultPool, reason)
				c.wantKey(name, c.Object(id("a")).Key)
			}

			c.down["data-shard0"] = false
			c.run(time.Minute)
			c.wantMoved("a/3", "data-", handover.Repool)
		})
	}
}

func TestObjectWhosePoolDoesNotStartStaysOnAShardThatWorks(t *testing.T) {
	c := withUnstartedPool(t)
	c.run(20 * time.Minute)
	c.wantKey("a", "shard2")
}

func TestObjectWhosePoolDoesNotStartFallsBackOnlyIfItsOldPoolDoes(t *testing.T) {
	for after, want := range map[time.Duration]string{0: "shard2", 2 * time.Minute: ""} {
		c := withUnstartedPool(t)
		c.settings.FallbackAfter = after
		c.start()
		for _, key := range shardKeys(3) {
			c.down[key] = true
		}
		c.run(10 * time.Minute)
		c.wantKey("a", want)
	}
}

func TestObjectWithNoKeyEntersNoOtherPoolThanItsOwn(t *testing.T) {
	c := withUnstartedPool(t)
	c.put("a/new", "", idle)
	c.down["shard2"] = true
	c.run(5 * time.Minute)
	c.wantKey("a/new", "")
}

func TestGroupsWhosePoolDoesNotStartSpreadOverTheOldPool(t *testing.T) {
	c := withUnstartedPool(t)
	c.put("data-x", "shard2", idle)
	c.down["shard2"] = true
	c.run(time.Minute)
	c.wantKey("a", "shard0")
	c.wantKey("data-x", "shard1")
}

func TestSuspectWhosePoolDoesNotStartIsTriedInItsOldPool(t *testing.T) {
	c := withUnstartedPool(t)
	c.put("a/suspect", "shard2", upgrading)
	c.down["shard2"] = true
	c.run(time.Minute)
	c.wantMoved("a/suspect", object.DefaultPool, handover.Suspect)
}
