package helm_test

import (
	"encoding/json"
	"fmt"
	"testing"
	"time"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	apimeta "k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"flux-sharder/internal/kinds/helm"
	"flux-sharder/internal/object"
)

// t0 is when every condition was written and every release was seen.
var t0 = time.Date(2020, 1, 1, 12, 0, 0, 0, time.UTC)

// An edit is one thing that helm-controller or a person does to a HelmRelease.
type edit func(*helmv2.HelmRelease)

// build edits a new HelmRelease on shard0, and reads it as the watch does.
func build(t *testing.T, edits ...edit) *object.Object {
	t.Helper()
	hr := &helmv2.HelmRelease{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: "team", Name: "app", UID: "u1", ResourceVersion: "1", Generation: 1,
			Labels: map[string]string{object.KeyLabel: "shard0"}, Finalizers: []string{helmv2.HelmReleaseFinalizer},
		},
		Spec:   helmv2.HelmReleaseSpec{Chart: &helmv2.HelmChartTemplate{Spec: helmv2.HelmChartTemplateSpec{Chart: "web"}}},
		Status: helmv2.HelmReleaseStatus{ObservedGeneration: -1},
	}
	all(edits...)(hr)
	text, err := json.Marshal(hr)
	if err != nil {
		t.Fatal(err)
	}
	var release helm.Release
	if err := json.Unmarshal(text, &release); err != nil {
		t.Fatal(err)
	}
	r := release.Object()
	r.Seen = object.Seen{Changed: object.At(t0), Reported: object.At(t0)}
	return r
}

func all(edits ...edit) edit {
	return func(hr *helmv2.HelmRelease) {
		for _, e := range edits {
			e(hr)
		}
	}
}

func condition(kind string, status metav1.ConditionStatus, reason, message string) edit {
	return func(hr *helmv2.HelmRelease) {
		without(kind)(hr)
		hr.Status.Conditions = append(hr.Status.Conditions, metav1.Condition{
			Type: kind, Status: status, Reason: reason, Message: message,
			ObservedGeneration: hr.Generation, LastTransitionTime: metav1.NewTime(t0),
		})
	}
}

func without(kind string) edit {
	return func(hr *helmv2.HelmRelease) { apimeta.RemoveStatusCondition(&hr.Status.Conditions, kind) }
}

// dated moves the last transition of a condition to t0 plus offset.
func dated(kind string, offset time.Duration) edit {
	return func(hr *helmv2.HelmRelease) {
		apimeta.FindStatusCondition(hr.Status.Conditions, kind).LastTransitionTime = metav1.NewTime(t0.Add(offset))
	}
}

func notReady(reason string) edit { return condition("Ready", metav1.ConditionFalse, reason, "") }

func reconciling(message string) edit {
	return condition("Reconciling", metav1.ConditionTrue, "Progressing", message)
}

func marker(action string) edit {
	return reconciling(fmt.Sprintf("Running '%s' action with timeout of 5m0s", action))
}

func key(value string) edit {
	return func(hr *helmv2.HelmRelease) {
		if hr.Labels[object.KeyLabel] = value; value == "" {
			delete(hr.Labels, object.KeyLabel)
		}
	}
}

func spec(change func(*helmv2.HelmReleaseSpec)) edit {
	return func(hr *helmv2.HelmRelease) {
		change(&hr.Spec)
		hr.Generation++
	}
}

func observed(hr *helmv2.HelmRelease) { hr.Status.ObservedGeneration = hr.Generation }

func deleted(hr *helmv2.HelmRelease) {
	hr.DeletionTimestamp = &metav1.Time{Time: t0}
	hr.Generation++
}

func othersFinalizer(hr *helmv2.HelmRelease) { hr.Finalizers = []string{"other"} }

// asked gives each of Flux's annotations the same token, and handled says that it was seen.
func asked(annotations ...string) edit {
	return func(hr *helmv2.HelmRelease) {
		for _, name := range annotations {
			metav1.SetMetaDataAnnotation(&hr.ObjectMeta, "reconcile.fluxcd.io/"+name, "now")
		}
	}
}

func handled(hr *helmv2.HelmRelease) { hr.Status.LastHandledReconcileAt = "now" }

func history(hr *helmv2.HelmRelease) {
	hr.Status.StorageNamespace, hr.Status.LastAttemptedGeneration = hr.Namespace, hr.Generation
	hr.Status.History = helmv2.Snapshots{{Name: hr.Name, Namespace: hr.Namespace, Version: 1, ChartName: "web", Status: "deployed"}}
}

var (
	succeeded   = all(without("Reconciling"), condition("Ready", metav1.ConditionTrue, "InstallSucceeded", ""))
	installed   = all(succeeded, history, observed)
	preparing   = reconciling("Fulfilling prerequisites")
	progressing = condition("Ready", metav1.ConditionUnknown, "Progressing", "")
	installing  = all(marker("install"), progressing)
	upgrading   = all(installed, edited, marker("upgrade"), progressing)
	retrying    = condition("Reconciling", metav1.ConditionTrue, "ProgressingWithRetry", "retrying after 5m0s")
	stalled     = all(notReady("UpgradeFailed"), condition("Stalled", metav1.ConditionTrue, "RetriesExceeded", ""), observed)

	edited       = spec(func(s *helmv2.HelmReleaseSpec) { s.Chart.Spec.Version = "2.0.0" })
	suspended    = spec(func(s *helmv2.HelmReleaseSpec) { s.Suspend = true })
	renamed      = spec(func(s *helmv2.HelmReleaseSpec) { s.ReleaseName = "other" })
	newTarget    = spec(func(s *helmv2.HelmReleaseSpec) { s.TargetNamespace = "other" })
	newStorage   = spec(func(s *helmv2.HelmReleaseSpec) { s.StorageNamespace = "other" })
	chartRenamed = spec(func(s *helmv2.HelmReleaseSpec) { s.Chart.Spec.Chart = "api" })
)
