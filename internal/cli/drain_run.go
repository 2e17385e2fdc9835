package cli

import (
	"context"
	"errors"
	"fmt"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/util/uuid"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"

	"flux-sharder/internal/controller"
	"flux-sharder/internal/fleet"
	"flux-sharder/internal/kube"
	"flux-sharder/internal/metrics"
	"flux-sharder/internal/snapshot"
)

// run marks the drain, and waits until it is done.
func (d *drain) run(ctx context.Context, first *fleet.Decision) error {
	if err := d.mark(ctx, first); err != nil {
		return err
	}
	err := d.reconcileUntilDone(ctx, first)
	left := d.Remains(d.Last)
	switch {
	case timedOut(ctx):
		late := fmt.Errorf("timed out with %d left to move%s\n%s", len(left.Movable), obstacle(d.Last, left), d.stands())
		return withExitCode(exitTimeout, late)
	case ctx.Err() != nil:
		return fmt.Errorf("interrupted, which harms no %s\n%s", d.kind.Say.Object, d.stands())
	case d.Undone:
		return errors.New("someone has undone the drain")
	case err != nil:
		return err
	default:
		return d.conclude(ctx, first, d.Last)
	}
}

// reconcileUntilDone runs the operator's Reconciler with the drain as its goal.
func (d *drain) reconcileUntilDone(ctx context.Context, first *fleet.Decision) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	bar := &progress{app: d.app, redraw: isTerminal(d.ErrOut), said: map[string]bool{}}
	defer bar.clear()
	d.Name = string(uuid.NewUUID())
	d.Last = first
	d.Progress = bar.show
	d.Done = cancel
	// The first look has allowed for the API server's clock, which saves watching a dead operator's Lease run out.
	if elects, leads := first.Snapshot.Leader(first.Now); elects && !leads {
		d.ExpiredLease = first.Snapshot.Lease(snapshot.LeaderLease).ResourceVersion
	}

	ctrllog.SetLogger(logr.Discard())
	// The drain takes the leader's Lease itself, as it must also run while an operator holds that.
	mgr, err := d.NewManager(kube.ManagerOptions{Log: logr.New(ctrllog.NullLogSink{})})
	if err != nil {
		return err
	}
	reconciler := controller.New(controller.Options{
		API:      d.Client,
		Clock:    d.app.clock,
		Settings: d.Settings(first),
		Pace:     d.kind.Pace,
		Goal:     &d.Drain,
		Log:      logr.New(errorSink{app: d.app}),
		Events:   bar.event,
		Counter:  metrics.New(d.kind.Say),
		Parallel: parallel,
	})
	if err := reconciler.SetupWithManager(mgr); err != nil {
		return err
	}
	return mgr.Start(ctx)
}

func (d *drain) stands() string {
	return "The drain stands: run the command again to go on, or " + d.undoCommand()
}

// conclude says what has become of a drain that can do no more.
func (d *drain) conclude(ctx context.Context, first, last *fleet.Decision) error {
	if d.All() {
		d.warnOfAdoptedKeys(first)
		d.warnOfForeignKeys(last)
	}
	fixed := d.Remains(last).Fixed
	d.sayFixed(last, fixed)
	if keepShardsAlive(last, fixed) {
		return withExitCode(exitFinding, fmt.Errorf("%s\n%s", d.kind.Say.Sprintf(keptAlive), d.stands()))
	}
	if !d.All() {
		_, err := fmt.Fprintf(d.Out, "%s is empty, and stays so until %s\n", d.Key, d.undoCommand())
		return err
	}
	return d.concludeAll(ctx, last)
}

// concludeAll ends a drain of all shards. It deletes the ConfigMap unless an operator or an undo needs it.
func (d *drain) concludeAll(ctx context.Context, last *fleet.Decision) error {
	// The Leases are read again, as the drain may have given up the leader's since its last decision.
	leases, err := d.Leases(ctx)
	if err != nil {
		return err
	}
	current := snapshot.Snapshot{Leases: leases}
	_, leads := current.Leader(d.now())
	message := d.kind.Say.Sprintf(whereabouts(last))
	// An operator answers a drain in its memory entry, or at least holds its Lease.
	if leads || fleet.Recall(last.Snapshot.Record).Drained {
		message += "; the operator shards nothing until " + d.undoCommand()
	} else if err := d.DropRecord(ctx, func(r snapshot.Record) bool { return !d.keepsRecord && unclaimed(r) }); err != nil {
		return err
	}
	_, err = fmt.Fprintln(d.Out, message)
	d.adviseOnSelector(last)
	return err
}
