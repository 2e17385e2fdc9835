package metrics

import (
	"github.com/prometheus/client_golang/prometheus"

	"flux-sharder/internal/fleet"
)

type emit = func(value float64, labels ...string)

// gauge is read from the latest decision, so a shard that is gone leaves no series behind.
type gauge struct {
	Definition
	desc *prometheus.Desc
	read func(*fleet.Decision, emit)
}

func newGauge(name, help string, labels []string, read func(*fleet.Decision, emit)) gauge {
	return gauge{Definition{name, "gauge", help, labels}, prometheus.NewDesc(name, help, labels, nil), read}
}

func single(name, help string, read func(*fleet.Decision) int) gauge {
	return newGauge("flux_sharder_"+name, help, nil, func(d *fleet.Decision, emit emit) { emit(float64(read(d))) })
}

func perShard(name, help string, read func(*fleet.Decision, *fleet.Shard) int) gauge {
	return newGauge("flux_sharder_shard_"+name, help, []string{"shard"}, func(d *fleet.Decision, emit emit) {
		for _, sh := range d.Shards {
			if !sh.Foreign {
				emit(float64(read(d, sh)), sh.Key)
			}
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
	shard    = *fleet.Shard
)

var gauges = []gauge{
	perShard("alive", "1 if the shard holds its Lease.", func(_ decision, sh shard) int { return one(sh.Health.Alive) }),
	perShard("accepting", "1 if the shard is given work.", func(_ decision, sh shard) int { return one(sh.Accepting()) }),
	perShard("releases", "Releases that have the shard's key.", func(d decision, sh shard) int { return d.Survey.On(sh.Key).Releases }),
	perShard("workers", "The shard's --concurrent.", func(_ decision, sh shard) int { return sh.Workers }),
	perShard("busy", "Releases that hold one of the shard's workers.", func(d decision, sh shard) int { return d.Survey.On(sh.Key).Busy }),
	perShard("waiting", "Releases with work that no worker has begun.", func(d decision, sh shard) int { return d.Survey.On(sh.Key).Waiting }),
	perShard("saturated", "1 if all of the shard's workers have been held for 5 s.",
		func(d decision, sh shard) int { return one(d.Survey.Pressure[sh.Key].Saturated) }),
	single("shards_wanted", "The shard count, as set or as chosen by --shards=auto.", func(d decision) int { return d.Count }),
	single("releases", "Releases in scope.", func(d decision) int { return d.Plan.Releases }),
	single("releases_without_controller", "Releases that no live controller watches.", func(d decision) int { return d.Survey.WithoutController() }),
	single("moves_pending", "Moves that are planned and not made.", func(d decision) int { return len(d.Moves) }),
	single("rollout_halted", "1 if a rollout has stopped at a shard that does not work.", func(d decision) int { return one(d.Halted) }),
	single("main_overlap", "1 if the main controller's selector matches the shards' releases too.", func(d decision) int { return one(d.Overlap) }),
	single("paused", "1 after flux-sharder pause.", func(d decision) int { return one(d.Paused) }),
	single("blocked", "1 if the install cannot be sharded as it is.", func(d decision) int { return one(d.Blocked) }),
	single("fallback", "1 if no shard takes work and releases go back to the main controller.", func(d decision) int { return one(d.Fallback) }),
	newGauge("flux_sharder_quarantined_release", "1 for a release that crashed two shards, and the shard that it stays on.",
		[]string{"shard", "release"}, func(d decision, emit emit) {
			for id, suspect := range d.Suspects {
				if suspect.StaysOn != "" {
					emit(1, suspect.StaysOn, id.String())
				}
			}
		}),
}
