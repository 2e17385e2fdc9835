// Package cli is the commands, their flags and their output.
package cli

import (
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/cli-runtime/pkg/genericiooptions"
)

// Exit codes.
const (
	exitFailed = 1
	exitUsage  = 2
)

// exitError is an error with an exit code of its own.
type exitError struct {
	error
	code int
}

func (e exitError) Unwrap() error { return e.error }

func usagef(format string, args ...any) error {
	return exitError{fmt.Errorf(format, args...), exitUsage}
}

// app is what all commands share.
type app struct {
	genericiooptions.IOStreams
	kube *genericclioptions.ConfigFlags
}

// Main runs the command line args, whose first is the program, and returns the exit code.
func Main(ctx context.Context, args []string, streams genericiooptions.IOStreams) int {
	root := NewCommand(streams)
	root.SetArgs(args[1:])
	started := false
	root.PersistentPreRun = func(*cobra.Command, []string) { started = true }
	cmd, err := root.ExecuteContextC(ctx)
	if err == nil {
		return 0
	}
	exit := exitError{code: exitFailed}
	if !errors.As(err, &exit) && !started {
		exit.code = exitUsage
	}
	_, _ = fmt.Fprintln(streams.ErrOut, "error:", err)
	if exit.code == exitUsage {
		_, _ = fmt.Fprintf(streams.ErrOut, "See '%s --help'.\n", cmd.CommandPath())
	}
	return exit.code
}

// NewCommand returns the root command.
func NewCommand(streams genericiooptions.IOStreams) *cobra.Command {
	a := &app{IOStreams: streams, kube: genericclioptions.NewConfigFlags(true)}
	// Nothing is discovered, so there is nothing to cache.
	a.kube.CacheDir = nil
	root := &cobra.Command{
		Use:           "flux-sharder",
		Short:         "Spread Flux's HelmReleases over several helm-controllers",
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	root.SetIn(streams.In)
	root.SetOut(streams.Out)
	root.SetErr(streams.ErrOut)
	a.kube.AddFlags(root.PersistentFlags())
	root.AddCommand(a.runCommand(), a.versionCommand())
	return root
}
