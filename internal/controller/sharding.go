package controller

import (
	"context"
	"maps"

	"flux-sharder/internal/fleet"
	"flux-sharder/internal/kube"
	"flux-sharder/internal/snapshot"
	"flux-sharder/internal/timing"
)

// Sharding is the operator's Goal, which is never reached.
type Sharding struct {
	// Flags is the JSON that tells the other commands its settings.
	Flags, Version string
	// Finished is told whether this kind's shards are all gone, and says whether every kind's are. It may be nil.
	Finished func(bool) bool
}

func (Sharding) reached(*fleet.Decision) bool { return false }

// leads is always so, as the manager runs the Reconciler only in the leader.
func (Sharding) leads(context.Context, *Reconciler, *fleet.Decision) bool { return true }

func (Sharding) end(context.Context, *Reconciler) {}

func (g Sharding) save(r *Reconciler, d *fleet.Decision, permitted bool) {
	inv := d.Inventory
	record := d.Snapshot.Record
	// An operator that can do nothing creates no ConfigMap, and one that vanishes after a drain is being uninstalled.
	staysAway := record.Version == "" && (inv.AllBlocked() || inv.Drained || !permitted)
	if inv.Outranked || staysAway {
		return
	}
	finished := g.finished(d) && permitted
	entries := g.entries(r, d, permitted)
	if finished {
		entries = map[string]string{snapshot.SettingsEntry: "", snapshot.MemoryEntry: "", snapshot.ReportEntry: ""}
	}
	maps.DeleteFunc(entries, func(name, value string) bool { return record.Entries[name] == value })
	onlyReport := len(entries) == 1 && entries[snapshot.ReportEntry] != ""
	if len(entries) == 0 || onlyReport && d.Now.Sub(r.recordWritten) < 2*timing.Recheck {
		return
	}
	r.recordWritten = d.Now
	r.tasks.write("record", "writing ConfigMap "+kube.RecordName, func(ctx context.Context) error {
		if err := r.opts.API.WriteRecord(ctx, entries); err != nil || !finished {
			return err
		}
		return r.opts.API.DropRecord(ctx, func(left snapshot.Record) bool { return len(left.Entries) == 0 })
	})
}

// finished reports whether nothing of the operator is left to remember, in any kind.
func (g Sharding) finished(d *fleet.Decision) bool {
	finished := d.Finished() && !d.Inventory.Drained
	if g.Finished == nil {
		return finished
	}
	return g.Finished(finished)
}

func (g Sharding) entries(r *Reconciler, d *fleet.Decision, permitted bool) map[string]string {
	report := r.reporter.report(d, r.health.standingAlarms())
	report.Version = g.Version
	switch {
	case !permitted:
		return map[string]string{snapshot.ReportEntry: report.Entry()}
	case d.Inventory.Yielding:
		// The settings let status judge a migration that is waiting.
		return map[string]string{snapshot.SettingsEntry: g.Flags}
	default:
		stored := d.Stored()
		if d.Inventory.Drained {
			// A drain may have stored more claims since the last plan.
			stored.Claimed = allClaims(d)
		}
		return map[string]string{
			snapshot.SettingsEntry: g.Flags,
			snapshot.MemoryEntry:   stored.Entry(),
			snapshot.ReportEntry:   report.Entry(),
		}
	}
}
