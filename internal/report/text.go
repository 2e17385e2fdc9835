package report

import (
	"fmt"
	"io"
	"strings"
	"text/tabwriter"

	"flux-sharder/internal/events"
)

// page builds text whose columns are aligned within each block of rows.
type page struct {
	out strings.Builder
	tab *tabwriter.Writer
	// rows counts those that were written, and colours has the colour of some of them, by their index.
	rows    int
	colours map[int]colour
}

// colour is the escape sequence that turns one on.
type colour string

const (
	plain  colour = ""
	red    colour = "\x1b[31m"
	green  colour = "\x1b[32m"
	yellow colour = "\x1b[33m"
	reset  colour = "\x1b[0m"
)

var severityColours = map[events.Severity]colour{events.Error: red, events.Warning: yellow}

func newPage() *page {
	p := &page{colours: map[int]colour{}}
	p.tab = tabwriter.NewWriter(&p.out, 0, 0, 2, ' ', 0)
	return p
}

func (p *page) row(cells ...any) {
	texts := make([]string, len(cells))
	for i, cell := range cells {
		texts[i] = Line(fmt.Sprint(cell))
	}
	_, _ = io.WriteString(p.tab, strings.Join(texts, "\t")+"\n") // it ends in a strings.Builder
	p.rows++
}

// tint gives the last row a colour.
func (p *page) tint(c colour) { p.colours[p.rows-1] = c }

// coloured is String with the colours. They are added after the columns are aligned, as they take up no room.
func (p *page) coloured() string {
	lines := strings.Split(p.String(), "\n")
	for i, c := range p.colours {
		if c != plain {
			lines[i] = string(c) + lines[i] + string(reset)
		}
	}
	return strings.Join(lines, "\n")
}

func (p *page) linef(format string, args ...any) { p.row(fmt.Sprintf(format, args...)) }

func (p *page) heading(text string) {
	p.row("")
	p.row(text)
}

func (p *page) String() string {
	_ = p.tab.Flush()
	var b strings.Builder
	for line := range strings.Lines(p.out.String()) {
		b.WriteString(strings.TrimRight(line, " \n") + "\n")
	}
	return b.String()
}

func (p *page) main(s *Main) {
	if s != nil {
		p.linef("Main controller: %s/%s (%s)", s.Namespace, s.Name, s.Image)
	}
}

func (p *page) events(heading string, all []events.Event) {
	if len(all) > 0 {
		p.heading(heading)
	}
	for _, n := range all {
		p.linef("  %s: %s", n.Severity, n.Message)
		p.tint(severityColours[n.Severity])
		if n.Fix != "" {
			p.linef("    fix: %s", n.Fix)
		}
	}
}

func (p *page) outOfScope(say events.Words, counts []Count) {
	if len(counts) > 0 {
		p.heading("Out of scope:")
	}
	for _, c := range counts {
		subject := "each"
		if c.Releases == 1 {
			subject = "it"
		}
		p.linef("  %s, as %s %s", plural(c.Releases, say.Object), subject, c.Message)
	}
}

func (p *page) unread(heading string, all []Unread) {
	if len(all) > 0 {
		p.heading(heading)
	}
	for _, u := range all {
		p.linef("  %s: %s", u.What, u.Why)
	}
}

// Bar draws done out of total in a number of cells. Any part shows, and only all fills it.
func Bar(done, total, cells int) string {
	filled := 0
	if done >= total && total > 0 {
		filled = cells
	} else if done > 0 && total > 0 {
		filled = max(done*cells/total, 1)
	}
	return "[" + strings.Repeat("#", filled) + strings.Repeat("-", cells-filled) + "]"
}
