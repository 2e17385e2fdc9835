package inventory_test

import (
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"

	"flux-sharder/internal/clone"
	"flux-sharder/internal/fleet/inventory"
	"flux-sharder/internal/fleet/shards"
	"flux-sharder/internal/object"
	"flux-sharder/internal/snapshot"
)

func TestShardsFollowAMainControllerThatIsGoneForGood(t *testing.T) {
	running := controller("helm-controller-shard0", "=shard0")
	running.Labels[clone.ManagedByLabel], running.Labels[clone.RoleLabel], running.Labels["app.kubernetes.io/part-of"] = object.Manager, "shard", "flux"
	stopped := *running.DeepCopy()
	stopped.Spec.Replicas, stopped.Annotations = new(int32(0)), map[string]string{shards.ParkedAnnotation: "true"}
	var sibling appsv1.Deployment
	sibling.Name, sibling.UID, sibling.Labels = "source-controller", "source", map[string]string{"app.kubernetes.io/part-of": "flux"}
	only := func(left ...appsv1.Deployment) *snapshot.Snapshot { return &snapshot.Snapshot{Deployments: left} }
	drained := only(running)
	drained.Record = snapshot.Record{Version: "1", Entries: map[string]string{snapshot.DrainedEntry: "true"}}

	for name, tc := range map[string]struct {
		before, after *snapshot.Snapshot
		atOnce, later shards.Actions
	}{
		"it was all of Flux":       {with(running), only(running), withoutTemplate, whileParked},
		"the rest of Flux stays":   {with(running, sibling), only(running, sibling), withoutTemplate, whileParked},
		"the rest of Flux went":    {with(running, sibling), only(running), whileParked, whileParked},
		"a restart wakes no shard": {only(stopped), only(stopped), whileParked, whileParked},
		"a drain goes ahead":       {with(running), drained, withoutTemplate, shards.Everything &^ shards.Roll},
	} {
		var memory inventory.Memory
		memory.Take(epoch, settings(), tc.before, wanted(1))
		atOnce := memory.Take(epoch, settings(), tc.after, wanted(1)).Pools[0]
		later := memory.Take(epoch.Add(30*time.Second), settings(), tc.after, wanted(1)).Pools[0]
		wantPossible(t, name+", at once", atOnce, tc.atOnce)
		wantPossible(t, name+", later", later, tc.later)
	}
}
