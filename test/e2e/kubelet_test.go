package e2e_test

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
)

// kubelet stands in for one node's kubelet, and runs no containers: the node is Ready, a pod that
// is bound to it runs, and a deleted pod goes.
type kubelet struct {
	api  client.Client
	node string

	life    context.Context
	cancel  context.CancelFunc
	running sync.WaitGroup
}

func (c *cluster) startKubelet(node string) *kubelet {
	k := &kubelet{api: c.Client, node: node}
	k.life, k.cancel = context.WithCancel(c.t.Context())
	c.t.Cleanup(k.kill)
	repeat := func(period time.Duration, step func(context.Context) error) {
		k.running.Go(func() {
			wait.UntilWithContext(k.life, func(ctx context.Context) {
				if err := step(ctx); err != nil && !k.lost() {
					c.t.Logf("the kubelet of %s will try again: %v", node, err)
				}
			}, period)
		})
	}
	repeat(2*time.Second, k.heartbeat)
	repeat(200*time.Millisecond, k.syncPods)
	return k
}

// kill loses the node. Its objects stay as they are.
func (k *kubelet) kill() {
	k.cancel()
	k.running.Wait()
}

func (k *kubelet) lost() bool { return k.life.Err() != nil }

// heartbeat renews the node's Lease, and reports the node as Ready unless it is known to be.
func (k *kubelet) heartbeat(ctx context.Context) error {
	lease := &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Namespace: corev1.NamespaceNodeLease, Name: k.node}}
	if _, err := controllerutil.CreateOrUpdate(ctx, k.api, lease, func() error {
		lease.Spec = coordinationv1.LeaseSpec{HolderIdentity: &k.node, LeaseDurationSeconds: new(int32(8)), RenewTime: new(metav1.NowMicro())}
		return nil
	}); err != nil {
		return err
	}
	node := &corev1.Node{}
	if err := k.api.Get(ctx, client.ObjectKey{Name: k.node}, node); err != nil {
		return err
	}
	for _, condition := range node.Status.Conditions {
		if condition.Type == corev1.NodeReady && condition.Status == corev1.ConditionTrue {
			return nil
		}
	}
	patch := client.MergeFrom(node.DeepCopy())
	node.Status.Conditions = []corev1.NodeCondition{
		{Type: corev1.NodeReady, Status: corev1.ConditionTrue, Reason: "KubeletReady", LastHeartbeatTime: metav1.Now()},
	}
	node.Status.Capacity = corev1.ResourceList{
		corev1.ResourceCPU: resource.MustParse("8"), corev1.ResourceMemory: resource.MustParse("32Gi"), corev1.ResourcePods: resource.MustParse("110"),
	}
	node.Status.Allocatable = node.Status.Capacity
	return k.api.Status().Patch(ctx, node, patch)
}

func (k *kubelet) syncPods(ctx context.Context) error {
	var pods corev1.PodList
	err := k.api.List(ctx, &pods, client.MatchingFields{"spec.nodeName": k.node})
	for _, pod := range pods.Items {
		err = errors.Join(err, client.IgnoreNotFound(k.syncPod(ctx, &pod)))
	}
	return err
}

func (k *kubelet) syncPod(ctx context.Context, pod *corev1.Pod) error {
	if pod.DeletionTimestamp != nil {
		return k.api.Delete(ctx, pod, client.GracePeriodSeconds(0))
	}
	for _, condition := range pod.Status.Conditions {
		if condition.Type == corev1.PodReady && condition.Status == corev1.ConditionTrue {
			return nil
		}
	}
	patch := client.StrategicMergeFrom(pod.DeepCopy())
	pod.Status.Phase = corev1.PodRunning
	pod.Status.Conditions = append(
		slices.DeleteFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool { return c.Type == corev1.PodReady }),
		corev1.PodCondition{Type: corev1.PodReady, Status: corev1.ConditionTrue, LastTransitionTime: metav1.Now()})
	return k.api.Status().Patch(ctx, pod, patch)
}
