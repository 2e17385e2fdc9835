package cli

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"flux-sharder/internal/config"
	"flux-sharder/internal/controller"
	"flux-sharder/internal/events"
	"flux-sharder/internal/fleet"
	"flux-sharder/internal/fleet/shards"
	"flux-sharder/internal/object"
	"flux-sharder/internal/snapshot"
)

// drainOptions are the flags of drain.
type drainOptions struct {
	all       bool
	undo      bool
	uninstall bool
	timeout   time.Duration
}

func (a *app) drainCommand() *cobra.Command {
	var opts drainOptions
	flags := a.settingsFlags()
	cmd := &cobra.Command{
		Use:   "drain (SHARD | --all)",
		Short: "Empty one shard, or hand everything back to the main controller",
		Long: `Move a shard's objects to the other shards, each between its actions, and keep
the shard empty. With --all, hand everything back to the main controllers
and delete the shards and their Service. That also cleans up after Flux has gone.

A running operator does the work, and respects the drain until --undo.
Where none leads, the command takes the leader's Lease and does the work itself.
Interrupting is safe: run the command again to go on. Exits with 3 when the
install allows no move, or pinned or quarantined objects keep a shard alive, and
with 4 on timeout.`,
		Example: `  flux-sharder drain shard2
  flux-sharder drain shard2 --undo
  flux-sharder drain kustomize-controller-shard1

  # Before uninstalling
  flux-sharder drain --all --timeout=30m`,
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: a.completeShard(flags),
	}
	cmd.Flags().BoolVar(&opts.all, "all", false, "hand everything back and remove the shards")
	cmd.Flags().BoolVar(&opts.undo, "undo", false, "let the operator use the shard, or all shards, again")
	cmd.Flags().BoolVar(&opts.uninstall, "uninstall", false,
		"with --all, change nothing and exit with 3 if the drain could not finish, or if --undo has called the uninstall off")
	cmd.Flags().DurationVar(&opts.timeout, "timeout", 15*time.Minute, "how long to wait; 0 is for ever")
	addSettingsFlags(cmd, flags, "adopt-keys", "source-deployment")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		shard, err := a.shardToDrain(args, opts)
		if err != nil {
			return err
		}
		if opts.uninstall && (!opts.all || opts.undo) {
			return usagef("--uninstall goes with --all, and not with a shard or --undo")
		}
		return a.runDrain(cmd.Context(), flags, shard, opts)
	}
	return cmd
}

// shardToDrain returns the shard that the argument names. Its key is "" with --all.
func (a *app) shardToDrain(args []string, opts drainOptions) (controllerName, error) {
	switch {
	case opts.timeout < 0:
		return controllerName{}, usagef("--timeout=%s is negative: give a duration such as 15m", opts.timeout)
	case opts.all && len(args) == 0:
		return controllerName{}, nil
	case !opts.all && len(args) == 1:
		return a.parseShard(args[0])
	default:
		return controllerName{}, usagef("name one shard, such as shard2, or pass --all")
	}
}

func (a *app) runDrain(ctx context.Context, flags *config.Flags, shard controllerName, opts drainOptions) error {
	if opts.timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, opts.timeout)
		defer cancel()
	}
	drains, err := a.openDrains(ctx, flags, shard, opts)
	switch {
	case isUsageError(err):
		return err
	case err != nil && timedOut(ctx):
		return withExitCode(exitTimeout, fmt.Errorf("timed out before anything was changed: %w", err))
	case err != nil:
		return err
	case opts.undo:
		return a.undoDrains(ctx, drains)
	default:
		return drains.run(ctx)
	}
}

func timedOut(ctx context.Context) bool { return errors.Is(ctx.Err(), context.DeadlineExceeded) }

// unfinished gives the error of a wait the exit code of a timeout, if that is what ended it.
func unfinished(ctx context.Context, err error) error {
	if timedOut(ctx) {
		return withExitCode(exitTimeout, err)
	}
	return err
}

// drain is the part of one run of the command that is for one kind.
type drain struct {
	*app
	*target
	controller.Drain
	// uninstall means that the drain is worth nothing unless it finishes.
	uninstall bool
	// first is the decision from before the drain changed anything.
	first *fleet.Decision
	// unserved is set in place of first if the cluster has lost the CRD of the kind.
	unserved error
	// keepsRecord means that another kind's drain needs the ConfigMap.
	keepsRecord bool
}

func (d *drain) undoCommand() string {
	if d.All() {
		return "flux-sharder drain --all --undo"
	}
	return "flux-sharder drain " + d.kind.Say.Shard(d.Key) + " --undo"
}

func (d *drain) shard(view *fleet.Decision) (*shards.Shard, error) {
	sh := view.Inventory.Shard(d.Key)
	switch {
	case sh == nil || sh.Deployment == nil:
		return nil, fmt.Errorf("there is no %s in namespace %s: flux-sharder status lists the shards", d.Key, d.settings.Namespace)
	case !sh.Ours():
		return nil, fmt.Errorf("%s is run by Deployment %s, which is not ours", d.Key, sh.Deployment.Name)
	default:
		return sh, nil
	}
}

// checkMain refuses a drain that would wait for ever: nothing moves without a main controller that is known and recent enough.
func (d *drain) checkMain(view *fleet.Decision) error {
	supported := view.Inventory.Main != nil && len(view.Inventory.Main.CheckVersion()) == 0
	usable := supported && !view.Inventory.Yielding && !view.Inventory.FirstInUse().Parked
	if usable || d.All() && (d.Remains(view).Done() || outlivedMain(view)) {
		return nil
	}
	for _, n := range view.Events {
		if n.Severity == events.Error || n.Reason == events.ReasonParked {
			d.sayEvents(n)
		}
	}
	return withExitCode(exitFinding, fmt.Errorf("no %s can move until that is put right, so none was drained", d.kind.Say.Object))
}

// outlivedMain tells a namespace that has lost its main controller from one that never had any.
func outlivedMain(view *fleet.Decision) bool {
	inv := view.Inventory
	if !inv.MainMissing || inv.Yielding {
		return false
	}
	return !view.HoldsNothing() || view.Snapshot.Lease(inv.LeaseName(object.DefaultPool.Key(0))) != nil
}

// check refuses a drain that should not begin.
func (d *drain) check(ctx context.Context, view *fleet.Decision) error {
	if err := d.checkUninstall(ctx, view); err != nil {
		return err
	}
	if view.Inventory.Paused {
		return fmt.Errorf("flux-sharder is paused, and a drain moves %ss: run flux-sharder resume first", d.kind.Say.Object)
	}
	return nil
}

// mark records the drain where an operator finds it.
func (d *drain) mark(ctx context.Context, view *fleet.Decision) error {
	if d.All() {
		return d.WriteRecord(ctx, map[string]string{
			snapshot.DrainedEntry:   "true",
			snapshot.UninstallEntry: d.uninstallEntry(view.Snapshot.Record),
		})
	}
	sh, err := d.shard(view)
	if err != nil {
		return err
	}
	for _, other := range view.Inventory.Pool(object.PoolOf(d.Key)).Shards {
		if other != sh && other.TakesWork() {
			return d.Annotate(ctx, sh.Deployment, shards.DrainedAnnotation, "true")
		}
	}
	return fmt.Errorf("no other shard of its pool can take the %ss of %s: add one, or hand everything back with --all",
		d.kind.Say.Object, d.Key)
}
