package migration_test

import (
	"encoding/json"
	"maps"
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"flux-sharder/test/fakeflux"
	"flux-sharder/test/lab"
)

const legacyShard = "flux-tenants"

// theirLease creates the Lease of a running operator. Its long duration stands for
// renewals, which a loaded machine could let lapse.
func (c cluster) theirLease() *coordinationv1.Lease {
	c.t.Helper()
	lease := &coordinationv1.Lease{
		ObjectMeta: metav1.ObjectMeta{Namespace: c.Namespace, Name: theirName + ".cozystack.io"},
		Spec: coordinationv1.LeaseSpec{
			HolderIdentity: new(theirName + "-pod"), LeaseDurationSeconds: new(int32(600)), RenewTime: new(metav1.NowMicro()),
		},
	}
	c.Create(lease)
	return lease
}

func TestNothingChangesWhileTheOldOperatorRuns(t *testing.T) {
	t.Parallel()
	c := newCozystack(t, 1)
	lease := c.theirLease()
	c.registerWebhook()
	// The chart brings this ConfigMap.
	c.Create(&corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: c.Namespace, Name: "flux-sharder"}})
	operator := c.Operator(migration(2)...)
	lab.ExpectMentions(t, c.WaitEvent(c.about(c.MainName), "OtherOperator").Message, lease.Name)
	lab.ExpectMentions(t, c.WaitEvent(c.about(c.MainName), "OtherWebhook").Message, "kubectl delete mutatingwebhookconfiguration "+theirName)
	operator.WaitLog(lease.Name)
	app := c.CreateRelease("tenant-new/app", lab.Key(placeholder))
	c.expectNoWrites("deployments", "services", "helmreleases", "namespaces", "leases")
	lab.ExpectMentions(t, c.CLI("status").Stdout, "for 2 shards", lease.Name)
	keys, backOut := c.Keys(), c.CLI("drain", "--all")
	lab.ExpectEqual(t, "the uninstall hook's exit code", 0, backOut.Code)
	lab.ExpectMentions(t, backOut.Stdout, "nothing to hand back")
	lab.ExpectEqual(t, "keys", keys, c.Keys())

	// It keeps its name in the Lease when it stops.
	lease.Spec.LeaseDurationSeconds = new(int32(1))
	c.Must(c.Client.Update(t.Context(), lease))
	c.WaitPlaced(app)
	c.WaitShards(2)
	c.AssertNoHarm()
}

func TestDrainIsRefusedWhileTheOldOperatorRunsBesideShardsOfOurs(t *testing.T) {
	t.Parallel()
	c := newCozystack(t, 1)
	c.Operator(migration(3)...)
	c.Eventually("a shard of our own exists", func() bool { return c.Deployment(lab.ShardName(2)) != nil })
	lease := c.theirLease()
	refusal := c.CLI("drain", "--all")
	lab.ExpectEqual(t, "the exit code", 3, refusal.Code)
	lab.ExpectMentions(t, refusal.Stderr, lease.Name, "none was drained")
}

func TestPlanShowsTheMigrationAndWhatIsInItsWay(t *testing.T) {
	t.Parallel()
	c := newCozystack(t, 2)
	lease := c.theirLease()
	c.Create(c.shardDeployment(legacyShard, placeholder))
	c.CreateRelease("tenant-t1/straggler", lab.Key(placeholder))
	c.WaitReady()
	c.Eventually("the pods are Ready", func() bool {
		return c.Deployment(lab.ShardName(0)).Status.ReadyReplicas+c.Deployment(lab.ShardName(1)).Status.ReadyReplicas == 2
	})

	type (
		load    struct{ Shard, Action string }
		move    struct{ Release, From, To string }
		problem struct{ Reason string }
	)
	var plan struct {
		Loads    []load
		Moves    []move
		Problems []problem
	}
	command := append([]string{"plan", "--output=json", "--flux-namespace=" + c.Namespace}, migration(2)...)
	result := c.CLI(command...)
	c.Must(json.Unmarshal([]byte(result.Stdout), &plan))
	lab.ExpectEqual(t, "shards", []load{{"main", ""}, {"shard0", "adopt"}, {"shard1", "adopt"}, {placeholder, "delete"}}, plan.Loads)
	lab.ExpectEqual(t, "moves", []move{{"tenant-t1/straggler", placeholder, "shard1"}}, plan.Moves)
	lab.ExpectEqual(t, "the first problem", []problem{{"OtherOperator"}}, plan.Problems[:min(1, len(plan.Problems))])
	lab.ExpectEqual(t, "exit code", 3, result.Code)

	lease.Spec.LeaseDurationSeconds, lease.Spec.RenewTime = new(int32(15)), new(metav1.NewMicroTime(time.Now().Add(-time.Minute)))
	c.Must(c.Client.Update(t.Context(), lease))
	// A command goes by the API server's time of the renewal, which only a write of its own can change.
	// The API server drops a write that changes nothing but such times, so it renames the managers too.
	for i := range lease.ManagedFields {
		lease.ManagedFields[i].Manager += "-earlier"
		lease.ManagedFields[i].Time = new(metav1.NewTime(lease.Spec.RenewTime.Time))
	}
	c.Must(c.Client.Update(t.Context(), lease))
	lab.ExpectEqual(t, "exit code a minute after that operator has stopped", 0, c.CLI(command...).Code)
}

func TestLegacyShardIsEmptiedByHandoverAndRetired(t *testing.T) {
	t.Parallel()
	c := newCozystack(t, 0)
	c.Create(c.shardDeployment(legacyShard, placeholder))
	idle := c.CreateRelease("tenant-a/app", lab.Key(placeholder))
	busy := c.CreateRelease("tenant-b/app", lab.Key(placeholder), lab.Values(fakeflux.Values{Hold: true}))
	c.WaitHeld(busy)
	c.Operator("--shards=2", "--group-by=cozystack")
	c.WaitPlaced(idle)
	c.Consistently(severalPlans, "the busy release keeps its controller", func() bool {
		return c.Key(busy) == placeholder && c.Deployment(legacyShard) != nil
	})

	c.LetGo(busy)
	c.Eventually("the legacy shard is gone", func() bool { return c.Deployment(legacyShard) == nil })
	c.WaitPlaced(busy)
	c.WaitReady()
	c.AssertNoHarm()
}

func TestNamespaceLabelsAndMetricsFollowTheTenants(t *testing.T) {
	t.Parallel()
	c := newCozystack(t, 2)
	c.CreateRelease("tenant-t0/no-key")
	operator := c.Operator(migration(1)...)
	c.Eventually("the moved tenant's namespace names its new shard", func() bool { return c.recordedShard("tenant-t1") == "shard0" })
	c.WaitKey("tenant-t1/from-chart", "shard0")

	// A Tenant release comes before the namespace that its chart makes.
	c.WaitKey(c.CreateRelease("tenant-t1/tenant-child", lab.Key(placeholder), tenantKind), "shard0")
	c.Tenant("tenant-t1-child", nil)
	c.Eventually("the nested tenant's namespace names its shard", func() bool { return c.recordedShard("tenant-t1-child") == "shard0" })

	for name, want := range map[string]float64{
		`load{shard="shard0"}`: 7, "helmreleases": 7, "tenants": 3, "pending_moves": 0, "recommended_count": 1,
	} {
		c.Eventually("the metric "+name+" settles", func() bool {
			got, ok := operator.Metrics()["cozy_flux_shard_"+name]
			return ok && got == want
		})
	}
	lab.ExpectEqual(t, "moves are counted", true, operator.Metrics()["cozy_flux_shard_moves_total"] >= 1)
	lab.ExpectEqual(t, "releases on main", 2, c.Spread()[""])
	lab.ExpectEqual(t, "the platform's namespace", "", c.recordedShard("cozy-cilium"))
}

// In this mode a release without a key is out of scope, so only the operator's record can bring one back.
func TestReleasesThatWentToMainReturn(t *testing.T) {
	t.Parallel()
	cli := func(c cluster, args ...string) {
		if result := c.CLI(args...); result.Code != 0 {
			c.t.Fatalf("%v: %+v", args, result)
		}
	}
	undo := func(c cluster) { cli(c, "drain", "--all", "--undo") }
	for name, way := range map[string]struct {
		there func(cluster, *lab.Operator)
		back  func(cluster)
	}{
		"fallback": {
			func(c cluster, _ *lab.Operator) { c.Kubelet.Inject(lab.ShardName(0), fakeflux.Fault{CrashLoop: true}) },
			func(c cluster) { c.Kubelet.Heal(lab.ShardName(0)) },
		},
		"drain":                  {func(c cluster, _ *lab.Operator) { cli(c, "drain", "--all") }, undo},
		"drain with no operator": {func(c cluster, o *lab.Operator) { o.Stop(); cli(c, "drain", "--all") }, undo},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			c := newCozystack(t, 1, lab.ShortLeases())
			c.CreateRelease("tenant-t0/no-key")
			keys, flags := c.Keys(), migration(1, "--fallback-after=10s")
			operator := c.Operator(flags...)
			// A release that a new pod is still reconciling at a crash would stay, as a suspect.
			c.waitAdopted(lab.ShardName(0))
			c.WaitReady()

			way.there(c, operator)
			c.Eventually("every release is on main", func() bool { return c.Spread()[""] == len(keys) })
			operator.Kill()
			way.back(c)
			c.Operator(flags...)
			c.Eventually("the releases are where they were", func() bool { return maps.Equal(c.Keys(), keys) })
		})
	}
}
