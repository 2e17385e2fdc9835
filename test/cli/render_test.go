package cli_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/cli-runtime/pkg/genericiooptions"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"flux-sharder/internal/cli"
	"flux-sharder/test/fixture"
	"flux-sharder/test/lab"
)

func asYAML(t *testing.T, d *appsv1.Deployment) string {
	t.Helper()
	d.APIVersion, d.Kind = "apps/v1", "Deployment"
	text, err := yaml.Marshal(d)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

// render runs the command on standard input.
func render(t *testing.T, input string, args ...string) lab.Result {
	streams, in, out, errOut := genericiooptions.NewTestIOStreams()
	in.WriteString(input)
	code := cli.Main(t.Context(), append([]string{"flux-sharder", "render", "-f", "-"}, args...), streams)
	return lab.Result{Stdout: out.String(), Stderr: errOut.String(), Code: code}
}

func TestRenderGivesTheSameForAManifestItsDumpAndTheCluster(t *testing.T) {
	t.Parallel()
	l := lab.New(t, lab.LeasesOnly(), lab.NoMain())
	for _, main := range []*appsv1.Deployment{fixture.FluxAIO(l.Namespace), fixture.Standard(l.Namespace)} {
		want := render(t, asYAML(t, main), "--shards=2").Stdout
		l.Create(main)
		dump := filepath.Join(t.TempDir(), "dump.yaml")
		l.Must(os.WriteFile(dump, []byte(asYAML(t, l.Deployment(main.Name))), 0o600))

		lab.ExpectMentions(t, want, "name: helm-controller-shard1")
		lab.ExpectEqual(t, "from a dump", want, run(t, l, 0, "render", "--shards=2", "-f", dump).Stdout)
		lab.ExpectEqual(t, "from the cluster", want, run(t, l, 0, "render", "--shards=2", "--source-deployment", main.Name).Stdout)
		for _, mark := range []string{"status:", "creationTimestamp", "managed-by", "flux-sharder/", "prune"} {
			lab.ExpectEqual(t, "the output has "+mark, false, strings.Contains(want, mark))
		}
	}
}

func TestRenderedShardsRunAndAnOperatorLeavesThemAlone(t *testing.T) {
	t.Parallel()
	l := lab.New(t)
	for _, item := range decode[unstructured.UnstructuredList](t, l, 0, "render", "--shards=1").Items {
		l.Must(l.Client.Create(t.Context(), &item, client.FieldValidation("Strict")))
	}
	l.WaitReady(l.CreateRelease("tenant/app", lab.Key("shard0")))
	before := l.Deployment(lab.ShardName(0))

	l.Operator("--shards=1")
	l.WaitEvent("", "ForeignShard")
	run(t, l, 0, "drain", "--all")
	lab.ExpectEqual(t, "the key", "shard0", l.Key("tenant/app"))
	lab.ExpectEqual(t, "the Deployment's generation", before.Generation, l.Deployment(lab.ShardName(0)).Generation)
}

func TestRenderTellsOfProblemsAndRefusesOnlyWhatCannotWork(t *testing.T) {
	t.Parallel()
	mainYAML := func(namespace string, edit func(*appsv1.Deployment)) string {
		d := fixture.Standard(namespace)
		edit(d)
		return "---\n" + asYAML(t, d)
	}
	asIs := func(*appsv1.Deployment) {}
	overlapping := mainYAML("gitops", func(d *appsv1.Deployment) { fixture.SetFlag(d, "watch-label-selector", "") })
	old := mainYAML("", func(d *appsv1.Deployment) { fixture.HelmContainer(d).Image = "helm-controller:v0.37.4" })
	onNode := mainYAML("a", func(d *appsv1.Deployment) { d.Spec.Template.Spec.NodeName = "node-1" })
	byHand := mainYAML("a", func(d *appsv1.Deployment) {
		d.Name = lab.ShardName(0)
		fixture.SetFlag(d, "watch-label-selector", fixture.KeyLabel+"=shard0")
	})
	const policy = "---\n{apiVersion: example.org/v1, kind: Fence, metadata: {name: main}, spec: {pods: {matchLabels: {app: helm-controller}}}}\n"
	for name, c := range map[string]struct {
		input, args    string
		code           int
		stdout, stderr string
	}{
		"the file's namespace": {mainYAML("gitops", asIs), "--shards=1", 0, "namespace: gitops", ""},
		"no namespace":         {mainYAML("", asIs), "--shards=1", 0, "namespace: flux-system", "assume flux-system"},
		"a flag's namespace":   {mainYAML("", asIs), "--shards=1 -n gitops", 0, "namespace: gitops", ""},
		"two namespaces":       {mainYAML("a", asIs) + mainYAML("b", asIs), "--shards=1", 2, "", "a and b"},
		"overrides":            {mainYAML("", asIs), "--shards=1 --shard-concurrent=9", 0, "--concurrent=9", ""},
		"no selector":          {overlapping, "--shards=1", 0, "helm-controller-shard0", "fix: kubectl -n gitops patch"},
		"a shard by hand":      {mainYAML("a", asIs) + byHand, "--shards=2", 0, "helm-controller-shard1", "helm-controller-shard0 is left out"},
		"all by hand":          {mainYAML("a", asIs) + byHand, "--shards=1", 3, "", "helm-controller-shard0 is left out"},
		"a dropped setting":    {onNode, "--shards=1", 0, "helm-controller-shard0", "nodeName"},
		"a policy":             {mainYAML("a", asIs) + policy, "--shards=1", 0, "helm-controller-shard0", "Fence.example.org main selects on app=helm-controller"},
		"too old":              {old, "--shards=1", 3, "", "fix: upgrade"},
		"auto":                 {mainYAML("", asIs), "--shards=auto", 2, "", "give a number"},
		"no count":             {mainYAML("", asIs), "", 2, "", "--shards is required"},
		"nothing":              {"", "--shards=1", 1, "", "no apps/v1 Deployment"},
		"bad YAML":             {"a: [\n", "--shards=1", 1, "", "standard input: it cannot be read as YAML"},
	} {
		t.Run(name, func(t *testing.T) {
			got := render(t, c.input, strings.Fields(c.args)...)
			lab.ExpectEqual(t, "the exit code", c.code, got.Code)
			lab.ExpectEqual(t, "there are manifests", c.code == 0, got.Stdout != "")
			lab.ExpectMentions(t, got.Stdout, c.stdout)
			lab.ExpectMentions(t, got.Stderr, c.stderr)
		})
	}
}

func TestPlanAndRenderFindPoliciesOfAnyGroupOrSayThatTheyCannot(t *testing.T) {
	t.Parallel()
	l := lab.New(t, lab.LeasesOnly(), lab.Standard())
	parse := func(text string) *unstructured.Unstructured {
		object := &unstructured.Unstructured{}
		l.Must(yaml.Unmarshal([]byte(text), object))
		return object
	}
	definition := parse(`{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: fences.example.org}, spec: {
		group: example.org, scope: Namespaced, names: {kind: Fence, plural: fences},
		versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}}`)
	l.Create(definition)
	defer l.Delete(definition)
	fence := parse(`{apiVersion: example.org/v1, kind: Fence, metadata: {name: main}, spec: {pods: {matchLabels: {app: helm-controller}}}}`)
	fence.SetNamespace(l.Namespace)
	l.Eventually("the kind is served", func() bool { return l.Client.Create(t.Context(), fence) == nil })

	want := "Fence.example.org " + l.Namespace + "/main selects on app=helm-controller"
	l.Eventually("render names the policy", func() bool { return strings.Contains(run(t, l, 0, "render", "--shards=1").Stderr, want) })
	plan := run(t, l, 0, "plan", "--shards=1").Stdout
	lab.ExpectMentions(t, plan, want)
	lab.ExpectEqual(t, "an administrator is told of unread policies", false, strings.Contains(plan, "not checked"))

	limited := run(t, l, 0, "render", "--shards=1", "--as=system:serviceaccount:"+l.Namespace+":flux-sharder")
	lab.ExpectMentions(t, limited.Stderr, "some policies were not checked", "(Forbidden)")
}
