// Package controller runs the loop: gather a snapshot, let package fleet decide,
// apply the decision, and report it.
package controller

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"
	"sigs.k8s.io/controller-runtime/pkg/cache"

	"flux-sharder/internal/cluster"
	"flux-sharder/internal/fleet"
	"flux-sharder/internal/handover"
	"flux-sharder/internal/metrics"
	"flux-sharder/internal/placement"
	"flux-sharder/internal/release"
)

const (
	// tick is the time between two steps. A step reads caches only, and new
	// releases do not wait for one.
	tick = 500 * time.Millisecond
	// requestTimeout bounds the requests of one step.
	requestTimeout = 30 * time.Second
)

// Options configure an Engine.
type Options struct {
	Settings fleet.Settings
	// Flags is the JSON that tells the other commands our settings.
	Flags string
	Log   logr.Logger
	// Assist is for an Engine inside a command, which may run beside the operator:
	// it stores nothing but claims, and leaves events and others' fences alone.
	Assist bool
}

// Engine shards one cluster.
type Engine struct {
	Options
	client       *cluster.Client
	cache        cache.Cache
	store        release.Store
	mover        *handover.Mover
	reporter     *reporter
	ready        atomic.Bool
	rivalWebhook atomic.Bool
	tenantLabels chan map[string]string

	// mu makes planning and admitting a new release take turns, so that neither
	// works from what the other has just changed.
	mu                sync.Mutex
	decider           *fleet.Decider
	namespaces        map[string]placement.Namespace
	namespacesVersion uint64

	// The rest belongs to the loop.
	apiServerIP string
	// ahead means that we wrote something that the cache may not show yet.
	ahead atomic.Bool
	// allowed means that our permissions were checked.
	allowed bool
	retries backoff
	fences  map[string]fence
	// unneeded is since when each fence that stands has not been relied on.
	unneeded map[string]time.Time
}

// New returns an Engine that has made no request yet.
func New(client *cluster.Client, opts Options) *Engine {
	e := &Engine{
		Options: opts, client: client, decider: fleet.NewDecider(opts.Settings),
		tenantLabels: make(chan map[string]string, 1),
		namespaces:   map[string]placement.Namespace{}, reporter: &reporter{log: opts.Log, metrics: metrics.New(opts.Settings.Policy.GroupBy.Cozystack())},
	}
	e.mover = handover.NewMover(client.Releases, &e.store, e.reporter)
	return e
}

// Run works until ctx ends. Whatever can heal in the cluster is waited for.
func (e *Engine) Run(ctx context.Context) error {
	ctx, cancel := context.WithCancel(logr.NewContext(ctx, e.Log))
	var wg sync.WaitGroup
	defer wg.Wait()
	defer cancel()

	if !e.Preflight(ctx) {
		return nil
	}
	var err error
	if !e.await(ctx, func(ctx context.Context) error { e.apiServerIP, err = e.client.APIServerIP(ctx); return err }) {
		return nil
	}
	if !e.Assist {
		if err := e.reporter.start(ctx, e.client); err != nil {
			return err
		}
	}
	if err := e.watch(ctx, &wg); err != nil || ctx.Err() != nil {
		return err
	}
	wg.Go(func() { e.mover.Run(ctx) })
	wg.Go(func() { e.labelTenants(ctx) })
	if e.Settings.Migrating() {
		wg.Go(func() { e.watchRivalWebhook(ctx) })
	}
	ticker := time.NewTicker(tick)
	defer ticker.Stop()
	for ctx.Err() == nil {
		e.step(ctx)
		select {
		case <-ctx.Done():
		case <-ticker.C:
		}
	}
	return nil
}

func (e *Engine) step(parent context.Context) {
	ctx, cancel := context.WithTimeout(parent, requestTimeout)
	defer cancel()
	snap, err := e.gather(ctx)
	if err != nil {
		e.reporter.trouble(parent, "gather", err)
		return
	}
	e.reporter.trouble(parent, "gather", nil)
	decision := e.decide(snap)
	e.reporter.notices(decision.Notices, snap.Record.Entries[fleet.SettingsEntry] != "")
	e.reporter.metrics.Decided(decision)
	if !e.mayWrite(ctx, decision) {
		return
	}
	e.attempt(ctx, "record", func() error { return e.saveRecord(ctx, snap.Record, decision) })
	before := e.fences
	e.raiseFences(ctx, decision)
	e.publish(decision)
	e.lowerFences(ctx, decision, before)
	e.apply(ctx, decision)
	e.offerTenantLabels(decision)
	if decision.Probe {
		e.probe(ctx, decision)
	}
}

func (e *Engine) withDecider(do func(*fleet.Decider)) {
	e.mu.Lock()
	defer e.mu.Unlock()
	do(e.decider)
}

func (e *Engine) decide(snap *fleet.Snapshot) *fleet.Decision {
	e.mu.Lock()
	defer e.mu.Unlock()
	snap.APIServerIP, snap.Releases, snap.RivalWebhook = e.apiServerIP, &e.store, e.rivalWebhook.Load()
	snap.Namespaces, snap.NamespacesVersion = e.namespaces, e.namespacesVersion
	decision := e.decider.Step(time.Now(), snap)
	if decision.Replanned {
		// No move may be judged by a view that is older than its plan.
		if e.allowed || len(decision.Moves) == 0 {
			e.publish(decision)
		} else {
			e.mover.SetView(&handover.View{})
		}
		e.mover.SetMoves(decision.Moves)
	}
	return decision
}

// mayWrite checks all permissions before the first change, so that a missing one
// stops us before we begin and not halfway. The check is itself a write, and a
// restart with nothing to do makes none.
func (e *Engine) mayWrite(ctx context.Context, d *fleet.Decision) bool {
	if e.allowed || len(d.Changes) == 0 && len(d.Moves) == 0 && d.Service == nil {
		return true
	}
	e.allowed = e.attempt(ctx, "access", func() error { return e.client.CheckAccess(ctx, e.Settings.Namespace) })
	if !e.allowed {
		e.mover.SetView(&handover.View{})
	}
	return e.allowed
}

// releaseChanged is on the watch's goroutine, and does only what cannot wait for a step.
func (e *Engine) releaseChanged(old, r *release.Release) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if move, ok := e.decider.Observe(old, r, time.Now()); ok {
		e.mover.Rush(move)
	} else {
		e.mover.Changed(r.ID)
	}
}
