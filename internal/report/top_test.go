package report_test

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"flux-sharder/internal/advice"
	"flux-sharder/internal/clone"
	"flux-sharder/internal/fleet/inventory"
	"flux-sharder/internal/kinds/helm"
	"flux-sharder/internal/kinds/kustomize"
	"flux-sharder/internal/object"
	"flux-sharder/internal/report"
	"flux-sharder/internal/usage"
	"flux-sharder/test/fixture"
	"flux-sharder/test/lab"
)

func TestTopSaysWhatItLeftOutAndWhatItCouldNotRead(t *testing.T) {
	load := func(name string) inventory.Controller {
		return inventory.Controller{Name: name, Controller: &clone.Controller{Workers: 4}}
	}
	summary := &usage.Summary{
		Seconds: 30, Busy: 100, Unnamed: 9,
		Loads: []*usage.Load{{Controller: load("main"), Interval: object.Interval{Seconds: 30}, Busy: 100, Queued: 45, CPU: 6, Memory: 99 << 20}, {Controller: load("shard0"), Unread: "no\nanswer"}},
		Objects: []*usage.Row{
			{Name: "a/x", Seconds: 90, Queued: 2, Reconciles: 3, Failures: 1, Running: 1, Longest: 125, On: map[string]float64{"main": 1, "shard1": 89}}, {Name: "b/x", Seconds: 1},
		},
	}
	want := `HelmReleases: 1m40s of worker time in 30.0s

SHARD  BUSY WORKERS  QUEUE  CORES  MEMORY
main   3.3 of 4      1.5    0.20   99 MiB

RELEASE  SHARE                WORKER TIME  RECONCILES  FAILED  RUNNING   QUEUED  SHARD
a/x       90%   [#########-]  1m30s        3           1       1 (2m5s)  2.0s    shard1, main
and 1 more, which --limit=0 shows

9.0s of worker time could not be put down to any release.

Not read, or not throughout:
  shard0: no\nanswer
`
	if diff := cmp.Diff(want, report.NewTop(helm.Kind.Say, summary, report.ByObject, 1).Text()); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestAdviceForBothKindsAndTheirPoolsGivesOneSetOfValuesThatKeepsEveryPool(t *testing.T) {
	releases := []advice.Advice{
		{Pool: "default", Verdict: advice.Enough, ShardsNow: 2, Shards: 2, WorkersNow: 4, Workers: 4},
		{Pool: "data", Verdict: advice.Workers, ShardsNow: 2, Shards: 2, WorkersNow: 4, Workers: 8},
	}
	kustomizations := []advice.Advice{{
		Pool: "default", Verdict: advice.Shards, Shards: 2, WorkersNow: 4, Workers: 4,
		NewPools: []advice.NewPool{{Name: "shop", Kind: "Kustomization", Shards: 2, Selector: "team=shop"}},
	}}
	text := report.NewAdvised(nil, []*report.KindAdvice{
		report.NewKindAdvice(report.NewTop(helm.Kind.Say, &usage.Summary{}, "group", 0), releases, helm.Kind.Program, nil),
		report.NewKindAdvice(report.NewTop(kustomize.Kind.Say, &usage.Summary{}, "group", 0), kustomizations, kustomize.Kind.Program, nil),
	}, report.SourceAdvice{}, []map[string]any{{"name": "data", "shards": "auto", "selector": "size=large"}, {"name": "data", "kind": "Kustomization", "shards": 1, "selector": "a"}}).Text()
	for _, want := range []string{
		"Advice for HelmReleases in pool data: raise the workers from 4 to 8.",
		"Advice for Kustomizations: run 2 shards of 4 workers, and add the pool shop with 2 shards.", `:

kustomize:
  shardConcurrent: 4
  shards: 2
pools:
- concurrent: 8
  name: data
  selector: size=large
  shards: auto
- kind: Kustomization
  name: data
  selector: a
  shards: 1
- kind: Kustomization
  name: shop
  selector: team=shop
  shards: 2
`,
	} {
		if !strings.Contains(text, want) {
			t.Errorf("%s\nis not in:\n%s", want, text)
		}
	}
}

func TestAdviceBeginsWithAVerdictThatNamesEveryChangeUnderIt(t *testing.T) {
	main := fixture.StandardKustomize("flux-system")
	for verdict, tc := range map[string]struct {
		advice advice.Advice
		under  string
	}{
		"add the pool shop with 2 shards.": {
			advice: advice.Advice{Verdict: advice.Enough, ShardsNow: 2, Shards: 2, NewPools: []advice.NewPool{{Name: "shop", Shards: 2}}},
			under:  "name: shop",
		},
		"raise the workers from 4 to 8.": {
			advice: advice.Advice{Verdict: advice.Shards, ShardsNow: 2, Shards: 2, WorkersNow: 4, Workers: 8},
			under:  "shardConcurrent: 8",
		},
		"shorten the wait for dependencies with --requeue-dependency=5s.": {
			advice: advice.Advice{Verdict: advice.Enough, RequeueDependency: "5s"},
			under:  `"value":"--requeue-dependency=5s"`,
		},
	} {
		tc.advice.Pool = "default"
		sample := report.NewTop(kustomize.Kind.Say, &usage.Summary{Groups: []*usage.Row{{Name: "a"}, {Name: "b"}}}, "group", 1)
		kind := report.NewKindAdvice(sample, []advice.Advice{tc.advice}, kustomize.Kind.Program, main)
		first, rest, _ := strings.Cut(report.NewAdvised(nil, []*report.KindAdvice{kind}, report.SourceAdvice{}, nil).Text(), "\n")
		lab.ExpectEqual(t, "the first line", "Advice for Kustomizations: "+verdict, first)
		lab.ExpectMentions(t, rest, tc.under, "which flux-sharder top --limit=0 shows")
	}
}
