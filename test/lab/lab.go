// Package lab gives a black-box test a cluster of its own, with Flux in it, and runs the real
// operator against it.
//
//	func TestMain(m *testing.M) { lab.Main(m) }
//
//	func TestRunningReleaseIsNotMoved(t *testing.T) {
//		t.Parallel()
//		l := lab.New(t)
//		app := l.CreateRelease("tenant/app", lab.Values(fakeflux.Values{Hold: true}))
//		l.WaitHeld(app)
//		l.Operator("--shards=2")
//		l.WaitEvent(app, "MoveWaiting")
//		l.LetGo(app)
//		l.WaitPlaced(app)
//		l.AssertNoHarm()
//	}
//
// Releases are named "namespace/name", and Kustomizations "kustomization/namespace/name", which
// Key, WaitKey, WaitHeld, LetGo and Events take too. A shard goes by its key, "shard0", except where a Deployment
// is asked for: that is ShardName(0). Methods fail the test on any error, so call them from the
// test's goroutine; other goroutines use Client.
package lab

import (
	"cmp"
	"os"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"flux-sharder/test/controlplane"
	"flux-sharder/test/fakeflux"
	"flux-sharder/test/fixture"
)

// Lab is one test's cluster. It is cleaned up when the test ends.
type Lab struct {
	// Client acts as an administrator and has no cache.
	Client client.WithWatch
	// Cluster is the control plane.
	Cluster *controlplane.ControlPlane
	// Kubelet runs the pods. It injects faults, and knows the Helm actions and the harm done.
	Kubelet *fakeflux.Kubelet
	// Namespace is Flux's namespace, and MainName the main Deployment in it.
	Namespace, MainName string
	// KustomizeMainName is the Deployment that runs the main kustomize-controller, if there is one.
	KustomizeMainName string

	t                  *testing.T
	dir                string
	operatorKubeconfig string
	operators          []*Operator
}

// New returns a cluster with the operator's RBAC and, by default, a Ready flux-aio style main
// controller in flux-system whose pods run simulated controllers with Flux's own Lease of 35 s.
// It waits while all control planes are in use.
func New(t *testing.T, options ...Option) *Lab {
	t.Helper()
	s := settings{namespace: "flux-system", main: fixture.FluxAIO}
	for _, option := range options {
		option(&s)
	}
	binaries := map[string]string{s.binary: os.Getenv(s.binary)}
	if s.mode == fakeflux.Real && binaries[s.binary] == "" {
		t.Skipf("set %s to the absolute path of that controller's binary", s.binary)
	}

	l := &Lab{t: t, dir: t.TempDir(), Namespace: s.namespace, Cluster: borrow(t, s.apiServerFlags)}
	l.Client = l.Cluster.Client
	var err error
	l.operatorKubeconfig, err = fixture.InstallRBAC(t.Context(), l.Cluster, l.Namespace)
	l.Must(err)
	l.Kubelet, err = fakeflux.StartKubelet(t.Context(), fakeflux.Options{
		Config: l.Cluster.Config, Mode: s.mode, Kubeconfig: l.Cluster.Kubeconfig, Dir: l.dir,
		Binary: binaries[helmBinary], KustomizeBinary: binaries[kustomizeBinary],
	})
	l.Must(err)
	t.Cleanup(func() {
		if t.Failed() {
			l.logControllers()
		}
		l.Kubelet.Stop()
	})

	mains := s.mains()
	l.MainName = mains[0].Name
	if s.kustomize {
		l.KustomizeMainName = mains[len(mains)-1].Name
		l.Must(fixture.AllowKustomizations(t.Context(), l.Cluster))
	}
	if !s.noMain {
		for _, main := range mains {
			l.Create(main)
		}
		l.WaitMain()
	}
	return l
}

// Must fails the test if err is not nil.
func (l *Lab) Must(err error) {
	l.t.Helper()
	if err != nil {
		l.t.Fatal(err)
	}
}

// Create creates any object.
func (l *Lab) Create(object client.Object) {
	l.t.Helper()
	l.Must(l.Client.Create(l.t.Context(), object))
}

// Delete deletes any object, and does not wait for its finalizers.
func (l *Lab) Delete(object client.Object) {
	l.t.Helper()
	l.Must(l.Client.Delete(l.t.Context(), object))
}

// AssertNoHarm fails the test if any object was harmed so far.
func (l *Lab) AssertNoHarm() {
	l.t.Helper()
	for _, harm := range l.Kubelet.Harms() {
		l.t.Errorf("harm: %s", harm)
	}
}

func (l *Lab) logControllers() {
	var actions strings.Builder
	for _, action := range l.Kubelet.Storage.Actions() {
		actions.WriteString(action.String() + "\n")
	}
	l.t.Logf("simulated kubelet:\n%s", tail(l.Kubelet.Log()))
	l.t.Logf("simulated actions:\n%s", cmp.Or(tail(actions.String()), "none"))
	for deployment, log := range l.Kubelet.ControllerLogs() {
		l.t.Logf("%s:\n%s", deployment, tail(log))
	}
}

func tail(log string) string {
	const limit = 150
	lines := strings.SplitAfter(log, "\n")
	if len(lines) <= limit {
		return log
	}
	return "…\n" + strings.Join(lines[len(lines)-limit:], "")
}

func rolledOut(d *appsv1.Deployment) bool {
	if d == nil {
		return false
	}
	want, status := *d.Spec.Replicas, d.Status
	return status.ObservedGeneration == d.Generation && status.Replicas == want && status.UpdatedReplicas == want && status.ReadyReplicas == want
}
