package cli

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"flux-sharder/internal/clone"
	"flux-sharder/internal/config"
	"flux-sharder/internal/events"
	"flux-sharder/internal/fleet"
	"flux-sharder/internal/fleet/shards"
	"flux-sharder/internal/report"
	"flux-sharder/internal/snapshot"
)

// planOptions are the flags of plan.
type planOptions struct {
	advise   bool
	interval time.Duration
	output   *format
}

func (a *app) planCommand() *cobra.Command {
	var opts planOptions
	flags := a.settingsFlags()
	cmd := &cobra.Command{
		Use:   "plan --shards=N",
		Short: "Show what the operator would do, and change nothing",
		Long: `Check the Flux install, and show the load before and after and each move with
its reason. It only reads, and works before anything is installed. Where an
operator runs, flags that are not given are the operator's. Exits with 3 when the
install cannot be sharded as it is.

With --advise it also measures the controllers as top does, and says whether
shards would help or only more workers, how many, and which groups deserve a
pool. It also names a chain of dependencies that waits, and a source-controller
that is short of workers or memory. That needs no count.`,
		Example: `  flux-sharder plan --shards=4
  flux-sharder plan --shards=auto --group-by=label:team -o yaml
  flux-sharder plan --advise --interval=5m`,
		Args: cobra.NoArgs,
	}
	opts.output = addOutput(cmd)
	cmd.Flags().SortFlags = false
	cmd.Flags().BoolVar(&opts.advise, "advise", false, "measure the controllers, and advise on shards, workers and pools")
	cmd.Flags().DurationVar(&opts.interval, "interval", time.Minute, "with --advise, how long to measure")
	cmd.Flags().AddFlagSet(flags.Set())
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if !opts.advise && cmd.Flags().Changed("interval") {
			return usagef("--interval goes with --advise: add that, or leave it out")
		}
		if err := checkInterval(opts.interval); err != nil {
			return err
		}
		return a.plan(cmd.Context(), flags, opts)
	}
	return cmd
}

func (a *app) plan(ctx context.Context, flags *config.Flags, opts planOptions) error {
	c, err := a.open(ctx, flags, a.strictly())
	if err != nil {
		return err
	}
	plans, err := a.preview(ctx, c)
	if err != nil {
		return err
	}
	if err := a.printPlans(ctx, c, plans, opts); err != nil {
		return err
	}
	if plans != nil && slices.ContainsFunc(plans.All, func(p *report.Plan) bool { return p.Blocked }) {
		return errBlocked
	}
	return nil
}

func (a *app) printPlans(ctx context.Context, c *cluster, plans *report.Plans, opts planOptions) error {
	if opts.advise {
		advised, err := a.advise(ctx, c, opts.interval)
		if err != nil {
			return err
		}
		return opts.output.print(a.Out, report.NewAdvised(plans, advised.kinds, advised.sources, c.config.PoolValues()))
	}
	if plans == nil {
		return errNoCount
	}
	return opts.output.print(a.Out, plans)
}

// preview returns a plan for each sharded kind, or nil if no kind is sharded.
func (a *app) preview(ctx context.Context, c *cluster) (*report.Plans, error) {
	sharded := c.only(func(t *target) bool { return t.sharded }).targets
	if len(sharded) == 0 {
		return nil, nil
	}
	var plans []*report.Plan
	var snap *snapshot.Snapshot
	for _, t := range sharded {
		preview := *t
		preview.settings.Preview = true
		view, err := preview.look(ctx)
		if err != nil {
			return nil, err
		}
		found := slices.Concat(t.checkPolicies(ctx, view), t.checkPatches(ctx, view))
		plans = append(plans, report.NewPlan(view, found))
		snap = view.Snapshot
	}
	live := newLiveReader(c.client)
	live.readStrays(ctx, snap, a.kinds, sharded)
	return report.NewPlans(plans, &live.Live), nil
}

// poolsWithShards returns the pools that are to have a shard.
func poolsWithShards(view *fleet.Decision) []*shards.Pool {
	return slices.DeleteFunc(slices.Clone(view.Inventory.Pools), func(pool *shards.Pool) bool {
		return pool.Template == nil || pool.Count == 0
	})
}

func (t *target) checkPolicies(ctx context.Context, view *fleet.Decision) []events.Event {
	pools := poolsWithShards(view)
	if len(pools) == 0 {
		return nil
	}
	var warnings []events.Event
	policies, err := t.Policies(ctx)
	for _, pool := range pools {
		warnings = events.Distinct(warnings, clone.CheckPolicies(view.Inventory.Main, pool.Template, policies))
	}
	// What the main controller's pod runs with says more than an autoscaler's recommendation.
	resized := func(e events.Event) bool { return e.Reason == events.ReasonMainIsResized }
	if slices.ContainsFunc(view.Events, resized) {
		warnings = slices.DeleteFunc(warnings, resized)
	}
	if err != nil {
		warnings = append(warnings, view.Inventory.Say.NetworkPolicy(err.Error(), "run plan as someone who may list them"))
	}
	return warnings
}

// checkPatches asks the API server about each pool that has a patch:
// whether it accepts the shard, and whether the shard's service account can work.
func (t *target) checkPatches(ctx context.Context, view *fleet.Decision) []events.Event {
	var problems []events.Event
	inv := view.Inventory
	for _, settings := range view.Settings.AllPools() {
		pool := inv.Pool(settings.Clone.Pool)
		if len(settings.Clone.PodPatch) == 0 || !slices.Contains(poolsWithShards(view), pool) {
			continue
		}
		main := inv.Main.Deployment
		shard := pool.Template.Deployment(pool.Name.Key(0))
		if err := t.Invalid(ctx, shard); err != nil {
			problems = append(problems, inv.Say.BadPodPatch(main, pool.Name.Name(), err))
			continue
		}
		account := shard.Spec.Template.Spec.ServiceAccountName
		if account == main.Spec.Template.Spec.ServiceAccountName {
			continue
		}
		account = cmp.Or(account, "default")
		if fault := t.AccountFault(ctx, account, inv.Main.AllNamespaces); fault != "" {
			problems = append(problems, inv.Say.PoolAccount(pool.Name.Name(), main.Namespace+"/"+account, fault))
		}
	}
	return problems
}
