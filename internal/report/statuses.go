package report

import (
	"errors"
	"slices"
	"time"

	"flux-sharder/internal/events"
	"flux-sharder/internal/fleet"
	"flux-sharder/internal/snapshot"
	"flux-sharder/internal/sources"
)

// Statuses has the Status of each kind that is in use, in the field that the kind's Words name.
// The top-level fields are of one kind, and count nothing else.
type Statuses struct {
	*Status
	Kustomizations *Status `json:"kustomizations,omitempty"`
	// Sources is there if Flux's namespace has a source-controller.
	Sources *SourceStatus `json:"sources,omitempty"`
	// Strays are about the objects of kinds that are not sharded, whose key no controller watches.
	Strays []events.Event `json:"strays,omitempty"`
	Unread []Unread       `json:"unread,omitempty"`
	// All has the Status of each kind that was looked at.
	All   []*Status `json:"-"`
	Style Style     `json:"-"`
	now   time.Time
}

// Style is how the text for people is printed.
type Style struct {
	// Wide adds what is not needed at a glance.
	Wide   bool
	Colour bool
}

// SourceStatus is how source-controller is doing.
type SourceStatus struct {
	Controllers []SourceRow    `json:"controllers"`
	Attention   []events.Event `json:"attention"`
}

// SourceRow is one source-controller. Busy and Waiting are of Kind, which is the busiest kind of source.
// Kind is "" if the metrics were not read.
type SourceRow struct {
	Name     string `json:"name"`
	State    string `json:"state"`
	Kind     string `json:"kind,omitempty"`
	Workers  int    `json:"workers"`
	Busy     int    `json:"busy"`
	Waiting  int    `json:"waiting"`
	Restarts int32  `json:"restarts,omitempty"`
	LastExit string `json:"lastExit,omitempty"`
}

// NewStatuses describes a decision for each kind, and what else was read.
func NewStatuses(decisions []*fleet.Decision, live *Live) *Statuses {
	all := &Statuses{
		Status:  &Status{Shards: []Row{}, Attention: []events.Event{}, OutOfScope: []Count{}},
		Sources: newSourceStatus(&live.Sources),
		Strays:  live.Strays,
	}
	for _, d := range decisions {
		s := newStatus(d, live)
		all.All = append(all.All, s)
		all.Unread = joinUnread(all.Unread, d.Snapshot.Unread)
		all.now = d.Now
		switch s.say.ReportField {
		case events.TopLevel:
			all.Status = s
		case events.KustomizationsField:
			all.Kustomizations = s
		}
	}
	all.Unread = joinUnread(all.Unread, live.Unread)
	return all
}

func newSourceStatus(look *sources.Look) *SourceStatus {
	if len(look.Processes) == 0 {
		return nil
	}
	status := &SourceStatus{Attention: append([]events.Event{}, look.Troubles()...)}
	for _, p := range look.Processes {
		row := SourceRow{Name: p.Name, State: "Ready", Workers: p.Workers, Restarts: p.Leader.Container().RestartCount}
		if p.Down() {
			row.State = "NotReady"
		}
		if exit := p.Leader.LastExit(); exit != nil {
			row.LastExit = snapshot.Exit(exit)
		}
		if p.Queues != nil {
			row.Kind = p.Busiest()
			row.Busy = p.Queues[row.Kind].Workers.Active
			row.Waiting = p.Queues[row.Kind].Workers.Queued
		}
		status.Controllers = append(status.Controllers, row)
	}
	return status
}

// Failing returns the gravest thing that is wrong with a kind, or else with a stray object, or nil.
func (all *Statuses) Failing() error {
	for _, s := range all.All {
		if err := s.Failing(); err != nil {
			return err
		}
	}
	if len(all.Strays) > 0 {
		return errors.New(Line(all.Strays[0].Message))
	}
	return nil
}

// attention returns the events that need attention, the worst first. An event that not every kind has names its controller.
func (all *Statuses) attention() []events.Event {
	var joined []events.Event
	for _, s := range all.All {
		for _, e := range s.Attention {
			if !all.everyKindHas(e) {
				e.Message = s.say.Program + ": " + e.Message
			}
			joined = append(joined, e)
		}
	}
	joined = append(joined, all.Strays...)
	if all.Sources != nil {
		joined = append(joined, all.Sources.Attention...)
	}
	return worstFirst(events.Distinct(joined))
}

func (all *Statuses) everyKindHas(e events.Event) bool {
	return !slices.ContainsFunc(all.All, func(s *Status) bool {
		return !slices.ContainsFunc(s.Attention, func(other events.Event) bool { return other.Text == e.Text })
	})
}
