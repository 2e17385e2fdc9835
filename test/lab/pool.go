package lab

import (
	"context"
	"flag"
	"fmt"
	"os"
	"strconv"
	"testing"
	"time"

	"github.com/go-logr/logr"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"

	"flux-sharder/test/controlplane"
)

// poolSize suits two cores, since the tests mostly wait.
const poolSize = 4

// Main sets these for the life of the test process.
var (
	inUse    chan struct{}
	idle     chan *controlplane.ControlPlane
	buildDir string
)

// Main runs a package's tests, and must be its TestMain. The tests share up to four control planes,
// each wiped between uses, and that is also the default of -parallel.
func Main(m *testing.M) {
	ctrllog.SetLogger(logr.Discard())
	inUse, idle = make(chan struct{}, poolSize), make(chan *controlplane.ControlPlane, poolSize)
	err := flag.Set("test.parallel", strconv.Itoa(poolSize))
	if err == nil {
		buildDir, err = os.MkdirTemp("", "flux-sharder-build-")
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	code := m.Run()
	close(idle)
	for cluster := range idle {
		cluster.Stop()
	}
	_ = os.RemoveAll(buildDir)
	os.Exit(code)
}

// borrow returns an empty control plane that is the test's until it ends.
func borrow(t *testing.T, apiServerFlags []string) *controlplane.ControlPlane {
	t.Helper()
	if inUse == nil {
		t.Fatal("this package needs: func TestMain(m *testing.M) { lab.Main(m) }")
	}
	inUse <- struct{}{}
	t.Cleanup(func() { <-inUse })

	shared := len(apiServerFlags) == 0
	var cluster *controlplane.ControlPlane
	if shared {
		select {
		case cluster = <-idle:
		default:
		}
	}
	if cluster == nil {
		var err error
		if cluster, err = controlplane.Start(t.Context(), apiServerFlags...); err != nil {
			t.Fatalf("start a control plane: %v", err)
		}
	}
	t.Cleanup(func() {
		if shared && wiped(t, cluster) {
			idle <- cluster
		} else {
			cluster.Stop()
		}
	})
	return cluster
}

func wiped(t *testing.T, cluster *controlplane.ControlPlane) bool {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(t.Context()), 30*time.Second)
	defer cancel()
	err := cluster.Reset(ctx)
	if err != nil {
		t.Logf("not reusing this control plane: %v", err)
	}
	return err == nil
}
