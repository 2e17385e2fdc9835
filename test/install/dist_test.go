package install

import (
	"crypto/sha256"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	appsv1 "k8s.io/api/apps/v1"

	"flux-sharder/test/controlplane"
	"flux-sharder/test/lab"
)

// The archives are left out: each platform compiles Kubernetes' libraries anew, which takes minutes.
func TestDistStampsTheVersionAndImageIntoTheChartAndInstallYAML(t *testing.T) {
	t.Parallel()
	dir, tools := t.TempDir(), t.TempDir()
	for _, program := range []string{"helm", "kubectl"} {
		path, err := controlplane.Binary(t.Context(), program)
		must(t, err)
		must(t, os.Symlink(path, filepath.Join(tools, program)))
	}
	succeed(t, exec.CommandContext(t.Context(), "make", "-C", "../..", "dist",
		"PLATFORMS=", "VERSION=v1.2.3", "IMAGE=registry.example/sharder", "DIST="+dir, "KUBEBUILDER_ASSETS="+tools))

	const packaged = name + "-1.2.3.tgz"
	for file, manifests := range map[string]string{
		"install.yaml": read(t, filepath.Join(dir, "install.yaml")),
		packaged:       succeed(t, offline(t, "helm", "template", name, filepath.Join(dir, packaged), "--set=shards=4")),
	} {
		pod := as[appsv1.Deployment](t, parse(t, manifests), "Deployment/"+name).Spec.Template.Spec
		lab.ExpectEqual(t, "the image in "+file, "registry.example/sharder:v1.2.3", pod.Containers[0].Image)
		sum := fmt.Sprintf("%x  %s\n", sha256.Sum256([]byte(read(t, filepath.Join(dir, file)))), file)
		lab.ExpectMentions(t, read(t, filepath.Join(dir, "checksums.txt")), sum)
	}
}
