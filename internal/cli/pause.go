package cli

import (
	"fmt"

	"github.com/spf13/cobra"

	"flux-sharder/internal/cluster"
	"flux-sharder/internal/fleet"
)

func (a *app) pauseCommand() *cobra.Command {
	return a.brake(&cobra.Command{
		Use:   "pause",
		Short: "Stop the operator from moving, rolling or deleting anything",
		Long: `The brake for an incident. A paused operator moves, rolls and deletes nothing,
and does not fail over a dead shard. It still labels new releases. The pause
outlasts a restart of the operator.`,
		Example: "  flux-sharder pause",
	}, "true", "paused: nothing is moved, rolled or deleted until flux-sharder resume")
}

func (a *app) resumeCommand() *cobra.Command {
	return a.brake(&cobra.Command{Use: "resume", Short: "End a pause", Example: "  flux-sharder resume"}, "", "resumed")
}

// brake makes cmd set the pause. It reads as little as it can, so that it works when much else does not.
func (a *app) brake(cmd *cobra.Command, value, done string) *cobra.Command {
	flags := newSettingsFlags()
	addInherited(cmd, flags)
	cmd.Args = cobra.NoArgs
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		ctx := cmd.Context()
		client, namespace, err := a.locate(ctx, flags, *a.kube.Namespace)
		if err != nil {
			return err
		}
		record, err := cluster.ReadRecord(ctx, client, namespace)
		if err != nil {
			return err
		}
		if record.Version == "" {
			return fmt.Errorf("no operator is sharding namespace %s: pass --flux-namespace if Flux is elsewhere", namespace)
		}
		if value == "" && record.Entries[fleet.PausedEntry] == "" {
			done = "flux-sharder is not paused"
		} else if err := client.WriteRecord(ctx, namespace, map[string]string{fleet.PausedEntry: value}); err != nil {
			return err
		}
		_, err = fmt.Fprintln(a.Out, done)
		return err
	}
	return cmd
}
