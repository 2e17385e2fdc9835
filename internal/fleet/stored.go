package fleet

import (
	"encoding/json"
	"slices"

	"flux-sharder/internal/fleet/quarantine"
	"flux-sharder/internal/fleet/shards"
	"flux-sharder/internal/object"
	"flux-sharder/internal/snapshot"
)

// Stored is the part of the Memory that a restart must not lose and no label can tell.
type Stored struct {
	// Claimed lists, as namespace/name, the objects that are in scope for a key
	// that they no longer carry.
	Claimed []string `json:"claimed,omitempty"`
	// Suspects are by namespace/name.
	Suspects map[string]quarantine.Suspect `json:"suspects,omitempty"`
	// Fallen are the shards that are dead or on probation, by key.
	Fallen map[string]shards.Reason `json:"fallen,omitempty"`
	// Faults are the shards that cannot fetch artifacts, by key.
	Faults map[string]shards.DownloadFault `json:"faults,omitempty"`
	// StoredPool is the default pool's part, and Pools has that of every other pool, by name.
	// A pool that is removed stays here until it is empty.
	StoredPool
	Pools map[string]StoredPool `json:"pools,omitempty"`
	// Drained is the operator's answer to a drain.
	Drained bool `json:"drained,omitempty"`
	// MetricsUnreachable holds why a controller's metrics cannot be read, by key.
	MetricsUnreachable map[string]string `json:"unasked,omitempty"`
}

// StoredPool is the part that each pool has for itself.
type StoredPool struct {
	// Halted is the key of the shard at which a rollout has stopped.
	Halted string `json:"halted,omitempty"`
	// Reserved are the keys of the shards that a rollout keeps empty.
	Reserved []string `json:"reserved,omitempty"`
	// Fallback means that the objects are with the main controller for want of a shard.
	Fallback bool `json:"fallback,omitempty"`
}

// Recall reads the memory entry. What cannot be read is forgotten, which harms no object.
func Recall(r snapshot.Record) Stored {
	var stored Stored
	if json.Unmarshal([]byte(r.Entries[snapshot.MemoryEntry]), &stored) != nil {
		return Stored{}
	}
	return stored
}

// Entry returns the text to store, which is "" if there is nothing to remember.
func (s Stored) Entry() string {
	text, _ := json.Marshal(s) // Strings and numbers always encode.
	if string(text) == "{}" {
		return ""
	}
	return string(text)
}

// of returns a pool's part.
func (s Stored) of(pool object.Pool) StoredPool {
	if pool == object.DefaultPool {
		return s.StoredPool
	}
	return s.Pools[pool.Name()]
}

// Stored returns what to store.
func (d *Decision) Stored() Stored {
	s := Stored{
		Claimed:            d.Placement.Claimed,
		Suspects:           map[string]quarantine.Suspect{},
		Fallen:             map[string]shards.Reason{},
		Faults:             map[string]shards.DownloadFault{},
		Pools:              map[string]StoredPool{},
		Drained:            d.Inventory.Drained,
		MetricsUnreachable: d.Answers.Unreachable,
	}
	for _, pool := range d.Inventory.Pools {
		own := StoredPool{Halted: pool.Rollout.Halted, Reserved: pool.Rollout.Reserved, Fallback: pool.FallenBack()}
		if pool.Name == object.DefaultPool {
			s.StoredPool = own
		} else {
			s.Pools[pool.Name.Name()] = own
		}
	}
	for id, suspect := range d.Suspects {
		s.Suspects[id.String()] = suspect
	}
	fallen := []shards.Reason{shards.ReasonDead, shards.ReasonRecovering, shards.ReasonFlapping}
	for _, sh := range d.Inventory.Shards {
		if sh.Ours() && slices.Contains(fallen, sh.Health.Liveness) {
			s.Fallen[sh.Key] = sh.Health.Liveness
		}
		if sh.Downloads.Blamed {
			s.Faults[sh.Key] = sh.Downloads.Fault
		}
	}
	return s
}
