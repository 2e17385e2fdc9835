package fleet

import (
	"encoding/json"
	"maps"
	"slices"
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
	// PoolMemory is the default pool's, and Pools has every other, by name. One that is removed stays until it is empty.
	PoolMemory
	Pools map[string]PoolMemory `json:"pools,omitempty"`
	// Drained is the operator's answer to a drain.
	Drained bool `json:"drained,omitempty"`
	// Unasked holds why a controller cannot be asked, by key. "" is the main controller.
	Unasked map[string]string `json:"unasked,omitempty"`
}

// PoolMemory is the part that each pool has for itself.
type PoolMemory struct {
	// Halted is the key of the shard at which a rollout has stopped.
	Halted string `json:"halted,omitempty"`
	// Reserved are the keys of the shards that a rollout keeps empty.
	Reserved []string `json:"reserved,omitempty"`
	// Fallback means that the objects are with the main controller for want of a shard.
	Fallback bool `json:"fallback,omitempty"`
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
	d.last = &Decision{Inventory: &inventory.Inventory{}, States: &shardstate.States{}, Survey: &survey.Survey{}, Placement: &placement.Result{}}
	for _, name := range slices.Sorted(maps.Keys(memory.Pools)) {
		d.keep(object.Pools{object.NamedPool(name)})
	}
	for _, p := range d.pools {
		own, settings := memory.Pools[p.Clone.Pool.Name()], set.Settings
		if settings.Clone = p.Clone; p.Clone.Pool == object.DefaultPool {
			own = memory.PoolMemory
		}
		p.rollout.Restore(own.Halted)
		last := d.last.Of(p.Clone.Pool)
		last.Rollout.Reserved = own.Reserved
		d.last.Pools = append(d.last.Pools, last)
		if p.states.FallenBack, p.scaler = own.Fallback, (autoscale.Scaler{Auto: p.Auto, Count: p.Shards}); p.Auto != nil {
			p.scaler.Count = min(max(settings.StandingCount(snap.Deployments), p.Auto.Min), p.Auto.Max)
		}
	}
	if slices.ContainsFunc(d.pools, func(p *pool) bool { return p.Auto != nil }) {
		// The count follows from a plan, so a first one is made and not acted on.
		d.last = d.decide(now, snap)
		d.placement.Last.Intents, d.planned = nil, planned{}
	}
}

// Memory returns what to store.
func (d *Decision) Memory() Memory {
	m := Memory{
		Claimed: d.Placement.Claimed, Pools: map[string]PoolMemory{}, Drained: d.Inventory.Drained, Unasked: d.Answers.Unasked,
		Suspects: map[string]quarantine.Suspect{}, Fallen: map[string]liveness.State{}, Faults: map[string]liveness.Fault{},
	}
	for _, p := range d.Pools {
		own := PoolMemory{Halted: p.Rollout.Halted, Reserved: p.Rollout.Reserved, Fallback: p.States.Fallback}
		if p.Name == object.DefaultPool {
			m.PoolMemory = own
		} else {
			m.Pools[p.Name.Name()] = own
		}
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
