package cli

import (
	"context"
	"errors"
	"time"

	"flux-sharder/internal/fleet"
	"flux-sharder/internal/fleet/inventory"
	"flux-sharder/internal/operator"
	"flux-sharder/internal/snapshot"
)

const (
	// pollEvery is how often a command looks for what it waits for.
	pollEvery = 500 * time.Millisecond
	// unelectedWait is how long an operator without a Lease, whose only sign of life is its answer, has to give it.
	unelectedWait = 10 * pollEvery
	// undoneUnheard is all that can be said when no operator has answered.
	undoneUnheard = "the drain is undone: a running operator spreads the {object}s again"
)

// undo returns what there is to say, which is nothing if there was no drain.
func (d *drain) undo(ctx context.Context, view *fleet.Decision) (string, error) {
	switch undone, err := d.unmark(ctx, view); {
	case err != nil:
		return "", err
	case d.Key == "" && view.Inventory.Drained:
		return d.awaitUndo(ctx, view)
	case undone:
		return d.kind.Say.Sprintf(undoneUnheard), nil
	default:
		return "", nil
	}
}

// unmark takes the drain's marks off, and reports whether a single shard had one.
func (d *drain) unmark(ctx context.Context, view *fleet.Decision) (undone bool, err error) {
	switch {
	case d.Key == "":
		entries := map[string]string{snapshot.DrainedEntry: ""}
		if view.Snapshot.Record.Entries[snapshot.UninstallEntry] == uninstalling {
			entries[snapshot.UninstallEntry] = d.callOffEntry()
		}
		err = d.WriteRecord(ctx, entries)
	case view.Inventory.Drained:
		err = errors.New("all shards are drained: undo that with flux-sharder drain --all --undo")
	default:
		_, err = d.shard(view)
	}
	for _, sh := range view.States.Shards {
		if err == nil && sh.Drained() && (d.Key == "" || d.Key == sh.Key) {
			undone, err = true, d.Annotate(ctx, sh.Deployment, inventory.DrainedAnnotation, "")
		}
	}
	return undone, err
}

// awaitUndo waits until the operator has taken back its answer to the drain, or is known to be absent, and says which.
func (d *drain) awaitUndo(ctx context.Context, view *fleet.Decision) (message string, err error) {
	if view.Inventory.Yielding || !fleet.Recall(view.Snapshot.Record).Drained {
		return d.kind.Say.Sprintf(undoneUnheard), nil
	}
	began := d.now()
	operator.Every(ctx, d.app.clock, pollEvery, func() bool {
		var snap *snapshot.Snapshot
		if snap, err = d.Gather(ctx); err != nil {
			return false
		}
		switch elects, leads := snap.Leader(d.now()); {
		case snap.Record.Entries[snapshot.DrainedEntry] == "true":
			err = errors.New("the drain was undone, and someone has begun it again")
		case !fleet.Recall(snap.Record).Drained:
			message = "the drain is undone, and the operator has taken up its work again"
		case !leads && (elects || d.now().Sub(began) >= unelectedWait):
			message = d.kind.Say.Sprintf("the drain is undone, but no operator has answered: the {object}s stay where they are until one runs")
		}
		return message != "" || err != nil
	})
	if message == "" && ctx.Err() != nil {
		err = errors.New("the drain is undone, but the operator has not answered yet: see flux-sharder status")
		if errors.Is(ctx.Err(), context.DeadlineExceeded) {
			err = exitError{err, exitTimeout}
		}
	}
	return message, err
}
