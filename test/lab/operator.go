package lab

import (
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

// Operator is a running `flux-sharder run`. Kill, Freeze, Thaw, Log, Exited and Wait come from Process.
type Operator struct {
	*process.Process
	lab                     *Lab
	metricsAddr, healthAddr string
}

// Operator starts `flux-sharder run` with the shipped RBAC, loopback listeners and no leader
// election; args come last and can override those flags. It does not wait for readiness. The process
// is killed when the test ends, a data race in it fails the test, and a failed test prints its log.
func (l *Lab) Operator(args ...string) *Operator {
	l.t.Helper()
	binary := Binary(l.t)
	var err error
	o := &Operator{lab: l}
	o.metricsAddr, err = process.FreeAddress()
	l.Must(err)
	o.healthAddr, err = process.FreeAddress()
	l.Must(err)

	name := fmt.Sprintf("operator-%d", len(l.operators)+1)
	o.Process, err = process.Start(filepath.Join(l.dir, name+".log"), l.environment(l.operatorKubeconfig), binary, append([]string{
		"run", "--flux-namespace=" + l.Namespace, "--metrics-addr=" + o.metricsAddr, "--health-addr=" + o.healthAddr,
		"--enable-leader-election=false",
	}, args...)...)
	l.Must(err)
	l.operators = append(l.operators, o)
	l.t.Cleanup(func() {
		o.Kill()
		l.checkRaces(o.Log())
		if l.t.Failed() {
			l.t.Logf("%s %v:\n%s", name, args, tail(o.Log()))
		}
	})
	return o
}

// StartShards runs the operator, and waits until it gives work to each of n shards.
func (l *Lab) StartShards(n int, args ...string) *Operator {
	l.t.Helper()
	operator := l.Operator(append([]string{fmt.Sprintf("--shards=%d", n)}, args...)...)
	for i := range n {
		sample := fmt.Sprintf(`flux_sharder_shard_accepting{shard="shard%d"}`, i)
		l.Eventually(sample+" is 1", func() bool { return operator.Metrics()[sample] == 1 })
	}
	return operator
}

// Writes counts the write requests of this test's operators so far, by resource, such as "helmreleases".
func (l *Lab) Writes() map[string]int {
	l.t.Helper()
	writes, err := l.Cluster.Writes(l.Namespace, fixture.ServiceAccount)
	l.Must(err)
	return writes
}

// Stop sends SIGTERM and fails the test unless the operator exits with status 0.
func (o *Operator) Stop() {
	o.lab.t.Helper()
	o.Terminate()
	o.lab.Eventually("the operator exits", o.Exited)
	if code := o.Wait(); code != 0 {
		o.lab.t.Fatalf("the operator exited with status %d on SIGTERM", code)
	}
}

// WaitLog waits until the log contains text.
func (o *Operator) WaitLog(text string) {
	o.lab.t.Helper()
	o.lab.Eventually(fmt.Sprintf("the operator logs %q", text), func() bool { return strings.Contains(o.Log(), text) })
}

// Healthy reports whether /healthz answers 200.
func (o *Operator) Healthy() bool {
	_, ok := fetch(o.healthAddr, "/healthz")
	return ok
}

// Ready reports whether /readyz answers 200.
func (o *Operator) Ready() bool {
	_, ok := fetch(o.healthAddr, "/readyz")
	return ok
}

// Metrics returns each sample by its name and labels as Prometheus prints them, `name{a="b"}`.
// It waits for the endpoint to come up.
func (o *Operator) Metrics() map[string]float64 {
	o.lab.t.Helper()
	var body string
	o.lab.Eventually("the operator serves metrics", func() (ok bool) {
		body, ok = fetch(o.metricsAddr, "/metrics")
		return ok
	})
	samples := map[string]float64{}
	for line := range strings.SplitSeq(body, "\n") {
		if space := strings.LastIndexByte(line, ' '); space > 0 && line[0] != '#' {
			value, err := strconv.ParseFloat(line[space+1:], 64)
			o.lab.Must(err)
			samples[line[:space]] = value
		}
	}
	return samples
}

// steps returns how many steps the operator has made for the kind that has had the most.
func (o *Operator) steps() int {
	o.lab.t.Helper()
	samples := o.Metrics()
	return int(max(samples["flux_sharder_steps_total"], samples["flux_sharder_kustomize_steps_total"]))
}

func fetch(address, path string) (body string, ok bool) {
	response, err := (&http.Client{Timeout: 5 * time.Second}).Get("http://" + address + path)
	if err != nil {
		return "", false
	}
	defer func() { _ = response.Body.Close() }()
	data, err := io.ReadAll(response.Body)
	return string(data), err == nil && response.StatusCode == http.StatusOK
}
