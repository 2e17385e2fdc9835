package scripted

import (
	"strconv"
	"testing"
	"time"

	"flux-sharder/internal/fleet"
)

// saturate gives a namespace four upgrades on a shard that never end, and a fifth that waits.
func (c *cluster) saturate(namespace, key string) {
	for i := range 4 {
		c.put(namespace+"/"+strconv.Itoa(i), key, upgrading)
	}
	c.put(namespace+"/next", key, edited)
}

// crowded has "noisy" saturate shard0, where "neighbour" has work waiting. The
// other shard has as many releases, so that rebalancing has no say.
func crowded(t *testing.T) *cluster {
	c := standard(t, fleet.Settings{Shards: 2})
	for i := range 7 {
		c.put("other/r"+strconv.Itoa(i), "shard1", idle)
	}
	c.saturate("noisy", "shard0")
	c.put("neighbour", "shard0", edited)
	c.put("neighbour/2", "shard0", idle)
	return c
}

func TestNeighbourFleesForGoodAndTheNoisyTenantStays(t *testing.T) {
	c := crowded(t)
	c.run(8 * time.Second)
	for range 60 {
		c.wantKey("neighbour", "shard1")
		c.wantKey("noisy/next", "shard0")
		c.put("neighbour", "shard1", idle)
		c.run(30 * time.Second)
	}
}

func TestNeighbourWithADeletedReleaseStillFlees(t *testing.T) {
	c := crowded(t)
	deleted := uninstalling
	deleted.Deleted = c.clock.Now().Unix()
	c.put("neighbour/2", "shard0", deleted)
	c.run(8 * time.Second)
	c.wantKey("neighbour", "shard1")
}

func TestNothingMovesWhenEveryShardIsSaturated(t *testing.T) {
	c := crowded(t)
	c.saturate("loud", "shard1")
	for range 60 {
		c.run(10 * time.Second)
		c.wantKey("neighbour", "shard0")
		c.wantKey("other/r0", "shard1")
		c.wantEvent("AllShardsSaturated")
	}
}
