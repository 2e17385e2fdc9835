package inmemory

import (
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"flux-sharder/internal/kube"
	"flux-sharder/internal/object"
	"flux-sharder/internal/snapshot"
)

// Request names one that a Client makes.
type Request struct {
	// Verb is "read" or "list" for those that change nothing. A write goes by what it writes, such as "lease".
	Verb string
	Name string
}

func (r Request) String() string { return strings.TrimSpace(r.Verb + " " + r.Name) }

// Writes reports whether the API server would audit it as a write.
func (r Request) Writes() bool { return r.Verb != "read" && r.Verb != "list" }

// Client is the operator's API for one process. Its watches deliver only when the test says so.
type Client struct {
	Kind *Kind
	// Now is the process's clock.
	Now func() time.Time
	// Serve decides the fate of a request. It calls apply if and when the request reaches the server.
	Serve func(r Request, apply func() error) error
	// Scrape reads a controller's metrics.
	Scrape func(snapshot.Target) (object.Workers, error)
	// Cache is what the watches of Flux's namespace have delivered.
	Cache   snapshot.Snapshot
	Watcher kube.Watcher

	// position and namespaceEdits are how far the other two watches have got.
	position, namespaceEdits int
	signsKeys                bool
}

func (c *Client) request(verb, name string, apply func() error) error {
	return c.Serve(Request{Verb: verb, Name: name}, func() error {
		c.Kind.mu.Lock()
		defer c.Kind.mu.Unlock()
		return apply()
	})
}

func nothing() error { return nil }

// CanRead implements the operator's API, as do the methods that follow.
func (c *Client) CanRead(context.Context) error { return c.request("read", "", nothing) }

// CheckAccess is a write, as an access review is created.
func (c *Client) CheckAccess(context.Context) error { return c.request("access", "", nothing) }

// APIServerIP is always the same.
func (*Client) APIServerIP(context.Context) (string, error) { return "10.96.0.1", nil }

// Webhooks finds none.
func (*Client) Webhooks(context.Context, []string) []string { return nil }

// Ask calls Scrape.
func (c *Client) Ask(_ context.Context, target snapshot.Target) (object.Workers, error) {
	return c.Scrape(target)
}

// Snapshot returns Flux's namespace as it is now.
func (k *Kind) Snapshot() *snapshot.Snapshot {
	return &snapshot.Snapshot{
		Deployments: k.Deployments.List(),
		Pods:        k.Pods.List(),
		Leases:      k.Leases.List(),
		Services:    k.Services.List(),
		Record:      k.Record,
	}
}

// Gather reads past the cache.
func (c *Client) Gather(context.Context) (*snapshot.Snapshot, error) {
	var snap *snapshot.Snapshot
	err := c.request("read", "", func() error {
		snap = c.Kind.Snapshot()
		snap.Uncached = true
		return nil
	})
	return snap, err
}

// Cached returns the Cache.
func (c *Client) Cached(context.Context) (*snapshot.Snapshot, error) { return new(c.Cache), nil }

// Leases reads past the cache.
func (c *Client) Leases(context.Context) ([]coordinationv1.Lease, error) {
	var leases []coordinationv1.Lease
	err := c.request("read", "", func() error {
		leases = c.Kind.Leases.List()
		return nil
	})
	return leases, err
}

// GetObject reads past the cache.
func (c *Client) GetObject(_ context.Context, id object.ID) (*object.Object, error) {
	var found *object.Object
	err := c.request("read", "", func() error {
		if o := c.Kind.Object(id); o != nil {
			found = new(*o)
		}
		return nil
	})
	return found, err
}

// ListObjects can select by the key label only.
func (c *Client) ListObjects(_ context.Context, opts metav1.ListOptions, each func(*object.Object)) (metav1.ListMeta, error) {
	selector, err := labels.Parse(opts.LabelSelector)
	if err != nil {
		return metav1.ListMeta{}, err
	}
	return metav1.ListMeta{}, c.request("list", "", func() error {
		for _, o := range c.Kind.Objects() {
			if selector.Matches(labels.Set(Merged(nil, labels.Set{object.KeyLabel: Label(o)}))) {
				each(new(*o))
			}
		}
		return nil
	})
}

// Watch lists everything.
func (c *Client) Watch(_ context.Context, w kube.Watcher) error {
	c.Watcher = w
	c.position = len(c.Kind.events)
	c.Cache = *c.Kind.Snapshot()
	c.DeliverNamespaces()
	for _, o := range c.Kind.Objects() {
		w.Objects.Put(new(*o), c.Now())
	}
	return nil
}

// DeliverObjects lets the watch of the objects catch up.
func (c *Client) DeliverObjects() {
	for c.position < len(c.Kind.events) {
		e := c.Kind.events[c.position]
		c.position++
		if e.object == nil {
			c.Watcher.Objects.Delete(e.id)
			continue
		}
		o := new(*e.object)
		c.Watcher.ObjectChanged(c.Watcher.Objects.Put(o, c.Now()), o)
	}
}

// DeliverNamespaces lets the watch of the namespaces catch up.
func (c *Client) DeliverNamespaces() {
	if c.namespaceEdits == c.Kind.namespaceEdits {
		return
	}
	c.namespaceEdits = c.Kind.namespaceEdits
	for _, name := range slices.Sorted(maps.Keys(c.Kind.namespaces)) {
		c.Watcher.NamespaceChanged(name, new(c.Kind.namespaces[name]))
	}
}
