package fakeflux

import (
	"context"
	"errors"
	"sync"
	"time"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"

	"flux-sharder/test/model"
)

const (
	requestedAt   = "reconcile.fluxcd.io/requestedAt"
	maxRetryDelay = 15 * time.Minute
)

// controller is a simulated controller: a cache of the objects that match its selector, a
// queue and workers.
type controller struct {
	*container
	storage *Storage
	api     rest.Interface
	cache   cache.Store
	queue   workqueue.TypedRateLimitingInterface[string]
	// building holds a token while kustomize-controller builds, which it does for one object at a time.
	building chan struct{}
}

func (c *container) runController(ctx context.Context) error {
	api, err := c.program.client(c.config)
	if err != nil {
		return err
	}
	h := &controller{container: c, storage: c.kubelet.Storage, api: api, building: make(chan struct{}, 1)}
	h.queue = workqueue.NewTypedRateLimitingQueue(
		workqueue.NewTypedItemExponentialFailureRateLimiter[string](c.flags.minRetryDelay, maxRetryDelay))

	namespace := c.namespace
	if c.flags.allNamespaces {
		namespace = metav1.NamespaceAll
	}
	var informer cache.Controller
	h.cache, informer = cache.NewInformerWithOptions(cache.InformerOptions{
		ListerWatcher: cache.NewFilteredListWatchFromClient(api, c.program.resource(), namespace,
			func(options *metav1.ListOptions) { options.LabelSelector = c.flags.selector }),
		ObjectType: c.program.empty,
		Handler: cache.ResourceEventHandlerFuncs{
			AddFunc:    func(object any) { h.queue.Add(nameOf(object.(model.Object))) },
			UpdateFunc: func(old, object any) { h.updated(old.(model.Object), object.(model.Object)) },
		},
	})
	c.kubelet.sources.watchers.Store(h, true)
	defer c.kubelet.sources.watchers.Delete(h)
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
func (h *controller) updated(old, object model.Object) {
	if old.GetUID() != object.GetUID() || old.GetGeneration() != object.GetGeneration() || old.GetAnnotations()[requestedAt] != object.GetAnnotations()[requestedAt] {
		h.queue.Add(nameOf(object))
	}
}

func (h *controller) worker(ctx context.Context) {
	for {
		name, closed := h.queue.Get()
		if closed || h.gate.pass(ctx) != nil {
			return
		}
		end := h.gauges.begin(name)
		h.process(ctx, name)
		end()
		h.queue.Done(name)
	}
}

// process reconciles one object, and queues its next reconcile.
func (h *controller) process(ctx context.Context, name string) {
	object := h.cached(name)
	if object == nil {
		h.queue.Forget(name)
		return
	}
	after, err := h.program.reconcile(ctx, h, model.Copy(object))
	if errors.Is(err, model.ErrDependency) {
		after = h.flags.requeueDependency
	} else if err != nil {
		h.queue.AddRateLimited(name)
		return
	}
	h.queue.Forget(name)
	if after > 0 {
		h.queue.AddAfter(name, after)
	}
}

// cached returns the object, or nil if this controller does not see it.
func (h *controller) cached(name string) model.Object {
	object, found, _ := h.cache.GetByKey(name)
	if !found {
		return nil
	}
	return object.(model.Object)
}

func nameOf(object model.Object) string { return object.GetNamespace() + "/" + object.GetName() }

func (p *program) client(base *rest.Config) (*rest.RESTClient, error) {
	scheme := runtime.NewScheme()
	if err := errors.Join(helmv2.AddToScheme(scheme), kustomizev1.AddToScheme(scheme)); err != nil {
		return nil, err
	}
	config := rest.CopyConfig(base)
	config.APIPath, config.GroupVersion = "/apis", &p.api
	config.NegotiatedSerializer = serializer.NewCodecFactory(scheme).WithoutConversion()
	return rest.RESTClientFor(config)
}
