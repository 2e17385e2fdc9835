package cli

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/go-logr/logr"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"

	"flux-sharder/internal/controller"
	"flux-sharder/internal/fleet"
	"flux-sharder/internal/release"
	"flux-sharder/internal/report"
	"flux-sharder/internal/shard"
)

// headStart is how long a running operator has to see a drain, and to remember
// what an undo needs, before this process begins to move releases too.
const headStart = 3 * time.Second

func (d *drain) run(parent context.Context, first report.View) error {
	if err := d.mark(parent, first); err != nil {
		return err
	}
	ctx, cancel := context.WithCancelCause(parent)
	var wg sync.WaitGroup
	wg.Go(func() { cancel(d.assist(ctx, first)) })

	started, last := time.Now(), first
	bar := &progress{app: d.app, redraw: isTerminal(d.ErrOut), said: map[string]bool{}}
	err := d.follow(ctx, d.target, 500*time.Millisecond, func(view report.View) (bool, error) {
		last = view
		left := d.survey(view)
		bar.show(view, left)
		if !d.marked(view) {
			return true, errors.New("someone has undone the drain")
		}
		return left.done() && (d.key != "" || time.Since(started) > headStart), nil
	})
	cancel(nil)
	wg.Wait()
	bar.clear()
	switch {
	case errors.Is(parent.Err(), context.DeadlineExceeded):
		left := d.survey(last)
		return exitError{fmt.Errorf("timed out with %d left to move%s\n%s", len(left.movable), left.obstacle(last), d.stands()), exitTimeout}
	case parent.Err() != nil:
		return fmt.Errorf("interrupted, which harms no release\n%s", d.stands())
	case err != nil:
		return err
	default:
		return d.conclude(parent, first, last)
	}
}

func (d *drain) stands() string {
	return "The drain stands: run the command again to go on, or " + d.undoCommand()
}

func (d *drain) marked(view report.View) bool {
	if d.key == "" {
		return view.Drained
	}
	sh := view.Shard(d.key)
	return sh == nil || sh.Deployment == nil || sh.Drained()
}

// assist does the work beside the operator, or without one. Both go through the
// same guard, and only away from what is drained, so the second write to a release just fails.
func (d *drain) assist(ctx context.Context, first report.View) error {
	if first.Snapshot.Record.Entries[fleet.SettingsEntry] != "" {
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(headStart):
		}
	}
	settings := first.Settings
	settings.Only, settings.FallbackAfter, settings.Shards, settings.Auto = d.key, 0, first.Count, nil
	if d.key == "" {
		settings.Shards = 0
	}
	ctrllog.SetLogger(logr.Discard())
	return controller.New(d.Client, controller.Options{Settings: settings, Assist: true, Log: logr.New(errorSink{d.app})}).Run(ctx)
}

// remains is what a drain has yet to deal with.
type remains struct {
	// movable will leave, and fixed never will.
	movable, fixed []*release.Release
	// objects counts the Deployments, Service and Leases that are still to be deleted.
	objects int
}

func (r remains) done() bool { return len(r.movable) == 0 && r.objects == 0 }

func (d *drain) survey(view report.View) (left remains) {
	kept := map[string]bool{}
	for _, r := range view.Snapshot.Releases.List() {
		switch {
		case !d.concerns(view, r):
		case view.Scope.Pinned(r) || view.Suspects[r.ID].StaysOn != "":
			left.fixed, kept[r.Key] = append(left.fixed, r), true
		default:
			left.movable = append(left.movable, r)
		}
	}
	for _, list := range [][]*release.Release{left.movable, left.fixed} {
		slices.SortFunc(list, func(a, b *release.Release) int { return release.Compare(a.ID, b.ID) })
	}
	if d.key == "" {
		left.objects = view.Leftovers(kept)
	}
	return left
}

func (d *drain) concerns(view report.View, r *release.Release) bool {
	if d.key != "" {
		return r.Key == d.key
	}
	return view.Scope.Owns(r.Key) ||
		view.Scope.Adopts(r.Key) && view.Source != nil && !view.Source.Watches(r.Key) && view.Scope.Exclusion(r) == ""
}

// obstacle ends a sentence with what the drain waits for, if that is known.
func (r remains) obstacle(view report.View) string {
	if len(r.movable) == 0 {
		return "; the shards are stopping"
	}
	for _, rel := range r.movable {
		if what := view.View.Classify(rel, view.Now).WaitsFor(rel); what != "" {
			return fmt.Sprintf("; %s waits for %s", rel.ID, report.Line(what))
		}
	}
	return ""
}

func (d *drain) conclude(ctx context.Context, first, last report.View) error {
	if d.key == "" {
		d.warnOfAdoptedKeys(first)
		d.warnOfForeignKeys(last)
	}
	alive, fixed := false, d.survey(last).fixed
	for _, r := range fixed {
		if sh := last.Shard(r.Key); sh != nil && sh.Deployment != nil {
			alive = true
		}
		if last.Scope.Pinned(r) {
			d.sayf("%s is pinned to %s by the field manager %q", r.ID, r.Key, r.DeclaredBy)
		} else {
			d.sayf("%s is quarantined on %s: it would crash the main controller too, so change its spec or suspend it", r.ID, r.Key)
		}
	}
	if alive {
		return exitError{fmt.Errorf("these releases keep their shards alive: to end a pin, remove the label %s where its manager declares it\n%s",
			shard.KeyLabel, d.stands()), exitFinding}
	}
	message := fmt.Sprintf("%s is empty, and stays so until %s", d.key, d.undoCommand())
	if d.key == "" {
		message = "flux-sharder's shards are gone, and their releases are with the main controller"
		if len(fixed) > 0 {
			message = "flux-sharder's shards are gone; the pinned releases above have no controller, and their other releases are with the main one"
		}
		// An operator answers a drain in its memory entry, or at least holds its Lease.
		if _, leads := last.Snapshot.Leader(last.Now); leads || last.Snapshot.Record.Memory().Drained {
			message += "; the operator shards nothing until " + d.undoCommand()
		} else if err := d.DropRecord(ctx, d.settings.Namespace, false); err != nil {
			return err
		}
	}
	_, err := fmt.Fprintln(d.Out, message)
	return err
}

// warnOfForeignKeys names the releases that a drain has left with someone else's shards.
func (d *drain) warnOfForeignKeys(view report.View) {
	for _, key := range slices.Sorted(maps.Keys(view.Survey.Activity)) {
		if view.Source != nil && view.Scope.Disowns(key) && !view.Source.Watches(key) {
			d.sayf("warning: releases with the key %q, which is not ours, were left alone and still need their own controller: %d",
				key, view.Survey.On(key).Releases)
		}
	}
}

// warnOfAdoptedKeys prints a selector under which the main controller also runs the
// releases with a placeholder key, and none that another controller does.
func (d *drain) warnOfAdoptedKeys(view report.View) {
	keys := view.Scope.AdoptKeys
	if view.Source == nil || !slices.ContainsFunc(keys, func(key string) bool { return !view.Source.Watches(key) }) {
		return
	}
	others := map[string]bool{shard.Key(0): true}
	for _, sh := range view.Shards {
		others[sh.Key] = true
	}
	for key := range view.Survey.Activity {
		others[key] = true
	}
	maps.DeleteFunc(others, func(key string, _ bool) bool { return key == "" || key == release.EmptyKey || view.Scope.Adopts(key) })
	selector := fmt.Sprintf("%s notin (%s)", shard.KeyLabel, strings.Join(slices.Sorted(maps.Keys(others)), ","))
	if rest := view.Scope.Main.String(); rest != "" {
		selector += "," + rest
	}
	d.sayf("warning: charts will set the key %s again, and without flux-sharder nothing reconciles those releases.\n"+
		"Give the main controller this flag, which covers them:\n  --watch-label-selector=%s", strings.Join(keys, " or "), selector)
}
