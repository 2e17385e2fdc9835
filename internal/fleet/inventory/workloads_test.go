package inventory_test

import (
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"flux-sharder/internal/events"
	"flux-sharder/internal/fleet/inventory"
	"flux-sharder/internal/object"
	"flux-sharder/internal/snapshot"
	"flux-sharder/test/fixture"
)

func says(inv *inventory.Inventory, reason string) bool {
	return slices.ContainsFunc(inv.Events, func(e events.Event) bool { return e.Reason == reason })
}

// theirs returns someone else's controller with a selector, and pod labels of its own.
func theirs(selector string, changes ...func(*appsv1.Deployment)) appsv1.Deployment {
	d, own := controller("theirs", ""), map[string]string{"app": "theirs"}
	d.Spec.Selector, d.Spec.Template.Labels = &metav1.LabelSelector{MatchLabels: own}, own
	fixture.SetFlag(&d, "watch-label-selector", selector)
	for _, change := range changes {
		change(&d)
	}
	return d
}

func inShell(d *appsv1.Deployment) {
	c := fixture.HelmContainer(d)
	c.Command, c.Args = []string{"sh", "-c"}, []string{"exec helm-controller --enable-leader-election --watch-label-selector=$SELECTOR"}
}

func TestKeysThatAnotherControllerMayRunAreLeftAlone(t *testing.T) {
	shard1, both := object.Selector("shard1"), []string{"shard0", "shard1"}
	statefulSet, otherFlux := leading(with(theirs(shard1)), 1, shard1), with(theirs("flux=b,"+shard1))
	statefulSet.Deployments, statefulSet.Pods[0].OwnerReferences = statefulSet.Deployments[:1], []metav1.OwnerReference{{Kind: "StatefulSet", Controller: new(true)}}
	fixture.SetFlag(&otherFlux.Deployments[0], "watch-label-selector", "flux=a,"+unkeyed)
	for name, tc := range map[string]struct {
		snap    *snapshot.Snapshot
		foreign []string
		unsure  bool
		event   string
	}{
		"unreadable":                  {with(theirs("", inShell)), both, true, "UnreadableController"},
		"its Lease proves nothing":    {leading(with(theirs("", inShell)), 1, "a=b"), both, true, "UnreadableController"},
		"its Lease proves its key":    {leading(with(theirs("", inShell)), 1, shard1), []string{"shard1"}, false, "UnreadableController"},
		"unreadable and switched off": {snap: with(theirs("", inShell, func(d *appsv1.Deployment) { d.Spec.Replicas = new(int32(0)) }))},
		"a StatefulSet":               {snap: statefulSet, foreign: []string{"shard1"}},
		"by a label of its own":       {with(theirs("team=a")), both, false, "OverlappingController"},
		"another Flux's shard1":       {snap: otherFlux},
		"it overrides our manager":    {snap: with(theirs(object.Selector("blue"), flag("override-manager", "flux"))), event: "KeyOverridden"},
	} {
		s, foreign := settings(), []string(nil)
		s.MainName = "helm-controller"
		inv := new(inventory.Memory).Take(epoch, s, tc.snap, wanted(2))
		for _, sh := range inv.Shards {
			if !sh.Ours() {
				foreign = append(foreign, sh.Key)
			}
		}
		if !cmp.Equal(tc.foreign, foreign) || inv.Unsure() != tc.unsure || tc.event != "" && !says(inv, tc.event) || tc.unsure && inv.Unwatched("shard7") {
			t.Errorf("%s: %q are foreign, unsure is %t, and it says %v", name, foreign, inv.Unsure(), inv.Events)
		}
	}
}

func TestMainIsReadyOnlyWhileAPodOfItsOwnRenewsItsLease(t *testing.T) {
	type snap = *snapshot.Snapshot
	for name, tc := range map[string]struct {
		change func(snap)
		want   bool
	}{
		"it leads":            {func(snap) {}, true},
		"on the host":         {func(s snap) { s.Pods[0].Spec.HostNetwork, s.Leases[0].Spec.HolderIdentity = true, new("node_1") }, true},
		"no leader election":  {func(s snap) { flag("enable-leader-election", "false")(&s.Deployments[0]); s.Pods, s.Leases = nil, nil }, true},
		"an old pod has it":   {change: func(s snap) { s.Leases[0].Spec.HolderIdentity = new("old_1") }},
		"its pod is deleted":  {change: func(s snap) { s.Pods[0].DeletionTimestamp = &metav1.Time{Time: epoch} }},
		"it is not renewed":   {change: func(s snap) { s.Leases[0].Spec.RenewTime.Time = epoch.Add(-time.Minute) }},
		"there is no Lease":   {change: func(s snap) { s.Leases = nil }},
		"a pod is unreadable": {change: func(s snap) { s.Pods[0].Spec, s.Leases = theirs("", inShell).Spec.Template.Spec, nil }},
	} {
		s := leading(with(), 0, unkeyed)
		s.ServerClock = true
		tc.change(s)
		if inv := take(s); inv.MainReady != tc.want || says(inv, events.ReasonNotLeading) == tc.want {
			t.Errorf("%s: ready is %t, and it says %v", name, inv.MainReady, inv.Events)
		}
	}
}
