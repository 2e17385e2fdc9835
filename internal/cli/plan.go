package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"
	networkingv1 "k8s.io/api/networking/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"flux-sharder/internal/report"
	"flux-sharder/internal/shard"
)

func (a *app) planCommand() *cobra.Command {
	flags := newSettingsFlags()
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
		t, err := a.open(cmd.Context(), flags, *a.kube.Namespace)
		if err != nil {
			return err
		}
		if !t.counted {
			return errNoCount
		}
		t.settings.Preview = true
		view, err := t.look(cmd.Context())
		if err != nil {
			return err
		}
		if err := output.print(a.Out, report.NewPlan(view, t.checkPolicies(cmd.Context(), view))); err != nil || !view.Blocked {
			return err
		}
		return errBlocked
	}
	return cmd
}

var errNoCount = usagef("--shards is required: say how many shards to run, such as --shards=4")

func (t *target) checkPolicies(ctx context.Context, view report.View) []shard.Problem {
	if view.Template == nil || view.Count == 0 {
		return nil
	}
	policies, err := t.policies(ctx)
	if err != nil {
		return []shard.Problem{{Reason: shard.ReasonNetworkPolicy, Message: err.Error(), Fix: "run plan as someone who may list them"}}
	}
	return shard.CheckPolicies(view.Source, view.Template, policies)
}

func (t *target) policies(ctx context.Context) ([]networkingv1.NetworkPolicy, error) {
	var list networkingv1.NetworkPolicyList
	if err := t.List(ctx, &list, client.InNamespace(t.settings.Namespace)); err != nil {
		return nil, fmt.Errorf("the NetworkPolicies were not checked: %w", err)
	}
	return list.Items, nil
}
