package cli

import (
	"fmt"

	"github.com/go-logr/logr"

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

func (p *progress) show(view report.View, left remains) {
	for _, n := range view.Notices {
		if blocks := n.Severity == fleet.Error || n.Reason == fleet.ReasonMainNotReady || n.Reason == fleet.ReasonPaused; blocks && !p.said[n.Message] {
			p.said[n.Message] = true
			p.sayf("%s: %s\n  fix: %s", n.Severity, n.Message, n.Fix)
		}
	}
	if left.done() {
		return
	}
	p.total = max(p.total, len(left.movable))
	moved := p.total - len(left.movable)
	line := fmt.Sprintf("%d/%d moved: %s", moved, p.total, left.describe(view))
	if p.redraw {
		// Wrapping is off while it is written, so that a long line stays one line.
		p.writef("%s\x1b[?7l%s %s\x1b[?7h", clearLine, report.Bar(moved, p.total, 20), report.Printable(line))
	} else if line != p.last {
		p.sayf("%s", line)
	}
	p.last = line
}

const clearLine = "\r\x1b[K"

func (p *progress) clear() {
	if p.redraw {
		p.writef(clearLine)
	}
}

// errorSink shows the failures of an engine that runs inside a command, and nothing else that it logs.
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
