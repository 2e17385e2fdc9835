package release_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"flux-sharder/internal/release"
	"flux-sharder/internal/shard"
)

// decode reads the release team/app. Each argument holds further members of that part's JSON.
func decode(t *testing.T, metadata, spec, status string) *release.Release {
	t.Helper()
	if metadata != "" {
		metadata = "," + metadata
	}
	text := fmt.Sprintf(`{"metadata":{"namespace":"team","name":"app","uid":"u1","resourceVersion":"7","generation":2%s},
		"spec":{%s},"status":{%s}}`, metadata, spec, status)
	var wire release.Wire
	if err := json.Unmarshal([]byte(text), &wire); err != nil {
		t.Fatalf("decoding %s: %v", text, err)
	}
	return wire.Release()
}

func owner(manager, operation, label string) string {
	return fmt.Sprintf(`{"manager":%q,"operation":%q,"time":"1970-01-01T00:16:40Z",
		"fieldsV1":{"f:metadata":{"f:labels":{".":{},"f:%s":{}}},"f:spec":{"f:values":{}}}}`, manager, operation, label)
}

func TestOnlyAManagerThatWouldWriteTheKeyAgainDeclaresIt(t *testing.T) {
	git, chart := owner("kustomize-controller", "Apply", shard.KeyLabel), owner("helm-controller", "Update", shard.KeyLabel)
	ours := owner("flux-sharder", "Update", shard.KeyLabel)
	for name, tc := range map[string]struct {
		owners     []string
		declaredBy string
		written    int64
	}{
		"no managed fields":          {},
		"ours":                       {owners: []string{ours}, written: 1000},
		"kubectl label":              {owners: []string{owner("kubectl-label", "Update", shard.KeyLabel)}},
		"Git":                        {owners: []string{git}, declaredBy: "kustomize-controller"},
		"a chart":                    {owners: []string{chart}, declaredBy: "helm-controller"},
		"a chart, applied":           {owners: []string{owner("helm-controller", "Apply", shard.KeyLabel)}, declaredBy: "helm-controller"},
		"a chart and Git":            {owners: []string{chart, git}, declaredBy: "kustomize-controller"},
		"Git and a chart":            {owners: []string{git, chart}, declaredBy: "kustomize-controller"},
		"Git agrees with us":         {owners: []string{ours, git}, declaredBy: "kustomize-controller", written: 1000},
		"Git declares another label": {owners: []string{owner("kustomize-controller", "Apply", "team"), ours}, written: 1000},
		"helm-controller's finalizer": {owners: []string{
			`{"manager":"helm-controller","operation":"Update","fieldsV1":{"f:metadata":{"f:finalizers":{}}}}`,
		}},
	} {
		t.Run(name, func(t *testing.T) {
			r := decode(t, `"labels":{"sharding.fluxcd.io/key":"shard1"},"managedFields":[`+strings.Join(tc.owners, ",")+"]", "", "")
			if r.Key != "shard1" || r.DeclaredBy != tc.declaredBy || r.KeyWritten != tc.written {
				t.Errorf("got %+v, want shard1 declared by %q and written at %d", r.Placement, tc.declaredBy, tc.written)
			}
		})
	}
}

func TestEmptyKeyIsNotAMissingKey(t *testing.T) {
	if r := decode(t, `"labels":{"sharding.fluxcd.io/key":""}`, "", ""); r.Key != release.EmptyKey {
		t.Errorf("an empty key reads as %q", r.Key)
	}
	r := decode(t, `"managedFields":[`+owner("kustomize-controller", "Apply", shard.KeyLabel)+"]", "", "")
	if r.Key != "" || r.DeclaredBy != "" {
		t.Errorf("a missing key reads as %+v", r.Placement)
	}
}

func TestLabelsHoldAllButTheKey(t *testing.T) {
	labels := decode(t, `"labels":{"sharding.fluxcd.io/key":"shard1","tier":"web","blank":""}`, "", "").Labels
	if labels.Has(shard.KeyLabel) || labels.Get("tier") != "web" || !labels.Has("blank") || labels.Has("other") {
		t.Errorf("got %v", labels)
	}
}

func TestTargetAndOwnReleaseAreOfThisClusterOnly(t *testing.T) {
	const remote = `"kubeConfig":{"secretRef":{"name":"other"}},`
	for spec, want := range map[string]release.Placement{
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
			if got := decode(t, "", tc.spec, tc.status).Retargeted; got != tc.want {
				t.Errorf("Retargeted = %v, want %v", got, tc.want)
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
		r := decode(t, "", fmt.Sprintf(`"chart":{"spec":{"chart":%q}}`, tc.chart),
			fmt.Sprintf(`"lastAttemptedGeneration":%d,%s`, tc.attempted, installedAs("app")))
		if r.ChartRenamed != tc.want {
			t.Errorf("%+v: ChartRenamed = %v", tc, r.ChartRenamed)
		}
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
		if got := decode(t, "", spec, "").UninstallTimeout; got != want {
			t.Errorf("spec {%s}: got %v, want %v", spec, got, want)
		}
	}
}

func condition(kind, status, reason, message string, generation int) string {
	return fmt.Sprintf(`"conditions":[{"type":%q,"status":%q,"reason":%q,"message":%q,"observedGeneration":%d,
		"lastTransitionTime":"1970-01-01T00:16:40Z"}]`, kind, status, reason, message, generation)
}

func TestPhaseIsReadFromTheReconcilingCondition(t *testing.T) {
	const marker = "Running 'correct cluster drift' action with timeout of 1h0m0s"
	for _, tc := range []struct {
		status, reason, message string
		phase                   release.Phase
		action                  string
		timeout                 time.Duration
	}{
		{"True", "Progressing", "Fulfilling prerequisites", release.Preparing, "", 0},
		{"True", "Progressing", marker, release.Running, "correct cluster drift", time.Hour},
		{"True", "Progressing", "Running 'test'", release.Running, "test", 5 * time.Minute},
		{"True", "ProgressingWithRetry", marker, release.Retrying, "", 0},
		{"True", "Progressing", "Something new", release.Unrecognised, "", 0},
		{"False", "Progressing", marker, release.AtRest, "", 0},
	} {
		r := decode(t, "", "", condition("Reconciling", tc.status, tc.reason, tc.message, 2))
		if r.Phase != tc.phase || r.Action != tc.action || r.ActionTimeout != tc.timeout {
			t.Errorf("%+v: got phase %d, action %q, timeout %v", tc, r.Phase, r.Action, r.ActionTimeout)
		}
	}
}

func TestWorkIsWhatNoConditionKnowsYet(t *testing.T) {
	const request = `"annotations":{"reconcile.fluxcd.io/requestedAt":"now"}`
	current, outdated := condition("Ready", "False", "DependencyNotReady", "", 2), condition("Ready", "True", "UpgradeSucceeded", "", 1)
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
	if got := decode(t, "", "", condition("Ready", "False", "ArtifactFailed", message, 2)).FetchFailure; got != "http://source.example:9090" {
		t.Errorf("FetchFailure = %q", got)
	}
}
