package docs_test

import (
	"io/fs"
	"os"
	"path"
	"regexp"
	"strings"
	"testing"

	"k8s.io/cli-runtime/pkg/genericiooptions"

	"flux-sharder/internal/cli"
)

var repository = os.DirFS("../..")

func read(t *testing.T, name string) string {
	t.Helper()
	text, err := fs.ReadFile(repository, name)
	if err != nil {
		t.Error(err)
	}
	return string(text)
}

// eachMatch calls check with the groups of every match in every page, and fails if there is none.
func eachMatch(t *testing.T, pattern string, check func(page string, groups []string)) {
	t.Helper()
	pages, _ := fs.Glob(repository, "docs/*.md")
	found := 0
	for _, page := range append(pages, "README.md", "CONTRIBUTING.md", "CHANGELOG.md", "SECURITY.md") {
		for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(read(t, page), -1) {
			found++
			check(page, match[1:])
		}
	}
	if found == 0 {
		t.Fatalf("no page matches %s", pattern)
	}
}

func TestCommandsInTheDocsHaveTheirFlags(t *testing.T) {
	eachMatch(t, `(?m)^(?:\$ )?flux-sharder ((?:run|plan|status|explain|render|drain|pause|resume)\b[^#|>&\n]*)`, func(page string, groups []string) {
		cmd, args, err := cli.NewCommand(genericiooptions.NewTestIOStreamsDiscard()).Find(strings.Fields(groups[0]))
		if err == nil {
			err = cmd.ParseFlags(args)
		}
		if err != nil {
			t.Errorf("%s: flux-sharder %s: %v", page, groups[0], err)
		}
	})
}

func TestMakeTargetsInTheDocsExist(t *testing.T) {
	makefile := read(t, "Makefile")
	eachMatch(t, "(?m)(?:^|`)make ([a-z]+)", func(page string, groups []string) {
		if !strings.Contains(makefile, "\n"+groups[0]+":") {
			t.Errorf("%s: the Makefile has no target %s", page, groups[0])
		}
	})
}

func TestLinksInTheDocsLeadSomewhere(t *testing.T) {
	punctuation := regexp.MustCompile(`[^\w\s#-]`)
	eachMatch(t, `\]\(([^):#]*)(?:#([^)]+))?\)`, func(page string, groups []string) {
		target := page
		if groups[0] != "" {
			target = path.Join(path.Dir(page), groups[0])
		}
		if _, err := fs.Stat(repository, target); err != nil {
			t.Errorf("%s: %v", page, err)
		} else if anchor := groups[1]; anchor != "" {
			slugs := strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(read(t, target)), ""), " ", "-")
			if !strings.Contains(slugs, "#-"+anchor+"\n") {
				t.Errorf("%s: %s has no heading %s", page, target, anchor)
			}
		}
	})
}

func TestTestsNamedInTheDocsExist(t *testing.T) {
	var source strings.Builder
	files, _ := fs.Glob(repository, "*/*/*_test.go")
	deeper, _ := fs.Glob(repository, "*/*/*/*_test.go")
	for _, file := range append(files, deeper...) {
		source.WriteString(read(t, file))
	}
	eachMatch(t, "`(Test\\w+)`", func(page string, groups []string) {
		if !strings.Contains(source.String(), "func "+groups[0]+"(") {
			t.Errorf("%s: there is no %s", page, groups[0])
		}
	})
}
