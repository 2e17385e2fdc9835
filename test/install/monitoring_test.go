package install

import (
	"encoding/json"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"flux-sharder/internal/cozystack"
	"flux-sharder/internal/kinds/helm"
	"flux-sharder/internal/kinds/kustomize"
	"flux-sharder/internal/metrics"
	"flux-sharder/test/lab"
)

type rule struct {
	Alert       string            `json:"alert,omitempty"`
	Record      string            `json:"record,omitempty"`
	Expr        string            `json:"expr"`
	For         string            `json:"for,omitempty"`
	Labels      map[string]string `json:"labels,omitempty"`
	Annotations map[string]string `json:"annotations,omitempty"`
}

type ruleGroup struct {
	Name  string `json:"name"`
	Rules []rule `json:"rules"`
}

type ruleFile struct {
	Groups []ruleGroup `json:"groups"`
}

// shipped returns the alerts and the dashboard's queries as the chart installs them.
// A query is a rule whose one annotation is its legend.
func shipped(t *testing.T) (alerts, queries []rule) {
	t.Helper()
	all := parse(t, template(t, withMonitoring))
	for _, group := range as[struct {
		Spec ruleFile `json:"spec"`
	}](t, all, "PrometheusRule/"+name).Spec.Groups {
		alerts = append(alerts, group.Rules...)
	}
	var dashboard struct {
		Panels []struct {
			Title   string
			Targets []struct{ Expr, LegendFormat string }
		}
		Templating struct{ List []struct{ Query string } }
	}
	must(t, json.Unmarshal([]byte(as[corev1.ConfigMap](t, all, "ConfigMap/"+name+"-dashboard").Data[name+".json"]), &dashboard))
	for _, panel := range dashboard.Panels {
		if len(panel.Targets) == 0 {
			t.Errorf("the panel %q has no query", panel.Title)
		}
		for _, target := range panel.Targets {
			queries = append(queries, rule{Expr: target.Expr, Annotations: map[string]string{"legend": target.LegendFormat}})
		}
	}
	for _, variable := range dashboard.Templating.List {
		if m := regexp.MustCompile(`^label_values\((.+), (\w+)\)$`).FindStringSubmatch(variable.Query); m != nil {
			queries = append(queries, rule{Expr: "count by (" + m[2] + ") (" + m[1] + ")"})
		}
	}
	if len(alerts) == 0 || len(queries) == 0 {
		t.Fatalf("found %d alerts and %d queries", len(alerts), len(queries))
	}
	return alerts, queries
}

// exported returns the labels of each series by its name, with those that scraping adds.
func exported() map[string][]string {
	series := map[string][]string{}
	for _, d := range slices.Concat(metrics.New(helm.Kind.Say, cozystack.Metrics...).All, metrics.New(kustomize.Kind.Say).All, metrics.SourceSeries) {
		own := append([]string{"cluster", "namespace", "instance", "pod"}, d.Labels...)
		if d.Type == "histogram" {
			series[d.Name+"_bucket"], series[d.Name+"_sum"], series[d.Name+"_count"] = append(own, "le"), own, own
		} else {
			series[d.Name] = own
		}
	}
	return series
}

var (
	// noise is strings, ranges and the names of functions.
	noise      = regexp.MustCompile(`"[^"]*"|\[[^]]*]|\b[a-z_]+\(`)
	identifier = regexp.MustCompile(`\b[a-zA-Z_]\w*`)
	keywords   = []string{"sum", "max", "count", "by", "without", "and", "or", "unless", "on", "ignoring", "group_left", "topk", "bool", "__name__"}
	// mentioned finds the labels in a legend or in an alert's text.
	mentioned = regexp.MustCompile(`(?:{{|\$labels\.)(\w+)`)
	added     = regexp.MustCompile(`, "(\w+)", "\w+", "", ""\)`)
	byPattern = regexp.MustCompile(`__name__=~"([^"]+)"`)
)

// wordsOf returns the metrics and labels that a rule names. A pattern must stand for one series of each kind.
func wordsOf(t *testing.T, r rule, series map[string][]string) []string {
	t.Helper()
	words := identifier.FindAllString(noise.ReplaceAllString(r.Expr, " "), -1)
	for _, text := range r.Annotations {
		for _, m := range mentioned.FindAllStringSubmatch(text, -1) {
			words = append(words, m[1])
		}
	}
	for _, m := range byPattern.FindAllStringSubmatch(r.Expr, -1) {
		pattern := regexp.MustCompile("^(" + m[1] + ")$")
		names := slices.DeleteFunc(slices.Collect(maps.Keys(series)), func(name string) bool { return !pattern.MatchString(name) })
		if words = append(words, names...); len(names) != 2 {
			t.Errorf("%s matches %v", m[1], names)
		}
	}
	return words
}

func TestQueriesUseOnlyExportedMetricsAndTheirLabels(t *testing.T) {
	t.Parallel()
	alerts, queries := shipped(t)
	series := exported()
	for _, r := range slices.Concat(alerts, queries) {
		words, known := wordsOf(t, r, series), slices.Clone(keywords)
		if m := added.FindStringSubmatch(r.Expr); m != nil {
			known = append(known, m[1])
		}
		for _, word := range words {
			if own, ok := series[word]; ok {
				known = append(append(known, word), own...)
			}
		}
		for _, word := range words {
			if !slices.Contains(known, word) {
				t.Errorf("%s is neither a metric nor a label of one in: %s", word, r.Expr)
			}
		}
	}
}

func TestWhatIsShownOfReleasesIsShownOfKustomizations(t *testing.T) {
	t.Parallel()
	alerts, queries := shipped(t)
	series, twins := exported(), metrics.New(kustomize.Kind.Say).All
	for what, rules := range map[string][]rule{"the alerts": alerts, "the dashboard": queries} {
		var words []string
		for _, r := range rules {
			words = append(words, wordsOf(t, r, series)...)
		}
		uses := func(s metrics.Series) bool {
			return slices.Contains(words, s.Name) || slices.Contains(words, s.Name+"_bucket")
		}
		for i, s := range metrics.New(helm.Kind.Say).All {
			if uses(s) != uses(twins[i]) {
				t.Errorf("only one of %s and %s is in %s", s.Name, twins[i].Name, what)
			}
		}
	}
}

func TestEveryAlertHasARunbookEntryAndATest(t *testing.T) {
	t.Parallel()
	alerts, _ := shipped(t)
	entries := regexp.MustCompile(`(?m)^### (FluxSharder\w+)\n\n[^#]`).FindAllStringSubmatch(read(t, docs+"/troubleshooting.md"), -1)
	if len(entries) != len(alerts) {
		t.Errorf("docs/troubleshooting.md has %d entries for %d alerts", len(entries), len(alerts))
	}
	tests := read(t, "testdata/alerts.yaml") + read(t, "testdata/incidents.yaml")
	for _, alert := range alerts {
		if !slices.ContainsFunc(entries, func(m []string) bool { return m[1] == alert.Alert }) {
			t.Errorf("docs/troubleshooting.md has no entry for %s", alert.Alert)
		}
		lab.ExpectEqual(t, "the runbook", "docs/troubleshooting.md#"+strings.ToLower(alert.Alert), alert.Annotations["runbook"])
		if !strings.Contains(tests, `alertname="`+alert.Alert+`"`) {
			t.Errorf("no file in testdata sees %s fire", alert.Alert)
		}
	}
}

// promtool runs that program in a directory that holds the rules as rules.json.
func promtool(t *testing.T, rules []rule, args ...string) {
	t.Helper()
	path, err := exec.LookPath("promtool")
	if err != nil {
		const hint = "promtool is not in PATH: install it, as with apt-get install prometheus"
		if os.Getenv("CI") == "true" {
			t.Fatal(hint)
		}
		t.Skip(hint)
	}
	text, err := json.Marshal(ruleFile{[]ruleGroup{{name, rules}}})
	must(t, err)
	cmd := exec.CommandContext(t.Context(), path, args...)
	cmd.Dir = filepath.Dir(write(t, t.TempDir(), "rules.json", string(text)))
	for _, file := range []string{"alerts.yaml", "incidents.yaml"} {
		write(t, cmd.Dir, file, read(t, "testdata/"+file))
	}
	succeed(t, cmd)
}

func TestAlertsFireWhenTheyShouldAndNotBefore(t *testing.T) {
	t.Parallel()
	alerts, _ := shipped(t)
	promtool(t, alerts, "test", "rules", "alerts.yaml")
}

func TestAlertsFireOnSeriesRecordedInRealIncidents(t *testing.T) {
	t.Parallel()
	alerts, _ := shipped(t)
	promtool(t, alerts, "test", "rules", "incidents.yaml")
}

func TestAlertsLinkToARunbookWhoseAddressIsGiven(t *testing.T) {
	t.Parallel()
	lab.ExpectMentions(t, template(t, withMonitoring, "--set=monitoring.runbookURL=https://wiki.example/monitoring"),
		"runbook_url: https://wiki.example/monitoring#fluxshardersharddead")
}

func TestDashboardQueriesAreValid(t *testing.T) {
	t.Parallel()
	_, queries := shipped(t)
	for i, query := range queries {
		queries[i] = rule{Record: "panel", Expr: strings.ReplaceAll(query.Expr, "$__rate_interval", "5m")}
	}
	promtool(t, queries, "check", "rules", "--lint=none", "rules.json")
}

func TestShardsOfBothKindsOfInstallAreScraped(t *testing.T) {
	t.Parallel()
	all := parse(t, template(t, withMonitoring))
	for kind, options := range map[string][]lab.Option{"flux-aio": {lab.LeasesOnly()}, "standard": {lab.LeasesOnly(), lab.Standard()}} {
		t.Run(kind, func(t *testing.T) {
			l := lab.New(t, options...)
			l.Operator("--shards=1")
			l.WaitShards(1)
			expectScraped(t, all, l.Shards()["shard0"], l.Deployment(l.MainName))
		})
	}
}

// expectScraped checks that the shards' PodMonitor and NetworkPolicy cover a shard, and that its series get its key.
func expectScraped(t *testing.T, all objects, shard, main *appsv1.Deployment) {
	t.Helper()
	pod := shard.Spec.Template
	for _, id := range []string{shardsMonitor, "NetworkPolicy/" + name + "-shards"} {
		if selector := selectorOf(t, all, id); !selector.Matches(labels.Set(pod.Labels)) || selector.Matches(labels.Set(main.Spec.Template.Labels)) {
			t.Errorf("%s selects %s; a shard has %v and the main controller %v", id, selector, pod.Labels, main.Spec.Template.Labels)
		}
	}
	if ports := pod.Spec.Containers[0].Ports; !slices.ContainsFunc(ports, func(p corev1.ContainerPort) bool { return p.Name == "http-prom" }) {
		t.Errorf("%s has no port http-prom: %v", shard.Name, ports)
	}
	spec, err := json.Marshal(all[shardsMonitor].Object["spec"])
	must(t, err)
	var scrape struct {
		PodMetricsEndpoints []struct{ Relabelings []struct{ Regex string } }
	}
	must(t, json.Unmarshal(spec, &scrape))
	key := regexp.MustCompile("^"+scrape.PodMetricsEndpoints[0].Relabelings[0].Regex+"$").ReplaceAllString(pod.Labels["app.kubernetes.io/name"], "$1")
	lab.ExpectMentions(t, strings.Join(pod.Spec.Containers[0].Args, " "), "sharding.fluxcd.io/key="+key)
}
