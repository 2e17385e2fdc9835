package scripted

import (
	"fmt"
	"testing"
	"time"

	"flux-sharder/internal/fleet"
	"flux-sharder/internal/object"
)

// rush has two shards of four workers, all held, and four more releases waiting on each. Only the statuses tell so.
func rush(t *testing.T) *cluster {
	c := standard(t, fleet.Settings{Shards: 2})
	c.refuse["ask"] = errUnreachable
	for shard := range 2 {
		key := fmt.Sprintf("shard%d", shard)
		for i := range 4 {
			c.put(fmt.Sprintf("first-%d/r%d", shard, i), key, upgrading)
			c.put(fmt.Sprintf("next-%d/r%d", shard, i), key, edited)
		}
	}
	c.run(10 * time.Second)
	return c
}

func TestWorkerBetweenTwoReleasesOfAQueueIsNoRefuge(t *testing.T) {
	c := rush(t)
	c.put("first-0/r0", "shard0", idle)
	c.run(3 * time.Second)
	c.wantKey("next-1/r0", "shard1")
}

func TestRefugeGetsNoMoreWaitingWorkThanItCanBegin(t *testing.T) {
	c := rush(t)
	for i := range 4 {
		c.put(fmt.Sprintf("then-1/r%d", i), "shard1", edited)
		c.put(fmt.Sprintf("first-0/r%d", i), "shard0", idle)
		c.put(fmt.Sprintf("next-0/r%d", i), "shard0", idle)
	}
	c.run(time.Second)
	if got := c.last.Placement.Transfers; len(got) != 1 || got[0].To != "shard0" {
		t.Errorf("transfers = %+v, want one of the two waiting groups sent to shard0", got)
	}
}

func TestShardThatWorkedOffALongQueueIsARefugeAtOnce(t *testing.T) {
	c := standard(t, fleet.Settings{Shards: 2})
	c.refuse["ask"] = errUnreachable
	all := func(namespace, key string, status object.Status) {
		for i := range 4 {
			c.put(fmt.Sprintf("%s/r%d", namespace, i), key, status)
		}
	}
	for round := range 8 {
		all(fmt.Sprintf("a-%d", round), "shard0", upgrading)
		all(fmt.Sprintf("b-%d", round), "shard1", upgrading)
		c.run(5 * time.Second)
		all(fmt.Sprintf("a-%d", round), "shard0", idle)
		all(fmt.Sprintf("b-%d", round), "shard1", idle)
	}
	c.run(2 * time.Second)

	all("a-0", "shard0", upgrading)
	c.put("a-1/r0", "shard0", edited)
	c.run(8 * time.Second)
	c.wantKey("a-1/r0", "shard1")
}
