package manifest_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/encoding/unicode/utf32"

	"flux-sharder/internal/manifest"
)

const (
	deployment = `apiVersion: apps/v1
kind: Deployment
metadata:
  name: flux
  annotations: {note: "café/😀", since: 2024-01-02}
spec:
  template:
    spec:
      hostNetwork: true
      containers:
        - name: first
        - name: second
          ports: [{containerPort: 80}]
`
	service = "apiVersion: v1\nkind: Service\nmetadata: {name: charts}\n"
	both    = deployment + "---\n" + service

	deploymentJSON = `{"apiVersion": "apps/v1", "kind": "Deployment",
	"metadata": {"name": "flux", "annotations": {"note": "caf\u00e9\/\ud83d\ude00", "since": "2024-01-02"}},
	"spec": {"template": {"spec": {"hostNetwork": true, "containers": [{"name": "first"}, {"name": "second", "ports": [{"containerPort": 80}]}]}}}}`
	serviceJSON = `{"apiVersion": "v1", "kind": "Service", "metadata": {"name": "charts"}}`
)

func read(text string) (*manifest.Install, error) {
	in := &manifest.Install{}
	return in, in.Read("in.yaml", strings.NewReader(text))
}

func encoded(e encoding.Encoding, text string) string {
	text, _ = e.NewEncoder().String(text) // all of Unicode fits
	return text
}

func item(text string) string {
	return "- " + strings.ReplaceAll(strings.TrimSpace(text), "\n", "\n  ") + "\n"
}

func TestEveryFormOfAnInstallReadsTheSame(t *testing.T) {
	want, err := read(both)
	if err != nil || len(want.Deployments) != 1 || len(want.Services) != 1 || want.Deployments[0].Annotations["note"] != "café/😀" {
		t.Fatalf("read %+v, %v", want, err)
	}
	crlf := strings.ReplaceAll(both, "\n", "\r\n")
	for name, text := range map[string]string{
		"CRLF":                   crlf,
		"byte-order marks":       "\ufeff" + deployment + "\ufeff---\n" + service,
		"UTF-16 of PowerShell":   encoded(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM), crlf),
		"comments, empty parts":  "# head\n---\n---\n# nothing\n--- # next\n" + both + "...\n---\n{}\n---\nnull\n",
		"other kinds":            both + "---\napiVersion: serving.knative.dev/v1\nkind: Service\nspec: {ports: 1}\n",
		"List":                   "apiVersion: v1\nkind: List\nitems:\n" + item(deployment) + item(service),
		"typed list":             deployment + "---\napiVersion: v1\nkind: ServiceList\nitems: [{metadata: {name: charts}}]\n",
		"JSON List":              `{"apiVersion": "v1", "kind": "List", "items": [` + deploymentJSON + "," + serviceJSON + "]}",
		"JSON stream":            deploymentJSON + "\n" + serviceJSON,
		"JSON array":             "[" + deploymentJSON + "," + serviceJSON + "]",
		"JSON, then YAML":        serviceJSON + "\n---\n" + deployment,
		"YAML 1.1":               strings.Replace(both, "true", "yes", 1),
		"merge keys":             strings.NewReplacer("- name: first", "- &c {name: first}", "- name: second", "- <<: *c\n          name: second").Replace(both),
		"JSON, colons apart":     strings.ReplaceAll(deploymentJSON+serviceJSON, `":`, "\"\n\t:"),
		"CR":                     strings.ReplaceAll(both, "\n", "\r"),
		"UTF-16, big-endian":     encoded(unicode.UTF16(unicode.BigEndian, unicode.UseBOM), both),
		"status of a newer API":  deployment + "status: {novel: 1}\n---\n" + service,
		"merge after other keys": strings.Replace(both, "ports: [{containerPort: 80}]", "<<: {ports: [{containerPort: 80}]}", 1),
		"long last line":         deployment + "---\n" + fmt.Sprintf("%-4096s", serviceJSON),
		"given twice":            both + "---\n" + both,
	} {
		t.Run(name, func(t *testing.T) {
			got, err := read(text)
			if err != nil {
				t.Fatal(err)
			}
			if diff := cmp.Diff(want.Deployments, got.Deployments); diff != "" || len(got.Services) != 1 || len(got.Warnings) > 0 {
				t.Errorf("%d Services, warnings %q, Deployments (-want +got):\n%s", len(got.Services), got.Warnings, diff)
			}
		})
	}
}

func TestRefusalNamesThePlaceAndTheCause(t *testing.T) {
	second := func(old, replacement string) string {
		return service + "---\n" + strings.Replace(deployment, old, replacement, 1)
	}
	var aliases strings.Builder
	for i := 1; i < 30; i++ {
		fmt.Fprintf(&aliases, "a%d: &a%d [%s]\n", i, i, strings.Repeat(fmt.Sprintf("*a%d, ", i-1), 9))
	}
	bomb := "a0: &a0 [x, x, x, x, x, x, x, x, x]\n" + aliases.String()
	for name, c := range map[string]struct{ text, place, cause string }{
		"wrong type":             {second("80", `"80"`), "in.yaml, document 2:", "containers[1].ports[0].containerPort"},
		"bad quantity":           {second("ports: [{containerPort: 80}]", "resources: {limits: {cpu: lots}}"), "document 2:", "limits.cpu"},
		"JSON type":              {strings.Replace(deploymentJSON, "true", `"true"`, 1), "document 1:", "true or false"},
		"JSON cut short":         {serviceJSON + "\n" + deploymentJSON[:70], "line 3:", "incomplete"},
		"JSON syntax":            {serviceJSON + "\n" + strings.Replace(deploymentJSON, "true", "true;]", 1), "line 4:", "not valid JSON"},
		"JSON key twice":         {strings.Replace(deploymentJSON, `"spec"`, `"kind"`, 1), "document 1:", `duplicate field "kind"`},
		"two faults":             {strings.NewReplacer("true", "1", "first", "1").Replace(deployment), "containers[0].name", "in quotes"},
		"unknown anchor":         {second("name: flux", "name: *name"), "in.yaml:", "unknown anchor 'name'"},
		"colours":                {service + "\x1b[0m\n", "in.yaml: line 4:", "control character"},
		"tab":                    {second("  name: flux", "\tname: flux"), "line 8", "tab"},
		"no separator":           {service + deployment, "line 4:", "---"},
		"no kind":                {service + "---\nreplicas: 1\n", "document 2:", "lacks apiVersion or kind"},
		"misspelt kind":          {second("kind: Deployment", "kind: DEPLOYMENT"), "document 2:", "misspelt"},
		"prose":                  {"no resources found\n", "document 1:", "not a Kubernetes object"},
		"Markdown":               {"```yaml\n" + service + "```\n", "line 1 ", "fence"},
		"template":               {second("name: flux", "name: {{ .Name }}"), "line 8:", "template"},
		"Windows-1252":           {service + "# caf\xe9\n", "in.yaml: line 4:", "UTF-8"},
		"two versions":           {deployment + "---\n" + strings.Replace(deployment, "80", "81", 1), "document 2:", "the one in in.yaml, document 1"},
		"UTF-16 with no mark":    {encoded(unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM), both), "no byte order mark", "as plain UTF-8"},
		"UTF-32":                 {encoded(utf32.UTF32(utf32.LittleEndian, utf32.UseBOM), both), "UTF-32", "as plain UTF-8"},
		"YAML directive":         {"%YAML 1.1\n---\n" + both, "line 1 ", "directive"},
		"text after ---":         {deployment + "--- " + serviceJSON, "line 14 ", "move it to the next line"},
		"two merge keys":         {second("- name: second", "- <<: {name: second}\n          <<: {name: third}"), "line 17:", "also given on line 16"},
		"merge over a key":       {second("- name: second", "- name: second\n          <<: [{name: third}]"), "line 17:", "put << first"},
		"key twice in any kind":  {"{apiVersion: v1, kind: ConfigMap, data: {a: b, a: c}}", "line 1:", "keep one"},
		"key that is a boolean":  {second("since:", "on:"), "line 9:", "in quotes"},
		"key that is a fraction": {second("since:", "1.10:"), "line 9:", "in quotes"},
		"text after the end":     {deployment + "...\n" + service, "line 1", "document start"},
		"deep JSON":              {strings.Repeat("[", 200) + strings.Repeat("]", 200), "document 1:", "100 levels"},
		"too large":              {strings.Repeat("#", manifest.MaxBytes+1), "in.yaml:", "larger than 8 MiB"},
		"deep YAML":              {"a: " + strings.Repeat("[", 200) + strings.Repeat("]", 200), "line 1:", "100 levels"},
		"bottomless YAML":        {"a: " + strings.Repeat("[", 1<<20), "in.yaml:", "max depth"},
		"bottomless JSON":        {strings.Repeat(`{"a":`, 1<<20), "in.yaml:", "max depth"},
		"alias bomb":             {bomb, "line ", "aliases expand"},
		"alias cycle":            {"a: &a [*a]\n", "line 1:", "100 levels"},
	} {
		t.Run(name, func(t *testing.T) {
			if _, err := read(c.text); err == nil || !strings.Contains(err.Error(), c.place) || !strings.Contains(err.Error(), c.cause) {
				t.Errorf("got %v, want %q and %q", err, c.place, c.cause)
			}
		})
	}
}

func TestWhatMaySelectPodsIsKept(t *testing.T) {
	in, err := read(both + `---
{apiVersion: cilium.io/v2, kind: CiliumNetworkPolicyList, items: [{metadata: {name: a}}]}
---
{apiVersion: v1, kind: ConfigMap, data: {a: b}}`)
	if err != nil || len(in.Warnings) > 0 {
		t.Errorf("got warnings %q and error %v", in.Warnings, err)
	}
	want := []map[string]any{{"apiVersion": "cilium.io/v2", "kind": "CiliumNetworkPolicy", "metadata": map[string]any{"name": "a"}}}
	if diff := cmp.Diff(want, in.Policies.Other); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestUnknownFieldIsNotDroppedSilently(t *testing.T) {
	in, err := read(strings.Replace(deployment, "hostNetwork", "hostnetwork", 1))
	if err != nil || len(in.Warnings) != 1 || !strings.Contains(in.Warnings[0], "spec.template.spec.hostnetwork") {
		t.Errorf("got warnings %q and error %v", in.Warnings, err)
	}
}
