package cli

import (
	"fmt"

	"flux-sharder/internal/snapshot"

	"github.com/spf13/cobra"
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
	flags := a.settingsFlags()
	addInherited(cmd, flags)
	cmd.Args = cobra.NoArgs
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		ctx := cmd.Context()
		client, err := a.locate(ctx, flags, *a.flags.Namespace)
		if err != nil {
			return err
		}
		record, err := client.ReadRecord(ctx)
		if err != nil {
			return err
		}
		if record.Version == "" {
			return fmt.Errorf("no operator is sharding namespace %s: pass --flux-namespace if Flux is elsewhere", client.Namespace)
		}
		if value == "" && record.Entries[snapshot.PausedEntry] == "" {
			done = "flux-sharder is not paused"
		} else if err := client.WriteRecord(ctx, map[string]string{snapshot.PausedEntry: value}); err != nil {
			return err
		}
		_, err = fmt.Fprintln(a.Out, done)
		return err
	}
	return cmd
}
