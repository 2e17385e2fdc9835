package kube

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"path"
	"sync"

	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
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

// Watch begins to serve a Watcher, and returns once everything has been listed or ctx has ended. The manager must be running.
func (c *Client) Watch(ctx context.Context, w Watcher) error {
	c.observer.add(w)
	gathered := []client.Object{&appsv1.Deployment{}, &corev1.Pod{}, &coordinationv1.Lease{}, &corev1.Service{}, &corev1.ConfigMap{}}
	for _, kind := range gathered {
		if _, err := c.cache.GetInformer(ctx, kind, cache.BlockUntilSynced(false)); err != nil {
			return fmt.Errorf("setting up the watches: %w", err)
		}
	}
	namespaces, err := c.watchNamespaces(ctx, w)
	if err != nil {
		return fmt.Errorf("setting up the watch on namespaces: %w", err)
	}
	c.WatchObjects(ctx, w)
	c.cache.WaitForCacheSync(ctx)
	toolscache.WaitForCacheSync(ctx.Done(), namespaces.HasSynced)
	return nil
}

// cachedNamespace is all that the manager's cache keeps of a namespace, as there may be one for each of many tenants.
// Only the handler in watchNamespaces reads it.
type cachedNamespace struct {
	name, resourceVersion string
	facts                 snapshot.Namespace
}

// GetObjectMeta gives the informer the name to store it under.
func (n *cachedNamespace) GetObjectMeta() metav1.Object {
	return &metav1.ObjectMeta{Name: n.name, ResourceVersion: n.resourceVersion}
}

// reduceNamespace is the cache's transform. An informer may give it its own result again.
func reduceNamespace(item any) (any, error) {
	ns, whole := item.(*metav1.PartialObjectMetadata)
	if !whole {
		return item, nil
	}
	return &cachedNamespace{name: ns.Name, resourceVersion: ns.ResourceVersion, facts: namespaceFacts(ns)}, nil
}

func (c *Client) watchNamespaces(ctx context.Context, w Watcher) (toolscache.ResourceEventHandlerRegistration, error) {
	informer, err := c.cache.GetInformer(ctx, namespaceNamed(""), cache.BlockUntilSynced(false))
	if err != nil {
		return nil, err
	}
	changed := func(item any) {
		ns := item.(*cachedNamespace)
		w.NamespaceChanged(ns.name, &ns.facts)
	}
	return informer.AddEventHandler(toolscache.ResourceEventHandlerFuncs{
		AddFunc:    changed,
		UpdateFunc: func(_, item any) { changed(item) },
		DeleteFunc: func(item any) {
			name, _ := toolscache.DeletionHandlingMetaNamespaceKeyFunc(item) // Every namespace has a name.
			w.NamespaceChanged(name, nil)
		},
	})
}

// Cached is Gather from the manager's cache.
func (c *Client) Cached(ctx context.Context) (*snapshot.Snapshot, error) {
	return c.gather(ctx, c.cache)
}

// tried reports a request that lists or watches. Only a watch that starts ends a failure.
func (w Watcher) tried(resource string, watch bool, err error) {
	if w.Failing != nil && (err != nil || watch) && !errors.Is(err, context.Canceled) {
		w.Failing(resource, err)
	}
}

// observer tells the Watchers how the cache's requests fare. An informer itself tells of a failure, and not of its end.
type observer struct {
	next http.RoundTripper

	mu       sync.Mutex
	watchers []Watcher
}

func (o *observer) add(w Watcher) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.watchers = append(o.watchers, w)
}

func (o *observer) RoundTrip(req *http.Request) (*http.Response, error) {
	reply, err := o.next.RoundTrip(req)
	failure := err
	if err == nil && reply.StatusCode != http.StatusOK {
		failure = errors.New("the API server answers " + reply.Status)
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	for _, w := range o.watchers {
		w.tried(path.Base(req.URL.Path), req.URL.Query().Get("watch") == "true", failure)
	}
	return reply, err
}
