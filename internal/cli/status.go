package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"time"

	"github.com/go-logr/logr"
	"github.com/spf13/cobra"
	"golang.org/x/term"

	"flux-sharder/internal/release"
	"flux-sharder/internal/report"
)

func (a *app) statusCommand() *cobra.Command {
	var watch bool
	flags := newSettingsFlags()
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Show each shard, and what needs attention",
		Long: `Show each shard with its state, load and busy workers, then whatever needs
attention and how many releases are not sharded. Exits with 3 when a release has
no live controller, or the install cannot be sharded.`,
		Example: `  flux-sharder status
  flux-sharder status --watch
  flux-sharder status -o json | jq .withoutController`,
		Args: cobra.NoArgs,
	}
	output := addOutput(cmd)
	cmd.Flags().BoolVarP(&watch, "watch", "w", false, "keep showing it as it changes")
	addInherited(cmd, flags)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		t, err := a.open(cmd.Context(), flags, *a.kube.Namespace)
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
		case view.Blocked:
			return errBlocked
		default:
			return nil
		}
	}
	return cmd
}

var errBlocked = exitError{errors.New("the install cannot be sharded as it is"), exitFinding}

func isTerminal(out io.Writer) bool {
	file, ok := out.(*os.File)
	return ok && term.IsTerminal(int(file.Fd())) //nolint:gosec // a descriptor fits an int
}

// follow calls each with a fresh view, at once and then at an interval, until it
// reports that it is done or ctx ends. A failed read is shown and tried again.
func (a *app) follow(ctx context.Context, t *target, every time.Duration, each func(report.View) (done bool, err error)) error {
	ctx, cancel := context.WithCancel(logr.NewContext(ctx, logr.Discard()))
	defer cancel()
	store, synced := &release.Store{}, make(chan struct{})
	go t.WatchReleases(ctx, store, synced, func(_, _ *release.Release) {})
	select {
	case <-synced:
	case <-ctx.Done():
	}
	var failure string
	for ctx.Err() == nil {
		if view, err := t.lookAt(ctx, store); err == nil {
			if done, err := each(view); done || err != nil {
				return err
			}
		} else if ctx.Err() == nil && err.Error() != failure {
			failure = err.Error()
			a.sayf("warning: %v", err)
		}
		select {
		case <-ctx.Done():
		case <-time.After(every):
		}
	}
	return context.Cause(ctx)
}

// watchStatus redraws a terminal. Elsewhere it prints again when more than a Lease's age has changed.
func (a *app) watchStatus(ctx context.Context, t *target, output format) error {
	redraw, last := output == "" && isTerminal(a.Out), ""
	err := a.follow(ctx, t, 2*time.Second, func(view report.View) (bool, error) {
		status := report.NewStatus(view)
		ageless := *status
		ageless.Shards = slices.Clone(status.Shards)
		for i := range ageless.Shards {
			ageless.Shards[i].LeaseAgeSeconds = nil
		}
		text, before := ageless.Text(), ""
		switch {
		case redraw:
			before = "\x1b[H\x1b[2J"
		case text == last:
			return false, nil
		case last != "":
			before = map[format]string{"": "\n", "yaml": "---\n"}[output]
		}
		last = text
		if _, err := io.WriteString(a.Out, before); err != nil {
			return true, err
		}
		return false, output.print(a.Out, status)
	})
	if ctx.Err() != nil {
		return nil //nolint:nilerr // an interrupt is how a watch is meant to end
	}
	return err
}
