package cluster_test

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

// step is a numbered section of the walk-through in docs/install.md.
type step struct {
	// file and text are what it writes whole, if anything.
	file, text string
	// before and after are the two sides of its edit to the operator's file, if it has one.
	before, after string
	commands      []string
}

// The steps, in the page's order.
const (
	addSelector = iota
	install
	resize
	remove
	dropSelector
)

func readWalkthrough(t *testing.T) (steps []step) {
	t.Helper()
	page, err := os.ReadFile(repository + "/docs/install.md")
	if err != nil {
		t.Fatal(err)
	}
	for _, section := range regexp.MustCompile(`(?m)^### \d\. `).Split(string(page), -1)[1:] {
		section, _, _ = strings.Cut(section, "\n## ")
		var st step
		if block := regexp.MustCompile("(?s)```yaml\n(# (\\S+)\n.*?)```").FindStringSubmatch(section); block != nil {
			st.text, st.file = block[1], block[2]
		}
		if block := regexp.MustCompile("(?s)```diff\n(.*?)```").FindStringSubmatch(section); block != nil {
			st.before = regexp.MustCompile(`(?m)^\+.*\n|^[ -]`).ReplaceAllString(block[1], "")
			st.after = regexp.MustCompile(`(?m)^-.*\n|^[ +]`).ReplaceAllString(block[1], "")
		}
		for _, block := range regexp.MustCompile("(?s)```sh\n(.*?)\n```").FindAllStringSubmatch(section, -1) {
			st.commands = append(st.commands, strings.Split(block[1], "\n")...)
		}
		steps = append(steps, st)
	}
	return steps
}

func TestWalkthroughHasTheStepsThatAClusterIsLedThrough(t *testing.T) {
	s, steps := site{T: t}, readWalkthrough(t)
	var files []string
	for _, st := range steps {
		files = append(files, st.file)
		s.expectMention(strings.Join(st.commands, "\n"), "\ngit push\n"+reconcile+"\n")
	}
	const selectorFile = fluxFolder + "kustomization.yaml"
	s.expectEqual("the steps' files", []string{addSelector: selectorFile, dropSelector: selectorFile}, files)
	s.expectMention(steps[install].commands[0], documentedCheckout, "push REGISTRY="+documentedRegistry, "> "+operatorFile)
	s.expectMention(steps[resize].after, "shards: 3")
}

const (
	documentedCheckout = "../flux-sharder"
	documentedRegistry = "registry.example/team"
)

// follow does what a step says, with the tests' own checkout and registry.
func (s site) follow(c clone, number int) {
	s.Helper()
	st := readWalkthrough(s.T)[number]
	checkout, err := filepath.Abs(repository)
	s.must(err)
	ours := strings.NewReplacer(documentedCheckout, "'"+checkout+"'", documentedRegistry, s.registry, reconcile, reconcileOurs)
	if st.file != "" {
		s.write(c.dir, st.file, st.text)
	}
	if st.before != "" {
		text, err := os.ReadFile(filepath.Join(c.dir, operatorFile))
		s.must(err)
		s.expectMention(string(text), st.before)
		s.write(c.dir, operatorFile, strings.Replace(string(text), st.before, st.after, 1))
	}
	for _, command := range st.commands {
		if command == "git push" {
			s.push(c)
		} else {
			s.shell("cd '" + c.dir + "'; " + ours.Replace(command))
		}
	}
}

func walkthrough(s site) {
	lacksSelector := !s.mainsHave(selectorFlag)
	c := s.bootstrap(lacksSelector)
	if lacksSelector {
		s.follow(c, addSelector)
	}
	s.follow(c, install)
	s.waitSharded(layout{helm: twoShards, kustomize: twoShards})
	s.expectWorking()

	processes := s.shardProcesses()
	s.follow(c, resize)
	s.waitSharded(layout{helm: {"shard0", "shard1", "shard2"}, kustomize: twoShards})
	processes[s.podOf(helm.shard("shard2")).Name] = 0
	s.expectEqual("the shards' restarts", processes, s.shardProcesses())

	s.follow(c, remove)
	s.expectNoTrace()
	if lacksSelector {
		s.follow(c, dropSelector)
		s.expectEqual("whether the main controllers have the selector", false, s.mainsHave(selectorFlag))
	}
	s.expectWorking()
}
