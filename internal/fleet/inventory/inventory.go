// Package inventory finds out who runs what: the main controller, the shards and their owners, and other
// operators. It starts the record of each shard and pool, and works out what may be done.
package inventory

import (
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"

	"flux-sharder/internal/clone"
	"flux-sharder/internal/events"
	"flux-sharder/internal/fleet/shards"
	"flux-sharder/internal/object"
	"flux-sharder/internal/snapshot"
	"flux-sharder/internal/timing"
)

// Settings say where to look, and what counts as ours.
type Settings struct {
	Program *clone.Program
	// Namespace is Flux's. MainName names the main Deployment, or is "" to find it.
	Namespace, MainName string
	// Clone is for the default pool, and Pools names the others.
	Clone clone.Options
	Pools object.Pools
	// Shared is what the flags say, from which the Clone of every pool starts.
	Shared clone.Options
	// AdoptShards takes over the shard Deployments that others made. The one called LegacyShard always is.
	AdoptShards bool
	LegacyShard string
	Rivals      []Rival
	// Unelected marks an operator without leader election, which gives way to whoever holds the leader's Lease.
	Unelected bool
	// Preview decides as if the shards that do not exist yet were live, and as if
	// whatever makes the operator wait had passed. Its decisions are not for applying.
	Preview bool
	// Only restricts what is done to emptying the shard with this key.
	Only string
}

// Concerns reports whether the shard with a key is this process's to look after. A drain of one shard leaves the others alone.
func (s *Settings) Concerns(key string) bool { return s.Only == "" || s.Only == key }

// WantedPool is a pool to look after.
type WantedPool struct {
	// Clone is how its shards are made. Clone.Pool is the name of the pool.
	Clone         clone.Options
	Count         int
	FallbackAfter time.Duration
	// Removed means that it is no longer in the settings, so that nothing says what its shards should look like.
	Removed bool
}

// Inventory is who runs what.
type Inventory struct {
	Settings *Settings
	Say      events.Words
	// Pools has the default one first, and Named names the others. Shards are those of all pools.
	Pools  []*shards.Pool
	Named  object.Pools
	Shards []*shards.Shard

	// Main is nil when the Events say why.
	Main *clone.Main
	// MainLease is the Lease of the main controller's template. It is nil without leader election.
	MainLease *shards.Shard
	// MainReady means that the main controller is Ready and leads. MainTrouble is why not, if that is known.
	MainReady   bool
	MainTrouble string
	// MainMissing means that no Deployment runs a main controller, MainGone that none is expected back,
	// and FluxGone that Flux's other controllers went with it.
	MainMissing, MainGone, FluxGone bool
	// Overlap means that the main controller selects a shard's key.
	Overlap bool
	// Source identifies what the templates of all pools have from the main controller and the flags.
	Source string

	// Yielding means that another operator is sharding this cluster, and Outranked
	// that it is a flux-sharder, so that the ConfigMap is its to write.
	Yielding, Outranked bool
	// Paused and Drained are what the commands pause and drain --all have asked for.
	Paused, Drained bool

	// Version changes whenever a Deployment or Service does.
	Version    string
	Events     []events.Event
	workloads  workloads
	mainLeader shards.Leader
}

// Memory is what has been read of the install, and what has been seen of other operators and of a drain.
type Memory struct {
	workloads workloads
	install   install
	renewals  map[string]renewal
	drained   bool
}

// Restarted returns a Memory that knows of other operators and of a drain, and nothing of the install.
func (m *Memory) Restarted() Memory { return Memory{renewals: m.renewals, drained: m.drained} }

// Take makes the inventory. The first of the pools is the default one.
func (m *Memory) Take(now time.Time, settings *Settings, snap *snapshot.Snapshot, wanted []WantedPool) *Inventory {
	inv := &Inventory{Settings: settings, Say: settings.Program.Say}
	for _, w := range wanted[1:] {
		inv.Named = append(inv.Named, w.Clone.Pool)
	}
	m.workloads = m.workloads.read(settings.Program, inv.Named, snap)
	m.install = readInstall(now, m.install, settings, snap)
	inv.Main = m.install.main
	inv.Source = m.install.source
	inv.Version = m.install.version
	inv.workloads = m.workloads.beside(inv.Main)
	m.readCommands(inv, snap.Record)

	for _, w := range wanted {
		pool := &shards.Pool{Name: w.Clone.Pool, Count: w.Count, FallbackAfter: w.FallbackAfter}
		if inv.Drained {
			pool.Count = 0
		}
		pool.Template = m.install.cloneFor(w).template
		inv.findShards(now, pool, snap)
		inv.Pools = append(inv.Pools, pool)
		inv.Shards = append(inv.Shards, pool.Shards...)
	}
	if inv.Main != nil && m.install.missingSince.IsZero() {
		m.judgeMain(now, inv, snap)
	}
	inv.judgeAbsence(now, &m.install)
	for _, pool := range inv.Pools {
		inv.judgeInstall(now, pool, &m.install)
	}
	m.findRivals(now, inv, snap)
	for _, pool := range inv.Pools {
		inv.restrict(pool)
		inv.reportForeign(pool)
	}
	return inv
}

// readCommands reads what the commands pause and drain --all have asked for. A preview only mentions it.
func (m *Memory) readCommands(inv *Inventory, record snapshot.Record) {
	// An uninstall may delete the ConfigMap while we still run. Only an undo ends a drain.
	if record.Version != "" {
		m.drained = record.Entries[snapshot.DrainedEntry] == "true"
	}
	if m.drained {
		inv.report(inv.Say.Drained())
	}
	paused := record.Entries[snapshot.PausedEntry] == "true"
	if paused {
		inv.report(inv.Say.Paused())
	}
	inv.Paused = paused && !inv.Settings.Preview
	inv.Drained = m.drained && !inv.Settings.Preview
}

func (inv *Inventory) report(found ...events.Event) { inv.Events = append(inv.Events, found...) }

// Shard returns the shard with a key, or nil.
func (inv *Inventory) Shard(key string) *shards.Shard { return shards.Find(inv.Shards, key) }

// Pool returns the pool with a name, or the default one if there is no such pool.
func (inv *Inventory) Pool(name object.Pool) *shards.Pool {
	for _, pool := range inv.Pools {
		if pool.Name == name {
			return pool
		}
	}
	return inv.Pools[0]
}

// FirstInUse returns the first pool that has something to run, which speaks for the install as a whole.
func (inv *Inventory) FirstInUse() *shards.Pool {
	for _, pool := range inv.Pools {
		if pool.Count > 0 || pool.Has((*shards.Shard).Managed) {
			return pool
		}
	}
	return inv.Pools[0]
}

// Count returns how many shards are wanted in all pools.
func (inv *Inventory) Count() int {
	count := 0
	for _, pool := range inv.Pools {
		count += pool.Count
	}
	return count
}

// Blocked reports whether any pool cannot be sharded as the install is now.
func (inv *Inventory) Blocked() bool {
	return slices.ContainsFunc(inv.Pools, func(pool *shards.Pool) bool { return pool.Blocked })
}

// AllBlocked reports whether the install, or each pool's own settings, keep every wanted shard from being made.
func (inv *Inventory) AllBlocked() bool {
	works := func(pool *shards.Pool) bool { return pool.Count > 0 && !pool.Blocked }
	return inv.Blocked() && !slices.ContainsFunc(inv.Pools, works)
}

// Timing returns the main controller's leader election settings, which the shards get too.
func (inv *Inventory) Timing() timing.Lease {
	if inv.Main == nil {
		return timing.FluxLease
	}
	return inv.Main.Timing
}

// LongestLease returns the longest Lease duration of any controller. They differ while a change of it is rolled out.
func (inv *Inventory) LongestLease() time.Duration {
	longest := inv.Timing().Duration
	for _, sh := range inv.Shards {
		if sh.Ours() {
			longest = max(longest, sh.Timing.Duration)
		}
	}
	return longest
}

// MainDeployment returns the main controller's Deployment, or nil.
func (inv *Inventory) MainDeployment() *appsv1.Deployment {
	if inv.Main == nil {
		return nil
	}
	return inv.Main.Deployment
}

// MainWatches reports whether the main controller is known to select a key.
func (inv *Inventory) MainWatches(key string) bool { return inv.Main != nil && inv.Main.Watches(key) }
