package cli_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"
)

// runAsCozystack starts with no command and no listeners, and stops at the first request to a server of its own.
func runAsCozystack(t *testing.T, flags string) result {
	t.Helper()
	ctx, stop := context.WithTimeout(t.Context(), 20*time.Second)
	defer stop()
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { stop() }))
	defer server.Close()
	kubeconfig := fmt.Sprintf(`{"apiVersion":"v1","kind":"Config","current-context":"test",
		"contexts":[{"name":"test","context":{"cluster":"test"}}],"clusters":[{"name":"test","cluster":{"server":%q}}]}`, server.URL)
	return execute(ctx, t, kubeconfig, strings.Fields("--health-probe-bind-address=0 "+flags)...)
}

func TestCozystacksFlagsStartTheOperator(t *testing.T) {
	for flags, logged := range map[string]string{
		"":                                  `"namespace":"cozy-fluxcd","shards":"auto"`,
		"--shard-count=7":                   `"shards":"7"`,
		"-shard-count 7 -flux-namespace=cd": `"namespace":"cd","shards":"7"`,
		"--leader-elect=false --pinned-tenants= --zap-log-level=2": `"msg":"starting"`,
		"--zap-encoder=console":       "\tstarting\t",
		"--metrics-secure=false":      "--metrics-secure has no effect",
		"--enable-http2":              "--enable-http2 has no effect",
		"--zap-devel":                 "--zap-devel has no effect",
		"--zap-stacktrace-level=info": "--zap-stacktrace-level has no effect",
		"--zap-time-encoding epoch":   "--zap-time-encoding has no effect",
		// There, a threshold of zero or less turns rebalancing off.
		"--rebalance-threshold=-1": `"msg":"starting"`,
	} {
		if got := runAsCozystack(t, flags); got.code != 0 || !strings.Contains(got.stderr, logged) {
			t.Errorf("%q: got %+v, want %q in the log", flags, got, logged)
		}
	}
}

func TestCozystacksFlagsAreCheckedLikeOurs(t *testing.T) {
	runAsCozystack(t, "--shard-count=many").want(t, 2, "not a shard count")
	runAsCozystack(t, "--pinned-tenants=tenant-a=3").want(t, 2, "not a pin")
}

func TestCozystacksFlagsStayOutOfTheHelp(t *testing.T) {
	help := execute(t.Context(), t, "", "--help").stdout + execute(t.Context(), t, "", "run", "--help").stdout
	if !strings.Contains(help, "--adopt-shards") {
		t.Fatalf("not the help: %q", help)
	}
	for flag := range strings.FieldsSeq("shard-count pinned-tenants leader-elect metrics-bind-address health-probe-bind-address metrics-secure enable-http2 zap-") {
		if strings.Contains(help, "--"+flag) {
			t.Errorf("the help shows --%s", flag)
		}
	}
}
