package release

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"path"
	"regexp"
	"slices"
	"strings"
	"time"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"github.com/fluxcd/pkg/apis/meta"
	apimeta "k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"flux-sharder/internal/shard"
)

// HelmManager is the field manager of objects that a chart made.
const HelmManager = "helm-controller"

// Wire is the part of a HelmRelease's JSON that a Release is made from. Decoding
// into it skips the values, the inventory and most of the managed fields.
type Wire struct {
	Metadata wireMetadata `json:"metadata"`
	Spec     wireSpec     `json:"spec"`
	Status   wireStatus   `json:"status"`
}

type wireMetadata struct {
	Name              string            `json:"name"`
	Namespace         string            `json:"namespace"`
	UID               types.UID         `json:"uid"`
	ResourceVersion   string            `json:"resourceVersion"`
	Generation        int64             `json:"generation"`
	DeletionTimestamp *metav1.Time      `json:"deletionTimestamp"`
	Labels            map[string]string `json:"labels"`
	Finalizers        []string          `json:"finalizers"`
	Annotations       struct {
		RequestedAt string `json:"reconcile.fluxcd.io/requestedAt"`
	} `json:"annotations"`
	ManagedFields []struct {
		Manager   string                            `json:"manager"`
		Operation metav1.ManagedFieldsOperationType `json:"operation"`
		Time      metav1.Time                       `json:"time"`
		Fields    struct {
			Metadata struct {
				Labels struct {
					Key *struct{} `json:"f:sharding.fluxcd.io/key"`
				} `json:"f:labels"`
			} `json:"f:metadata"`
		} `json:"fieldsV1"`
	} `json:"managedFields"`
}

// Durations are read as text: the CRD's pattern admits some that overflow, and
// one tenant's release must not make the whole list unreadable.
type wireSpec struct {
	Suspend          bool      `json:"suspend"`
	ReleaseName      string    `json:"releaseName"`
	TargetNamespace  string    `json:"targetNamespace"`
	StorageNamespace string    `json:"storageNamespace"`
	Timeout          string    `json:"timeout"`
	KubeConfig       *struct{} `json:"kubeConfig"`
	Chart            struct {
		Spec struct {
			Chart string `json:"chart"`
		} `json:"spec"`
	} `json:"chart"`
	ChartRef struct {
		Name string `json:"name"`
	} `json:"chartRef"`
	Uninstall struct {
		Timeout string `json:"timeout"`
	} `json:"uninstall"`
}

type wireStatus struct {
	ObservedGeneration      int64              `json:"observedGeneration"`
	LastAttemptedGeneration int64              `json:"lastAttemptedGeneration"`
	LastHandledReconcileAt  string             `json:"lastHandledReconcileAt"`
	StorageNamespace        string             `json:"storageNamespace"`
	Conditions              []metav1.Condition `json:"conditions"`
	History                 []wireSnapshot     `json:"history"`
}

type wireSnapshot struct {
	Name      string `json:"name"`
	Namespace string `json:"namespace"`
	Version   int    `json:"version"`
	ChartName string `json:"chartName"`
}

// Release reduces the object to its facts.
func (w *Wire) Release() *Release {
	m := &w.Metadata
	r := &Release{
		ID:              ID{Namespace: m.Namespace, Name: m.Name},
		UID:             m.UID,
		ResourceVersion: m.ResourceVersion,
		Labels:          NewLabels(m.Labels),
		Status: Status{
			Generation:       m.Generation,
			HasFinalizer:     slices.Contains(m.Finalizers, helmv2.HelmReleaseFinalizer),
			Suspended:        w.Spec.Suspend,
			Observed:         w.Status.ObservedGeneration == m.Generation,
			UninstallTimeout: timeout(cmp.Or(w.Spec.Uninstall.Timeout, w.Spec.Timeout)),
		},
	}
	if m.DeletionTimestamp != nil {
		r.Deleted = m.DeletionTimestamp.Unix()
	}
	w.readKey(r)
	w.readTarget(r)
	w.readConditions(r)
	return r
}

func (w *Wire) readKey(r *Release) {
	key, labelled := w.Metadata.Labels[shard.KeyLabel]
	if !labelled {
		return
	}
	r.Key = cmp.Or(key, EmptyKey)
	for _, entry := range w.Metadata.ManagedFields {
		switch {
		case entry.Fields.Metadata.Labels.Key == nil:
		case entry.Manager == shard.Manager:
			r.KeyWritten = entry.Time.Unix()
		case entry.Manager == HelmManager:
			r.DeclaredBy = cmp.Or(r.DeclaredBy, HelmManager)
		case entry.Operation == metav1.ManagedFieldsOperationApply:
			r.DeclaredBy = entry.Manager
		}
	}
}

// readTarget compares the spec with the history, as helm-controller does to
// decide that the installed release must be uninstalled first.
func (w *Wire) readTarget(r *Release) {
	hr := helmv2.HelmRelease{
		ObjectMeta: metav1.ObjectMeta{Name: r.Name, Namespace: r.Namespace},
		Spec: helmv2.HelmReleaseSpec{
			ReleaseName:      w.Spec.ReleaseName,
			TargetNamespace:  w.Spec.TargetNamespace,
			StorageNamespace: w.Spec.StorageNamespace,
		},
	}
	chart := w.Spec.ChartRef.Name
	if name := w.Spec.Chart.Spec.Chart; name != "" {
		chart = path.Base(name)
	}
	if len(w.Status.History) > 0 {
		last := slices.MaxFunc(w.Status.History, func(a, b wireSnapshot) int { return cmp.Compare(a.Version, b.Version) })
		r.HasHistory = true
		r.Retargeted = w.Status.StorageNamespace != "" && (hr.GetStorageNamespace() != w.Status.StorageNamespace ||
			hr.GetReleaseNamespace() != last.Namespace || shortName(hr.GetReleaseName()) != last.Name)
		// A directory in Git need not have its chart's name, so a difference
		// counts only while this generation has not got past the comparison.
		r.ChartRenamed = w.Spec.Chart.Spec.Chart != "" && chart != last.ChartName &&
			w.Status.LastAttemptedGeneration != r.Generation
		chart = last.ChartName
	}
	if w.Spec.KubeConfig == nil {
		r.Target = hr.GetReleaseNamespace()
		r.Sharder = chart == shard.Manager || r.Name == shard.Manager
	}
}

// shortName is the name under which helm-controller stores a release whose own
// is longer than Helm's 53 characters.
func shortName(name string) string {
	if len(name) <= 53 {
		return name
	}
	sum := sha256.Sum256([]byte(name))
	return name[:40] + "-" + hex.EncodeToString(sum[:6])
}

func (w *Wire) readConditions(r *Release) {
	conditions := w.Status.Conditions
	r.HasConditions = len(conditions) > 0
	r.Stalled = apimeta.IsStatusConditionTrue(conditions, meta.StalledCondition)
	var seen int64
	for _, c := range conditions {
		seen = max(seen, c.ObservedGeneration)
		if c.Status == metav1.ConditionFalse && (c.Reason == helmv2.UninstallFailedReason || c.Reason == "ConfigFactoryErr") {
			r.UninstallFailed = max(r.UninstallFailed, c.LastTransitionTime.Unix())
		}
	}
	requested := w.Metadata.Annotations.RequestedAt
	r.HasWork = !r.Suspended && (max(seen, w.Status.ObservedGeneration) < r.Generation ||
		requested != "" && requested != w.Status.LastHandledReconcileAt)

	var readyFor int64
	if c := apimeta.FindStatusCondition(conditions, meta.ReadyCondition); c != nil {
		readyFor = c.ObservedGeneration
		r.Ready, r.ReadyReason = c.Status, c.Reason
		if c.Status == metav1.ConditionFalse && c.Reason == helmv2.ArtifactFailedReason {
			r.FetchFailure = strings.Clone(artifactHost.FindString(c.Message))
		}
	}
	if c := apimeta.FindStatusCondition(conditions, meta.ReconcilingCondition); c != nil && c.Status == metav1.ConditionTrue {
		readPhase(r, c)
		r.ReadyIsOld = readyFor != 0 && c.ObservedGeneration > readyFor
	}
}

var (
	marker       = regexp.MustCompile(`^Running '([^']{0,40})'(?: action with timeout of (\S+))?`)
	artifactHost = regexp.MustCompile(`https?://[\w.:\[\]-]{1,260}`)
)

func readPhase(r *Release, c *metav1.Condition) {
	r.PhaseSince = c.LastTransitionTime.Unix()
	// A retry's message is copied from Ready, so the reason is judged first.
	if c.Reason == meta.ProgressingWithRetryReason {
		r.Phase = Retrying
	} else if m := marker.FindStringSubmatch(c.Message); m != nil {
		r.Phase, r.Action, r.ActionTimeout = Running, strings.Clone(m[1]), timeout(m[2])
	} else if c.Message == "Fulfilling prerequisites" {
		r.Phase = Preparing
	} else {
		r.Phase = Unrecognised
	}
}

// timeout reads a timeout, with helm-controller's default for none. The cap keeps
// arithmetic on it from overflowing.
func timeout(text string) time.Duration {
	const longest = 365 * 24 * time.Hour
	if text == "" {
		return 5 * time.Minute
	}
	d, err := time.ParseDuration(text)
	if err != nil {
		return longest
	}
	return min(d, longest)
}
