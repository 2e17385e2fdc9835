package helm

import (
	"time"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"flux-sharder/internal/object"
)

// classify says what a release is doing. The first rule that fits decides.
//
// Before each Helm action helm-controller marks the release as running, under an
// optimistic lock and through a cache that holds only its own key. A label write
// that carries the resourceVersion which showed no running action therefore
// either loses to that marker or makes the marker's write fail.
func (s *status) classify() {
	// Install and upgrade set Ready=Unknown together with the marker. A chart that
	// fails to render leaves the marker in place, beside Ready=False.
	if s.phase == running && (!s.actionSetsReady() || s.Ready != metav1.ConditionFalse) {
		// Helm applies the timeout to each hook anew.
		s.ActionExpires = s.Reconciling + int64((2*s.actionTimeout+2*time.Minute)/time.Second)
	}
	switch {
	case s.Terminating():
		s.classifyDeleted()
	case !s.hasConditions:
		s.is(object.AtRest, "New", "")
	case s.Suspended && s.Observed:
		s.is(object.AtRest, "Suspended", "")
	case s.phase == running:
		s.classifyMarked()
	case s.retargeting():
		s.is(object.Busy, "Retargeting", "the uninstall that follows a change of its name, namespace or chart")
		s.limitUnmarked()
	case s.phase == preparing || s.phase == unrecognised && !s.stalled:
		s.classifyReconciling()
	default:
		s.rests("Idle")
	}
}

func (s *status) is(activity object.Activity, state, waitsFor string) {
	s.Activity, s.State, s.WaitsFor = activity, state, waitsFor
}

// rests allows for the history, which helm-controller writes after the conditions and without a lock.
func (s *status) rests(state string) {
	s.is(object.AtRest, state, "")
	if s.Settle = time.Second; s.phase == absent && !s.Observed && !s.HasWork && !s.Suspended {
		// The conditions know this generation, and the rest of the status plainly does not.
		s.Settle = 15 * time.Second
	}
}

func (s *status) actionSetsReady() bool { return s.Action == "install" || s.Action == "upgrade" }

// classifyDeleted judges a deleted release, whose uninstall sets no marker.
func (s *status) classifyDeleted() {
	if !s.hasFinalizer {
		// helm-controller is done with it, and another finalizer keeps it.
		s.rests("Idle")
		return
	}
	s.is(object.Busy, "Uninstalling", "its uninstall to finish")
	retried := max(s.Deleted, s.uninstallFailed) + int64((s.uninstallTimeout+time.Minute)/time.Second)
	switch {
	case s.uninstallFailed == 0:
	case s.ActionExpires == 0 || s.Reconciling < s.uninstallFailed:
		s.Expires = retried
	case !s.actionSetsReady():
		s.Expires = max(retried, s.ActionExpires)
	}
}

func (s *status) classifyMarked() {
	if s.ActionExpires == 0 {
		s.rests("Failed")
		return
	}
	if s.is(object.Busy, "Running", object.WaitFor(s.Action)); !s.actionSetsReady() {
		// Nothing but time tells a failed one of these from a running one.
		s.Expires = s.ActionExpires
	}
}

// retargeting reports whether an uninstall without a marker is running or next.
func (s *status) retargeting() bool {
	if !s.retargeted || s.Ready != metav1.ConditionFalse {
		return s.retargeted
	}
	if s.lacksPrerequisite() {
		// A changed chart is fetched anew, and the status goes on saying that its
		// source is not ready for as long as the uninstall runs.
		return s.ReadyReason == sourceNotReady
	}
	// A failure from before the change says nothing about the uninstall to come.
	return s.HasWork || s.readyIsOld
}

func (s *status) classifyReconciling() {
	switch {
	case s.phase == preparing && s.lacksPrerequisite():
		s.is(object.AtRest, "Waiting", "")
	case s.phase == preparing && !s.HasHistory:
		s.is(object.Starting, "Starting", "")
	default:
		// A reconcile can still write the history, without a lock. A failing
		// uninstall looks the same for as long as it fails, hence the limit.
		if s.is(object.Preparing, "Reconciling", "the reconcile that is under way to finish"); s.phase == preparing {
			s.limitUnmarked()
		}
	}
}

const sourceNotReady = "SourceNotReady"

// lacksPrerequisite reports whether the last reconcile ended before it could choose an action.
// helm-controller clears such a failure in memory only, so one from an older
// generation can stand over an uninstall that is running.
func (s *status) lacksPrerequisite() bool {
	switch s.ReadyReason {
	case helmv2.DependencyNotReadyReason, sourceNotReady, helmv2.ArtifactFailedReason, "ValuesError", "AccessDenied",
		"RESTClientError", "ResourceManagerError", "ChartMutateError", "FactoryError", "StateError":
		return s.Ready == metav1.ConditionFalse && (!s.readyIsOld || !s.HasHistory)
	default:
		return false
	}
}

// limitUnmarked ends a wait once an uninstall that began with the last change has
// timed out. While the controller has yet to see that change there is no limit.
func (s *status) limitUnmarked() {
	if s.Ready == metav1.ConditionFalse && !s.HasWork {
		s.ExpiresAfter = s.uninstallTimeout + time.Minute
	}
}
