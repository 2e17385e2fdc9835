package scripted

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"flux-sharder/internal/fleet"
	"flux-sharder/internal/fleet/shards"
	"flux-sharder/internal/object"
)

// restartTogether ends the processes under some keys at once. They come back one by one, seven seconds apart.
// The key "" is the main controller's. It returns the shards that were Flapping at any step.
func (c *cluster) restartTogether(keys ...string) (flapping []string) {
	for _, key := range keys {
		c.down[key] = true
		c.restarts[key]++
	}
	for second := range 60 {
		if i := second / 7; i < len(keys) {
			c.down[keys[i]] = false
		}
		c.run(time.Second)
		for _, sh := range c.last.Inventory.Shards {
			if sh.Reason == shards.ReasonFlapping && !slices.Contains(flapping, sh.Key) {
				flapping = append(flapping, sh.Key)
			}
		}
	}
	return flapping
}

func shardKeys(count int) (keys []string) {
	for i := range count {
		keys = append(keys, object.DefaultPool.Key(i))
	}
	return keys
}

func TestRestartsOfEveryControllerMoveNothingAndOneShardsOwnStillCount(t *testing.T) {
	for shards := 1; shards <= 3; shards++ {
		t.Run(fmt.Sprint(shards, " shards"), func(t *testing.T) {
			c := standard(t, fleet.Settings{Shards: shards, FallbackAfter: time.Minute}, "a", "b", "c")
			clear(c.moved)
			for range 4 {
				if flapping := c.restartTogether(append(shardKeys(shards), "")...); flapping != nil {
					t.Fatalf("%q are Flapping", flapping)
				}
			}
			if flapping := c.restartTogether("shard0"); flapping != nil || len(c.moved) > 0 {
				t.Fatalf("after one restart of its own, %q are Flapping, and the moves are %v", flapping, c.moved)
			}
			if flapping := c.restartTogether("shard0"); !slices.Equal(flapping, []string{"shard0"}) {
				t.Errorf("after two restarts of its own, %q are Flapping", flapping)
			}
		})
	}
}

func TestRestartOfItsOwnAndThenOneOfAllIsNoFlapping(t *testing.T) {
	c := standard(t, fleet.Settings{Shards: 2}, "a", "b")
	c.restartTogether("shard0")
	if flapping := c.restartTogether("shard0", "shard1", ""); flapping != nil {
		t.Errorf("%q are Flapping", flapping)
	}
}

func TestShardsThatAllRestartBesideASteadyMainControllerFlapAtTheThirdTime(t *testing.T) {
	c := standard(t, fleet.Settings{Shards: 2}, "a", "b")
	for range 2 {
		if flapping := c.restartTogether("shard0", "shard1"); flapping != nil {
			t.Fatalf("%q are Flapping", flapping)
		}
	}
	if flapping := c.restartTogether("shard0", "shard1"); len(flapping) != 2 {
		t.Errorf("only %q are Flapping", flapping)
	}
}

func TestTwoShardsFlapBesideASteadyThird(t *testing.T) {
	c := standard(t, fleet.Settings{Shards: 3}, "a", "b", "c")
	c.restartTogether("shard0", "shard1")
	if flapping := c.restartTogether("shard0", "shard1"); !slices.Equal(flapping, []string{"shard0", "shard1"}) {
		t.Errorf("%q are Flapping", flapping)
	}
}
