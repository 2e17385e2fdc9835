package kube

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"path"

	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"flux-sharder/internal/object"
	"flux-sharder/internal/snapshot"
)

// Watcher is what the watches keep in step with the cluster.
type Watcher struct {
	Objects *object.Store
	// ObjectChanged follows each update after the first list, with a nil old for a new object.
	ObjectChanged func(old, o *object.Object)
	// NamespaceChanged is given nil for one that is gone.
	NamespaceChanged func(name string, facts *snapshot.Namespace)
	// Failing is told of each request of a watch that fails, and with a nil error when that watch runs again. It may be nil.
	Failing func(resource string, err error)
	// Go runs a watch until its context ends.
	Go func(func(context.Context))
}

// Watch starts every watch, and returns once each has listed or ctx has ended.
func (c *Client) Watch(ctx context.Context, w Watcher) (err error) {
	observed := *c.http
	observed.Transport = observer{cmp.Or(c.http.Transport, http.DefaultTransport), w}
	c.cache, err = cache.New(c.config, cache.Options{
		HTTPClient: &observed, Mapper: c.RESTMapper(),
		DefaultNamespaces:            map[string]cache.Config{c.Namespace: {}},
		DefaultTransform:             cache.TransformStripManagedFields(),
		DefaultUnsafeDisableDeepCopy: new(true),
		ByObject:                     map[client.Object]cache.ByObject{&corev1.ConfigMap{}: {Field: fields.OneTermEqualSelector("metadata.name", RecordName)}},
	})
	var informer cache.Informer
	for _, kind := range []client.Object{&appsv1.Deployment{}, &corev1.Pod{}, &coordinationv1.Lease{}, &corev1.Service{}, &corev1.ConfigMap{}, namespaceNamed("")} {
		if err == nil {
			informer, err = c.cache.GetInformer(ctx, kind)
		}
	}
	if err != nil {
		return fmt.Errorf("setting up the watches: %w", err)
	}
	changed := func(ns any) {
		w.NamespaceChanged(ns.(metav1.Object).GetName(), new(namespaceFacts(ns.(metav1.Object))))
	}
	namespaces, err := informer.AddEventHandler(toolscache.ResourceEventHandlerFuncs{
		AddFunc: changed, UpdateFunc: func(_, ns any) { changed(ns) },
		DeleteFunc: func(ns any) {
			name, _ := toolscache.DeletionHandlingMetaNamespaceKeyFunc(ns)
			w.NamespaceChanged(name, nil)
		},
	})
	if err != nil {
		return fmt.Errorf("setting up the watch on namespaces: %w", err)
	}
	w.Go(func(ctx context.Context) { _ = c.cache.Start(ctx) }) // only a second start fails
	c.WatchObjects(ctx, w)
	c.cache.WaitForCacheSync(ctx)
	toolscache.WaitForCacheSync(ctx.Done(), namespaces.HasSynced)
	return nil
}

// Cached is Gather from what Watch has seen.
func (c *Client) Cached(ctx context.Context) (*snapshot.Snapshot, error) {
	return c.gather(ctx, c.cache)
}

// tried reports a request that lists or watches. Only a watch that starts ends a failure.
func (w Watcher) tried(resource string, watch bool, err error) {
	if w.Failing != nil && (err != nil || watch) && !errors.Is(err, context.Canceled) {
		w.Failing(resource, err)
	}
}

// observer sees the informers' requests, as they tell of a failure and not of its end.
type observer struct {
	http.RoundTripper
	Watcher
}

func (o observer) RoundTrip(req *http.Request) (*http.Response, error) {
	reply, err := o.RoundTripper.RoundTrip(req)
	failure := err
	if err == nil && reply.StatusCode != http.StatusOK {
		failure = errors.New("the API server answers " + reply.Status)
	}
	o.tried(path.Base(req.URL.Path), req.URL.Query().Get("watch") == "true", failure)
	return reply, err
}
