package cli

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/term"
	"sigs.k8s.io/yaml"

	"flux-sharder/internal/report"
)

// format is the value of --output. Its zero value is the text for people.
type format string

const (
	formatText format = ""
	formatWide format = "wide"
	formatJSON format = "json"
	formatYAML format = "yaml"
)

// clearScreen makes a terminal start again at its top.
const clearScreen = "\x1b[H\x1b[2J"

// isText reports whether the output is for people.
func (f format) isText() bool { return f == formatText || f == formatWide }

// separator returns what stands between two reports in this format.
func (f format) separator() string {
	switch f {
	case formatJSON:
		return ""
	case formatYAML:
		return "---\n"
	default:
		return "\n"
	}
}

// formatFlag is --output, with the formats that a command allows.
type formatFlag struct {
	value   *format
	allowed []string
}

func (f formatFlag) String() string { return string(*f.value) }
func (f formatFlag) Type() string   { return "format" }

func (f formatFlag) Set(text string) error {
	if !slices.Contains(f.allowed, text) {
		return fmt.Errorf("use %s", strings.Join(f.allowed, " or "))
	}
	*f.value = format(text)
	return nil
}

func addOutput(cmd *cobra.Command) *format {
	return addFormats(cmd, "print json or yaml instead of text", "json", "yaml")
}

func addFormats(cmd *cobra.Command, help string, allowed ...string) *format {
	flag := formatFlag{value: new(format), allowed: allowed}
	cmd.Flags().VarP(flag, "output", "o", help)
	_ = cmd.RegisterFlagCompletionFunc("output", cobra.FixedCompletions(allowed, cobra.ShellCompDirectiveNoFileComp))
	return flag.value
}

func isTerminal(out io.Writer) bool {
	file, ok := out.(*os.File)
	return ok && term.IsTerminal(int(file.Fd()))
}

// wantsColour follows the convention of the variable NO_COLOR.
func wantsColour(out io.Writer) bool {
	return isTerminal(out) && os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb"
}

// finding is a report that may show something to be wrong in the cluster.
type finding interface {
	Text() string
	Failing() error
}

func (f format) printFinding(out io.Writer, value finding) error {
	if err := f.print(out, value); err != nil {
		return err
	}
	if err := value.Failing(); err != nil {
		return withExitCode(exitFinding, err)
	}
	return nil
}

func (f format) print(out io.Writer, value interface{ Text() string }) error {
	switch f {
	case formatJSON:
		var text strings.Builder
		enc := json.NewEncoder(&text)
		enc.SetIndent("", "  ")
		enc.SetEscapeHTML(false)
		if err := enc.Encode(value); err != nil {
			return err
		}
		_, err := io.WriteString(out, report.PrintableJSON(text.String()))
		return err
	case formatYAML:
		text, err := yaml.Marshal(value)
		if err != nil {
			return err
		}
		_, err = out.Write(text)
		return err
	default:
		_, err := io.WriteString(out, value.Text())
		return err
	}
}
