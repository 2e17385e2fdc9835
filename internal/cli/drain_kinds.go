package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"flux-sharder/internal/kube"
	"flux-sharder/internal/snapshot"
)

// drains are one run of the command: for one shard's kind, or for every kind that is in use.
type drains []*drain

// openDrains takes a first look at each kind, and changes nothing.
func (a *app) openDrains(ctx context.Context, flags *settingsFlags, kind int, like drain) (all drains, err error) {
	var targets []*target
	if like.Key == "" {
		targets, err = a.openInUse(ctx, flags, *a.flags.Namespace)
	} else if targets, err = a.open(ctx, flags, *a.flags.Namespace); err == nil {
		targets = targets[kind : kind+1]
	}
	for i := 0; err == nil && i < len(targets); i++ {
		d := like
		d.target = targets[i]
		if d.first, err = d.look(ctx); errors.Is(err, kube.ErrNotServed) && d.Key == "" {
			d.unserved, err = err, nil
		}
		all = append(all, &d)
	}
	return all, err
}

// notOursYet reports whether it is a migration that is called off before it began.
func (d *drain) notOursYet() bool {
	return d.Key == "" && d.first.Inventory.Yielding && d.first.HoldsNothing()
}

// admit returns the kinds whose drain may begin, and why the others' may not. An uninstall needs them all.
func (all drains) admit(ctx context.Context) (admitted drains, refused error) {
	for _, d := range all {
		if d.unserved == nil && !d.notOursYet() {
			if err := d.check(ctx, d.first); err != nil {
				return nil, err
			}
			if err := d.checkMain(d.first); err != nil {
				refused = errors.Join(refused, err)
				continue
			}
		}
		admitted = append(admitted, d)
	}
	if refused != nil && all[0].uninstall {
		return nil, refused
	}
	return admitted, refused
}

// run drains one kind after the other. What cannot be finished holds up no other kind.
func (all drains) run(ctx context.Context) (failed error) {
	all, failed = all.admit(ctx)
	claims := false
	for i, d := range all {
		var err error
		switch d.keepsRecord = i < len(all)-1 || failed != nil || claims; {
		case d.unserved != nil:
			err = d.clearAway(ctx, d.unserved)
		case d.notOursYet():
			_, err = fmt.Fprintf(d.Out, "the shards and their %ss are still another operator's: there is nothing to hand back\n", d.kind.Say.Object)
		default:
			err = d.run(ctx, d.first)
		}
		claims = claims || d.Last != nil && !unclaimed(d.Last.Snapshot.Record)
		if failed = errors.Join(failed, err); ctx.Err() != nil || d.Undone {
			break
		}
	}
	return failed
}

func (all drains) undo(ctx context.Context) error {
	const nothing = "there is no drain to undo"
	var messages []string
	for _, d := range all {
		if d.unserved != nil {
			return d.unserved
		}
		message, err := d.undo(ctx, d.first)
		if err != nil {
			return err
		}
		if message != "" && !slices.Contains(messages, message) {
			messages = append(messages, message)
		}
	}
	if len(messages) == 0 {
		messages = append(messages, nothing)
	}
	if first := all[0]; first.Key == "" && first.first.Snapshot.Record.Entries[snapshot.UninstallEntry] == uninstalling {
		messages = append(messages, "The uninstall is called off: its hook fails without draining until you run flux-sharder drain --all")
	}
	_, err := fmt.Fprintln(all[0].Out, strings.Join(messages, "\n"))
	return err
}
