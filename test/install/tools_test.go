// Package install tests what config/ ships, with the real helm, kubectl, kustomize and promtool.
package install

import (
	"bytes"
	"errors"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/yaml"

	"flux-sharder/test/controlplane"
	"flux-sharder/test/lab"
)

const (
	config = "../../config"
	chart  = config + "/chart"
	docs   = "../../docs"
	// name is the name of the Helm release and of most of its objects.
	name          = "flux-sharder"
	fluxNamespace = "flux-system"
)

func TestMain(m *testing.M) { lab.Main(m) }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func read(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	must(t, err)
	return string(data)
}

// write puts text in a file of the test's own directory dir, and returns its path.
func write(t *testing.T, dir, file, text string) string {
	t.Helper()
	path := filepath.Join(dir, file)
	must(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

// command prepares helm, kubectl or kustomize so that it sees none of the developer's settings.
func command(t *testing.T, kubeconfig, program string, args ...string) *exec.Cmd {
	t.Helper()
	path, err := controlplane.Binary(t.Context(), program)
	must(t, err)
	cmd := exec.CommandContext(t.Context(), path, args...)
	cmd.Env = []string{"HOME=" + t.TempDir(), "KUBECONFIG=" + kubeconfig}
	return cmd
}

// offline prepares a command that needs no cluster.
func offline(t *testing.T, program string, args ...string) *exec.Cmd {
	t.Helper()
	return command(t, os.DevNull, program, args...)
}

// succeed runs cmd and returns its standard output.
func succeed(t *testing.T, cmd *exec.Cmd) string {
	t.Helper()
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s%s", cmd, err, out, &stderr)
	}
	return string(out)
}

// refuse runs cmd, which must fail and say why.
func refuse(t *testing.T, cmd *exec.Cmd, why string) {
	t.Helper()
	if out, err := cmd.CombinedOutput(); err == nil || !strings.Contains(string(out), why) {
		t.Errorf("%s: got %v, want a failure that says %q:\n%s", cmd, err, why, out)
	}
}

func templateCommand(t *testing.T, args ...string) *exec.Cmd {
	t.Helper()
	return offline(t, "helm", append([]string{"template", name, chart, "--namespace=" + fluxNamespace}, args...)...)
}

// template renders the chart with four shards, unless args say otherwise.
func template(t *testing.T, args ...string) string {
	t.Helper()
	return succeed(t, templateCommand(t, append([]string{"--set=shards=4"}, args...)...))
}

// objects are manifests by "Kind/name".
type objects map[string]*unstructured.Unstructured

func parse(t *testing.T, manifests string) objects {
	t.Helper()
	all := objects{}
	decoder := yaml.NewYAMLToJSONDecoder(strings.NewReader(manifests))
	for {
		object := &unstructured.Unstructured{}
		err := decoder.Decode(&object.Object)
		if errors.Is(err, io.EOF) {
			return all
		}
		must(t, err)
		if len(object.Object) > 0 {
			all[object.GetKind()+"/"+object.GetName()] = object
		}
	}
}

// as returns one of the objects as a T.
func as[T any](t *testing.T, all objects, id string) *T {
	t.Helper()
	if all[id] == nil {
		t.Fatalf("there is no %s", id)
	}
	typed := new(T)
	must(t, runtime.DefaultUnstructuredConverter.FromUnstructured(all[id].Object, typed))
	return typed
}
