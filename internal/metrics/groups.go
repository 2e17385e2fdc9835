package metrics

import (
	"fmt"

	"github.com/prometheus/client_golang/prometheus"

	"flux-sharder/internal/usage"
)

func perGroup(name, help string, read func(usage.Amount) float64) Series {
	return Series{
		Name: "flux_sharder_group_" + name, Type: "counter", Labels: []string{"group"}, perGroup: read,
		Help: fmt.Sprintf("%s It grows once a minute. At most %d groups have a series, and the rest are %s.", help, usage.MostGroups, usage.Others),
	}
}

var groups = []Series{
	perGroup("worker_seconds_total", "Time for which the group's releases held a worker.", func(a usage.Amount) float64 { return a.Seconds }),
	perGroup("queued_seconds_total", "Time for which changes to the group's releases waited for a worker.", func(a usage.Amount) float64 { return a.Queued }),
}

// Used makes these the totals by group. A group that is not among them leaves no series behind.
func (m *Metrics) Used(totals map[string]usage.Amount) { m.used.Store(&totals) }

func (m *Metrics) collectGroups(s Series, out chan<- prometheus.Metric) {
	if totals := m.used.Load(); totals != nil {
		for group, amount := range *totals {
			// The name of an object that is gone comes from a controller's reply, and may be no text.
			if metric, err := prometheus.NewConstMetric(s.desc(), prometheus.CounterValue, s.perGroup(amount), group); err == nil {
				out <- metric
			}
		}
	}
}
