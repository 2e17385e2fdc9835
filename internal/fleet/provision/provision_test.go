package provision_test

import (
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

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
