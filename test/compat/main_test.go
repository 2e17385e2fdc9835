// Package compat_test holds today's binary and chart to the earlier releases: they take over what those
// stored, and keep all that they offered. testdata is a record of the first release, which
//
//	go test ./test/compat -record
//
// makes again from its commit, and never from the working tree.
package compat_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"flux-sharder/test/fixture"
	"flux-sharder/test/lab"
	"flux-sharder/test/process"
)

const (
	// These are the commits of the earlier releases, which store the format versions 1 and 2.
	firstRelease  = "e6ad4d5a78f8a92c0245ecfef7f768473b92e67f"
	secondRelease = "0ea5da535130a00240a4c0d96c12a88aab5ca457"
	repository    = "../.."
)

var record = flag.Bool("record", false, "write testdata from the first release instead of checking against it")

func TestMain(m *testing.M) { lab.Main(m) }

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func read(t *testing.T, path ...string) string {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(path...))
	must(t, err)
	return string(data)
}

func write(t *testing.T, file, text string) {
	t.Helper()
	must(t, os.WriteFile(filepath.Join("testdata", file), []byte(text), 0o600))
}

func lines(text string) []string { return strings.Split(strings.TrimSpace(text), "\n") }

// expectKept fails the test for each line of a file in testdata that is not among facts. With
// -record the facts are the release's, and become that file.
func expectKept(t *testing.T, file string, facts []string) {
	t.Helper()
	if *record {
		write(t, file, strings.Join(slices.Compact(slices.Sorted(slices.Values(facts))), "\n")+"\n")
	}
	for _, fact := range lines(read(t, "testdata", file)) {
		if !slices.Contains(facts, fact) {
			t.Errorf("%s: gone or changed since the first release: %s", file, fact)
		}
	}
}

// version is a source tree and the binary built from it.
type version struct{ tree, binary string }

// subject returns today's version, or with -record the first release.
func subject(t *testing.T) version {
	t.Helper()
	if *record {
		return release(t, firstRelease)
	}
	return version{repository, lab.Binary(t)}
}

var errNoHistory = errors.New("this checkout lacks the commit of that release")

// release skips the test if the history is not there, and for no other reason.
func release(t *testing.T, commit string) version {
	t.Helper()
	tree, err := buildRelease(commit)
	if errors.Is(err, errNoHistory) && !*record {
		t.Skipf("%v; TestUpgradeFromWhatTheFirstReleaseStored makes the same checks", err)
	}
	must(t, err)
	return version{tree, filepath.Join(tree, "flux-sharder")}
}

// building keeps two tests from building at once.
var building sync.Mutex

// buildRelease returns the release's tree with its binary in it, which stays in the user's cache.
func buildRelease(commit string) (string, error) {
	building.Lock()
	defer building.Unlock()
	if _, err := os.Stat(filepath.Join(repository, ".git")); errors.Is(err, os.ErrNotExist) {
		return "", errNoHistory
	}
	// git exits with 1 for an unknown commit, and with 128 for a repository that it cannot read.
	err := execute(repository, "git", "rev-parse", "--verify", "--quiet", commit+"^{commit}")
	if exit, ok := errors.AsType[*exec.ExitError](err); ok && exit.ExitCode() == 1 {
		return "", errNoHistory
	}
	cache, cacheErr := os.UserCacheDir()
	if err := errors.Join(err, cacheErr); err != nil {
		return "", err
	}
	tree := filepath.Join(cache, "flux-sharder", "release-"+commit)
	if _, err := os.Stat(tree); err == nil {
		return tree, nil
	}
	return tree, buildInto(tree, commit)
}

// buildInto makes tree appear whole or not at all, as other checkouts share the cache.
func buildInto(tree, commit string) error {
	stage := fmt.Sprintf("%s.%d", tree, os.Getpid())
	if err := os.MkdirAll(stage, 0o750); err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(stage) }()
	for _, step := range [][]string{
		{repository, "git", "archive", "--output=" + filepath.Join(stage, "tree.tar"), commit},
		{stage, "tar", "-xf", "tree.tar"},
		{stage, "go", "build", "-buildvcs=false", "-ldflags=-w", "./cmd/flux-sharder"},
	} {
		if err := execute(step[0], step[1], step[2:]...); err != nil {
			return err
		}
	}
	if err := os.Rename(stage, tree); !errors.Is(err, os.ErrExist) {
		return err
	}
	return nil
}

func execute(dir, program string, args ...string) error {
	cmd := exec.Command(program, args...)
	cmd.Dir = dir
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", cmd, err, out)
	}
	return nil
}

// environment hides the developer's own kubeconfig and proxies.
func environment(kubeconfig string) []string {
	return []string{"KUBECONFIG=" + kubeconfig, "GORACE=atexit_sleep_ms=0 halt_on_error=1"}
}

// run runs a program to its end. With os.DevNull for a kubeconfig it has no cluster.
func run(t *testing.T, kubeconfig, program string, args ...string) lab.Result {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), lab.Patience)
	defer cancel()
	var stdout, stderr strings.Builder
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Env, cmd.Stdout, cmd.Stderr = environment(kubeconfig), &stdout, &stderr
	if err := cmd.Run(); cmd.ProcessState == nil || ctx.Err() != nil {
		t.Fatalf("%s did not finish: %v\n%s", cmd, err, &stderr)
	}
	return lab.Result{Stdout: stdout.String(), Stderr: stderr.String(), Code: cmd.ProcessState.ExitCode()}
}

// exited returns the output of a command, which must have exited with code.
func exited(t *testing.T, code int, result lab.Result) string {
	t.Helper()
	if result.Code != code {
		t.Fatalf("exit code %d, want %d:\n%s%s", result.Code, code, result.Stdout, result.Stderr)
	}
	return result.Stdout
}

// start runs the operator under its own account, with exactly these arguments.
func (v version) start(t *testing.T, l *lab.Lab, args ...string) *process.Process {
	t.Helper()
	kubeconfig, err := l.Cluster.ServiceAccountKubeconfig(t.Context(), l.Namespace, fixture.ServiceAccount)
	must(t, err)
	operator, err := process.Start(filepath.Join(t.TempDir(), "log"), environment(kubeconfig), v.binary, args...)
	must(t, err)
	t.Cleanup(func() {
		if operator.Kill(); t.Failed() {
			t.Logf("%s %v:\n%s", v.binary, args, operator.Log())
		}
	})
	return operator
}

func stop(t *testing.T, l *lab.Lab, operator *process.Process) {
	t.Helper()
	operator.Terminate()
	l.Eventually("the operator exits", operator.Exited)
	lab.ExpectEqual(t, "the operator's exit code", 0, operator.Wait())
}
