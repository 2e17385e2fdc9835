// Package fleet decides what to do with a cluster, by calling the rules in order. It has no API client and no clock.
// The controller carries a Decision out and the commands print it, so they judge by the same rules.
package fleet

import (
	"time"

	"flux-sharder/internal/events"
	"flux-sharder/internal/fleet/provision"
	"flux-sharder/internal/fleet/quarantine"
	"flux-sharder/internal/fleet/rollout"
	"flux-sharder/internal/fleet/states"
	"flux-sharder/internal/object"
	"flux-sharder/internal/snapshot"
)

// Decide looks at a snapshot, and returns what is to be done. It changes nothing but the memory, which it leaves
// ready for the next call. It is cheap while nothing changes: the objects are looked at only when a plan is due.
func Decide(now time.Time, settings *Settings, snap *snapshot.Snapshot, memory *Memory) *Decision {
	if !memory.started {
		memory.start(now, settings, snap)
	}
	d := decide(now, settings, snap, memory)
	if memory.yielded && !d.Inventory.Yielding {
		// What the other operator did and stored meanwhile is taken up as after a restart.
		*memory = Memory{inventory: memory.inventory.Restarted()}
		return Decide(now, settings, snap, memory)
	}
	memory.yielded = d.Inventory.Yielding
	return d
}

// decide runs the rules. Each reads what those above it have put into the shards' records, and its own part of the memory.
func decide(now time.Time, settings *Settings, snap *snapshot.Snapshot, m *Memory) *Decision {
	d := &Decision{Now: now, Settings: settings, Snapshot: snap}

	// Who runs what, and what may be done.
	m.keepRemovedPools(settings, snap)
	inv := m.inventory.Take(now, &settings.Settings, snap, m.wantedPools())
	d.Inventory = inv
	d.reportRefusals()
	d.report(inv.Events)

	// How each shard is doing.
	d.Answers = m.answers.Listen(now, inv, snap.Readings)
	d.report(d.Answers.Events)
	d.APIServer = m.liveness.Check(now, inv, snap)
	writers := m.writers.Check(now, inv, snap)
	d.report(m.quarantine.Review(now, inv, snap.Objects))
	d.Suspects = m.quarantine.Suspects
	scope := d.survey(m)
	m.downloads.Check(now, inv, d.Survey.On(object.MainKey), snap.Fetches)

	// Which shards take, keep and lose objects.
	for i, pool := range inv.Pools {
		in := states.Input{Now: now, Inventory: inv, Pool: pool, LastRollout: m.pools[i].rollout.Last, APIUp: d.APIServer.Up}
		d.report(m.pools[i].states.Assign(in))
	}
	d.View = states.View(now, inv, d.Answers.Answers, writers, snap.Uncached)

	// Which objects move.
	d.Holds = m.quarantine.Hold(quarantine.Input{
		Now:       now,
		Inventory: inv,
		Objects:   snap.Objects,
		Pinned:    scope.Pinned,
		Essential: scope.Essential,
		PoolOf:    scope.PoolOf,
	})
	d.report(d.Holds.Events)
	d.report(d.Survey.Events)
	d.reportSaturation()
	d.place(m)
	d.report(d.Placement.Events)

	// What happens to the shards' Deployments, pods and Leases.
	d.WantsMetrics = m.stopping.Check(now, inv, m.queuedPools())
	main := d.Placement.Departures[object.MainKey]
	d.WantsMetrics[object.MainKey] = main.NeedProof || main.NeedAnswer
	d.report(rollout.Advance(rollout.Input{
		Now:       now,
		Inventory: inv,
		Loads:     d.Placement.Loads,
		IdleWait:  settings.IdleWait,
	}, m.rollouts()))
	d.Provision = provision.Provision(provision.Input{
		Now:       now,
		Snapshot:  snap,
		Inventory: inv,
		IdleWait:  settings.IdleWait,
		Objects:   func(key string) int { return d.Survey.On(key).Objects },
		Pins:      d.Placement.Pins,
	}, m.provisions())
	d.report(d.Provision.Events)
	d.report(checkPoolPolicy(settings, inv, snap))

	// Which pools and how many shards the next decision looks after.
	d.resize(m)
	m.forgetEmptiedPools(d)

	d.Events = events.Distinct(d.Events)
	return d
}

func (d *Decision) report(said []events.Event) { d.Events = append(d.Events, said...) }

func (d *Decision) reportRefusals() {
	inv := d.Inventory
	for _, refusal := range d.Snapshot.Refusals {
		d.Events = append(d.Events, inv.Say.WriteRefused(inv.MainDeployment(), refusal.Error))
	}
}

func (d *Decision) reportSaturation() {
	inv := d.Inventory
	for _, pool := range inv.Pools {
		if pool.Saturated() {
			d.Events = append(d.Events, inv.Say.AllShardsSaturated(inv.MainDeployment(), pool.Name.Name()))
		}
	}
}
