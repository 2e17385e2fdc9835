package kube

import (
	"context"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"sync"

	networkingv1 "k8s.io/api/networking/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"

	"flux-sharder/internal/clone"
	"flux-sharder/internal/timing"
)

// These bound one search for policies.
const (
	policyReaders = 8
	policyPage    = "500"
	// maxOtherKinds is the most kinds to read whose names do not show them to be policies.
	maxOtherKinds = 300
)

var (
	namedLikePolicy = regexp.MustCompile(
		`(?i)polic(y|ies)|webhookconfiguration|podmonitor|verticalpodautoscaler\.|istio\.io|gatekeeper\.sh`)
	builtIn = regexp.MustCompile(`^[^.]*$|\.k8s\.io$`)
)

// policyKind is a resource whose objects may select pods.
type policyKind struct {
	schema.GroupVersionKind
	resource   string
	namespaced bool
	// likely is true if the kind is named like a policy. Such a kind is read in every namespace, and any other in Flux's.
	likely bool
}

// Policies reads the objects that may select Flux's pods, of whatever API group. The error is about the NetworkPolicies
// of Flux's namespace, and leaves the rest good. Other kinds that cannot be read are named in the result.
func (c *Client) Policies(ctx context.Context) (clone.Policies, error) {
	all := c.otherPolicies(ctx)
	var list networkingv1.NetworkPolicyList
	if err := c.List(ctx, &list); err != nil {
		if ownErr := c.list(ctx, c, &list); ownErr != nil {
			return all, fmt.Errorf("the NetworkPolicies were not checked: %w", ownErr)
		}
		all.Unread = append(all.Unread, "networkpolicies"+elsewhere(err))
	}
	all.Network = list.Items
	return all, nil
}

func elsewhere(err error) string { return " in other namespaces (" + briefly(err) + ")" }

func briefly(err error) string {
	if reason := apierrors.ReasonForError(err); reason != metav1.StatusReasonUnknown {
		return string(reason)
	}
	return err.Error()
}

func (c *Client) otherPolicies(ctx context.Context) clone.Policies {
	ctx, cancel := context.WithTimeout(ctx, timing.Request)
	defer cancel()
	config := rest.CopyConfig(c.config)
	// The warnings would be about deprecated kinds that nobody asked for.
	config.WarningHandler = rest.NoWarnings{}
	config.WarningHandlerWithContext = rest.NoWarnings{}
	// Discovery takes no context, so its client needs a timeout.
	httpClient := *c.http
	httpClient.Timeout = timing.Request
	api, err := discovery.NewDiscoveryClientForConfigAndClient(config, &httpClient)
	if err != nil {
		return clone.Policies{Unread: []string{err.Error()}}
	}
	var all clone.Policies
	// After an error, lists still has the groups that did answer.
	lists, err := api.ServerPreferredResources()
	if err != nil {
		all.Unread = append(all.Unread, err.Error())
	}
	kinds := policyKinds(lists)
	likely := slices.DeleteFunc(slices.Clone(kinds), func(k policyKind) bool { return !k.likely })
	if others := len(kinds) - len(likely); others > maxOtherKinds {
		all.Unread = append(all.Unread, fmt.Sprintf("%d kinds that are not named like policies (too many)", others))
		kinds = likely
	}
	found := make([]clone.Policies, len(kinds))
	slots := make(chan struct{}, policyReaders)
	var readers sync.WaitGroup
	for i, kind := range kinds {
		slots <- struct{}{}
		readers.Go(func() {
			found[i] = c.readKind(ctx, api.RESTClient(), kind)
			<-slots
		})
	}
	readers.Wait()
	for _, f := range found {
		all.Other = append(all.Other, f.Other...)
		all.Unread = append(all.Unread, f.Unread...)
	}
	return all
}

// policyKinds returns the stored kinds that may select pods, apart from NetworkPolicy, the likely ones first.
func policyKinds(lists []*metav1.APIResourceList) []policyKind {
	var kinds []policyKind
	for _, list := range lists {
		version, _ := schema.ParseGroupVersion(list.GroupVersion) // Discovery has parsed it.
		for _, r := range list.APIResources {
			k := policyKind{GroupVersionKind: version.WithKind(r.Kind), resource: r.Name, namespaced: r.Namespaced}
			k.likely = namedLikePolicy.MatchString(k.GroupKind().String())
			if slices.Contains(r.Verbs, "list") && k.worthReading() {
				kinds = append(kinds, k)
			}
		}
	}
	order := func(k policyKind) string { return fmt.Sprint(!k.likely, k.GroupKind()) }
	slices.SortFunc(kinds, func(a, b policyKind) int { return strings.Compare(order(a), order(b)) })
	return kinds
}

func (k policyKind) worthReading() bool {
	if k.Group == networkingv1.GroupName || !clone.MaySelectPods(k.GroupKind()) {
		return false
	}
	return k.likely || !builtIn.MatchString(k.Group)
}

func (c *Client) readKind(ctx context.Context, api rest.Interface, kind policyKind) clone.Policies {
	name := kind.resource + "." + kind.Group
	namespace := metav1.NamespaceAll
	if kind.namespaced && !kind.likely {
		namespace = c.Namespace
	}
	objects, err := listKind(ctx, api, kind, namespace)
	if err == nil {
		return clone.Policies{Other: objects}
	}
	if kind.namespaced && kind.likely {
		if objects, ownErr := listKind(ctx, api, kind, c.Namespace); ownErr == nil {
			return clone.Policies{Other: objects, Unread: []string{name + elsewhere(err)}}
		}
	}
	return clone.Policies{Unread: []string{name + " (" + briefly(err) + ")"}}
}

// listKind reads every page of a likely kind, and the first of any other: a kind with more objects than that is no policy.
func listKind(ctx context.Context, api rest.Interface, kind policyKind, namespace string) ([]map[string]any, error) {
	var objects []map[string]any
	next := ""
	for {
		body, err := api.Get().
			AbsPath("/apis", kind.Group, kind.Version).
			NamespaceIfScoped(namespace, namespace != "").
			Resource(kind.resource).
			SetHeader("Accept", "application/json").
			Param("limit", policyPage).
			Param("continue", next).
			DoRaw(ctx)
		if err != nil {
			return nil, err
		}
		var page struct {
			Metadata metav1.ListMeta  `json:"metadata"`
			Items    []map[string]any `json:"items"`
		}
		if err := json.Unmarshal(body, &page); err != nil {
			return nil, err
		}
		for _, object := range page.Items {
			if object != nil {
				object["apiVersion"], object["kind"] = kind.ToAPIVersionAndKind()
				objects = append(objects, object)
			}
		}
		next = page.Metadata.Continue
		if next == "" || !kind.likely {
			return objects, nil
		}
	}
}
