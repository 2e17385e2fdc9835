package report

import (
	"fmt"
	"io"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"
	"unicode"
	"unicode/utf16"

	"flux-sharder/internal/events"

	"k8s.io/apimachinery/pkg/util/duration"
)

// Printable escapes what a terminal would obey instead of showing. Line breaks and tabs stay.
func Printable(text string) string {
	var b strings.Builder
	for _, r := range text {
		if r == '\n' || r == '\t' || unicode.IsGraphic(r) {
			b.WriteRune(r)
		} else {
			b.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		}
	}
	return b.String()
}

// PrintableJSON is Printable for JSON, whose meaning it keeps. An encoder escapes only ASCII's control characters.
func PrintableJSON(text string) string {
	var b strings.Builder
	for _, r := range text {
		if r == '\n' || unicode.IsGraphic(r) {
			b.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&b, `\u%04x`, unit)
		}
	}
	return b.String()
}

var oneLine = strings.NewReplacer("\n", `\n`, "\t", `\t`)

// Line is Printable for text from a cluster or a file, which must not pass for a line or a column of ours.
func Line(text string) string { return oneLine.Replace(Printable(text)) }

// page builds text whose columns are aligned within each block of rows.
type page struct {
	out strings.Builder
	tab *tabwriter.Writer
}

func newPage() *page {
	p := &page{}
	p.tab = tabwriter.NewWriter(&p.out, 0, 0, 2, ' ', 0)
	return p
}

func (p *page) row(cells ...any) {
	texts := make([]string, len(cells))
	for i, cell := range cells {
		texts[i] = Line(fmt.Sprint(cell))
	}
	_, _ = io.WriteString(p.tab, strings.Join(texts, "\t")+"\n") // it ends in a strings.Builder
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
		p.linef("  %s, as %s %s", plural(c.Releases, say.Object), map[bool]string{true: "it", false: "each"}[c.Releases == 1], c.Message)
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

// Text is the status for people.
func (s *Status) Text() string {
	p := newPage()
	p.main(s.Main)
	summary := fmt.Sprintf("In scope: %s in %s, for %s", plural(s.Releases, s.say.Object), plural(s.Groups, "group"), plural(s.ShardsWanted, "shard"))
	if s.PendingMoves > 0 {
		summary += ", " + plural(s.PendingMoves, "move") + " pending"
	}
	if s.Paused {
		summary += " (PAUSED)"
	}
	if s.Drained {
		summary += " (DRAINED)"
	}
	p.row(summary)
	if len(s.Shards) > 0 {
		p.row("")
		p.row("SHARD", "STATE", "LEASE", "GROUPS", "RELEASES", "BUSY", "WAITING")
	}
	for _, r := range s.Shards {
		lease := "-"
		if r.LeaseAgeSeconds != nil {
			lease = duration.HumanDuration(time.Duration(*r.LeaseAgeSeconds) * time.Second)
		}
		p.row(r.Shard, r.State, lease, r.Groups, r.Releases, fmt.Sprintf("%s %d/%d", Bar(r.Busy, r.Workers, 10), r.Busy, r.Workers), r.Waiting)
	}
	p.events("Needs attention:", s.Attention)
	p.outOfScope(s.say, s.OutOfScope)
	return p.String()
}

// Text is the plan for people.
func (plan *Plan) Text() string {
	p := newPage()
	p.main(plan.Main)
	for _, a := range plan.Addresses {
		via := ""
		if a.Created {
			via = " (a Service that flux-sharder creates)"
		}
		p.linef("Shards reach %s at %s%s", a.Purpose, a.Address, via)
	}
	if plan.Main != nil {
		p.row("")
		p.row("SHARD", "BEFORE", "AFTER", "DEPLOYMENT")
		for _, l := range plan.Loads {
			p.row(l.Shard, l.Before, l.After, l.Action)
		}
	}
	if len(plan.LeavingMain) > 0 {
		p.heading("Namespaces that leave the main controller:")
		p.wrap(plan.LeavingMain)
	}
	if len(plan.Moves) > 0 {
		p.row("")
		p.row("RELEASE", "FROM", "TO", "REASON", "WAITS FOR")
	}
	for _, m := range plan.Moves {
		p.row(m.Release, m.From, m.To, m.Reason, m.WaitsFor)
	}
	p.outOfScope(plan.say, plan.OutOfScope)
	p.events("Problems:", plan.Problems)
	summary := fmt.Sprintf("%s, %s. Nothing was changed.", plural(plan.ShardsWanted, "shard"), plural(len(plan.Moves), "move"))
	if plan.Blocked {
		summary += " The operator would wait until the errors above are put right."
	}
	p.heading(summary)
	return strings.TrimLeft(p.String(), "\n")
}

func (p *page) wrap(words []string) {
	line := " "
	for _, word := range words {
		if len(line) > 1 && len(line)+len(word) > 98 {
			p.row(line)
			line = " "
		}
		line += " " + word
	}
	p.row(line)
}

// Text is the explanation for people.
func (e *Explanation) Text() string {
	p := newPage()
	field := func(name, value string) {
		if value != "" {
			p.row(name+":", value)
		}
	}
	where := e.Shard
	if e.ShardState != "" {
		where += " (" + e.ShardState + ")"
	}
	field("Release", e.Release)
	field("Shard", where)
	field("Group", e.Group)
	field("Why", e.Why)
	field("State", e.State)
	field("Waits for", e.WaitsFor)
	field("Fix", e.Fix)
	if m := e.Move; m != nil {
		field("Moves to", fmt.Sprintf("%s (%s)", m.To, m.Reason))
		field("Proof", m.Proof)
		field("Move waits for", m.WaitsFor)
	}
	return p.String()
}
