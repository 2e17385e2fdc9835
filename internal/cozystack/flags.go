package cozystack

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/pflag"
)

// renamed maps the flags of Cozystack's flux-shard-operator to ours. Those with the same name need no entry.
var renamed = map[string]string{
	"shard-count":               "shards",
	"pinned-tenants":            "pin",
	"leader-elect":              "enable-leader-election",
	"metrics-bind-address":      "metrics-addr",
	"health-probe-bind-address": "health-addr",
	"zap-encoder":               "log-encoding",
	"zap-log-level":             "log-level",
}

// meaningless maps that operator's flags which do nothing here to the reason. isBool marks a flag that takes no value.
var meaningless = map[string]struct {
	why    string
	isBool bool
}{
	"metrics-secure":       {why: "metrics are always served over plain HTTP, as by Flux's controllers", isBool: true},
	"enable-http2":         {why: "there is no webhook, and metrics are served over HTTP/1.1", isBool: true},
	"zap-devel":            {why: "use --log-level and --log-encoding", isBool: true},
	"zap-stacktrace-level": {why: "errors are logged without a stack trace"},
	"zap-time-encoding":    {why: "times are logged as ISO 8601"},
}

// defaults are that operator's defaults, where ours differ.
var defaults = []string{
	"--group-by=cozystack",
	"--flux-namespace=cozy-fluxcd",
	"--shards=auto",
	"--shard-concurrent=5",
	"--metrics-addr=0",
	"--health-addr=:8081",
}

// Args turns the arguments of that operator's Deployment, which name no
// command, into those of run. Any others are returned as they are.
func Args(args []string, isCommand func(string) bool) []string {
	theirs := func(arg string) bool {
		name, _, _ := strings.Cut(strings.TrimLeft(arg, "-"), "=")
		_, idle := meaningless[name]
		return strings.HasPrefix(arg, "-") && (renamed[name] != "" || idle)
	}
	if !slices.ContainsFunc(args, theirs) || slices.ContainsFunc(args, isCommand) {
		return args
	}
	out := append([]string{"run"}, defaults...)
	if slices.ContainsFunc(args, func(arg string) bool { return strings.Contains(arg, "-metrics-bind-address") }) {
		// Secure metrics are that operator's default, and to lose them deserves the warning.
		out = append(out, "--metrics-secure")
	}
	for _, arg := range args {
		// Go's flag package, which it uses, takes long flags with one dash too.
		if len(arg) > 3 && arg[0] == '-' && arg[1] >= 'a' && arg[1] <= 'z' {
			arg = "-" + arg
		}
		out = append(out, arg)
	}
	return out
}

// AcceptFlags makes a command take that operator's flags, out of sight of its help.
func AcceptFlags(set *pflag.FlagSet) {
	set.SetNormalizeFunc(func(_ *pflag.FlagSet, name string) pflag.NormalizedName {
		if ours := renamed[name]; ours != "" {
			name = ours
		}
		return pflag.NormalizedName(name)
	})
	for name, flag := range meaningless {
		if flag.isBool {
			set.Bool(name, false, "")
		} else {
			set.String(name, "", "")
		}
		_ = set.MarkHidden(name) // The flag was just added.
	}
}

// IgnoredFlags returns a warning for each meaningless flag that was given.
func IgnoredFlags(set *pflag.FlagSet) []string {
	var warnings []string
	set.Visit(func(flag *pflag.Flag) {
		if idle, ok := meaningless[flag.Name]; ok {
			warnings = append(warnings, fmt.Sprintf("--%s has no effect: %s", flag.Name, idle.why))
		}
	})
	return warnings
}

// LevelName reads the values that --zap-log-level has beyond ours.
func LevelName(level string) string {
	switch n, _ := strconv.Atoi(level); {
	case level == "panic":
		return "error"
	case n == 1:
		return "debug"
	case n > 1:
		return "trace"
	default:
		return level
	}
}
