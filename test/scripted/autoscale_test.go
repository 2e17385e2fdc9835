package scripted

import (
	"testing"
	"time"

	"flux-sharder/internal/fleet"
	"flux-sharder/internal/fleet/autoscale"
)

func TestRestartKeepsTheAutoCount(t *testing.T) {
	c := standard(t, fleet.Settings{Auto: &autoscale.Limits{Min: 1, Max: 8, PerShard: 2, ShrinkAfter: 30 * time.Minute}}, "a", "b", "c", "d", "e")
	c.wantCount(3)
	for _, name := range []string{"b", "c", "d", "e"} {
		c.deleteObject(name)
	}
	c.start()
	c.run(29 * time.Minute)
	c.wantCount(3)
	c.run(2 * time.Minute)
	c.wantCount(2)
}

func TestRestartDoesNotCountAShardThatIsBeingEmptied(t *testing.T) {
	c := standard(t, fleet.Settings{Auto: &autoscale.Limits{Min: 1, Max: 8, PerShard: 2, ShrinkAfter: time.Minute}}, "a", "b", "c")
	c.put("b", "shard1", upgrading)
	c.deleteObject("a")
	c.deleteObject("c")
	c.run(2 * time.Minute)
	c.wantCount(1)
	c.wantKey("b", "shard1")
	c.start()
	c.run(time.Second)
	c.wantCount(1)
}
