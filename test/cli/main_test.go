// Package cli_test uses the commands from the outside, as a person or a script does.
package cli_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"flux-sharder/test/fixture"
	"flux-sharder/test/lab"
	"flux-sharder/test/process"
)

func TestMain(m *testing.M) { lab.Main(m) }

// run runs a command that must exit with code.
func run(t *testing.T, l *lab.Lab, code int, args ...string) lab.Result {
	t.Helper()
	result := l.CLI(args...)
	if result.Code != code {
		t.Fatalf("flux-sharder %s exited with %d, want %d:\n%s%s", strings.Join(args, " "), result.Code, code, result.Stdout, result.Stderr)
	}
	return result
}

// decode runs a command with -o json. The tests declare the fields themselves, so that renaming one fails them.
func decode[T any](t *testing.T, l *lab.Lab, code int, args ...string) (value T) {
	t.Helper()
	l.Must(json.Unmarshal([]byte(run(t, l, code, append(args, "-o", "json")...).Stdout), &value))
	return value
}

// install links the binary into a new directory under its own and each of the names, and
// returns that directory.
func install(t *testing.T, names ...string) string {
	t.Helper()
	dir := t.TempDir()
	for _, name := range append(names, "flux-sharder") {
		if err := os.Symlink(lab.Binary(t), filepath.Join(dir, name)); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

// start runs a program in the background, as an administrator, with nothing but dir on its PATH.
func start(t *testing.T, l *lab.Lab, dir, program string, args ...string) *process.Process {
	t.Helper()
	env := []string{"KUBECONFIG=" + l.Cluster.Kubeconfig, "PATH=" + dir, "HOME=" + dir}
	p, err := process.Start(filepath.Join(t.TempDir(), "output"), env, program, args...)
	l.Must(err)
	t.Cleanup(p.Kill)
	return p
}

func waitOutput(l *lab.Lab, p *process.Process, text string) {
	l.Eventually("the command prints "+text, func() bool { return strings.Contains(p.Log(), text) })
}

// sharded starts an operator and waits until the releases are placed.
func sharded(l *lab.Lab, shards int, args ...string) *lab.Operator {
	operator := l.Operator(append(args, "--shards="+strconv.Itoa(shards))...)
	l.WaitShards(shards)
	l.WaitPlaced()
	return operator
}

// declareKey applies a release's key as a GitOps tool does. "" stops declaring it.
func declareKey(t *testing.T, l *lab.Lab, name, key, manager string) {
	t.Helper()
	release := fixture.Release(name, lab.Key(key))
	patch, err := json.Marshal(map[string]any{
		"apiVersion": helmv2.GroupVersion.String(), "kind": helmv2.HelmReleaseKind, "metadata": release.ObjectMeta,
	})
	l.Must(err)
	l.Must(l.Client.Patch(t.Context(), release, client.RawPatch(types.ApplyPatchType, patch), client.FieldOwner(manager), client.ForceOwnership))
}

func pinNamespace(t *testing.T, l *lab.Lab, name, key string) {
	t.Helper()
	namespace := &corev1.Namespace{}
	namespace.Name = name
	patch := client.MergeFrom(namespace.DeepCopy())
	namespace.Annotations = map[string]string{"flux-sharder/pin": key}
	l.Must(l.Client.Patch(t.Context(), namespace, patch))
}

// hasRecord reports whether a namespace has flux-sharder's ConfigMap.
func hasRecord(t *testing.T, l *lab.Lab, namespace string) bool {
	t.Helper()
	err := l.Client.Get(t.Context(), client.ObjectKey{Namespace: namespace, Name: "flux-sharder"}, &corev1.ConfigMap{})
	l.Must(client.IgnoreNotFound(err))
	return err == nil
}
