package report

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"flux-sharder/internal/events"
	"flux-sharder/internal/sources"
)

// SourceQueue is the workers of one source-controller for one kind, over the interval. Busy and Queued are means.
type SourceQueue struct {
	Controller string  `json:"controller"`
	Kind       string  `json:"kind"`
	Seconds    float64 `json:"seconds"`
	Workers    int     `json:"workers"`
	Busy       float64 `json:"busy"`
	Queued     float64 `json:"queued"`
	// LongestSeconds is the age of the oldest reconcile that ran at the end.
	LongestSeconds float64 `json:"longestSeconds"`
}

// SourceConsumer is a namespace or a source, and what it took.
type SourceConsumer struct {
	Name          string  `json:"name"`
	WorkerSeconds float64 `json:"workerSeconds"`
	Reconciles    int     `json:"reconciles"`
	// Running counts the sources whose status shows a long reconcile, and TimedOut those whose last one timed out.
	Running  int `json:"running"`
	TimedOut int `json:"timedOut"`
	// Sources are those of a namespace, the one that took most first.
	Sources []string `json:"sources,omitempty"`
}

// SourceTop is who used source-controller.
type SourceTop struct {
	Queues []SourceQueue    `json:"queues"`
	Rows   []SourceConsumer `json:"rows"`
	// More counts the rows that are left out.
	More   int      `json:"more"`
	Unread []Unread `json:"unread"`
	by     string
}

// NewSourceTop describes a sample of source-controller in at most limit rows, or in all for 0.
// It returns nil if Flux's namespace has no source-controller.
func NewSourceTop(sample *sources.Sample, by string, limit int, unread []Unread) *SourceTop {
	if len(sample.Processes) == 0 {
		return nil
	}
	t := &SourceTop{Queues: []SourceQueue{}, Unread: append([]Unread{}, unread...), by: by}
	var uses []sources.Use
	for _, load := range sample.Loads {
		p := sample.Process(load)
		t.Queues = append(t.Queues, SourceQueue{
			Controller:     p.Name,
			Kind:           load.Kind,
			Seconds:        rounded(load.Seconds),
			Workers:        p.Workers,
			Busy:           rounded(load.Mean(load.Busy)),
			Queued:         rounded(load.Mean(load.Queued)),
			LongestSeconds: rounded(p.Queues[load.Kind].Workers.Oldest.Seconds()),
		})
		uses = append(uses, sample.Uses(load)...)
	}
	t.Rows = rankSources(uses, by)
	if limit > 0 && len(t.Rows) > limit {
		t.More = len(t.Rows) - limit
		t.Rows = t.Rows[:limit]
	}
	return t
}

func rankSources(uses []sources.Use, by string) []SourceConsumer {
	slices.SortStableFunc(uses, func(a, b sources.Use) int { return cmp.Compare(b.Seconds, a.Seconds) })
	rows := map[string]SourceConsumer{}
	for _, use := range uses {
		name := use.Namespace
		if by == ByObject {
			name = use.Kind + "/" + use.String()
		}
		row := rows[name]
		row.Name = name
		row.WorkerSeconds = rounded(row.WorkerSeconds + use.Seconds)
		row.Reconciles += use.Reconciles
		if use.Running > 0 {
			row.Running++
		}
		if use.TimedOut {
			row.TimedOut++
		}
		if by != ByObject {
			row.Sources = append(row.Sources, use.Kind+"/"+use.Name)
		}
		rows[name] = row
	}
	ranked := slices.AppendSeq([]SourceConsumer{}, maps.Values(rows))
	// A source that has timed out is probably holding a worker now, which shows only when it ends.
	slices.SortFunc(ranked, func(a, b SourceConsumer) int {
		return cmp.Or(
			cmp.Compare(b.TimedOut, a.TimedOut),
			cmp.Compare(b.WorkerSeconds, a.WorkerSeconds),
			strings.Compare(a.Name, b.Name),
		)
	})
	return ranked
}

// text names showsAll as the way to see the rows that are left out.
func (t *SourceTop) text(showsAll string) string {
	p := newPage()
	t.queues(p)
	if len(t.Rows) > 0 {
		p.row("")
		if t.by == ByObject {
			p.row("SOURCE", "WORKER TIME", "RECONCILES", "RUNNING", "TIMED OUT", "")
		} else {
			p.row("NAMESPACE", "WORKER TIME", "RECONCILES", "RUNNING", "TIMED OUT", "SOURCES")
		}
	}
	for _, r := range t.Rows {
		p.row(r.Name, span(r.WorkerSeconds), r.Reconciles, r.Running, r.TimedOut, events.Some(r.Sources, 2))
	}
	if t.More > 0 {
		p.linef("and %d more, which %s shows", t.More, showsAll)
	}
	p.unread("Not read, or not throughout:", t.Unread)
	return p.String()
}

func (t *SourceTop) queues(p *page) {
	if len(t.Queues) == 0 {
		p.row("Sources: source-controller was not measured")
		return
	}
	var worked float64
	for _, q := range t.Queues {
		worked += q.Busy * q.Seconds
	}
	p.linef("Sources: %s of source-controller's worker time in %s", span(worked), span(t.Queues[0].Seconds))
	used := slices.DeleteFunc(slices.Clone(t.Queues), func(q SourceQueue) bool { return q.Busy == 0 && q.LongestSeconds == 0 })
	if len(used) > 0 {
		p.row("")
		p.row("CONTROLLER", "KIND", "BUSY WORKERS", "QUEUE", "OLDEST")
	}
	for _, q := range used {
		p.row(q.Controller, q.Kind, fmt.Sprintf("%.1f of %d", q.Busy, q.Workers), fmt.Sprintf("%.1f", q.Queued), span(q.LongestSeconds))
	}
}
