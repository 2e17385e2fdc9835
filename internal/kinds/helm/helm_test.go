package helm_test

import (
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"flux-sharder/internal/clone"
	"flux-sharder/internal/kinds/helm"
	"flux-sharder/internal/object"
)

func TestNamesInTheClusterAreHelmControllers(t *testing.T) {
	k := helm.Kind
	// The word for an artifact names a port of the Service.
	want := []string{"helm-controller-leader-election", "helm-controller-leader-election-5561b3b7", "helm-controller-shard0", "flux-sharder-source", "chart"}
	got := []string{k.LeaseName(""), k.LeaseName(object.Selector("shard0")), k.ShardName("shard0"), k.ServiceName(object.DefaultPool), k.Say.Artifact}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestVersionOneIsNeededAndOnePointOneForDependsOn(t *testing.T) {
	for tag, want := range map[string][]string{"v0.37.4": {"TooOld"}, "v1.0.1": {"NoCrossShardDependsOn"}, "v1.1.0": nil} {
		var d appsv1.Deployment
		d.Spec.Template.Spec.Containers = []corev1.Container{{Name: "manager", Image: "ghcr.io/fluxcd/helm-controller:" + tag}}
		main, problems := helm.Kind.FindMain([]appsv1.Deployment{d}, "flux-system", "")
		if main == nil {
			t.Fatal(problems)
		}
		var got []string
		for _, e := range append(main.CheckVersion(), main.Warnings(clone.Options{})...) {
			got = append(got, e.Reason)
		}
		if !slices.Equal(want, got) {
			t.Errorf("%s: got %v, want %v", tag, got, want)
		}
	}
}
