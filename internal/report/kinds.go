package report

import (
	"cmp"
	"strings"

	"flux-sharder/internal/clone"
	"flux-sharder/internal/events"
	"flux-sharder/internal/fleet"
)

// Statuses has the Status of each kind that is in use. That of releases gives the top-level fields, so that they count nothing else.
type Statuses struct {
	*Status
	Kustomizations *Status `json:"kustomizations,omitempty"`
	// All are those that were looked at.
	All []*Status `json:"-"`
}

// NewStatuses describes a decision for each kind.
func NewStatuses(decisions []*fleet.Decision) *Statuses {
	all := &Statuses{Status: &Status{Shards: []Row{}, Attention: []events.Event{}, OutOfScope: []Count{}}}
	for _, d := range decisions {
		s := NewStatus(d)
		if all.All = append(all.All, s); s.say.Prefix == "" {
			all.Status = s
		} else {
			all.Kustomizations = s
		}
	}
	return all
}

// Text is the statuses for people.
func (all *Statuses) Text() string { return sections(all.All, (*Status).Text) }

// Ageless returns the text without what changes as time passes.
func (all *Statuses) Ageless() string { return sections(all.All, (*Status).Ageless) }

// Failing returns the gravest thing that is wrong with the first kind that has any, or nil.
func (all *Statuses) Failing() (err error) {
	for _, s := range all.All {
		err = cmp.Or(err, s.Failing())
	}
	return err
}

// Plans is as Statuses.
type Plans struct {
	*Plan
	Kustomizations *Plan   `json:"kustomizations,omitempty"`
	All            []*Plan `json:"-"`
}

// NewPlans joins the plan of each kind.
func NewPlans(plans []*Plan) *Plans {
	all := &Plans{All: plans, Plan: &Plan{
		Problems: []events.Event{}, Addresses: []clone.Address{}, Loads: []Load{}, LeavingMain: []string{}, Moves: []Move{}, OutOfScope: []Count{},
	}}
	for _, p := range plans {
		if p.say.Prefix == "" {
			all.Plan = p
		} else {
			all.Kustomizations = p
		}
	}
	return all
}

// Text is the plans for people.
func (all *Plans) Text() string { return sections(all.All, (*Plan).Text) }

func sections[T any](all []T, text func(T) string) string {
	texts := make([]string, len(all))
	for i, one := range all {
		texts[i] = text(one)
	}
	return strings.Join(texts, "\n"+strings.Repeat("-", 72)+"\n\n")
}
