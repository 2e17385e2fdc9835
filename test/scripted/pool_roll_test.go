package scripted

import (
	"fmt"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"flux-sharder/internal/clone"
	"flux-sharder/internal/fleet"
	"flux-sharder/internal/object"
	"flux-sharder/test/fixture"
)

func withMemory(limit string) clone.Options {
	return clone.Options{Resources: corev1.ResourceRequirements{Limits: corev1.ResourceList{corev1.ResourceMemory: resource.MustParse(limit)}}}
}

// twoLanes has all releases of the default pool on shard0, and all of prod on prod-shard0.
func twoLanes(t *testing.T) *cluster {
	settings := withPool(fleet.Settings{Shards: 2}, "prod", fleet.Pool{Shards: 2, Clone: withMemory("4Gi")})
	return standard(t, settings, "a", "a/2", "prod-a", "prod-a/2")
}

// rollOrder lists the shards in the order in which they get an image.
func (c *cluster) rollOrder(image string, period time.Duration) (keys []string) {
	for range period / time.Second {
		c.run(time.Second)
		for _, key := range c.running(image) {
			if !slices.Contains(keys, key) {
				keys = append(keys, key)
			}
		}
	}
	return keys
}

func (c *cluster) wantMemory(key, want string) {
	c.t.Helper()
	d := c.deployment(fixture.ShardPrefix + key)
	if got := fixture.HelmContainer(d).Resources.Limits.Memory().String(); got != want {
		c.t.Fatalf("after %s, %s has a memory limit of %s, want %s", c.clock.Since(epoch), key, got, want)
	}
}

// pin declares an object's key.
func (c *cluster) pin(name, key string) {
	c.put(name, key, idle)
	c.storeObject(object.Object{ID: id(name), Placement: object.Placement{Key: key, DeclaredBy: "kustomize-controller"}, Status: idle})
}

func TestChangeToMainReachesTheEmptiestShardFirstAndNamedPoolsLast(t *testing.T) {
	c := twoLanes(t)
	c.setImage(goodImage)
	want := []string{"shard1", "shard0", "prod-shard1", "prod-shard0"}
	if got := c.rollOrder(goodImage, 5*time.Minute); !slices.Equal(got, want) {
		t.Errorf("the shards rolled in the order %q, want %q", got, want)
	}
}

func TestHaltInTheDefaultPoolSparesTheNamedOnes(t *testing.T) {
	c := twoLanes(t)
	c.setImage(badImage)
	c.run(5 * time.Minute)
	c.start()
	c.run(time.Hour)
	c.wantRunning(badImage, "shard1")
	c.wantEvent("RolloutQueued")

	c.setImage(goodImage)
	c.run(5 * time.Minute)
	c.wantRunning(goodImage, "prod-shard0", "prod-shard1", "shard0", "shard1")
}

func TestWithNoDefaultShardsOneShardInAllTriesAChange(t *testing.T) {
	settings := withPool(withPool(fleet.Settings{}, "prod", fleet.Pool{Shards: 1}), "test", fleet.Pool{Shards: 2})
	c := standard(t, settings, "prod-a", "test-a")
	c.setImage(badImage)
	c.run(time.Hour)
	c.wantRunning(badImage, "test-shard1")

	c.setImage(goodImage)
	want := []string{"test-shard1", "test-shard0", "prod-shard0"}
	if got := c.rollOrder(goodImage, 10*time.Minute); !slices.Equal(got, want) {
		t.Errorf("the shards rolled in the order %q, want %q", got, want)
	}
}

func TestOneNamedPoolTriesAChangeThatTheDefaultPoolOverrides(t *testing.T) {
	settings := withPool(withPool(fleet.Settings{Shards: 1}, "prod", fleet.Pool{Shards: 1}), "test", fleet.Pool{Shards: 2})
	settings.Clone.PodPatch = []byte(`{"spec": {"containers": [{"name": "manager", "image": "` + goodImage + `"}]}}`)
	c := standard(t, settings, "a", "prod-a", "test-a")
	c.setImage(badImage)
	c.run(time.Hour)
	c.wantRunning(badImage, "test-shard1")
}

func TestBusyDefaultPoolDoesNotPassAnUntriedChangeOn(t *testing.T) {
	c := standard(t, withPool(fleet.Settings{Shards: 1}, "prod", fleet.Pool{Shards: 1}), "a", "prod-a")
	c.put("a", "shard0", upgrading)
	c.setImage(badImage)
	c.run(time.Hour)
	c.wantRunning(badImage)
}

func TestSlowReconcileHaltsNoRolloutOnceItsShardHasDownloaded(t *testing.T) {
	c := standard(t, withPool(fleet.Settings{Shards: 1}, "prod", fleet.Pool{Shards: 1}), "a", "b", "prod-a")
	c.setImage(goodImage)
	c.run(10 * time.Second)
	c.put("a", "shard0", object.Status{Generation: 2, Activity: object.Working, Reconciling: c.clock.Now().Unix(), HasHistory: true})
	c.run(time.Minute)
	c.wantRunning(goodImage, "shard0")
	c.download("b")
	c.run(time.Minute)
	c.wantRunning(goodImage, "prod-shard0", "shard0")
}

func TestPoolsOwnChangeDoesNotWaitForAPoolThatItsOwnPatchHasHalted(t *testing.T) {
	c := twoLanes(t)
	c.settings.Clone.PodPatch = []byte(`{"spec": {"containers": [{"name": "manager", "image": "` + badImage + `"}]}}`)
	c.start()
	c.run(5 * time.Minute)
	c.wantEvent("RolloutHalted")

	c.settings.Named[0].Clone.Resources = withMemory("8Gi").Resources
	c.start()
	c.run(5 * time.Minute)
	c.wantMemory("prod-shard0", "8Gi")
	c.wantMemory("prod-shard1", "8Gi")
}

func TestTenantThatIsNeverIdleDoesNotKeepAChangeFromOtherPools(t *testing.T) {
	c := twoLanes(t)
	c.put("a", "shard0", upgrading)
	c.setImage(goodImage)
	c.run(c.settings.IdleWait)
	c.wantRunning(goodImage, "shard1")
	c.run(5 * time.Minute)
	c.wantRunning(goodImage, "prod-shard0", "prod-shard1", "shard1")
}

func TestPinnedShardKeepsItsSettingsWhenItsPoolIsRemovedOrDrained(t *testing.T) {
	for name, leave := range map[string]func(*cluster){
		"removed": func(c *cluster) {
			c.settings.Named = nil
			c.settings.Pools = nil
			c.settings.Policy.Rules = nil
		},
		"drained by other settings": func(c *cluster) {
			c.mark("", "true")
			c.settings.Named[0].Clone.Resources = corev1.ResourceRequirements{}
		},
	} {
		t.Run(name, func(t *testing.T) {
			c := twoLanes(t)
			c.pin("prod-a", "prod-shard0")
			leave(c)
			c.start()
			c.run(30 * time.Minute)
			c.wantMemory("prod-shard0", "4Gi")
			if c.deployment(fixture.ShardPrefix+"prod-shard1") != nil {
				t.Error("the empty shard is still there")
			}
		})
	}
}

func TestShardComesBackForAKeyThatReturnsAfterAShrink(t *testing.T) {
	c := standard(t, fleet.Settings{Shards: 2}, "a", "b")
	c.settings.Shards = 1
	c.start()
	c.run(time.Minute)
	c.wantKey("b", "shard0")

	c.pin("b", "shard1")
	c.pin("c", "shard7")
	c.run(time.Minute)
	if sh := c.last.Inventory.Shard("shard1"); sh == nil || !sh.Health.Alive {
		t.Error("nothing runs the key that has returned")
	}
	if c.last.Inventory.Shard("shard7") != nil {
		t.Error("a pin has ordered a shard that never was")
	}

	c.put("b", "", idle)
	c.run(time.Minute)
	if c.last.Inventory.Shard("shard1") != nil {
		t.Error("the shard has outlasted the pin")
	}
}

func TestPinsOrderOnlyAFewShardsFromADrain(t *testing.T) {
	c := standard(t, fleet.Settings{Shards: 1}, "a")
	for i := range 20 {
		c.pin(fmt.Sprint("b/", i), object.DefaultPool.Key(i+1))
	}
	c.mark("", "true")
	c.run(time.Minute)
	if shards := len(c.Deployments.List()) - 1; shards != 4 {
		t.Errorf("there are %d shards", shards)
	}
}
