package fleet_test

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"flux-sharder/internal/fleet"
	"flux-sharder/test/fixture"
)

func TestNothingIsLabelledWhileAnOldPodOfTheMainControllerLacksTheSelector(t *testing.T) {
	c := newCluster(t, fleet.Settings{Shards: 1})
	old := c.deployments[0].DeepCopy()
	fixture.SetFlag(old, "watch-label-selector", "")
	c.pods = []corev1.Pod{{
		ObjectMeta: metav1.ObjectMeta{Name: "old", UID: "old", Labels: old.Spec.Template.Labels},
		Spec:       old.Spec.Template.Spec,
	}}
	c.put("a", "", atRest)
	c.run(time.Minute)
	c.wantNotice("SourceRollingOut")
	c.wantKey("a", "")

	c.pods = nil
	c.run(time.Minute)
	c.wantKey("a", "shard0")
}
