// Package cli has the commands, their own flags and their output.
package cli

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"k8s.io/cli-runtime/pkg/genericiooptions"
	"k8s.io/utils/clock"

	"flux-sharder/internal/config"
	"flux-sharder/internal/cozystack"
	"flux-sharder/internal/kinds"
	"flux-sharder/internal/kinds/helm"
	"flux-sharder/internal/kinds/kustomize"
	"flux-sharder/internal/report"
	"flux-sharder/internal/version"
)

// These are the exit codes.
const (
	exitFailed = 1
	exitUsage  = 2
	// exitFinding means that the command worked, and found something wrong in the cluster.
	exitFinding = 3
	exitTimeout = 4
)

// exitError is an error with an exit code of its own.
type exitError struct {
	error
	code int
}

func (e exitError) Unwrap() error { return e.error }

func withExitCode(code int, err error) error { return exitError{error: err, code: code} }

func usagef(format string, args ...any) error {
	return withExitCode(exitUsage, fmt.Errorf(format, args...))
}

func isUsageError(err error) bool {
	exit, ok := errors.AsType[exitError](err)
	return ok && exit.code == exitUsage
}

var (
	errNoCount = withExitCode(exitUsage, config.ErrNoCount)
	errBlocked = withExitCode(exitFinding, report.ErrBlocked)
)

// app is what all commands share.
type app struct {
	genericiooptions.IOStreams
	flags *kubeFlags
	// kinds are the kinds that can be sharded.
	kinds []kinds.Kind
	// bareKind is the kind that a name, a flag or a pool refers to when it names no kind.
	bareKind kinds.Kind
	// clock is the only source of the time in the program.
	clock clock.WithTicker
	// errMu keeps the lines of several goroutines on ErrOut whole.
	errMu sync.Mutex
}

func (a *app) settingsFlags() *config.Flags { return config.NewFlags(a.kinds, a.bareKind) }

// addSettingsFlags gives a command the settings flags. Most come from the operator, so the help shows only the named ones.
func addSettingsFlags(cmd *cobra.Command, flags *config.Flags, shown ...string) {
	flags.ShowOnly(shown...)
	cmd.Flags().AddFlagSet(flags.Set())
}

func (a *app) writef(format string, args ...any) {
	a.errMu.Lock()
	defer a.errMu.Unlock()
	_, _ = fmt.Fprintf(a.ErrOut, format, args...)
}

// sayf writes a line for people to ErrOut, over a progress bar if there is one.
func (a *app) sayf(format string, args ...any) {
	before := ""
	if isTerminal(a.ErrOut) {
		before = clearLine
	}
	a.writef("%s%s\n", before, report.Printable(fmt.Sprintf(format, args...)))
}

// Main runs the command line args, whose first is the program, and returns the exit code.
func Main(ctx context.Context, args []string, streams genericiooptions.IOStreams) int {
	root := NewCommand(streams)
	isCommand := func(arg string) bool {
		return slices.ContainsFunc(root.Commands(), func(cmd *cobra.Command) bool { return cmd.Name() == arg })
	}
	root.SetArgs(cozystack.Args(args[1:], isCommand))
	// kubectl runs `kubectl flux-sharder` as kubectl-flux_sharder, and completes it through kubectl_complete-flux_sharder.
	switch program := filepath.Base(args[0]); {
	case strings.HasPrefix(program, "kubectl_complete-"):
		root.SetArgs(append([]string{cobra.ShellCompRequestCmd}, args[1:]...))
	case strings.HasPrefix(program, "kubectl-"):
		asPlugin(root)
	}
	started := false
	root.PersistentPreRun = func(*cobra.Command, []string) { started = true }
	cmd, err := root.ExecuteContextC(ctx)
	if err == nil {
		return 0
	}
	code := exitFailed
	if exit, ok := errors.AsType[exitError](err); ok {
		code = exit.code
	} else if !started {
		code = exitUsage
	}
	_, _ = fmt.Fprintln(streams.ErrOut, "error:", report.Printable(err.Error()))
	if code == exitUsage {
		_, _ = fmt.Fprintf(streams.ErrOut, "See '%s --help'.\n", cmd.CommandPath())
	}
	return code
}

func asPlugin(root *cobra.Command) {
	root.Annotations = map[string]string{cobra.CommandDisplayNameAnnotation: "kubectl flux-sharder"}
	for _, cmd := range append(root.Commands(), root) {
		cmd.Example = strings.ReplaceAll(cmd.Example, "  flux-sharder ", "  kubectl flux-sharder ")
	}
}

// NewCommand returns the root command.
func NewCommand(streams genericiooptions.IOStreams) *cobra.Command {
	a := &app{
		IOStreams: streams,
		kinds:     []kinds.Kind{helm.Kind, kustomize.Kind},
		bareKind:  helm.Kind,
		clock:     clock.RealClock{},
	}
	root := &cobra.Command{
		Use:   "flux-sharder",
		Short: "Spread Flux's HelmReleases and Kustomizations over several controllers",
		Long: `Spread Flux's HelmReleases and Kustomizations over several controllers, so that
one stuck tenant or one crash does not stall the others.

Exit codes: 0 done, 1 failed, 2 bad usage, 3 found something wrong in the
cluster, 4 timed out.`,
		Example: `  flux-sharder top
  flux-sharder plan --shards=4
  flux-sharder status
  flux-sharder explain team-a/podinfo`,
		Version:       version.String(),
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	root.SetIn(streams.In)
	root.SetOut(streams.Out)
	root.SetErr(streams.ErrOut)
	a.flags = addKubeFlags(root)
	root.AddCommand(a.runCommand(), a.statusCommand(), a.topCommand(), a.planCommand(), a.explainCommand(), a.drainCommand(),
		a.renderCommand(), a.pauseCommand(), a.resumeCommand(), a.versionCommand())
	root.AddCommand(&cobra.Command{
		Use: "options", Short: "List the connection flags, which are kubectl's", Args: cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			_, err := fmt.Fprint(a.Out, root.PersistentFlags().FlagUsages())
			return err
		},
	})
	root.SetUsageFunc(shortUsage(root, root.UsageFunc()))
	return root
}

// shortUsage leaves the connection flags out of the help, as kubectl does. It uses
// no template: executing one makes the linker keep every method of every API type.
func shortUsage(root *cobra.Command, usage func(*cobra.Command) error) func(*cobra.Command) error {
	return func(cmd *cobra.Command) error {
		hide := func(hidden bool) { root.PersistentFlags().VisitAll(func(f *pflag.Flag) { f.Hidden = hidden }) }
		hide(true)
		defer hide(false)
		if err := usage(cmd); err != nil {
			return err
		}
		const footer = "\nEvery command takes --kubeconfig, --context and the rest of \"%s options\".\n"
		_, err := fmt.Fprintf(cmd.OutOrStderr(), footer, root.DisplayName())
		return err
	}
}
