package cozystack

import (
	"flux-sharder/internal/fleet"
	"flux-sharder/internal/fleet/autoscale"
	"flux-sharder/internal/metrics"
)

const only = "With --group-by=cozystack: "

// Metrics keep the names and meanings that its operator gave them, for the dashboards built on it.
var Metrics = []metrics.Series{
	metrics.Labelled("cozy_flux_shard_load", only+"releases that belong on the shard.", []string{"shard"}, readLoads),
	metrics.Gauge("cozy_flux_shard_tenants", only+"tenants with a release in scope.",
		func(d *fleet.Decision) int { return d.Placement.Groups }),
	metrics.Gauge("cozy_flux_shard_helmreleases", only+"releases in scope.",
		func(d *fleet.Decision) int { return d.Placement.Objects }),
	metrics.Gauge("cozy_flux_shard_pending_moves", only+"tenants that are not yet wholly on their shard.",
		func(d *fleet.Decision) int { return d.Placement.GroupsMoving }),
	metrics.Gauge("cozy_flux_shard_recommended_count", only+"the count that --shards=auto would start with, by its defaults.",
		func(d *fleet.Decision) int { return autoscale.Defaults.Needed(d.Placement.Objects, d.Placement.Groups) }),
	metrics.PerPlan("cozy_flux_shard_moves_total", only+"tenants sent to a shard.",
		func(d *fleet.Decision) int { return d.Placement.GroupsSent }),
}

func readLoads(d *fleet.Decision, emit metrics.Emit) {
	for _, sh := range d.Inventory.Shards {
		if sh.Wanted {
			emit(d.Placement.Loads[sh.Key].Objects, sh.Key)
		}
	}
}
