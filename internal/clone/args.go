package clone

import (
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

const (
	flagSelector        = "watch-label-selector"
	flagAllNamespaces   = "watch-all-namespaces"
	flagConcurrent      = "concurrent"
	flagLeaderElection  = "enable-leader-election"
	flagLeaseDuration   = "leader-election-lease-duration"
	flagRetryPeriod     = "leader-election-retry-period"
	flagEventsAddr      = "events-addr"
	flagMetricsAddr     = "metrics-addr"
	flagHealthAddr      = "health-addr"
	flagStorageAddr     = "storage-addr"
	flagStorageAdvAddr  = "storage-adv-addr"
	flagFeatureGates    = "feature-gates"
	flagOverrideManager = "override-manager"
	flagDefaultAccount  = "default-service-account"
)

// booleanFlags take no second word.
var booleanFlags = []string{
	flagAllNamespaces, flagLeaderElection, "leader-election-release-on-cancel",
	"no-cross-namespace-refs", "insecure-kubeconfig-exec", "insecure-kubeconfig-tls",
}

// scalarFlags take a value, and the last one wins.
var scalarFlags = []string{
	flagSelector, flagConcurrent, flagLeaseDuration, flagRetryPeriod, flagEventsAddr, flagMetricsAddr, flagHealthAddr,
	"default-kubeconfig-service-account", flagDefaultAccount, "graceful-shutdown-timeout",
	"http-retry", "http-timeout", "interval-jitter-percentage", "kube-api-burst", "kube-api-qps",
	"leader-election-renew-deadline", "log-encoding", "log-level", "max-retry-delay", "min-retry-delay",
	"requeue-dependency", "token-cache-max-duration", "token-cache-max-size", "watch-configs-label-selector",
}

// listFlags take a value, and each occurrence adds to the earlier ones.
var listFlags = []string{flagFeatureGates, flagOverrideManager}

var shells = []string{"sh", "ash", "bash", "dash", "zsh", "busybox"}

// commandLine is a container's command and arguments, free of their spelling.
type commandLine struct {
	program *Program
	env     environment
	// command and operands start the program, as they are written: the first
	// belongs in the container's command, the second ahead of its flags.
	command, operands []string
	// flags holds the expanded occurrences of each flag, "--name=value" or
	// "--name". A flag that is not known keeps them all, as it may be a list.
	flags map[string][]string
	// end is where pflag stops reading, counted over command and args.
	end int
}

// readCommandLine reads a container's flags as pflag does. With an error it
// still returns the flags before the one that it could not read.
func (p *Program) readCommandLine(c *corev1.Container) (commandLine, error) {
	line := commandLine{program: p, env: readEnvironment(c), flags: map[string][]string{}}
	written := slices.Concat(c.Command, c.Args)
	words := make([]string, len(written))
	for i, w := range written {
		words[i] = line.env.expand(w)
	}
	if len(c.Command) > 0 && slices.Contains(shells, path.Base(words[0])) {
		return line, errors.New("it is started through a shell")
	}
	start := p.firstFlag(words, len(c.Command) > 0)
	if len(c.Command) > 0 {
		line.command = written[:start]
	} else {
		line.operands = written[:start]
	}
	line.end = start
	for line.end < len(words) && words[line.end] != "--" {
		n, err := line.readFlag(words[line.end:])
		if err != nil {
			return line, err
		}
		line.end += n
	}
	return line, nil
}

// firstFlag skips the words that start the program, with any wrapper such as
// "tini --".
func (p *Program) firstFlag(words []string, hasCommand bool) int {
	for i, w := range words {
		if len(w) > 2 && strings.HasPrefix(w, "--") {
			break
		}
		if path.Base(w) == p.Say.Program {
			return i + 1
		}
	}
	if hasCommand {
		return 1
	}
	return 0
}

// readFlag reads the flag at the start of words and returns how many it took.
func (l *commandLine) readFlag(words []string) (int, error) {
	head, value, hasValue := strings.Cut(words[0], "=")
	name, isFlag := strings.CutPrefix(head, "--")
	switch {
	case isDeferred(head):
		return 0, fmt.Errorf("the argument %q depends on a variable whose value is not in the Deployment", display(words[0]))
	case !isFlag && len(head) > 1 && head[0] == '-':
		return 0, fmt.Errorf("the argument %q needs two dashes", words[0])
	case !isFlag:
		return 1, nil // Flux's controllers ignore operands.
	case hasValue:
		l.set(name, value)
	case l.isBoolean(name):
		l.set(name, "true")
	default:
		return l.readSecondWord(name, words[1:])
	}
	return 1, nil
}

func (l *commandLine) readSecondWord(name string, rest []string) (int, error) {
	takesValue := l.isScalar(name) || slices.Contains(listFlags, name)
	switch {
	case len(rest) > 0 && (takesValue || !strings.HasPrefix(rest[0], "-")):
		l.set(name, rest[0])
		return 2, nil
	case takesValue:
		return 0, fmt.Errorf("--%s has no value", name)
	}
	l.flags[name] = append(l.flags[name], "--"+name)
	return 1, nil
}

func (l *commandLine) isBoolean(name string) bool {
	return slices.Contains(booleanFlags, name) || slices.Contains(l.program.BooleanFlags, name)
}

func (l *commandLine) isScalar(name string) bool {
	return slices.Contains(scalarFlags, name) || slices.Contains(l.program.ScalarFlags, name)
}

func (l *commandLine) set(name, value string) {
	boolean := l.isBoolean(name)
	if b, err := strconv.ParseBool(value); boolean && err == nil {
		value = strconv.FormatBool(b)
	}
	if boolean || l.isScalar(name) {
		delete(l.flags, name)
	}
	l.flags[name] = append(l.flags[name], "--"+name+"="+value)
}

// get returns a flag's last value, or fallback if it is not given.
func (l *commandLine) get(name, fallback string) string {
	given := l.flags[name]
	if len(given) == 0 {
		return fallback
	}
	_, value, _ := strings.Cut(given[len(given)-1], "=")
	return value
}

// args returns the container's args in the one spelling that shards use.
func (l *commandLine) args() []string {
	args := slices.Clone(l.operands)
	for _, name := range slices.Sorted(maps.Keys(l.flags)) {
		for _, word := range l.flags[name] {
			args = append(args, escape(word))
		}
	}
	return args
}

// parseFlag returns a flag's parsed value, and adds to errs if there is none.
func parseFlag[T any](l *commandLine, name, fallback string, parse func(string) (T, error), errs *[]error) T {
	text := l.get(name, fallback)
	value, err := parse(text)
	switch {
	case isDeferred(text):
		*errs = append(*errs, fmt.Errorf("--%s=%s depends on a variable whose value is not in the Deployment", name, display(text)))
	case err != nil:
		*errs = append(*errs, fmt.Errorf("--%s=%s: %w", name, text, err))
	}
	return value
}
