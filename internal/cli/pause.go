package cli

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"flux-sharder/internal/config"
	"flux-sharder/internal/kube"
	"flux-sharder/internal/snapshot"
)

func (a *app) pauseCommand() *cobra.Command {
	flags := a.settingsFlags()
	cmd := &cobra.Command{
		Use:   "pause",
		Short: "Stop the operator from moving, rolling or deleting anything",
		Long: `The brake for an incident. A paused operator moves, rolls and deletes nothing,
and does not fail over a dead shard. It still labels new releases. The pause
outlasts a restart of the operator.`,
		Example: "  flux-sharder pause",
		Args:    cobra.NoArgs,
		RunE:    func(cmd *cobra.Command, _ []string) error { return a.pause(cmd.Context(), flags) },
	}
	addSettingsFlags(cmd, flags)
	return cmd
}

func (a *app) resumeCommand() *cobra.Command {
	flags := a.settingsFlags()
	cmd := &cobra.Command{
		Use:     "resume",
		Short:   "End a pause",
		Example: "  flux-sharder resume",
		Args:    cobra.NoArgs,
		RunE:    func(cmd *cobra.Command, _ []string) error { return a.resume(cmd.Context(), flags) },
	}
	addSettingsFlags(cmd, flags)
	return cmd
}

func (a *app) pause(ctx context.Context, flags *config.Flags) error {
	client, _, err := a.openRecord(ctx, flags)
	if err != nil {
		return err
	}
	if err := client.WriteRecord(ctx, map[string]string{snapshot.PausedEntry: "true"}); err != nil {
		return err
	}
	_, err = fmt.Fprintln(a.Out, "paused: nothing is moved, rolled or deleted until flux-sharder resume")
	return err
}

func (a *app) resume(ctx context.Context, flags *config.Flags) error {
	client, record, err := a.openRecord(ctx, flags)
	if err != nil {
		return err
	}
	if record.Entries[snapshot.PausedEntry] == "" {
		_, err = fmt.Fprintln(a.Out, "flux-sharder is not paused")
		return err
	}
	if err := client.WriteRecord(ctx, map[string]string{snapshot.PausedEntry: ""}); err != nil {
		return err
	}
	_, err = fmt.Fprintln(a.Out, "resumed")
	return err
}

// openRecord reads the operator's ConfigMap. It reads nothing else and ignores the stored flags,
// so that a pause works when much else does not.
func (a *app) openRecord(ctx context.Context, flags *config.Flags) (*kube.Client, *snapshot.Record, error) {
	given, err := flags.Gather()
	if err != nil {
		return nil, nil, withExitCode(exitUsage, err)
	}
	if err := checkAlone(given, a.flags.namespace()); err != nil {
		return nil, nil, err
	}
	client, err := a.locate(ctx, flags, a.flags.namespace())
	if err != nil {
		return nil, nil, err
	}
	record, err := client.ReadRecord(ctx)
	if err != nil {
		return nil, nil, err
	}
	if record.Version == "" {
		return nil, nil, fmt.Errorf("no operator is sharding namespace %s: pass --flux-namespace if Flux is elsewhere",
			client.Namespace)
	}
	return client, &record, nil
}
