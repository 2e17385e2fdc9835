package scripted

import (
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/utils/ptr"

	"flux-sharder/internal/fleet"
	"flux-sharder/test/fixture"
)

func TestBusyShardFollowsMainToZeroOnlyAfterALongWait(t *testing.T) {
	for idleWait, wait := range map[time.Duration]time.Duration{0: 10 * time.Minute, time.Hour: time.Hour} {
		c := standard(t, fleet.Settings{Shards: 2}, "a", "b")
		c.settings.IdleWait = idleWait
		c.start()
		want := func(key string, replicas int32) {
			t.Helper()
			if got := ptr.Deref(c.deployment(fixture.ShardPrefix+key).Spec.Replicas, 1); got != replicas {
				t.Fatalf("after %s with --idle-wait=%s, %s has %d replicas, want %d", c.clock.Since(epoch), idleWait, key, got, replicas)
			}
		}
		c.put("a", "shard0", upgrading)
		c.edit("helm-controller", func(d *appsv1.Deployment) { d.Spec.Replicas = new(int32(0)) })
		c.run(wait)
		want("shard0", 1)
		want("shard1", 0)
		c.run(2 * time.Second)
		want("shard0", 0)
	}
}
