package fleet_test

import (
	"slices"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"

	"flux-sharder/internal/fleet"
	"flux-sharder/internal/fleet/inventory"
	"flux-sharder/internal/fleet/provision"
	"flux-sharder/internal/fleet/shards"
	"flux-sharder/internal/kinds/helm"
	"flux-sharder/internal/object"
	"flux-sharder/internal/snapshot"
	"flux-sharder/test/fixture"
)

var epoch = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

func settings(count int) *fleet.Settings {
	return &fleet.Settings{Settings: inventory.Settings{Program: helm.Kind.Program, Namespace: "flux-system"}, Shards: count}
}

// cluster has a main controller that leads, and these objects.
func cluster(objects ...*object.Object) *snapshot.Snapshot {
	main := fixture.Standard("flux-system")
	main.Status.ReadyReplicas = 1
	snap := &snapshot.Snapshot{Deployments: []appsv1.Deployment{*main}, Objects: &object.Store{}}
	pod, lease := fixture.LeadingPod(main, helm.Kind.LeaseName("!"+object.KeyLabel), epoch)
	snap.Pods = append(snap.Pods, pod)
	snap.Leases = append(snap.Leases, lease)
	for _, o := range objects {
		snap.Objects.Put(o, epoch)
	}
	return snap
}

func release(key string, activity object.Activity) *object.Object {
	return &object.Object{
		ID:        object.ID{Namespace: "team", Name: "app"},
		Placement: object.Placement{Key: key, Target: "team"},
		Status:    object.Status{Activity: activity, HasHistory: true},
	}
}

// A record that no survey has filled in shows a shard as empty and idle, so no decision may go by one.
func TestFirstDecisionTakesNoShardWithARunningObjectForEmptyOrIdle(t *testing.T) {
	for name, objects := range map[string][]*object.Object{"empty": nil, "at work": {release("shard0", object.Busy)}} {
		snap := cluster(objects...)
		surplus := fleet.Decide(epoch, settings(1), cluster(), &fleet.Memory{}).Inventory.Pools[0].Template.Deployment("shard0")
		surplus.UID = "shard0"
		snap.Deployments = append(snap.Deployments, *surplus)

		d := fleet.Decide(epoch, settings(0), snap, &fleet.Memory{})
		deleted := slices.ContainsFunc(d.Provision.Changes, func(c provision.Change) bool { return c.Action == shards.Delete })
		idle := d.Inventory.Shard("shard0").Stop.Idle
		if want := name == "empty"; deleted != want || idle != want {
			t.Errorf("%s: deleted is %t, and idle is %t", name, deleted, idle)
		}
	}
}

func TestMetricsOfTheMainControllerAreWantedOnlyForAMove(t *testing.T) {
	// A preview takes the shard for live.
	preview := settings(1)
	preview.Preview = true
	for name, objects := range map[string][]*object.Object{"no move": nil, "a move": {release(object.MainKey, object.AtRest)}} {
		d := fleet.Decide(epoch, preview, cluster(objects...), &fleet.Memory{})
		if got := d.WantsMetrics[object.MainKey]; got != (name == "a move") {
			t.Errorf("%s: they are wanted: %t", name, got)
		}
	}
}
