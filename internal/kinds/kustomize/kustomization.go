package kustomize

import (
	"cmp"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"flux-sharder/internal/kinds"
	"flux-sharder/internal/object"
)

// Kustomization is the part of a Kustomization's JSON that its facts are made from.
type Kustomization struct {
	Metadata object.Metadata `json:"metadata"`
	// Durations are read as text, as the CRD's pattern admits some that overflow.
	Spec struct {
		Suspend            bool               `json:"suspend"`
		TargetNamespace    string             `json:"targetNamespace"`
		ServiceAccountName string             `json:"serviceAccountName"`
		SourceRef          kinds.SourceRef    `json:"sourceRef"`
		Interval           string             `json:"interval"`
		RetryInterval      string             `json:"retryInterval"`
		Timeout            string             `json:"timeout"`
		KubeConfig         *kinds.KubeConfig  `json:"kubeConfig"`
		DependsOn          kinds.Dependencies `json:"dependsOn"`
		Wait               bool               `json:"wait"`
		HealthChecks       []struct {
			Kind      string `json:"kind"`
			Namespace string `json:"namespace"`
			Name      string `json:"name"`
		} `json:"healthChecks"`
	} `json:"spec"`
	Status struct {
		ObservedGeneration     int64              `json:"observedGeneration"`
		LastAppliedRevision    string             `json:"lastAppliedRevision"`
		LastHandledReconcileAt string             `json:"lastHandledReconcileAt"`
		Conditions             []metav1.Condition `json:"conditions"`
		Inventory              *kinds.Inventory   `json:"inventory"`
	} `json:"status"`
}

// Object reduces the Kustomization to its facts.
func (k *Kustomization) Object() *object.Object {
	// A chart can make a Kustomization too.
	o := k.Metadata.Object("helm-controller")
	o.Suspended = k.Spec.Suspend
	o.Observed = k.Status.ObservedGeneration == o.Generation
	o.HasHistory = k.Status.LastAppliedRevision != "" || k.Status.Inventory != nil
	o.Cluster = k.Spec.KubeConfig.Cluster(o.Namespace)
	o.Source = k.Spec.SourceRef.Source(o.Namespace)
	seen := k.Status.ObservedGeneration
	for _, c := range k.Status.Conditions {
		seen = max(seen, c.ObservedGeneration)
	}
	asked := k.Metadata.Annotations.RequestedAt
	o.HasWork = !o.Suspended && (seen < o.Generation || asked != "" && asked != k.Status.LastHandledReconcileAt)
	k.readApplied(o)
	k.classify(o)
	return o
}

// readApplied says what the Kustomization applies in this cluster, and what it waits for.
func (k *Kustomization) readApplied(o *object.Object) {
	var applied object.Applied
	var checked []object.ID
	if o.Cluster == "" {
		o.Target = k.Spec.TargetNamespace
		o.Inventoried = k.Status.Inventory != nil
		if o.Inventoried {
			applied = k.Status.Inventory.Applied()
		}
		checked = k.checks(applied.Children)
	}
	applied.DependsOn = k.Spec.DependsOn.IDs(o.Namespace)
	applied.Impersonates = len(applied.DependsOn) > 0 && k.Spec.ServiceAccountName != ""
	// A Kustomization is not Ready during the reconcile that a move starts.
	applied.Awaits = slices.Concat(applied.DependsOn, checked)
	o.Applied = applied.OrNil()
}

// checks returns the Kustomizations whose health it checks. With wait, those are all that it has applied.
func (k *Kustomization) checks(children []object.ID) []object.ID {
	if k.Spec.Wait {
		return children
	}
	var checked []object.ID
	for _, check := range k.Spec.HealthChecks {
		if check.Kind == object.KindKustomization {
			checked = append(checked, object.ID{Namespace: cmp.Or(check.Namespace, k.Metadata.Namespace), Name: check.Name})
		}
	}
	return checked
}
