package controlplane

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
)

// kwok is not in the test/tools module, as it needs other versions of the Kubernetes libraries.
const (
	kwokVersion = "v0.8.0"
	kwokPackage = "sigs.k8s.io/kwok/cmd/kwok@" + kwokVersion
)

// Kwok returns the path of kwok, which stands in for a kubelet. It tries PATH, and then builds it
// once into the user's cache.
func Kwok(ctx context.Context) (string, error) {
	if path, err := exec.LookPath("kwok"); err == nil {
		return path, nil
	}
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	dir := filepath.Join(cache, "flux-sharder", "kwok-"+kwokVersion)
	return filepath.Join(dir, "kwok"), makeOnce(dir, func() error {
		fmt.Fprintf(os.Stderr, "Building %s into %s\n", kwokPackage, dir)
		cmd := exec.CommandContext(ctx, "go", "install", kwokPackage)
		cmd.Env = append(os.Environ(), "GOBIN="+dir)
		if out, err := cmd.CombinedOutput(); err != nil {
			return fmt.Errorf("cannot find kwok: put it in PATH, as with `go install %s`: %w\n%s", kwokPackage, err, out)
		}
		return nil
	})
}
