package kustomize

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/fluxcd/pkg/apis/meta"
	apimeta "k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"flux-sharder/internal/kinds"
	"flux-sharder/internal/object"
)

const finalizer = "finalizers.fluxcd.io"

// healthCheck is the only action that the timeout of a Kustomization ends.
const healthCheck = "health check"

// failedDownload recognises the message of a failed download, in the wording of earlier versions too.
var failedDownload = kinds.NewDownloadFailure(
	"failed to download archive: GET ",
	"failed to download archive, error: GET ",
	"failed to download archive from ",
)

type step struct{ message, state, action string }

// steps name what a reconcile does after the start of its message. Until it has its artifact it has begun no action.
var steps = []step{
	{message: "Fetching", state: "Fetching"},
	{message: "Building", state: "Building", action: "build"},
	{message: "Running health checks", state: "Checking", action: healthCheck},
	// "Detecting drift" comes just before the apply, and whatever is not known is taken for it.
	{message: "", state: "Applying", action: "apply"},
}

// classify says what a Kustomization is doing. The first rule that fits decides.
//
// kustomize-controller sets Reconciling, with the reason Progressing, before each step of a reconcile. It does so under
// an optimistic lock and through a cache that holds only its own key. The first of those writes changes any other
// status, and nothing is applied before it. The inventory and lastAppliedRevision follow the conditions, with no lock.
func (k *Kustomization) classify(o *object.Object) {
	ready := cmp.Or(apimeta.FindStatusCondition(k.Status.Conditions, meta.ReadyCondition), &metav1.Condition{})
	progress := cmp.Or(apimeta.FindStatusCondition(k.Status.Conditions, meta.ReconcilingCondition), &metav1.Condition{})
	o.Ready = metav1.ConditionStatus(object.Shared(string(ready.Status)))
	o.ReadyReason = object.Shared(ready.Reason)
	if progress.Status == metav1.ConditionTrue {
		o.Reconciling = progress.LastTransitionTime.Unix()
	}
	switch {
	case o.Reconciling != 0 && progress.Reason != meta.ProgressingWithRetryReason:
		// A retry keeps the message of the step that failed, so the reason is judged first.
		s := steps[slices.IndexFunc(steps, func(s step) bool { return strings.HasPrefix(progress.Message, s.message) })]
		k.runs(o, s.state, s.action, o.Reconciling)
		if ready.Status == metav1.ConditionUnknown {
			o.FirstStep = ready.LastTransitionTime.Unix()
		}
	case k.unrecorded(ready):
		k.runs(o, "Recording", "apply", ready.LastTransitionTime.Unix())
	case o.Terminating() && slices.Contains(k.Metadata.Finalizers, finalizer):
		// The prune sets no marker.
		o.Activity = object.Working
		o.State = "Pruning"
		o.WaitsFor = "its prune to finish"
	case len(k.Status.Conditions) == 0:
		o.Activity = object.AtRest
		o.State = "New"
	default:
		k.rests(o, ready)
	}
}

// runs marks a step that began at a time. An apply has no time limit, so that long after the timeout it is only unclear.
func (k *Kustomization) runs(o *object.Object, state, action string, began int64) {
	o.Activity = object.Busy
	o.State = state
	o.Action = action
	o.WaitsFor = "its reconcile to finish"
	o.Reconciling = began
	o.ActionExpires = began + int64((2*k.timeout()+2*time.Minute)/time.Second)
	o.FailsUnseen = true
	if action == healthCheck {
		o.TimesOut = began + int64(k.timeout()/time.Second)
	}
}

// unrecorded reports whether the conditions tell of an apply that the rest of the status does not know yet.
func (k *Kustomization) unrecorded(ready *metav1.Condition) bool {
	revision, applied := strings.CutPrefix(ready.Message, "Applied revision: ")
	if !applied || ready.Status != metav1.ConditionTrue {
		return false
	}
	return revision != k.Status.LastAppliedRevision || ready.ObservedGeneration > k.Status.ObservedGeneration
}

func (k *Kustomization) rests(o *object.Object, ready *metav1.Condition) {
	o.Activity = object.AtRest
	o.Concluded = max(ready.LastTransitionTime.Unix(), 1)
	switch {
	case o.Suspended:
		o.State = "Suspended"
	case ready.Status != metav1.ConditionFalse:
		o.State = "Idle"
	case ready.Reason == meta.DependencyNotReadyReason:
		o.State = "Waiting"
	case ready.Reason == meta.ArtifactFailedReason:
		o.State = "Waiting"
		o.FetchFailure = failedDownload.Address(ready.Message)
		o.Retry = kinds.Duration(cmp.Or(k.Spec.RetryInterval, k.Spec.Interval))
	default:
		o.State = "Failed"
	}
}

// timeout is the time limit that kustomize-controller gives each step.
func (k *Kustomization) timeout() time.Duration {
	const least = 30 * time.Second
	if k.Spec.Timeout != "" {
		return max(kinds.Duration(k.Spec.Timeout), least)
	}
	return max(kinds.Duration(k.Spec.Interval)-least, least)
}
