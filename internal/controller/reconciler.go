// Package controller has the Reconciler that shards one kind. It gathers a snapshot, lets
// package fleet decide, and carries the decision out. Its clock and its client are handed in.
package controller

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-logr/logr"
	"k8s.io/utils/clock"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"flux-sharder/internal/events"
	"flux-sharder/internal/fleet"
	"flux-sharder/internal/handover"
	"flux-sharder/internal/kinds"
	"flux-sharder/internal/object"
	"flux-sharder/internal/snapshot"
	"flux-sharder/internal/timing"
)

// Options are all that a Reconciler is given.
type Options struct {
	API      API
	Clock    clock.WithTicker
	Settings fleet.Settings
	Goal     Goal
	// Pace is the kind's. Its zero value leaves the Mover's own.
	Pace kinds.Pace
	Log  logr.Logger
	// Events may be nil.
	Events  func(events.Event)
	Counter Counter
	// Parallel is how many Deployments or final put-backs are written at once, or objects read, if more than one.
	Parallel int
}

// Goal is what a Reconciler runs for: Sharding or a Drain.
type Goal interface {
	// reached is asked after each decision. Nothing more is done once it has reported true.
	reached(*fleet.Decision) bool
	// leads reports whether the decision is this process's to carry out.
	leads(context.Context, *Reconciler, *fleet.Decision) bool
	// save stores what must outlast this process. Without all permissions it only says why nothing is done.
	save(r *Reconciler, d *fleet.Decision, permitted bool)
	// end is the last thing that a process does.
	end(context.Context, *Reconciler)
}

// Reconciler shards the objects of one kind. It has one request, which stands for all of them.
type Reconciler struct {
	opts     Options
	store    object.Store
	inbox    inbox
	reporter *reporter
	mover    *Mover
	tasks    *tasks
	health   *health
	// latest is nil before the first decision. leading says whether that was ours to carry out.
	latest  atomic.Pointer[fleet.Decision]
	leading atomic.Bool

	// turn is held for each reconcile, and guards the fields below it.
	turn sync.Mutex
	// spawn runs a task beside the reconciles. It is nil unless the Reconciler has started, and not stopped.
	spawn  func(func(context.Context))
	memory fleet.Memory
	fences fences
	// cacheBehind means that we wrote something that the cache may not show yet.
	cacheBehind bool
	// permitted means that our RBAC permissions were checked.
	permitted bool
	// webhooksRead is when the rivals' webhooks were last looked for, and recordWritten when the ConfigMap was last written.
	webhooksRead, recordWritten time.Time
}

// New returns a Reconciler that has made no request yet.
func New(opts Options) *Reconciler {
	r := &Reconciler{opts: opts, inbox: newInbox()}
	r.reporter = newReporter(&r.opts)
	r.tasks = newTasks(opts.Clock, r.reporter)
	r.health = newHealth(opts.Clock, r.reporter)
	return r
}

// Reconcile gathers, decides and applies once. It asks to be called again soon, as much that it judges is a silence.
func (r *Reconciler) Reconcile(parent context.Context, _ reconcile.Request) (reconcile.Result, error) {
	again := reconcile.Result{RequeueAfter: timing.Step}
	r.turn.Lock()
	defer r.turn.Unlock()
	if r.spawn == nil {
		return again, nil
	}
	ctx, cancel := context.WithTimeout(parent, timing.Request)
	defer cancel()
	defer r.health.noteReconciled()

	snap, err := r.gather(ctx)
	// The error is logged once, and not by controller-runtime at each try.
	r.reporter.trouble(parent, "gather", err)
	if err != nil {
		// It has been reported, and a backoff would only delay the recovery.
		return again, nil
	}
	d := r.decide(snap)
	r.scrape(d)

	if r.opts.Goal.reached(d) {
		// A process that has led until now stays the leader, so that Stop cleans up after it.
		r.mover.SetMoves(&handover.View{}, nil)
		return reconcile.Result{}, nil
	}
	r.leading.Store(r.opts.Goal.leads(ctx, r, d))
	if r.leading.Load() {
		r.carryOut(ctx, d)
	} else {
		r.mover.SetMoves(&handover.View{}, nil)
	}
	return again, nil
}

func (r *Reconciler) decide(snap *snapshot.Snapshot) *fleet.Decision {
	r.mover.BeginPlan()
	d := fleet.Decide(r.opts.Clock.Now(), &r.opts.Settings, snap, &r.memory)
	r.inbox.publish(&r.latest, d)
	if d.Replanned {
		r.opts.API.SignKeys(d.Placement.Scope.Narrowed())
		r.store.Expire(d.Now)
	}
	if d.Replanned && d.Inventory.Drained {
		r.store.Forgive()
	}
	r.health.noteDecided(d)
	r.reporter.decided(d)
	return d
}

func (r *Reconciler) carryOut(ctx context.Context, d *fleet.Decision) {
	permitted := r.checkAccess(ctx, d)
	r.opts.Goal.save(r, d, permitted)
	if !permitted {
		// This view allows no move, and only says how long a transit may take.
		r.updateMover(d, &handover.View{Lease: d.View.Lease})
		return
	}
	// What the decision has withdrawn must stop before any request that may be slow.
	r.updateMover(d, r.view(d))
	r.raiseFences(ctx, d)
	r.mover.SetView(r.view(d))
	r.freeLeases(ctx, d)
	r.lowerFences(ctx, d)
	r.apply(d)
	r.probe(d)
}

func (r *Reconciler) updateMover(d *fleet.Decision, view *handover.View) {
	if !d.Replanned {
		r.mover.SetView(view)
		return
	}
	// What is in transit and has nowhere to go returns, whoever sent it off and whatever else is allowed.
	moves := slices.Clip(d.Placement.Moves)
	for _, o := range d.Survey.InTransit {
		if answersFor(d, o) {
			moves = append(moves, handover.Move{Object: o, To: o.Key, Reason: handover.PutBack})
		}
	}
	r.mover.SetMoves(view, moves)
}

// answersFor reports whether an object that is in transit is ours to move on or to put back.
func answersFor(d *fleet.Decision, o *object.Object) bool {
	if !o.InTransit || d.Inventory.Outranked || d.Placement.Scope.OfOtherInstall(o) {
		return false
	}
	// Unless it holds the leader's Lease, a drain of one shard may be running beside a drain of another.
	return d.Settings.Concerns(o.Key) || snapshot.HeldByDrain(d.Snapshot.Lease(snapshot.LeaderLease))
}

// checkAccess checks all permissions before the first change, so that a missing one stops us before
// we begin and not halfway. The check is itself a write, and a restart with nothing to do makes none.
func (r *Reconciler) checkAccess(ctx context.Context, d *fleet.Decision) bool {
	nothingToDo := len(d.Provision.Changes)+len(d.Provision.Services)+len(d.Placement.Moves) == 0
	if r.permitted || nothingToDo {
		return true
	}
	r.permitted = r.tasks.attempt(ctx, "access", r.opts.API.CheckAccess)
	return r.permitted
}

// objectChanged is called by the watch, and does only what cannot wait for a plan. old is nil for a new object.
func (r *Reconciler) objectChanged(old, o *object.Object) {
	d := r.latest.Load()
	if d == nil || !r.leading.Load() || d.Inventory.Yielding {
		return
	}
	// What another install's objects do says nothing of our shards, and their keys are not ours to restore.
	if scope := d.Placement.Scope; old != nil && scope.OfOtherInstall(old) && scope.OfOtherInstall(o) {
		return
	}
	now := r.opts.Clock.Now()
	if fetch, fetched := snapshot.FetchBetween(old, o, now); fetched {
		r.inbox.update(func(in *snapshot.Snapshot) { in.Fetches = append(in.Fetches, fetch) })
	}
	if old != nil && old.Key == o.Key {
		r.mover.Changed(o.ID)
	} else if move, displaced := d.Restore(old, o, now); displaced {
		r.mover.Rush(move)
	} else if move, admitted := r.inbox.admit(&r.latest, o); admitted {
		r.mover.Rush(move)
	} else {
		r.mover.Changed(o.ID)
	}
}
