package kube

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"net"
	"net/http"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"

	"flux-sharder/internal/object"
	"flux-sharder/internal/snapshot"
)

const (
	askTimeout = 4 * time.Second
	// askLimit leaves room for a controller that has a histogram for each of 30,000 objects.
	askLimit = 64 << 20
)

// The series that an answer is made of.
const (
	activeWorkers = "controller_runtime_active_workers"
	queueDepth    = "workqueue_depth"
	oldestWork    = "workqueue_longest_running_processor_seconds"
	totalWork     = "workqueue_unfinished_work_seconds"
	leadership    = "leader_election_master_status"
)

// podClient goes to a pod itself: through no proxy, with no credentials, and to no other place that a reply names.
var podClient = &http.Client{
	Transport:     &http.Transport{DisableKeepAlives: true, DisableCompression: true},
	CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
}

// Ask reads what a controller's metrics say of its workers. From outside the cluster it goes
// through the API server, and to the pod's own address only if that does not work.
func (c *Client) Ask(ctx context.Context, target snapshot.Target) (object.Workers, error) {
	port := strconv.Itoa(int(target.Port))
	if os.Getenv("KUBERNETES_SERVICE_HOST") == "" {
		proxy := c.objects.Get().AbsPath("/api/v1/namespaces", c.Namespace, "pods", target.Pod+":"+port, "proxy/metrics").URL().String()
		via := *c.http
		via.CheckRedirect = podClient.CheckRedirect // it would send its credentials along
		if workers, err := c.ask(ctx, &via, proxy, target.Lease); err == nil {
			return workers, nil
		}
	}
	return c.ask(ctx, podClient, "http://"+net.JoinHostPort(target.IP, port)+"/metrics", target.Lease)
}

func (c *Client) ask(ctx context.Context, via *http.Client, url, lease string) (object.Workers, error) {
	ctx, cancel := context.WithTimeout(ctx, askTimeout)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return object.Workers{}, err
	}
	reply, err := via.Do(req)
	if err != nil {
		return object.Workers{}, err
	}
	defer func() { _ = reply.Body.Close() }()
	if reply.StatusCode != http.StatusOK {
		return object.Workers{}, fmt.Errorf("%s answers with the status %d", url, reply.StatusCode)
	}
	workers, err := readWorkers(http.MaxBytesReader(nil, reply.Body, askLimit), strings.ToLower(c.kind.Say.Kind), lease)
	if err != nil {
		return workers, fmt.Errorf("reading %s: %w", url, err)
	}
	return workers, nil
}

// readWorkers parses only the few lines that it needs, of what may be megabytes.
func readWorkers(body io.Reader, controller, lease string) (w object.Workers, _ error) {
	var kept bytes.Buffer
	lines := bufio.NewScanner(body)
	for lines.Scan() {
		if name, _, _ := bytes.Cut(lines.Bytes(), []byte("{")); kept.Len() < 1<<20 &&
			slices.Contains([]string{activeWorkers, queueDepth, oldestWork, totalWork, leadership}, string(name)) {
			kept.WriteString(lines.Text() + "\n")
		}
	}
	parser := expfmt.NewTextParser(model.UTF8Validation)
	families, err := parser.TextToMetricFamilies(&kept)
	if err = errors.Join(lines.Err(), err); err != nil {
		return w, err
	}
	if leads, _ := sum(families[leadership], lease); lease != "" && families[leadership] != nil && leads != 1 {
		return w, errors.New("the process there does not hold the Lease " + lease)
	}
	// A priority queue has no depth until something has been in it.
	depth, _ := sum(families[queueDepth], controller)
	var values [3]float64
	for i, name := range []string{activeWorkers, oldestWork, totalWork} {
		var found bool
		if values[i], found = sum(families[name], controller); !found || !(values[i] >= 0 && values[i] < math.MaxInt32) {
			return w, fmt.Errorf("it has no usable %s for %s", name, controller)
		}
	}
	seconds := func(n float64) time.Duration { return time.Duration(n * float64(time.Second)) }
	return object.Workers{Active: int(math.Ceil(values[0])), Queued: max(int(depth), 0), Oldest: seconds(values[1]), Total: seconds(values[2])}, nil
}

// sum adds up the series that have a label with a value. Which label names the controller differs between versions.
func sum(family *dto.MetricFamily, value string) (total float64, found bool) {
	for _, series := range family.GetMetric() {
		if slices.ContainsFunc(series.GetLabel(), func(l *dto.LabelPair) bool { return l.GetValue() == value }) {
			total, found = total+series.GetUntyped().GetValue(), true
		}
	}
	return total, found
}
