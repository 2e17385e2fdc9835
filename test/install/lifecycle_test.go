package install

import (
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"flux-sharder/internal/kube"
	"flux-sharder/internal/snapshot"
	"flux-sharder/test/fakeflux"
	"flux-sharder/test/fixture"
	"flux-sharder/test/lab"
)

// assertNoTrace lets an operator outlive its manifests, as a terminating pod does, and compares what is left.
func (s site) assertNoTrace(before []string) {
	s.t.Helper()
	// The operator has lost its permissions, so it may make no step.
	s.Throughout(2*time.Second, "no object has a key", func() bool {
		return s.Spread()[""] == len(s.Keys()) && strings.Join(slices.Collect(maps.Values(s.KustomizationKeys())), "") == ""
	})
	if diff := cmp.Diff(before, s.inventory()); diff != "" {
		s.t.Errorf("(-before the install +after the uninstall):\n%s", diff)
	}
	s.AssertNoHarm()
}

func TestHelmInstallShardsAndUninstallLeavesNoTrace(t *testing.T) {
	t.Parallel()
	s := newSite(t, lab.FluxNamespace("cozy-fluxcd"))
	releases := s.Fleet(4, 2)
	s.WaitReady()
	before := s.inventory()
	s.cli("plan --shards=2 --flux-namespace="+s.Namespace, "shard0", "shard1")

	s.install()
	leader, standby := s.startReplica(), s.startReplica()
	s.WaitShards(2)
	s.WaitPlaced()
	if !strings.Contains(succeed(t, s.kubectl("get", "services", "--namespace="+s.Namespace, "--show-labels")), "managed-by="+name) {
		t.Error("the shards of flux-aio got no Service, so this test cannot show that it is removed")
	}
	s.cli("status", "shard0", "shard1")
	s.cli("explain "+releases[0], s.Key(releases[0]))
	s.cli("drain shard1")
	if spread := s.Spread(); spread["shard0"] != len(releases) {
		t.Fatalf("after the drain of shard1 the releases are on %v", spread)
	}
	expectNoRefusal(t, leader.Log()+standby.Log())

	if _, ok := s.uninstall(); !ok {
		t.Fatal("helm uninstall failed")
	}
	s.assertNoTrace(before)
}

func TestHelmTakesOverFromATrialRun(t *testing.T) {
	t.Parallel()
	s := newSite(t, lab.LeasesOnly())
	s.Fleet(2, 1)
	before := s.inventory()
	trial := s.Operator("--shards=2", "--enable-leader-election", "--kubeconfig="+s.Cluster.Kubeconfig)
	s.WaitPlaced()
	trial.Stop()
	s.cli("pause")
	keys := s.Keys()

	refuse(t, s.helm("install", name, chart, "--set=shards=2"), "invalid ownership metadata")
	s.install("--take-ownership", "--force-conflicts")
	s.startReplica()
	s.cli("status", "PAUSED")
	lab.ExpectEqual(t, "keys", keys, s.Keys())
	s.cli("resume")
	if _, ok := s.uninstall(); !ok {
		t.Fatal("helm uninstall failed")
	}
	s.assertNoTrace(before)
}

func TestUninstallNeedsNoRunningOperator(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.Fleet(2, 1)
	before := s.inventory()
	s.install()
	operator := s.startReplica()
	s.WaitPlaced()
	operator.Kill()
	// A drain waits for a leader's answer until its Lease is a minute old.
	succeed(t, s.kubectl("patch", "lease", snapshot.LeaderLease, "--namespace="+s.Namespace, "--type=merge",
		`--patch={"spec": {"renewTime": "2020-01-01T00:00:00.000000Z"}}`))
	if _, ok := s.uninstall(); !ok {
		t.Fatal("helm uninstall failed")
	}
	s.assertNoTrace(before)
}

func TestFailedDrainStopsTheUninstallUntilItsCauseIsGone(t *testing.T) {
	t.Parallel()
	const app = "tenant/app"
	declare := func(s site, labels string) {
		manifest := `{"apiVersion": "helm.toolkit.fluxcd.io/v2", "kind": "HelmRelease",
			"metadata": {"namespace": "tenant", "name": "app", "labels": {` + labels + `}}}`
		succeed(s.t, s.kubectl("apply", "--server-side", "--field-manager=kustomize-controller", "--force-conflicts",
			"--filename="+write(s.t, s.t.TempDir(), "release.json", manifest)))
	}
	for cause, c := range map[string]struct {
		begin, end func(site)
		timeout    string
		code       int
		says       string
	}{
		"pin": {
			begin:   func(s site) { declare(s, `"`+fixture.KeyLabel+`": "`+s.Key(app)+`"`) },
			end:     func(s site) { declare(s, "") },
			timeout: "240", code: 3, says: "kustomize-controller",
		},
		"pause": {
			begin: func(s site) { s.cli("pause") }, end: func(s site) { s.cli("resume") },
			timeout: "240", code: 1, says: "resume",
		},
		"running upgrade": {
			begin:   func(s site) { s.EditRelease(app, lab.Values(fakeflux.Values{Hold: true})); s.WaitHeld(app) },
			end:     func(s site) { s.LetGo(app); s.WaitShards(0) },
			timeout: "8", code: 4, says: app,
		},
	} {
		t.Run(cause, func(t *testing.T) {
			t.Parallel()
			s := newSite(t)
			before := s.inventory()
			s.CreateRelease(app)
			s.install("--set=uninstall.drainTimeoutSeconds=" + c.timeout)
			operator := s.startReplica()
			s.WaitPlaced()
			s.WaitReady()
			c.begin(s)

			if hook, ok := s.uninstall(); ok || hook.Code != c.code || !strings.Contains(hook.Stderr, c.says) {
				t.Fatalf("want helm to fail, and the hook to exit with %d and say %q", c.code, c.says)
			}
			if s.Deployment(name) == nil || operator.Exited() || s.Shards()[s.Key(app)] == nil {
				t.Fatal("the operator or the release's shard is gone")
			}
			c.end(s)
			if _, ok := s.uninstall(); !ok {
				t.Fatal("the second helm uninstall failed")
			}
			s.assertNoTrace(before)
		})
	}
}

func TestFailedUninstallCanBeCalledOff(t *testing.T) {
	t.Parallel()
	s := newSite(t, lab.LeasesOnly())
	s.install()
	s.cli("pause")
	if _, ok := s.uninstall(); ok {
		t.Fatal("helm uninstalled a paused operator")
	}
	succeed(t, s.helm("rollback", name, "1"))
	s.cli("drain --all --undo")
	succeed(t, s.helm("upgrade", name, chart, "--set=shards=3"))
}

func TestUninstallAfterFluxIsGoneLeavesNoShard(t *testing.T) {
	t.Parallel()
	s := newSite(t, lab.LeasesOnly())
	s.install()
	s.startReplica()
	s.WaitShards(2)
	s.Delete(s.Deployment(s.MainName))
	succeed(t, s.kubectl("delete", "customresourcedefinition", "helmreleases.helm.toolkit.fluxcd.io"))
	if _, ok := s.uninstall(); !ok {
		t.Fatal("helm uninstall failed")
	}
	for _, left := range s.inventory() {
		if strings.Contains(left, "shard") || strings.HasPrefix(left, "service/") || s.Lease("shard0") != nil {
			t.Errorf("%s, or a shard's Lease, is left", left)
		}
	}
}

func TestUpgradeKeepsTheOperatorsRecordAndLease(t *testing.T) {
	t.Parallel()
	helm := func(flag string) func(site, string) {
		return func(s site, shards string) {
			succeed(s.t, s.helm("upgrade", "--install", name, chart, "--set=shards="+shards, flag))
		}
	}
	kubectl := func(flag string) func(site, string) {
		return func(s site, shards string) {
			manifests := strings.Replace(overlay(s.t, s.Namespace, "", "default"), `value: "4"`, `value: "`+shards+`"`, 1)
			succeed(s.t, s.kubectl("apply", flag, "--filename="+write(s.t, s.t.TempDir(), "install.yaml", manifests)))
		}
	}
	for tool, apply := range map[string]func(site, string){
		"helm": helm("--server-side=false"), "helm server-side": helm("--server-side=true"),
		"kubectl": kubectl("--server-side=false"), "kubectl server-side": kubectl("--server-side=true"),
	} {
		t.Run(tool, func(t *testing.T) {
			t.Parallel()
			s := newSite(t, lab.LeasesOnly())
			apply(s, "1")
			operator := s.startReplica()
			s.WaitShards(1)
			s.cli("pause")
			// Nothing may be left to mend what an upgrade wipes.
			operator.Kill()
			state := func() (map[string]string, coordinationv1.LeaseSpec) {
				var (
					record corev1.ConfigMap
					lease  coordinationv1.Lease
				)
				s.find(kube.RecordName, &record)
				s.find(snapshot.LeaderLease, &lease)
				return record.Data, lease.Spec
			}
			record, lease := state()
			if record[snapshot.PausedEntry] == "" || record[snapshot.SettingsEntry] == "" || ptr.Deref(lease.HolderIdentity, "") == "" {
				t.Fatalf("there is nothing to keep: %v, %v", record, lease)
			}
			apply(s, "3")
			recordAfter, leaseAfter := state()
			if diff := cmp.Diff(record, recordAfter) + cmp.Diff(lease, leaseAfter); diff != "" {
				t.Errorf("(-before +after):\n%s", diff)
			}
		})
	}
}

func TestKustomizeWayOutLeavesNoTrace(t *testing.T) {
	t.Parallel()
	s := newSite(t, lab.Standard())
	s.Fleet(2, 2)
	before := s.inventory()
	succeed(t, s.kubectl("apply", "--kustomize="+config+"/default"))
	s.startReplica()
	s.WaitShards(4)
	s.WaitPlaced()
	s.cli("drain --all")
	succeed(t, s.kubectl("delete", "--kustomize="+config+"/default"))
	s.assertNoTrace(before)
}

func TestChartRefusesANamespaceWithoutFlux(t *testing.T) {
	t.Parallel()
	s := newSite(t, lab.LeasesOnly())
	for _, namespace := range []string{"default", "brand-new"} {
		refuse(t, s.helm("install", name, chart, "--set=shards=2", "--namespace="+namespace, "--create-namespace"), "into Flux's namespace")
	}
}
