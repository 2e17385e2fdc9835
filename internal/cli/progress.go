package cli

import (
	"fmt"
	"io"
	"os"

	"github.com/go-logr/logr"
	"golang.org/x/term"

	"flux-sharder/internal/controller"
	"flux-sharder/internal/events"
	"flux-sharder/internal/fleet"
	"flux-sharder/internal/report"
)

// progress shows a drain: as one line that is redrawn on a terminal, and else as a line for each change.
type progress struct {
	*app
	redraw bool
	total  int
	last   string
	said   map[string]bool
}

func (p *progress) show(view *fleet.Decision, left controller.Remains) {
	for _, n := range view.Events {
		blocks := n.Severity == events.Error || n.Reason == events.ReasonMainNotReady || n.Reason == events.ReasonPaused
		if blocks && !p.said[n.Message] {
			p.said[n.Message] = true
			p.sayEvents(n)
		}
	}
	if left.Done() {
		return
	}
	p.total = max(p.total, len(left.Movable))
	moved := p.total - len(left.Movable)
	line := report.Line(fmt.Sprintf("%d/%d moved%s", moved, p.total, obstacle(view, left)))
	if p.redraw {
		p.writef("%s%s", clearLine, fit(p.ErrOut, report.Bar(moved, p.total, 16)+" "+line))
	} else if line != p.last {
		p.sayf("%s", line)
	}
	p.last = line
}

// event tells of a stopped shard, which the user would not expect of a drain.
func (p *progress) event(e events.Event) {
	if e.Reason == events.ReasonStopped {
		p.clear()
		p.sayf("%s", report.Line(e.Message))
	}
}

// obstacle ends a sentence with what a drain waits for, if that is known.
func obstacle(view *fleet.Decision, left controller.Remains) string {
	if inv := view.Inventory; inv.MainMissing && !inv.MainGone {
		return "; waiting to see whether the main controller comes back"
	}
	if len(left.Movable) == 0 {
		return "; the shards are stopping"
	}
	for _, o := range left.Movable {
		if what := view.View.Classify(o, view.Now).WaitsFor; what != "" {
			return fmt.Sprintf("; %s waits for %s", o.ID, report.Line(what))
		}
	}
	return ""
}

// fit cuts a line to a terminal's width, as one that wraps cannot be redrawn. It leaves room for the echo of Ctrl-C.
func fit(terminal io.Writer, line string) string {
	file, ok := terminal.(*os.File)
	if !ok {
		return line
	}
	width, _, err := term.GetSize(int(file.Fd()))
	if runes := []rune(line); err == nil && width > 6 && len(runes) > width-3 {
		return string(runes[:width-6]) + "..."
	}
	return line
}

const clearLine = "\r\x1b[K"

func (p *progress) clear() {
	if p.redraw {
		p.writef(clearLine)
	}
}

// errorSink shows the failures of a loop that runs inside a command, and nothing else that it logs.
type errorSink struct{ *app }

func (errorSink) Init(logr.RuntimeInfo)            {}
func (errorSink) Enabled(int) bool                 { return false }
func (errorSink) Info(int, string, ...any)         {}
func (s errorSink) WithValues(...any) logr.LogSink { return s }
func (s errorSink) WithName(string) logr.LogSink   { return s }

func (s errorSink) Error(err error, _ string, _ ...any) {
	if err != nil {
		s.sayf("warning: %v", err)
	}
}
