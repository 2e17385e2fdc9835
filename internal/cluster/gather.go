package cluster

import (
	"context"
	"fmt"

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

// NamespaceMetadata returns an empty object for reading a namespace's metadata.
func NamespaceMetadata() *metav1.PartialObjectMetadata {
	return &metav1.PartialObjectMetadata{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Namespace"}}
}

// NamespaceFacts reduces a namespace to what placement reads.
func NamespaceFacts(ns metav1.Object) placement.Namespace {
	return placement.Namespace{Labels: release.NewLabels(ns.GetLabels())}
}

// NamespaceMetadataList returns an empty list for reading all namespaces' metadata.
func NamespaceMetadataList() *metav1.PartialObjectMetadataList {
	return &metav1.PartialObjectMetadataList{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "NamespaceList"}}
}
