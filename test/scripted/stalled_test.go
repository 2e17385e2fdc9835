package scripted

import (
	"strings"
	"testing"
	"time"

	"flux-sharder/internal/object"
	"flux-sharder/internal/snapshot"
)

// withTwoGroups returns a cluster whose shard0 has led for long, and has three tenants.
func withTwoGroups(t *testing.T) *cluster {
	c := sharded(t, 1)
	c.put("tenant-1/app", "shard0", idle)
	c.put("tenant-2/app", "shard0", idle)
	c.run(time.Minute)
	return c
}

func (c *cluster) restartedPods() (pods []string) {
	for _, write := range c.written("remove shard") {
		pods = append(pods, strings.TrimPrefix(write, "remove "))
	}
	return pods
}

func TestShardThatDoesNothingIsRestartedAndKeepsItsObjects(t *testing.T) {
	c := withTwoGroups(t)
	pod := c.firstPod()
	c.put("tenant-0/app", "shard0", edited)
	c.put("tenant-1/app", "shard0", edited)
	waited := c.until("its pod is deleted", func() bool { return len(c.restartedPods()) > 0 })
	equal(t, "the pods", []string{pod}, c.restartedPods())
	equal(t, "its cache was given a Lease to catch up", true, waited > lease)
	equal(t, "the state", "Stalled", string(c.last.Inventory.Shard("shard0").Reason))
	equal(t, "the keys", map[string]int{"shard0": 3}, c.spread())
	c.toldOnce("ChangesIgnored")
	c.toldOnce("ShardRestarted")
}

func TestShardIsNotRestartedForWhatATenantOrALoadCanBringAbout(t *testing.T) {
	fresh := object.Status{Generation: 1, Activity: object.AtRest, HasWork: true}
	for name, tc := range map[string]struct {
		change   func(*cluster)
		reported bool
	}{
		"one group waits": {
			change:   func(c *cluster) { c.put("tenant-1/app", "shard0", idle) },
			reported: true,
		},
		"it has tried them, and failed before it wrote a status": {
			change: func(c *cluster) { c.workers["shard0"] = object.Workers{Finished: 2} },
		},
		"the operator is paused": {
			change:   func(c *cluster) { c.Record.Entries[snapshot.PausedEntry] = "true" },
			reported: true,
		},
		"its workers are busy": {
			change: func(c *cluster) { c.workers["shard0"] = object.Workers{Active: 4, Queued: 2} },
		},
		"it cannot be asked": {
			change: func(c *cluster) { c.refuse["ask"] = errUnreachable },
		},
		"no controller has ever taken the objects": {
			change: func(c *cluster) {
				c.put("tenant-0/app", "shard0", fresh)
				c.put("tenant-1/app", "shard0", fresh)
			},
		},
	} {
		t.Run(name, func(t *testing.T) {
			c := withTwoGroups(t)
			c.put("tenant-0/app", "shard0", edited)
			c.put("tenant-1/app", "shard0", edited)
			tc.change(c)
			c.run(2 * time.Minute)
			equal(t, "restarted", nil, c.restartedPods())
			equal(t, "reported", tc.reported, len(c.told("ChangesIgnored")) > 0)
		})
	}
}
