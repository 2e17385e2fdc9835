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
	"flux-sharder/internal/fleet/shards"
	"flux-sharder/internal/kinds/helm"
	"flux-sharder/internal/object"
	"flux-sharder/internal/snapshot"
	"flux-sharder/test/fixture"
)

var epoch = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

func settings() *inventory.Settings {
	return &inventory.Settings{Program: helm.Kind.Program, Namespace: "flux-system", Pools: object.Pools{"data-"}}
}

// wanted has a default pool of so many shards, and a named one of none.
func wanted(count int) []inventory.WantedPool {
	return []inventory.WantedPool{{Count: count}, {Clone: clone.Options{Pool: "data-"}}}
}

// These are what each state of the install must leave room for.
const (
	nothing         shards.Actions = 0
	whileParked                    = shards.Fence | shards.Stop
	whileOverlapped                = shards.Fence | shards.Stop | shards.Start | shards.Rescue | shards.HandBack
	withoutTemplate                = shards.Fence | shards.Stop | shards.Start | shards.Admit | shards.Place | shards.Move | shards.Rescue
)

func wantPossible(t *testing.T, name string, pool *shards.Pool, want shards.Actions) {
	t.Helper()
	if pool.Possible != want || pool.Allowed != want {
		t.Errorf("%s: %012b is possible and %012b allowed, want %012b", name, pool.Possible, pool.Allowed, want)
	}
	if pool.Parked != (want == whileParked) || pool.Overlapped != (want == whileOverlapped) {
		t.Errorf("%s: parked is %t, and overlapped is %t", name, pool.Parked, pool.Overlapped)
	}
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
	if inv := (inventory.Inventory{}); (shards.Pool{}).Allows(shards.Everything, "") || inv.MainWatches("") {
		t.Errorf("a zero inventory is %+v", inv)
	}
	if sh := (shards.Workload{Deployment: &appsv1.Deployment{}}); sh.Ours() || sh.Managed() {
		t.Error("a Deployment of unknown ownership is ours")
	}
	inv := new(inventory.Memory).Take(epoch, settings(), &snapshot.Snapshot{}, wanted(2))
	wantPossible(t, "an empty snapshot", inv.Pools[0], nothing)
	if !inv.Blocked() || inv.MainReady {
		t.Errorf("an empty snapshot gives %+v", inv)
	}
}

func TestPermissionsFollowTheMainController(t *testing.T) {
	for name, tc := range map[string]struct {
		change func(*appsv1.Deployment)
		want   shards.Actions
	}{
		"in order":    {func(*appsv1.Deployment) {}, shards.Everything},
		"no selector": {func(d *appsv1.Deployment) { fixture.SetFlag(d, "watch-label-selector", "") }, whileOverlapped},
		"no replicas": {func(d *appsv1.Deployment) { d.Spec.Replicas = new(int32(0)) }, whileParked},
		"deleted":     {func(d *appsv1.Deployment) { d.DeletionTimestamp = &metav1.Time{} }, withoutTemplate},
		"too old":     {func(d *appsv1.Deployment) { fixture.HelmContainer(d).Image = "helm-controller:v0.37.0" }, nothing},
	} {
		var memory inventory.Memory
		memory.Take(epoch, settings(), with(), wanted(1))
		snap := with()
		snap.Deployments[0].ResourceVersion = "2"
		tc.change(&snap.Deployments[0])
		wantPossible(t, name, memory.Take(epoch, settings(), snap, wanted(1)).Pools[0], tc.want)
	}
}

func TestDeploymentIsOursOnlyIfWeMadeItOrMayAdoptIt(t *testing.T) {
	type owners = map[string]shards.Ownership
	ours, declared := controller("helm-controller-shard0", "=shard0"), controller("theirs", "=shard0")
	ours.Labels[clone.ManagedByLabel], declared.Labels["kustomize.toolkit.fluxcd.io/name"] = object.Manager, "infra"
	for name, tc := range map[string]struct {
		snap  *snapshot.Snapshot
		adopt bool
		want  owners
	}{
		"ours":                     {with(ours), false, owners{"shard0": shards.Owned}},
		"made by hand":             {with(controller("theirs", "=shard0")), false, owners{"shard0": shards.NotOurs}},
		"adopted":                  {with(controller("theirs", "=shard0")), true, owners{"shard0": shards.Adopting}},
		"other keys":               {with(controller("theirs", " in (a,b)")), true, owners{"a": shards.Retiring, "b": shards.Retiring}},
		"the legacy shard":         {with(controller("legacy", "=a")), false, owners{"a": shards.Retiring}},
		"still in Git":             {with(declared), true, owners{"shard0": shards.NotOurs}},
		"two for one key":          {with(ours, controller("theirs", "=shard0")), true, owners{"shard0": shards.NotOurs}},
		"our name and not our key": {with(controller("helm-controller-shard0", "=a")), false, owners{"shard0": shards.NotOurs}},
		"another pool's":           {with(controller("theirs", "=data-shard0")), true, owners{}},
		"ours and another pool's":  {with(controller("theirs", " in (shard0,data-shard0)")), true, owners{"shard0": shards.NotOurs}},
	} {
		s, got := settings(), owners{}
		s.AdoptShards, s.LegacyShard = tc.adopt, "legacy"
		for _, sh := range new(inventory.Memory).Take(epoch, s, tc.snap, wanted(1)).Pools[0].Shards {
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
	var memory inventory.Memory
	s, snap := settings(), with()
	s.Rivals = []inventory.Rival{{Lease: "rival"}}
	snap.Leases = []coordinationv1.Lease{{
		ObjectMeta: metav1.ObjectMeta{Name: "rival"},
		Spec:       coordinationv1.LeaseSpec{HolderIdentity: new("theirs"), RenewTime: &metav1.MicroTime{Time: epoch.Add(-time.Minute)}},
	}}
	for _, after := range []time.Duration{0, 29 * time.Second, 30 * time.Second} {
		inv, want := memory.Take(epoch.Add(after), s, snap, wanted(1)), after < 30*time.Second
		if inv.Yielding != want || (inv.Pools[0].Possible == nothing) != want {
			t.Errorf("after %s yielding is %t with %+v", after, inv.Yielding, inv.Pools[0].Permissions)
		}
	}
}

func TestPauseAndDrainsTakePermissionsAway(t *testing.T) {
	const allButRoll = shards.Everything &^ shards.Roll
	for name, tc := range map[string]struct {
		entry, only string
		want        shards.Permissions
	}{
		"paused": {
			entry: snapshot.PausedEntry,
			want:  shards.Permissions{Possible: shards.Everything, Allowed: shards.Admit | shards.Fence | shards.Start | shards.Create},
		},
		"drained":            {entry: snapshot.DrainedEntry, want: shards.Permissions{Possible: allButRoll, Allowed: allButRoll}},
		"draining one shard": {only: "shard1", want: shards.Permissions{Possible: allButRoll, Allowed: allButRoll, Only: "shard1"}},
	} {
		s := settings()
		s.Only = tc.only
		snap := with()
		snap.Record = snapshot.Record{Version: "1", Entries: map[string]string{tc.entry: "true"}}
		if got := new(inventory.Memory).Take(epoch, s, snap, wanted(2)).Pools[0].Permissions; got != tc.want {
			t.Errorf("%s: got %+v, want %+v", name, got, tc.want)
		}
	}
}
