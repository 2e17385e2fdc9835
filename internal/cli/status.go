package cli

import (
	"cmp"
	"context"
	"io"
	"os"
	"time"

	"github.com/go-logr/logr"
	"github.com/spf13/cobra"
	"golang.org/x/term"

	"flux-sharder/internal/fleet"
	"flux-sharder/internal/kube"
	"flux-sharder/internal/object"
	"flux-sharder/internal/operator"
	"flux-sharder/internal/report"
)

func (a *app) statusCommand() *cobra.Command {
	var watch bool
	flags := a.settingsFlags()
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Show each shard, and what needs attention",
		Long: `Show each shard with its state, load and busy workers, then whatever needs
attention and how many objects are not sharded. Exits with 3 when an object has
no live controller, the install cannot be sharded, or anything else is an error.`,
		Example: `  flux-sharder status
  flux-sharder status --watch
  flux-sharder status -o json | jq .withoutController`,
		Args: cobra.NoArgs,
	}
	output := addOutput(cmd)
	cmd.Flags().BoolVarP(&watch, "watch", "w", false, "keep showing it as it changes")
	addInherited(cmd, flags)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		targets, err := a.openInUse(cmd.Context(), flags)
		if err != nil {
			return err
		}
		views := make([]*fleet.Decision, len(targets))
		for i, t := range targets {
			if views[i], err = t.look(cmd.Context()); err != nil {
				return err
			}
		}
		if watch {
			return a.watchStatus(cmd.Context(), targets, *output)
		}
		statuses := report.NewStatuses(views)
		if err := output.print(a.Out, statuses); err != nil {
			return err
		}
		for _, status := range statuses.All {
			if err := status.Failing(); err != nil {
				return exitError{err, exitFinding}
			}
		}
		return nil
	}
	return cmd
}

var errBlocked = exitError{report.ErrBlocked, exitFinding}

func isTerminal(out io.Writer) bool {
	file, ok := out.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}

// watchStatus redraws a terminal. Elsewhere it prints again when more than a Lease's age has changed.
func (a *app) watchStatus(ctx context.Context, targets []*target, output format) error {
	ctx, cancel := context.WithCancel(logr.NewContext(ctx, logr.Discard()))
	defer cancel()
	stores := make([]object.Store, len(targets))
	for i, t := range targets {
		t.WatchObjects(ctx, kube.Watcher{Objects: &stores[i], ObjectChanged: func(_, _ *object.Object) {}, Go: func(task func(context.Context)) { go task(ctx) }})
	}
	var last, failure string
	var err error
	operator.Every(ctx, a.clock, 2*time.Second, func() bool {
		views := make([]*fleet.Decision, len(targets))
		var unread error
		for i := 0; unread == nil && i < len(targets); i++ {
			views[i], unread = targets[i].lookAt(ctx, &stores[i])
		}
		if unread == nil {
			last, err = a.showAgain(report.NewStatuses(views), output, last)
		} else if ctx.Err() == nil && unread.Error() != failure {
			failure = unread.Error()
			a.sayf("warning: %v", unread)
		}
		return err != nil
	})
	return err
}

// showAgain prints a status after the one with the text last, and returns its own.
func (a *app) showAgain(status *report.Statuses, output format, last string) (string, error) {
	text, before := status.Ageless(), ""
	switch {
	case output == "" && isTerminal(a.Out):
		before = "\x1b[H\x1b[2J"
	case text == last:
		return text, nil
	case last != "":
		before = map[format]string{"": "\n", "yaml": "---\n"}[output]
	}
	_, err := io.WriteString(a.Out, before)
	return text, cmp.Or(err, output.print(a.Out, status))
}
