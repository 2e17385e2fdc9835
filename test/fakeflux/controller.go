package fakeflux

import (
	"context"
	"sync"
	"time"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"
)

const (
	helmReleases       = "helmreleases"
	requestedAt        = "reconcile.fluxcd.io/requestedAt"
	maxRetryDelay      = 15 * time.Minute
	cacheCatchUpPeriod = 10 * time.Millisecond
)

// controller is the simulated helm-controller: a cache of the releases that match its selector, a
// queue and workers.
type controller struct {
	*container
	storage *Storage
	api     rest.Interface
	cache   cache.Store
	queue   workqueue.TypedRateLimitingInterface[string]
}

func (c *container) runController(ctx context.Context) error {
	api, err := helmReleaseClient(c.config)
	if err != nil {
		return err
	}
	h := &controller{container: c, storage: c.kubelet.Storage, api: api}
	h.queue = workqueue.NewTypedRateLimitingQueue(
		workqueue.NewTypedItemExponentialFailureRateLimiter[string](c.flags.minRetryDelay, maxRetryDelay))

	namespace := c.namespace
	if c.flags.allNamespaces {
		namespace = metav1.NamespaceAll
	}
	var informer cache.Controller
	h.cache, informer = cache.NewInformerWithOptions(cache.InformerOptions{
		ListerWatcher: cache.NewFilteredListWatchFromClient(api, helmReleases, namespace,
			func(options *metav1.ListOptions) { options.LabelSelector = c.flags.selector }),
		ObjectType: &helmv2.HelmRelease{},
		Handler: cache.ResourceEventHandlerFuncs{
			AddFunc:    func(object any) { h.queue.Add(nameOf(object.(*helmv2.HelmRelease))) },
			UpdateFunc: func(old, object any) { h.updated(old.(*helmv2.HelmRelease), object.(*helmv2.HelmRelease)) },
		},
	})
	c.gauges.keep(ctx, &c.gate, h.queue.Len)
	var workers sync.WaitGroup
	for range c.flags.concurrent {
		workers.Go(func() { h.worker(ctx) })
	}
	context.AfterFunc(ctx, h.queue.ShutDown)
	informer.RunWithContext(ctx)
	workers.Wait()
	return nil
}

// updated reacts to a new generation or a reconcile request, and to nothing else.
func (h *controller) updated(old, release *helmv2.HelmRelease) {
	if old.UID != release.UID || old.Generation != release.Generation || old.Annotations[requestedAt] != release.Annotations[requestedAt] {
		h.queue.Add(nameOf(release))
	}
}

func (h *controller) worker(ctx context.Context) {
	for {
		name, closed := h.queue.Get()
		if closed || h.gate.pass(ctx) != nil {
			return
		}
		end := h.gauges.begin(name)
		if release := h.cached(name); release == nil {
			h.queue.Forget(name)
		} else if after, err := h.reconcile(ctx, release); err != nil {
			h.queue.AddRateLimited(name)
		} else {
			h.queue.Forget(name)
			if after > 0 {
				h.queue.AddAfter(name, after)
			}
		}
		end()
		h.queue.Done(name)
	}
}

// cached returns a copy of the release, or nil if this controller does not see it.
func (h *controller) cached(name string) *helmv2.HelmRelease {
	object, found, _ := h.cache.GetByKey(name)
	if !found {
		return nil
	}
	return object.(*helmv2.HelmRelease).DeepCopy()
}

func nameOf(release *helmv2.HelmRelease) string { return release.Namespace + "/" + release.Name }

func helmReleaseClient(base *rest.Config) (*rest.RESTClient, error) {
	scheme := runtime.NewScheme()
	if err := helmv2.AddToScheme(scheme); err != nil {
		return nil, err
	}
	config := rest.CopyConfig(base)
	config.APIPath, config.GroupVersion = "/apis", &helmv2.GroupVersion
	config.NegotiatedSerializer = serializer.NewCodecFactory(scheme).WithoutConversion()
	return rest.RESTClientFor(config)
}
