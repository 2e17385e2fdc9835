// Package handover decides whether a release may change controllers now, and is
// the only writer of the key label.
//
// Before each Helm action helm-controller marks the release as running, under an
// optimistic lock and through a cache that holds only its own key. A label write
// that carries the resourceVersion which showed no running action therefore
// either loses to that marker or makes the marker's write fail.
package handover

import (
	"fmt"
	"time"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"flux-sharder/internal/release"
)

// State names what a release is doing, as far as a move is concerned.
type State string

// States in which a release may move.
const (
	Unattended State = "Unattended" // no controller can be running it
	New        State = "New"        // no conditions yet
	Starting   State = "Starting"   // its first reconcile, before any action
	Suspended  State = "Suspended"
	Failed     State = "Failed"  // an action failed and its controller is backing off
	Waiting    State = "Waiting" // for a dependency, its source, its values or access
	Stale      State = "Stale"   // marked as busy for longer than that can last
	Idle       State = "Idle"
)

// States in which a release must stay.
const (
	Running      State = "Running"
	Uninstalling State = "Uninstalling"
	Retargeting  State = "Retargeting"
	Reconciling  State = "Reconciling"
	Settling     State = "Settling"
	JustMoved    State = "JustMoved"
	Fencing      State = "Fencing"
)

// Verdict is the result of judging one version of a release.
type Verdict struct {
	State State
	// Until is when the verdict changes even if the release does not, or zero.
	Until time.Time
}

// Busy reports whether the release holds one of its controller's workers.
func (v Verdict) Busy() bool {
	return v.State == Running || v.State == Uninstalling || v.State == Retargeting || v.State == Reconciling
}

// Active reports whether the release is busy or about to be.
func (v Verdict) Active() bool { return v.Busy() || v.State == Starting }

// Movable reports whether the key may be changed.
func (v Verdict) Movable() bool {
	return !v.Busy() && v.State != Settling && v.State != JustMoved && v.State != Fencing
}

// WaitsFor completes the sentence "it waits for …", or is "" for a movable release.
func (v Verdict) WaitsFor(r *release.Release) string {
	switch v.State {
	case Running:
		return fmt.Sprintf("the running %q action to finish", r.Action)
	case Uninstalling:
		return "its uninstall to finish"
	case Retargeting:
		return "the uninstall that follows a change of its name, namespace or chart"
	case Reconciling:
		return "the reconcile that is under way to finish"
	case Settling:
		return "its status to settle"
	case Fencing:
		return "its dead shard to be fenced"
	case JustMoved:
		return "its last move to settle"
	default:
		return ""
	}
}

// Classify judges a release that a controller may be running. The first rule
// that fits decides.
func Classify(r *release.Release, now time.Time) Verdict {
	switch {
	case r.Terminating():
		return terminating(r, now)
	case !r.HasConditions:
		return Verdict{State: New}
	case r.Suspended && r.Observed:
		return Verdict{State: Suspended}
	case r.Phase == release.Running:
		return marked(r, now)
	case retargeting(r):
		return busyUntil(Retargeting, unmarkedLimit(r), now)
	case r.Phase == release.Preparing:
		return preparing(r, now)
	case r.Phase == release.Unrecognised && !r.Stalled:
		return Verdict{State: Reconciling}
	default:
		return Verdict{State: Idle}
	}
}

// terminating judges a deleted release, whose uninstall sets no marker.
func terminating(r *release.Release, now time.Time) Verdict {
	switch {
	case !r.HasFinalizer:
		// helm-controller is done with it, and another finalizer keeps it.
		return Verdict{State: Idle}
	case r.UninstallFailed != 0 && (r.Phase != release.Running || r.PhaseSince < r.UninstallFailed || !marked(r, now).Busy()):
		return busyUntil(Uninstalling, afterUninstall(r, time.Unix(max(r.Deleted, r.UninstallFailed), 0)), now)
	default:
		return Verdict{State: Uninstalling}
	}
}

func marked(r *release.Release, now time.Time) Verdict {
	if r.Action != "install" && r.Action != "upgrade" {
		// These leave Ready alone, so nothing but time tells a failed one from a running one.
		return busyUntil(Running, markerLimit(r), now)
	}
	// Install and upgrade set Ready=Unknown together with the marker. A chart that
	// fails to render leaves the marker in place, beside Ready=False.
	if r.Ready == metav1.ConditionFalse {
		return Verdict{State: Failed}
	}
	return Verdict{State: Running}
}

// retargeting reports whether an uninstall without a marker is running or next.
func retargeting(r *release.Release) bool {
	if r.Ready != metav1.ConditionFalse {
		return r.Retargeted || r.ChartRenamed
	}
	if lacksPrerequisite(r) {
		// A changed chart is fetched anew, and the status goes on saying that its
		// source is not ready for as long as the uninstall runs.
		return (r.Retargeted || r.ChartRenamed) && r.ReadyReason == sourceNotReady
	}
	// A failure from before the change says nothing about the uninstall to come.
	return (r.HasWork || r.ReadyIsOld) && (r.Retargeted || r.ChartRenamed)
}

func preparing(r *release.Release, now time.Time) Verdict {
	switch {
	case lacksPrerequisite(r):
		return Verdict{State: Waiting}
	case !r.HasHistory:
		return Verdict{State: Starting}
	case r.Ready == metav1.ConditionFalse:
		// A reconcile can still write the history, without a lock. A failing
		// uninstall looks the same for as long as it fails, hence the limit.
		return busyUntil(Reconciling, unmarkedLimit(r), now)
	default:
		return Verdict{State: Reconciling}
	}
}

const sourceNotReady = "SourceNotReady"

// lacksPrerequisite reports whether the last reconcile ended before it could choose an action.
// helm-controller clears such a failure in memory only, so one from an older
// generation can stand over an uninstall that is running.
func lacksPrerequisite(r *release.Release) bool {
	if r.Ready != metav1.ConditionFalse || r.ReadyIsOld && r.HasHistory {
		return false
	}
	switch r.ReadyReason {
	case helmv2.DependencyNotReadyReason, sourceNotReady, helmv2.ArtifactFailedReason, "ValuesError", "AccessDenied",
		"RESTClientError", "ResourceManagerError", "ChartMutateError", "FactoryError", "StateError":
		return true
	default:
		return false
	}
}

// markerLimit is well past the marker's timeout, which Helm applies to each hook anew.
func markerLimit(r *release.Release) time.Time {
	return time.Unix(r.PhaseSince, 0).Add(2*r.ActionTimeout + 2*time.Minute)
}

// unmarkedLimit is when an uninstall that began with the last change that we saw
// has timed out. While the controller has yet to see that change there is no limit.
func unmarkedLimit(r *release.Release) time.Time {
	if r.Ready != metav1.ConditionFalse || r.HasWork {
		return time.Time{}
	}
	return afterUninstall(r, r.Changed)
}

func afterUninstall(r *release.Release, start time.Time) time.Time {
	return start.Add(r.UninstallTimeout + time.Minute)
}

func busyUntil(state State, limit, now time.Time) Verdict {
	if !limit.IsZero() && !now.Before(limit) {
		return Verdict{State: Stale}
	}
	return Verdict{State: state, Until: limit}
}
