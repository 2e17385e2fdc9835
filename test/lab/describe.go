package lab

import (
	"context"
	"fmt"
	"strings"
	"time"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"flux-sharder/test/fixture"
)

// describe shows the cluster in a failure message, as far as the API server answers.
func (l *Lab) describe() string {
	ctx, cancel := context.WithTimeout(l.t.Context(), 3*time.Second)
	defer cancel()
	var out strings.Builder
	var deployments appsv1.DeploymentList
	_ = l.Client.List(ctx, &deployments)
	for _, d := range deployments.Items {
		fmt.Fprintf(&out, "\ndeployment %s: %d of %d ready", d.Name, d.Status.ReadyReplicas, *d.Spec.Replicas)
	}
	var releases helmv2.HelmReleaseList
	_ = l.Client.List(ctx, &releases, client.Limit(50))
	for _, r := range releases.Items {
		describeObject(&out, "release", &r.ObjectMeta, r.Status.Conditions)
	}
	var kustomizations kustomizev1.KustomizationList
	_ = l.Client.List(ctx, &kustomizations, client.Limit(50))
	for _, k := range kustomizations.Items {
		describeObject(&out, "kustomization", &k.ObjectMeta, k.Status.Conditions)
	}
	return out.String()
}

func describeObject(out *strings.Builder, kind string, o *metav1.ObjectMeta, conditions []metav1.Condition) {
	fmt.Fprintf(out, "\n%s %s/%s: key %q, generation %d", kind, o.Namespace, o.Name, o.Labels[fixture.KeyLabel], o.Generation)
	for _, c := range conditions {
		fmt.Fprintf(out, "; %s=%s %s %.50q", c.Type, c.Status, c.Reason, c.Message)
	}
}
