package lab_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	appsv1 "k8s.io/api/apps/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"flux-sharder/test/fakeflux"
	"flux-sharder/test/fixture"
	"flux-sharder/test/lab"
)

func TestMain(m *testing.M) { lab.Main(m) }

// createShard0 makes a shard by hand, so that these tests of the harness need no operator.
// It has the fixtures' Lease of 6 s, unless an edit changes that.
func createShard0(l *lab.Lab, edits ...func(*appsv1.Deployment)) {
	shard := fixture.Standard(l.Namespace)
	shard.Name = lab.ShardName(0)
	shard.Spec.Strategy.Type = appsv1.RecreateDeploymentStrategyType
	fixture.SetFlag(shard, "watch-label-selector", fixture.KeyLabel+"=shard0")
	for _, edit := range edits {
		edit(shard)
	}
	l.Create(shard)
	l.WaitShards(1)
}

func waitHarm(l *lab.Lab, kinds ...fakeflux.HarmKind) {
	for _, kind := range kinds {
		l.Eventually("there is the harm "+string(kind), func() bool {
			return slices.ContainsFunc(l.Kubelet.Harms(), func(h fakeflux.Harm) bool { return h.Kind == kind })
		})
	}
}

func TestPlainRelabelDuringAnActionIsHarm(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct {
		options []lab.Option
		want    []fakeflux.HarmKind
	}{
		"simulated": {nil, []fakeflux.HarmKind{fakeflux.Overlap, fakeflux.Unlocked, fakeflux.HistoryLost}},
		"real":      {[]lab.Option{lab.RealControllers()}, []fakeflux.HarmKind{fakeflux.Unlocked, fakeflux.HistoryLost}},
	} {
		t.Run(name, func(t *testing.T) {
			l := lab.New(t, tc.options...)
			createShard0(l, fixture.DefaultLeases)
			app := l.CreateRelease("tenant/app", lab.Values(fakeflux.Values{Hold: true}))
			l.WaitHeld(app)
			l.AssertNoHarm()
			l.EditRelease(app, lab.Key("shard0"))
			waitHarm(l, tc.want...)
		})
	}
}

func TestPlainRelabelDuringADownloadIsHarm(t *testing.T) {
	t.Parallel()
	l := lab.New(t)
	createShard0(l, fixture.DefaultLeases)
	upgraded, renamed := l.CreateRelease("tenant/upgraded"), l.CreateRelease("tenant/renamed")
	l.WaitReady()
	l.Kubelet.Inject(l.MainName, fakeflux.Fault{SlowCharts: true})
	l.EditRelease(upgraded, lab.Values(fakeflux.Values{Revision: 1}))
	l.EditRelease(renamed, func(r *helmv2.HelmRelease) { r.Spec.ChartRef.Name = fakeflux.OtherChart })
	for _, name := range []string{upgraded, renamed} {
		l.Eventually(name+" is downloading", func() bool { return l.Kubelet.Downloading(name) })
		l.EditRelease(name, lab.Key("shard0"))
	}
	l.WaitReady()
	l.AssertNoHarm()

	l.Kubelet.Heal(l.MainName)
	waitHarm(l, fakeflux.HistoryLost, fakeflux.Uninstalled)
	l.Eventually("the late status write clears the history", func() bool { return len(l.Release(upgraded).Status.History) == 0 })
}

func TestHeldActionsWaitForLetGo(t *testing.T) {
	t.Parallel()
	for name, options := range map[string][]lab.Option{"simulated": nil, "real": {lab.RealControllers()}} {
		t.Run(name, func(t *testing.T) {
			l := lab.New(t, options...)
			app := l.CreateRelease("tenant/app", lab.Values(fakeflux.Values{Hold: true, HoldTest: true, HoldUninstall: true}),
				func(r *helmv2.HelmRelease) { r.Spec.Test = &helmv2.Test{Enable: true} })
			l.LetGo(app)
			l.LetGo(app)
			l.WaitReady(app)
			l.DeleteRelease(app)
			l.LetGo(app)
			l.Eventually("the release is gone", func() bool { return l.Release(app) == nil })
			l.AssertNoHarm()
		})
	}
}

func TestRollAbortsActionsAndHandsOverTheLease(t *testing.T) {
	t.Parallel()
	l := lab.New(t)
	createShard0(l, fixture.DefaultLeases)
	holder := *l.Lease("shard0").Spec.HolderIdentity
	app := l.CreateRelease("tenant/app", lab.Key("shard0"), lab.Values(fakeflux.Values{Hold: true}))
	l.WaitHeld(app)

	l.EditDeployment(lab.ShardName(0), func(d *appsv1.Deployment) { fixture.SetFlag(d, "concurrent", "2") })
	waitHarm(l, fakeflux.Aborted)
	l.WaitShards(1)
	if *l.Lease("shard0").Spec.HolderIdentity == holder {
		t.Error("the old pod still holds the Lease")
	}
	l.LetGo(app)
	l.WaitReady(app)
}

func TestFaultsSilenceTheLeaseUntilHealed(t *testing.T) {
	t.Parallel()
	for name, fault := range map[string]fakeflux.Fault{
		"crash loop": {CrashLoop: true}, "never leads": {NeverLeads: true}, "frozen": {Frozen: true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			l := lab.New(t, lab.LeasesOnly())
			createShard0(l)
			silence := func() time.Duration { return time.Since(l.Lease("shard0").Spec.RenewTime.Time) }
			l.Kubelet.Inject(lab.ShardName(0), fault)
			l.Eventually("the Lease has expired", func() bool { return silence() > 6*time.Second })
			if ready := l.Deployment(lab.ShardName(0)).Status.ReadyReplicas == 1; ready == fault.CrashLoop {
				t.Errorf("ready = %t", ready)
			}
			healed := time.Now()
			l.Kubelet.Heal(lab.ShardName(0))
			l.Eventually("the Lease is renewed", func() bool { return l.Lease("shard0").Spec.RenewTime.After(healed) })
		})
	}
}

func TestControllerWithoutChartsNamesTheAddress(t *testing.T) {
	t.Parallel()
	for name, options := range map[string][]lab.Option{"simulated": nil, "real": {lab.RealControllers()}} {
		t.Run(name, func(t *testing.T) {
			l := lab.New(t, options...)
			l.Kubelet.Inject(l.MainName, fakeflux.Fault{NoCharts: true})
			app := l.CreateRelease("tenant/app")
			l.Eventually("the download fails", func() bool {
				ready := meta.FindStatusCondition(l.Release(app).Status.Conditions, "Ready")
				return ready != nil && ready.Reason == "ArtifactFailed" && strings.HasPrefix(ready.Message, "Could not load chart: GET http://")
			})
			l.Kubelet.Heal(l.MainName)
			l.WaitReady(app)
		})
	}
}

func TestResetLeavesNothingBehind(t *testing.T) {
	t.Parallel()
	l := lab.New(t)
	l.Tenant("tenant-0", map[string]string{"team": "a"})
	l.WaitReady(l.Fleet(3, 3)...)
	l.Kubelet.Stop()
	l.Must(l.Cluster.Reset(t.Context()))
	if len(l.Keys()) > 0 || l.Deployment(l.MainName) != nil || len(l.Writes()) > 0 {
		t.Errorf("releases, the main controller or writes are left: %v, %v", l.Keys(), l.Writes())
	}
	l.Fleet(3, 3)
}

func TestCrashLeavesTheReleasePendingForTheNextController(t *testing.T) {
	t.Parallel()
	l := lab.New(t, lab.ShortLeases())
	app := l.CreateRelease("tenant/app", lab.Values(fakeflux.Values{Kill: true}))
	waitHarm(l, fakeflux.Aborted, fakeflux.Unlocked)
	l.EditRelease(app, lab.Values(fakeflux.Values{}))
	l.WaitReady(app)
}

func TestRenamedChartIsUninstalledFirst(t *testing.T) {
	t.Parallel()
	l := lab.New(t)
	app := l.CreateRelease("tenant/app", lab.Values(fakeflux.Values{HoldUninstall: true}))
	l.WaitReady(app)
	l.EditRelease(app, func(r *helmv2.HelmRelease) { r.Spec.ChartRef.Name = fakeflux.OtherChart })
	l.LetGo(app)
	l.WaitReady(app)
	if actions := l.Kubelet.Storage.Actions(app); len(actions) != 3 || actions[1].Name != "uninstall" {
		t.Errorf("actions = %v, want install, uninstall, install", actions)
	}
	l.AssertNoHarm()
}

func TestOperatorAccountIsLimitedAndItsWritesCounted(t *testing.T) {
	t.Parallel()
	l := lab.New(t, lab.NoMain())
	app := fixture.Release(l.CreateRelease("tenant/app"))
	kubeconfig, err := l.Cluster.ServiceAccountKubeconfig(t.Context(), l.Namespace, fixture.ServiceAccount)
	l.Must(err)
	config, err := clientcmd.BuildConfigFromFlags("", kubeconfig)
	l.Must(err)
	operator, err := client.New(config, client.Options{Scheme: l.Client.Scheme()})
	l.Must(err)

	l.Must(operator.Patch(t.Context(), app, client.RawPatch(types.MergePatchType, []byte(`{"metadata":{"labels":{"sharding.fluxcd.io/key":"shard0"}}}`))))
	if err := operator.Delete(t.Context(), app); !apierrors.IsForbidden(err) {
		t.Errorf("deleting a release: %v, want Forbidden", err)
	}
	l.Eventually("both requests are counted", func() bool { return l.Writes()["helmreleases"] == 2 })
}
