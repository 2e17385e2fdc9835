package report

import (
	"strings"

	"flux-sharder/internal/clone"
	"flux-sharder/internal/events"
)

// Plans has the Plan of each kind that has a count, in the same fields as Statuses.
type Plans struct {
	*Plan
	Kustomizations *Plan `json:"kustomizations,omitempty"`
	// Strays and Unread are as in Statuses. They block nothing.
	Strays []events.Event `json:"strays,omitempty"`
	Unread []Unread       `json:"unread,omitempty"`
	All    []*Plan        `json:"-"`
}

// NewPlans joins the plan of each kind.
func NewPlans(plans []*Plan, live *Live) *Plans {
	empty := &Plan{
		Problems:    []events.Event{},
		Addresses:   []clone.Address{},
		Loads:       []Load{},
		LeavingMain: []string{},
		Moves:       []Move{},
		OutOfScope:  []Count{},
	}
	all := &Plans{Plan: empty, All: plans, Strays: live.Strays, Unread: live.Unread}
	for _, p := range plans {
		switch p.say.ReportField {
		case events.TopLevel:
			all.Plan = p
		case events.KustomizationsField:
			all.Kustomizations = p
		}
	}
	return all
}

// Text is the plans for people.
func (all *Plans) Text() string {
	p := newPage()
	p.events("Of the kinds that are not sharded:", all.Strays)
	p.unread("Not read:", all.Unread)
	return sections(all.All, (*Plan).Text) + p.String()
}

func sections[T any](all []T, text func(T) string) string {
	texts := make([]string, len(all))
	for i, one := range all {
		texts[i] = text(one)
	}
	return joinSections(texts)
}

func joinSections(texts []string) string {
	return strings.Join(texts, "\n"+strings.Repeat("-", 72)+"\n\n")
}
