package controller

import (
	"cmp"
	"context"
	"math"
	"strings"
	"sync"
	"time"

	"github.com/go-logr/logr"
	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	ctrlcontroller "sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"flux-sharder/internal/kube"
	"flux-sharder/internal/snapshot"
	"flux-sharder/internal/timing"
)

// SetupWithManager has the Reconciler run while the manager leads. Its API must read from the manager's cache.
//
// The objects of the kind are not in that cache, which would hold each one whole.
// They have a streaming watch of their own, which Start begins.
func (r *Reconciler) SetupWithManager(mgr manager.Manager) error {
	if err := mgr.Add(manager.RunnableFunc(r.Run)); err != nil {
		return err
	}
	wake := handler.EnqueueRequestsFromMapFunc(func(context.Context, client.Object) []reconcile.Request {
		return []reconcile.Request{{}}
	})
	return builder.ControllerManagedBy(mgr).
		Named("sharder_"+strings.ToLower(r.opts.Settings.Program.Say.Kind)).
		WithOptions(ctrlcontroller.Options{
			// Whatever can heal in the cluster is waited for, and the health checks report it.
			CacheSyncTimeout: math.MaxInt64,
			// After a panic the memory cannot be trusted, and a new process starts from what is stored.
			RecoverPanic: new(false),
			// The plain queue is enough for one request.
			UsePriorityQueue: new(false),
			// A command may set up one manager after another.
			SkipNameValidation: new(true),
		}).
		WatchesRawSource(source.Func(func(_ context.Context, queue workqueue.TypedRateLimitingInterface[reconcile.Request]) error {
			// The first reconcile is due also in a namespace that has nothing to watch.
			queue.Add(reconcile.Request{})
			return nil
		})).
		Watches(&appsv1.Deployment{}, wake).
		Watches(&corev1.Pod{}, wake).
		Watches(&corev1.Service{}, wake).
		Watches(&corev1.ConfigMap{}, wake).
		Watches(&coordinationv1.Lease{}, wake, builder.WithPredicates(predicate.Funcs{UpdateFunc: holderChanged})).
		Complete(r)
}

// holderChanged leaves a mere renewal to the next periodic reconcile.
func holderChanged(e event.UpdateEvent) bool {
	return snapshot.Holder(e.ObjectOld.(*coordinationv1.Lease)) != snapshot.Holder(e.ObjectNew.(*coordinationv1.Lease))
}

// Run does all that goes on beside the reconciles, from Start to Stop. It returns when ctx ends.
func (r *Reconciler) Run(ctx context.Context) error {
	ctx, cancel := context.WithCancel(logr.NewContext(ctx, r.opts.Log))
	defer cancel()
	var running sync.WaitGroup
	spawn := func(task func(context.Context)) {
		running.Go(func() { task(ctx) })
	}
	r.health.begin()
	spawn(func(ctx context.Context) { r.repeat(ctx, timing.Recheck, r.health.check) })
	err := r.Start(ctx, spawn)
	if err == nil && ctx.Err() == nil {
		r.repeat(ctx, timing.Sweep, r.Sweep)
	}

	cancel()
	r.turn.Lock()
	r.spawn = nil
	r.turn.Unlock()
	running.Wait()
	r.Stop(context.WithoutCancel(ctx))
	return err
}

// Preflight waits until the cluster can be read, saying once what is in the way. It reports false if ctx ends first.
func (r *Reconciler) Preflight(ctx context.Context) bool {
	return Poll(ctx, r.opts.Clock, 2*timing.Recheck, func() bool {
		err := r.tryReading(ctx)
		r.reporter.trouble(ctx, "preflight", err)
		return err == nil
	})
}

func (r *Reconciler) tryReading(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, timing.Request)
	defer cancel()
	var ip string
	err := r.opts.API.CanRead(ctx)
	if err == nil {
		ip, err = r.opts.API.APIServerIP(ctx)
	}
	if apierrors.IsForbidden(err) {
		// This names everything that is missing, and not only the first thing.
		return cmp.Or(r.opts.API.CheckAccess(ctx), err)
	}
	r.inbox.update(func(in *snapshot.Snapshot) { in.APIServerIP = ip })
	return err
}

// Start lists the objects and the namespaces, and watches them. From then on the
// Reconciler is driven by Reconcile and Sweep, and uses spawn for what it does beside them.
func (r *Reconciler) Start(ctx context.Context, spawn func(func(context.Context))) error {
	if !r.Preflight(ctx) {
		return nil
	}
	r.mover = NewMover(r.opts.API, r.opts.Clock, &r.store, r.reporter, spawn)
	r.mover.SetPace(r.opts.Pace)
	err := r.opts.API.Watch(ctx, kube.Watcher{
		Objects:          &r.store,
		ObjectChanged:    r.objectChanged,
		NamespaceChanged: r.inbox.namespaceChanged,
		Failing:          r.health.noteWatch,
		Go:               spawn,
	})
	if err != nil || ctx.Err() != nil {
		return err
	}
	r.health.noteReconciled()
	r.turn.Lock()
	defer r.turn.Unlock()
	r.spawn = spawn
	r.tasks.spawn = spawn
	// The command that starts a drain has just marked it.
	r.cacheBehind = true
	return nil
}

// Sweep takes up the moves that have waited long enough.
func (r *Reconciler) Sweep() { r.mover.Sweep() }

// Poll calls try at once and then at an interval, until that reports that it is done. It reports false if ctx ends first.
func Poll(ctx context.Context, clk clock.WithTicker, interval time.Duration, try func() (done bool)) bool {
	ticker := clk.NewTicker(interval)
	defer ticker.Stop()
	for ctx.Err() == nil {
		if try() {
			return true
		}
		select {
		case <-ctx.Done():
		case <-ticker.C():
		}
	}
	return false
}

// repeat calls do at once and then at an interval, until ctx ends.
func (r *Reconciler) repeat(ctx context.Context, interval time.Duration, do func()) {
	Poll(ctx, r.opts.Clock, interval, func() bool {
		do()
		return false
	})
}

// makeRounds is repeat for what needs a decision, and so waits for the first.
func (r *Reconciler) makeRounds(ctx context.Context, interval time.Duration, round func(context.Context)) {
	if Poll(ctx, r.opts.Clock, timing.Step, func() bool { return r.latest.Load() != nil }) {
		r.repeat(ctx, interval, func() { round(ctx) })
	}
}
