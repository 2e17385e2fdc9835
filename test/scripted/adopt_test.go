package scripted

import (
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"flux-sharder/internal/fleet"
	"flux-sharder/internal/fleet/inventory"
	"flux-sharder/test/fixture"
)

const handMade = "helm-by-hand"

// withHandMadeShard returns a cluster with one shard of ours, and one of someone else's for the keys blue and green.
func withHandMadeShard(t *testing.T) *cluster {
	c := standard(t, fleet.Settings{Shards: 1, Settings: inventory.Settings{AdoptShards: true}})
	d := fixture.Standard(c.settings.Namespace)
	own := map[string]string{"app": handMade}
	d.Name, d.Labels, d.Spec.Selector, d.Spec.Template.Labels = handMade, own, &metav1.LabelSelector{MatchLabels: own}, own
	fixture.SetFlag(d, "watch-label-selector", fixture.KeyLabel+" in (blue,green)")
	c.storeDeployment(d)
	c.put("idle", "blue", idle)
	c.put("busy", "green", upgrading)
	return c
}

func (c *cluster) wantHandMadeShard(want bool) {
	c.t.Helper()
	if got := c.deployment(handMade) != nil; got != want {
		c.t.Fatalf("after %s, %s exists: %t, want %t", c.clock.Since(epoch), handMade, got, want)
	}
}

func TestShardWithSeveralKeysIsDeletedOnlyOnceAllAreEmpty(t *testing.T) {
	c := withHandMadeShard(t)
	c.run(time.Minute)
	c.wantKey("idle", "shard0")
	c.wantKey("busy", "green")
	c.wantHandMadeShard(true)

	c.put("busy", "green", idle)
	c.run(10 * time.Second)
	c.wantKey("busy", "shard0")
	c.wantHandMadeShard(false)
}

func TestRetiringShardThatIsDownKeepsItsMarkedReleasesUntilItIsScaledToZero(t *testing.T) {
	c := withHandMadeShard(t)
	c.edit(handMade, func(d *appsv1.Deployment) { d.Status.ReadyReplicas = 0 })
	c.run(5 * time.Minute)
	c.wantEvent("RetiringShardDown")
	c.wantKey("idle", "shard0")
	c.wantKey("busy", "green")

	c.edit(handMade, func(d *appsv1.Deployment) { d.Spec.Replicas = new(int32(0)) })
	c.run(10 * time.Second)
	c.wantKey("busy", "shard0")
	c.wantHandMadeShard(false)
}

func TestShardWhoseSelectorNamesAKeyThatItDoesNotMatchIsRetiredAndNeverRolled(t *testing.T) {
	for _, selector := range []string{" in (blue,green)," + fixture.KeyLabel + " notin (blue)", "="} {
		c := withHandMadeShard(t)
		c.deleteObject("busy")
		c.deleteObject("idle")
		c.edit(handMade, func(d *appsv1.Deployment) { fixture.SetFlag(d, "watch-label-selector", fixture.KeyLabel+selector) })
		c.run(time.Second)
		c.wantHandMadeShard(false)
	}
}
