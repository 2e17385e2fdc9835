package kustomize_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"testing"
	"time"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	fluxmeta "github.com/fluxcd/pkg/apis/meta"
	"github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"flux-sharder/internal/kinds/kustomize"
	"flux-sharder/internal/object"
)

var t0 = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)

type edit = func(*kustomizev1.Kustomization)

// build reads a Kustomization on shard0 that was last changed at t0.
func build(t *testing.T, edits ...edit) *object.Object {
	t.Helper()
	k := &kustomizev1.Kustomization{ObjectMeta: metav1.ObjectMeta{
		Namespace: "team", Name: "app", Generation: 1, Labels: map[string]string{object.KeyLabel: "shard0"}, Finalizers: []string{kustomizev1.KustomizationFinalizer},
	}}
	k.Spec.Interval.Duration, k.Status.ObservedGeneration = 10*time.Minute, -1
	for _, edit := range edits {
		edit(k)
	}
	data, err := json.Marshal(k)
	document := kustomize.Kind.New()
	if err := errors.Join(err, json.Unmarshal(data, document)); err != nil {
		t.Fatal(err)
	}
	o := document.Object()
	o.Changed = object.At(t0)
	return o
}

func inventory(ids ...string) edit {
	return func(k *kustomizev1.Kustomization) {
		k.Status.Inventory = &kustomizev1.ResourceInventory{}
		for _, id := range ids {
			k.Status.Inventory.Entries = append(k.Status.Inventory.Entries, kustomizev1.ResourceRef{ID: id})
		}
	}
}

func TestOnlyWhatTellsOfTheClustersRepairIsKeptOfAnInventory(t *testing.T) {
	type facts struct {
		Target  string
		Applied *object.Applied
	}
	installs := func(kind string) facts {
		return facts{Applied: &object.Applied{Installers: []object.Reference{{Kind: kind, ID: object.ParseID("ops/any")}}}}
	}
	dependencies := []object.ID{{Namespace: "own", Name: "x"}, {Namespace: "a", Name: "y"}}
	remote := func(k *kustomizev1.Kustomization) {
		k.Spec.KubeConfig = &fluxmeta.KubeConfigReference{SecretRef: &fluxmeta.SecretKeyReference{Name: "edge"}}
	}
	for name, tc := range map[string]struct {
		shows []edit
		want  facts
	}{
		"plain objects":           {[]edit{inventory("team_a__ConfigMap", "_team__Namespace", "junk")}, facts{}},
		"anything in kube-system": {[]edit{inventory("kube-system_a__ConfigMap")}, facts{Applied: &object.Applied{InSystem: true}}},
		"aimed at kube-system":    {[]edit{func(k *kustomizev1.Kustomization) { k.Spec.TargetNamespace = "kube-system" }}, facts{Target: "kube-system"}},
		"a release":               {[]edit{inventory("ops_any_helm.toolkit.fluxcd.io_HelmRelease")}, installs("HelmRelease")},
		"a FluxInstance":          {[]edit{inventory("ops_any_fluxcd.controlplane.io_FluxInstance")}, installs("FluxInstance")},
		"a ResourceSet":           {[]edit{inventory("ops_any_fluxcd.controlplane.io_ResourceSet")}, installs("ResourceSet")},
		"Deployments":             {[]edit{inventory("a_x_apps_Deployment", "a_y_apps_Deployment", "b_x_apps_Deployment")}, facts{Applied: &object.Applied{Workloads: []string{"a", "b"}}}},
		"a child":                 {[]edit{inventory("a_x_kustomize.toolkit.fluxcd.io_Kustomization")}, facts{Applied: &object.Applied{Children: []object.ID{{Namespace: "a", Name: "x"}}}}},
		"dependencies": {[]edit{remote, func(k *kustomizev1.Kustomization) {
			k.Namespace, k.Spec.DependsOn = "own", []kustomizev1.DependencyReference{{Name: "x"}, {Namespace: "a", Name: "y"}}
		}}, facts{Applied: &object.Applied{DependsOn: dependencies, Awaits: dependencies}}},
		"another cluster": {[]edit{remote, inventory("kube-system_a__ConfigMap", "flux-system_x_apps_Deployment")}, facts{}},
	} {
		o := build(t, tc.shows...)
		if diff := cmp.Diff(tc.want, facts{Target: o.Target, Applied: o.Applied}); diff != "" {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
	}
}

func TestKeyFromAParentOrFromGitIsDeclared(t *testing.T) {
	for _, manager := range []string{"kustomize-controller", "helm-controller"} {
		o := build(t, func(k *kustomizev1.Kustomization) {
			k.ManagedFields = []metav1.ManagedFieldsEntry{{
				Manager: manager, Operation: metav1.ManagedFieldsOperationApply,
				FieldsV1: metav1.NewFieldsV1(fmt.Sprintf(`{"f:metadata":{"f:labels":{"f:%s":{}}}}`, object.KeyLabel)),
			}}
		})
		if o.DeclaredBy != manager {
			t.Errorf("declared by %q, want %s", o.DeclaredBy, manager)
		}
	}
}

func TestEditOrRequestThatNoWorkerHasBegunIsWork(t *testing.T) {
	request := func(k *kustomizev1.Kustomization) {
		k.Annotations = map[string]string{fluxmeta.ReconcileRequestAnnotation: "now"}
	}
	for name, tc := range map[string]struct {
		shows []edit
		want  bool
	}{
		"applied":            {[]edit{applied}, false},
		"edited":             {[]edit{applied, edited}, true},
		"edited, and failed": {[]edit{applied, edited, failed("BuildFailed", "Building")}, false},
		"requested":          {[]edit{applied, request}, true},
		"suspended":          {[]edit{applied, edited, request, suspended}, false},
	} {
		if got := build(t, tc.shows...).HasWork; got != tc.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}

func TestHealthChecksOfOtherKustomizationsAreKept(t *testing.T) {
	child := object.ID{Namespace: "team", Name: "child"}
	applies := func(k *kustomizev1.Kustomization) {
		k.Status.Inventory = &kustomizev1.ResourceInventory{Entries: []kustomizev1.ResourceRef{{ID: "team_child_kustomize.toolkit.fluxcd.io_Kustomization"}}}
	}
	waits := func(k *kustomizev1.Kustomization) { k.Spec.Wait = true }
	checks := func(k *kustomizev1.Kustomization) {
		k.Spec.HealthChecks = []fluxmeta.NamespacedObjectKindReference{{Kind: "Kustomization", Name: "child"}, {Kind: "Deployment", Name: "web"}}
	}
	remote := func(k *kustomizev1.Kustomization) { k.Spec.KubeConfig = &fluxmeta.KubeConfigReference{} }
	for name, tc := range map[string]struct {
		shows []edit
		want  []object.ID
	}{
		"it applies one":           {[]edit{applies}, nil},
		"it waits for all":         {[]edit{applies, waits}, []object.ID{child}},
		"it names one":             {[]edit{checks}, []object.ID{child}},
		"it is in another cluster": {[]edit{checks, remote}, nil},
	} {
		var got []object.ID
		if o := build(t, tc.shows...); o.Applied != nil {
			got = o.Applied.Awaits
		}
		if diff := cmp.Diff(tc.want, got); diff != "" {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
	}
}
