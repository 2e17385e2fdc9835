package recorded

import (
	"time"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"flux-sharder/test/fakeflux"
	"flux-sharder/test/fixture"
)

// A scenario runs in the namespace of its own name, on the release Name, which may depend on Dependency.
const (
	Name       = "app"
	Dependency = "base"

	requestedAt = "reconcile.fluxcd.io/requestedAt"
)

// Scenario is what is done to one release.
type Scenario struct {
	Name string
	// Installed, if set, edits a release that is Ready before the recording starts, and is its first
	// step. Otherwise the first act creates the release.
	Installed fixture.Edit
	Acts      []Act
}

// Act is one thing that the user does, and what is then waited for. Its fields apply in their order.
type Act struct {
	// FailDownloads makes every chart download fail until the next act.
	FailDownloads    bool
	CreateDependency bool
	Edit             fixture.Edit
	Delete           bool
	// LetGo waits for a held action, and lets it finish.
	LetGo bool
	// Until ends the act. After Delete it ends when the release is gone.
	Until func(*helmv2.HelmRelease) bool
}

// Scenarios are all that were recorded.
var Scenarios = []Scenario{
	{"install", nil, []Act{{Edit: values(fakeflux.Values{Hold: true}), LetGo: true, Until: ready}}},
	{"upgrade", plain, []Act{{Edit: heldUpgrade, LetGo: true, Until: ready}}},
	{"test", plain, []Act{{Edit: heldTest, LetGo: true, Until: ready}}},
	{"failed-render", plain, []Act{
		{Edit: values(fakeflux.Values{Broken: true}), Until: func(r *helmv2.HelmRelease) bool { return r.Status.Failures > 1 }},
		{Edit: values(fakeflux.Values{Revision: 1}), Until: ready},
	}},
	{"failed-upgrade", plain, []Act{{Edit: timesOut(nil), Until: stalled}}},
	{"rollback", plain, []Act{{Edit: timesOut(&helmv2.UpgradeRemediation{RemediateLastFailure: new(true)}), Until: stalled}}},
	{"dependency-new", nil, awaitDependency},
	{"dependency-installed", plain, awaitDependency},
	{"chart-new", nil, awaitChart},
	{"chart-installed", plain, awaitChart},
	{"download-new", nil, awaitDownload},
	{"download-installed", plain, awaitDownload},
	{"rename-chart", heldUninstall, []Act{{Edit: chart(fakeflux.OtherChart), LetGo: true, Until: ready}}},
	{"rename-release", heldUninstall, []Act{{Edit: func(r *helmv2.HelmRelease) { r.Spec.ReleaseName = "renamed" }, LetGo: true, Until: ready}}},
	{"rename-after-download", heldUninstall, []Act{
		{FailDownloads: true, Edit: chart(fakeflux.OtherChart), Until: failsWith(helmv2.ArtifactFailedReason)},
		{LetGo: true, Until: ready},
	}},
	{"deletion", heldUninstall, []Act{{Delete: true, LetGo: true}}},
	{"request", plain, []Act{{Edit: annotate(requestedAt), Until: ready}}},
	{"force", plain, []Act{{Edit: annotate(requestedAt, "reconcile.fluxcd.io/forceAt"), Until: ready}}},
}

var (
	heldUpgrade   = values(fakeflux.Values{Revision: 1, Hold: true})
	heldUninstall = values(fakeflux.Values{HoldUninstall: true})

	awaitDependency = []Act{
		{Edit: dependent, Until: failsWith(helmv2.DependencyNotReadyReason)},
		{CreateDependency: true, Until: ready},
	}
	awaitChart = []Act{
		{Edit: chart("missing"), Until: failsWith(helmv2.ArtifactFailedReason)},
		{Edit: chart(fakeflux.Chart), Until: ready},
	}
	awaitDownload = []Act{
		{FailDownloads: true, Edit: values(fakeflux.Values{Revision: 1}), Until: failsWith(helmv2.ArtifactFailedReason)},
		{Until: ready},
	}
)

func plain(*helmv2.HelmRelease) {}

func values(v fakeflux.Values) fixture.Edit {
	return func(r *helmv2.HelmRelease) { r.Spec.Values = v.JSON() }
}

func chart(name string) fixture.Edit {
	return func(r *helmv2.HelmRelease) { r.Spec.ChartRef.Name = name }
}

func annotate(names ...string) fixture.Edit {
	return func(r *helmv2.HelmRelease) {
		for _, name := range names {
			metav1.SetMetaDataAnnotation(&r.ObjectMeta, name, "now")
		}
	}
}

func dependent(r *helmv2.HelmRelease) {
	r.Spec.Values, r.Spec.DependsOn = fakeflux.Values{Revision: 1}.JSON(), []helmv2.DependencyReference{{Name: Dependency}}
}

func heldTest(r *helmv2.HelmRelease) {
	r.Spec.Values, r.Spec.Test = fakeflux.Values{HoldTest: true}.JSON(), &helmv2.Test{Enable: true}
}

func timesOut(remediation *helmv2.UpgradeRemediation) fixture.Edit {
	return func(r *helmv2.HelmRelease) {
		heldUpgrade(r)
		r.Spec.Upgrade = &helmv2.Upgrade{Timeout: &metav1.Duration{Duration: 2 * time.Second}, Remediation: remediation}
	}
}

func ready(r *helmv2.HelmRelease) bool {
	return fixture.Ready(r) && r.Annotations[requestedAt] == r.Status.LastHandledReconcileAt
}

func stalled(r *helmv2.HelmRelease) bool {
	return meta.IsStatusConditionTrue(r.Status.Conditions, "Stalled") && r.Status.ObservedGeneration == r.Generation
}

func failsWith(reason string) func(*helmv2.HelmRelease) bool {
	return func(r *helmv2.HelmRelease) bool {
		c := meta.FindStatusCondition(r.Status.Conditions, "Ready")
		return c != nil && c.Reason == reason && c.ObservedGeneration == r.Generation
	}
}
