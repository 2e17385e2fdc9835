package integration_test

import (
	"fmt"
	"testing"
	"time"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"flux-sharder/test/fakeflux"
	"flux-sharder/test/fixture"
	"flux-sharder/test/lab"
)

// handoverRow is a release with a status that no controller wrote.
type handoverRow struct {
	name         string
	spec, status []fixture.Edit
	deleted      bool
	// moves is set if it needs no answer from its shard.
	moves bool
}

func handoverInstalled(r *helmv2.HelmRelease) {
	now := metav1.Now()
	r.Status.ObservedGeneration, r.Status.StorageNamespace = r.Generation, r.Namespace
	r.Status.History = helmv2.Snapshots{{
		Name: r.Name, Namespace: r.Namespace, Version: 1, Status: "deployed", ChartName: "app", ChartVersion: "1.0.0",
		Digest: "sha256:0", ConfigDigest: "sha256:0", FirstDeployed: now, LastDeployed: now,
	}}
}

func handoverRows() []handoverRow {
	type edits = []fixture.Edit
	progress := func(message string) fixture.Edit { return lab.Condition("Reconciling", "True", "Progressing", message) }
	marker := func(action string) fixture.Edit {
		return progress(fmt.Sprintf("Running '%s' action with timeout of 5m0s", action))
	}
	notReady := func(reason string) fixture.Edit { return lab.Condition("Ready", "False", reason, "") }
	anHourAgo := func(r *helmv2.HelmRelease) {
		for i := range r.Status.Conditions {
			r.Status.Conditions[i].LastTransitionTime = metav1.NewTime(time.Now().Add(-time.Hour))
		}
	}
	outdated := func(r *helmv2.HelmRelease) { r.Status.Conditions[0].ObservedGeneration-- }
	var (
		installed = handoverInstalled
		ready     = lab.Condition("Ready", "True", "InstallSucceeded", "")
		unknown   = lab.Condition("Ready", "Unknown", "Progressing", "")
		preparing = progress("Fulfilling prerequisites")
		retrying  = lab.Condition("Reconciling", "True", "ProgressingWithRetry", "retrying after 5m0s")
		stalled   = lab.Condition("Stalled", "True", "RetriesExceeded", "")
		noShard   = edits{lab.Key("shard9")}
		forced    = edits{func(r *helmv2.HelmRelease) {
			r.Annotations = map[string]string{"reconcile.fluxcd.io/requestedAt": "now", "reconcile.fluxcd.io/forceAt": "now"}
		}}
		suspended   = edits{handoverSuspended}
		renamed     = edits{func(r *helmv2.HelmRelease) { r.Spec.ReleaseName = "other" }}
		retargeted  = edits{func(r *helmv2.HelmRelease) { r.Spec.ReleaseName, r.Spec.TargetNamespace = r.Name, "other" }}
		storedAside = edits{func(r *helmv2.HelmRelease) { r.Spec.StorageNamespace = "other" }}
	)
	return []handoverRow{
		{name: "running-on-no-shard", spec: noShard, status: edits{marker("install"), unknown}, moves: true},
		{name: "terminating-on-no-shard", spec: noShard, status: edits{installed, ready}, deleted: true, moves: true},
		{name: "terminating", status: edits{installed, ready}, deleted: true},
		{name: "terminating-just-failed", status: edits{installed, notReady("UninstallFailed")}, deleted: true},
		{name: "no-conditions", moves: true},
		{name: "suspended", spec: suspended, status: edits{installed, marker("upgrade"), unknown}, moves: true},
		{name: "suspended-unobserved", spec: suspended, status: edits{marker("install"), unknown}},
		{name: "installing", status: edits{marker("install"), unknown}},
		{name: "upgrading", status: edits{installed, marker("upgrade"), unknown}},
		{name: "upgrading-for-an-hour", status: edits{installed, marker("upgrade"), unknown, anHourAgo}},
		{name: "install-failed", status: edits{marker("install"), notReady("InstallFailed")}},
		{name: "upgrade-failed", status: edits{installed, marker("upgrade"), notReady("UpgradeFailed")}},
		{name: "testing", status: edits{installed, marker("test"), ready}},
		{name: "rolling-back", status: edits{installed, marker("rollback"), notReady("UpgradeFailed")}},
		{name: "unlocking", status: edits{installed, marker("unlock"), unknown}},
		{name: "correcting-drift", status: edits{installed, marker("correct cluster drift"), ready}},
		{name: "testing-past-its-timeout", status: edits{installed, marker("test"), ready, anHourAgo}},
		{name: "new-name", spec: renamed, status: edits{installed, ready}, moves: true},
		{name: "new-target", spec: retargeted, status: edits{installed, ready}, moves: true},
		{name: "new-storage", spec: storedAside, status: edits{installed, ready}, moves: true},
		{name: "new-name-waiting", spec: renamed, status: edits{installed, preparing, notReady("DependencyNotReady")}},
		{name: "new-name-failed", spec: renamed, status: edits{installed, stalled, notReady("UpgradeFailed")}, moves: true},
		{name: "preparing-first-install", status: edits{preparing}, moves: true},
		{name: "lacks-dependency", status: edits{installed, preparing, notReady("DependencyNotReady")}},
		{name: "lacks-source", status: edits{installed, preparing, notReady("SourceNotReady")}},
		{name: "lacks-artifact", status: edits{installed, preparing, notReady("ArtifactFailed")}},
		{name: "lacks-values", status: edits{installed, preparing, notReady("ValuesError")}},
		{name: "lacks-access", status: edits{installed, preparing, notReady("AccessDenied")}},
		{name: "lacks-source-and-history", status: edits{preparing, notReady("SourceNotReady")}, moves: true},
		{name: "forced", spec: forced, status: edits{installed, ready}},
		{name: "preparing", status: edits{installed, preparing, ready}},
		{name: "preparing-after-a-failure", status: edits{installed, preparing, notReady("UpgradeFailed")}},
		{name: "preparing-after-waiting", status: edits{installed, notReady("ArtifactFailed"), outdated, preparing}},
		{name: "retrying", status: edits{installed, retrying, notReady("UpgradeFailed")}, moves: true},
		{name: "stalled", status: edits{installed, stalled, notReady("UpgradeFailed")}, moves: true},
		{name: "at-rest", status: edits{installed, ready}, moves: true},
		{name: "unheard-of", status: edits{installed, progress("Doing something new"), ready}},
	}
}

func TestStatusDecidesWhetherAReleaseMoves(t *testing.T) {
	t.Parallel()
	// The shard is stopped two Leases after the last move, and an answer takes one. The checks between get the other.
	l := lab.New(t, lab.LeasesOnly())
	handoverTwoShards(l).Stop()
	var moving, waiting []string
	for _, row := range handoverRows() {
		finalizer := func(r *helmv2.HelmRelease) { r.Finalizers = []string{helmv2.HelmReleaseFinalizer} }
		name := handoverOnShard1(l, row.name, append(row.spec, finalizer)...)
		l.EditRelease(name, lab.Values(fakeflux.Values{Revision: 1})) // so that there is an earlier generation
		l.SetStatus(name, row.status...)
		if row.deleted {
			l.DeleteRelease(name)
		}
		if row.moves {
			moving = append(moving, name)
		} else {
			waiting = append(waiting, name)
		}
	}

	l.Kubelet.Pretend(lab.ShardName(1), fakeflux.Work{Active: 1, Since: time.Now().Add(-2 * time.Hour)})
	operator := l.Operator("--shards=1")
	for _, name := range moving {
		l.WaitKey(name, "shard0")
	}
	handoverAssertWaiting(l, waiting...)

	// Whatever the others show, it is over once the shard says that nothing runs.
	l.Kubelet.Pretend(lab.ShardName(1), fakeflux.Work{})
	awaitSpread(t, l, map[string]int{"shard0": len(moving) + len(waiting)})
	awaitMetric(l, operator, proofMetric("answer"), float64(len(waiting)))
}
