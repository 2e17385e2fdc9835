package cli

import (
	"context"
	"errors"
	"fmt"
	"time"

	"flux-sharder/internal/fleet"
	"flux-sharder/internal/snapshot"
)

const (
	// uninstalling is the uninstall entry of a drain that an uninstall has begun.
	uninstalling = "draining"
	// calledOffFor is twice the longest time that helm-controller waits between two tries.
	calledOffFor = 30 * time.Minute
)

// calledOff reports whether an undo has ended the drain of an uninstall that is still being tried.
func (d *drain) calledOff(record snapshot.Record) bool {
	at, err := time.Parse(time.RFC3339, record.Entries[snapshot.UninstallEntry])
	return err == nil && d.now().Sub(at) < calledOffFor && record.Entries[snapshot.DrainedEntry] != "true"
}

func (d *drain) callOffEntry() string { return d.now().UTC().Format(time.RFC3339) }

// uninstallEntry is what a drain of all shards stores.
// A drain that a person runs during an uninstall can be called off like the hook's.
func (d *drain) uninstallEntry(record snapshot.Record) string {
	if d.uninstall || record.Entries[snapshot.UninstallEntry] == uninstalling || d.calledOff(record) {
		return uninstalling
	}
	return ""
}

// checkUninstall refuses an uninstall's drain that would move the releases in vain.
func (d *drain) checkUninstall(ctx context.Context, view *fleet.Decision) error {
	if !d.uninstall || view.Inventory.MainMissing {
		return nil
	}
	if d.calledOff(view.Snapshot.Record) {
		refusal := fmt.Errorf("the uninstall was called off with %s, so nothing was drained\n"+
			"To uninstall after all, run flux-sharder drain --all first, or make no attempt for %d minutes",
			d.undoCommand(), calledOffFor/time.Minute)
		err := d.WriteRecord(ctx, map[string]string{snapshot.UninstallEntry: d.callOffEntry()})
		return withExitCode(exitFinding, errors.Join(refusal, err))
	}
	fixed := d.Remains(view).Fixed
	if !keepShardsAlive(view, fixed) {
		return nil
	}
	d.sayFixed(view, fixed)
	state := "The drain could not finish, so nothing was changed"
	if view.Inventory.Drained {
		state = d.stands()
	}
	return withExitCode(exitFinding, fmt.Errorf("%s\n%s", d.kind.Say.Sprintf(keptAlive), state))
}
