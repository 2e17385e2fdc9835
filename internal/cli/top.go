package cli

import (
	"context"
	"errors"
	"io"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"flux-sharder/internal/report"
)

// topOptions are the flags of top.
type topOptions struct {
	interval time.Duration
	by       string
	limit    int
	watch    bool
	output   *format
}

func (a *app) topCommand() *cobra.Command {
	var opts topOptions
	flags := a.settingsFlags()
	cmd := &cobra.Command{
		Use:   "top [helmreleases|kustomizations]",
		Short: "Show who uses the controllers' workers",
		Long: `Measure for an interval, and rank the groups or the objects by the worker time
that they took, reconciles that still run included. It only reads, and works
before anything is installed. Without a kind it shows each whose controller is
there. It also shows which namespaces hold source-controller's workers.

It reads the controllers' metrics through a port-forward, which needs create on
pods/portforward in Flux's namespace, or else through pods/proxy or from the pods
themselves. It names what it could not read, and fails if that is every
controller.`,
		Example: `  flux-sharder top
  flux-sharder top kustomizations --by=object --interval=2m
  flux-sharder top --watch --interval=10s
  flux-sharder top -o json | jq '.rows[0]'`,
		Args: cobra.MaximumNArgs(1),
	}
	for _, kind := range a.kinds {
		cmd.ValidArgs = append(cmd.ValidArgs, kind.Say.Resource)
	}
	opts.output = addOutput(cmd)
	cmd.Flags().DurationVar(&opts.interval, "interval", 30*time.Second, "how long to measure")
	cmd.Flags().StringVar(&opts.by, "by", "group", "what to rank: group or object")
	cmd.Flags().IntVar(&opts.limit, "limit", 20, "how many rows to show of each kind; 0 shows all")
	cmd.Flags().BoolVarP(&opts.watch, "watch", "w", false, "measure one interval after another")
	rankings := []string{"group", report.ByObject}
	_ = cmd.RegisterFlagCompletionFunc("by", cobra.FixedCompletions(rankings, cobra.ShellCompDirectiveNoFileComp))
	addSettingsFlags(cmd, flags, "group-by")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		wanted, err := a.kindFilter(args)
		if err != nil {
			return err
		}
		if err := opts.check(); err != nil {
			return err
		}
		c, err := a.open(cmd.Context(), flags, a.leniently())
		if err != nil {
			return err
		}
		err = a.top(cmd.Context(), c.only(wanted), opts)
		if opts.watch && cmd.Context().Err() != nil {
			return nil //nolint:nilerr // An interrupt is how a watch ends.
		}
		return err
	}
	return cmd
}

// kindFilter accepts the kind that the argument names, or every kind if there is no argument.
func (a *app) kindFilter(args []string) (func(*target) bool, error) {
	if len(args) == 0 {
		return func(*target) bool { return true }, nil
	}
	kind, ok := a.kindNamed(args[0])
	if !ok {
		return nil, usagef("%q is not a kind: write helmreleases or kustomizations, or leave it out", args[0])
	}
	return func(t *target) bool { return t.kind.Program == kind.Program }, nil
}

func (f topOptions) check() error {
	switch {
	case f.by != "group" && f.by != report.ByObject:
		return usagef("--by=%q cannot be ranked: use group or object, and --group-by to say what a group is", f.by)
	case f.limit < 0:
		return usagef("--limit=%d is negative: give a number of rows, or 0 for all", f.limit)
	default:
		return checkInterval(f.interval)
	}
}

func (a *app) top(ctx context.Context, c *cluster, opts topOptions) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	samplers, err := a.startSamplers(ctx, c, opts.interval)
	if err != nil {
		return err
	}
	separator := ""
	for {
		if err := a.sampleFor(ctx, samplers, opts.interval); err != nil {
			return err
		}
		tops := make([]*report.Top, len(samplers.kinds))
		for i, s := range samplers.kinds {
			_, tops[i] = s.finish(opts.by, opts.limit)
		}
		_, sourceTop := samplers.sources.finish(ctx, opts.by, opts.limit)
		if opts.watch && opts.output.isText() && isTerminal(a.Out) {
			separator = clearScreen
		}
		if _, err := io.WriteString(a.Out, separator); err != nil {
			return err
		}
		if err := opts.output.print(a.Out, report.NewTops(tops, sourceTop)); err != nil {
			return err
		}
		if !opts.watch {
			return checkMeasured(tops)
		}
		separator = opts.output.separator()
	}
}

func checkMeasured(tops []*report.Top) error {
	if slices.ContainsFunc(tops, func(t *report.Top) bool { return t.Seconds > 0 }) {
		return nil
	}
	return errors.New("no controller could be read twice, so nothing was measured")
}
