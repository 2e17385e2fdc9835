package kube

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"
	"strings"
	"time"

	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"

	"flux-sharder/internal/object"
	"flux-sharder/internal/snapshot"
)

// These series describe a controller's workers, and say which process it is.
const (
	activeWorkers = "controller_runtime_active_workers"
	queueDepth    = "workqueue_depth"
	oldestWork    = "workqueue_longest_running_processor_seconds"
	totalWork     = "workqueue_unfinished_work_seconds"
	finishedWork  = "workqueue_work_duration_seconds_count"
	leadership    = "leader_election_master_status"
	processStart  = "process_start_time_seconds"
)

// These series say how much time and memory a controller has used.
const (
	endedWork  = "workqueue_work_duration_seconds_sum"
	processCPU = "process_cpu_seconds_total"
	processRSS = "process_resident_memory_bytes"
)

var (
	workerSeries = []string{activeWorkers, queueDepth, oldestWork, totalWork, finishedWork, leadership, processStart}
	usageSeries  = slices.Concat(workerSeries, []string{endedWork, processCPU, processRSS})
)

// maxParsedBytes bounds the text of the wanted series that is given to the parser.
const maxParsedBytes = 1 << 20

// query says what to read of a controller's metrics.
type query struct {
	target snapshot.Target
	// kinds are the kinds whose work queues are read.
	kinds []string
	// series are the names of the series to parse. What comes from any other is zero in the result.
	series []string
	// perObject asks for the totals of each object too.
	perObject bool
	timeout   time.Duration
}

type (
	usageByKind = map[string]snapshot.Usage
	families    = map[string]*dto.MetricFamily
)

// scrape fetches and parses a controller's metrics. Nothing else reads them.
func (r route) scrape(ctx context.Context, q query) (usageByKind, error) {
	totals := make([]totalsReader, len(q.kinds))
	for i, kind := range q.kinds {
		totals[i].kind = kind
	}
	readTotals := func(line []byte) {
		if !q.perObject {
			return
		}
		for i := range totals {
			totals[i].read(line)
		}
	}
	var all families
	err := r.get(ctx, "/metrics", q.timeout, func(body io.Reader) error {
		var err error
		all, err = readFamilies(body, q.series, readTotals)
		return err
	})
	if err != nil {
		return nil, err
	}
	if err := checkLeads(all, q.target.Lease); err != nil {
		return nil, err
	}

	byKind := usageByKind{}
	for i, kind := range q.kinds {
		workers, err := readWorkers(all, queueOf(kind))
		if err != nil {
			return nil, err
		}
		worked, _ := sum(all[endedWork], queueOf(kind))
		byKind[kind] = snapshot.Usage{
			Workers: workers,
			Started: single(all[processStart]),
			Worked:  amount(worked),
			CPU:     single(all[processCPU]),
			Memory:  single(all[processRSS]),
			Totals:  totals[i].all,
		}
	}
	if err := r.identify(all, q.target); err != nil {
		return nil, err
	}
	return byKind, nil
}

// readFamilies parses only the few lines of the named series, of what may be megabytes. It shows every other line to rest.
func readFamilies(body io.Reader, names []string, rest func(line []byte)) (families, error) {
	var kept bytes.Buffer
	lines := bufio.NewScanner(body)
	for lines.Scan() {
		line := lines.Bytes()
		name := line[:max(bytes.IndexAny(line, "{ "), 0)]
		if !slices.ContainsFunc(names, func(wanted string) bool { return wanted == string(name) }) {
			rest(line)
		} else if kept.Len() < maxParsedBytes {
			kept.WriteString(lines.Text() + "\n")
		}
	}
	parser := expfmt.NewTextParser(model.UTF8Validation)
	all, err := parser.TextToMetricFamilies(&kept)
	return all, errors.Join(lines.Err(), err)
}

// queueOf returns the name that the work queue of a kind has in a controller's metrics.
func queueOf(kind string) string { return strings.ToLower(kind) }

// checkLeads returns an error if the metrics show that their process does not hold a Lease.
func checkLeads(all families, lease string) error {
	if lease == "" || all[leadership] == nil {
		return nil
	}
	if leads, _ := sum(all[leadership], lease); leads != 1 {
		return errors.New("the process there does not hold the Lease " + lease)
	}
	return nil
}

func readWorkers(all families, queue string) (object.Workers, error) {
	active, activeErr := gauge(all, activeWorkers, queue)
	oldest, oldestErr := gauge(all, oldestWork, queue)
	total, totalErr := gauge(all, totalWork, queue)
	if err := cmp.Or(activeErr, oldestErr, totalErr); err != nil {
		return object.Workers{}, err
	}
	// A priority queue has no depth until something has been in it.
	depth, _ := sum(all[queueDepth], queue)
	finished, _ := sum(all[finishedWork], queue)
	return object.Workers{
		Active:   int(math.Ceil(active)),
		Queued:   max(int(depth), 0),
		Finished: int(amount(finished)),
		Oldest:   time.Duration(oldest * float64(time.Second)),
		Total:    time.Duration(total * float64(time.Second)),
	}, nil
}

// gauge returns the value of a series that a queue must have.
func gauge(all families, name, queue string) (float64, error) {
	value, found := sum(all[name], queue)
	if !found || math.IsNaN(value) || value < 0 || value >= math.MaxInt32 {
		return 0, fmt.Errorf("it has no usable %s for %s", name, queue)
	}
	return value, nil
}

// sum adds up the series that have a label with a value, and reports whether there are any.
// Which label names the controller differs between versions.
func sum(family *dto.MetricFamily, value string) (float64, bool) {
	var total float64
	found := false
	for _, series := range family.GetMetric() {
		if slices.ContainsFunc(series.GetLabel(), func(l *dto.LabelPair) bool { return l.GetValue() == value }) {
			total += series.GetUntyped().GetValue()
			found = true
		}
	}
	return total, found
}

// single returns the value of a family that has one series, or 0.
func single(family *dto.MetricFamily) float64 {
	series := family.GetMetric()
	if len(series) != 1 {
		return 0
	}
	return amount(series[0].GetUntyped().GetValue())
}

// amount returns the value of a counter, or 0 if no counter can have that value.
func amount(value float64) float64 {
	if value > 0 && value < 1e15 {
		return value
	}
	return 0
}
