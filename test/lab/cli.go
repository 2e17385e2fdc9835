package lab

import (
	"context"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"flux-sharder/test/controlplane"
)

// Build compiles programs, named from the top of the repository, into dir. They get the race detector
// if the tests have it, so that no library is compiled a second time.
func Build(dir string, packages ...string) error {
	root, err := controlplane.RepositoryRoot()
	if err != nil {
		return err
	}
	cmd := exec.Command("go", append([]string{"build", fmt.Sprintf("-race=%t", raceDetector), "-ldflags=-w", "-o", dir}, packages...)...)
	cmd.Dir = root
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("build %s: %w\n%s", strings.Join(packages, " and "), err, out)
	}
	return nil
}

var buildOperator = sync.OnceValue(func() error { return Build(buildDir, "./cmd/flux-sharder") })

// Binary returns the path of flux-sharder, which is built once for each test process.
func Binary(t *testing.T) string {
	t.Helper()
	if err := buildOperator(); err != nil {
		t.Fatal(err)
	}
	return filepath.Join(buildDir, "flux-sharder")
}

// Result is the outcome of a command.
type Result struct {
	Stdout, Stderr string
	Code           int
}

// CLI runs flux-sharder with exactly these arguments, as an administrator, and waits for its exit.
func (l *Lab) CLI(args ...string) Result {
	l.t.Helper()
	binary := Binary(l.t)
	ctx, cancel := context.WithTimeout(l.t.Context(), Patience)
	defer cancel()
	var stdout, stderr strings.Builder
	cmd := exec.CommandContext(ctx, binary, args...)
	cmd.Env, cmd.Stdout, cmd.Stderr = l.environment(l.Cluster.Kubeconfig), &stdout, &stderr
	if err := cmd.Run(); cmd.ProcessState == nil || ctx.Err() != nil {
		l.t.Fatalf("flux-sharder %s did not finish: %v\n%s", strings.Join(args, " "), err, &stderr)
	}
	l.checkRaces(stderr.String())
	return Result{stdout.String(), stderr.String(), cmd.ProcessState.ExitCode()}
}

// environment hides the developer's own kubeconfig and proxies.
func (l *Lab) environment(kubeconfig string) []string {
	return []string{"KUBECONFIG=" + kubeconfig, "HOME=" + l.dir, "GORACE=atexit_sleep_ms=0"}
}

func (l *Lab) checkRaces(log string) {
	l.t.Helper()
	if start := strings.Index(log, "WARNING: DATA RACE"); start >= 0 {
		report, _, _ := strings.Cut(log[start:], "==================")
		l.t.Errorf("flux-sharder has a data race:\n%s", report)
	}
}
