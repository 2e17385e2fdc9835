package helm

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
	"time"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"github.com/fluxcd/pkg/apis/meta"
	apimeta "k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"flux-sharder/internal/kinds"
	"flux-sharder/internal/object"
)

// phase is what the Reconciling condition says.
type phase uint8

const (
	absent       phase = iota
	preparing          // "Fulfilling prerequisites"
	running            // the marker that helm-controller sets before a Helm action
	retrying           // the reason ProgressingWithRetry
	unrecognised       // anything else
)

// status is a release's facts, and what only Helm's rules need to classify them.
type status struct {
	*object.Object
	phase         phase
	actionTimeout time.Duration
	// lastTransition is the time of the latest condition.
	lastTransition                               int64
	hasConditions, hasFinalizer, uninstallFailed bool
	// readyIsOld means that a reconcile has begun on a later generation than Ready speaks of.
	readyIsOld bool
	// attempted means that a reconcile has got as far as choosing an action, at any time.
	attempted bool
	// forced means that a request to force an action, or to reset the failures, is open.
	forced bool
}

func (r *Release) read() *status {
	conditions := r.Status.Conditions
	s := &status{
		Object:        r.Metadata.Object(Controller),
		hasConditions: len(conditions) > 0,
		hasFinalizer:  slices.Contains(r.Metadata.Finalizers, helmv2.HelmReleaseFinalizer),
		attempted:     r.Status.LastAttemptedGeneration != 0,
	}
	s.Suspended = r.Spec.Suspend
	s.Observed = r.Status.ObservedGeneration == s.Generation
	r.readTarget(s)
	// status.observedGeneration alone lags for as long as a dependency is missing.
	seen := r.Status.ObservedGeneration
	for _, c := range conditions {
		seen = max(seen, c.ObservedGeneration)
		s.lastTransition = max(s.lastTransition, c.LastTransitionTime.Unix(), 1)
		if c.Status == metav1.ConditionFalse && (c.Reason == helmv2.UninstallFailedReason || c.Reason == "ConfigFactoryErr") {
			s.uninstallFailed = true
		}
	}
	asks := r.Metadata.Annotations
	requested := !s.Suspended && asks.RequestedAt != "" && asks.RequestedAt != r.Status.LastHandledReconcileAt
	s.HasWork = !s.Suspended && seen < s.Generation || requested
	s.forced = requested && (asks.ForceAt == asks.RequestedAt || asks.ResetAt == asks.RequestedAt)
	s.readConditions(conditions)
	return s
}

var failedDownload = kinds.NewDownloadFailure(
	"Could not load chart: GET ",
	"Could not load chart: failed to download chart from '",
)

var marker = regexp.MustCompile(`^Running '([^']{0,40})'(?: action with timeout of (\S+))?`)

func (s *status) readConditions(conditions []metav1.Condition) {
	var readyFor int64
	if c := apimeta.FindStatusCondition(conditions, meta.ReadyCondition); c != nil {
		readyFor = c.ObservedGeneration
		s.Ready = metav1.ConditionStatus(object.Shared(string(c.Status)))
		s.ReadyReason = object.Shared(c.Reason)
		if c.Status == metav1.ConditionFalse && c.Reason == helmv2.ArtifactFailedReason {
			s.FetchFailure = failedDownload.Address(c.Message)
		}
	}
	c := apimeta.FindStatusCondition(conditions, meta.ReconcilingCondition)
	if c == nil || c.Status != metav1.ConditionTrue {
		return
	}
	s.Reconciling = c.LastTransitionTime.Unix()
	s.readyIsOld = readyFor != 0 && c.ObservedGeneration > readyFor
	// A retry's message is copied from Ready, so the reason is judged first.
	action := marker.FindStringSubmatch(c.Message)
	switch {
	case c.Reason == meta.ProgressingWithRetryReason:
		s.phase = retrying
	case action != nil:
		s.phase = running
		s.Action = strings.Clone(action[1])
		s.actionTimeout = timeout(action[2])
	case c.Message == "Fulfilling prerequisites":
		s.phase = preparing
	default:
		s.phase = unrecognised
	}
}

// timeout reads a timeout, with helm-controller's default for none.
func timeout(text string) time.Duration { return kinds.Duration(cmp.Or(text, "5m")) }
