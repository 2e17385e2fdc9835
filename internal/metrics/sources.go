package metrics

import (
	"cmp"
	"fmt"
	"strings"
	"sync/atomic"

	"github.com/prometheus/client_golang/prometheus"

	"flux-sharder/internal/sources"
	"flux-sharder/internal/usage"
)

func sourceSeries(name, metricType, help string, labels ...string) Series {
	return Series{Name: "flux_sharder_source_" + name, Type: metricType, Help: help, Labels: labels}
}

var (
	sourceReady = sourceSeries("ready", "gauge",
		"1 if source-controller has a pod that works.", "controller")
	sourceRead = sourceSeries("readable", "gauge",
		"1 if the metrics of source-controller could be read.", "controller")
	sourceRestarts = sourceSeries("restarts", "gauge",
		"Restarts of source-controller's container in its present pod.", "controller")
	sourceOutOfMemory = sourceSeries("out_of_memory", "gauge",
		"1 if source-controller has been killed for want of memory within the last hour.", "controller")
	sourceMemory = sourceSeries("memory_bytes", "gauge",
		"The resident memory of source-controller.", "controller")
	sourceWorkers = sourceSeries("workers", "gauge",
		"The --concurrent of source-controller, which each kind of source has to itself.", "controller")
	sourceBusy = sourceSeries("busy", "gauge",
		"Sources of a kind that hold a worker.", "controller", "kind")
	sourceWaiting = sourceSeries("waiting", "gauge",
		"Sources of a kind that wait while all of its workers are held.", "controller", "kind")
	sourceOldest = sourceSeries("oldest_reconcile_seconds", "gauge",
		"The age of the oldest running reconcile of a kind of source.", "controller", "kind")
	sourceWorkerSeconds = sourceSeries("worker_seconds_total", "counter",
		fmt.Sprintf("Time of the finished reconciles of a namespace's sources of one kind. "+
			"At most %d of those have a series, and the rest are %s.", usage.MostGroups, usage.Others),
		"kind", "tenant")
)

// SourceSeries lists the metrics about source-controller. They exist once, however many kinds are sharded.
var SourceSeries = []Series{
	sourceReady, sourceRead, sourceRestarts, sourceOutOfMemory, sourceMemory,
	sourceWorkers, sourceBusy, sourceWaiting, sourceOldest, sourceWorkerSeconds,
}

// Sources is the prometheus.Collector of the SourceSeries. It has none before the first Publish.
type Sources struct {
	latest atomic.Pointer[[]prometheus.Metric]
}

// Publish makes one round of readings what the series show. The totals are by "kind/namespace".
func (s *Sources) Publish(look *sources.Look, totals map[string]usage.Amount) {
	var all []prometheus.Metric
	add := func(series Series, value float64, labels ...string) {
		// The name of a namespace comes from a controller's reply, and may be no text.
		if metric, err := series.metric(value, labels...); err == nil {
			all = append(all, metric)
		}
	}
	for _, p := range look.Processes {
		add(sourceReady, float64(one(!p.Down())), p.Name)
		add(sourceRead, float64(one(p.Queues != nil)), p.Name)
		add(sourceRestarts, float64(p.Leader.Container().RestartCount), p.Name)
		add(sourceOutOfMemory, float64(one(p.OutOfMemory(look.Now))), p.Name)
		add(sourceWorkers, float64(p.Workers), p.Name)
		if p.Queues != nil {
			add(sourceMemory, p.Queues[sources.HelmChart].Memory, p.Name)
		}
		for kind, queue := range p.Queues {
			add(sourceBusy, float64(queue.Workers.Active), p.Name, kind)
			add(sourceWaiting, float64(one(p.Backlogged(kind))*queue.Workers.Queued), p.Name, kind)
			add(sourceOldest, queue.Workers.Oldest.Seconds(), p.Name, kind)
		}
	}
	for account, amount := range totals {
		kind, namespace, _ := strings.Cut(account, "/")
		add(sourceWorkerSeconds, amount.Seconds, kind, cmp.Or(namespace, usage.Others))
	}
	s.latest.Store(&all)
}

// Describe implements prometheus.Collector.
func (s *Sources) Describe(out chan<- *prometheus.Desc) {
	for _, series := range SourceSeries {
		out <- series.desc()
	}
}

// Collect implements prometheus.Collector.
func (s *Sources) Collect(out chan<- prometheus.Metric) {
	if all := s.latest.Load(); all != nil {
		for _, metric := range *all {
			out <- metric
		}
	}
}
