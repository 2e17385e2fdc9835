package compat_test

import (
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"flux-sharder/test/lab"
	"flux-sharder/test/process"
)

// One cluster serves all of these, as starting it is most of the cost.
func TestMetricsJSONAndCozystacksArgumentsAreKept(t *testing.T) {
	t.Parallel()
	v := subject(t)
	l := lab.New(t, lab.LeasesOnly(), lab.FluxNamespace("cozy-fluxcd"))
	address, err := process.FreeAddress()
	must(t, err)

	// One metric has no series without a quarantined release.
	killer := l.Release(l.CreateRelease("tenant-a/killer", lab.Key("shard1")))
	state := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: l.Namespace, Name: "flux-sharder"}, Data: map[string]string{
		"memory": fmt.Sprintf(`{"suspects":{"tenant-a/killer":{"uid":%q,"killed":"shard0","staysOn":"shard1","generation":1}}}`, killer.UID),
	}}
	l.Create(state)
	operator := v.start(t, l, "run", "--shards=2", "--flux-namespace="+l.Namespace, "--health-addr=0", "--metrics-addr="+address)
	l.WaitShards(2)
	exposition := awaitPage(l, address+"/metrics", "flux_sharder_shards_wanted 2")
	expectKept(t, "metrics.txt", metricsIn(exposition))
	expectKept(t, "move-reasons.txt", matches(`flux_sharder_moves_total\{.*reason="(.*?)"`, exposition))
	stop(t, l, operator)

	expectKept(t, "json.txt", jsonFields(t, l, v))

	// Cozystack's Deployment names no command. The stored settings show how its flags were read.
	var facts []string
	for _, form := range []struct{ name, args, page, text string }{
		{"defaults", "--health-probe-bind-address=" + address, "/healthz", ""},
		{"flags", "-shard-count 2 --pinned-tenants=tenant-b=shard0 -shard-concurrent=7 --rebalance-threshold=-1 --leader-elect=false " +
			"--health-probe-bind-address=0 --metrics-bind-address " + address + " --metrics-secure=false --enable-http2 --zap-devel " +
			"--zap-encoder=console --zap-log-level=2 --zap-stacktrace-level=info --zap-time-encoding epoch", "/metrics", "cozy_flux_shard_load{"},
	} {
		stored := func() string {
			must(t, l.Client.Get(t.Context(), client.ObjectKeyFromObject(state), state))
			return state.Data["settings"]
		}
		before := stored()
		operator = v.start(t, l, strings.Fields(form.args)...)
		l.Eventually("the settings are stored", func() bool { return stored() != before })
		walkText(t, stored(), func(path string, value any) {
			if path != "" {
				facts = append(facts, fmt.Sprintf("its %s give --%s=%v", form.name, path[1:], value))
			}
		})
		exposition = awaitPage(l, address+form.page, form.text)
		stop(t, l, operator)
	}
	expectKept(t, "cozystack.txt", facts)
	expectKept(t, "metrics-cozystack.txt", metricsIn(exposition))
}

// awaitPage returns a page of the operator's once it has a text.
func awaitPage(l *lab.Lab, url, text string) string {
	var page []byte
	l.Eventually(fmt.Sprintf("%s has %q", url, text), func() bool {
		response, err := (&http.Client{Timeout: 5 * time.Second}).Get("http://" + url)
		if err != nil {
			return false
		}
		defer func() { _ = response.Body.Close() }()
		page, err = io.ReadAll(response.Body)
		return err == nil && response.StatusCode == http.StatusOK && strings.Contains(string(page), text)
	})
	return string(page)
}

// metricsIn lists our metrics as "name type [labels]". A new label splits a series, so it is a change.
func metricsIn(exposition string) (facts []string) {
	for _, metric := range matches(`# TYPE ((?:flux_sharder|cozy_flux_shard)_.*)`, exposition) {
		name, _, _ := strings.Cut(metric, " ")
		labels := matches(`(\w+)="`, strings.Join(matches(`(?m)^`+name+`(?:_count)?\{(.*)\}`, exposition), ","))
		slices.Sort(labels)
		facts = append(facts, fmt.Sprint(metric, " ", slices.Compact(labels)))
	}
	return facts
}

// jsonFields lists the commands' fields with their types, in a cluster that leaves none of them empty.
func jsonFields(t *testing.T, l *lab.Lab, v version) (facts []string) {
	exited(t, 0, run(t, l.Cluster.Kubeconfig, v.binary, "pause"))
	l.CreateRelease("kube-system/out-of-scope")
	l.CreateRelease("tenant-b/suspended", lab.Key("shard0"), func(r *helmv2.HelmRelease) { r.Spec.Suspend = true })
	l.SetStatus(l.CreateRelease("tenant-c/running"),
		lab.Condition("Reconciling", metav1.ConditionTrue, "Progressing", "Running 'install' action with timeout of 5m0s"))
	for _, args := range [][]string{{"status"}, {"plan", "--shards=3"}, {"explain", "tenant-b/suspended", "--shards=0"}} {
		walkText(t, exited(t, 0, run(t, l.Cluster.Kubeconfig, v.binary, append(args, "-o", "json")...)), func(path string, value any) {
			kind := strings.NewReplacer("map[string]interface {}", "object", "[]interface {}", "array", "float64", "number")
			facts = append(facts, args[0]+path+" "+kind.Replace(fmt.Sprintf("%T", value)))
		})
	}
	return facts
}
