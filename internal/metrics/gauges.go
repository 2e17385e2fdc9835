package metrics

import (
	"flux-sharder/internal/fleet"
	"flux-sharder/internal/fleet/shards"
)

func single(name, help string, read func(decision) int) Series {
	return Gauge("flux_sharder_"+name, help, read)
}

func perShard(name, help string, read func(decision, shard) int) Series {
	return Labelled("flux_sharder_shard_"+name, help, []string{"shard"}, func(d decision, emit Emit) {
		for _, sh := range d.Inventory.Shards {
			if sh.Ours() {
				emit(read(d, sh), sh.Key)
			}
		}
	})
}

func perPool(name, help string, read func(decision, pool) int) Series {
	return Labelled("flux_sharder_pool_"+name, help, []string{"pool"}, func(d decision, emit Emit) {
		for _, p := range d.Inventory.Pools {
			emit(read(d, p), p.Name.Name())
		}
	})
}

func one(yes bool) int {
	if yes {
		return 1
	}
	return 0
}

type (
	decision = *fleet.Decision
	shard    = *shards.Shard
	pool     = *shards.Pool
)

var gauges = []Series{
	perShard("alive", "1 if the shard holds its Lease.",
		func(_ decision, sh shard) int { return one(sh.Health.Alive) }),
	perShard("accepting", "1 if the shard is given work.",
		func(_ decision, sh shard) int { return one(sh.TakesWork()) }),
	perShard("releases", "Releases that have the shard's key.",
		func(d decision, sh shard) int { return d.Survey.On(sh.Key).Objects }),
	perShard("workers", "The shard's --concurrent.",
		func(_ decision, sh shard) int { return sh.Concurrent }),
	perShard("busy", "Releases that hold one of the shard's workers.",
		func(d decision, sh shard) int { return min(d.Survey.On(sh.Key).Busy, sh.Concurrent) }),
	perShard("waiting", "Releases with work that no worker has begun, by their status or by the shard's queue.",
		countWaiting),
	perShard("saturated", "1 if all of the shard's workers have been held for 5 s.",
		func(_ decision, sh shard) int { return one(sh.Pressure.Saturated) }),
	Labelled("flux_sharder_cannot_ask", "1 if the metrics of a shard, or of main, have been out of reach for 30 s.",
		[]string{"shard"}, readUnreachable),
	Labelled("flux_sharder_shard_pool", "1 for a shard and its pool.",
		[]string{"shard", "pool"}, readShardPools),
	perShard("restarts", "Restarts of the shard's container in its present pod.",
		func(_ decision, sh shard) int { return int(sh.Leader.Container().RestartCount) }),
	Labelled("flux_sharder_shard_start_time_seconds",
		"When the shard's latest process started. It changes with every restart and every new pod.",
		[]string{"shard"}, readStartTimes),
	Labelled("flux_sharder_workers_held",
		"1 for a shard, or main, whose workers have all been held for 20 s, and for the group that holds most.",
		[]string{"shard", "group"}, readHeldWorkers),
	Labelled("flux_sharder_ignored_releases",
		"Changed releases on which a shard, or main, has not begun although it has a free worker.",
		[]string{"shard"}, readIgnored),
	Labelled("flux_sharder_key_without_controller",
		"Releases that no live controller watches, by their shard. Every key that has no shard counts as (other).",
		[]string{"shard"}, readUncontrolled),
	Labelled("flux_sharder_pin_in_other_pool",
		"1 for a shard to which releases of another pool are pinned, and for the namespace of the first.",
		[]string{"shard", "tenant"}, readPinsInOtherPools),

	perPool("shards_wanted", "The pool's shard count.",
		func(_ decision, p pool) int { return p.Count }),
	perPool("shards_accepting", "The pool's shards that are given work.",
		func(_ decision, p pool) int { return p.Live() }),
	perPool("releases", "Releases that belong to the pool.",
		func(d decision, p pool) int { return d.Placement.Of(p.Name).Objects }),
	perPool("rollout_halted", "1 if the pool's rollout has stopped at a shard that does not work.",
		func(_ decision, p pool) int { return one(p.Rollout.Halted != "") }),
	perPool("fallback", "1 if the pool's releases go back to the main controller.",
		func(_ decision, p pool) int { return one(p.FallenBack()) }),

	single("releases_in_transit", "Releases between the two writes of a move by answer.",
		func(d decision) int { return len(d.Survey.InTransit) }),
	single("shards_wanted", "The shard count of all pools, as set or as chosen by --shards=auto.",
		func(d decision) int { return d.Inventory.Count() }),
	single("releases", "Releases in scope.",
		func(d decision) int { return d.Placement.Objects }),
	single("releases_without_controller", "Releases that no live controller watches.",
		func(d decision) int { return d.Survey.WithoutController() }),
	single("moves_pending", "Moves that are planned and not made.",
		func(d decision) int { return len(d.Placement.Moves) }),
	single("rollout_halted", "1 if a rollout has stopped at a shard that does not work.",
		func(d decision) int { return one(d.Halted()) }),
	single("main_overlap", "1 if the main controller's selector matches the shards' releases too.",
		func(d decision) int { return one(d.Inventory.Overlap) }),
	single("pools_unprotected", "1 if there is a named pool, and the admission policy that protects it is missing.",
		func(d decision) int { return one(d.PoolsUnprotected()) }),
	single("releases_in_other_pool", "Releases that are pinned to a shard of a pool which does not take them.",
		func(d decision) int { return d.Placement.InOtherPools }),
	single("writes_failing", "Changes to Deployments, Leases, the Service or the ConfigMap that failed when they were last tried.",
		func(d decision) int { return len(d.Snapshot.Refusals) }),
	single("main_ready", "1 if the main controller is Ready and holds its Lease.",
		func(d decision) int { return one(d.Inventory.MainReady) }),
	single("paused", "1 after flux-sharder pause.",
		func(d decision) int { return one(d.Inventory.Paused) }),
	single("blocked", "1 if the install cannot be sharded as it is.",
		func(d decision) int { return one(d.Inventory.Blocked()) }),
	single("fallback", "1 if no shard takes work and releases go back to the main controller.",
		func(d decision) int { return one(d.FallenBack()) }),
	Labelled("flux_sharder_quarantined_release", "1 for a release that crashed two shards, and the shard that it stays on.",
		[]string{"shard", "release"}, readQuarantined),
}
