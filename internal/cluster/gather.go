package cluster

import (
	"context"
	"fmt"
	"net/http"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"flux-sharder/internal/fleet"
	"flux-sharder/internal/placement"
	"flux-sharder/internal/release"
)

// Gather reads everything of a snapshot that lives in Flux's namespace, from a
// cache or from the API server.
func Gather(ctx context.Context, reader client.Reader, namespace string) (*fleet.Snapshot, error) {
	var (
		deployments appsv1.DeploymentList
		pods        corev1.PodList
		leases      coordinationv1.LeaseList
		services    corev1.ServiceList
	)
	for _, list := range []client.ObjectList{&deployments, &pods, &leases, &services} {
		if err := reader.List(ctx, list, client.InNamespace(namespace)); err != nil {
			return nil, fmt.Errorf("reading namespace %s: %w", namespace, err)
		}
	}
	record, err := ReadRecord(ctx, reader, namespace)
	if err != nil {
		return nil, err
	}
	return &fleet.Snapshot{
		Deployments: deployments.Items, Pods: pods.Items, Leases: leases.Items, Services: services.Items, Record: record,
	}, nil
}

// APIServerIP returns the cluster IP of the kubernetes Service, or "" if there is none.
func (c *Client) APIServerIP(ctx context.Context) (string, error) {
	var service corev1.Service
	if err := c.Get(ctx, client.ObjectKey{Namespace: metav1.NamespaceDefault, Name: "kubernetes"}, &service); client.IgnoreNotFound(err) != nil {
		return "", fmt.Errorf("reading the kubernetes Service: %w", err)
	}
	return service.Spec.ClusterIP, nil
}

// RivalWebhook reports whether the webhook of Cozystack's operator is known to be registered.
func (c *Client) RivalWebhook(ctx context.Context) bool {
	return c.Releases.Get().AbsPath("/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations", fleet.RivalName).Do(ctx).Error() == nil
}

// NamespaceMetadata returns an empty object for reading a namespace's metadata.
func NamespaceMetadata() *metav1.PartialObjectMetadata {
	return &metav1.PartialObjectMetadata{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Namespace"}}
}

// NamespaceFacts reduces a namespace to what placement reads.
func NamespaceFacts(ns metav1.Object) placement.Namespace {
	return placement.Namespace{Labels: release.NewLabels(ns.GetLabels()), Pin: ns.GetAnnotations()[placement.PinAnnotation]}
}

// NamespaceMetadataList returns an empty list for reading all namespaces' metadata.
func NamespaceMetadataList() *metav1.PartialObjectMetadataList {
	return &metav1.PartialObjectMetadataList{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "NamespaceList"}}
}

// Snapshot reads everything but the releases from the API server, for a caller that allows for Skew.
func (c *Client) Snapshot(ctx context.Context, settings fleet.Settings) (*fleet.Snapshot, error) {
	list := NamespaceMetadataList()
	if err := c.List(ctx, list, &client.ListOptions{Raw: &metav1.ListOptions{ResourceVersion: "0"}}); err != nil {
		return nil, fmt.Errorf("listing namespaces: %w", err)
	}
	ip, err := c.APIServerIP(ctx)
	if err != nil {
		return nil, err
	}
	webhook := settings.Migrating() && c.RivalWebhook(ctx)
	snap, err := Gather(ctx, c, settings.Namespace)
	if err != nil {
		return nil, err
	}
	snap.RivalWebhook, snap.ServerClock = webhook, true
	snap.APIServerIP, snap.Namespaces = ip, make(map[string]placement.Namespace, len(list.Items))
	for i := range list.Items {
		snap.Namespaces[list.Items[i].Name] = NamespaceFacts(&list.Items[i])
	}
	return snap, nil
}

// Skew returns how far the API server's clock is ahead of ours, if that is more
// than its Date header can be wrong by. A single look at a Lease needs it.
func (c *Client) Skew(ctx context.Context) (time.Duration, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, c.Releases.Get().AbsPath("/version").URL().String(), nil)
	if err != nil {
		return 0, fmt.Errorf("addressing the API server: %w", err)
	}
	before := time.Now()
	reply, err := c.HTTP.Do(req)
	if err != nil {
		return 0, fmt.Errorf("cannot reach the API server (%w): check the kubeconfig and its context", err)
	}
	_ = reply.Body.Close()
	date, _ := http.ParseTime(reply.Header.Get("Date")) // zero without the header
	if skew := time.Until(date); !date.IsZero() && skew.Abs() > 2*time.Second+time.Since(before) {
		return skew, nil
	}
	return 0, nil
}
