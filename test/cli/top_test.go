package cli_test

import (
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"sigs.k8s.io/yaml"

	"flux-sharder/test/fakeflux"
	"flux-sharder/test/fixture"
	"flux-sharder/test/lab"
)

type ranking struct {
	Rows []struct {
		Name    string
		Share   float64
		Running int
		Shards  []string
	}
	Unread         []struct{ What, Why string }
	Kustomizations *ranking
}

type advised struct {
	Problems []struct{ Reason string }
	Advice   []struct {
		Pools []struct {
			Verdict         string
			Shards, Workers int
		}
	}
	Values string
}

// verdicts returns that of the default pool of each kind.
func (a advised) verdicts() (all []string) {
	for _, kind := range a.Advice {
		all = append(all, kind.Pools[0].Verdict)
	}
	return all
}

func TestTopAndAdviceNameTheTenantThatHoldsTheWorkersAndTheValuesCureIt(t *testing.T) {
	t.Parallel()
	l := lab.New(t, lab.Standard(), lab.MainFlag("concurrent", "2"), lab.Kustomize())
	l.WaitReady(l.CreateRelease("quiet/app"))
	stuck := l.Fleet(1, 2, lab.Values(fakeflux.Values{Hold: true}))
	l.WaitHeld(stuck[0])
	l.WaitHeld(stuck[1])
	l.CreateRelease("tenant-0/third")
	l.CreateRelease("tenant-0/fourth")
	l.WaitHeld(l.CreateKustomization("team/app", fakeflux.Commit{Hold: fakeflux.Build}))

	top := decode[ranking](t, l, 0, "top", "--interval=2s")
	if len(top.Rows) != 1 || len(top.Unread) != 0 || top.Kustomizations == nil || len(top.Kustomizations.Rows) != 1 {
		t.Fatalf("top says %+v", top)
	}
	if r, k := top.Rows[0], top.Kustomizations.Rows[0]; r.Name != "tenant-0" || r.Running != 2 || r.Share < 0.7 || r.Shards[0] != "main" || k.Name != "team" {
		t.Errorf("the first rows are %+v and %+v", r, k)
	}

	advice := decode[advised](t, l, 0, "plan", "--advise", "--interval=10s", "--shards=auto")
	if diff := cmp.Diff([]string{"shards", "unknown"}, advice.verdicts()); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
	if !slices.ContainsFunc(advice.Problems, func(p struct{ Reason string }) bool { return p.Reason == "OneShard" }) {
		t.Errorf("nothing warns of the one shard that auto chooses: %+v", advice.Problems)
	}
	if hasRecord(t, l, l.Namespace) {
		t.Error("measuring has written the ConfigMap")
	}

	var values struct {
		Shards int
		Pools  []map[string]any
	}
	l.Must(yaml.Unmarshal([]byte(advice.Values), &values))
	pools, err := yaml.Marshal(map[string]any{"pools": values.Pools})
	l.Must(err)
	file := filepath.Join(t.TempDir(), "pools.yaml")
	l.Must(os.WriteFile(file, pools, 0o600))
	operator := l.Operator("--shards="+strconv.Itoa(values.Shards), "--pools="+file)
	l.WaitPlaced("quiet/app")
	l.Eventually("the tenant is in its pool", func() bool { return strings.HasPrefix(l.Key("tenant-0/third"), "tenant-0-shard") })
	l.Eventually("the operator has read the worker time", func() bool {
		_, found := operator.Metrics()[`flux_sharder_group_worker_seconds_total{group="(other)"}`]
		return found
	})

	l.CreateRelease("astray/app", lab.Label(fixture.KeyLabel, "nobody"))
	watch := start(t, l, "", lab.Binary(t), "top", "hr", "--watch", "--interval=1s", "--by=object")
	l.Eventually("top has shown two intervals", func() bool { return strings.Count(watch.Log(), "tenant-0/app-1 ") > 1 })
	waitOutput(l, watch, "nobody: no Deployment")
	if watch.Terminate(); watch.Wait() != 0 || strings.Contains(watch.Log(), "Kustomizations") {
		t.Errorf("the watch of one kind ended with %d:\n%s", watch.Wait(), watch.Log())
	}
}

func TestTopFailsAndSaysWhyIfItCanMeasureNothing(t *testing.T) {
	t.Parallel()
	l := lab.New(t, lab.LeasesOnly(), lab.MainFlag("metrics-addr", "0"))
	for args, want := range map[string]struct {
		code int
		text string
	}{
		"top":                  {1, "helm-controller, main: its --metrics-addr names no port"},
		"plan --advise":        {1, "no controller's metrics can be read"},
		"top kustomizations":   {1, "kustomize-controller"},
		"top pods":             {2, `"pods" is not a kind`},
		"top --by=namespace":   {2, "--group-by"},
		"top --interval=0":     {2, "too short"},
		"top --limit=-1":       {2, "negative"},
		"plan --interval=1m0s": {2, "goes with --advise"},
	} {
		if result := run(t, l, want.code, strings.Fields(args)...); !strings.Contains(result.Stderr, want.text) || result.Stdout != "" {
			t.Errorf("%s does not say just %q:\n%s%s", args, want.text, result.Stdout, result.Stderr)
		}
	}
}
