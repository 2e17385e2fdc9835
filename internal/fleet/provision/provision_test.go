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

	"flux-sharder/internal/fleet/inventory"
	"flux-sharder/internal/fleet/provision"
	"flux-sharder/internal/fleet/shards"
	"flux-sharder/internal/fleet/states"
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
	wanted := []inventory.WantedPool{{Count: 2}}
	template := new(inventory.Memory).Take(epoch, settings, snap, wanted).Pools[0].Template
	for _, key := range []string{"shard1", "shard2"} {
		d := template.Deployment(key)
		d.UID, d.Spec.Template.Spec.Containers[0].Image = types.UID(key), "helm-controller:drifted"
		snap.Deployments = append(snap.Deployments, *d)
	}
	snap.Deployments[2].Annotations[shards.SurplusAnnotation] = "true"
	inv := new(inventory.Memory).Take(epoch, settings, snap, wanted)
	inv.Shard("shard2").Health = shards.Health{Liveness: shards.ReasonDead, Down: true}
	inv.Shard("shard2").Departures.Possible = true
	new(states.Memory).Assign(states.Input{Now: epoch, Inventory: inv, Pool: inv.Pools[0]})
	inv.Pools[0].Rollout.Roll = "shard1"
	return provision.Input{Now: epoch, Snapshot: snap, Inventory: inv, Objects: func(string) int { return 0 }}
}

func planOnce(in provision.Input) *provision.Plan {
	return provision.Provision(in, []*provision.Memory{{}})
}

func pause(pool *shards.Pool) {
	pool.Allowed &= shards.Admit | shards.Fence | shards.Start | shards.Create
}

func freeze(pool *shards.Pool) { pool.Permissions = shards.Permissions{} }

func nothingLeaves(pool *shards.Pool) {
	for _, sh := range pool.Shards {
		sh.Departures.Possible = false
	}
}

func describe(plan *provision.Plan) string {
	var words []string
	for _, c := range plan.Changes {
		words = append(words, c.Verb()+" "+c.Shard.Key+[]string{" if empty", " if idle", " if down", ""}[c.Only])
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
	for name, tc := range map[string]struct {
		zero func(*shards.Pool)
		want string
	}{
		"nothing":    {func(*shards.Pool) {}, "create shard0, delete shard2 if empty, roll shard1 if idle, sweep, fence"},
		"rollout":    {func(p *shards.Pool) { p.Rollout = shards.Rollout{} }, "create shard0, delete shard2 if empty, sweep, fence"},
		"departures": {nothingLeaves, "create shard0, delete shard2 if empty, roll shard1 if idle, sweep"},
		"states": {func(p *shards.Pool) {
			for _, sh := range p.Shards {
				sh.Status = shards.Status{}
			}
		}, "create shard0, delete shard2 if empty, roll shard1 if idle, sweep"},
		"permissions": {freeze, ""},
		"all":         {func(p *shards.Pool) { *p = shards.Pool{} }, ""},
	} {
		in := due()
		tc.zero(in.Inventory.Pools[0])
		if got := describe(planOnce(in)); got != tc.want {
			t.Errorf("with zero %s: %q, want %q", name, got, tc.want)
		}
	}
}

func TestSurplusShardWithAnObjectIsNotDeleted(t *testing.T) {
	in := due()
	in.Inventory.Shard("shard2").Activity.Objects = 1
	if got := describe(planOnce(in)); got != "create shard0, roll shard1 if idle, sweep, fence" {
		t.Errorf("got %q", got)
	}
}

func TestPauseOnlyPutsBackWhatIsMissing(t *testing.T) {
	in := due()
	pause(in.Inventory.Pools[0])
	nothingLeaves(in.Inventory.Pools[0])
	if got := describe(planOnce(in)); got != "create shard0" {
		t.Errorf("got %q", got)
	}
}

func TestFenceFromWhichNothingMovesIsLiftedForAsLongAsItWasHeld(t *testing.T) {
	memories := []*provision.Memory{{}}
	in := due()
	retry := in.Inventory.Timing().Retry
	for periods := range time.Duration(50) {
		in.Now = epoch.Add(periods * retry)
		if got, want := provision.Provision(in, memories).Fences["shard2"], periods%48 < 24; got != want {
			t.Fatalf("after %s fenced is %t", periods*retry, got)
		}
	}
}

func TestOnlyAnOverdueShardThatMustBeEmptiedIsStoppedAndOnlyUntilNothingCanLeave(t *testing.T) {
	type shard = *shards.Shard
	const key, stop, start = "shard1", "stop shard1 if idle", "start shard1"
	for name, tc := range map[string]struct {
		stopped bool
		change  func(shard)
		want    string
	}{
		"overdue":               {change: func(shard) {}, want: stop},
		"by a drain of it":      {change: func(sh shard) { sh.Pool.Only = key }, want: stop},
		"by a drain of another": {change: func(sh shard) { sh.Pool.Only = "shard0" }},
		"zero idleness":         {change: func(sh shard) { sh.Stop = shards.Stopping{} }},
		"all is at rest":        {change: func(sh shard) { sh.Departures.NeedProof = false }},
		"it stays":              {change: func(sh shard) { sh.State = shards.Live }},
		"it is to be rolled":    {change: func(sh shard) { sh.Reason = shards.ReasonEmptying }},
		"it is to be fenced":    {change: func(sh shard) { sh.NeedsFence = true }},
		"someone else's":        {change: func(sh shard) { sh.Ownership = shards.NotOurs }},
		"paused":                {change: func(sh shard) { pause(sh.Pool) }},
		"frozen":                {change: func(sh shard) { freeze(sh.Pool) }},
		"stopped":               {stopped: true, change: func(shard) {}},
		"stopped, emptied":      {stopped: true, change: func(sh shard) { nothingLeaves(sh.Pool) }, want: start},
		"stopped, emptied, paused": {stopped: true, want: start, change: func(sh shard) {
			nothingLeaves(sh.Pool)
			pause(sh.Pool)
		}},
		"stopped, and to stay": {stopped: true, change: func(sh shard) { sh.State = shards.Pending }, want: start},
		"stopped, as the main one is": {stopped: true, change: func(sh shard) {
			nothingLeaves(sh.Pool)
			parkPool(sh.Pool)
		}},
	} {
		in := due()
		sh := in.Inventory.Shard(key)
		sh.Pool.Rollout = shards.Rollout{}
		sh.State = shards.Draining
		sh.Stop.Overdue = true
		sh.Departures.NeedProof = true
		if tc.stopped {
			sh.Deployment.Spec.Replicas = new(int32(0))
			sh.Deployment.Annotations[shards.ParkedAnnotation] = "true"
			sh.Departures.Possible = true
		}
		tc.change(sh)
		changes := slices.DeleteFunc(planOnce(in).Changes, func(c provision.Change) bool { return c.Shard.Key != key })
		if got := describe(&provision.Plan{Changes: changes}); got != tc.want {
			t.Errorf("%s: %q, want %q", name, got, tc.want)
		} else if got != "" {
			after := shards.Workload{Deployment: changes[0].To}
			if after.Stopped() != (got == stop) || after.SwitchedOff() {
				t.Errorf("%s: it has %d replicas and %v", name, *after.Deployment.Spec.Replicas, after.Deployment.Annotations)
			}
		}
	}
}

func TestVacantLeaseIsFreedUnlessItIsFencedOrNotOursToTouch(t *testing.T) {
	for name, change := range map[string]func(*shards.Shard){
		"freed":          func(*shards.Shard) {},
		"fenced":         func(sh *shards.Shard) { sh.Departures.Possible = true },
		"frozen":         func(sh *shards.Shard) { freeze(sh.Pool) },
		"someone else's": func(sh *shards.Shard) { sh.Ownership = shards.NotOurs },
	} {
		in := due()
		sh := in.Inventory.Shard("shard2")
		sh.Departures.Possible = false
		sh.Health.Vacant = true
		change(sh)
		if got := planOnce(in).Vacant; (len(got) == 1) != (name == "freed") {
			t.Errorf("%s: %d Leases are freed", name, len(got))
		}
	}
}

func parkPool(pool *shards.Pool) {
	pool.Parked = true
	pool.Possible = shards.Fence | shards.Stop
	pool.Allowed = pool.Possible
}

func TestBusyShardGetsTheWholeWaitAfterTheMainControllerStops(t *testing.T) {
	memories := []*provision.Memory{{}}
	in := due()
	parkPool(in.Inventory.Pools[0])
	sh := in.Inventory.Shard("shard1")
	for _, after := range []time.Duration{0, 10*time.Minute - time.Second, 10 * time.Minute} {
		in.Now = epoch.Add(after)
		// The shard had already been waiting for its roll for an hour.
		sh.Stop.Waited = time.Hour + after
		got := describe(provision.Provision(in, memories))
		if strings.Contains(got, "stop shard1") != (after == 10*time.Minute) {
			t.Errorf("after %s: %q", after, got)
		}
	}
}

func TestDrainOfOneShardNeitherCreatesDeletesNorParksIt(t *testing.T) {
	for _, key := range []string{"shard0", "shard1", "shard2"} {
		for _, parked := range []bool{false, true} {
			in := due()
			sh := in.Inventory.Shard(key)
			sh.Stop.Idle = true
			sh.Pool.Rollout = shards.Rollout{}
			sh.Pool.Only = key
			if parked {
				parkPool(sh.Pool)
			}
			if got := describe(&provision.Plan{Changes: planOnce(in).Changes}); got != "" {
				t.Errorf("a drain of %s, parked = %t: %q", key, parked, got)
			}
		}
	}
}
