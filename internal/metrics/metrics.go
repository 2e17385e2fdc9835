// Package metrics is what Prometheus sees. No label has more values than there are shards.
package metrics

import (
	"slices"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"flux-sharder/internal/fleet"
	"flux-sharder/internal/placement"
)

// Definition describes one metric.
type Definition struct {
	Name, Type, Help string
	Labels           []string
}

func (d Definition) opts() prometheus.Opts { return prometheus.Opts{Name: d.Name, Help: d.Help} }

var (
	moves    = Definition{"flux_sharder_moves_total", "counter", "Key labels written, by the reason of the move.", []string{"reason"}}
	deferred = Definition{"flux_sharder_moves_deferred_total", "counter", "Moves that had to wait for a busy release.", nil}
	failed   = Definition{"flux_sharder_moves_failed_total", "counter", "Label writes that failed, other than by losing to a newer version or being told to slow down.", nil}
	plans    = Definition{"flux_sharder_plans_total", "counter", "Plans made for the whole fleet.", nil}
	toLabel  = Definition{"flux_sharder_time_to_label_seconds", "histogram", "Time from seeing a new release to having labelled it.", nil}
)

// Definitions lists every metric.
func Definitions() []Definition {
	all := []Definition{moves, deferred, failed, plans, toLabel}
	for _, g := range gauges {
		all = append(all, g.Definition)
	}
	for _, g := range cozystackGauges {
		all = append(all, g.Definition)
	}
	return append(all, reassigned)
}

// Metrics is a prometheus.Collector. Its gauges appear with the first decision, so
// only the leader has them.
type Metrics struct {
	moves                   *prometheus.CounterVec
	deferred, failed, plans prometheus.Counter
	toLabel                 prometheus.Histogram
	// reassigned is nil unless Cozystack's metrics are exported.
	reassigned prometheus.Counter
	gauges     []gauge
	decision   atomic.Pointer[fleet.Decision]
}

// New returns Metrics that are not registered anywhere, with or without those of Cozystack's operator.
func New(cozystack bool) *Metrics {
	m := &Metrics{
		gauges:   gauges,
		moves:    prometheus.NewCounterVec(prometheus.CounterOpts(moves.opts()), moves.Labels),
		deferred: prometheus.NewCounter(prometheus.CounterOpts(deferred.opts())),
		failed:   prometheus.NewCounter(prometheus.CounterOpts(failed.opts())),
		plans:    prometheus.NewCounter(prometheus.CounterOpts(plans.opts())),
		toLabel: prometheus.NewHistogram(prometheus.HistogramOpts{
			Name: toLabel.Name, Help: toLabel.Help, Buckets: []float64{.005, .01, .025, .05, .1, .25, .5, .75, 2.5, 10, 60},
		}),
	}
	if cozystack {
		m.reassigned, m.gauges = prometheus.NewCounter(prometheus.CounterOpts(reassigned.opts())), slices.Concat(gauges, cozystackGauges)
	}
	// A counter that starts at zero shows its first increase.
	for _, reason := range placement.Reasons {
		m.moves.WithLabelValues(string(reason))
	}
	return m
}

// Decided makes d what the gauges show.
func (m *Metrics) Decided(d *fleet.Decision) {
	m.decision.Store(d)
	if d.Replanned {
		m.plans.Inc()
	}
	if m.reassigned != nil {
		m.reassigned.Add(float64(d.GroupsSent))
	}
}

// Moved counts a label write.
func (m *Metrics) Moved(move placement.Move) {
	m.moves.WithLabelValues(string(move.Reason)).Inc()
	if move.Admitted {
		m.toLabel.Observe(time.Since(move.Release.Changed).Seconds())
	}
}

// Deferred counts a move that must wait.
func (m *Metrics) Deferred() { m.deferred.Inc() }

// Failed counts a label write that failed.
func (m *Metrics) Failed() { m.failed.Inc() }

func (m *Metrics) counters() []prometheus.Collector {
	all := []prometheus.Collector{m.moves, m.deferred, m.failed, m.plans, m.toLabel}
	if m.reassigned != nil {
		all = append(all, m.reassigned)
	}
	return all
}

// Describe implements prometheus.Collector.
func (m *Metrics) Describe(out chan<- *prometheus.Desc) {
	for _, c := range m.counters() {
		c.Describe(out)
	}
	for _, g := range m.gauges {
		out <- g.desc
	}
}

// Collect implements prometheus.Collector.
func (m *Metrics) Collect(out chan<- prometheus.Metric) {
	for _, c := range m.counters() {
		c.Collect(out)
	}
	d := m.decision.Load()
	if d == nil {
		return
	}
	for _, g := range m.gauges {
		g.read(d, func(value float64, labels ...string) {
			out <- prometheus.MustNewConstMetric(g.desc, prometheus.GaugeValue, value, labels...)
		})
	}
}
