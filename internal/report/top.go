package report

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"strings"

	"flux-sharder/internal/events"
	"flux-sharder/internal/snapshot"
	"flux-sharder/internal/usage"
)

// Consumer is a group or an object, and what it took.
type Consumer struct {
	Name          string  `json:"name"`
	WorkerSeconds float64 `json:"workerSeconds"`
	// Share is of all worker time, from 0 to 1.
	Share      float64 `json:"share"`
	Reconciles int     `json:"reconciles"`
	Failures   int     `json:"failures"`
	// Running counts the reconciles that have not ended, and LongestSeconds is the age of the oldest.
	Running        int     `json:"running"`
	LongestSeconds float64 `json:"longestSeconds"`
	QueuedSeconds  float64 `json:"queuedSeconds"`
	// Shards are the controllers that did the work, the one that did most first.
	Shards []string `json:"shards"`
}

// Measured is one controller over the interval. Busy, Queued and Cores are means.
type Measured struct {
	Shard       string  `json:"shard"`
	Seconds     float64 `json:"seconds"`
	Workers     int     `json:"workers"`
	Busy        float64 `json:"busy"`
	Queued      float64 `json:"queued"`
	Cores       float64 `json:"cores"`
	MemoryBytes int64   `json:"memoryBytes"`
}

// Unread is something that is missing from an answer, wholly or in part.
type Unread = snapshot.Unread

// Top is who used the controllers of one kind.
type Top struct {
	Seconds       float64 `json:"seconds"`
	WorkerSeconds float64 `json:"workerSeconds"`
	// UnnamedSeconds is the worker time that no object is known for.
	UnnamedSeconds float64    `json:"unnamedSeconds"`
	Controllers    []Measured `json:"controllers"`
	By             string     `json:"by"`
	Rows           []Consumer `json:"rows"`
	// More counts the rows that are left out.
	More   int      `json:"more"`
	Unread []Unread `json:"unread"`
	say    events.Words
}

// ByObject is the value of Top.By that ranks objects. Any other ranks groups.
const ByObject = "object"

func rounded(value float64) float64 { return math.Round(value*1000) / 1000 }

// NewTop describes a summary in at most limit rows, or in all for 0.
func NewTop(say events.Words, s *usage.Summary, by string, limit int, unread ...Unread) *Top {
	t := &Top{
		Seconds:        rounded(s.Seconds),
		WorkerSeconds:  rounded(s.Busy),
		UnnamedSeconds: rounded(s.Unnamed),
		By:             by,
		Controllers:    []Measured{},
		Rows:           []Consumer{},
		Unread:         append([]Unread{}, unread...),
		say:            say,
	}
	for _, l := range s.Loads {
		if l.Seconds > 0 {
			t.Controllers = append(t.Controllers, Measured{
				Shard:       l.Name,
				Seconds:     rounded(l.Seconds),
				Workers:     l.Workers,
				Busy:        rounded(l.Mean(l.Busy)),
				Queued:      rounded(l.Mean(l.Queued)),
				Cores:       rounded(l.Mean(l.CPU)),
				MemoryBytes: int64(l.Memory),
			})
		}
		if l.Unread != "" || l.Seconds == 0 {
			t.Unread = append(t.Unread, Unread{What: l.Name, Why: cmp.Or(l.Unread, "it was seen only once")})
		}
	}
	rows := s.Groups
	if by == ByObject {
		rows = s.Objects
	}
	if limit > 0 && len(rows) > limit {
		t.More = len(rows) - limit
		rows = rows[:limit]
	}
	for _, r := range rows {
		t.Rows = append(t.Rows, newConsumer(r, s.Share(r.Seconds)))
	}
	return t
}

func newConsumer(r *usage.Row, share float64) Consumer {
	busiestFirst := func(a, b string) int { return cmp.Or(cmp.Compare(r.On[b], r.On[a]), strings.Compare(a, b)) }
	return Consumer{
		Name:           r.Name,
		WorkerSeconds:  rounded(r.Seconds),
		Share:          rounded(share),
		Reconciles:     r.Reconciles,
		Failures:       r.Failures,
		Running:        r.Running,
		LongestSeconds: rounded(r.Longest),
		QueuedSeconds:  rounded(r.Queued),
		Shards:         slices.SortedFunc(maps.Keys(r.On), busiestFirst),
	}
}

// Tops has the Top of each kind, in the same fields as Statuses.
type Tops struct {
	*Top
	Kustomizations *Top       `json:"kustomizations,omitempty"`
	Sources        *SourceTop `json:"sources,omitempty"`
	All            []*Top     `json:"-"`
}

// NewTops joins the Top of each kind, and that of source-controller, which may be nil.
func NewTops(tops []*Top, sources *SourceTop) *Tops {
	all := &Tops{All: tops, Sources: sources, Top: NewTop(events.Words{}, &usage.Summary{}, tops[0].By, 0)}
	for _, t := range tops {
		switch t.say.ReportField {
		case events.TopLevel:
			all.Top = t
		case events.KustomizationsField:
			all.Kustomizations = t
		}
	}
	return all
}
