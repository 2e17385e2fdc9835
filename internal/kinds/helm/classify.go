package helm

import (
	"time"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"flux-sharder/internal/object"
)

// classify says what a release is doing. The first rule that fits decides.
//
// helm-controller begins a reconcile by setting Reconciling to "Fulfilling prerequisites", and marks
// each Helm action before it runs. Both writes are made under an optimistic lock, through a cache that
// holds only its own key, and only if they change something. A release is at rest if the next reconcile
// must begin with such a write. One that says so already can be reconciled unseen, and that reconcile can
// uninstall it or clear its history with no lock. So can a deletion, which makes neither write.
func (s *status) classify() {
	// Install and upgrade set Ready=Unknown together with the marker. The other actions leave Ready alone.
	setsReady := s.Action == "install" || s.Action == "upgrade"
	if s.phase == running && (!setsReady || s.Ready != metav1.ConditionFalse) {
		s.ActionExpires = s.Reconciling + int64((2*s.actionTimeout+2*time.Minute)/time.Second)
		s.FailsUnseen = !setsReady
		s.TimesOut = s.Reconciling + int64(s.actionTimeout/time.Second)
	}
	switch {
	case s.Terminating():
		s.classifyDeleted()
	case !s.hasConditions:
		s.is(object.AtRest, "New", "")
	case s.Suspended && s.Observed:
		s.is(object.AtRest, "Suspended", "")
	case s.ActionExpires != 0:
		s.is(object.Busy, "Running", object.WaitFor(s.Action))
	case s.phase == preparing || s.phase == unrecognised:
		s.classifyReconciling()
	case s.forced:
		// A reconcile that loses the lock still records the request as handled, and no other would then force it.
		s.is(object.Waiting, "Waiting", "")
	case s.phase == running:
		// A marker beside Ready=False can mean three things. The chart failed to render, and nothing runs. Or the
		// reconcile goes on to remedy a failure. Or an action began before the controller's cache had the last failure.
		s.is(object.Waiting, "Failed", "")
	default:
		s.rests()
	}
}

func (s *status) is(activity object.Activity, state, waitsFor string) {
	s.Activity = activity
	s.State = state
	s.WaitsFor = waitsFor
}

// rests marks the release as at rest.
// It allows for the history, which helm-controller writes after the conditions and without a lock.
func (s *status) rests() {
	s.is(object.AtRest, "Idle", "")
	s.Concluded = s.lastTransition
}

func (s *status) classifyDeleted() {
	switch {
	case !s.hasFinalizer && (!s.HasHistory || s.Suspended):
		// helm-controller is done with it, and another finalizer keeps it. It uninstalls without its own, too.
		s.rests()
	case s.ActionExpires != 0:
		s.is(object.Busy, "Uninstalling", object.WaitFor(s.Action))
	case s.uninstallFailed:
		s.is(object.Waiting, "Uninstalling", "")
	default:
		s.is(object.Working, "Uninstalling", "its uninstall to finish")
	}
}

func (s *status) classifyReconciling() {
	// A changed name, namespace or chart is uninstalled in this state, with no marker.
	// A release that has never had a history has nothing to uninstall or to lose. One whose
	// history was cleared has, for as long as its controller's cache may still show that history.
	harmless := s.phase == preparing && !s.HasHistory && !s.attempted && !s.forced
	switch waiting := s.phase == preparing && s.lacksPrerequisite(); {
	case harmless && waiting:
		s.is(object.AtRest, "Waiting", "")
	case harmless:
		s.is(object.Starting, "Starting", "")
	case waiting && !s.forced, s.ReadyReason == helmv2.UninstallFailedReason && !s.readyIsOld:
		s.is(object.Waiting, "Waiting", "")
	default:
		s.is(object.Working, "Reconciling", "the reconcile that is under way to finish")
	}
}

// lacksPrerequisite reports whether the last reconcile of this generation ended before it could choose an action.
func (s *status) lacksPrerequisite() bool {
	switch s.ReadyReason {
	case helmv2.DependencyNotReadyReason, "SourceNotReady", helmv2.ArtifactFailedReason, "ValuesError", "AccessDenied",
		"RESTClientError", "ResourceManagerError", "ChartMutateError", "FactoryError", "StateError":
		return s.Ready == metav1.ConditionFalse && (!s.readyIsOld || !s.HasHistory)
	default:
		return false
	}
}
