package controller

import (
	"context"
	"fmt"
	"reflect"
	"slices"
	"sync"

	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"flux-sharder/internal/cluster"
	"flux-sharder/internal/fleet"
)

// watch starts every watch, and returns once each has listed or ctx has ended.
func (e *Engine) watch(ctx context.Context, wg *sync.WaitGroup) error {
	var err error
	e.cache, err = cache.New(e.client.Config, cache.Options{
		HTTPClient: e.client.HTTP, Mapper: e.client.RESTMapper(),
		DefaultNamespaces:            map[string]cache.Config{e.Settings.Namespace: {}},
		DefaultTransform:             cache.TransformStripManagedFields(),
		DefaultUnsafeDisableDeepCopy: new(true),
		ByObject: map[client.Object]cache.ByObject{
			&corev1.ConfigMap{}: {Field: fields.OneTermEqualSelector("metadata.name", cluster.RecordName)},
		},
	})
	if err != nil {
		return fmt.Errorf("setting up the cache: %w", err)
	}
	for _, kind := range []client.Object{&appsv1.Deployment{}, &corev1.Pod{}, &coordinationv1.Lease{}, &corev1.Service{}, &corev1.ConfigMap{}} {
		if _, err := e.cache.GetInformer(ctx, kind); err != nil {
			return fmt.Errorf("setting up a watch: %w", err)
		}
	}
	namespacesSynced, err := e.watchNamespaces(ctx)
	if err != nil {
		return fmt.Errorf("setting up the watch on namespaces: %w", err)
	}
	releasesSynced := make(chan struct{})
	wg.Go(func() { e.reporter.trouble(ctx, "cache", e.cache.Start(ctx)) })
	wg.Go(func() { e.client.WatchReleases(ctx, &e.store, releasesSynced, e.releaseChanged) })
	e.cache.WaitForCacheSync(ctx)
	toolscache.WaitForCacheSync(ctx.Done(), namespacesSynced)
	select {
	case <-releasesSynced:
	case <-ctx.Done():
	}
	return nil
}

func (e *Engine) watchNamespaces(ctx context.Context) (toolscache.InformerSynced, error) {
	informer, err := e.cache.GetInformer(ctx, cluster.NamespaceMetadata())
	if err != nil {
		return nil, err
	}
	registration, err := informer.AddEventHandler(toolscache.ResourceEventHandlerFuncs{
		AddFunc:    e.namespaceChanged,
		UpdateFunc: func(_, ns any) { e.namespaceChanged(ns) },
		DeleteFunc: func(ns any) {
			name, _ := toolscache.DeletionHandlingMetaNamespaceKeyFunc(ns)
			e.mu.Lock()
			defer e.mu.Unlock()
			delete(e.namespaces, name)
		},
	})
	if err != nil {
		return nil, err
	}
	return registration.HasSynced, nil
}

func (e *Engine) namespaceChanged(object any) {
	ns := object.(metav1.Object)
	facts := cluster.NamespaceFacts(ns)
	e.mu.Lock()
	defer e.mu.Unlock()
	if old, known := e.namespaces[ns.GetName()]; !known || !reflect.DeepEqual(old, facts) {
		e.namespaces[ns.GetName()] = facts
		e.namespacesVersion++
	}
}

// gather reads the cache, or the API server while the cache lacks our own writes:
// deciding on a stale Deployment could roll two shards at once.
func (e *Engine) gather(ctx context.Context) (*fleet.Snapshot, error) {
	cached, err := cluster.Gather(ctx, e.cache, e.Settings.Namespace)
	if err != nil || !e.ahead.Load() {
		return cached, err
	}
	live, err := cluster.Gather(ctx, e.client, e.Settings.Namespace)
	if err != nil {
		return nil, err
	}
	e.ahead.Store(!slices.Equal(versions(cached), versions(live)))
	// Leases always come from the watch, so that they never seem to go back in time.
	live.Leases = cached.Leases
	return live, nil
}

// versions lists the resourceVersions of the kinds that a step writes.
func versions(snap *fleet.Snapshot) []string {
	all := []string{snap.Record.Version}
	for i := range snap.Deployments {
		all = append(all, snap.Deployments[i].ResourceVersion)
	}
	for i := range snap.Services {
		all = append(all, snap.Services[i].ResourceVersion)
	}
	slices.Sort(all)
	return all
}
