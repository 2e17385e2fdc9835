package kube

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"flux-sharder/internal/kinds"
	"flux-sharder/internal/object"

	"golang.org/x/sync/errgroup"
	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Needs lists every permission that the operator uses. The shipped RBAC grants these.
func Needs(kind kinds.Kind, namespace string) []authorizationv1.ResourceAttributes {
	var needs []authorizationv1.ResourceAttributes
	add := func(in, group, resource, name, verbs string) {
		for verb := range strings.FieldsSeq(verbs) {
			needs = append(needs, authorizationv1.ResourceAttributes{
				Namespace: in,
				Group:     group,
				Resource:  resource,
				Name:      name,
				Verb:      verb,
			})
		}
	}
	add("", kind.API.Group, kind.Say.Resource, "", "list watch patch")
	add("", "", "namespaces", "", "list watch")
	add("", "", "events", "", "create")
	add(metav1.NamespaceDefault, "", "services", "kubernetes", "get")
	add(namespace, "apps", "deployments", "", "list watch create patch delete")
	add(namespace, "", "services", "", "list watch create update delete")
	add(namespace, "", "pods", "", "list watch delete")
	add(namespace, "coordination.k8s.io", "leases", "", "get list watch create update delete")
	add(namespace, "", "configmaps", "", "create")
	add(namespace, "", "configmaps", RecordName, "get list watch patch delete")
	return needs
}

// CanRead reads a snapshot, and lists and watches each kind that Needs says we watch, narrowed
// to one name. Unlike CheckAccess it only reads.
func (c *Client) CanRead(ctx context.Context) error {
	if _, err := c.ListObjects(ctx, metav1.ListOptions{Limit: 1}, func(*object.Object) {}); err != nil {
		return err
	}
	if _, err := c.Gather(ctx); err != nil {
		return err
	}
	for _, need := range Needs(c.kind, c.Namespace) {
		if need.Verb != "list" && need.Verb != "watch" {
			continue
		}
		if err := c.tryRead(ctx, need); err != nil {
			return fmt.Errorf("cannot %s: %w", describe(need), err)
		}
	}
	return nil
}

// tryRead begins a list or a watch, and discards the reply.
func (c *Client) tryRead(ctx context.Context, need authorizationv1.ResourceAttributes) error {
	prefix := "/apis/" + need.Group + "/v1"
	switch need.Group {
	case "":
		prefix = "/api/v1"
	case c.kind.API.Group:
		prefix = "/apis/" + c.kind.API.String()
	}
	body, err := c.objects.Get().
		AbsPath(prefix).
		NamespaceIfScoped(need.Namespace, need.Namespace != "").
		Resource(need.Resource).
		Param("fieldSelector", "metadata.name="+RecordName).
		Param("resourceVersion", "0").
		Param("watch", strconv.FormatBool(need.Verb == "watch")).
		Stream(ctx)
	if err != nil {
		return err
	}
	_ = body.Close()
	return nil
}

// CheckAccess returns an error that names every permission of Needs that we lack.
func (c *Client) CheckAccess(ctx context.Context) error {
	needs := Needs(c.kind, c.Namespace)
	missing := make([]string, len(needs))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(4)
	for i, need := range needs {
		group.Go(func() error {
			review := &authorizationv1.SelfSubjectAccessReview{
				Spec: authorizationv1.SelfSubjectAccessReviewSpec{ResourceAttributes: &need},
			}
			if err := c.Create(ctx, review); err != nil {
				return fmt.Errorf("checking permissions: %w", err)
			}
			if !review.Status.Allowed {
				missing[i] = describe(need)
			}
			return nil
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	missing = slices.DeleteFunc(missing, func(s string) bool { return s == "" })
	if len(missing) > 0 {
		return fmt.Errorf("missing permissions: %s: grant them with the RBAC under config/, which must be for namespace %s",
			strings.Join(missing, ", "), c.Namespace)
	}
	return nil
}

func describe(need authorizationv1.ResourceAttributes) string {
	text := need.Verb + " " + need.Resource
	if need.Name != "" {
		text += "/" + need.Name
	}
	if need.Namespace != "" {
		text += " in " + need.Namespace
	}
	return text
}
