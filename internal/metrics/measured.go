package metrics

import (
	"fmt"

	"github.com/prometheus/client_golang/prometheus"

	"flux-sharder/internal/usage"
)

// round is what the controllers' own metrics said when they were last read.
type round struct {
	// totals are by group, and memory by controller.
	totals map[string]usage.Amount
	memory map[string]float64
}

func perGroup(name, help string, read func(usage.Amount) float64) Series {
	limits := fmt.Sprintf("It grows once a minute. At most %d groups have a series, and the rest are %s.",
		usage.MostGroups, usage.Others)
	return Series{
		Name:   "flux_sharder_group_" + name,
		Type:   "counter",
		Labels: []string{"group"},
		Help:   help + " " + limits,
		measured: func(r *round) map[string]float64 {
			values := make(map[string]float64, len(r.totals))
			for group, amount := range r.totals {
				values[group] = read(amount)
			}
			return values
		},
	}
}

var measured = []Series{
	perGroup("worker_seconds_total", "Time for which the group's releases held a worker.",
		func(a usage.Amount) float64 { return a.Seconds }),
	perGroup("queued_seconds_total", "Time for which changes to the group's releases waited for a worker.",
		func(a usage.Amount) float64 { return a.Queued }),
	{
		Name:     "flux_sharder_shard_memory_bytes",
		Type:     "gauge",
		Labels:   []string{"shard"},
		Help:     "The resident memory of a shard, or of main. It is read once a minute.",
		measured: func(r *round) map[string]float64 { return r.memory },
	},
}

// Used publishes the totals by group, and the resident bytes by controller. What is not among them leaves no series behind.
func (m *Metrics) Used(totals map[string]usage.Amount, memory map[string]float64) {
	m.used.Store(&round{totals: totals, memory: memory})
}

func (m *Metrics) collectMeasured(s Series, out chan<- prometheus.Metric) {
	latest := m.used.Load()
	if latest == nil {
		return
	}
	for label, value := range s.measured(latest) {
		// The name of an object that is gone comes from a controller's reply, and may be no text.
		if metric, err := s.metric(value, label); err == nil {
			out <- metric
		}
	}
}
