package report_test

import (
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/labels"

	"flux-sharder/internal/fleet"
	"flux-sharder/internal/fleet/placement"
	"flux-sharder/internal/object"
	"flux-sharder/internal/report"
	"flux-sharder/test/lab"
)

// withLargePool has one shard, and one more for the releases with the label size=large.
func withLargePool() *cluster {
	c := newCluster(unkeyed, 1, func(s *fleet.Settings) {
		s.Named, s.Pools = []fleet.Pool{{Shards: 1}}, object.Pools{"large-"}
		s.Named[0].Clone.Pool = "large-"
		s.Policy.Rules = []placement.Rule{{Pool: "large-", Objects: labels.SelectorFromSet(labels.Set{"size": "large"})}}
	})
	large := object.NewLabels(map[string]string{"size": "large"})
	c.put("a/small", "shard0", idle)
	c.put("a/large", "shard0", running("upgrade")).Labels = large
	c.put("b/large", "large-shard0", idle).Labels = large
	c.put("a/guest", "large-shard0", idle).DeclaredBy = "git"
	c.put("a/cni", "", idle).Target = "kube-system"
	return c
}

func (c *cluster) groups(picks report.Selection) *report.Groups {
	return report.NewGroups([]*fleet.Decision{c.decide()}, picks)
}

// words joins a text's columns with single spaces.
func words(text string) string { return strings.Join(strings.Fields(text), " ") }

func TestStatusPlanAndExplainNameEachPoolAndItsRule(t *testing.T) {
	c := withLargePool()
	const table = `default 1/1 1 2 what no other pool does large 1/1 2 2 what matches selector "size=large"`
	lab.ExpectMentions(t, words(c.status().Text()), table, `large-shard0 runs releases that its pool does not take, as they are pinned to it: a/guest (by "git")`)
	lab.ExpectMentions(t, words(c.plan(1).Text()), table, "a/large shard0 large-shard0 pool")
	lab.ExpectMentions(t, words(c.explain(c.Objects.Get(object.ParseID("a/large"))).Text()),
		`Pool: large, which takes what matches selector "size=large" Group: large:a`, "Moves to: large-shard0 (pool)")
	c.settings.Named[0].Shards = 0
	lab.ExpectMentions(t, c.explain(c.Objects.Get(object.ParseID("b/large"))).Why, "its pool has no shards")
}

func TestStatusOfAShardListsItsGroupsAndObjects(t *testing.T) {
	c := withLargePool()
	c.put("c/stray", "shard7", idle)
	for key, want := range map[string][]string{
		"shard0":       {"Pool default takes what no other pool does.", "LEAVING large:a 1 1 1 a 1 0 0 RELEASE", "a/large large:a Running moves to large-shard0 (pool) a/small a Idle"},
		"large-shard0": {`a/guest a Idle pinned by "git" b/large large:b Idle`},
		"":             {"main Ready", "(not sharded) 1 0 0", "a/cni - Idle"},
		"shard7":       {"shard7 Absent", "c/stray c Idle no live controller, moves to shard0 (no-shard)"},
	} {
		shard, err := report.NewRoster(c.decide(), key)
		if err != nil {
			t.Fatal(err)
		}
		lab.ExpectMentions(t, words(shard.Text()), want...)
		lab.ExpectEqual(t, "failing", key == "shard7", shard.Failing() != nil)
	}
	if _, err := report.NewRoster(c.decide(), "shard8"); err == nil {
		t.Error("a key that nobody has is a shard")
	}
}

func TestNamespaceIsExplainedGroupByGroup(t *testing.T) {
	c := withLargePool()
	lab.ExpectMentions(t, words(c.groups(report.InNamespace("a")).Text()),
		"Group: none (1 release) Why: it is not sharded: it installs into kube-system",
		"Group: a (2 releases) Shard: shard0 (Live) Pool: default, which takes what no other pool does Why: its group is on shard0",
		"Group: large:a (1 release) Shard: large-shard0 (Live)", "Why: its group belongs on large-shard0")
	lab.ExpectEqual(t, "failing", nil, c.groups(report.InNamespace("a")).Failing())
	c.put("a/stray", "elsewhere", idle)
	lab.ExpectEqual(t, "failing", true, c.groups(report.InNamespace("a")).Failing() != nil)
}

func TestGroupWithoutAPoolBeforeItIsThatOfEveryPool(t *testing.T) {
	c := withLargePool()
	for name, want := range map[string]string{"a": "a large:a", "large:a": "large:a", "default:a": "a", "b": "large:b", "large": ""} {
		var got []string
		for _, g := range c.groups(report.InGroup(name)).Groups {
			got = append(got, g.Group)
		}
		lab.ExpectEqual(t, "the groups of "+name, want, strings.Join(got, " "))
	}
}
