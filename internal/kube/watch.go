package kube

import (
	"context"
	"encoding/json"
	"io"
	"net/http"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metainternal "k8s.io/apimachinery/pkg/apis/meta/internalversion"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
	"k8s.io/utils/clock"

	"flux-sharder/internal/kinds"
	"flux-sharder/internal/object"
)

// WatchObjects keeps w.Objects in step with the cluster. It returns after the first list, or when ctx ends.
func (c *Client) WatchObjects(ctx context.Context, w Watcher) {
	s := &sink{Watcher: w, clock: c.clock, synced: make(chan struct{})}
	watchObjects := func(ctx context.Context, opts metav1.ListOptions) (watch.Interface, error) {
		events, err := c.watch(ctx, opts)
		w.tried(c.kind.Say.Resource, true, err)
		return events, err
	}
	listWatch := &cache.ListWatch{ListWithContextFunc: c.listInto(s), WatchFuncWithContext: watchObjects}
	source := cache.ToListWatcherWithWatchListSemantics(listWatch, noWatchList{})
	reflector := cache.NewReflectorWithOptions(source, item{}, s, cache.ReflectorOptions{Name: c.kind.Say.Resource})
	w.Go(reflector.RunWithContext)
	select {
	case <-s.synced:
	case <-ctx.Done():
	}
}

// noWatchList turns streaming lists off: ours is read as a stream from any server.
type noWatchList struct{}

func (noWatchList) IsWatchListSemanticsUnSupported() bool { return true }

// item lets an Object pass through client-go's reflector.
type item struct{ object *object.Object }

func (i item) GetObjectKind() schema.ObjectKind { return schema.EmptyObjectKind }
func (i item) DeepCopyObject() runtime.Object   { return i }
func (i item) GetObjectMeta() metav1.Object {
	return &metav1.ObjectMeta{Namespace: i.object.Namespace, Name: i.object.Name, ResourceVersion: i.object.ResourceVersion}
}

// listInto stores each object as it is read, so that a relist never holds two versions of the fleet.
func (c *Client) listInto(s *sink) cache.ListWithContextFunc {
	return func(ctx context.Context, opts metav1.ListOptions) (runtime.Object, error) {
		list := &metainternal.List{}
		listMeta, err := c.ListObjects(ctx, opts, func(o *object.Object) {
			_ = s.Update(item{object: o})
			list.Items = append(list.Items, item{object: o})
		})
		list.ListMeta = listMeta
		s.tried(c.kind.Say.Resource, false, err)
		return list, err
	}
}

func (c *Client) watch(ctx context.Context, opts metav1.ListOptions) (watch.Interface, error) {
	opts.Watch = true
	body, err := c.stream(ctx, opts)
	if err != nil {
		return nil, err
	}
	decoder := &eventDecoder{body: body, dec: json.NewDecoder(body), kind: c.kind}
	reporter := apierrors.NewClientErrorReporter(http.StatusInternalServerError, http.MethodGet, "ClientWatchDecoding")
	return watch.NewStreamWatcher(decoder, reporter), nil
}

type eventDecoder struct {
	body io.Closer
	dec  *json.Decoder
	kind kinds.Kind
}

func (d *eventDecoder) Close() { _ = d.body.Close() }

// Decode reads an event in one pass. An API server sends its type first.
func (d *eventDecoder) Decode() (watch.EventType, runtime.Object, error) {
	var event watch.EventType
	document := d.kind.New()
	failure := &metav1.Status{}
	err := eachField(d.dec, func(name json.Token) error {
		switch {
		case name == "type":
			return d.dec.Decode(&event)
		case event == watch.Error:
			return d.dec.Decode(failure)
		default:
			return d.dec.Decode(document)
		}
	})
	if err != nil || event == watch.Error {
		return event, failure, err
	}
	return event, item{object: document.Object()}, nil
}

// sink is the reflector's store.
type sink struct {
	Watcher
	clock  clock.PassiveClock
	synced chan struct{}
	listed bool
}

func (s *sink) Add(i any) error { return s.Update(i) }

func (s *sink) Update(i any) error {
	o := i.(item).object
	old := s.Objects.Put(o, s.clock.Now())
	if s.listed {
		s.ObjectChanged(old, o)
	}
	return nil
}

func (s *sink) Delete(i any) error {
	s.Objects.Delete(i.(item).object.ID)
	return nil
}

// Replace ends a list, whose objects are already stored.
func (s *sink) Replace(items []any, _ string) error {
	listed := make(map[object.ID]struct{}, len(items))
	for _, i := range items {
		listed[i.(item).object.ID] = struct{}{}
	}
	s.Objects.Retain(listed)
	if !s.listed {
		s.listed = true
		close(s.synced)
	}
	return nil
}

func (s *sink) Resync() error { return nil }
