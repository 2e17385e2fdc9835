package metrics

import "flux-sharder/internal/fleet"

// These keep the names and meanings that Cozystack's operator gave them, for the
// dashboards built on it. They are exported with --group-by=cozystack only.

var reassigned = Definition{"cozy_flux_shard_moves_total", "counter", cozystackOnly + "tenants sent to a shard.", nil}

const cozystackOnly = "With --group-by=cozystack: "

func cozystack(name, help string, read func(decision) int) gauge {
	return newGauge("cozy_flux_shard_"+name, cozystackOnly+help, nil, func(d decision, emit emit) { emit(float64(read(d))) })
}

var cozystackGauges = []gauge{
	newGauge("cozy_flux_shard_load", cozystackOnly+"releases that belong on the shard.", []string{"shard"}, func(d decision, emit emit) {
		for _, sh := range d.Shards {
			if sh.Wanted {
				emit(float64(d.Plan.Loads[sh.Key].Releases), sh.Key)
			}
		}
	}),
	cozystack("tenants", "tenants with a release in scope.", func(d decision) int { return d.Plan.Groups }),
	cozystack("helmreleases", "releases in scope.", func(d decision) int { return d.Plan.Releases }),
	cozystack("pending_moves", "tenants that are not yet wholly on their shard.", func(d decision) int { return d.GroupsMoving }),
	cozystack("recommended_count", "the count that --shards=auto would start with, by its defaults.", func(d decision) int {
		return fleet.DefaultAuto.Needed(d.Plan.Releases, d.Plan.Groups)
	}),
}
