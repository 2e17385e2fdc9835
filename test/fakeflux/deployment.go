package fakeflux

import (
	"context"
	"errors"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// deployment is what the simulated Deployment controller remembers of one Deployment.
type deployment struct {
	object *appsv1.Deployment
	gone   bool
	// template is the one being rolled out. It lags behind the object's while that is paused.
	template *corev1.PodTemplateSpec
	hash     string
	pods     []*pod
}

func (d *deployment) observe(object *appsv1.Deployment) {
	if object != d.object && !object.Spec.Paused {
		d.template = &object.Spec.Template
		d.hash = digest(d.template)[len("sha256:"):][:10]
	}
	d.object, d.gone = object, object.DeletionTimestamp != nil
}

func (d *deployment) replicas() int32 {
	if d.gone || d.template == nil {
		return 0
	}
	return *d.object.Spec.Replicas
}

func (d *deployment) recreates() bool {
	return d.object.Spec.Strategy.Type == appsv1.RecreateDeploymentStrategyType
}

// surges reports whether a new pod may start beside an old one that is not terminating.
func (d *deployment) surges() bool {
	rolling := d.object.Spec.Strategy.RollingUpdate
	return rolling != nil && rolling.MaxSurge.String() != "0"
}

func (d *deployment) count(matches func(*pod) bool) (n int32) {
	for _, p := range d.pods {
		if matches(p) {
			n++
		}
	}
	return n
}

func (d *deployment) outdated(p *pod) bool { return p.hash != d.hash }
func (d *deployment) updated(p *pod) bool  { return p.hash == d.hash && !p.terminating }

// retire marks the pods that must go. A rolling update that may surge keeps old pods until the new
// ones are Ready; any other strategy stops them first.
func (d *deployment) retire() {
	replaced := d.count(func(p *pod) bool { return d.updated(p) && p.ready() }) >= d.replicas()
	for _, p := range d.pods {
		surplus := d.updated(p) && d.count(d.updated) > d.replicas()
		if surplus || d.outdated(p) && (replaced || !d.surges()) {
			p.terminating = true
		}
	}
}

func (k *Kubelet) syncDeployment(ctx context.Context, d *deployment) error {
	d.retire()
	var errs []error
	for _, p := range d.pods {
		errs = append(errs, k.syncPod(ctx, p))
	}
	d.pods = slices.DeleteFunc(d.pods, func(p *pod) bool { return p.removed })

	waiting := d.recreates() && d.count(d.outdated) > 0
	if !waiting && d.count(d.updated) < d.replicas() {
		errs = append(errs, k.createPod(ctx, d))
	}
	if !d.gone {
		errs = append(errs, k.reportDeployment(ctx, d))
	}
	return errors.Join(errs...)
}

func (k *Kubelet) reportDeployment(ctx context.Context, d *deployment) error {
	ready := d.count((*pod).ready)
	status := appsv1.DeploymentStatus{
		ObservedGeneration:  d.object.Generation,
		Replicas:            d.count(func(p *pod) bool { return !p.terminating }),
		UpdatedReplicas:     d.count(d.updated),
		ReadyReplicas:       ready,
		AvailableReplicas:   ready,
		UnavailableReplicas: max(0, d.replicas()-ready),
	}
	written := d.object.Status
	written.Conditions = nil
	if digest(status) == digest(written) {
		return nil
	}
	available := appsv1.DeploymentCondition{
		Type: appsv1.DeploymentAvailable, Status: corev1.ConditionTrue, Reason: "MinimumReplicasAvailable",
		LastUpdateTime: metav1.Now(), LastTransitionTime: metav1.Now(),
	}
	if ready < d.replicas() {
		available.Status, available.Reason = corev1.ConditionFalse, "MinimumReplicasUnavailable"
	}
	status.Conditions = []appsv1.DeploymentCondition{available}
	object := d.object.DeepCopy()
	object.Status = status
	_, err := k.clientset.AppsV1().Deployments(object.Namespace).UpdateStatus(ctx, object, metav1.UpdateOptions{})
	if apierrors.IsConflict(err) || apierrors.IsNotFound(err) {
		return nil // the watch is about to bring the news
	}
	return err
}
