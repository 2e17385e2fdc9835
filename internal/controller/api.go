package controller

import (
	"context"

	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"flux-sharder/internal/kube"
	"flux-sharder/internal/object"
	"flux-sharder/internal/snapshot"
)

// API is the cluster. kube.Client is the real one, and documents each method.
type API interface {
	Reader
	Writer
}

// Reader is the part of the API that changes nothing.
type Reader interface {
	CanRead(context.Context) error
	CheckAccess(context.Context) error
	APIServerIP(context.Context) (string, error)
	Webhooks(ctx context.Context, names []string) []string
	Watch(context.Context, kube.Watcher) error
	Cached(context.Context) (*snapshot.Snapshot, error)
	Gather(context.Context) (*snapshot.Snapshot, error)
	Ask(context.Context, snapshot.Target) (object.Workers, error)
	Leases(context.Context) ([]coordinationv1.Lease, error)
	ListObjects(context.Context, metav1.ListOptions, func(*object.Object)) (metav1.ListMeta, error)
	GetObject(context.Context, object.ID) (*object.Object, error)
}

// Writer is the rest of the API.
type Writer interface {
	KeyWriter
	SignKeys(bool)
	Disown(context.Context, *object.Object) error
	Put(context.Context, client.Object) error
	Remove(context.Context, client.Object) error
	DeletePod(context.Context, *corev1.Pod) error
	ChangeDeployment(ctx context.Context, from, to *appsv1.Deployment) error
	Annotate(ctx context.Context, d *appsv1.Deployment, name, value string) error
	LabelNamespace(ctx context.Context, namespace, name, value string) error
	WriteRecord(ctx context.Context, entries map[string]string) error
	DropRecord(ctx context.Context, unneeded func(snapshot.Record) bool) error
}
