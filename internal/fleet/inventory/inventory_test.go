package inventory_test

import (
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"flux-sharder/internal/clone"
	"flux-sharder/internal/fleet/inventory"
	"flux-sharder/internal/kinds/helm"
	"flux-sharder/internal/object"
	"flux-sharder/internal/snapshot"
	"flux-sharder/test/fixture"
)

var epoch = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

func settings() *inventory.Settings {
	return &inventory.Settings{Program: helm.Kind.Program, Namespace: "flux-system", Pools: object.Pools{"data-"}}
}

// controller returns a Ready Deployment whose selector is the key label and then this text.
func controller(name, selector string) appsv1.Deployment {
	d := fixture.Standard("flux-system")
	d.Name, d.UID, d.Labels, d.Status.ReadyReplicas = name, types.UID(name), map[string]string{}, 1
	if selector != "" {
		fixture.SetFlag(d, "watch-label-selector", object.KeyLabel+selector)
	}
	return *d
}

func with(others ...appsv1.Deployment) *snapshot.Snapshot {
	return &snapshot.Snapshot{Deployments: append([]appsv1.Deployment{controller("helm-controller", "")}, others...)}
}

// leading adds a pod of the Deployment with an index, which holds the Lease of a selector.
func leading(snap *snapshot.Snapshot, i int, selector string) *snapshot.Snapshot {
	pod, lease := fixture.LeadingPod(&snap.Deployments[i], helm.Kind.LeaseName(selector), epoch)
	snap.Pods, snap.Leases = append(snap.Pods, pod), append(snap.Leases, lease)
	return snap
}

const unkeyed = "!" + object.KeyLabel

func TestZeroValuesAllowNothing(t *testing.T) {
	if inv := (inventory.Inventory{}); inv.Mode != inventory.Frozen || inv.MainWatches("") {
		t.Errorf("a zero inventory is %+v", inv)
	}
	if sh := (inventory.Shard{Deployment: &appsv1.Deployment{}}); !sh.Foreign() || sh.Managed() {
		t.Error("a Deployment of unknown ownership is ours")
	}
	if inv := new(inventory.Taker).Take(epoch, settings(), &snapshot.Snapshot{}, 2); inv.Mode != inventory.Frozen || !inv.Blocked || inv.MainReady {
		t.Errorf("an empty snapshot gives %+v", inv)
	}
}

func TestModeFollowsTheMainController(t *testing.T) {
	for name, tc := range map[string]struct {
		change func(*appsv1.Deployment)
		want   inventory.Mode
	}{
		"in order":    {func(*appsv1.Deployment) {}, inventory.Normal},
		"no selector": {func(d *appsv1.Deployment) { fixture.SetFlag(d, "watch-label-selector", "") }, inventory.Overlapping},
		"no replicas": {func(d *appsv1.Deployment) { d.Spec.Replicas = new(int32(0)) }, inventory.Parked},
		"deleted":     {func(d *appsv1.Deployment) { d.DeletionTimestamp = &metav1.Time{} }, inventory.NoTemplate},
		"too old":     {func(d *appsv1.Deployment) { fixture.HelmContainer(d).Image = "helm-controller:v0.37.0" }, inventory.Frozen},
	} {
		var taker inventory.Taker
		taker.Take(epoch, settings(), with(), 1)
		snap := with()
		snap.Deployments[0].ResourceVersion = "2"
		tc.change(&snap.Deployments[0])
		if inv := taker.Take(epoch, settings(), snap, 1); inv.Mode != tc.want {
			t.Errorf("%s: the mode is %d, want %d: %v", name, inv.Mode, tc.want, inv.Events)
		}
	}
}

func TestDeploymentIsOursOnlyIfWeMadeItOrMayAdoptIt(t *testing.T) {
	type owners = map[string]inventory.Ownership
	ours, declared := controller("helm-controller-shard0", "=shard0"), controller("theirs", "=shard0")
	ours.Labels[clone.ManagedByLabel], declared.Labels["kustomize.toolkit.fluxcd.io/name"] = object.Manager, "infra"
	for name, tc := range map[string]struct {
		snap  *snapshot.Snapshot
		adopt bool
		want  owners
	}{
		"ours":                     {with(ours), false, owners{"shard0": inventory.Owned}},
		"made by hand":             {with(controller("theirs", "=shard0")), false, owners{"shard0": inventory.Foreign}},
		"adopted":                  {with(controller("theirs", "=shard0")), true, owners{"shard0": inventory.Adopting}},
		"other keys":               {with(controller("theirs", " in (a,b)")), true, owners{"a": inventory.Retiring, "b": inventory.Retiring}},
		"the legacy shard":         {with(controller("legacy", "=a")), false, owners{"a": inventory.Retiring}},
		"still in Git":             {with(declared), true, owners{"shard0": inventory.Foreign}},
		"two for one key":          {with(ours, controller("theirs", "=shard0")), true, owners{"shard0": inventory.Foreign}},
		"our name and not our key": {with(controller("helm-controller-shard0", "=a")), false, owners{"shard0": inventory.Foreign}},
		"another pool's":           {with(controller("theirs", "=data-shard0")), true, owners{}},
		"ours and another pool's":  {with(controller("theirs", " in (shard0,data-shard0)")), true, owners{"shard0": inventory.Foreign}},
	} {
		s, got := settings(), owners{}
		s.AdoptShards, s.LegacyShard = tc.adopt, "legacy"
		for _, sh := range new(inventory.Taker).Take(epoch, s, tc.snap, 1).Shards {
			if sh.Deployment != nil {
				got[sh.Key] = sh.Ownership
			}
		}
		if diff := cmp.Diff(tc.want, got); diff != "" {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
	}
}

func TestRivalFreezesEverythingUntilItsLeaseHasRunOutTwice(t *testing.T) {
	var taker inventory.Taker
	s, snap := settings(), with()
	s.Rivals = []inventory.Rival{{Lease: "rival"}}
	snap.Leases = []coordinationv1.Lease{{
		ObjectMeta: metav1.ObjectMeta{Name: "rival"},
		Spec:       coordinationv1.LeaseSpec{HolderIdentity: new("theirs"), RenewTime: &metav1.MicroTime{Time: epoch.Add(-time.Minute)}},
	}}
	for _, after := range []time.Duration{0, 29 * time.Second, 30 * time.Second} {
		inv, want := taker.Take(epoch.Add(after), s, snap, 1), after < 30*time.Second
		if inv.Yielding != want || (inv.Mode == inventory.Frozen) != want {
			t.Errorf("after %s yielding is %t in mode %d", after, inv.Yielding, inv.Mode)
		}
	}
}
