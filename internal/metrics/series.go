package metrics

import (
	"slices"
	"strings"

	"github.com/prometheus/client_golang/prometheus"

	"flux-sharder/internal/events"
	"flux-sharder/internal/fleet"
)

// Series is one metric.
type Series struct {
	Name, Type, Help string
	Labels           []string
	// declaredName is the Name before it was put into a kind's words. Counters are looked up by it.
	declaredName string
	// A gauge is read from the latest decision, so a shard that is gone leaves no series behind.
	read func(*fleet.Decision, Emit)
	// perPlan is what each plan adds to a counter.
	perPlan func(*fleet.Decision) int
	// measured is read from the latest round of readings of the controllers' metrics, and gives the values by the one label.
	measured func(*round) map[string]float64
}

// forKind puts a series into a kind's words. Each kind has names of its own, so that no sum counts two kinds.
func (s Series) forKind(say events.Words) Series {
	noun := strings.ToLower(say.Object)
	s.declaredName = s.Name
	s.Name = strings.Replace(s.Name, "flux_sharder_", say.MetricPrefix, 1)
	s.Name = strings.ReplaceAll(s.Name, "release", noun)

	help := strings.NewReplacer("release", say.Object, "Release", capitalized(say.Object), "--shards", "--"+say.Flag("shards"))
	s.Help = help.Replace(s.Help)

	s.Labels = slices.Clone(s.Labels)
	for i, label := range s.Labels {
		s.Labels[i] = strings.ReplaceAll(label, "release", noun)
	}
	return s
}

func capitalized(word string) string {
	if word == "" {
		return ""
	}
	return strings.ToUpper(word[:1]) + word[1:]
}

// Emit gives one value of a gauge.
type Emit = func(value int, labels ...string)

// Labelled returns a gauge with any number of values.
func Labelled(name, help string, labels []string, read func(*fleet.Decision, Emit)) Series {
	return Series{Name: name, Type: "gauge", Help: help, Labels: labels, read: read}
}

// Gauge returns a gauge with a single value.
func Gauge(name, help string, read func(*fleet.Decision) int) Series {
	return Labelled(name, help, nil, func(d *fleet.Decision, emit Emit) { emit(read(d)) })
}

// PerPlan returns a counter that grows with each plan.
func PerPlan(name, help string, add func(*fleet.Decision) int) Series {
	return Series{Name: name, Type: "counter", Help: help, perPlan: add}
}

func counter(name, help string, labels ...string) Series {
	return Series{Name: name, Type: "counter", Help: help, Labels: labels}
}

func (s Series) desc() *prometheus.Desc { return prometheus.NewDesc(s.Name, s.Help, s.Labels, nil) }

func (s Series) metric(value float64, labels ...string) (prometheus.Metric, error) {
	if s.Type == "counter" {
		return prometheus.NewConstMetric(s.desc(), prometheus.CounterValue, value, labels...)
	}
	return prometheus.NewConstMetric(s.desc(), prometheus.GaugeValue, value, labels...)
}
