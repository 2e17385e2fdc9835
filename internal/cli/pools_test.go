package cli_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
	appsv1 "k8s.io/api/apps/v1"
	"sigs.k8s.io/yaml"

	"flux-sharder/test/fixture"
	"flux-sharder/test/lab"
)

func write(t *testing.T, content string) string {
	t.Helper()
	name := filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(name, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return name
}

// render clones a standard install of both controllers, with a file of pools unless that is "".
func render(t *testing.T, pools string, flags ...string) result {
	t.Helper()
	main := fixture.Standard("flux-system")
	fixture.SetFlag(main, "watch-label-selector", "!"+fixture.KeyLabel)
	text, _ := json.Marshal(main)
	if pools != "" {
		flags = append(flags, "--pools="+write(t, pools))
	}
	args := []string{"render", "-ojson", "-f", write(t, string(text)), "-f", write(t, strings.ReplaceAll(string(text), "helm", "kustomize"))}
	return execute(t.Context(), t, "", append(args, flags...)...)
}

func (r result) shards(t *testing.T) map[string]appsv1.Deployment {
	t.Helper()
	var list appsv1.DeploymentList
	if err := json.Unmarshal([]byte(r.stdout), &list); err != nil || r.code != 0 {
		t.Fatalf("got %+v: %v", r, err)
	}
	shards := map[string]appsv1.Deployment{}
	for _, d := range list.Items {
		shards[d.Name] = d
	}
	return shards
}

func everyField(t *testing.T) string {
	t.Helper()
	text, err := os.ReadFile("testdata/pools.yaml")
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

// dataPool is a file with one good pool, and more fields for it.
func dataPool(fields string) string {
	return "pools: [{name: data, shards: 1, namespaceSelector: tier=data, " + fields + "}]"
}

func manyPools(n, nameLength int) string {
	text := []byte("pools:\n")
	for i := range n {
		text = fmt.Appendf(text, "- {name: p%0*d, shards: 1, selector: n=%d}\n", nameLength-1, i, i)
	}
	return string(text)
}

func padded(size int) string { return fmt.Sprintf("%-*s", size, "pools: [] #") }

func TestBadFileOfPoolsIsRefusedBeforeConnecting(t *testing.T) {
	got, connected := run(t, "--shards=2", "--pools="+write(t, dataPool("concurrent: 0")))
	if got.want(t, 2, "concurrent=0", "1 or more"); connected {
		t.Error("it has connected")
	}
}

func TestFlagThatIsWrongWhateverIsStoredIsRefusedWithoutACluster(t *testing.T) {
	for _, command := range [][]string{{"plan"}, {"status"}, {"top"}, {"explain", "a/b"}, {"render"}, {"drain", "--all"}, {"pause"}} {
		args := slices.Concat(command, []string{"--shard-memory-limit=512"})
		execute(t.Context(), t, "", args...).want(t, 2, "write the unit")
		got, _ := contact(t, args...)
		got.want(t, 2, "write the unit")
	}
}

func TestPoolAsKubernetesUsersTypeItGivesTheSameShards(t *testing.T) {
	want := render(t, "pools: [{name: a, kind: Kustomization, shards: 1, selector: 'a,n>2,n<4', concurrent: 20}]", "--kustomize-shards=0").shards(t)
	for _, pool := range []string{
		`{name: a, kind: kustomization, shards: "1", concurrent: "20", selector: {matchLabels: {tier: data}}}`,
		`{name: a, kind: KUSTOMIZATION, shards: 1, concurrent: 20, namespaceSelector: {matchExpressions: [{key: legacy, operator: DoesNotExist}]}}`,
		`{name: a, kind: Kustomization, shards: 1, concurrent: 20, selector: "! legacy"}`,
		`{name: a, kind: Kustomization, shards: 1, concurrent: 20, selector: "env!=a,env!=b"}`,
	} {
		lab.ExpectEqual(t, pool, want, render(t, "pools: ["+pool+"]", "--kustomize-shards=0").shards(t))
	}
}

func TestFileThatCannotBeReadNeverMeansNoPools(t *testing.T) {
	for _, name := range []string{filepath.Join(t.TempDir(), "absent"), t.TempDir(), ""} {
		for _, command := range [][]string{runWith(), {"plan"}, {"status"}, {"explain", "a/b"}, {"render"}, {"drain", "--all"}} {
			got, connected := contact(t, append(command, "--shards=2", "--pools="+name)...)
			if got.want(t, 2, "--pools="+name+":", "docs/operations.md"); connected {
				t.Errorf("%q has connected", command)
			}
		}
	}
}

func TestOneRunNamesEveryBadPool(t *testing.T) {
	render(t, "pools: [{name: a, shards: x, selector: a=b}, {name: b, shards: 1, selector: '=', concurrent: -1}]", "--shards=1").
		want(t, 2, "pool a: shards", "pool b: selector", "pool b: concurrent")
}

func TestFileAtEachLimitIsAccepted(t *testing.T) {
	lab.ExpectEqual(t, "shards of 32 pools with the longest names", 33, len(render(t, manyPools(32, 24), "--shards=1").shards(t)))
	lab.ExpectEqual(t, "shards with the largest file", 1, len(render(t, padded(128<<10), "--shards=1").shards(t)))
}

func TestSamePoolsInAnyEncodingGiveTheSameShards(t *testing.T) {
	text := everyField(t)
	asJSON, _ := yaml.YAMLToJSON([]byte(text))
	windows := strings.ReplaceAll(text, "\n", "\r\n")
	little, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(windows)
	big, _ := unicode.UTF16(unicode.BigEndian, unicode.UseBOM).NewEncoder().String(string(asJSON))
	want := render(t, text, "--kustomize-shards=0").shards(t)
	for name, variant := range map[string]string{"CRLF": windows, "a byte-order mark": "\ufeff" + text, "UTF-16": little, "JSON": string(asJSON), "JSON in UTF-16": big} {
		lab.ExpectEqual(t, "with "+name, want, render(t, variant, "--kustomize-shards=0").shards(t))
	}
}

func TestPoolTakesItsOwnSettingsThenTheFlagsAndNeverThoseOfTheDefaultEntry(t *testing.T) {
	file := everyField(t) + "  - {name: plain, shards: 1, selector: a=b}\n"
	shards, got := render(t, file, "--shards=5", "--shard-concurrent=3", "--shard-memory-limit=2Gi", "--kustomize-shards=0").shards(t), map[string]string{}
	for name, d := range shards {
		pod := d.Spec.Template.Spec
		c := pod.Containers[0]
		workers := c.Args[slices.IndexFunc(c.Args, func(arg string) bool { return strings.HasPrefix(arg, "--concurrent=") })]
		got[name] = fmt.Sprint(workers, " ", c.Resources.Requests.Cpu(), c.Resources.Limits.Memory(), pod.NodeSelector, len(pod.Containers))
	}
	lab.ExpectEqual(t, "workers, CPU, memory, nodes and containers", map[string]string{
		"helm-controller-shard0":           "--concurrent=7 100m 2Gi map[] 1",
		"helm-controller-data-shard0":      "--concurrent=20 500m 4Gi map[disk:fast] 2",
		"helm-controller-data-shard1":      "--concurrent=20 500m 4Gi map[disk:fast] 2",
		"helm-controller-plain-shard0":     "--concurrent=3 100m 2Gi map[] 1",
		"kustomize-controller-data-shard0": "--concurrent=4 100m 1Gi map[] 1",
	}, got)
	patched, _ := json.Marshal(shards["helm-controller-data-shard1"].Spec.Template.Spec.Containers[0])
	lab.ExpectMentions(t, string(patched), "--watch-label-selector=sharding.fluxcd.io/key=data-shard1", "RUNTIME_NAMESPACE", "TEAM")
}

func TestFileChangesNoShardThatItDoesNotMention(t *testing.T) {
	flags := []string{"--shards=2", "--kustomize-shards=1"}
	want := render(t, "", flags...).shards(t)
	for _, file := range []string{"pools: []", "pools: [{name: default}]", dataPool("concurrent: 9, podPatch: {spec: {priorityClassName: high}}")} {
		got := render(t, file, flags...).shards(t)
		delete(got, "helm-controller-data-shard0")
		lab.ExpectEqual(t, "with "+file, want, got)
	}
}

func TestPatchThatDoesNotFitTheInstallRendersNothing(t *testing.T) {
	got := render(t, dataPool("podPatch: {spec: {containers: [{name: controller, env: []}]}}"), "--shards=1")
	lab.ExpectEqual(t, "the exit code and the output", "3 ", fmt.Sprint(got.code, " ", got.stdout))
	lab.ExpectMentions(t, got.stderr, "pool data", "container controller without an image", "is called manager")
}

func TestFileThatNeedsTheOperatorsFlagsIsNotRefusedBeforeTheyAreRead(t *testing.T) {
	for _, flag := range []string{"--pools=" + write(t, dataPool("")), "--pools=" + write(t, "pools: [{name: default, minShards: 2}]"), "--pin=team=data-shard0"} {
		if got, connected := contact(t, "plan", flag); !connected {
			t.Errorf("plan %s: %+v", flag, got)
		}
		got, _ := run(t, flag)
		got.want(t, 2)
	}
}
