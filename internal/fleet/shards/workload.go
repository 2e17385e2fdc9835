package shards

import (
	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"flux-sharder/internal/clone"
	"flux-sharder/internal/snapshot"
	"flux-sharder/internal/timing"
)

// These are the annotations on a shard's Deployment.
const (
	// StoredAnnotation is the hash of our template as the API server stored
	// it, with defaults and whatever admission added. Anything else is drift.
	StoredAnnotation = "flux-sharder/stored"
	// TrialAnnotation marks a shard whose new pod has yet to prove itself. Its
	// value is who held the Lease before the roll.
	TrialAnnotation = "flux-sharder/trial"
	// SourceAnnotation is the inventory's Source with which the shard was created or last rolled.
	SourceAnnotation = "flux-sharder/source-revision"
	// ParkedAnnotation says that we, and no person, scaled it to zero: after the main controller, or to empty it.
	ParkedAnnotation = "flux-sharder/parked"
	// SurplusAnnotation marks a shard beyond the count, so that a restart does not count it.
	SurplusAnnotation = "flux-sharder/surplus"
	// DrainedAnnotation keeps the shard empty.
	DrainedAnnotation = "flux-sharder/drained"
	// AdoptedAnnotation is on a shard that was taken over under a name of its own. Its
	// value is "<name>=<key>", so that a copy of the Deployment is not taken for ours.
	AdoptedAnnotation = "flux-sharder/adopted"
)

// Ownership is whose a shard's Deployment is.
type Ownership uint8

// The kinds of ownership.
const (
	NotOurs  Ownership = iota // It is someone else's, and is left alone.
	Retiring                  // It is someone else's and cannot become ours, so it is emptied and then deleted.
	Adopting                  // It is someone else's, and becomes ours with its first roll.
	Owned
)

// Workload is the Deployment, the pods and the Lease of a key.
type Workload struct {
	Ownership Ownership
	// Deployment may be nil. Current means that it has the wanted pod template, and Drifted that someone else changed that.
	Deployment       *appsv1.Deployment
	Current, Drifted bool
	// Controller is what the Deployment runs, or nil. Timing and Concurrent are its own if it selects the key.
	Controller *clone.Controller
	Timing     timing.Lease
	Concurrent int
	// Lease may be nil.
	Lease     *coordinationv1.Lease
	LeaseName string
	Leader    Leader
	// Leaseless means that a pod of it runs without leader election, or under another Lease, so that it cannot be fenced.
	Leaseless bool
	// Of its Pods, StoppingPods are being deleted, and OverduePods have been for too long. RunningPods may have a process.
	Pods, StoppingPods, OverduePods int
	RunningPods                     []*corev1.Pod
	// Started is when the newest pod started, in Unix seconds by the clock that dates its conditions.
	Started int64
	// Trouble is Kubernetes' reason why it has no working pod, and RollRefusal the API server's for not rolling it.
	Trouble     string
	RollRefusal snapshot.Refusal
}

// Holder returns who holds the Lease, or "".
func (w *Workload) Holder() string { return snapshot.Holder(w.Lease) }

// Fenced reports whether we hold the Lease.
func (w *Workload) Fenced() bool { return w.Holder() == snapshot.FenceHolder }

// Led reports whether a process holds the Lease.
func (w *Workload) Led() bool { return w.Holder() != "" && !w.Fenced() }

// Annotated reports whether there is a Deployment with an annotation.
func (w *Workload) Annotated(annotation string) bool {
	return w.Deployment != nil && metav1.HasAnnotation(w.Deployment.ObjectMeta, annotation)
}

// Ours reports whether the objects with its key are ours to move.
func (w *Workload) Ours() bool { return w.Ownership != NotOurs }

// Managed reports whether there is a Deployment that is ours, or is to be.
func (w *Workload) Managed() bool {
	return w.Deployment != nil && w.Ownership >= Adopting && w.Deployment.DeletionTimestamp == nil
}

// OnTrial reports whether it was rolled, and its new pod has yet to prove itself.
func (w *Workload) OnTrial() bool { return w.Annotated(TrialAnnotation) }

// Replacing reports whether the pod that we last rolled away may still hold the Lease.
func (w *Workload) Replacing() bool {
	if !w.OnTrial() {
		return false
	}
	return w.Holder() == w.Deployment.Annotations[TrialAnnotation] || w.Leaseless || w.Deployment.Status.UpdatedReplicas == 0
}

// SwitchedOff reports whether a person paused the Deployment or scaled it to zero.
func (w *Workload) SwitchedOff() bool {
	return w.Deployment != nil && (w.Deployment.Spec.Paused || ScaledToZero(w.Deployment) && !w.Annotated(ParkedAnnotation))
}

// Stopped reports whether we scaled it to zero.
func (w *Workload) Stopped() bool { return w.Annotated(ParkedAnnotation) && ScaledToZero(w.Deployment) }

// Drained reports whether a person has drained this one shard.
func (w *Workload) Drained() bool { return w.Annotated(DrainedAnnotation) && w.Ours() }

// ScaledToZero reports whether a Deployment is to have no pod.
func ScaledToZero(d *appsv1.Deployment) bool { return d.Spec.Replicas != nil && *d.Spec.Replicas == 0 }

// RollTask names the roll of a shard among the refusals.
func RollTask(key string) string { return "roll " + key }
