package scripted

import (
	"context"
	"iter"
	"maps"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"flux-sharder/internal/snapshot"
	"flux-sharder/test/inmemory"
)

// requests is what becomes of the operator's requests. They go by their names, as in "lease <name>".
type requests struct {
	// writes lists those that were tried, and changed names all in Flux's namespace that one has changed or deleted.
	writes  []string
	changed map[string]bool
	// A request that starts with a key of refuse fails, and one that starts with a key of hang gets no answer for now.
	refuse map[string]error
	hang   map[string]bool
	// admit changes a Deployment that is being stored.
	admit func(*appsv1.Deployment)
	// stale is what the cache shows, if that is not the present. hidesNamespaces stalls the watch of those.
	stale           *snapshot.Snapshot
	hidesNamespaces bool
	// beforeCached may be set to delay or fail each read of the cache.
	beforeCached func() error

	tasks []func(context.Context)
	// hanging are the tasks that wait for an answer. Each goes on when it is called, and reports whether it has ended.
	hanging []func() bool
	// wait is how the task that runs spends that time.
	wait func()
}

func newRequests() requests {
	return requests{
		changed:      map[string]bool{},
		refuse:       map[string]error{},
		hang:         map[string]bool{},
		admit:        func(*appsv1.Deployment) {},
		beforeCached: func() error { return nil },
	}
}

// api is a client whose cache has no delay, unless the test has made it stale.
type api struct {
	*inmemory.Client
	cluster *cluster
}

func (a api) Cached(ctx context.Context) (*snapshot.Snapshot, error) {
	if err := a.cluster.beforeCached(); err != nil {
		return nil, err
	}
	if a.cluster.stale != nil {
		return new(*a.cluster.stale), nil
	}
	direct := inmemory.Client{Kind: a.Kind, Serve: func(_ inmemory.Request, apply func() error) error { return apply() }}
	snap, err := direct.Gather(ctx)
	snap.Uncached = false
	return snap, err
}

// snapshot returns Flux's namespace as it is now, for the test to keep or to change.
func (c *cluster) snapshot() *snapshot.Snapshot {
	c.tendPods()
	snap := c.Snapshot()
	snap.Pods = slices.Clone(snap.Pods)
	snap.Leases = slices.Clone(snap.Leases)
	return snap
}

func (c *cluster) serve(r inmemory.Request, apply func() error) error {
	name := r.String()
	if r.Writes() {
		c.writes = append(c.writes, name)
	}
	for c.hangs(name) {
		c.wait()
	}
	for prefix, err := range c.refuse {
		if strings.HasPrefix(name, prefix) {
			return err
		}
	}
	err := apply()
	switch r.Verb {
	case "key", "disown", "namespace":
		c.deliver()
	case "deployment", "pod":
		c.tendPods()
	}
	if err == nil && (r.Verb == "deployment" || r.Verb == "service" || r.Verb == "remove") {
		c.changed[r.Name] = true
	}
	return err
}

func (c *cluster) hangs(request string) bool {
	for prefix := range c.hang {
		if strings.HasPrefix(request, prefix) {
			return true
		}
	}
	return false
}

// admitWrite plays admission and the Deployment controller.
func (c *cluster) admitWrite(old, next any) {
	if d, ok := next.(*appsv1.Deployment); ok && d != nil {
		c.admit(d)
		d.Status = readyStatus(d)
	}
	if pod, ok := old.(*corev1.Pod); ok && next.(*corev1.Pod) == nil {
		c.deletedPods[pod.Name] = true
	}
}

// deliver lets the watches of the objects and the namespaces catch up.
func (c *cluster) deliver() {
	for _, client := range c.watching {
		if !c.hidesNamespaces {
			client.DeliverNamespaces()
		}
		client.DeliverObjects()
	}
}

func (c *cluster) finishTasks() {
	for len(c.tasks) > 0 {
		task := c.tasks[0]
		c.tasks = c.tasks[1:]
		if len(c.hang) == 0 {
			task(c.t.Context())
		} else {
			c.runUntilItHangs(task)
		}
	}
}

func (c *cluster) runUntilItHangs(task func(context.Context)) {
	var wait func()
	next, _ := iter.Pull(func(yield func(struct{}) bool) {
		wait = func() { yield(struct{}{}) }
		c.wait = wait
		task(c.t.Context())
	})
	resume := func() bool {
		c.wait = wait
		_, hangs := next()
		return !hangs
	}
	if !resume() {
		c.hanging = append(c.hanging, resume)
	}
}

// written returns the writes that start with a prefix.
func (c *cluster) written(prefix string) []string {
	return slices.DeleteFunc(slices.Clone(c.writes), func(w string) bool { return !strings.HasPrefix(w, prefix) })
}

// wantChanged checks what has changed in Flux's namespace since the last call.
func (c *cluster) wantChanged(want ...string) {
	c.t.Helper()
	equal(c.t, "changed", want, slices.Sorted(maps.Keys(c.changed)))
	clear(c.changed)
}
