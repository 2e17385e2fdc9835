package simulation

import (
	"slices"
	"time"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"github.com/fluxcd/pkg/apis/meta"
	apimeta "k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"flux-sharder/internal/kinds/helm"
)

// status is what helm-controller writes into a release, for the generation that it read and by its own clock.
type status struct {
	*helm.Release
	generation int64
	now        time.Time
}

// set follows Flux's rule that any change of a condition is a transition.
func (s status) set(kind string, value metav1.ConditionStatus, reason, message string) {
	next := metav1.Condition{Type: kind, Status: value, Reason: reason, Message: message, ObservedGeneration: s.generation}
	if old := apimeta.FindStatusCondition(s.Status.Conditions, kind); old != nil {
		if next.LastTransitionTime = old.LastTransitionTime; next == *old {
			return
		}
	}
	next.LastTransitionTime = metav1.NewTime(s.now)
	s.unset(kind)
	s.Status.Conditions = append(s.Status.Conditions, next)
}

// unset copies the conditions, which earlier versions share.
func (s status) unset(kind string) {
	s.Status.Conditions = slices.DeleteFunc(slices.Clone(s.Status.Conditions), func(c metav1.Condition) bool { return c.Type == kind })
}

func (s status) preparing() {
	s.Metadata.Finalizers = []string{helmv2.HelmReleaseFinalizer}
	s.set(meta.ReconcilingCondition, metav1.ConditionTrue, meta.ProgressingReason, "Fulfilling prerequisites")
}

func (s status) cannotFetch() {
	s.set(meta.ReadyCondition, metav1.ConditionFalse, helmv2.ArtifactFailedReason,
		"Could not load chart: GET http://source-controller/chart.tgz giving up after 10 attempt(s)")
}

// running sets the marker that precedes an install or upgrade.
func (s status) running() {
	s.mark()
	s.set(meta.ReadyCondition, metav1.ConditionUnknown, meta.ProgressingReason, "Running an action")
}

func (s status) mark() {
	action := "upgrade"
	if len(s.Status.History) == 0 {
		action = "install"
	}
	s.Status.LastAttemptedGeneration, s.Status.StorageNamespace = s.generation, s.Metadata.Namespace
	s.set(meta.ReconcilingCondition, metav1.ConditionTrue, meta.ProgressingReason, "Running '"+action+"' action with timeout of 5m0s")
}

func (s status) succeeded() {
	s.unset(meta.ReconcilingCondition)
	s.set(meta.ReadyCondition, metav1.ConditionTrue, helmv2.UpgradeSucceededReason, "Helm upgrade succeeded")
	s.Status.ObservedGeneration = s.generation
	s.Status.History = []helm.Revision{{Name: s.Metadata.Name, Namespace: s.Metadata.Namespace, Version: int(s.generation), ChartName: s.Spec.Chart.Spec.Chart}}
}

// failed is a chart that does not render, which leaves the marker in place and adds nothing to the history.
func (s status) failed() {
	s.mark()
	s.set(meta.ReadyCondition, metav1.ConditionFalse, helmv2.UpgradeFailedReason, "Helm upgrade failed")
	s.Status.ObservedGeneration = s.generation
}
