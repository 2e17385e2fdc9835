package main

import (
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"flux-sharder/test/lab"
)

func TestDemoPrintsWhatTheReadmeShows(t *testing.T) {
	dir := t.TempDir()
	if err := lab.Build(dir, "./cmd/flux-sharder", "./test/demo"); err != nil {
		t.Fatal(err)
	}
	out, err := exec.CommandContext(t.Context(), dir+"/demo", "-operator="+dir+"/flux-sharder").CombinedOutput()
	if err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	lab.ExpectMentions(t, string(out), "kustomize-controller-shard1   12", bootstrap+" stays with the main controller")
	readme, err := os.ReadFile("../../README.md")
	if err != nil {
		t.Fatal(err)
	}
	_, shown, _ := strings.Cut(string(readme), "## The demo\n\n```\n")
	if shown, _, _ = strings.Cut(shown, "```"); shown == "" {
		t.Fatal("the README does not show the demo")
	}
	// Which tenant lands where, and so each count, depends on the order in which the shards start.
	shape := func(text string) string { return regexp.MustCompile(` *\d+( #+)?`).ReplaceAllString(text, "N") }
	rest := shape(string(out))
	for line := range strings.Lines(shape(shown)) {
		_, after, found := strings.Cut(rest, line)
		if !found && line != "...\n" {
			t.Fatalf("the demo does not go on with %q:\n%s", line, out)
		} else if found {
			rest = after
		}
	}
}
