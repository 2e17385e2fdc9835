package main

import (
	"context"
	"strings"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
)

// stuckPrefix begins the names of the releases whose claims are never bound.
const stuckPrefix = "stuck-"

// volumes stands in for a storage provisioner. The test chart's install waits for its claim.
type volumes struct {
	// stuck counts the claims that stay pending, each of which holds a worker.
	stuck atomic.Int32
}

// provideVolumes binds each new claim after a delay, until ctx ends.
func provideVolumes(ctx context.Context, config *rest.Config, delay time.Duration) (*volumes, error) {
	clientset, err := kubernetes.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	v := &volumes{}
	bind := func(claim *corev1.PersistentVolumeClaim) {
		_, err := clientset.CoreV1().PersistentVolumeClaims(claim.Namespace).Patch(ctx, claim.Name, types.MergePatchType,
			[]byte(`{"status":{"phase":"Bound"}}`), metav1.PatchOptions{}, "status")
		if err != nil && ctx.Err() == nil {
			progress("binding %s/%s: %v", claim.Namespace, claim.Name, err)
		}
	}
	_, informer := cache.NewInformerWithOptions(cache.InformerOptions{
		ListerWatcher: cache.NewListWatchFromClient(clientset.CoreV1().RESTClient(), "persistentvolumeclaims", metav1.NamespaceAll, fields.Everything()),
		ObjectType:    &corev1.PersistentVolumeClaim{},
		Handler: cache.ResourceEventHandlerFuncs{AddFunc: func(object any) {
			if claim := object.(*corev1.PersistentVolumeClaim); strings.HasPrefix(claim.Name, stuckPrefix) {
				v.stuck.Add(1)
			} else {
				time.AfterFunc(delay, func() { bind(claim) })
			}
		}},
	})
	go informer.RunWithContext(ctx)
	if !cache.WaitForCacheSync(ctx.Done(), informer.HasSynced) {
		return nil, ctx.Err()
	}
	return v, nil
}
