package model

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"time"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	fluxmeta "github.com/fluxcd/pkg/apis/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
)

// ChartVersion is that of every chart.
const ChartVersion = "1.0.0"

// Preparing is the message of the Reconciling condition with which a reconcile of a release begins.
const Preparing = "Fulfilling prerequisites"

// historyWait is for how long the end of a reconcile waits for the cache to have its history.
const historyWait = 10 * time.Second

// HelmHost adds the release's chart, and Helm itself.
type HelmHost interface {
	Host
	// Chart returns the name of the chart that the release's source offers, or a Failure.
	Chart() (string, error)
	// Download gets that chart, or returns a Failure.
	Download() error
	// Render fails if the chart cannot be rendered for an install or an upgrade, which then stores nothing.
	Render(Action) error
	// Run takes as long as an action does, and returns how it ended.
	Run(Action) error
	// Stored returns the latest revision under a key in Helm's storage, or nil. Store with nil removes all.
	Stored(key string) *helmv2.Snapshot
	Store(key string, revision *helmv2.Snapshot)
}

// errStalled ends a reconcile whose generation has failed for good.
var errStalled = errors.New("no retries are left")

// helmRun is one reconcile of a release.
type helmRun struct {
	patcher
	helm    HelmHost
	release *helmv2.HelmRelease
	chart   string
}

// ReconcileRelease is helm-controller's reconcile, which changes the release that it is given.
// Without an error it returns after how long the next one is due, where zero is never.
func ReconcileRelease(host HelmHost, release *helmv2.HelmRelease) (time.Duration, error) {
	r := &helmRun{patcher: newPatcher(host, release), helm: host, release: release}
	after, err := r.converge()
	if request, ok := release.Annotations[fluxmeta.ReconcileRequestAnnotation]; ok {
		release.Status.LastHandledReconcileAt = request
	}
	if errors.Is(err, errStalled) {
		after = 0
		err = nil
	}
	if err == nil {
		release.Status.ObservedGeneration = release.Generation
	}
	saveErr := r.save()
	host.Poll(historyWait, r.historyIsCached)
	return after, cmp.Or(saveErr, err)
}

func (r *helmRun) historyIsCached() bool {
	cached, ok := r.host.Cached().(*helmv2.HelmRelease)
	return !ok || SameHistory(cached.Status.History, r.release.Status.History)
}

// SameHistory reports whether two histories have the same revisions, in the same states.
func SameHistory(a, b helmv2.Snapshots) bool {
	return slices.EqualFunc(a, b, func(x, y *helmv2.Snapshot) bool {
		return x.Digest == y.Digest && x.Status == y.Status && x.HasBeenTested() == y.HasBeenTested()
	})
}

func (r *helmRun) converge() (time.Duration, error) {
	release := r.release
	switch {
	case release.DeletionTimestamp != nil:
		return 0, r.finalize()
	case controllerutil.AddFinalizer(release, helmv2.HelmReleaseFinalizer):
		return 0, ErrAgain
	case release.Spec.Suspend:
		return 0, nil
	}

	r.progress(Preparing)
	if err := r.save(); err != nil {
		return 0, err
	}
	if err := r.prerequisites(); err != nil {
		return 0, r.report(err)
	}
	if r.retargeted() {
		return 0, cmp.Or(r.uninstall(), ErrAgain)
	}

	status := &release.Status
	status.StorageNamespace = release.GetStorageNamespace()
	if helmv2.ShouldHandleResetRequest(release) || status.LastAttemptedGeneration != release.Generation {
		status.ClearFailures()
	}
	status.LastAttemptedGeneration = release.Generation
	status.LastAttemptedRevision = ChartVersion
	status.LastAttemptedConfigDigest = r.configDigest()
	return release.Spec.Interval.Duration, r.runActions()
}

func (r *helmRun) finalize() error {
	if !r.release.Spec.Suspend {
		if err := r.uninstall(); err != nil {
			return err
		}
	}
	controllerutil.RemoveFinalizer(r.release, helmv2.HelmReleaseFinalizer)
	return nil
}

// prerequisiteReasons are those of Ready that a reconcile takes back once it has got further.
var prerequisiteReasons = []string{helmv2.DependencyNotReadyReason, helmv2.ArtifactFailedReason, "SourceNotReady", "ValuesError"}

func (r *helmRun) prerequisites() error {
	for _, ref := range r.release.Spec.DependsOn {
		id := types.NamespacedName{Namespace: cmp.Or(ref.Namespace, r.release.Namespace), Name: ref.Name}
		dependency, found := r.host.Get(id).(*helmv2.HelmRelease)
		if !found || !isReady(dependency, dependency.Status.ObservedGeneration) {
			r.set(ready, metav1.ConditionFalse, helmv2.DependencyNotReadyReason, fmt.Sprintf("dependency '%s' is not ready", id))
			return ErrDependency
		}
	}
	chart, err := r.helm.Chart()
	if err != nil {
		return err
	}
	r.chart = chart
	// This is not saved before the download, so the status goes on showing the last failure.
	if c := r.condition(ready); c != nil && slices.Contains(prerequisiteReasons, c.Reason) {
		r.set(ready, metav1.ConditionUnknown, progressing, "reconciliation in progress")
	}
	return r.helm.Download()
}

// retargeted reports whether the spec now describes another Helm release than the history does.
func (r *helmRun) retargeted() bool {
	release := r.release
	last := release.Status.History.Latest()
	if last == nil || release.Status.StorageNamespace == "" {
		return false
	}
	return release.Status.StorageNamespace != release.GetStorageNamespace() ||
		last.Namespace != release.GetReleaseNamespace() ||
		last.Name != release.GetReleaseName() ||
		last.ChartName != r.chart
}

func (r *helmRun) configDigest() string {
	if r.release.Spec.Values == nil {
		return digest("")
	}
	return digest(string(r.release.Spec.Values.Raw))
}

func digest(text string) string {
	sum := sha256.Sum256([]byte(text))
	return "sha256:" + hex.EncodeToString(sum[:])
}
