package helm_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"flux-sharder/internal/kinds/helm"
	"flux-sharder/internal/object"
)

// decode reads the release team/app. Each argument holds further members of that part's JSON.
func decode(t *testing.T, metadata, spec, status string) *object.Object {
	t.Helper()
	if metadata != "" {
		metadata = "," + metadata
	}
	text := fmt.Sprintf(`{"metadata":{"namespace":"team","name":"app","uid":"u1","resourceVersion":"7","generation":2%s},
		"spec":{%s},"status":{%s}}`, metadata, spec, status)
	var release helm.Release
	if err := json.Unmarshal([]byte(text), &release); err != nil {
		t.Fatalf("decoding %s: %v", text, err)
	}
	return release.Object()
}

func owner(manager, operation, label string) string {
	return fmt.Sprintf(`{"manager":%q,"operation":%q,"time":"1970-01-01T00:16:40Z",
		"fieldsV1":{"f:metadata":{"f:labels":{".":{},"f:%s":{}}},"f:spec":{"f:values":{}}}}`, manager, operation, label)
}

func TestTargetAndOwnReleaseAreOfThisClusterOnly(t *testing.T) {
	const remote = `"kubeConfig":{"secretRef":{"name":"other"}},`
	for spec, want := range map[string]object.Placement{
		``:                                {Target: "team"},
		`"targetNamespace":"kube-system"`: {Target: "kube-system"},
		`"chart":{"spec":{"chart":"flux-sharder"}}`:          {Target: "team", Sharder: true},
		`"chart":{"spec":{"chart":"./charts/flux-sharder"}}`: {Target: "team", Sharder: true},
		`"chartRef":{"name":"flux-sharder"}`:                 {Target: "team", Sharder: true},
		remote + `"targetNamespace":"kube-system"`:           {},
		remote + `"chartRef":{"name":"flux-sharder"}`:        {},
	} {
		if diff := cmp.Diff(want, decode(t, "", spec, "").Placement); diff != "" {
			t.Errorf("spec {%s} (-want +got):\n%s", spec, diff)
		}
	}
}

// stateOf returns the state of a Ready release.
func stateOf(t *testing.T, spec, status string) string {
	t.Helper()
	return decode(t, "", spec, strings.TrimSuffix(conditionJSON("Ready", "True", "InstallSucceeded", "", 2)+","+status, ",")).State
}

func installedAs(name string) string {
	return fmt.Sprintf(`"storageNamespace":"team","history":[{"name":%q,"namespace":"team","version":1,"chartName":"web"}]`, name)
}

func TestRetargetingIsJudgedAgainstTheLatestInstall(t *testing.T) {
	longest := strings.Repeat("a", 53)
	const shortened = "aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa-3d87658b999d"
	for name, tc := range map[string]struct {
		spec, status string
		want         bool
	}{
		"unchanged":                {status: installedAs("app")},
		"never installed":          {spec: `"releaseName":"other"`},
		"release name":             {spec: `"releaseName":"other"`, status: installedAs("app"), want: true},
		"target namespace":         {spec: `"releaseName":"app","targetNamespace":"other"`, status: installedAs("app"), want: true},
		"storage namespace":        {spec: `"storageNamespace":"other"`, status: installedAs("app"), want: true},
		"name led by the target":   {spec: `"targetNamespace":"team"`, status: installedAs("team-app")},
		"the longest name":         {spec: `"releaseName":"` + longest + `"`, status: installedAs(longest)},
		"a shortened name":         {spec: `"releaseName":"` + longest + `b"`, status: installedAs(shortened)},
		"a change in the cut part": {spec: `"releaseName":"` + longest + `c"`, status: installedAs(shortened), want: true},
		"history in any order": {status: `"storageNamespace":"team","history":[{"name":"old","namespace":"team","version":1},
			{"name":"app","namespace":"team","version":3},{"name":"old","namespace":"team","version":2}]`},
	} {
		t.Run(name, func(t *testing.T) {
			if got := stateOf(t, tc.spec, tc.status); (got == "Retargeting") != tc.want {
				t.Errorf("got %s, want retargeting = %v", got, tc.want)
			}
		})
	}
}

func TestChartCountsAsRenamedUntilItsGenerationIsAttempted(t *testing.T) {
	for _, tc := range []struct {
		chart     string
		attempted int
		want      bool
	}{{"web", 1, false}, {"./charts/web", 1, false}, {"api", 1, true}, {"api", 2, false}} {
		got := stateOf(t, fmt.Sprintf(`"chart":{"spec":{"chart":%q}}`, tc.chart),
			fmt.Sprintf(`"lastAttemptedGeneration":%d,%s`, tc.attempted, installedAs("app")))
		if (got == "Retargeting") != tc.want {
			t.Errorf("%+v: got %s", tc, got)
		}
	}
}

func conditionJSON(kind, status, reason, message string, generation int) string {
	return fmt.Sprintf(`"conditions":[{"type":%q,"status":%q,"reason":%q,"message":%q,"observedGeneration":%d,
		"lastTransitionTime":"1970-01-01T00:16:40Z"}]`, kind, status, reason, message, generation)
}

func TestWorkIsWhatNoConditionKnowsYet(t *testing.T) {
	const request = `"annotations":{"reconcile.fluxcd.io/requestedAt":"now"}`
	current, outdated := conditionJSON("Ready", "False", "DependencyNotReady", "", 2), conditionJSON("Ready", "True", "UpgradeSucceeded", "", 1)
	for name, tc := range map[string]struct {
		metadata, spec, status string
		want                   bool
	}{
		"new":                         {status: `"observedGeneration":-1`, want: true},
		"edited":                      {status: outdated, want: true},
		"edited while suspended":      {spec: `"suspend":true`, status: outdated},
		"behind a missing dependency": {status: `"observedGeneration":-1,` + current},
		"an open request":             {metadata: request, status: current, want: true},
		"a handled request":           {metadata: request, status: `"lastHandledReconcileAt":"now",` + current},
	} {
		if got := decode(t, tc.metadata, tc.spec, tc.status).HasWork; got != tc.want {
			t.Errorf("%s: HasWork = %v, want %v", name, got, tc.want)
		}
	}
}

func TestFetchFailureNamesTheAddressAlone(t *testing.T) {
	message := `Could not load chart: Get "http://source.example:9090/helmchart/team/app/web-1.tgz": connection refused`
	if got := decode(t, "", "", conditionJSON("Ready", "False", "ArtifactFailed", message, 2)).FetchFailure; got != "http://source.example:9090" {
		t.Errorf("FetchFailure = %q", got)
	}
}

func TestKeyThatAChartMadeIsDeclared(t *testing.T) {
	r := decode(t, `"labels":{"sharding.fluxcd.io/key":"shard1"},"managedFields":[`+owner("helm-controller", "Update", object.KeyLabel)+"]", "", "")
	if r.DeclaredBy != "helm-controller" {
		t.Errorf("got %+v", r.Placement)
	}
}

func TestEveryTimeoutIsReadAndSafeToAddTo(t *testing.T) {
	const year = 365 * 24 * time.Hour
	for spec, want := range map[string]time.Duration{
		``:                    5 * time.Minute,
		`"timeout":"0s"`:      0,
		`"timeout":"1.5h30s"`: 90*time.Minute + 30*time.Second,
		`"timeout":"1m","uninstall":{"timeout":"20m"}`: 20 * time.Minute,
		`"timeout":"2562047h"`:                         year,
		`"timeout":"99999999999999999999h"`:            year,
	} {
		r := decode(t, `"deletionTimestamp":"1970-01-01T00:16:40Z","finalizers":["finalizers.fluxcd.io"]`, spec, conditionJSON("Ready", "False", "UninstallFailed", "", 2))
		if got := time.Duration(r.Expires-r.Deleted) * time.Second; got != want+time.Minute {
			t.Errorf("spec {%s}: a failed uninstall is believed for %v, want a minute more than %v", spec, got, want)
		}
	}
}

func TestPhaseIsReadFromTheReconcilingCondition(t *testing.T) {
	const drift = "Running 'correct cluster drift' action with timeout of 1h0m0s"
	for _, tc := range []struct {
		status, reason, message string
		state, action           string
		since, expires          int64
	}{
		{"True", "Progressing", "Fulfilling prerequisites", "Starting", "", 1000, 0},
		{"True", "Progressing", drift, "Running", "correct cluster drift", 1000, 1000 + 2*3600 + 120},
		{"True", "Progressing", "Running 'test'", "Running", "test", 1000, 1000 + 2*300 + 120},
		{"True", "ProgressingWithRetry", drift, "Idle", "", 1000, 0},
		{"True", "Progressing", "Something new", "Reconciling", "", 1000, 0},
		{"False", "Progressing", drift, "Idle", "", 0, 0},
	} {
		r := decode(t, "", "", conditionJSON("Reconciling", tc.status, tc.reason, tc.message, 2))
		if r.State != tc.state || r.Action != tc.action || r.Reconciling != tc.since || r.ActionExpires != tc.expires {
			t.Errorf("%+v: got %+v", tc, r.Status)
		}
	}
}
