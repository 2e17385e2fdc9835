package cluster_test

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

// step is a numbered section of docs/walkthrough.md: the file that it writes, if any, and its commands.
type step struct {
	file, text string
	commands   []string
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
	page, err := os.ReadFile(repository + "/docs/walkthrough.md")
	if err != nil {
		t.Fatal(err)
	}
	for _, section := range regexp.MustCompile(`(?m)^## \d\. `).Split(string(page), -1)[1:] {
		var st step
		if block := regexp.MustCompile("(?s)```yaml\n(# (\\S+)\n.*?)```").FindStringSubmatch(section); block != nil {
			st.text, st.file = block[1], block[2]
		}
		for _, block := range regexp.MustCompile("(?s)```sh\n(.*?)\n```").FindAllStringSubmatch(section, -1) {
			st.commands = append(st.commands, strings.Split(block[1], "\n")...)
		}
		steps = append(steps, st)
	}
	return steps
}

func TestWalkthroughHasTheStepsThatAClusterIsLedThrough(t *testing.T) {
	var files []string
	for _, st := range readWalkthrough(t) {
		files = append(files, st.file)
		site{T: t}.expectMention(strings.Join(st.commands, "\n"), "\ngit push\n"+reconcile+"\n")
	}
	const selectorFile = fluxFolder + "kustomization.yaml"
	site{T: t}.expectEqual("the steps' files", []string{addSelector: selectorFile, install: operatorFile, resize: operatorFile, dropSelector: selectorFile}, files)
}

// follow does what a step says, with the tests' own address and image.
func (s site) follow(c clone, number int) {
	s.Helper()
	st := readWalkthrough(s.T)[number]
	ours := strings.NewReplacer("https://git.example/", s.gitServer, "registry.example/flux-sharder", s.image.Repository,
		"tag: dev", `tag: "`+s.image.Tag+`"`, reconcile, reconcileOurs)
	if st.file != "" {
		s.write(c.dir, st.file, ours.Replace(st.text))
	}
	for _, command := range st.commands {
		if command == "git push" {
			s.push(c)
		} else {
			s.shell("cd '" + c.dir + "'; " + ours.Replace(command))
		}
	}
}

// publishChart serves the copy of this repository that the page asks for.
func (s site) publishChart() {
	c := s.newClone("flux-sharder")
	s.copyTree(filepath.Join(c.dir, "config/chart"), repository+"/config/chart")
	s.commit(c)
}

func walkthrough(s site) {
	lacksSelector := !s.mainsHave(selectorFlag)
	s.publishChart()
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
