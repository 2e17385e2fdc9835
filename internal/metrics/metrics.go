// Package metrics is what Prometheus sees. No label has more values than there are shards, or than usage.MostGroups.
package metrics

import (
	"cmp"
	"slices"
	"sync/atomic"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"flux-sharder/internal/events"
	"flux-sharder/internal/fleet"
	"flux-sharder/internal/handover"
)

var (
	moves    = counter("flux_sharder_moves_total", "Moves made, by their reason.", "reason")
	proofs   = counter("flux_sharder_move_proofs_total", "Moves made, by what proved them safe: lock, answer or absence.", "proof")
	deferred = counter("flux_sharder_moves_deferred_total", "Moves that had to wait for a busy release.")
	failed   = counter("flux_sharder_moves_failed_total",
		"Label writes that failed, other than by losing to a newer version or being told to slow down.")
	steps = counter("flux_sharder_steps_total",
		"Steps in which the operator looked at the cluster and decided. The leader makes at least two a second.")
	plans = PerPlan("flux_sharder_plans_total", "Plans made for the whole fleet.", func(decision) int { return 1 })

	watchesFailing = Series{
		Name: "flux_sharder_watches_failing",
		Type: "gauge",
		Help: "Watches of the operator that have been failing for 30 s.",
	}
	stalled = Series{
		Name: "flux_sharder_stalled",
		Type: "gauge",
		Help: "1 if the operator has not finished a step for a minute.",
	}
	toLabel = Series{
		Name: "flux_sharder_time_to_label_seconds",
		Type: "histogram",
		Help: "Time from seeing a new release to having labelled it.",
	}
)

var toLabelBuckets = []float64{.005, .01, .025, .05, .1, .25, .5, .75, 2.5, 10, 60}

// Metrics is a prometheus.Collector. Its gauges appear with the first decision, so only the leader has them.
type Metrics struct {
	// All lists every metric.
	All      []Series
	counters map[string]*prometheus.CounterVec
	toLabel  prometheus.Histogram
	decision atomic.Pointer[fleet.Decision]
	used     atomic.Pointer[round]
	// watchesFailing and stalled say that there are no decisions to go by, or none to trust.
	watchesFailing, stalled prometheus.Gauge
}

// New returns a kind's Metrics, with a profile's as well. They are not registered anywhere.
func New(say events.Words, more ...Series) *Metrics {
	m := &Metrics{
		counters:       map[string]*prometheus.CounterVec{},
		toLabel:        newHistogram(toLabel.forKind(say), toLabelBuckets),
		watchesFailing: newGauge(watchesFailing.forKind(say)),
		stalled:        newGauge(stalled.forKind(say)),
	}
	ofTheLoop := []Series{moves, proofs, deferred, failed, steps, plans, toLabel, watchesFailing, stalled}
	for _, declared := range slices.Concat(ofTheLoop, gauges, measured, more) {
		s := declared.forKind(say)
		m.All = append(m.All, s)
		if s.Type != "counter" || s.measured != nil {
			continue
		}
		m.counters[declared.Name] = prometheus.NewCounterVec(prometheus.CounterOpts{Name: s.Name, Help: s.Help}, s.Labels)
		// A counter that starts at zero shows its first increase.
		if s.Labels == nil {
			m.add(declared, 0)
		}
	}
	for _, reason := range handover.Reasons {
		m.add(moves, 0, string(reason))
	}
	for _, proof := range handover.Proofs {
		m.add(proofs, 0, string(proof))
	}
	return m
}

func newHistogram(s Series, buckets []float64) prometheus.Histogram {
	return prometheus.NewHistogram(prometheus.HistogramOpts{Name: s.Name, Help: s.Help, Buckets: buckets})
}

func newGauge(s Series) prometheus.Gauge {
	return prometheus.NewGauge(prometheus.GaugeOpts{Name: s.Name, Help: s.Help})
}

// add increases a counter. The series may be as it was declared, or in the kind's words.
func (m *Metrics) add(s Series, n int, labels ...string) {
	m.counters[cmp.Or(s.declaredName, s.Name)].WithLabelValues(labels...).Add(float64(n))
}

// Decided makes d what the gauges show.
func (m *Metrics) Decided(d *fleet.Decision) {
	m.decision.Store(d)
	m.add(steps, 1)
	for _, s := range m.All {
		if d.Replanned && s.perPlan != nil {
			m.add(s, s.perPlan(d))
		}
	}
}

// Moved counts the write that ends a move.
func (m *Metrics) Moved(move handover.Move, proof handover.Proof, now time.Time) {
	if proof != "" {
		m.add(proofs, 1, string(proof))
	}
	m.add(moves, 1, string(move.Reason))
	if move.Admitted {
		m.toLabel.Observe(now.Sub(move.Object.Changed.Time()).Seconds())
	}
}

// Checked records how many watches are failing, and whether the loop has stalled.
func (m *Metrics) Checked(watches int, stuck bool) {
	m.watchesFailing.Set(float64(watches))
	m.stalled.Set(float64(one(stuck)))
}

// Deferred counts a move that must wait.
func (m *Metrics) Deferred() { m.add(deferred, 1) }

// Failed counts a label write that failed.
func (m *Metrics) Failed() { m.add(failed, 1) }

// Describe implements prometheus.Collector.
func (m *Metrics) Describe(out chan<- *prometheus.Desc) {
	for _, s := range m.All {
		out <- s.desc()
	}
}

// Collect implements prometheus.Collector.
func (m *Metrics) Collect(out chan<- prometheus.Metric) {
	m.toLabel.Collect(out)
	m.watchesFailing.Collect(out)
	m.stalled.Collect(out)
	d := m.decision.Load()
	for _, s := range m.All {
		counter := m.counters[s.declaredName]
		switch {
		case counter != nil:
			counter.Collect(out)
		case s.measured != nil:
			m.collectMeasured(s, out)
		case s.read != nil && d != nil:
			s.read(d, func(value int, labels ...string) {
				out <- prometheus.MustNewConstMetric(s.desc(), prometheus.GaugeValue, float64(value), labels...)
			})
		}
	}
}
