package cli

import (
	"cmp"
	"context"
	"io"
	"time"

	"github.com/go-logr/logr"
	"github.com/spf13/cobra"

	"flux-sharder/internal/config"
	"flux-sharder/internal/controller"
	"flux-sharder/internal/fleet"
	"flux-sharder/internal/object"
	"flux-sharder/internal/report"
)

func (a *app) statusCommand() *cobra.Command {
	var watch bool
	flags := a.settingsFlags()
	cmd := &cobra.Command{
		Use:   "status [SHARD]",
		Short: "Show whether all is well, what needs attention and each shard, or who is on one shard",
		Long: `Show a verdict, then whatever needs attention, worst first, and then each shard,
each main controller and source-controller. -o wide adds the pools, the Leases
and the objects that are not sharded. Exits with 3 when an object has no live
controller, the install cannot be sharded, or anything else is an error.

With a shard, or main, list the groups and objects that are on it. Exits with 3
when one of them has no live controller.`,
		Example: `  flux-sharder status
  flux-sharder status -o wide
  flux-sharder status --watch
  flux-sharder status -o json | jq .withoutController
  flux-sharder status shard2
  flux-sharder status kustomize-controller-shard1 -o json`,
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: a.completeShard(flags),
	}
	output := addFormats(cmd, "print wide text, json or yaml", string(formatWide), "json", "yaml")
	cmd.Flags().BoolVarP(&watch, "watch", "w", false, "keep showing it as it changes")
	addSettingsFlags(cmd, flags)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		subject, err := a.openStatus(cmd.Context(), flags, args, *output)
		if err != nil {
			return err
		}
		views, unread := lookAtAll(cmd.Context(), subject.targets)
		if unread != nil && (len(views) == 0 || watch) {
			return unread
		}
		status, err := subject.describe(views)
		switch {
		case err != nil:
			return cmp.Or(unread, err)
		case watch:
			return a.watchStatus(cmd.Context(), subject, *output)
		default:
			return cmp.Or(unread, output.printFinding(a.Out, status))
		}
	}
	return cmd
}

// shownStatus is the status of everything, or of one shard.
type shownStatus interface {
	finding
	Ageless() string
}

// statusSubject is the kinds that status looks at, and what it makes of their decisions.
type statusSubject struct {
	targets  []*target
	describe func([]*fleet.Decision) (shownStatus, error)
}

func (a *app) openStatus(ctx context.Context, flags *config.Flags, args []string, output format) (*statusSubject, error) {
	if len(args) > 0 {
		return a.openControllerStatus(ctx, flags, args[0])
	}
	c, err := a.openInUse(ctx, flags, a.leniently())
	if err != nil {
		return nil, err
	}
	describe := func(views []*fleet.Decision) (shownStatus, error) {
		statuses := a.readStatuses(ctx, c, views)
		statuses.Style = report.Style{Wide: output == formatWide, Colour: wantsColour(a.Out)}
		return statuses, nil
	}
	return &statusSubject{targets: c.targets, describe: describe}, nil
}

func (a *app) openControllerStatus(ctx context.Context, flags *config.Flags, text string) (*statusSubject, error) {
	name, err := a.parseController(text)
	if err != nil {
		return nil, err
	}
	t, err := a.openKind(ctx, flags, a.leniently(), name.kind)
	if err != nil {
		return nil, err
	}
	describe := func(views []*fleet.Decision) (shownStatus, error) {
		return report.NewRoster(viewOf(views, name.kind), name.key)
	}
	return &statusSubject{targets: []*target{t}, describe: describe}, nil
}

// readStatuses reads what no snapshot has, and describes all of it. The views are those of the targets that could be read.
func (a *app) readStatuses(ctx context.Context, c *cluster, views []*fleet.Decision) *report.Statuses {
	live := newLiveReader(c.client)
	live.readSources(ctx, anyView(views))
	live.readStrays(ctx, anyView(views).Snapshot, a.kinds, c.targets)
	for _, t := range c.targets {
		view := viewOf(views, t.kind)
		if view == nil {
			live.miss(t.kind.Say.Kind+"s", "see the error")
			continue
		}
		live.readWorkers(ctx, t, view, report.Doubtful(view))
	}
	failed, err := c.client.PodsWithFailedPreStop(ctx)
	if err != nil {
		live.miss("events", err.Error())
	}
	statuses := report.NewStatuses(views, &live.Live)
	statuses.WarnOfAbruptStops(views, failed)
	return statuses
}

// watchStatus redraws a terminal. Elsewhere it prints again when more than a Lease's age has changed.
func (a *app) watchStatus(ctx context.Context, subject *statusSubject, output format) error {
	ctx, cancel := context.WithCancel(logr.NewContext(ctx, logr.Discard()))
	defer cancel()
	stores := make([]object.Store, len(subject.targets))
	for i, t := range subject.targets {
		t.watch(ctx, &stores[i], func(_, _ *object.Object) {})
	}
	var lastText, lastWarning string
	var printErr error
	controller.Poll(ctx, a.clock, 2*time.Second, func() bool {
		status, err := subject.current(ctx, stores)
		if err != nil {
			if ctx.Err() == nil && err.Error() != lastWarning {
				lastWarning = err.Error()
				a.sayf("warning: %v", err)
			}
			return false
		}
		text := status.Ageless()
		printErr = a.showAgain(status, output, text, lastText)
		lastText = text
		return printErr != nil
	})
	return printErr
}

// current describes the subject as it is now. There is a store of objects for each target.
func (s *statusSubject) current(ctx context.Context, stores []object.Store) (shownStatus, error) {
	var views []*fleet.Decision
	for i, t := range s.targets {
		view, err := t.lookAt(ctx, &stores[i])
		if err != nil {
			return nil, err
		}
		views = append(views, view)
	}
	return s.describe(views)
}

// showAgain prints a status that follows another. The texts are those of the two without their ages.
func (a *app) showAgain(status shownStatus, output format, text, lastText string) error {
	separator := ""
	switch {
	case output.isText() && isTerminal(a.Out):
		separator = clearScreen
	case text == lastText:
		return nil
	case lastText != "":
		separator = output.separator()
	}
	if _, err := io.WriteString(a.Out, separator); err != nil {
		return err
	}
	return output.print(a.Out, status)
}
