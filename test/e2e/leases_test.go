package e2e_test

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	coordinationclient "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/leaderelection"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"flux-sharder/test/fakeflux"
)

// runElections does for each running shard pod what its helm-controller would, since no container
// runs: it takes the shard's Lease, keeps it, and gives it up when the pod is deleted.
func (c *cluster) runElections() {
	ctx := logr.NewContext(c.t.Context(), logr.Discard())
	var running sync.WaitGroup
	c.t.Cleanup(running.Wait)
	stops := map[types.UID]context.CancelFunc{}
	running.Go(func() {
		wait.UntilWithContext(ctx, func(ctx context.Context) {
			var list corev1.PodList
			if c.Client.List(ctx, &list, client.InNamespace(c.Namespace), client.MatchingLabels{"sharding.fluxcd.io/role": "shard"}) != nil {
				return
			}
			gone := stops
			stops = map[types.UID]context.CancelFunc{}
			for _, pod := range list.Items {
				if pod.Status.Phase != corev1.PodRunning || pod.DeletionTimestamp != nil {
					continue
				}
				stop, started := gone[pod.UID]
				if !started {
					var life context.Context
					life, stop = context.WithCancel(ctx) //nolint:gosec // kept in stops, and called when the pod goes
					running.Go(func() { c.elect(life, &pod) })
				}
				stops[pod.UID] = stop
				delete(gone, pod.UID)
			}
			for _, stop := range gone {
				stop()
			}
		}, 200*time.Millisecond)
	})
}

// elect campaigns for a pod until ctx ends, with the Lease timings of the fixtures.
func (c *cluster) elect(ctx context.Context, pod *corev1.Pod) {
	config := rest.CopyConfig(c.Cluster.Config)
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return fromNode{c.kubelets[pod.Spec.NodeName], next} })
	election := leaderelection.LeaderElectionConfig{
		Lock: &resourcelock.LeaseLock{
			LeaseMeta:  metav1.ObjectMeta{Namespace: pod.Namespace, Name: fakeflux.LeaseName(watchSelector(pod))},
			Client:     coordinationclient.NewForConfigOrDie(config),
			LockConfig: resourcelock.ResourceLockConfig{Identity: pod.Name + "_" + string(pod.UID)},
		},
		LeaseDuration: 6 * time.Second, RenewDeadline: 4 * time.Second, RetryPeriod: time.Second, ReleaseOnCancel: true,
		Callbacks: leaderelection.LeaderCallbacks{OnStartedLeading: func(context.Context) {}, OnStoppedLeading: func() {}},
	}
	for ctx.Err() == nil {
		leaderelection.RunOrDie(ctx, election)
	}
}

func watchSelector(pod *corev1.Pod) string {
	for _, arg := range pod.Spec.Containers[0].Args {
		if selector, ok := strings.CutPrefix(arg, "--watch-label-selector="); ok {
			return selector
		}
	}
	return ""
}

// fromNode fails the requests of a pod whose node is lost.
type fromNode struct {
	kubelet *kubelet
	next    http.RoundTripper
}

func (n fromNode) RoundTrip(request *http.Request) (*http.Response, error) {
	if n.kubelet.lost() {
		return nil, errors.New("the node is lost")
	}
	return n.next.RoundTrip(request)
}
