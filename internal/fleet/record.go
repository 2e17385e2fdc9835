package fleet

import (
	"encoding/json"
	"strings"
	"time"

	"flux-sharder/internal/liveness"
	"flux-sharder/internal/quarantine"
	"flux-sharder/internal/release"
)

// The entries of a Record.
const (
	// SettingsEntry is a JSON object of the running operator's flags, by name.
	SettingsEntry = "settings"
	// MemoryEntry is a Memory as JSON.
	MemoryEntry = "memory"
	// PausedEntry and DrainedEntry are "true" or absent, and are set by the commands.
	PausedEntry  = "paused"
	DrainedEntry = "drained"
)

// Record is the content of our ConfigMap.
type Record struct {
	Entries map[string]string
	// Version is its resourceVersion, or "" if there is no ConfigMap.
	Version string
}

// Memory is what a restart must not lose and no label can tell.
type Memory struct {
	// Claimed lists, as namespace/name, the releases that are in scope for a key
	// that they no longer carry.
	Claimed []string `json:"claimed,omitempty"`
	// Suspects are by namespace/name.
	Suspects map[string]quarantine.Suspect `json:"suspects,omitempty"`
	// Fallen are the shards that are dead or on probation, by key.
	Fallen map[string]liveness.State `json:"fallen,omitempty"`
	// Faults are the shards that cannot fetch charts, by key.
	Faults map[string]liveness.Fault `json:"faults,omitempty"`
	// Halted is the key of the shard at which a rollout has stopped.
	Halted string `json:"halted,omitempty"`
	// Fallback means that the releases are with the main controller for want of a shard.
	Fallback bool `json:"fallback,omitempty"`
	// Drained is the operator's answer to DrainedEntry.
	Drained bool `json:"drained,omitempty"`
}

// Memory reads that entry. What cannot be read is forgotten, which harms no release.
func (r Record) Memory() Memory {
	var memory Memory
	if json.Unmarshal([]byte(r.Entries[MemoryEntry]), &memory) != nil {
		return Memory{}
	}
	return memory
}

// Entry returns the text to store, which is "" if there is nothing to remember.
func (m Memory) Entry() string {
	text, _ := json.Marshal(m) // strings and numbers always encode
	if string(text) == "{}" {
		return ""
	}
	return string(text)
}

// recall takes up where an earlier process left off.
func (d *Decider) recall(now time.Time, memory Memory) {
	d.started, d.claimed, d.docket.Suspects = now, map[release.ID]bool{}, map[release.ID]quarantine.Suspect{}
	d.claimedNames = memory.Claimed
	for _, name := range memory.Claimed {
		d.claimed[parseID(name)] = true
	}
	for name, suspect := range memory.Suspects {
		d.docket.Suspects[parseID(name)] = suspect
	}
	d.tracker.Restore(memory.Fallen)
	d.breaker.Restore(now, memory.Faults)
	d.roller.Restore(memory.Halted)
	d.fallenBack = memory.Fallback
}

func parseID(text string) release.ID {
	namespace, name, _ := strings.Cut(text, "/")
	return release.ID{Namespace: namespace, Name: name}
}

func (s *step) remember() {
	s.Memory = Memory{
		Claimed: s.claimedNames, Suspects: map[string]quarantine.Suspect{},
		Halted: s.haltedAt, Fallback: s.Fallback, Drained: s.Drained,
		Fallen: map[string]liveness.State{}, Faults: map[string]liveness.Fault{},
	}
	for id, suspect := range s.Suspects {
		s.Memory.Suspects[id.String()] = suspect
	}
	for _, sh := range s.Shards {
		if state := sh.Health.State; !sh.Foreign && (state == liveness.Dead || state == liveness.Recovering || state == liveness.Flapping) {
			s.Memory.Fallen[sh.Key] = state
		}
		if sh.fetch == liveness.CannotFetch {
			s.Memory.Faults[sh.Key] = sh.fault
		}
	}
}
