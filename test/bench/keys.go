package main

import (
	"context"
	"errors"
	"sync"
	"time"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/metadata/metadatainformer"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"

	"flux-sharder/test/fixture"
)

var helmReleases = helmv2.GroupVersion.WithResource("helmreleases")

// keyWatch follows every release's shard key, as a controller's watch would see it.
type keyWatch struct {
	stop context.CancelFunc

	mu     sync.Mutex
	keys   map[string]sighting
	counts map[string]int
}

// sighting is a release's key, and when the watch first showed it.
type sighting struct {
	key string
	at  time.Time
}

// watchKeys returns once it knows the releases that exist.
func watchKeys(ctx context.Context, config *rest.Config) (*keyWatch, error) {
	api, err := metadata.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	w := &keyWatch{keys: map[string]sighting{}, counts: map[string]int{}}
	informer := metadatainformer.NewFilteredMetadataInformer(api, helmReleases, metav1.NamespaceAll, 0, nil, nil).Informer()
	handler, err := informer.AddEventHandler(cache.ResourceEventHandlerFuncs{
		AddFunc: w.see, UpdateFunc: func(_, object any) { w.see(object) },
	})
	if err != nil {
		return nil, err
	}
	ctx, w.stop = context.WithCancel(ctx)
	go informer.RunWithContext(ctx)
	limited, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	if !cache.WaitForCacheSync(limited.Done(), handler.HasSynced) {
		w.stop()
		return nil, errors.New("the releases could not be listed")
	}
	return w, nil
}

func (w *keyWatch) see(object any) {
	release := object.(*metav1.PartialObjectMetadata)
	name, key := release.Namespace+"/"+release.Name, release.Labels[fixture.KeyLabel]
	w.mu.Lock()
	defer w.mu.Unlock()
	if old, known := w.keys[name]; known && old.key == key {
		return
	} else if known {
		w.counts[old.key]--
	}
	w.keys[name] = sighting{key, time.Now()}
	w.counts[key]++
}

// count returns how many releases have a key, which is "" for those with none.
func (w *keyWatch) count(key string) int {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.counts[key]
}

// sighting returns a release's key, which is "" if it has none, and when it got that.
func (w *keyWatch) sighting(name string) sighting {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.keys[name]
}
