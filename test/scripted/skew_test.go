package scripted

import (
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"flux-sharder/internal/fleet"
	"flux-sharder/internal/object"
)

func TestSingleLookJudgesLeasesByTheAPIServersClock(t *testing.T) {
	for name, tc := range map[string]struct {
		// claimed is the age of each Lease by its renewTime, and age the one by the API server.
		claimed, age time.Duration
		alive        bool
	}{
		"20 s behind":     {claimed: 22 * time.Second, age: 2 * time.Second, alive: true},
		"an hour behind":  {claimed: time.Hour, age: 2 * time.Second, alive: true},
		"an hour ahead":   {claimed: -time.Hour, age: 2 * time.Second, alive: true},
		"dead, and ahead": {claimed: 2 * time.Second, age: time.Minute},
	} {
		c := standard(t, fleet.Settings{Shards: 1}, "a")
		snap := c.snapshot()
		snap.Objects = &object.Store{}
		snap.ServerClock = true
		for i := range snap.Leases {
			snap.Leases[i].Spec.RenewTime = &metav1.MicroTime{Time: c.clock.Now().Add(-tc.claimed)}
			snap.Leases[i].ManagedFields = []metav1.ManagedFieldsEntry{{
				Time:     &metav1.Time{Time: c.clock.Now().Add(-tc.age)},
				FieldsV1: metav1.NewFieldsV1(`{"f:spec":{"f:renewTime":{}}}`),
			}}
		}
		d := fleet.Decide(c.clock.Now(), &c.settings, snap, &fleet.Memory{})
		shard := d.Inventory.Shard("shard0").Health.Alive
		if shard != tc.alive || d.Inventory.MainReady != tc.alive {
			t.Errorf("%s: the shard is alive: %t, and the main controller: %t", name, shard, d.Inventory.MainReady)
		}
	}
}
