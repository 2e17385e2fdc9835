package kube

import (
	"context"
	"fmt"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Invalid returns the API server's error if it finds a Deployment invalid. Nothing is stored, and a
// caller who may not create Deployments learns nothing.
func (c *Client) Invalid(ctx context.Context, d *appsv1.Deployment) error {
	if err := c.Create(ctx, d.DeepCopy(), client.DryRunAll); apierrors.IsInvalid(err) {
		return err
	}
	return nil
}

// AccountFault says why the kind's controller could not work under a service account of Flux's namespace, or returns "".
func (c *Client) AccountFault(ctx context.Context, account string, allNamespaces bool) string {
	var found metav1.PartialObjectMetadata
	err := c.getJSON(ctx, "/api/v1/namespaces/"+c.Namespace+"/serviceaccounts/"+account, &found)
	switch {
	case apierrors.IsNotFound(err):
		return "does not exist"
	case err != nil:
		return "could not be checked (" + briefly(err) + ")"
	}
	var missing []string
	for _, need := range c.controllerNeeds(allNamespaces) {
		review := &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{
			User:               fmt.Sprintf("system:serviceaccount:%s:%s", c.Namespace, account),
			Groups:             []string{"system:serviceaccounts", "system:serviceaccounts:" + c.Namespace, "system:authenticated"},
			ResourceAttributes: &need,
		}}
		if err := c.Create(ctx, review); err != nil {
			return "could not be checked (" + briefly(err) + ")"
		}
		if !review.Status.Allowed {
			missing = append(missing, describe(need))
		}
	}
	if len(missing) > 0 {
		return "may not " + strings.Join(missing, ", ")
	}
	return ""
}

// controllerNeeds are the permissions without which a controller neither leads nor sees its objects.
func (c *Client) controllerNeeds(allNamespaces bool) []authorizationv1.ResourceAttributes {
	var needs []authorizationv1.ResourceAttributes
	for _, verb := range []string{"get", "create", "update"} {
		needs = append(needs, authorizationv1.ResourceAttributes{
			Namespace: c.Namespace,
			Group:     "coordination.k8s.io",
			Resource:  "leases",
			Verb:      verb,
		})
	}
	watched := c.Namespace
	if allNamespaces {
		watched = metav1.NamespaceAll
	}
	for _, verb := range []string{"list", "watch", "patch"} {
		needs = append(needs, authorizationv1.ResourceAttributes{
			Namespace: watched,
			Group:     c.kind.API.Group,
			Resource:  c.kind.Say.Resource,
			Verb:      verb,
		})
	}
	return needs
}
