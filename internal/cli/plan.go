package cli

import (
	"context"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"flux-sharder/internal/clone"
	"flux-sharder/internal/events"
	"flux-sharder/internal/fleet"
	"flux-sharder/internal/report"
)

func (a *app) planCommand() *cobra.Command {
	var advise bool
	var interval time.Duration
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
pool. That needs no count.`,
		Example: `  flux-sharder plan --shards=4
  flux-sharder plan --shards=auto --group-by=label:team -o yaml
  flux-sharder plan --advise --interval=5m`,
		Args: cobra.NoArgs,
	}
	output := addOutput(cmd)
	cmd.Flags().SortFlags = false
	cmd.Flags().BoolVar(&advise, "advise", false, "measure the controllers, and advise on shards, workers and pools")
	cmd.Flags().DurationVar(&interval, "interval", time.Minute, "with --advise, how long to measure")
	cmd.Flags().AddFlagSet(flags.set)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if !advise && cmd.Flags().Changed("interval") {
			return usagef("--interval goes with --advise: add that, or leave it out")
		} else if err := checkInterval(interval); err != nil {
			return err
		}
		targets, err := a.open(cmd.Context(), flags, *a.flags.Namespace)
		if err != nil {
			return err
		}
		plans, err := plan(cmd.Context(), targets)
		switch {
		case err != nil:
		case advise:
			var all []*report.KindAdvice
			if all, err = a.advise(cmd.Context(), targets, interval); err == nil {
				err = output.print(a.Out, report.NewAdvised(plans, all, flags.poolValues()))
			}
		case plans == nil:
			err = errNoCount
		default:
			err = output.print(a.Out, plans)
		}
		if err == nil && plans != nil && slices.ContainsFunc(plans.All, func(p *report.Plan) bool { return p.Blocked }) {
			return errBlocked
		}
		return err
	}
	return cmd
}

// plan previews each kind that has a count. It returns nil if none has.
func plan(ctx context.Context, targets []*target) (*report.Plans, error) {
	var plans []*report.Plan
	for _, t := range targets {
		if !t.counted {
			continue
		}
		preview := *t
		preview.settings.Preview = true
		view, err := preview.look(ctx)
		if err != nil {
			return nil, err
		}
		plans = append(plans, report.NewPlan(view, t.checkPolicies(ctx, view)))
	}
	if plans == nil {
		return nil, nil
	}
	return report.NewPlans(plans), nil
}

func (t *target) checkPolicies(ctx context.Context, view *fleet.Decision) []events.Event {
	// The pods of all pools have the same labels.
	i := slices.IndexFunc(view.Pools, func(p *fleet.PoolDecision) bool { return p.Inventory.Template != nil && p.Inventory.Count > 0 })
	if i < 0 {
		return nil
	}
	policies, err := t.Policies(ctx)
	warnings := clone.CheckPolicies(view.Inventory.Main, view.Pools[i].Inventory.Template, policies)
	if err != nil {
		warnings = append(warnings, view.Inventory.Say.NetworkPolicy(err.Error(), "run plan as someone who may list them"))
	}
	return warnings
}
