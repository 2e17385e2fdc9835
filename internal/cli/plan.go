package cli

import (
	"context"
	"slices"

	"github.com/spf13/cobra"

	"flux-sharder/internal/clone"
	"flux-sharder/internal/events"
	"flux-sharder/internal/fleet"
	"flux-sharder/internal/report"
)

func (a *app) planCommand() *cobra.Command {
	flags := a.settingsFlags()
	cmd := &cobra.Command{
		Use:   "plan --shards=N",
		Short: "Show what the operator would do, and change nothing",
		Long: `Check the Flux install, and show the load before and after and each move with
its reason. It only reads, and works before anything is installed. Where an
operator runs, flags that are not given are the operator's. Exits with 3 when the
install cannot be sharded as it is.`,
		Example: `  flux-sharder plan --shards=4
  flux-sharder plan --shards=auto --group-by=label:team -o yaml`,
		Args: cobra.NoArgs,
	}
	output := addOutput(cmd)
	cmd.Flags().SortFlags = false
	cmd.Flags().AddFlagSet(flags.set)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		targets, err := a.openCounted(cmd.Context(), flags)
		if err != nil {
			return err
		}
		plans := make([]*report.Plan, len(targets))
		for i, t := range targets {
			t.settings.Preview = true
			view, err := t.look(cmd.Context())
			if err != nil {
				return err
			}
			plans[i] = report.NewPlan(view, t.checkPolicies(cmd.Context(), view))
		}
		if err := output.print(a.Out, report.NewPlans(plans)); err != nil || !slices.ContainsFunc(plans, func(p *report.Plan) bool { return p.Blocked }) {
			return err
		}
		return errBlocked
	}
	return cmd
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
