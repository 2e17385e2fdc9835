package cluster

import (
	"context"
	"encoding/json"
	"io"
	"net/http"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metainternal "k8s.io/apimachinery/pkg/apis/meta/internalversion"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"

	"flux-sharder/internal/release"
)

// WatchReleases keeps store in step with the cluster until ctx ends. It closes
// synced after the first list, and from then on calls changed after each update,
// with a nil old for a new release.
func (c *Client) WatchReleases(ctx context.Context, store *release.Store, synced chan<- struct{}, changed func(old, r *release.Release)) {
	sink := &releaseSink{store: store, changed: changed, synced: sync.OnceFunc(func() { close(synced) })}
	lw := cache.ToListWatcherWithWatchListSemantics(
		&cache.ListWatch{ListWithContextFunc: c.listInto(sink), WatchFuncWithContext: c.watch}, noWatchList{})
	cache.NewReflectorWithOptions(lw, object{}, sink, cache.ReflectorOptions{Name: "helmreleases"}).RunWithContext(ctx)
}

// noWatchList turns streaming lists off: ours is read as a stream from any server.
type noWatchList struct{}

func (noWatchList) IsWatchListSemanticsUnSupported() bool { return true }

// object lets a Release pass through client-go's reflector.
type object struct{ release *release.Release }

func (o object) GetObjectKind() schema.ObjectKind { return schema.EmptyObjectKind }
func (o object) DeepCopyObject() runtime.Object   { return o }
func (o object) GetObjectMeta() metav1.Object {
	return &metav1.ObjectMeta{Namespace: o.release.Namespace, Name: o.release.Name, ResourceVersion: o.release.ResourceVersion}
}

// listInto stores each release as it is read, so that a relist never holds two versions of the fleet.
func (c *Client) listInto(sink *releaseSink) cache.ListWithContextFunc {
	return func(ctx context.Context, opts metav1.ListOptions) (_ runtime.Object, err error) {
		list := &metainternal.List{}
		list.ListMeta, err = c.ListReleases(ctx, opts, func(r *release.Release) {
			_ = sink.Update(object{r})
			list.Items = append(list.Items, object{r})
		})
		return list, err
	}
}

func (c *Client) watch(ctx context.Context, opts metav1.ListOptions) (watch.Interface, error) {
	opts.Watch = true
	body, err := c.releaseRequest(opts).Stream(ctx)
	if err != nil {
		return nil, err
	}
	return watch.NewStreamWatcher(&eventDecoder{body, json.NewDecoder(body)},
		apierrors.NewClientErrorReporter(http.StatusInternalServerError, http.MethodGet, "ClientWatchDecoding")), nil
}

type eventDecoder struct {
	body io.Closer
	dec  *json.Decoder
}

func (d *eventDecoder) Close() { _ = d.body.Close() }

// Decode reads an event in one pass, into the fields of a release and of an error at once.
func (d *eventDecoder) Decode() (watch.EventType, runtime.Object, error) {
	var event struct {
		Type   watch.EventType `json:"type"`
		Object struct {
			release.Wire
			Code    int32                 `json:"code"`
			Reason  metav1.StatusReason   `json:"reason"`
			Message string                `json:"message"`
			Details *metav1.StatusDetails `json:"details"`
		} `json:"object"`
	}
	err := d.dec.Decode(&event)
	switch o := &event.Object; {
	case event.Type == watch.Error:
		// An error's status is a string, which err complains about.
		return event.Type, &metav1.Status{Status: metav1.StatusFailure, Code: o.Code, Reason: o.Reason, Message: o.Message, Details: o.Details}, nil
	case err != nil:
		return "", nil, err
	default:
		return event.Type, object{o.Release()}, nil
	}
}

// releaseSink is the reflector's store.
type releaseSink struct {
	store   *release.Store
	changed func(old, r *release.Release)
	synced  func()
	listed  bool
}

func (s *releaseSink) Add(item any) error { return s.Update(item) }

func (s *releaseSink) Update(item any) error {
	r := item.(object).release
	if old := s.store.Put(r, time.Now()); s.listed {
		s.changed(old, r)
	}
	return nil
}

func (s *releaseSink) Delete(item any) error {
	s.store.Delete(item.(object).release.ID)
	return nil
}

// Replace ends a list, whose releases are already stored.
func (s *releaseSink) Replace(items []any, _ string) error {
	listed := make(map[release.ID]struct{}, len(items))
	for _, item := range items {
		listed[item.(object).release.ID] = struct{}{}
	}
	s.store.Retain(listed)
	s.listed = true
	s.synced()
	return nil
}

func (s *releaseSink) Resync() error { return nil }
