package controlplane

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
)

const kubernetesVersion = "1.34"

// Binary returns the path of etcd, kube-apiserver or another program of that set, such as kubectl,
// helm, kustomize or kube-scheduler. It tries KUBEBUILDER_ASSETS, PATH, conda-forge if micromamba
// is installed, and setup-envtest, which has only etcd, kube-apiserver and kubectl.
func Binary(ctx context.Context, name string) (string, error) {
	if dir := os.Getenv("KUBEBUILDER_ASSETS"); dir != "" {
		if path, err := exec.LookPath(filepath.Join(dir, name)); err == nil {
			return path, nil
		}
	}
	if path, err := exec.LookPath(name); err == nil {
		return path, nil
	}
	var failures []error
	for _, install := range []func(context.Context) (string, error){fromCondaForge, fromSetupEnvtest} {
		dir, err := install(ctx)
		if err == nil {
			var path string
			if path, err = exec.LookPath(filepath.Join(dir, name)); err == nil {
				return path, nil
			}
		}
		failures = append(failures, err)
	}
	return "", fmt.Errorf("cannot find %s: put it in KUBEBUILDER_ASSETS or PATH, or install micromamba: %w",
		name, errors.Join(failures...))
}

func fromCondaForge(ctx context.Context) (string, error) {
	micromamba, err := exec.LookPath("micromamba")
	if err != nil {
		return "", err
	}
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	prefix := filepath.Join(cache, "flux-sharder", "kubernetes-"+kubernetesVersion)
	return filepath.Join(prefix, "bin"), makeOnce(prefix, func() error {
		fmt.Fprintf(os.Stderr, "Installing Kubernetes %s from conda-forge into %s\n", kubernetesVersion, prefix)
		_, err := output(ctx, "", micromamba, "create", "--quiet", "--yes", "--prefix", prefix,
			"--override-channels", "--channel", "conda-forge",
			"kubernetes-server="+kubernetesVersion, "kubernetes-client="+kubernetesVersion,
			"etcd", "kubernetes-helm", "kustomize")
		return err
	})
}

func fromSetupEnvtest(ctx context.Context) (string, error) {
	tool, err := goTool(ctx, "setup-envtest")
	if err != nil {
		return "", err
	}
	return output(ctx, "", tool, "use", kubernetesVersion+".x", "--print", "path")
}

// goTool builds a tool of the test/tools module and returns its path.
func goTool(ctx context.Context, name string) (string, error) {
	root, err := RepositoryRoot()
	if err != nil {
		return "", err
	}
	return output(ctx, filepath.Join(root, "test", "tools"), "go", "tool", "-n", name)
}

// RepositoryRoot returns the top of the checkout that holds the working directory.
func RepositoryRoot() (string, error) {
	dir, err := os.Getwd()
	if err != nil {
		return "", err
	}
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "test", "tools", "go.mod")); err == nil {
			return dir, nil
		}
	}
	return "", errors.New("the working directory is not inside the flux-sharder repository")
}

// makeOnce has fill create dir, unless an earlier call finished that. A file lock orders the test
// processes that `go test ./...` runs side by side.
func makeOnce(dir string, fill func() error) error {
	if err := os.MkdirAll(filepath.Dir(dir), 0o750); err != nil {
		return err
	}
	lock, err := os.Create(dir + ".lock")
	if err != nil {
		return err
	}
	defer func() { _ = lock.Close() }()
	if err := syscall.Flock(int(lock.Fd()), syscall.LOCK_EX); err != nil {
		return fmt.Errorf("lock %s: %w", lock.Name(), err)
	}
	complete := filepath.Join(dir, ".complete")
	if _, err := os.Stat(complete); err == nil {
		return nil
	}
	if err := os.RemoveAll(dir); err != nil {
		return err
	}
	if err := fill(); err != nil {
		return err
	}
	return os.WriteFile(complete, nil, 0o600)
}

func output(ctx context.Context, dir, program string, args ...string) (string, error) {
	var stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Dir, cmd.Stderr = dir, &stderr
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%s: %w\n%s", cmd, err, &stderr)
	}
	return strings.TrimSpace(string(out)), nil
}
