package fleet

import (
	"slices"
	"time"

	"flux-sharder/internal/fleet/answers"
	"flux-sharder/internal/fleet/autoscale"
	"flux-sharder/internal/fleet/downloads"
	"flux-sharder/internal/fleet/inventory"
	"flux-sharder/internal/fleet/isolation"
	"flux-sharder/internal/fleet/liveness"
	"flux-sharder/internal/fleet/placement"
	"flux-sharder/internal/fleet/provision"
	"flux-sharder/internal/fleet/quarantine"
	"flux-sharder/internal/fleet/rollout"
	"flux-sharder/internal/fleet/states"
	"flux-sharder/internal/fleet/stopping"
	"flux-sharder/internal/fleet/writers"
	"flux-sharder/internal/object"
	"flux-sharder/internal/snapshot"
)

// Memory is all that a decision needs of earlier ones. Each rule has a part of its own.
// Its zero value starts from what is Stored, and on the side of moving nothing.
type Memory struct {
	started bool
	// yielded means that another operator was at work during the last decision.
	yielded bool

	pools []*poolMemory
	// lateLeases holds, by name, the Leases that would bring a forgotten pool back to be tidied.
	lateLeases map[string]object.Pool

	inventory  inventory.Memory
	answers    answers.Memory
	liveness   liveness.Memory
	writers    writers.Memory
	quarantine quarantine.Memory
	surveyed   surveyed
	isolation  isolation.Memory
	downloads  downloads.Memory
	placement  placement.Memory
	planned    planned
	stopping   stopping.Memory
}

// poolMemory is the part that each pool has for itself.
type poolMemory struct {
	settings Pool
	// removed means that it is no longer in the settings, and is kept until nothing is left of it.
	removed bool

	count     autoscale.Memory
	states    states.Memory
	rollout   rollout.Memory
	provision provision.Memory
}

// start takes up where an earlier process left off.
func (m *Memory) start(now time.Time, settings *Settings, snap *snapshot.Snapshot) {
	stored := Recall(snap.Record)
	m.started = true
	m.lateLeases = map[string]object.Pool{}
	m.placement = placement.Restored(now, stored.Claimed)
	m.quarantine.Suspects = map[object.ID]quarantine.Suspect{}
	for name, suspect := range stored.Suspects {
		m.quarantine.Suspects[object.ParseID(name)] = suspect
	}
	m.liveness.Restore(stored.Fallen)
	m.downloads.Restore(now, stored.Faults)
	m.answers.Unreachable = stored.MetricsUnreachable
	if report, ok := ReadReport(snap.Record); ok {
		report.Contest(snap.Objects)
	}
	m.startPools(settings, snap, stored)

	if slices.ContainsFunc(m.pools, func(p *poolMemory) bool { return p.settings.Auto != nil }) {
		// A count of auto follows from a plan, so a first one is made and not acted on.
		decide(now, settings, snap, m)
		m.placement.ForgetIntents()
		m.surveyed = surveyed{}
	}
}
