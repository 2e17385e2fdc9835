package report

import (
	"fmt"
	"math"
	"strings"
	"time"

	"flux-sharder/internal/events"
)

// span is a length of time for people: to a tenth of a second below a minute.
func span(seconds float64) string {
	if seconds < 59.95 {
		return fmt.Sprintf("%.1fs", seconds)
	}
	return (time.Duration(math.Round(seconds)) * time.Second).String()
}

// Text is the ranking for people.
func (t *Top) Text() string { return t.text("--limit=0") }

// text names showsAll as the way to see the rows that are left out.
func (t *Top) text(showsAll string) string {
	p := newPage()
	t.controllers(p)
	if len(t.Rows) > 0 {
		ranked := "group"
		if t.By == ByObject {
			ranked = t.say.Object
		}
		p.row("")
		p.row(strings.ToUpper(ranked), "SHARE", "", "WORKER TIME", "RECONCILES", "FAILED", "RUNNING", "QUEUED", "SHARD")
	} else if len(t.Controllers) > 0 && t.UnnamedSeconds == 0 {
		p.heading("No reconcile ran.")
	}
	for _, r := range t.Rows {
		p.consumer(r)
	}
	if t.More > 0 {
		p.linef("and %d more, which %s shows", t.More, showsAll)
	}
	// A little is always left over, as the controllers' gauges lag.
	if t.UnnamedSeconds >= max(1, 0.05*t.WorkerSeconds) {
		p.heading(t.say.Sprintf("%s of worker time could not be put down to any {object}.", span(t.UnnamedSeconds)))
	}
	p.unread("Not read, or not throughout:", t.Unread)
	return p.String()
}

func (p *page) consumer(c Consumer) {
	running := "-"
	if c.Running > 0 {
		running = fmt.Sprintf("%d (%s)", c.Running, span(c.LongestSeconds))
	}
	queued := "-"
	if c.QueuedSeconds > 0 {
		queued = span(c.QueuedSeconds)
	}
	percent := fmt.Sprintf("%3.0f%%", 100*c.Share)
	bar := Bar(int(math.Round(100*c.Share)), 100, 10)
	p.row(c.Name, percent, bar, span(c.WorkerSeconds), c.Reconciles, c.Failures, running, queued, events.Some(c.Shards, 3))
}

func (t *Top) controllers(p *page) {
	if len(t.Controllers) == 0 {
		p.linef("%ss: nothing was measured", t.say.Kind)
		return
	}
	p.linef("%ss: %s of worker time in %s", t.say.Kind, span(t.WorkerSeconds), span(t.Seconds))
	p.row("")
	p.row("SHARD", "BUSY WORKERS", "QUEUE", "CORES", "MEMORY")
	for _, c := range t.Controllers {
		busy := fmt.Sprintf("%.1f of %d", c.Busy, c.Workers)
		memory := fmt.Sprintf("%d MiB", c.MemoryBytes>>20)
		p.row(c.Shard, busy, fmt.Sprintf("%.1f", c.Queued), fmt.Sprintf("%.2f", c.Cores), memory)
	}
}

// Text is the rankings for people.
func (all *Tops) Text() string {
	var parts []string
	for _, t := range all.All {
		parts = append(parts, t.Text())
	}
	if all.Sources != nil {
		parts = append(parts, all.Sources.text("--limit=0"))
	}
	return joinSections(parts)
}
