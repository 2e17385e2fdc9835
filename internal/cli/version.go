package cli

import (
	"fmt"

	"github.com/spf13/cobra"

	"flux-sharder/internal/version"
)

func (a *app) versionCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "version",
		Short: "Print the version",
		Args:  cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			_, err := fmt.Fprintln(a.Out, "flux-sharder", version.String())
			return err
		},
	}
}
