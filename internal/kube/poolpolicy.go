package kube

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"flux-sharder/internal/object"
	"flux-sharder/internal/snapshot"
)

// poolRulesAnnotation on the operator's ServiceAccount holds the rules for the policy in config/pools.
const poolRulesAnnotation = object.Manager + "/pool-rules"

// PoolPolicy reads the admission policy that protects the pools, and its binding. What cannot be read has no fault.
func (c *Client) PoolPolicy(ctx context.Context) snapshot.PoolPolicy {
	const api = "/apis/admissionregistration.k8s.io/v1/"
	var policy admissionv1.ValidatingAdmissionPolicy
	err := c.getJSON(ctx, api+"validatingadmissionpolicies/"+snapshot.PoolPolicyName, &policy)
	switch {
	case apierrors.IsNotFound(err):
		return snapshot.PoolPolicy{Fault: "is missing"}
	case apierrors.IsForbidden(err):
		return snapshot.PoolPolicy{Forbidden: true}
	case err == nil && !matchesResource(&policy, c.kind.Say.Resource):
		return snapshot.PoolPolicy{Fault: "does not match " + c.kind.Say.Resource}
	}

	var binding admissionv1.ValidatingAdmissionPolicyBinding
	err = c.getJSON(ctx, api+"validatingadmissionpolicybindings/"+snapshot.PoolPolicyName, &binding)
	params := binding.Spec.ParamRef
	switch {
	case apierrors.IsNotFound(err):
		return snapshot.PoolPolicy{Fault: "has no binding"}
	case err != nil:
		return snapshot.PoolPolicy{Forbidden: apierrors.IsForbidden(err)}
	case binding.Spec.PolicyName != snapshot.PoolPolicyName || !slices.Contains(binding.Spec.ValidationActions, admissionv1.Deny):
		return snapshot.PoolPolicy{Fault: "has a binding that does not deny"}
	case params != nil && (params.Namespace != c.Namespace || params.Name != object.Manager):
		return snapshot.PoolPolicy{Fault: fmt.Sprintf("has a binding whose paramRef is not %s/%s", c.Namespace, object.Manager)}
	default:
		return snapshot.PoolPolicy{TakesRules: params != nil}
	}
}

func matchesResource(policy *admissionv1.ValidatingAdmissionPolicy, resource string) bool {
	if policy.Spec.MatchConstraints == nil {
		return false
	}
	return slices.ContainsFunc(policy.Spec.MatchConstraints.ResourceRules, func(rule admissionv1.NamedRuleWithOperations) bool {
		return slices.Contains(rule.Resources, resource) || slices.Contains(rule.Resources, "*")
	})
}

// StorePoolRules gives the rules to a policy that takes them, unless it has them already.
// Empty rules say that there are no pools.
func (c *Client) StorePoolRules(ctx context.Context, rules string) error {
	path := "/api/v1/namespaces/" + c.Namespace + "/serviceaccounts/" + object.Manager
	var account metav1.PartialObjectMetadata
	if err := c.getJSON(ctx, path, &account); err != nil {
		return fmt.Errorf("reading ServiceAccount %s/%s: %w", c.Namespace, object.Manager, err)
	}
	if stored, ok := account.Annotations[poolRulesAnnotation]; ok && stored == rules {
		return nil
	}
	var patch mergePatch
	patch.Metadata.Annotations = map[string]*string{poolRulesAnnotation: &rules}
	if err := c.objects.Patch(types.MergePatchType).AbsPath(path).Body(patch.text()).Do(ctx).Error(); err != nil {
		return fmt.Errorf("annotating ServiceAccount %s/%s: %w", c.Namespace, object.Manager, err)
	}
	return nil
}

// getJSON reads one object of a kind that the typed client does not know.
func (c *Client) getJSON(ctx context.Context, path string, into any) error {
	result := c.objects.Get().AbsPath(path).Do(ctx)
	if err := result.Error(); err != nil {
		return err
	}
	body, _ := result.Raw() // Its error is the one above.
	return json.Unmarshal(body, into)
}
