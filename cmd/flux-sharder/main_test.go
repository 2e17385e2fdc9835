package main

import (
	"os"
	"os/exec"
	"strings"
	"testing"
)

const argsVariable = "FLUX_SHARDER_TEST_ARGS"

// TestMain lets a test run this binary as the program.
func TestMain(m *testing.M) {
	if args := os.Getenv(argsVariable); args != "" {
		os.Args = strings.Fields(args)
		main()
	}
	m.Run()
}

func TestProcessHasTheCommandsStreamsAndExitCode(t *testing.T) {
	for args, want := range map[string]int{"version": 0, "version --no-such-flag": 2} {
		var stdout, stderr strings.Builder
		cmd := exec.CommandContext(t.Context(), os.Args[0])
		cmd.Env, cmd.Stdout, cmd.Stderr = append(os.Environ(), argsVariable+"=flux-sharder "+args), &stdout, &stderr
		err := cmd.Run()
		if cmd.ProcessState.ExitCode() != want || strings.HasPrefix(stdout.String(), "flux-sharder ") != (want == 0) || strings.Contains(stderr.String(), "error: ") != (want != 0) {
			t.Errorf("%s: %v, with stdout %q and stderr %q; want exit code %d", args, err, &stdout, &stderr, want)
		}
	}
}
