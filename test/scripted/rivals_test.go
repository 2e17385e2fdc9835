package scripted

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
	c := standard(t, fleet.Settings{Shards: 2}, "a")
	c.put("a", "shard0", upgrading)
	c.put("a", "shard1", upgrading)
	c.finishTasks()
	c.wantKey("a", "shard0")

	c.holdLease("flux-shard-operator.cozystack.io", "theirs")
	c.run(2 * time.Second)
	c.wantEvent("OtherOperator")
	c.put("a", "shard1", upgrading)
	c.finishTasks()
	c.wantKey("a", "shard1")
}

func TestWhatTheElectedOperatorStoredIsTakenUpOnceItHasGone(t *testing.T) {
	c := standard(t, fleet.Settings{Shards: 2, Settings: inventory.Settings{Unelected: true}}, "a", "b")
	c.leadOperator("theirs")
	c.run(time.Second)
	c.wantEvent("OtherOperator")

	c.put("a", "shard0", upgrading)
	c.Leases.Delete(snapshot.LeaderLease)
	c.run(29 * time.Second)
	c.wantEvent("OtherOperator") // deleting a Lease does not stop its holder
	c.PatchRecord(map[string]string{snapshot.MemoryEntry: `{"suspects":{"a/app":{"uid":"","killed":"shard1","staysOn":"shard0","generation":2}}}`})
	c.run(time.Second)
	c.wantEvent("ReleaseQuarantined")
}

func TestUnelectedOperatorWaitsThroughAChangeOfLeader(t *testing.T) {
	c := standard(t, fleet.Settings{Shards: 2, Settings: inventory.Settings{Unelected: true}}, "a")
	lease := renewedLease(snapshot.LeaderLease, c.clock.Now())
	lease.Spec.HolderIdentity, lease.Spec.LeaseDurationSeconds = new(""), new(int32(1))
	c.Leases.Store(&lease)
	c.step()
	c.put("b", "", idle)
	c.run(15 * time.Second)
	c.wantKey("b", "")
	c.run(30 * time.Second)
	c.wantKey("b", "shard1")
}

func TestDrainOutlastsTheUninstallOfTheElectedOperator(t *testing.T) {
	main := standard(t, fleet.Settings{}).Deployments.List()
	settings := &fleet.Settings{Shards: 2, Settings: inventory.Settings{Program: helm.Kind.Program, Namespace: main[0].Namespace, Unelected: true}}
	var memory fleet.Memory
	fleet.Decide(epoch, settings, &snapshot.Snapshot{
		Deployments: main, Objects: &object.Store{}, Leases: []coordinationv1.Lease{renewedLease(snapshot.LeaderLease, epoch)},
		Record: snapshot.Record{Version: "1", Entries: map[string]string{snapshot.DrainedEntry: "true"}},
	}, &memory)
	after := fleet.Decide(epoch.Add(time.Second), settings, &snapshot.Snapshot{Deployments: main, Objects: &object.Store{}}, &memory)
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
