package fleet

import (
	"encoding/json"
	"time"

	"flux-sharder/internal/fleet/autoscale"
	"flux-sharder/internal/fleet/inventory"
	"flux-sharder/internal/fleet/liveness"
	"flux-sharder/internal/fleet/placement"
	"flux-sharder/internal/fleet/quarantine"
	"flux-sharder/internal/fleet/shardstate"
	"flux-sharder/internal/fleet/survey"
	"flux-sharder/internal/object"
	"flux-sharder/internal/snapshot"
)

// Memory is what a restart must not lose and no label can tell.
type Memory struct {
	// Claimed lists, as namespace/name, the objects that are in scope for a key
	// that they no longer carry.
	Claimed []string `json:"claimed,omitempty"`
	// Suspects are by namespace/name.
	Suspects map[string]quarantine.Suspect `json:"suspects,omitempty"`
	// Fallen are the shards that are dead or on probation, by key.
	Fallen map[string]liveness.State `json:"fallen,omitempty"`
	// Faults are the shards that cannot fetch artifacts, by key.
	Faults map[string]liveness.Fault `json:"faults,omitempty"`
	// Halted is the key of the shard at which a rollout has stopped.
	Halted string `json:"halted,omitempty"`
	// Fallback means that the objects are with the main controller for want of a shard.
	Fallback bool `json:"fallback,omitempty"`
	// Drained is the operator's answer to a drain.
	Drained bool `json:"drained,omitempty"`
	// Unasked holds why a controller cannot be asked, by key. "" is the main controller.
	Unasked map[string]string `json:"unasked,omitempty"`
}

// Recall reads the memory entry. What cannot be read is forgotten, which harms no object.
func Recall(r snapshot.Record) Memory {
	var memory Memory
	if json.Unmarshal([]byte(r.Entries[snapshot.MemoryEntry]), &memory) != nil {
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
func (d *Decider) recall(now time.Time, snap *snapshot.Snapshot) {
	memory, set := Recall(snap.Record), d.settings
	d.placement.Started, d.placement.Claimed, d.quarantine.Suspects = now, map[object.ID]bool{}, map[object.ID]quarantine.Suspect{}
	for _, name := range memory.Claimed {
		d.placement.Claimed[object.ParseID(name)] = true
	}
	for name, suspect := range memory.Suspects {
		d.quarantine.Suspects[object.ParseID(name)] = suspect
	}
	if report, ok := ReadReport(snap.Record); ok {
		report.Contest(snap.Objects)
	}
	d.liveness.Restore(memory.Fallen)
	d.liveness.Breaker.Restore(now, memory.Faults)
	d.answers.Unasked = memory.Unasked
	d.rollout.Restore(memory.Halted)
	d.states.FallenBack, d.scaler = memory.Fallback, autoscale.Scaler{Auto: set.Auto, Count: set.Shards}
	d.last = &Decision{Inventory: &inventory.Inventory{}, States: &shardstate.States{}, Survey: &survey.Survey{}, Placement: &placement.Result{}}
	if set.Auto != nil {
		// The count follows from a plan, so a first one is made and not acted on.
		d.scaler.Count = min(max(set.StandingCount(snap.Deployments), set.Auto.Min), set.Auto.Max)
		d.last = d.decide(now, snap)
		d.placement.Last.Intents, d.planned = nil, planned{}
	}
}

// Memory returns what to store.
func (d *Decision) Memory() Memory {
	m := Memory{
		Claimed: d.Placement.Claimed, Halted: d.Rollout.Halted, Fallback: d.States.Fallback, Drained: d.Inventory.Drained, Unasked: d.Answers.Unasked,
		Suspects: map[string]quarantine.Suspect{}, Fallen: map[string]liveness.State{}, Faults: map[string]liveness.Fault{},
	}
	for id, suspect := range d.Suspects.All {
		m.Suspects[id.String()] = suspect
	}
	for _, sh := range d.States.Shards {
		if state := sh.Health.State; !sh.Foreign() && (state == liveness.Dead || state == liveness.Recovering || state == liveness.Flapping) {
			m.Fallen[sh.Key] = state
		}
		if sh.Health.Fetch == liveness.CannotFetch {
			m.Faults[sh.Key] = sh.Health.Fault
		}
	}
	return m
}
