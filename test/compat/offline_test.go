package compat_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"flux-sharder/test/controlplane"
)

// matches returns the first group of each match.
func matches(pattern, text string) (found []string) {
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
		found = append(found, match[1])
	}
	return found
}

var flagInHelp = regexp.MustCompile(`(?m)^ +(?:(-\w), )?(--[\w-]+)( \w+)?  .*?(?:\(default "?(.*?)"?\))?$`)

// A flag that takes a value is listed as "run --max-shards=16", with its default, and a hidden one
// as "status --max-shards=", since nothing shows its default.
func TestCommandsAndFlagsAreKept(t *testing.T) {
	t.Parallel()
	v := subject(t)
	help := func(args ...string) string { return exited(t, 0, run(t, os.DevNull, v.binary, args...)) }
	top := help("--help")
	commands := matches(`(?m)^  ([a-z]+)  +[A-Z]`, top)
	pages := map[string]string{"flux-sharder": top + help("options")}
	for _, command := range commands {
		pages[command] = help(command, "--help")
	}
	facts := slices.Clone(commands)
	for command, page := range pages {
		for _, m := range flagInHelp.FindAllStringSubmatch(page, -1) {
			short, long, valueType, byDefault := m[1], m[2], m[3], m[4]
			if short != "" {
				facts = append(facts, fmt.Sprintf("%s %s is %s", command, short, long))
			}
			if valueType != "" || byDefault != "" {
				long += "=" + byDefault
			}
			facts = append(facts, command+" "+long)
		}
	}
	expectKept(t, "flags.txt", facts)

	var candidates []string
	if *record {
		names := matches(`(?m)^\t"([a-z0-9-]+)": `, read(t, v.tree, "internal/cli/cozystack.go"))
		// Cozystack's flags turn cobra's own commands into run, which is no promise.
		commands = slices.DeleteFunc(commands, func(command string) bool { return command == "help" || command == "completion" })
		for _, name := range slices.Concat(names, matches(`(?m)^ +--([\w-]+)`, pages["run"]), []string{"kubeconfig"}) {
			for _, command := range commands {
				if !regexp.MustCompile(`(?m)^ +--` + name + ` `).MatchString(pages[command]) {
					candidates = append(candidates, command+" --"+name)
				}
			}
		}
	} else {
		candidates = lines(read(t, "testdata", "hidden-flags.txt"))
	}
	expectKept(t, "hidden-flags.txt", accepted(t, v, candidates))
}

// accepted returns those of the "command --flag" that a version knows, with "=" if they take a value.
func accepted(t *testing.T, v version, candidates []string) (facts []string) {
	for _, candidate := range candidates {
		candidate = strings.TrimSuffix(candidate, "=")
		command, name, _ := strings.Cut(candidate, " ")
		if result := run(t, os.DevNull, v.binary, command, "--help", name); result.Code == 0 {
			facts = append(facts, candidate)
		} else if strings.Contains(result.Stderr, "flag needs an argument") {
			facts = append(facts, candidate+"=")
		}
	}
	return facts
}

// The reasons are those of events, and of what status and plan ask attention for.
func TestEventReasonsAreKept(t *testing.T) {
	t.Parallel()
	if !*record {
		expectKept(t, "event-reasons.txt", matches("(?m)^\\| `(\\w+)` \\|", read(t, repository, "docs/events.md")))
		return
	}
	files, err := filepath.Glob(filepath.Join(release(t, firstRelease).tree, "internal/*/*.go"))
	must(t, err)
	var reasons []string
	for _, file := range files {
		if !strings.HasSuffix(file, "_test.go") {
			// That release writes a reason after a severity, or gives it to something named Reason….
			reasons = append(reasons, matches(`\b(?:(?:Info|Warning|Error), |Reason\w*(?::| +=) +)(?:[^"\n]*, )?"([A-Z]\w+)"`, read(t, file))...)
		}
	}
	expectKept(t, "event-reasons.txt", reasons)
}

// walk visits everything in decoded JSON, with a path such as ".shards[].state".
func walk(path string, value any, visit func(path string, value any)) {
	visit(path, value)
	switch value := value.(type) {
	case map[string]any:
		for name, child := range value {
			walk(path+"."+name, child, visit)
		}
	case []any:
		for _, child := range value {
			walk(path+"[]", child, visit)
		}
	}
}

func walkText(t *testing.T, text string, visit func(path string, value any)) {
	t.Helper()
	var value any
	must(t, yaml.Unmarshal([]byte(text), &value))
	walk("", value, visit)
}

func TestChartValuesAreKept(t *testing.T) {
	t.Parallel()
	tree := repository
	if *record {
		tree = release(t, firstRelease).tree
		write(t, "values.yaml", read(t, tree, "test/install/testdata/values.yaml"))
	}
	chart := filepath.Join(tree, "config/chart")
	var facts []string
	walkText(t, read(t, chart, "values.yaml"), func(path string, value any) {
		if fields, _ := value.(map[string]any); len(fields) == 0 {
			text, err := json.Marshal(value)
			must(t, err)
			facts = append(facts, fmt.Sprintf("default %s: %s", path, text))
		}
	})
	walkText(t, read(t, chart, "values.schema.json"), func(path string, _ any) {
		if regexp.MustCompile(`^(\.properties\.\w+)+$`).MatchString(path) {
			facts = append(facts, "allowed "+strings.ReplaceAll(path, ".properties", ""))
		}
	})
	helm, err := controlplane.Binary(t.Context(), "helm")
	must(t, err)
	manifests := exited(t, 0, run(t, os.DevNull, helm, "template", "flux-sharder", chart, "--values=testdata/values.yaml"))
	for _, argument := range matches(`(?m)^ +- ['"]?(--.*?)['"]?$`, manifests) {
		facts = append(facts, "values.yaml gives "+argument)
	}
	expectKept(t, "chart.txt", facts)
}
