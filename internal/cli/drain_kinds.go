package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"flux-sharder/internal/config"
	"flux-sharder/internal/controller"
	"flux-sharder/internal/kube"
	"flux-sharder/internal/snapshot"
)

// drains are one run of the command: for one shard's kind, or for every kind that is in use.
type drains []*drain

// openDrains takes a first look at each kind, and changes nothing.
func (a *app) openDrains(ctx context.Context, flags *config.Flags, shard controllerName, opts drainOptions) (drains, error) {
	targets, err := a.targetsToDrain(ctx, flags, shard)
	if err != nil {
		return nil, err
	}
	var all drains
	for _, t := range targets {
		d := &drain{app: a, target: t, Drain: controller.Drain{Key: shard.key}, uninstall: opts.uninstall}
		d.first, err = t.look(ctx)
		if errors.Is(err, kube.ErrNotServed) && opts.all {
			d.unserved = err
		} else if err != nil {
			return nil, err
		}
		all = append(all, d)
	}
	return all, nil
}

func (a *app) targetsToDrain(ctx context.Context, flags *config.Flags, shard controllerName) ([]*target, error) {
	if shard.key == "" {
		c, err := a.openInUse(ctx, flags, a.strictly())
		if err != nil {
			return nil, err
		}
		return c.targets, nil
	}
	t, err := a.openKind(ctx, flags, a.strictly(), shard.kind)
	if err != nil {
		return nil, err
	}
	return []*target{t}, nil
}

// notOursYet reports whether the drain calls off a migration from another operator that has not begun.
func (d *drain) notOursYet() bool {
	return d.All() && d.first.Inventory.Yielding && d.first.HoldsNothing()
}

// admit returns the kinds whose drain may begin, and why the others' may not. An uninstall needs them all.
func (all drains) admit(ctx context.Context) (drains, error) {
	var admitted drains
	var refused error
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
	if refused != nil && slices.ContainsFunc(all, func(d *drain) bool { return d.uninstall }) {
		return nil, refused
	}
	return admitted, refused
}

// run drains one kind after the other. What cannot be finished holds up no other kind.
func (all drains) run(ctx context.Context) error {
	admitted, failed := all.admit(ctx)
	hasClaims := false
	for i, d := range admitted {
		isLast := i == len(admitted)-1
		d.keepsRecord = !isLast || failed != nil || hasClaims
		failed = errors.Join(failed, d.carryOut(ctx))
		if ctx.Err() != nil || d.Undone {
			break
		}
		if d.Last != nil && !unclaimed(d.Last.Snapshot.Record) {
			hasClaims = true
		}
	}
	return failed
}

// carryOut drains one kind in the way that its first look calls for.
func (d *drain) carryOut(ctx context.Context) error {
	switch {
	case d.unserved != nil:
		return d.clearAway(ctx, d.unserved)
	case d.notOursYet():
		const message = "the shards and their %ss are still another operator's: there is nothing to hand back\n"
		_, err := fmt.Fprintf(d.Out, message, d.kind.Say.Object)
		return err
	default:
		return d.run(ctx, d.first)
	}
}

func (a *app) undoDrains(ctx context.Context, all drains) error {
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
		messages = append(messages, "there is no drain to undo")
	}
	if slices.ContainsFunc(all, (*drain).callsOffUninstall) {
		const calledOff = "The uninstall is called off: its hook fails without draining until you run flux-sharder drain --all"
		messages = append(messages, calledOff)
	}
	_, err := fmt.Fprintln(a.Out, strings.Join(messages, "\n"))
	return err
}

// callsOffUninstall reports whether an undo of this drain ends an uninstall.
func (d *drain) callsOffUninstall() bool {
	return d.All() && d.first.Snapshot.Record.Entries[snapshot.UninstallEntry] == uninstalling
}
