package scripted

import (
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"flux-sharder/internal/fleet"
	"flux-sharder/internal/fleet/quarantine"
	"flux-sharder/internal/fleet/shards"
	"flux-sharder/internal/snapshot"
)

// Clusters hold text like this. Add to it for a new field, and change nothing that is there.
const storedMemory = `{"claimed":["cozy-system/app"],` +
	`"suspects":{"a/poison":{"uid":"u1","killed":"shard0","staysOn":"shard1","generation":3}},` +
	`"fallen":{"shard0":"Recovering","shard1":"Dead","shard2":"Flapping"},` +
	`"faults":{"shard3":{"address":"http://source-controller","revision":"667afd09c4"}},` +
	`"halted":"shard3","fallback":true,"drained":true,"unasked":{"":"refused","shard0":"timeout"}}`

func recalled(entry string) fleet.Stored {
	return fleet.Recall(snapshot.Record{Entries: map[string]string{"memory": entry}})
}

func TestStoredMemoryOpensWhole(t *testing.T) {
	want := fleet.Stored{
		Claimed:            []string{"cozy-system/app"},
		Suspects:           map[string]quarantine.Suspect{"a/poison": {UID: "u1", Killed: "shard0", StaysOn: "shard1", Generation: 3}},
		Fallen:             map[string]shards.Reason{"shard0": shards.ReasonRecovering, "shard1": shards.ReasonDead, "shard2": shards.ReasonFlapping},
		Faults:             map[string]shards.DownloadFault{"shard3": {Address: "http://source-controller", Revision: "667afd09c4"}},
		StoredPool:         fleet.StoredPool{Halted: "shard3", Fallback: true},
		Drained:            true,
		MetricsUnreachable: map[string]string{"": "refused", "shard0": "timeout"},
	}
	if diff := cmp.Diff(want, recalled(storedMemory)); diff != "" {
		t.Errorf("read (-want +got):\n%s", diff)
	}
	if diff := cmp.Diff(storedMemory, want.Entry()); diff != "" {
		t.Errorf("written (-want +got):\n%s", diff)
	}
}

func TestMemoryOfALaterVersionKeepsTheFieldsThatWeKnow(t *testing.T) {
	if diff := cmp.Diff(fleet.Stored{StoredPool: fleet.StoredPool{Halted: "shard1"}}, recalled(`{"halted":"shard1","later":{"a":1}}`)); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestKeyThatKeepsComingBackIsLeftAloneAndReportedAlsoAfterARestart(t *testing.T) {
	for _, key := range []string{"shard7", ""} {
		c := standard(t, fleet.Settings{Shards: 1})
		for _, want := range []string{"shard0", "shard0", "shard0", key} {
			c.put("a", key, idle)
			c.run(time.Minute)
			c.wantKey("a", want)
		}
		c.wantEvent("KeyContested")
		c.deleteObject("a")
		c.put("a", key, idle)
		c.start()
		c.run(time.Minute)
		c.wantKey("a", key)
		c.wantEvent("KeyContested")
	}
}
