package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"flux-sharder/internal/events"
	"flux-sharder/internal/fleet/survey"
	"flux-sharder/internal/handover"
	"flux-sharder/internal/object"
)

// Member is one object in a list of those on a shard, or in a group.
type Member struct {
	Release string `json:"release"`
	Shard   string `json:"shard"`
	// Group and Pool are where it belongs, and empty if it is not sharded.
	Group      string `json:"group,omitempty"`
	Pool       string `json:"pool,omitempty"`
	State      string `json:"state"`
	Controlled bool   `json:"controlled"`
	// PinnedBy is the field manager that declares its key.
	PinnedBy string `json:"pinnedBy,omitempty"`
	// Suspect means that it was running when a shard crashed.
	Suspect bool   `json:"suspect,omitempty"`
	MovesTo string `json:"movesTo,omitempty"`
	Reason  string `json:"reason,omitempty"`
	object  *object.Object
	busy    bool
}

// member describes an object without its move, which is costly to look up for one object at a time.
func (v view) member(o *object.Object, verdict handover.Verdict) Member {
	scope := v.Placement.Scope
	m := Member{
		Release:    o.String(),
		Shard:      object.Where(o.Key),
		State:      verdict.State,
		object:     o,
		busy:       verdict.Busy(),
		Controlled: v.Inventory.Controlled(v.Now, o.Key) && !survey.Stranded(o, v.View.Lease, v.Now),
	}
	if o.InTransit {
		m.State = handover.InTransit
	} else if o.HasWork && verdict.Activity == object.AtRest && !o.Suspended && o.HasHistory {
		m.State = "Queued"
	}
	if scope.Exclusion(o) == "" {
		m.Group = scope.Group(o)
		m.Pool = scope.PoolOf(o).Name()
	}
	if scope.Owns(o.Key) && scope.Pinned(o) {
		m.PinnedBy = o.DeclaredBy
	}
	_, m.Suspect = v.Suspects[o.ID]
	return m
}

func (v view) verdict(o *object.Object) handover.Verdict {
	return v.Answers.Answers[o.Key].Classify(o, v.Now)
}

// members lists the objects that pass a test, by name.
func (v view) members(wanted func(*object.Object) bool) []Member {
	moves := map[object.ID]handover.Move{}
	for _, m := range v.Placement.Plan.Moves {
		moves[m.Object.ID] = m
	}
	all := []Member{}
	for _, o := range v.Snapshot.Objects.List() {
		if !wanted(o) {
			continue
		}
		m := v.member(o, v.verdict(o))
		if move, moving := moves[o.ID]; moving {
			m.MovesTo = object.Where(move.To)
			m.Reason = string(move.Reason)
		}
		all = append(all, m)
	}
	slices.SortFunc(all, func(a, b Member) int { return object.Compare(a.object.ID, b.object.ID) })
	return all
}

func (m Member) notes() string {
	var notes []string
	if !m.Controlled {
		notes = append(notes, "no live controller")
	}
	if m.PinnedBy != "" {
		notes = append(notes, fmt.Sprintf("pinned by %q", m.PinnedBy))
	}
	if m.Suspect {
		notes = append(notes, "suspect")
	}
	if m.MovesTo != "" {
		notes = append(notes, fmt.Sprintf("moves to %s (%s)", m.MovesTo, m.Reason))
	}
	return strings.Join(notes, ", ")
}

// members shows beside each name the one column that the heading of the list leaves open.
func (p *page) members(say events.Words, all []Member, column string, cell func(Member) string) {
	if len(all) > 0 {
		p.row("")
		p.row(strings.ToUpper(say.Object), column, "STATE", "")
	}
	for _, m := range all {
		p.row(m.Release, cmp.Or(cell(m), "-"), m.State, m.notes())
	}
}
