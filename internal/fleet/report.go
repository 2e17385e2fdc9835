package fleet

import (
	"encoding/json"
	"slices"
	"time"

	"flux-sharder/internal/events"
	"flux-sharder/internal/fleet/shards"
	"flux-sharder/internal/handover"
	"flux-sharder/internal/object"
	"flux-sharder/internal/snapshot"
)

// Report is what only a running operator knows, for status and explain.
// It holds no age, so that it is written only when something happens.
type Report struct {
	Version string `json:"version"`
	// Troubles are what the operator cannot see or do.
	Troubles []Trouble `json:"troubles,omitempty"`
	// Pools are by name.
	Pools map[string]PoolReport `json:"pools,omitempty"`
	// Probations holds when each shard's probation ends, by key.
	Probations map[string]time.Time `json:"probations,omitempty"`
	// Moves holds the last move of each group that has moved lately. First placements are left out.
	Moves map[string]LastMove `json:"moves,omitempty"`
	// Contested maps the objects whose key someone keeps changing back to that key.
	Contested map[string]string `json:"contested,omitempty"`
}

// These bound what is stored.
const (
	mostContested = 100
	mostTroubles  = 20
)

// PoolReport is the part that each pool has for itself.
type PoolReport struct {
	// Revision is the wanted template. Waiting is the shard that is to get it next and is not idle,
	// and Emptying one that is emptied for that.
	Revision string `json:"revision,omitempty"`
	Waiting  string `json:"waiting,omitempty"`
	Emptying string `json:"emptying,omitempty"`
	// Held says why an uneven load is not being evened out.
	Held string `json:"held,omitempty"`
}

func reportOn(pool *shards.Pool, held string) PoolReport {
	r := PoolReport{Waiting: pool.Rollout.Waiting, Held: held}
	if pool.Template != nil {
		r.Revision = pool.Template.Revision
	}
	for _, sh := range pool.Shards {
		if sh.Reason == shards.ReasonEmptying {
			r.Emptying = sh.Key
		}
	}
	return r
}

// Trouble is an event as it is stored.
type Trouble struct {
	Severity events.Severity `json:"severity"`
	events.Text
}

// LastMove is when a group last moved, and why.
type LastMove struct {
	From   string          `json:"from"`
	To     string          `json:"to"`
	Reason handover.Reason `json:"reason"`
	At     time.Time       `json:"at"`
}

// ReadReport reads the report entry, and reports whether there is one.
func ReadReport(r snapshot.Record) (Report, bool) {
	var report Report
	if json.Unmarshal([]byte(r.Entries[snapshot.ReportEntry]), &report) != nil {
		return Report{}, false
	}
	return report, true
}

// Entry returns the text to store.
func (r Report) Entry() string {
	text, _ := json.Marshal(r) // strings and times always encode
	return string(text)
}

// Report returns the part of a Report that a decision knows.
func (d *Decision) Report() Report {
	r := Report{Pools: map[string]PoolReport{}, Probations: map[string]time.Time{}, Contested: map[string]string{}}
	for _, pool := range d.Inventory.Pools {
		r.Pools[pool.Name.Name()] = reportOn(pool, d.Placement.Held[pool.Name])
	}
	for _, sh := range d.Inventory.Shards {
		if !sh.Health.ProbationEnds.IsZero() && sh.Ours() {
			r.Probations[sh.Key] = sh.Health.ProbationEnds.UTC().Truncate(time.Second)
		}
	}
	for _, o := range d.Placement.Contested[:min(len(d.Placement.Contested), mostContested)] {
		r.Contested[o.String()] = o.Key
	}
	for _, e := range d.Events {
		if slices.Contains(events.PassedToStatus, e.Reason) && len(r.Troubles) < mostTroubles {
			r.Troubles = append(r.Troubles, Trouble{Severity: e.Severity, Text: e.Text})
		}
	}
	return r
}

// Contest marks the objects that the operator has given way on.
func (r Report) Contest(store *object.Store) {
	for name, key := range r.Contested {
		store.Contest(object.ParseID(name), key)
	}
}
