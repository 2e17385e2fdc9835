package install

import (
	"flag"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

var update = flag.Bool("update", false, "write kustomize's manifests anew from the chart")

const generatedHeader = "# Generated from config/chart by `go test ./test/install -run Generated -update`. DO NOT EDIT.\n"

// countByName moves the count into a variable. kustomize merges variables by name, and arguments only by position.
var countByName = strings.NewReplacer(
	"- --shards=4\n", "- --shards=$(SHARDS)\n",
	"env:\n", "env:\n            - name: SHARDS\n              value: \"4\"\n",
)

func TestKustomizeManifestsAreGeneratedFromTheChart(t *testing.T) {
	source := regexp.MustCompile(`(?m)^# Source: .*\n`)
	for _, file := range []string{
		"rbac/rbac.yaml", "rbac/reader.yaml", "rbac/confine-operator.yaml", "kustomizations/confine-operator.yaml",
		"manager/deployment.yaml", "manager/disruption-budget.yaml", "manager/network-policy.yaml", "manager/state.yaml",
		"manager/priority-quota.yaml", "pools/protect-pools.yaml",
	} {
		args := []string{"--show-only=templates/" + filepath.Base(file)}
		switch filepath.Dir(file) {
		case "kustomizations":
			args = append(args, onlyKustomizations)
		case "pools":
			args = append(args, bothKinds, "--values="+poolsValues(t, "{name: placeholder, shards: 1, selector: a}"))
		}
		rendered := countByName.Replace(source.ReplaceAllString(template(t, args...), ""))
		want := generatedHeader + strings.TrimSpace(strings.TrimPrefix(rendered, "---\n")) + "\n"
		path := filepath.Join(config, file)
		if *update {
			must(t, os.WriteFile(path, []byte(want), 0o600))
		}
		if diff := cmp.Diff(want, read(t, path)); diff != "" {
			t.Errorf("config/%s is stale: run this test with -update (-chart +file):\n%s", file, diff)
		}
	}
}

// overlay builds a kustomization that has more text, and bases from config/ whose namespace is changed as they invite.
func overlay(t *testing.T, namespace, more string, bases ...string) string {
	t.Helper()
	return overlayWith(t, nil, namespace, more, bases...)
}

// overlayWith is overlay with more files beside the kustomization.
func overlayWith(t *testing.T, files map[string]string, namespace, more string, bases ...string) string {
	t.Helper()
	dir := t.TempDir()
	for file, text := range files {
		write(t, dir, file, text)
	}
	must(t, os.CopyFS(filepath.Join(dir, "config"), os.DirFS(config)))
	for _, base := range bases {
		file := filepath.Join("config", base, "kustomization.yaml")
		write(t, dir, file, strings.Replace(read(t, filepath.Join(dir, file)), "namespace: "+fluxNamespace, "namespace: "+namespace, 1))
	}
	write(t, dir, "kustomization.yaml", "resources: [config/"+strings.Join(bases, ", config/")+"]\n"+more)
	return succeed(t, offline(t, "kustomize", "build", dir))
}

// effective parses manifests, and removes the differences that have no effect: the order of the operator's rules, and
// whether a count stands in its argument or in a variable.
func effective(t *testing.T, manifests string) objects {
	t.Helper()
	all := parse(t, manifests)
	role := as[rbacv1.ClusterRole](t, all, "ClusterRole/"+name)
	slices.SortFunc(role.Rules, func(a, b rbacv1.PolicyRule) int { return strings.Compare(a.String(), b.String()) })
	deployment := as[appsv1.Deployment](t, all, "Deployment/"+name)
	container := &deployment.Spec.Template.Spec.Containers[0]
	container.Args = expandedArgs(*container)
	container.Env = slices.DeleteFunc(container.Env, func(variable corev1.EnvVar) bool { return strings.HasSuffix(variable.Name, "SHARDS") })
	for id, changed := range map[string]any{"ClusterRole/" + name: role, "Deployment/" + name: deployment} {
		fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(changed)
		must(t, err)
		all[id].Object = fields
	}
	return all
}

func TestKustomizeInstallsWhatTheChartDoesInAnyNamespace(t *testing.T) {
	t.Parallel()
	want := effective(t, template(t, "--namespace=cozy-fluxcd", "--no-hooks", withMonitoring))
	got := effective(t, overlay(t, "cozy-fluxcd", "", "default", "monitoring"))
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-chart +kustomize):\n%s", diff)
	}
}

func TestComponentAddsKustomizationsAsTheChartDoes(t *testing.T) {
	t.Parallel()
	want := effective(t, template(t, "--namespace=cozy-fluxcd", "--no-hooks", bothKinds))
	got := effective(t, overlay(t, "cozy-fluxcd", "components: [config/kustomizations]", "default"))
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-chart +kustomize):\n%s", diff)
	}
}

func TestOverlayThatReplacesTheCountsByPositionChangesNothingElse(t *testing.T) {
	t.Parallel()
	got := given(operatorFlags(t, overlay(t, fluxNamespace, `components: [config/kustomizations]
patches:
  - target: {kind: Deployment, name: flux-sharder}
    patch: |
      - {op: replace, path: /spec/template/spec/containers/0/args/1, value: --shards=6}
      - {op: replace, path: /spec/template/spec/containers/0/args/2, value: --kustomize-shards=3}
`, "default")))
	want := map[string]string{"shards": "6", "kustomize-shards": "3", "flux-namespace": "$(RUNTIME_NAMESPACE)", "enable-leader-election": "true"}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("the flags (-want +got):\n%s", diff)
	}
}
