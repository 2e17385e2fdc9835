package controller

import (
	"context"
	"slices"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"flux-sharder/internal/fleet"
	"flux-sharder/internal/kube"
	"flux-sharder/internal/object"
	"flux-sharder/internal/snapshot"
	"flux-sharder/internal/timing"
)

// Drain is the Goal of emptying one shard or all, which must have been marked in the cluster. It leaves
// the work to an operator that leads, and only watches. Otherwise it takes the leader's Lease and does the work.
type Drain struct {
	// Key is the shard, or "" for all.
	Key string
	// Name tells this process from others in the Lease.
	Name string
	// ExpiredLease is the version of the leader's Lease, if that is known to have run out already.
	ExpiredLease string
	// Progress is told of each decision, and Done that the goal is reached.
	Progress func(*fleet.Decision, Remains)
	Done     func()

	// Last is the latest decision, and Undone means that it showed no mark any more.
	Last   *fleet.Decision
	Undone bool

	// hasWork means that the latest decision leaves something to be done.
	hasWork bool
	// lastWork is when one last did, or we last held the Lease.
	lastWork time.Time
	// lease is the leader's as we last wrote it, at renewed. It is nil unless we hold it.
	lease   *coordinationv1.Lease
	renewed time.Time
	// seenVersion is the version of that Lease under another holder, and seenAt is when it first showed.
	seenVersion string
	seenAt      time.Time
}

// All reports whether it is a drain of all shards.
func (g *Drain) All() bool { return g.Key == "" }

// Settings returns those for its Reconciler, from a decision by the operator's.
func (g *Drain) Settings(first *fleet.Decision) fleet.Settings {
	settings := first.Fixed()
	settings.Only = g.Key
	settings.Unelected = false
	if g.All() {
		settings.Shards = 0
		settings.Policy.Rules = nil
		// The pools keep their other settings, in case a shard has to be created again.
		for i := range settings.Named {
			settings.Named[i].Shards = 0
		}
	}
	return settings
}

func (g *Drain) reached(d *fleet.Decision) bool {
	left := g.Remains(d)
	g.Last = d
	g.Progress(d, left)
	g.Undone = !g.marked(d)
	_, unstored := withClaims(d)
	g.hasWork = !left.Done() || abandonedTransit(d)
	if g.hasWork || g.lease != nil || g.lastWork.IsZero() {
		g.lastWork = d.Now
	}
	if !g.Undone && (g.hasWork || unstored || !g.answered(d)) {
		return false
	}
	g.Done()
	return true
}

// abandonedTransit reports whether an object is in transit while no operator leads. A drain of any shard puts that back.
func abandonedTransit(d *fleet.Decision) bool {
	if _, leads := d.Snapshot.Leader(d.Now); leads || d.Inventory.Outranked {
		return false
	}
	return slices.ContainsFunc(d.Survey.InTransit, func(o *object.Object) bool { return !d.Placement.Scope.OfOtherInstall(o) })
}

func (g *Drain) marked(d *fleet.Decision) bool {
	if g.All() {
		return d.Snapshot.Record.Entries[snapshot.DrainedEntry] == "true"
	}
	sh := d.Inventory.Shard(g.Key)
	return sh == nil || sh.Deployment == nil || sh.Drained()
}

// answered reports whether no operator can still be unaware of a drain of all shards: it has said that it knows, or there is
// none. One without leader election has no sign of life but that answer, which it gives once we have given up the Lease.
func (g *Drain) answered(d *fleet.Decision) bool {
	record := d.Snapshot.Record
	if !g.All() || fleet.Recall(record).Drained || !record.HasOperator() || d.Inventory.Yielding {
		return true
	}
	elects, leads := d.Snapshot.Leader(d.Now)
	return !leads && (elects || d.Now.Sub(g.lastWork) >= timing.QuickRequest)
}

func (g *Drain) leads(ctx context.Context, r *Reconciler, d *fleet.Decision) bool {
	if !g.hasWork {
		// An operator's answer may lack a claim that only we know of. Adding one needs no Lease, as an operator keeps it.
		g.save(r, d, true)
		g.end(ctx, r)
		return false
	}
	if g.lease != nil {
		// Another holder may only be a cache that lags. The API server settles that at once, by refusing a renewal or not.
		contested := snapshot.Holder(d.Snapshot.Lease(snapshot.LeaderLease)) != g.holder()
		if contested || r.opts.Clock.Since(g.renewed) >= timing.FluxLease.Retry {
			g.renew(ctx, r)
		}
		return g.lease != nil
	}
	current := d.Snapshot.Lease(snapshot.LeaderLease)
	if g.isFree(current, d.Now) {
		g.write(ctx, r, current)
		// What was decided beside an operator may be out of date, so the work begins as after a restart.
		r.memory = fleet.Memory{}
		r.cacheBehind = true
		return false
	}
	// An operator that shards only another kind leads, and does none of this work.
	return d.Snapshot.Record.OtherKind && !snapshot.HeldByDrain(current)
}

// isFree follows leader election: another holder's Lease runs out once it has not changed for its duration, by our own clock.
func (g *Drain) isFree(lease *coordinationv1.Lease, now time.Time) bool {
	if snapshot.Holder(lease) == "" || lease.ResourceVersion == g.ExpiredLease || snapshot.Holder(lease) == g.holder() {
		return true
	}
	if lease.ResourceVersion != g.seenVersion {
		g.seenVersion = lease.ResourceVersion
		g.seenAt = now
	}
	return now.Sub(g.seenAt) >= timing.FluxLease.Duration
}

func (g *Drain) holder() string { return snapshot.DrainHolder + g.Name }

// renew forgets the Lease if another has taken it, or if it could not be renewed in time.
func (g *Drain) renew(ctx context.Context, r *Reconciler) {
	g.write(ctx, r, g.lease)
	if r.opts.Clock.Since(g.renewed) >= timing.FluxLease.RenewDeadline() {
		g.lease = nil
	}
}

// write takes or renews the very version of the Lease that it is given.
func (g *Drain) write(ctx context.Context, r *Reconciler, over *coordinationv1.Lease) {
	now := r.opts.Clock.Now()
	lease := r.heldBy(g.holder(), snapshot.LeaderLease, over, timing.FluxLease.Duration)
	r.tasks.attempt(ctx, "lead", func(ctx context.Context) error {
		err := r.opts.API.Put(ctx, lease)
		switch {
		case err == nil:
			g.lease = lease
			g.renewed = now
		case lostRace(err) || apierrors.IsNotFound(err):
			g.lease = nil
		}
		return wrap("taking the Lease "+snapshot.LeaderLease+", as no operator does the drain", client.IgnoreNotFound(err))
	})
}

// end starts the shards that the drain has stopped, and gives up the Lease. That is deleted, so that an uninstall leaves none.
func (g *Drain) end(ctx context.Context, r *Reconciler) {
	if g.lease == nil && !r.leading.Load() {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, timing.QuickRequest)
	defer cancel()
	r.startStopped(ctx)
	if g.lease != nil {
		// The renewal shows that the Lease is still ours to delete.
		g.renew(ctx, r)
	}
	if g.lease != nil {
		r.reporter.trouble(ctx, "lead", wrap("deleting the Lease "+snapshot.LeaderLease, r.opts.API.Remove(ctx, g.lease)))
	}
	g.lease = nil
}

// withClaims returns what is stored with the claims of a drain of all shards added, and whether it lacked any.
func withClaims(d *fleet.Decision) (fleet.Stored, bool) {
	stored := fleet.Recall(d.Snapshot.Record)
	all := allClaims(d)
	unstored := d.Inventory.Drained && len(all) > len(stored.Claimed)
	stored.Claimed = all
	return stored, unstored
}

// allClaims returns the claims that are stored together with those of the decision.
func allClaims(d *fleet.Decision) []string {
	return sets.List(sets.New(fleet.Recall(d.Snapshot.Record).Claimed...).Insert(d.Placement.Claimed...))
}

// save adds the drain's claims to what an operator has stored, so that an undo can bring those objects back.
func (*Drain) save(r *Reconciler, d *fleet.Decision, permitted bool) {
	if stored, unstored := withClaims(d); permitted && unstored {
		r.tasks.write("record", "writing ConfigMap "+kube.RecordName, func(ctx context.Context) error {
			return r.opts.API.WriteRecord(ctx, map[string]string{snapshot.MemoryEntry: stored.Entry()})
		})
	}
}
