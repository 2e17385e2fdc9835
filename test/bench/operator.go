package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"flux-sharder/test/fixture"
	"flux-sharder/test/process"
)

// operator is a running `flux-sharder run`.
type operator struct {
	*process.Process
	metricsAddr string
}

// startOperator runs the operator with the shipped RBAC and leader election, and does not wait for it.
func (r *rig) startOperator(flags ...string) error {
	address, err := process.FreeAddress()
	if err != nil {
		return err
	}
	args := append([]string{
		"run", "--flux-namespace=" + namespace, "--metrics-addr=" + address, "--health-addr=0", "--enable-leader-election",
	}, flags...)
	log := cmp.Or(r.logFile, filepath.Join(r.dir, "operator.log"))
	started, err := process.Start(log, []string{"KUBECONFIG=" + r.kubeconfig}, r.binary,
		append(args, strings.Fields(r.operatorFlags)...)...)
	if err != nil {
		return err
	}
	r.operator = &operator{started, address}
	return nil
}

// stopOperator lets the operator give up its Lease, so that the next one leads at once.
func (r *rig) stopOperator() {
	if r.operator == nil {
		return
	}
	r.operator.Terminate()
	select {
	case <-r.operator.Done():
	case <-time.After(10 * time.Second):
		r.operator.Kill()
	}
	r.operator = nil
}

// awaitShards waits until the first n shards are given work.
func (r *rig) awaitShards(ctx context.Context, n int) error {
	return r.awaitAccepting(ctx, "flux_sharder", shardKeys(n))
}

// awaitAccepting waits until the shards of these keys are given work. Each kind's series have a prefix.
func (r *rig) awaitAccepting(ctx context.Context, prefix string, keys []string) error {
	return r.await(ctx, "the shards are up", 100*time.Millisecond, time.Minute, func() (bool, error) {
		samples, _ := r.operator.metrics(ctx) // the endpoint may not be up yet
		for _, key := range keys {
			if samples[fmt.Sprintf("%s_shard_accepting{shard=%q}", prefix, key)] != 1 {
				return false, nil
			}
		}
		return true, nil
	})
}

// metrics returns each sample by its name and labels as Prometheus prints them.
func (o *operator) metrics(ctx context.Context) (map[string]float64, error) {
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+o.metricsAddr+"/metrics", nil)
	if err != nil {
		return nil, err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, err
	}
	defer func() { _ = response.Body.Close() }()
	body, err := io.ReadAll(response.Body)
	samples := map[string]float64{}
	for line := range strings.SplitSeq(string(body), "\n") {
		if space := strings.LastIndexByte(line, ' '); space > 0 && line[0] != '#' {
			samples[line[:space]], _ = strconv.ParseFloat(line[space+1:], 64)
		}
	}
	return samples, err
}

// metric returns one sample, which must exist.
func (o *operator) metric(ctx context.Context, name string) (float64, error) {
	samples, err := o.metrics(ctx)
	value, found := samples[name]
	if err == nil && !found {
		err = fmt.Errorf("the operator has no metric %s", name)
	}
	return value, err
}

func (o *operator) logTail() string {
	lines := strings.Split(o.Log(), "\n")
	return strings.Join(lines[max(len(lines)-15, 0):], "\n")
}

// cost is what the operator used over some time.
type cost struct {
	elapsed, cpu time.Duration
	plans        int
	// writes counts all write requests but those to Leases.
	writes, leaseWrites int
}

// costOf returns what the running operator uses while work runs.
func (r *rig) costOf(ctx context.Context, work func() error) (cost, error) {
	const plansMetric = "flux_sharder_plans_total"
	// The CPU time is read innermost, as serving metrics costs some.
	writes, leaseWrites, writesErr := r.writes()
	start := time.Now()
	plans, plansErr := r.operator.metric(ctx, plansMetric)
	cpu, cpuErr := cpuTime(r.operator.PID())
	if err := errors.Join(writesErr, plansErr, cpuErr); err != nil {
		return cost{}, err
	}
	if err := work(); err != nil {
		return cost{}, err
	}
	cpuAfter, cpuErr := cpuTime(r.operator.PID())
	plansAfter, plansErr := r.operator.metric(ctx, plansMetric)
	elapsed := time.Since(start)
	writesAfter, leaseWritesAfter, writesErr := r.writes()
	return cost{
		elapsed: elapsed, cpu: cpuAfter - cpu, plans: int(plansAfter - plans),
		writes: writesAfter - writes, leaseWrites: leaseWritesAfter - leaseWrites,
	}, errors.Join(writesErr, plansErr, cpuErr)
}

// writes counts the operator's write requests in the audit log, refused ones included.
func (r *rig) writes() (others, leases int, err error) {
	byResource, err := r.cluster.Writes(namespace, fixture.ServiceAccount)
	for _, n := range byResource {
		others += n
	}
	return others - byResource["leases"], byResource["leases"], err
}
