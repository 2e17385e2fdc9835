package docs_test

import (
	"fmt"
	"io/fs"
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"
)

func TestEventReferenceIsCurrent(t *testing.T) { expectPage(t, "events.md", eventsPage(t)) }

// eventsPage has a row for each constructor in package events, made of its comment and its first call of event.
func eventsPage(t *testing.T) string {
	var text strings.Builder
	files, _ := fs.Glob(repository, "internal/events/*.go")
	for _, name := range files {
		if !strings.HasSuffix(name, "_test.go") {
			text.WriteString(read(t, name))
		}
	}
	source, rows := text.String(), map[string]string{}
	for _, constructor := range regexp.MustCompile(`(?ms)^((?://[^\n]*\n)*)func \(w Words\) [A-Z][^\n]* Event \{$(.*?)^\}`).FindAllStringSubmatch(source, -1) {
		reason, row := eventRow(t, source, strings.ReplaceAll(constructor[1], "// ", ""), constructor[2])
		if rows[reason] != "" {
			t.Errorf("the reason %s has two constructors", reason)
		}
		rows[reason] = row
	}
	page := []string{"# Events\n\nEverything that flux-sharder tells people has one of these reasons. The operator logs each with its reason, " +
		"and makes it a Kubernetes event if it is about something. `status` and `plan` list those that need attention, with the same `reason` in their JSON. " +
		"An error stops flux-sharder from doing its job until someone acts.\n\n| Reason | Severity | Event on | Meaning |\n| --- | --- | --- | --- |\n"}
	for _, reason := range slices.Sorted(maps.Keys(rows)) {
		page = append(page, rows[reason])
	}
	return strings.Join(page, "")
}

func eventRow(t *testing.T, source, comment, body string) (reason, row string) {
	call := regexp.MustCompile(`w\.event\((\w+), (\S+), (\w+),`).FindStringSubmatch(body)
	doc := regexp.MustCompile(`(?s)^\w+ reports(?:, (in [\w ]+ only),)? that (.)(.*)`).FindStringSubmatch(comment)
	if call == nil || doc == nil {
		t.Fatalf("a constructor must call event, and its comment say what it reports: %s", comment)
	}
	if constant := regexp.MustCompile(`(?m)^\t` + call[2] + ` += (".*")`).FindStringSubmatch(source); constant != nil {
		call[2] = constant[1]
	}
	on := map[string]string{"main": "the main Deployment", "shard": "the shard's Deployment", "nil": "nothing"}[call[3]]
	if regexp.MustCompile(`\.\s*about\(`).MatchString(body) {
		on = "the object"
	} else if doc[1] != "" {
		on = "nothing: " + doc[1]
	}
	reason = strings.Trim(call[2], `"`)
	return reason, fmt.Sprintf("| `%s` | %s | %s | %s |\n", reason, strings.ToLower(call[1]), on, prose(strings.ToUpper(doc[2])+doc[3]))
}
