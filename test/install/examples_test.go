package install

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	"sigs.k8s.io/yaml"

	"flux-sharder/test/fixture"
	"flux-sharder/test/lab"
	"flux-sharder/test/process"
)

// example returns the first YAML block of a page that contains text.
func example(t *testing.T, page, text string) string {
	t.Helper()
	for _, rest := range strings.Split(read(t, filepath.Join(docs, page)), "```yaml\n")[1:] {
		if block, _, _ := strings.Cut(rest, "```"); strings.Contains(block, text) {
			return block
		}
	}
	t.Fatalf("docs/%s has no example with %q", page, text)
	return ""
}

// exampleRelease returns the walk-through's HelmRelease.
func exampleRelease(t *testing.T) *helmv2.HelmRelease {
	t.Helper()
	return as[helmv2.HelmRelease](t, parse(t, example(t, "install.md", "kind: HelmRelease")), "HelmRelease/"+name)
}

func TestDocumentedOverlaySetsTheImageAndTheCounts(t *testing.T) {
	t.Parallel()
	documented := strings.Replace(example(t, "install.md", "newName"), "resources: [../config/default]\n", "", 1)
	manifests := overlay(t, fluxNamespace, strings.ReplaceAll(documented, "../config", "config"), "default")
	flags := given(operatorFlags(t, manifests))
	lab.ExpectEqual(t, "the counts", []string{"6", "3"}, []string{flags["shards"], flags["kustomize-shards"]})
	if got := as[appsv1.Deployment](t, parse(t, manifests), "Deployment/"+name).Spec.Template.Spec.Containers[0].Image; got != "registry.example/team/flux-sharder:0.3.0_1a2b3c4" {
		t.Errorf("the image is %s", got)
	}
}

func TestDocumentedValuesAreAccepted(t *testing.T) {
	t.Parallel()
	release, dir := exampleRelease(t), t.TempDir()
	var patient helmv2.HelmRelease
	must(t, yaml.UnmarshalStrict([]byte(example(t, "install.md", "drainTimeoutSeconds")), &patient))
	all := parse(t, succeed(t, templateCommand(t,
		"--values="+write(t, dir, "release.json", string(release.Spec.Values.Raw)),
		"--values="+write(t, dir, "patient.json", string(patient.Spec.Values.Raw)),
		"--values="+write(t, dir, "monitoring.yaml", example(t, "operations.md", "podMonitor")))))
	if deadline := *as[batchv1.Job](t, all, "Job/"+hookName).Spec.ActiveDeadlineSeconds; float64(deadline) >= patient.Spec.Uninstall.Timeout.Seconds() {
		t.Errorf("the HelmRelease gives up before the hook's deadline of %d s", deadline)
	}
	if all["PrometheusRule/"+name].GetLabels()["release"] == "" {
		t.Error("the alerts lack the label that Prometheus selects by")
	}
}

// serveChart publishes the chart as source-controller would, and returns the address of its server.
func (s site) serveChart() string {
	s.t.Helper()
	dir := s.t.TempDir()
	succeed(s.t, offline(s.t, "helm", "package", chart, "--version=1.0.0", "--destination="+dir))
	const file = name + "-1.0.0.tgz"
	server := httptest.NewServer(http.FileServer(http.Dir(dir)))
	s.t.Cleanup(server.Close)
	s.Create(parse(s.t, fmt.Sprintf(`
apiVersion: source.toolkit.fluxcd.io/v1
kind: HelmChart
metadata: {namespace: %[1]s, name: %[2]s}
spec: {chart: %[2]s, interval: 1h}
status:
  observedGeneration: 1
  conditions: [{type: Ready, status: "True", reason: Succeeded, lastTransitionTime: "2026-01-01T00:00:00Z"}]
  artifact: {url: "%[3]s/%[4]s", path: %[4]s, revision: 1.0.0, digest: "sha256:%[5]x", lastUpdateTime: "2026-01-01T00:00:00Z"}
`, s.Namespace, name, server.URL, file, sha256.Sum256([]byte(read(s.t, filepath.Join(dir, file))))))["HelmChart/"+name])
	return server.Listener.Addr().String()
}

func TestRealControllerInstallsTheChartAndRetriesItsUninstall(t *testing.T) {
	t.Parallel()
	binary := os.Getenv("HELM_CONTROLLER")
	if binary == "" {
		t.Skip("set HELM_CONTROLLER to the absolute path of a helm-controller binary")
	}
	s := newSite(t, lab.LeasesOnly(), lab.Kustomize())
	before, dir := s.inventory(), t.TempDir()
	main, err := process.Start(filepath.Join(dir, "log"),
		[]string{"HOME=" + dir, "TMPDIR=" + dir, "KUBECONFIG=" + s.Cluster.Kubeconfig, "SOURCE_CONTROLLER_LOCALHOST=" + s.serveChart()},
		binary, "--watch-label-selector=!"+fixture.KeyLabel, "--metrics-addr=0", "--health-addr=0")
	must(t, err)
	t.Cleanup(func() {
		if main.Kill(); t.Failed() {
			t.Log(main.Log())
		}
	})
	release, own := exampleRelease(t), s.Namespace+"/"+name
	release.Spec.Chart, release.Spec.ChartRef = nil, &helmv2.CrossNamespaceSourceReference{Kind: "HelmChart", Name: name}
	release.Spec.Install = &helmv2.Install{DisableWait: true} // no kubelet makes the Deployment ready
	s.Create(release)
	s.WaitReady(own)
	s.startReplica()
	s.WaitPlaced(s.CreateRelease("tenant/app", func(r *helmv2.HelmRelease) { r.Spec.Suspend = true }))
	if key := s.Key(own); key != "" {
		t.Fatalf("the operator's own release was moved to %s", key)
	}

	s.cli("pause")
	s.DeleteRelease(own)
	var job batchv1.Job
	if s.runHook(&job).Code == 0 {
		t.Fatal("the hook drained a paused operator")
	}
	s.cli("resume")
	if s.runHook(&job).Code != 0 {
		t.Fatal("the second hook failed")
	}
	s.Eventually("the HelmRelease is gone", func() bool { return s.Release(own) == nil })
	s.assertNoTrace(before)
}
