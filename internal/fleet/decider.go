// Package fleet decides what to do with a cluster, by calling the phases in order. It has
// no API client and no clock. The operator applies the Decision and the other commands
// print it, so they judge by the same rules.
package fleet

import (
	"fmt"
	"strings"
	"time"

	"flux-sharder/internal/events"
	"flux-sharder/internal/fleet/answers"
	"flux-sharder/internal/fleet/autoscale"
	"flux-sharder/internal/fleet/idle"
	"flux-sharder/internal/fleet/inventory"
	"flux-sharder/internal/fleet/isolation"
	"flux-sharder/internal/fleet/liveness"
	"flux-sharder/internal/fleet/placement"
	"flux-sharder/internal/fleet/provision"
	"flux-sharder/internal/fleet/quarantine"
	"flux-sharder/internal/fleet/shardstate"
	"flux-sharder/internal/fleet/survey"
	"flux-sharder/internal/fleet/writers"
	"flux-sharder/internal/handover"
	"flux-sharder/internal/object"
	"flux-sharder/internal/snapshot"
)

// Settings are what the user chose.
type Settings struct {
	inventory.Settings
	// Shards is the count, unless Auto is set.
	Shards int
	Auto   *autoscale.Limits
	Policy placement.Policy
	// IdleWait is how long a roll waits for a busy shard before emptying it.
	IdleWait time.Duration
	// FallbackAfter is for how long no shard must take work before objects go back
	// to the main controller. Zero is never.
	FallbackAfter time.Duration
	// Named are the pools beside the default one, which the fields above describe. Policy.Rules says what they take.
	Named []Pool
}

// Webhooks names those of the rivals, if the cluster may have been sharded by one of them.
func (s *Settings) Webhooks() (names []string) {
	for _, rival := range s.Rivals {
		if s.AdoptShards || s.Policy.GroupBy.Profile != nil {
			names = append(names, rival.Webhook)
		}
	}
	return names
}

// Decider holds each phase's memory. A new one starts on the side of moving nothing. It is not safe for concurrent use.
type Decider struct {
	settings   *Settings
	pools      []*pool
	answers    answers.Listener
	liveness   liveness.Monitor
	writers    writers.Tracker
	quarantine quarantine.Tracker
	isolation  isolation.Monitor
	placement  placement.Placer
	idle       idle.Judge
	last       *Decision
	planned    planned
	// lateLeases holds, by name, the Leases that would bring a forgotten pool back to be swept.
	lateLeases map[string]object.Pool
}

// NewDecider returns a Decider that has seen nothing.
func NewDecider(settings Settings) *Decider {
	d := &Decider{settings: &settings, lateLeases: map[string]object.Pool{}}
	for _, p := range settings.AllPools() {
		d.pools = append(d.pools, &pool{Pool: p})
	}
	return d
}

// Step looks at the cluster and decides. It is cheap while nothing changes: the
// objects are looked at only when a new plan is due.
func (d *Decider) Step(now time.Time, snap *snapshot.Snapshot) *Decision {
	if d.last == nil {
		d.recall(now, snap)
	}
	last := d.last
	if d.last = d.decide(now, snap); last.Inventory.Yielding && !d.last.Inventory.Yielding {
		// What the other operator did and stored meanwhile is taken up as after a restart.
		known := d.pools[0].inventory
		*d = *NewDecider(*d.settings)
		for _, p := range d.pools {
			p.inventory = known.Restarted()
		}
		return d.Step(now, snap)
	}
	return d.last
}

// decide runs the phases. Each is given only results of those before it, and of the last step.
func (d *Decider) decide(now time.Time, snap *snapshot.Snapshot) *Decision {
	set, last := d.settings, d.last
	parts, inv, resized := d.takeInventory(now, snap)
	heard := d.answers.Listen(now, inv, snap.Readings)
	health := d.liveness.Check(now, inv, set.patience(), last.Survey.Downloads)
	suspects := d.quarantine.Review(now, inv, health, snap.Objects)
	writing := d.writers.Check(now, inv, health, snap)
	states := d.assignStates(now, parts, shardstate.Input{
		Inventory: inv, Health: health, Answers: heard.Answers, Writers: writing.Heard, Uncached: snap.Uncached, Quarantines: suspects.Quarantines,
		Stalled: last.Survey.Stalled,
	})
	scope := d.placement.Scope(set.Policy, inv, snap)
	holds := d.quarantine.Hold(now, quarantine.Input{
		Inventory: inv, States: states, Objects: snap.Objects, Pinned: scope.Pinned, Needed: scope.Needed, PoolOf: scope.PoolOf,
		Load: func(key string) int { return last.Placement.Loads[key].Objects },
		Full: func(key string) bool { return last.Pressure.Shards[key].Full },
	})
	surveyed, pressure, placed := last.Survey, last.Pressure, last.Placement
	replan := d.planned.due(now, snap, fingerprint(inv, states, holds), surveyed.Restless || placed.Restless)
	if replan {
		objects := snap.Objects.List()
		surveyed = survey.Take(now, survey.Input{Inventory: inv, States: states, Objects: objects, Group: scope.Group, Unseen: scope.Unseen})
		pressure = d.isolation.Measure(now, inv, states, surveyed)
		placed = d.placement.Place(now, placement.Input{
			Inventory: inv, States: states, Survey: surveyed, Pressure: pressure, Holds: holds.Keys, Scope: scope, Objects: objects,
			Emptying: last.emptying(), StoredClaims: func() []string { return Recall(snap.Record).Claimed },
		})
		d.isolation.Fled(now, placed.Fled()...)
	}
	still := d.idle.Check(now, idle.Input{
		Inventory: inv, States: states, Survey: surveyed,
		Unproven: placed.Unproven, Awaited: placed.Awaited, Barred: placed.Barred, Unasked: heard.Unasked, Queued: last.queued(),
	})
	changes, rolled := d.provide(now, parts, placed.Loads, provision.Input{
		Snapshot: snap, Survey: surveyed, Writers: writing, Idle: still, IdleWait: set.IdleWait,
		Leaving: placed.Leaving(states, holds.Leaving), Unproven: placed.Unproven, Doubled: placed.Doubled(inv, states), Pins: placed.Pins,
	})
	var refused []events.Event
	for _, r := range snap.Refusals {
		refused = append(refused, inv.Say.WriteRefused(inv.MainDeployment(), r.Error))
	}
	unprotected := checkPoolPolicy(set, inv, snap)
	return &Decision{
		Now:       now,
		Settings:  set,
		Snapshot:  snap,
		Inventory: inv,
		Answers:   heard,
		Health:    health,
		Suspects:  suspects,
		States:    states,
		Holds:     holds,
		Survey:    surveyed,
		Pressure:  pressure,
		Placement: placed,
		Replanned: replan,
		Idle:      still,
		Provision: changes,
		Pools:     parts,
		Events:    events.Distinct(resized, refused, inv.Events, heard.Events, suspects.Events, states.Events, holds.Events, surveyed.Events, pressure.Events, placed.Events, rolled, changes.Events, unprotected),
	}
}

// planned is what the latest plan was made from.
type planned struct {
	at      time.Time
	shards  string
	version uint64
}

// due reports whether it is time for a new plan: at once for other shards, at most once a
// second for changed objects, and every 30 s for the timers that nothing else wakes.
func (p *planned) due(now time.Time, snap *snapshot.Snapshot, shards string, restless bool) bool {
	// Both versions only grow, so their sum changes when either does.
	version, age := snap.Objects.Version()+snap.NamespacesVersion, now.Sub(p.at)
	if shards == p.shards && (age < time.Second || version == p.version && !restless && age < 30*time.Second) {
		return false
	}
	*p = planned{now, shards, version}
	return true
}

// fingerprint changes when something that a plan depends on does, the objects and namespaces aside.
func fingerprint(inv *inventory.Inventory, states *shardstate.States, holds quarantine.Holds) string {
	var b strings.Builder
	fmt.Fprint(&b, inv.Count, inv.MainReady, states.View.Accepting[""], inv.Unsure(), inv.Others(), holds.Keys, inv.Paused)
	for _, one := range inv.All() {
		fmt.Fprint(&b, one.Pool(), one.Mode, states.Of(one.Pool()).ToMain)
	}
	if inv.Main != nil {
		fmt.Fprint(&b, inv.Main.SelectorText, inv.Main.AllNamespaces)
	}
	for _, sh := range states.Shards {
		fmt.Fprint(&b, sh.Key, sh.State, sh.Role, sh.Health.Alive, sh.Deployment != nil, sh.Current, states.View.Answers[sh.Key].Workers.Active >= sh.Workers)
	}
	return b.String()
}

// Observe is told of each change to an object, with a nil old for a new one. It
// returns a move if there is one that should not wait for the next plan.
func (d *Decider) Observe(old, o *object.Object, now time.Time) (handover.Move, bool) {
	last := d.last
	if last == nil || last.Inventory.Yielding {
		return handover.Move{}, false
	}
	if d.liveness.Observe(now, old, o); old != nil && old.Key == o.Key {
		return handover.Move{}, false
	}
	if last.States.View.Displaced(old, o, now) {
		// A pin is obeyed even so: its manager would only write it again.
		if sh := last.States.Shard(old.Key); sh != nil && !sh.Foreign() && sh.Health.Alive && !last.Placement.Scope.Pinned(o) {
			return handover.Move{Object: o, To: old.Key, Reason: handover.Restore}, true
		}
	}
	if _, suspect := last.Suspects.All[o.ID]; suspect || !placement.Permits(last.Inventory, o, handover.Place) {
		return handover.Move{}, false
	}
	return last.Placement.Admit(last.Placement.Scope, o)
}

// Answered records that the API server has just answered a probe.
func (d *Decider) Answered(now time.Time) { d.liveness.Answered(now, d.last.Inventory.Timing()) }

// Refused records that the API server has failed a write to a Lease, as it may the shards' too.
func (d *Decider) Refused() { d.liveness.Outage() }
