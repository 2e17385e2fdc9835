package helm

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"path"
	"slices"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"flux-sharder/internal/object"
)

// Release is the part of a HelmRelease's JSON that its facts are made from. Decoding
// into it skips the values and the inventory.
type Release struct {
	Metadata object.Metadata `json:"metadata"`
	// Durations are read as text: the CRD's pattern admits some that overflow, and
	// one tenant's release must not make the whole list unreadable.
	Spec struct {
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
	} `json:"spec"`
	Status struct {
		ObservedGeneration      int64              `json:"observedGeneration"`
		LastAttemptedGeneration int64              `json:"lastAttemptedGeneration"`
		LastHandledReconcileAt  string             `json:"lastHandledReconcileAt"`
		StorageNamespace        string             `json:"storageNamespace"`
		Conditions              []metav1.Condition `json:"conditions"`
		History                 []Revision         `json:"history"`
	} `json:"status"`
}

// Revision is one entry of a release's history.
type Revision struct {
	Name      string `json:"name"`
	Namespace string `json:"namespace"`
	Version   int    `json:"version"`
	ChartName string `json:"chartName"`
}

// Object reduces the release to its facts.
func (r *Release) Object() *object.Object {
	s := r.read()
	s.classify()
	return s.Object
}

// readTarget compares the spec with the history, as helm-controller does to
// decide that the installed release must be uninstalled first.
func (r *Release) readTarget(s *status) {
	hr := helmv2.HelmRelease{
		ObjectMeta: metav1.ObjectMeta{Name: s.Name, Namespace: s.Namespace},
		Spec:       helmv2.HelmReleaseSpec{ReleaseName: r.Spec.ReleaseName, TargetNamespace: r.Spec.TargetNamespace, StorageNamespace: r.Spec.StorageNamespace},
	}
	chart := r.Spec.ChartRef.Name
	if name := r.Spec.Chart.Spec.Chart; name != "" {
		chart = path.Base(name)
	}
	if s.HasHistory = len(r.Status.History) > 0; s.HasHistory {
		last := slices.MaxFunc(r.Status.History, func(a, b Revision) int { return cmp.Compare(a.Version, b.Version) })
		s.retargeted = r.Status.StorageNamespace != "" && (hr.GetStorageNamespace() != r.Status.StorageNamespace ||
			hr.GetReleaseNamespace() != last.Namespace || shortName(hr.GetReleaseName()) != last.Name)
		// A directory in Git need not have its chart's name, so a difference
		// counts only while this generation has not got past the comparison.
		s.retargeted = s.retargeted || r.Spec.Chart.Spec.Chart != "" && chart != last.ChartName && r.Status.LastAttemptedGeneration != s.Generation
		chart = last.ChartName
	}
	if r.Spec.KubeConfig == nil {
		s.Target, s.Sharder = hr.GetReleaseNamespace(), chart == object.Manager || s.Name == object.Manager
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
