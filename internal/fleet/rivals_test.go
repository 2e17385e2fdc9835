package fleet_test

import (
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"flux-sharder/internal/fleet"
	"flux-sharder/internal/fleet/inventory"
	"flux-sharder/internal/kinds/helm"
	"flux-sharder/internal/object"
	"flux-sharder/internal/snapshot"
)

func TestKeyIsNotPutBackWhileTheOtherOperatorRuns(t *testing.T) {
	c := newCluster(t, fleet.Settings{Shards: 2}, "a")
	c.put("a", "shard0", upgrading)
	old := c.store.Get(id("a"))
	moved := *old
	moved.Key, moved.KeyWritten = "shard1", 0
	if move, ok := c.decider.Observe(old, &moved, c.now); !ok || move.To != "shard0" {
		t.Fatalf("with no other operator the key must be put back, got %+v", move)
	}

	c.leases["rival"] = renewedLease("flux-shard-operator.cozystack.io", c.now)
	c.run(2 * time.Second)
	c.wantEvent("OtherOperator")
	if move, ok := c.decider.Observe(old, &moved, c.now); ok {
		t.Errorf("undid the other operator's move: %+v", move)
	}
}

func TestWhatTheElectedOperatorStoredIsTakenUpOnceItHasGone(t *testing.T) {
	c := newCluster(t, fleet.Settings{Shards: 2, Settings: inventory.Settings{Unelected: true}}, "a", "b")
	c.leases["leader"] = renewedLease(snapshot.LeaderLease, c.now)
	c.run(time.Second)
	c.wantEvent("OtherOperator")

	c.put("a", "shard0", upgrading)
	delete(c.leases, "leader")
	c.run(29 * time.Second)
	c.wantEvent("OtherOperator") // deleting a Lease does not stop its holder
	c.memory = `{"suspects":{"a/app":{"uid":"","killed":"shard1","staysOn":"shard0","generation":2}}}`
	c.run(time.Second)
	c.wantEvent("ReleaseQuarantined")
}

func TestUnelectedOperatorWaitsThroughAChangeOfLeader(t *testing.T) {
	c := newCluster(t, fleet.Settings{Shards: 2, Settings: inventory.Settings{Unelected: true}}, "a")
	lease := renewedLease(snapshot.LeaderLease, c.now)
	lease.Spec.HolderIdentity, lease.Spec.LeaseDurationSeconds = new(""), new(int32(1))
	c.leases["leader"] = lease
	c.put("b", "", atRest)
	c.run(15 * time.Second)
	c.wantKey("b", "")
	c.run(30 * time.Second)
	c.wantKey("b", "shard1")
}

func TestDrainOutlastsTheUninstallOfTheElectedOperator(t *testing.T) {
	main := newCluster(t, fleet.Settings{}).deployments
	decider := fleet.NewDecider(fleet.Settings{Shards: 2, Settings: inventory.Settings{Program: helm.Kind.Program, Namespace: main[0].Namespace, Unelected: true}})
	decider.Step(epoch, &snapshot.Snapshot{
		Deployments: main, Objects: &object.Store{}, Leases: []coordinationv1.Lease{renewedLease(snapshot.LeaderLease, epoch)},
		Record: snapshot.Record{Version: "1", Entries: map[string]string{snapshot.DrainedEntry: "true"}},
	})
	after := decider.Step(epoch.Add(time.Second), &snapshot.Snapshot{Deployments: main, Objects: &object.Store{}})
	if !after.Inventory.Drained || len(after.Provision.Changes) > 0 {
		t.Errorf("drained is %v, with %d changes to Deployments", after.Inventory.Drained, len(after.Provision.Changes))
	}
}

func renewedLease(name string, now time.Time) coordinationv1.Lease {
	return coordinationv1.Lease{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec:       coordinationv1.LeaseSpec{HolderIdentity: new("theirs"), RenewTime: new(metav1.NewMicroTime(now))},
	}
}
