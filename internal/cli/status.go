package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/go-logr/logr"
	"github.com/spf13/cobra"
	"golang.org/x/term"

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
attention and how many releases are not sharded. Exits with 3 when a release has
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
		t, err := a.open(cmd.Context(), flags, *a.flags.Namespace)
		if err != nil {
			return err
		}
		view, err := t.look(cmd.Context())
		if err != nil {
			return err
		}
		if watch {
			return a.watchStatus(cmd.Context(), t, *output)
		}
		status := report.NewStatus(view)
		switch err := output.print(a.Out, status); {
		case err != nil:
			return err
		case status.WithoutController > 0 && len(status.Shards) > 0:
			return exitError{fmt.Errorf("releases without a live controller: %d", status.WithoutController), exitFinding}
		case status.Blocked:
			return errBlocked
		case status.Failing() != nil && len(status.Shards) > 0:
			return exitError{status.Failing(), exitFinding}
		default:
			return nil
		}
	}
	return cmd
}

var errBlocked = exitError{errors.New("the install cannot be sharded as it is"), exitFinding}

func isTerminal(out io.Writer) bool {
	file, ok := out.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}

// watchStatus redraws a terminal. Elsewhere it prints again when more than a Lease's age has changed.
func (a *app) watchStatus(ctx context.Context, t *target, output format) error {
	ctx, cancel := context.WithCancel(logr.NewContext(ctx, logr.Discard()))
	defer cancel()
	store := &object.Store{}
	t.WatchObjects(ctx, kube.Watcher{Objects: store, ObjectChanged: func(_, _ *object.Object) {}, Go: func(task func(context.Context)) { go task(ctx) }})
	var last, failure string
	var err error
	operator.Every(ctx, a.clock, 2*time.Second, func() bool {
		if view, unread := t.lookAt(ctx, store); unread == nil {
			last, err = a.showAgain(report.NewStatus(view), output, last)
		} else if ctx.Err() == nil && unread.Error() != failure {
			failure = unread.Error()
			a.sayf("warning: %v", unread)
		}
		return err != nil
	})
	return err
}

// showAgain prints a status after the one with the text last, and returns its own.
func (a *app) showAgain(status *report.Status, output format, last string) (string, error) {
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
