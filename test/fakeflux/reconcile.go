package fakeflux

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
)

// missingChart names a HelmChart that does not exist.
const missingChart = "missing"

var (
	// errAgain asks for another reconciliation after the retry delay.
	errAgain = errors.New("requeue")
	// errWaiting asks for one after --requeue-dependency. Like errAgain, it leaves the generation unobserved.
	errWaiting = errors.New("waiting for a dependency")
	// errStalled asks for none: the generation is observed, and has failed for good.
	errStalled = errors.New("no retries are left")
)

// reconciliation is one pass of a controller over one release.
type reconciliation struct {
	*patcher
	release *helmv2.HelmRelease
}

func reconcileRelease(ctx context.Context, p *patcher) (time.Duration, error) {
	release := p.object.(*helmv2.HelmRelease)
	r := &reconciliation{p, release}
	after, err := r.converge(ctx)
	if request, ok := release.Annotations[requestedAt]; ok {
		release.Status.LastHandledReconcileAt = request
	}
	if errors.Is(err, errStalled) {
		after, err = 0, nil
	}
	if err == nil {
		release.Status.ObservedGeneration = release.Generation
	} else if errors.Is(err, errWaiting) {
		after, err = r.flags.requeueDependency, nil
	}
	saveErr := r.save(ctx)
	r.awaitCache(ctx, func(d document) any { return d.(*helmv2.HelmRelease).Status.History })
	return after, errors.Join(err, saveErr)
}

func (r *reconciliation) converge(ctx context.Context) (time.Duration, error) {
	release := r.release
	switch {
	case release.DeletionTimestamp != nil:
		if !release.Spec.Suspend {
			if err := r.uninstall(ctx); err != nil {
				return 0, err
			}
		}
		controllerutil.RemoveFinalizer(release, helmv2.HelmReleaseFinalizer)
		return 0, nil
	case controllerutil.AddFinalizer(release, helmv2.HelmReleaseFinalizer):
		return 0, errAgain
	case release.Spec.Suspend:
		return 0, nil
	}

	r.progress("Fulfilling prerequisites")
	if err := r.save(ctx); err != nil {
		return 0, err
	}
	if err := r.prerequisites(ctx); err != nil {
		return 0, err
	}
	if r.retargeted() {
		return 0, cmp.Or(r.uninstall(ctx), errAgain)
	}
	release.Status.StorageNamespace = release.GetStorageNamespace()
	if helmv2.ShouldHandleResetRequest(release) || release.Status.LastAttemptedGeneration != release.Generation {
		release.Status.ClearFailures()
	}
	release.Status.LastAttemptedGeneration = release.Generation
	release.Status.LastAttemptedRevision = chartVersion
	release.Status.LastAttemptedConfigDigest = digest(release.Spec.Values)
	return release.Spec.Interval.Duration, r.runActions(ctx)
}

func (r *reconciliation) prerequisites(ctx context.Context) error {
	for _, ref := range r.release.Spec.DependsOn {
		namespace := cmp.Or(ref.Namespace, r.release.Namespace)
		dependency := &helmv2.HelmRelease{}
		err := r.api.Get().Namespace(namespace).Resource(r.program.resource()).Name(ref.Name).Do(ctx).Into(dependency)
		if err != nil || dependency.Status.ObservedGeneration != dependency.Generation || !meta.IsStatusConditionTrue(dependency.Status.Conditions, ready) {
			r.set(ready, metav1.ConditionFalse, helmv2.DependencyNotReadyReason, "dependency '%s/%s' is not ready", namespace, ref.Name)
			return errWaiting
		}
	}
	if r.chartName() == missingChart {
		err := fmt.Errorf("could not get Source object: HelmChart.source.toolkit.fluxcd.io %q not found", missingChart)
		r.set(ready, metav1.ConditionFalse, helmv2.ArtifactFailedReason, "%s", err)
		return err
	}
	// This is not saved before the download, so the status goes on showing the last failure.
	if c := meta.FindStatusCondition(r.release.Status.Conditions, ready); c != nil &&
		(c.Reason == helmv2.DependencyNotReadyReason || c.Reason == helmv2.ArtifactFailedReason) {
		r.set(ready, metav1.ConditionUnknown, progressing, "reconciliation in progress")
	}
	return r.download(ctx)
}

// download takes as long as the faults say, and writes nothing meanwhile.
func (r *reconciliation) download(ctx context.Context) error {
	if r.chartName() == StuckChart {
		<-ctx.Done()
	}
	r.kubelet.downloading.Store(r.name, true)
	defer r.kubelet.downloading.Delete(r.name)
	if err := cmp.Or(r.downloads.pass(ctx), r.gate.pass(ctx)); err != nil || !r.noCharts.Load() {
		return err
	}
	err := r.downloadError(chartPath(r.chartName()))
	r.set(ready, metav1.ConditionFalse, helmv2.ArtifactFailedReason, "Could not load chart: %s", err)
	return err
}

// downloadError is what the real controller's HTTP client says of a host that refuses connections.
// Nothing is dialled.
func (r *patcher) downloadError(path string) error {
	host := "source-controller." + r.namespace + ".svc.cluster.local."
	for _, env := range r.spec.Env {
		if env.Name == "SOURCE_CONTROLLER_LOCALHOST" && env.Value != "" {
			host = env.Value
		}
	}
	url := "http://" + host + path
	return fmt.Errorf("GET %s giving up after 10 attempt(s): Get %q: dial tcp %s: connect: connection refused", url, url, host)
}

// chartName takes the name of a referenced source for the name of its chart.
func (r *reconciliation) chartName() string {
	if ref := r.release.Spec.ChartRef; ref != nil {
		return ref.Name
	}
	return r.release.Spec.Chart.Spec.Chart
}

// retargeted reports whether the spec now describes another Helm release than the history does.
func (r *reconciliation) retargeted() bool {
	release, last := r.release, r.release.Status.History.Latest()
	if last == nil || release.Status.StorageNamespace == "" {
		return false
	}
	return release.Status.StorageNamespace != release.GetStorageNamespace() || last.Namespace != release.GetReleaseNamespace() ||
		last.Name != release.GetReleaseName() || last.ChartName != r.chartName()
}
