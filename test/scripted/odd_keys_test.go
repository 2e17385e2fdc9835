package scripted

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/api/validate/content"

	"flux-sharder/internal/object"
	"flux-sharder/test/fixture"
)

// labelled returns an object as it is read from the API server once a tenant has given it a value of the key label.
func labelled(name, value string) object.Object {
	id := fixture.ObjectKey(name)
	metadata := object.Metadata{Namespace: id.Namespace, Name: id.Name, Labels: map[string]string{object.KeyLabel: value}}
	o := metadata.Object("helm-controller")
	o.Status = idle
	return *o
}

// withOddKeys adds objects with the values that a tenant can write, and that look like keys of ours.
func withOddKeys(c *cluster) {
	for i, value := range []string{
		"", "main", "shard01", "shard99", strings.Repeat("k", 63),
		"handover-from-_x", "handover-from-handover-from-shard1", "handover-from-" + strings.Repeat("k", 49),
		"handover-from-main", "handover-from-shard1", "handover-from-shard99", "handover-from-gone-shard0", "handover-from-blue",
	} {
		c.storeObject(labelled(fmt.Sprintf("odd/app-%d", i), value))
	}
}

func TestNoValueOfTheKeyLabelBlocksADrainAShrinkOrARollout(t *testing.T) {
	for name, finish := range map[string]func(*cluster){
		"drain": func(c *cluster) {
			c.drain("")
			c.untilReached()
		},
		"shrink": func(c *cluster) {
			c.settings.Shards = 1
			c.start()
			c.until("shard1 is deleted", func() bool { return c.deployment(fixture.ShardPrefix+"shard1") == nil })
		},
		"rollout": func(c *cluster) {
			c.setTag("v1.6.6")
			c.until("both shards have rolled", func() bool { return len(c.told("ShardRolled")) == 2 })
		},
	} {
		t.Run(name, func(t *testing.T) {
			c := sharded(t, 2)
			withOddKeys(c)
			finish(c)
			c.run(time.Minute)
			for _, write := range c.written("key ") {
				name := strings.TrimPrefix(write, "key ")
				equal(t, "what is wrong with the key of "+name, 0, len(content.IsLabelValue(c.key(name))))
			}
			equal(t, "objects in transit", 0, len(c.last.Survey.InTransit))
			equal(t, "errors", 0, len(c.errors))
		})
	}
}
