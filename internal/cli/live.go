package cli

import (
	"context"
	"slices"
	"sync"
	"time"

	"flux-sharder/internal/fleet"
	"flux-sharder/internal/fleet/inventory"
	"flux-sharder/internal/kinds"
	"flux-sharder/internal/kube"
	"flux-sharder/internal/object"
	"flux-sharder/internal/report"
	"flux-sharder/internal/snapshot"
	"flux-sharder/internal/sources"
)

// liveTimeout bounds the reading of one controller's metrics, so that a command still answers when a pod does not.
const liveTimeout = 10 * time.Second

// liveReader fills a report.Live. What it cannot read costs that part of the answer, and is named there.
type liveReader struct {
	client *kube.Client
	// mu guards the result, as controllers are read side by side.
	mu sync.Mutex
	report.Live
}

func newLiveReader(client *kube.Client) *liveReader {
	return &liveReader{client: client, Live: report.Live{
		Workers: map[report.ControllerID]object.Workers{},
		Items:   map[object.Reference]*snapshot.Item{},
		Sources: sources.Look{Items: map[string][]*snapshot.Item{}},
	}}
}

func (r *liveReader) miss(what, why string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if unread := (report.Unread{What: what, Why: why}); !slices.Contains(r.Unread, unread) {
		r.Unread = append(r.Unread, unread)
	}
}

// readSourceMetrics reads each source-controller of a snapshot once.
func (r *liveReader) readSourceMetrics(ctx context.Context, view *fleet.Decision) {
	ctx, cancel := context.WithTimeout(ctx, liveTimeout)
	defer cancel()
	r.Sources.Now = view.Now
	r.Sources.Processes = sources.Find(view.Snapshot)
	var readings sync.WaitGroup
	for i := range r.Sources.Processes {
		p := &r.Sources.Processes[i]
		what := "the metrics of " + p.Name
		if p.Unreachable != "" {
			r.miss(what, p.Unreachable)
			continue
		}
		readings.Go(func() {
			queues, err := r.client.MeasureKinds(ctx, p.Target, sources.Kinds())
			p.Queues = queues
			if err != nil {
				r.miss(what, err.Error())
			}
		})
	}
	readings.Wait()
}

// listSources reads the sources of some kinds. There may be thousands.
func (r *liveReader) listSources(ctx context.Context, resources []snapshot.Resource) {
	for _, resource := range resources {
		items, err := r.client.Items(ctx, resource, r.Sources.Watchers().Namespace())
		if err != nil {
			r.miss(resource.Name, err.Error())
		}
		r.Sources.Items[resource.Kind] = items
	}
}

// readSources looks at source-controller, and lists its sources only if its metrics show a reason to.
func (r *liveReader) readSources(ctx context.Context, view *fleet.Decision) {
	r.readSourceMetrics(ctx, view)
	r.listSources(ctx, r.Sources.Suspicious())
}

// readWorkers asks the controllers that have these keys.
func (r *liveReader) readWorkers(ctx context.Context, t *target, view *fleet.Decision, keys []string) {
	ctx, cancel := context.WithTimeout(ctx, liveTimeout)
	defer cancel()
	var readings sync.WaitGroup
	for key, leader := range view.Inventory.Leaders() {
		if !slices.Contains(keys, key) {
			continue
		}
		what := "the metrics of " + t.kind.Say.Shard(object.Where(key))
		address, why := leader.Target()
		if why != "" {
			r.miss(what, why)
			continue
		}
		readings.Go(func() {
			workers, err := t.Ask(ctx, address)
			if err != nil {
				r.miss(what, err.Error())
				return
			}
			r.mu.Lock()
			defer r.mu.Unlock()
			r.Workers[report.ControllerID{Kind: t.kind.Say.Kind, Key: key}] = workers
		})
	}
	readings.Wait()
}

// readStrays finds what has a key and no controller, among the kinds that are not in use.
func (r *liveReader) readStrays(ctx context.Context, snap *snapshot.Snapshot, all []kinds.Kind, inUse []*target) {
	programs := slices.Clone(sources.NeverSharded)
	for _, kind := range all {
		if !slices.ContainsFunc(inUse, func(t *target) bool { return t.kind.Program == kind.Program }) {
			programs = append(programs, sources.Unsharded{Program: kind.Program, Resources: []snapshot.Resource{resourceOf(kind)}})
		}
	}
	for _, program := range programs {
		watchers := sources.Watchers(inventory.ControllersOf(program.Program, snap))
		if !watchers.MayMissKeys() {
			continue
		}
		var keyed []*snapshot.Item
		for _, resource := range program.Resources {
			items, err := r.client.KeyedItems(ctx, resource, watchers.Namespace())
			if err != nil {
				r.miss(resource.Name, err.Error())
			}
			keyed = append(keyed, items...)
		}
		r.Strays = append(r.Strays, watchers.Strays(program.Program, keyed)...)
	}
}

func resourceOf(kind kinds.Kind) snapshot.Resource {
	return snapshot.Resource{
		Kind:     kind.Say.Kind,
		Name:     kind.Say.Resource,
		Group:    kind.API.Group,
		Versions: []string{kind.API.Version},
	}
}

// readWay reads all that could hold one object up.
func (r *liveReader) readWay(ctx context.Context, t *target, view *fleet.Decision, o *object.Object) {
	resources := slices.Concat(sources.Resources, []snapshot.Resource{sources.ExternalArtifacts, resourceOf(t.kind)})
	var keys []string
	for _, step := range report.OnTheWay(view, o) {
		keys = append(keys, step.Key)
		r.readItem(ctx, resources, object.Reference{Kind: t.kind.Say.Kind, ID: step.ID})
	}
	var readings sync.WaitGroup
	readings.Go(func() { r.readWorkers(ctx, t, view, keys) })
	readings.Go(func() { r.readSources(ctx, view) })
	readings.Wait()
}

// readItem reads an object, then its source, and so on.
func (r *liveReader) readItem(ctx context.Context, resources []snapshot.Resource, ref object.Reference) {
	i := slices.IndexFunc(resources, func(resource snapshot.Resource) bool { return resource.Kind == ref.Kind })
	if _, read := r.Items[ref]; read || i < 0 {
		return
	}
	item, err := r.client.Item(ctx, resources[i], ref.ID)
	if err != nil {
		r.miss(resources[i].Name, err.Error())
		return
	}
	r.Items[ref] = item
	if item != nil {
		r.readItem(ctx, resources, item.Source)
	}
}
