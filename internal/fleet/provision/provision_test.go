package provision_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"flux-sharder/internal/fleet/idle"
	"flux-sharder/internal/fleet/inventory"
	"flux-sharder/internal/fleet/liveness"
	"flux-sharder/internal/fleet/provision"
	"flux-sharder/internal/fleet/rollout"
	"flux-sharder/internal/fleet/shardstate"
	"flux-sharder/internal/fleet/survey"
	"flux-sharder/internal/kinds/helm"
	"flux-sharder/internal/object"
	"flux-sharder/internal/snapshot"
	"flux-sharder/test/fixture"
)

var epoch = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

// due has work of each sort: shard0 is missing, shard1 outdated, shard2 surplus, empty and dead, and shard3 has left its Lease.
func due() provision.Input {
	program := helm.Kind.Program
	snap := &snapshot.Snapshot{
		Deployments: []appsv1.Deployment{*fixture.Standard("flux-system")},
		Leases:      []coordinationv1.Lease{{ObjectMeta: metav1.ObjectMeta{Name: program.LeaseName(object.Selector("shard3"))}}, {ObjectMeta: metav1.ObjectMeta{Name: program.Lease}}},
	}
	settings := &inventory.Settings{Program: program, Namespace: "flux-system"}
	template := new(inventory.Taker).Take(epoch, settings, snap, 2).Template
	for _, key := range []string{"shard1", "shard2"} {
		d := template.Deployment(key)
		d.UID, d.Spec.Template.Spec.Containers[0].Image = types.UID(key), "helm-controller:drifted"
		snap.Deployments = append(snap.Deployments, *d)
	}
	snap.Deployments[2].Annotations[inventory.SurplusAnnotation] = "true"
	inv := new(inventory.Taker).Take(epoch, settings, snap, 2)
	health := liveness.Health{Shards: map[string]liveness.Status{"shard2": {State: liveness.Dead, Down: true}}}
	return provision.Input{
		Snapshot: snap, Inventory: inv, States: new(shardstate.Assigner).Assign(epoch, shardstate.Input{Inventory: inv, Health: health}),
		Survey: &survey.Survey{Activity: map[string]*survey.Activity{}}, Rollout: rollout.Step{Roll: "shard1"}, Leaving: map[string]bool{"shard2": true},
	}
}

func describe(plan *provision.Plan) string {
	var words []string
	for _, c := range plan.Changes {
		words = append(words, string(c.Action)+" "+c.Shard.Key+[]string{" if empty", " if idle", " if down", ""}[c.Only])
	}
	for range plan.UnusedLeases {
		words = append(words, "sweep")
	}
	if plan.Fences["shard2"] {
		words = append(words, "fence")
	}
	return strings.Join(words, ", ")
}

func TestNothingIsRolledFencedOrDeletedOnAZeroInput(t *testing.T) {
	type input = *provision.Input
	for name, tc := range map[string]struct {
		zero func(input)
		want string
	}{
		"nothing":          {func(input) {}, "create shard0, delete shard2 if empty, roll shard1 if idle, sweep, fence"},
		"survey":           {func(in input) { in.Survey = &survey.Survey{} }, "create shard0, roll shard1 if idle, sweep, fence"},
		"rollout":          {func(in input) { in.Rollout = rollout.Step{} }, "create shard0, delete shard2 if empty, sweep, fence"},
		"leaving":          {func(in input) { in.Leaving = nil }, "create shard0, delete shard2 if empty, roll shard1 if idle, sweep"},
		"states":           {func(in input) { in.States = &shardstate.States{} }, "create shard0, delete shard2 if empty, sweep"},
		"mode and leaving": {func(in input) { in.Inventory.Mode, in.Leaving = 0, nil }, ""},
		"all":              {func(in input) { *in = provision.Input{Inventory: &inventory.Inventory{}, States: &shardstate.States{}} }, ""},
	} {
		in := due()
		tc.zero(&in)
		if got := describe(new(provision.Provisioner).Provision(epoch, in)); got != tc.want {
			t.Errorf("with zero %s: %q, want %q", name, got, tc.want)
		}
	}
}

func TestPauseOnlyPutsBackWhatIsMissing(t *testing.T) {
	in := due()
	in.Inventory.Paused, in.Leaving = true, nil
	if got := describe(new(provision.Provisioner).Provision(epoch, in)); got != "create shard0" {
		t.Errorf("got %q", got)
	}
}

func TestFenceFromWhichNothingMovesIsLiftedForAsLongAsItWasHeld(t *testing.T) {
	var p provision.Provisioner
	in := due()
	retry := in.Inventory.Timing().Retry
	for periods := range time.Duration(50) {
		if got, want := p.Provision(epoch.Add(periods*retry), in).Fences["shard2"], periods%48 < 24; got != want {
			t.Fatalf("after %s fenced is %t", periods*retry, got)
		}
	}
}

func TestOnlyAnOverdueShardThatMustBeEmptiedIsStoppedAndOnlyUntilNothingCanLeave(t *testing.T) {
	type input = *provision.Input
	const key, stop, start = "shard1", "amend shard1 if idle", "start shard1"
	stopped := func(in input) {
		d := in.Inventory.Shard(key).Deployment
		d.Spec.Replicas, d.Annotations[inventory.ParkedAnnotation], in.Leaving[key] = new(int32(0)), "true", true
	}
	for name, tc := range map[string]struct {
		change func(input)
		want   string
	}{
		"overdue":                     {func(input) {}, stop},
		"by a drain of it":            {func(in input) { in.Inventory.Settings.Only = key }, stop},
		"by a drain of another":       {func(in input) { in.Inventory.Settings.Only = "shard0" }, ""},
		"zero idleness":               {func(in input) { in.Idle = idle.Result{} }, ""},
		"all is at rest":              {func(in input) { in.Unproven = nil }, ""},
		"it stays":                    {func(in input) { in.States.Shard(key).Role = shardstate.Open }, ""},
		"it is to be rolled":          {func(in input) { in.States.Shard(key).State = shardstate.Emptying }, ""},
		"it is to be fenced":          {func(in input) { in.States.View.Unfenced[key] = true }, ""},
		"someone else's":              {func(in input) { in.Inventory.Shard(key).Ownership = inventory.Foreign }, ""},
		"paused":                      {func(in input) { in.Inventory.Paused = true }, ""},
		"frozen":                      {func(in input) { in.Inventory.Mode = inventory.Frozen }, ""},
		"stopped":                     {stopped, ""},
		"stopped, emptied":            {func(in input) { stopped(in); in.Leaving = nil }, start},
		"stopped, emptied, paused":    {func(in input) { stopped(in); in.Leaving, in.Inventory.Paused = nil, true }, start},
		"stopped, and to stay":        {func(in input) { stopped(in); in.States.Shard(key).Role = shardstate.Holding }, start},
		"stopped, as the main one is": {func(in input) { stopped(in); in.Leaving, in.Inventory.Mode = nil, inventory.Parked }, ""},
	} {
		in := due()
		in.Rollout, in.Idle.Overdue, in.Unproven = rollout.Step{}, map[string]bool{key: true}, map[string]bool{key: true}
		in.States.Shard(key).Role = shardstate.Leaving
		tc.change(&in)
		changes := slices.DeleteFunc(new(provision.Provisioner).Provision(epoch, in).Changes, func(c provision.Change) bool { return c.Shard.Key != key })
		if got := describe(&provision.Plan{Changes: changes}); got != tc.want {
			t.Errorf("%s: %q, want %q", name, got, tc.want)
		} else if got != "" {
			after := inventory.Shard{Deployment: changes[0].To}
			if after.Stopped() != (got == stop) || after.SwitchedOff() {
				t.Errorf("%s: it has %d replicas and %v", name, *after.Deployment.Spec.Replicas, after.Deployment.Annotations)
			}
		}
	}
}

func TestVacantLeaseIsFreedUnlessItIsFencedOrNotOursToTouch(t *testing.T) {
	type input = *provision.Input
	for name, change := range map[string]func(input){
		"freed":          func(input) {},
		"fenced":         func(in input) { in.Leaving = map[string]bool{"shard2": true} },
		"frozen":         func(in input) { in.Inventory.Mode = inventory.Frozen },
		"someone else's": func(in input) { in.Inventory.Shard("shard2").Ownership = inventory.Foreign },
	} {
		in := due()
		in.Leaving, in.States.Shard("shard2").Health.Vacant = nil, true
		change(&in)
		if got := new(provision.Provisioner).Provision(epoch, in).Vacant; (len(got) == 1) != (name == "freed") {
			t.Errorf("%s: %d Leases are freed", name, len(got))
		}
	}
}
