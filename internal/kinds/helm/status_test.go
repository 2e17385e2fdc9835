package helm_test

import (
	"testing"
	"time"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"flux-sharder/internal/handover"
)

const ages = 1000 * time.Hour

type row struct {
	shows edit
	state string
}

func TestReleaseWithNothingRunningIsMovable(t *testing.T) {
	rows := map[string]row{
		"no conditions":                   {all(), "New"},
		"suspended over a stale marker":   {all(upgrading, suspended, observed), "Suspended"},
		"install failed to render":        {all(installing, notReady("InstallFailed")), "Failed"},
		"upgrade failed to render":        {all(upgrading, notReady("UpgradeFailed")), "Failed"},
		"first reconcile":                 {preparing, "Starting"},
		"retrying":                        {all(installed, notReady("UpgradeFailed"), retrying), "Idle"},
		"stalled":                         {all(installed, stalled), "Idle"},
		"ready":                           {installed, "Idle"},
		"edited, and not yet picked up":   {all(installed, edited), "Idle"},
		"renamed, and waiting":            {all(installed, renamed, preparing, notReady("DependencyNotReady")), "Waiting"},
		"renamed, and failed":             {all(installed, renamed, stalled), "Idle"},
		"chart's directory named apart":   {all(chartRenamed, installed), "Idle"},
		"deleted, with others' finalizer": {all(installed, deleted, func(hr *helmv2.HelmRelease) { hr.Finalizers = []string{"other"} }), "Idle"},
	}
	for _, reason := range []string{"DependencyNotReady", "SourceNotReady", "ArtifactFailed", "ValuesError", "AccessDenied", "RESTClientError"} {
		rows["waiting: "+reason] = row{all(installed, preparing, notReady(reason)), "Waiting"}
	}
	for name, tc := range rows {
		t.Run(name, func(t *testing.T) {
			r := build(t, tc.shows)
			if v := handover.Classify(r, t0); v.State != tc.state || !v.Movable() || v.Busy() || v.WaitsFor != "" {
				t.Errorf("got %+v, want a movable %s", v, tc.state)
			}
		})
	}
}

func wantBusy(t *testing.T, tc row, now time.Time) handover.Verdict {
	t.Helper()
	r := build(t, tc.shows)
	v := handover.Classify(r, now)
	if v.State != tc.state || v.Movable() || !v.Busy() || v.WaitsFor == "" {
		t.Errorf("after %v: got %+v, want a busy %s that says what it waits for", now.Sub(t0), v, tc.state)
	}
	return v
}

func TestRunningReleaseIsBusyHoweverLongItTakes(t *testing.T) {
	for name, tc := range map[string]row{
		"installing":                    {installing, "Running"},
		"upgrading":                     {upgrading, "Running"},
		"upgraded, with the marker on":  {all(installed, marker("upgrade")), "Running"},
		"suspended during an upgrade":   {all(upgrading, suspended), "Running"},
		"deleted":                       {all(installed, deleted), "Uninstalling"},
		"deleted without conditions":    {deleted, "Uninstalling"},
		"deleted after a failure":       {all(installed, stalled, deleted), "Uninstalling"},
		"release renamed":               {all(installed, renamed), "Retargeting"},
		"target namespace changed":      {all(installed, newTarget, preparing), "Retargeting"},
		"storage namespace changed":     {all(installed, newStorage, preparing), "Retargeting"},
		"chart renamed":                 {all(installed, chartRenamed), "Retargeting"},
		"renamed after a failure":       {all(installed, stalled, renamed), "Retargeting"},
		"reconciling":                   {all(installed, preparing), "Reconciling"},
		"reconciling, Ready is Unknown": {all(installed, preparing, progressing), "Reconciling"},
		"a message that is unknown":     {all(installed, reconciling("Doing something new")), "Reconciling"},
	} {
		t.Run(name, func(t *testing.T) {
			wantBusy(t, tc, t0)
			wantBusy(t, tc, t0.Add(ages))
		})
	}
}

func TestWhatMayHaveFailedSilentlyIsBusyUntilWellPastItsTimeout(t *testing.T) {
	const timeout = 5 * time.Minute
	rows := map[string]row{
		"uninstall failed":               {all(installed, deleted, notReady("UninstallFailed")), "Uninstalling"},
		"deleted long after one failed":  {all(installed, notReady("UninstallFailed"), dated("Ready", -ages), deleted), "Uninstalling"},
		"reconciling after a failure":    {all(installed, notReady("UpgradeFailed"), preparing), "Reconciling"},
		"renamed, uninstall failing":     {all(installed, renamed, preparing, notReady("UninstallFailed")), "Reconciling"},
		"renamed chart is being fetched": {all(installed, chartRenamed, preparing, notReady("SourceNotReady")), "Retargeting"},
	}
	for _, action := range []string{"test", "rollback", "uninstall", "unlock", "correct cluster drift"} {
		rows[action] = row{all(installed, marker(action)), "Running"}
		rows[action+" after a failure"] = row{all(installed, notReady("UpgradeFailed"), marker(action)), "Running"}
	}
	for name, tc := range rows {
		t.Run(name, func(t *testing.T) {
			until := wantBusy(t, tc, t0.Add(timeout)).Until
			if until.IsZero() {
				t.Fatal("it waits for ever")
			}
			wantBusy(t, tc, until.Add(-time.Second))
			if v := handover.Classify(build(t, tc.shows), until); v.State != handover.Stale || !v.Movable() {
				t.Errorf("at its limit: got %+v, want a movable Stale", v)
			}
		})
	}
}

func TestLimitsFollowTheReleasesOwnTimeouts(t *testing.T) {
	slowUninstall := spec(func(s *helmv2.HelmReleaseSpec) {
		s.Uninstall = &helmv2.Uninstall{Timeout: &metav1.Duration{Duration: time.Hour}}
	})
	for _, tc := range []row{
		{all(installed, reconciling("Running 'test' action with timeout of 1h0m0s")), "Running"},
		{all(installed, reconciling("Running 'test' action with timeout of 2562047h47m16s")), "Running"},
		{all(installed, slowUninstall, deleted, notReady("UninstallFailed")), "Uninstalling"},
	} {
		wantBusy(t, tc, t0.Add(time.Hour))
	}
}

// helm-controller clears SourceNotReady in memory only before it uninstalls.
func TestRetargetBehindARebuiltChartIsNotMoved(t *testing.T) {
	r := build(t, installed, edited, newTarget, preparing, notReady("SourceNotReady"))
	if v := handover.Classify(r, t0.Add(time.Minute)); v.Movable() {
		t.Errorf("got %+v while the uninstall may be running", v)
	}
}

func TestDeletedReleaseIsNotMovedWhileItsUpgradeRuns(t *testing.T) {
	r := build(t, upgrading, reconciling("Running 'upgrade' action with timeout of 1h0m0s"),
		spec(func(s *helmv2.HelmReleaseSpec) {
			s.Upgrade = &helmv2.Upgrade{Timeout: &metav1.Duration{Duration: time.Hour}}
		}),
		condition("Remediated", metav1.ConditionFalse, "UninstallFailed", ""), dated("Remediated", -time.Hour), deleted)
	if v := handover.Classify(r, t0.Add(30*time.Minute)); v.Movable() {
		t.Errorf("got %+v halfway through the upgrade", v)
	}
}
