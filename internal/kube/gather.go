package kube

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"flux-sharder/internal/object"
	"flux-sharder/internal/snapshot"
)

// Gather reads everything of a snapshot that lives in Flux's namespace.
func (c *Client) Gather(ctx context.Context) (*snapshot.Snapshot, error) {
	snap, err := c.gather(ctx, c)
	if err != nil {
		return nil, err
	}
	snap.Uncached = true
	return snap, nil
}

func (c *Client) gather(ctx context.Context, reader client.Reader) (*snapshot.Snapshot, error) {
	snap, err := c.gatherLists(ctx, reader)
	if err != nil {
		return nil, err
	}
	snap.Record, err = c.readRecord(ctx, reader)
	return snap, err
}

func (c *Client) gatherLists(ctx context.Context, reader client.Reader) (*snapshot.Snapshot, error) {
	var (
		deployments appsv1.DeploymentList
		pods        corev1.PodList
		leases      coordinationv1.LeaseList
		services    corev1.ServiceList
	)
	if err := c.list(ctx, reader, &deployments, &pods, &leases, &services); err != nil {
		return nil, err
	}
	return &snapshot.Snapshot{Deployments: deployments.Items, Pods: pods.Items, Leases: leases.Items, Services: services.Items}, nil
}

func (c *Client) list(ctx context.Context, reader client.Reader, lists ...client.ObjectList) error {
	for _, list := range lists {
		if err := reader.List(ctx, list, client.InNamespace(c.Namespace)); err != nil {
			return fmt.Errorf("reading namespace %s: %w", c.Namespace, err)
		}
	}
	return nil
}

// Install reads no more than cloning needs.
func (c *Client) Install(ctx context.Context) ([]appsv1.Deployment, []corev1.Service, error) {
	deployments := &appsv1.DeploymentList{}
	services := &corev1.ServiceList{}
	err := c.list(ctx, c, deployments, services)
	return deployments.Items, services.Items, err
}

// Leases reads the Leases in Flux's namespace.
func (c *Client) Leases(ctx context.Context) ([]coordinationv1.Lease, error) {
	var list coordinationv1.LeaseList
	err := c.list(ctx, c, &list)
	return list.Items, err
}

// APIServerIP returns the cluster IP of the kubernetes Service, or "" if there is none.
func (c *Client) APIServerIP(ctx context.Context) (string, error) {
	var service corev1.Service
	key := client.ObjectKey{Namespace: metav1.NamespaceDefault, Name: "kubernetes"}
	if err := c.Get(ctx, key, &service); client.IgnoreNotFound(err) != nil {
		return "", fmt.Errorf("reading the kubernetes Service: %w", err)
	}
	return service.Spec.ClusterIP, nil
}

// Webhooks returns those of the named MutatingWebhookConfigurations that are known to exist.
func (c *Client) Webhooks(ctx context.Context, names []string) []string {
	const path = "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations"
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool {
		return c.objects.Get().AbsPath(path, name).Do(ctx).Error() != nil
	})
}

func namespaceNamed(name string) *metav1.PartialObjectMetadata {
	return &metav1.PartialObjectMetadata{
		TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "Namespace"},
		ObjectMeta: metav1.ObjectMeta{Name: name},
	}
}

func namespaceFacts(ns metav1.Object) snapshot.Namespace {
	return snapshot.Namespace{Labels: object.NewLabels(ns.GetLabels()), Pin: ns.GetAnnotations()[snapshot.PinAnnotation]}
}

// Snapshot reads everything but the objects, for a caller that allows for Skew.
// A part that the commands can do without is named in Unread if it is forbidden.
func (c *Client) Snapshot(ctx context.Context, webhooks []string) (*snapshot.Snapshot, error) {
	namespaces, namespacesErr := c.namespaces(ctx)
	ip, ipErr := c.APIServerIP(ctx)
	webhooks = c.Webhooks(ctx, webhooks)
	policy := c.PoolPolicy(ctx)
	snap, err := c.gatherLists(ctx, c)
	if err != nil {
		return nil, err
	}
	record, recordErr := c.readRecord(ctx, c)
	for _, part := range []struct {
		name string
		err  error
	}{
		{name: snapshot.UnreadNamespaces, err: namespacesErr},
		{name: snapshot.UnreadAPIServer, err: ipErr},
		{name: snapshot.UnreadRecord, err: recordErr},
	} {
		if apierrors.IsForbidden(part.err) {
			snap.Unread = append(snap.Unread, snapshot.Unread{What: part.name, Why: part.err.Error()})
		} else if part.err != nil {
			return nil, part.err
		}
	}
	snap.Uncached = true
	snap.ServerClock = true
	snap.Record = record
	snap.PoolPolicy = policy
	snap.Webhooks = webhooks
	snap.APIServerIP = ip
	snap.Namespaces = namespaces
	return snap, nil
}

func (c *Client) namespaces(ctx context.Context) (map[string]snapshot.Namespace, error) {
	list := &metav1.PartialObjectMetadataList{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "NamespaceList"}}
	if err := c.List(ctx, list, &client.ListOptions{Raw: &metav1.ListOptions{ResourceVersion: "0"}}); err != nil {
		return nil, fmt.Errorf("listing namespaces: %w", err)
	}
	all := make(map[string]snapshot.Namespace, len(list.Items))
	for i := range list.Items {
		all[list.Items[i].Name] = namespaceFacts(&list.Items[i])
	}
	return all, nil
}

// Skew returns how far the API server's clock is ahead of ours, if that is more
// than its Date header can be wrong by. A single look at a Lease needs it.
func (c *Client) Skew(ctx context.Context) (time.Duration, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, c.objects.Get().AbsPath("/version").URL().String(), nil)
	if err != nil {
		return 0, fmt.Errorf("addressing the API server: %w", err)
	}
	before := c.clock.Now()
	reply, err := c.http.Do(req)
	if err != nil {
		return 0, fmt.Errorf("cannot reach the API server (%w): check the kubeconfig and its context", err)
	}
	_ = reply.Body.Close()
	date, _ := http.ParseTime(reply.Header.Get("Date"))
	if date.IsZero() {
		return 0, nil
	}
	skew := -c.clock.Since(date)
	uncertainty := 2*time.Second + c.clock.Since(before)
	if skew.Abs() <= uncertainty {
		return 0, nil
	}
	return skew, nil
}
