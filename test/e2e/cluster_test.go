package e2e_test

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"flux-sharder/test/controlplane"
	"flux-sharder/test/fixture"
	"flux-sharder/test/lab"
	"flux-sharder/test/process"
)

type programs struct{ controllerManager, scheduler string }

var findPrograms = sync.OnceValues(func() (p programs, _ error) {
	ctx := context.Background()
	var managerErr, schedulerErr error
	p.controllerManager, managerErr = controlplane.Binary(ctx, "kube-controller-manager")
	p.scheduler, schedulerErr = controlplane.Binary(ctx, "kube-scheduler")
	return p, errors.Join(managerErr, schedulerErr)
})

// cluster is a lab in which Kubernetes, and not the simulated kubelet, makes and places the pods.
type cluster struct {
	*lab.Lab
	t   *testing.T
	dir string
	// kubelets has one for each node, so that a node can be lost alone.
	kubelets map[string]*kubelet
}

// newCluster starts the nodes, and a flux-aio main controller with the given edits. None of the
// programs that it adds to the control plane listens on a port.
func newCluster(t *testing.T, nodes []*corev1.Node, edits ...func(*corev1.PodSpec)) *cluster {
	t.Helper()
	found, err := findPrograms()
	if err != nil && os.Getenv("CI") == "true" {
		t.Fatal(err)
	} else if err != nil {
		t.Skip(err)
	}
	// The flag, in place of five minutes, also makes the control plane this test's own.
	l := lab.New(t, lab.NoMain(), lab.APIServerFlags("--default-unreachable-toleration-seconds=1"))
	l.Kubelet.Stop()
	c := &cluster{Lab: l, t: t, dir: t.TempDir(), kubelets: map[string]*kubelet{}}

	c.start("kube-controller-manager", found.controllerManager, "--secure-port=0", "--leader-elect=false",
		"--controllers=deployment,replicaset,garbagecollector,nodelifecycle,taint-eviction-controller",
		"--node-monitor-period=1s", "--node-monitor-grace-period=15s")
	c.start("kube-scheduler", found.scheduler, "--secure-port=0", "--leader-elect=false")
	for _, node := range nodes {
		l.Create(node)
		c.kubelets[node.Name] = c.startKubelet(node.Name)
	}
	c.awaitNodes()
	c.runElections()

	main := fixture.FluxAIO(l.Namespace)
	for _, edit := range edits {
		edit(&main.Spec.Template.Spec)
	}
	l.Create(main)
	l.Eventually("the main controller is Ready", func() bool { return l.Deployment(l.MainName).Status.ReadyReplicas == 1 })
	return c
}

func (c *cluster) start(name, binary string, args ...string) {
	c.t.Helper()
	env := []string{"HOME=" + c.dir}
	p, err := process.Start(filepath.Join(c.dir, name+".log"), env, binary, append(args, "--kubeconfig="+c.Cluster.Kubeconfig)...)
	c.Must(err)
	c.t.Cleanup(func() {
		p.Kill()
		if log := p.Log(); c.t.Failed() {
			c.t.Logf("%s:\n%s", name, log[max(0, len(log)-4000):])
		}
	})
}

// awaitNodes waits until every node is Ready and has only the taints that the test gave it, as
// the scheduler's preferences count only among such nodes.
func (c *cluster) awaitNodes() {
	c.t.Helper()
	for name := range c.kubelets {
		c.Eventually(name+" is Ready", func() bool {
			var node corev1.Node
			c.Must(c.Client.Get(c.t.Context(), client.ObjectKey{Name: name}, &node))
			for _, taint := range node.Spec.Taints {
				if taint.Key == corev1.TaintNodeNotReady || taint.Key == corev1.TaintNodeUnreachable {
					return false
				}
			}
			return len(node.Status.Allocatable) > 0
		})
	}
}

// node returns a node with labels, given as names and values in turn.
func node(name string, labels ...string) *corev1.Node {
	n := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{corev1.LabelHostname: name}}}
	for pair := range slices.Chunk(labels, 2) {
		n.Labels[pair[0]] = pair[1]
	}
	return n
}

// pods returns a Deployment's pods that are not being deleted.
func (c *cluster) pods(d *appsv1.Deployment) (pods []corev1.Pod) {
	c.t.Helper()
	var list corev1.PodList
	c.Must(c.Client.List(c.t.Context(), &list, client.InNamespace(d.Namespace), client.MatchingLabels(d.Spec.Selector.MatchLabels)))
	for _, pod := range list.Items {
		if pod.DeletionTimestamp == nil {
			pods = append(pods, pod)
		}
	}
	return pods
}

// shardsByNode returns the keys of the shards that have a pod on each node.
func (c *cluster) shardsByNode() map[string][]string {
	c.t.Helper()
	keys := map[string][]string{}
	for key, shard := range c.Shards() {
		for _, pod := range c.pods(shard) {
			keys[pod.Spec.NodeName] = append(keys[pod.Spec.NodeName], key)
		}
	}
	return keys
}
