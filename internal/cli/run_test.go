package cli_test

import (
	"context"
	"encoding/base64"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"k8s.io/cli-runtime/pkg/genericiooptions"

	"flux-sharder/internal/cli"
)

// output can be read while a logger that outlives the command writes to it.
type output struct {
	mu   sync.Mutex
	text []byte
}

func (o *output) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.text = append(o.text, p...)
	return len(p), nil
}

func (o *output) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return string(o.text)
}

type result struct {
	code           int
	stdout, stderr string
}

// execute runs a command line that knows of no cluster but the one in kubeconfig.
func execute(ctx context.Context, t *testing.T, kubeconfig string, args ...string) result {
	t.Helper()
	file := filepath.Join(t.TempDir(), "kubeconfig")
	if err := os.WriteFile(file, []byte(kubeconfig), 0o600); err != nil {
		t.Fatal(err)
	}
	t.Setenv("KUBECONFIG", file)
	t.Setenv("KUBERNETES_SERVICE_HOST", "")
	t.Setenv("RUNTIME_NAMESPACE", "flux-system")
	var stdout, stderr output
	code := cli.Main(ctx, append([]string{"flux-sharder"}, args...), genericiooptions.IOStreams{Out: &stdout, ErrOut: &stderr})
	return result{code: code, stdout: stdout.String(), stderr: stderr.String()}
}

func runWith(flags ...string) []string {
	return append([]string{"run", "--metrics-addr=0", "--health-addr=0"}, flags...)
}

// run is contact for the operator.
func run(t *testing.T, flags ...string) (got result, connected bool) {
	t.Helper()
	return contact(t, runWith(flags...)...)
}

// contact starts a command against a server of its own, and stops it at its first connection.
func contact(t *testing.T, args ...string) (got result, connected bool) {
	t.Helper()
	ctx, stop := context.WithTimeout(t.Context(), 20*time.Second)
	defer stop()
	var seen atomic.Bool
	server := httptest.NewUnstartedServer(http.NotFoundHandler())
	server.Config.ConnState = func(net.Conn, http.ConnState) {
		seen.Store(true)
		stop()
	}
	server.Start()
	defer server.Close()
	kubeconfig := fmt.Sprintf(`{"apiVersion":"v1","kind":"Config","current-context":"test",
		"contexts":[{"name":"test","context":{"cluster":"test"}}],"clusters":[{"name":"test","cluster":{"server":%q}}]}`, server.URL)
	got = execute(ctx, t, kubeconfig, args...)
	return got, seen.Load()
}

func (r result) want(t *testing.T, code int, phrases ...string) {
	t.Helper()
	if r.code != code || r.stdout != "" || strings.Count(r.stderr, "error: ") != 1 {
		t.Errorf("got %+v, want exit code %d and one error", r, code)
	}
	for _, phrase := range phrases {
		if !strings.Contains(r.stderr, phrase) {
			t.Errorf("%q does not say %q", r.stderr, phrase)
		}
	}
}

func TestBadFlagIsRefusedWithTheFixBeforeConnecting(t *testing.T) {
	const help = "flux-sharder run --help"
	for flags, fix := range map[string]string{
		"--shards=-1": "from 0 to 128",
		"--shards":    help,
		"--shard=4":   help,
		"stray":       help,

		"--shard-concurrent=many": help,
		"--idle-wait=10":          help,

		"--log-level=loud":               "debug, info or error",
		"--log-encoding=xml":             "json or console",
		"--enable-leader-election=maybe": help,
		"--metrics-addr=8080":            ":8080",
		"--health-addr=127.0.0.1:99999":  ":9440",
	} {
		t.Run(flags, func(t *testing.T) {
			got, connected := run(t, append([]string{"--shards=4"}, strings.Fields(flags)...)...)
			name, _, _ := strings.Cut(flags, "=")
			got.want(t, 2, name, fix)
			if lines := strings.Count(got.stderr, "\n"); connected || lines != 2 {
				t.Errorf("connected: %v; printed %d lines, want the message and the pointer to --help", connected, lines)
			}
		})
	}
}

func TestShardCountIsRequired(t *testing.T) {
	got, _ := run(t)
	got.want(t, 2, "--shards is required", "--shards=4")
}

func TestOneRunNamesEveryBadSetting(t *testing.T) {
	got, _ := run(t, "--shards=-1", "--group-by=team", "--shard-cpu-limit=fast")
	got.want(t, 2, "--shards", "--group-by", "--shard-cpu-limit")
}

func TestGoodFlagsReachTheClusterAndStopCleanly(t *testing.T) {
	for _, flags := range [][]string{
		{"--shards=0"},
		{
			"--shards=128", "--flux-namespace=cozy-fluxcd", "--source-deployment=flux", "--shard-concurrent=1",
			"--shard-cpu-request=1", "--shard-cpu-limit=1000m", "--shard-memory-request=64Mi", "--group-by=label:example.com/team",
			"--namespace-selector=tier in (web,db)", "--release-selector=!legacy", "--adopt-keys=tenants, system,",
			"--log-level=trace", "--log-encoding=console",
		},
	} {
		if got, connected := run(t, flags...); got.code != 0 || !connected {
			t.Errorf("%q: got %+v, connected: %v", flags, got, connected)
		}
	}
}

func TestMissingClusterIsNamedWithTheFix(t *testing.T) {
	// With a cancelled context a broken check still dials no default address.
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	absent := filepath.Join(t.TempDir(), "absent")
	execute(ctx, t, "", runWith("--shards=4")...).want(t, 1, "no cluster", "KUBECONFIG", "--kubeconfig")
	execute(ctx, t, "", runWith("--shards=4", "--kubeconfig="+absent)...).want(t, 1, absent)
	execute(ctx, t, "", runWith("--shards=4", "--context=staging")...).want(t, 1, "staging")
	execute(ctx, t, "{", runWith("--shards=4")...).want(t, 1, "reading the kubeconfig")
}

func TestVersionAndHelpNeedNoCluster(t *testing.T) {
	for _, args := range [][]string{{"version"}, {"run", "--help"}} {
		if got := execute(t.Context(), t, "", args...); got.code != 0 || got.stderr != "" || !strings.Contains(got.stdout, "flux-sharder ") {
			t.Errorf("%q: got %+v", args, got)
		}
	}
}

func TestKubeconfigWithAnOIDCProviderConnects(t *testing.T) {
	token := "e30." + base64.RawURLEncoding.EncodeToString([]byte(`{"exp":99999999999}`)) + ".unsigned"
	var sent atomic.Value
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		sent.Store(r.Header.Get("Authorization"))
		http.NotFound(w, r)
	}))
	defer server.Close()
	got := execute(t.Context(), t, fmt.Sprintf(`{"apiVersion":"v1","kind":"Config","current-context":"test",
		"contexts":[{"name":"test","context":{"cluster":"test","user":"test"}}],
		"clusters":[{"name":"test","cluster":{"server":%[1]q,"insecure-skip-tls-verify":true}}],
		"users":[{"name":"test","user":{"auth-provider":{"name":"oidc","config":{"idp-issuer-url":%[1]q,"client-id":"test","id-token":%[2]q}}}}]}`,
		server.URL, token), "status")
	if sent.Load() != "Bearer "+token {
		t.Errorf("the server got the authorization %v, and the command %+v", sent.Load(), got)
	}
}
