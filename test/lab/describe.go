package lab

import (
	"context"
	"fmt"
	"strings"
	"time"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	appsv1 "k8s.io/api/apps/v1"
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
		fmt.Fprintf(&out, "\nrelease %s/%s: key %q, generation %d", r.Namespace, r.Name, r.Labels[fixture.KeyLabel], r.Generation)
		for _, c := range r.Status.Conditions {
			fmt.Fprintf(&out, "; %s=%s %s %.50q", c.Type, c.Status, c.Reason, c.Message)
		}
	}
	return out.String()
}
