package cli

import (
	"fmt"
	"io"
	"os"

	"github.com/go-logr/logr"
	"golang.org/x/term"

	"flux-sharder/internal/fleet"
	"flux-sharder/internal/report"
	"flux-sharder/internal/shard"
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
			p.sayProblems(n.Severity, []shard.Problem{n.Problem})
		}
	}
	if left.done() {
		return
	}
	p.total = max(p.total, len(left.movable))
	moved := p.total - len(left.movable)
	line := report.Line(fmt.Sprintf("%d/%d moved%s", moved, p.total, left.obstacle(view)))
	if p.redraw {
		p.writef("%s%s", clearLine, fit(p.ErrOut, report.Bar(moved, p.total, 16)+" "+line))
	} else if line != p.last {
		p.sayf("%s", line)
	}
	p.last = line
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
