package fleet_test

import (
	"maps"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"flux-sharder/internal/fleet"
	"flux-sharder/internal/fleet/provision"
	"flux-sharder/internal/snapshot"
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
	c.wantEvent("SourceRollingOut")
	c.wantKey("a", "")

	c.pods = nil
	c.run(time.Minute)
	c.wantKey("a", "shard0")
}

func TestEmptySnapshotChangesNothing(t *testing.T) {
	c := newCluster(t, fleet.Settings{Shards: 2}, "a")
	c.put("new", "", atRest)
	c.restart()
	d := c.decider.Step(c.now, &snapshot.Snapshot{Objects: &c.store})
	maps.DeleteFunc(d.Provision.Fences, func(_ string, held bool) bool { return !held })
	if diff := cmp.Diff(&provision.Plan{}, d.Provision, cmpopts.EquateEmpty()); diff != "" || len(d.Placement.Moves) > 0 || d.Finished() {
		t.Errorf("moves %v, finished is %t, and (-want +got):\n%s", d.Placement.Moves, d.Finished(), diff)
	}
	if move, ok := c.decider.Observe(nil, c.store.Get(id("new")), c.now); ok {
		t.Errorf("admitted a release to %s", move.To)
	}
}
