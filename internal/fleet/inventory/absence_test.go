package inventory_test

import (
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"

	"flux-sharder/internal/clone"
	"flux-sharder/internal/fleet/inventory"
	"flux-sharder/internal/object"
	"flux-sharder/internal/snapshot"
)

func TestShardsFollowAMainControllerThatIsGoneForGood(t *testing.T) {
	running := controller("helm-controller-shard0", "=shard0")
	running.Labels[clone.ManagedByLabel], running.Labels[clone.RoleLabel], running.Labels["app.kubernetes.io/part-of"] = object.Manager, "shard", "flux"
	stopped := *running.DeepCopy()
	stopped.Spec.Replicas, stopped.Annotations = new(int32(0)), map[string]string{inventory.ParkedAnnotation: "true"}
	var sibling appsv1.Deployment
	sibling.Name, sibling.UID, sibling.Labels = "source-controller", "source", map[string]string{"app.kubernetes.io/part-of": "flux"}
	only := func(left ...appsv1.Deployment) *snapshot.Snapshot { return &snapshot.Snapshot{Deployments: left} }
	drained := only(running)
	drained.Record = snapshot.Record{Version: "1", Entries: map[string]string{snapshot.DrainedEntry: "true"}}

	for name, tc := range map[string]struct {
		before, after *snapshot.Snapshot
		atOnce, later inventory.Mode
	}{
		"it was all of Flux":       {with(running), only(running), inventory.NoTemplate, inventory.Parked},
		"the rest of Flux stays":   {with(running, sibling), only(running, sibling), inventory.NoTemplate, inventory.Parked},
		"the rest of Flux went":    {with(running, sibling), only(running), inventory.Parked, inventory.Parked},
		"a restart wakes no shard": {only(stopped), only(stopped), inventory.Parked, inventory.Parked},
		"a drain goes ahead":       {with(running), drained, inventory.NoTemplate, inventory.Normal},
	} {
		var taker inventory.Taker
		taker.Take(epoch, settings(), tc.before, 1)
		atOnce, later := taker.Take(epoch, settings(), tc.after, 1).Mode, taker.Take(epoch.Add(30*time.Second), settings(), tc.after, 1).Mode
		if atOnce != tc.atOnce || later != tc.later {
			t.Errorf("%s: the mode is %d and then %d, want %d and %d", name, atOnce, later, tc.atOnce, tc.later)
		}
	}
}
