package controller

import (
	"context"
	"maps"

	"k8s.io/apimachinery/pkg/util/sets"

	"flux-sharder/internal/fleet"
)

// saveRecord writes the entries of the ConfigMap that have changed.
func (e *Engine) saveRecord(ctx context.Context, record fleet.Record, d *fleet.Decision) error {
	if e.Assist {
		return e.saveClaims(ctx, record, d)
	}
	// A ConfigMap that vanishes after a drain is being uninstalled.
	if d.Outranked || record.Version == "" && (d.Blocked || d.Drained) {
		return nil
	}
	entries := map[string]string{fleet.SettingsEntry: e.Flags, fleet.MemoryEntry: d.Memory.Entry()}
	if d.Yielding {
		// The settings alone, so that status judges a migration that is waiting by them.
		delete(entries, fleet.MemoryEntry)
	}
	finished := d.Finished && !d.Drained
	if finished {
		entries = map[string]string{fleet.SettingsEntry: "", fleet.MemoryEntry: ""}
	}
	maps.DeleteFunc(entries, func(name, value string) bool { return record.Entries[name] == value })
	if len(entries) == 0 {
		return nil
	}
	e.ahead.Store(true)
	if err := e.client.WriteRecord(ctx, e.Settings.Namespace, entries); err != nil || !finished {
		return err
	}
	return e.client.DropRecord(ctx, e.Settings.Namespace, true)
}

// saveClaims adds a drain's claims to what the operator remembers, which may not be running.
func (e *Engine) saveClaims(ctx context.Context, record fleet.Record, d *fleet.Decision) error {
	memory := record.Memory()
	all := sets.New(memory.Claimed...).Insert(d.Memory.Claimed...)
	if !d.Drained || all.Len() == len(memory.Claimed) {
		return nil
	}
	memory.Claimed = sets.List(all)
	e.ahead.Store(true)
	return e.client.WriteRecord(ctx, e.Settings.Namespace, map[string]string{fleet.MemoryEntry: memory.Entry()})
}
