package cli

import (
	"context"
	"errors"
	"time"

	"flux-sharder/internal/controller"
	"flux-sharder/internal/fleet"
	"flux-sharder/internal/fleet/shards"
	"flux-sharder/internal/snapshot"
	"flux-sharder/internal/timing"
)

// undoneUnanswered is all that can be said when no operator has answered.
const undoneUnanswered = "the drain is undone: a running operator spreads the {object}s again"

// undo returns what there is to say, which is nothing if there was no drain.
func (d *drain) undo(ctx context.Context, view *fleet.Decision) (string, error) {
	if err := d.unmarkRecord(ctx, view); err != nil {
		return "", err
	}
	unmarked, err := d.unmarkShards(ctx, view)
	switch {
	case err != nil:
		return "", err
	case d.All() && view.Inventory.Drained:
		return d.awaitUndo(ctx, view)
	case unmarked:
		return d.kind.Say.Sprintf(undoneUnanswered), nil
	default:
		return "", nil
	}
}

// unmarkRecord takes a drain of all shards out of the ConfigMap. For one shard it only checks that the undo can go ahead.
func (d *drain) unmarkRecord(ctx context.Context, view *fleet.Decision) error {
	switch {
	case d.All():
		entries := map[string]string{snapshot.DrainedEntry: ""}
		if view.Snapshot.Record.Entries[snapshot.UninstallEntry] == uninstalling {
			entries[snapshot.UninstallEntry] = d.callOffEntry()
		}
		return d.WriteRecord(ctx, entries)
	case view.Inventory.Drained:
		return errors.New("all shards are drained: undo that with flux-sharder drain --all --undo")
	default:
		_, err := d.shard(view)
		return err
	}
}

// unmarkShards takes the drain's annotation off its shards, and reports whether any had one.
func (d *drain) unmarkShards(ctx context.Context, view *fleet.Decision) (bool, error) {
	unmarked := false
	for _, sh := range view.Inventory.Shards {
		if sh.Drained() && (d.All() || d.Key == sh.Key) {
			if err := d.Annotate(ctx, sh.Deployment, shards.DrainedAnnotation, ""); err != nil {
				return false, err
			}
			unmarked = true
		}
	}
	return unmarked, nil
}

// awaitUndo waits until the operator has taken back its answer to the drain, or is known to be absent, and says which.
func (d *drain) awaitUndo(ctx context.Context, view *fleet.Decision) (string, error) {
	if view.Inventory.Yielding || !fleet.Recall(view.Snapshot.Record).Drained {
		return d.kind.Say.Sprintf(undoneUnanswered), nil
	}
	began := d.now()
	var message string
	var err error
	controller.Poll(ctx, d.app.clock, timing.Step, func() bool {
		message, err = d.undoOutcome(ctx, began)
		return message != "" || err != nil
	})
	if message == "" && ctx.Err() != nil {
		return "", unfinished(ctx, errors.New("the drain is undone, but the operator has not answered yet: see flux-sharder status"))
	}
	return message, err
}

// undoOutcome says what has become of an undo, or returns "" while the operator may still answer.
func (d *drain) undoOutcome(ctx context.Context, began time.Time) (string, error) {
	snap, err := d.Gather(ctx)
	if err != nil {
		return "", err
	}
	elects, leads := snap.Leader(d.now())
	switch {
	case snap.Record.Entries[snapshot.DrainedEntry] == "true":
		return "", errors.New("the drain was undone, and someone has begun it again")
	case !fleet.Recall(snap.Record).Drained:
		return "the drain is undone, and the operator has taken up its work again", nil
	case !leads && (elects || d.now().Sub(began) >= timing.QuickRequest):
		// An operator without a Lease has no sign of life but its answer, which would have come by now.
		const absent = "the drain is undone, but no operator has answered: the {object}s stay where they are until one runs"
		return d.kind.Say.Sprintf(absent), nil
	default:
		return "", nil
	}
}
