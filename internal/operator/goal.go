package operator

import (
	"cmp"
	"context"
	"maps"
	"time"

	"flux-sharder/internal/fleet"
	"flux-sharder/internal/object"
	"flux-sharder/internal/snapshot"

	"k8s.io/apimachinery/pkg/util/sets"
)

// Goal is what a Loop is run for: Shard or Drain.
type Goal interface {
	// judge says what to do with a decision.
	judge(*fleet.Decision) next
	// save stores what must outlast this process.
	save(context.Context, *Loop, *fleet.Decision) error
	// alone reports whether no other Loop is at work, so that a fence which this one did not raise is a leftover.
	alone() bool
}

type next uint8

const (
	wait next = iota
	act
	stop
)

// Shard is the operator's goal, which is never reached. Flags is the JSON that tells the other commands its settings.
type Shard struct{ Flags string }

func (Shard) judge(*fleet.Decision) next { return act }
func (Shard) alone() bool                { return true }

func (g Shard) save(ctx context.Context, l *Loop, d *fleet.Decision) error {
	inv, record := d.Inventory, d.Snapshot.Record
	// A ConfigMap that vanishes after a drain is being uninstalled.
	if inv.Outranked || record.Version == "" && (inv.Blocked || inv.Drained) {
		return nil
	}
	entries := map[string]string{snapshot.SettingsEntry: g.Flags, snapshot.MemoryEntry: d.Memory().Entry()}
	finished := d.Finished() && !inv.Drained
	if finished {
		entries = map[string]string{snapshot.SettingsEntry: "", snapshot.MemoryEntry: ""}
	} else if inv.Yielding {
		// The settings alone, so that status judges a migration that is waiting by them.
		delete(entries, snapshot.MemoryEntry)
	}
	if maps.DeleteFunc(entries, func(name, value string) bool { return record.Entries[name] == value }); len(entries) == 0 {
		return nil
	}
	l.ahead.Store(true)
	if err := l.opts.API.WriteRecord(ctx, entries); err != nil || !finished {
		return err
	}
	return l.opts.API.DropRecord(ctx, func(r snapshot.Record) bool { return len(r.Entries) == 0 })
}

// headStart is how long a running operator has to see a drain, and to remember
// what an undo needs, before the drain's own Loop begins to move objects too.
const headStart = 3 * time.Second

// Drain is the goal of emptying one shard or all, which must have been marked in the cluster. Its Loop may run
// beside the operator: both go through the same guard, and only away from what is drained, so a second write just fails.
type Drain struct {
	// Key is the shard, or "" for all.
	Key string
	// Progress is told of each decision.
	Progress func(*fleet.Decision, Remains)
	// Last is the latest decision, and Undone means that it showed no mark any more.
	Last   *fleet.Decision
	Undone bool
	began  time.Time
}

// Settings returns those for its Loop, from a decision by the operator's.
func (g *Drain) Settings(first *fleet.Decision) fleet.Settings {
	settings := *first.Settings
	if settings.Only, settings.FallbackAfter, settings.Shards, settings.Auto = g.Key, 0, first.Inventory.Count, nil; g.Key == "" {
		settings.Shards = 0
	}
	return settings
}

func (*Drain) alone() bool { return false }

func (g *Drain) judge(d *fleet.Decision) next {
	g.Last, g.began = d, cmp.Or(g.began, d.Now)
	left, early, sh := g.Remains(d), d.Now.Sub(g.began) <= headStart, d.Inventory.Shard(g.Key)
	g.Progress(d, left)
	g.Undone = g.Key == "" && d.Snapshot.Record.Entries[snapshot.DrainedEntry] != "true" || sh != nil && sh.Deployment != nil && !sh.Drained()
	switch {
	case g.Undone, left.Done() && (g.Key != "" || !early):
		return stop
	case early && d.Snapshot.Record.HasOperator():
		return wait
	default:
		return act
	}
}

// save adds the drain's claims to what the operator remembers, which may not be running.
func (*Drain) save(ctx context.Context, l *Loop, d *fleet.Decision) error {
	memory := fleet.Recall(d.Snapshot.Record)
	all := sets.New(memory.Claimed...).Insert(d.Placement.Claimed...)
	if !d.Inventory.Drained || all.Len() == len(memory.Claimed) {
		return nil
	}
	memory.Claimed = sets.List(all)
	l.ahead.Store(true)
	return l.opts.API.WriteRecord(ctx, map[string]string{snapshot.MemoryEntry: memory.Entry()})
}

// Remains is what a drain has yet to deal with.
type Remains struct {
	// Movable will leave, and Fixed never will.
	Movable, Fixed []*object.Object
	// Leftovers counts the Deployments, Service and Leases that are still to be deleted.
	Leftovers int
}

// Done reports whether nothing more can be done.
func (r Remains) Done() bool { return len(r.Movable) == 0 && r.Leftovers == 0 }

// Remains lists what is left in a decision.
func (g *Drain) Remains(d *fleet.Decision) (left Remains) {
	kept, scope, stored := map[string]bool{}, d.Placement.Scope, fleet.Recall(d.Snapshot.Record).Suspects
	for _, o := range d.Snapshot.Objects.List() {
		stranded := scope.Adopts(o.Key) && d.Inventory.Main != nil && !d.Inventory.MainWatches(o.Key) && scope.Exclusion(o) == ""
		switch {
		case o.InTransit:
			left.Movable = append(left.Movable, o)
		case g.Key != "" && o.Key != g.Key, g.Key == "" && !scope.Owns(o.Key) && !stranded:
		case scope.Pinned(o) || d.Suspects.All[o.ID].StaysOn != "" || len(stored) > 0 && stored[o.String()].StaysOn != "":
			left.Fixed, kept[o.Key] = append(left.Fixed, o), true
		default:
			left.Movable = append(left.Movable, o)
		}
	}
	if g.Key == "" {
		left.Leftovers = d.Leftovers(kept)
	}
	return left
}
