package e2e_test

import (
	"maps"
	"slices"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"flux-sharder/test/fixture"
)

// rollOut gives the main controller a new image, waits until all shards run it, and returns their
// pods by key.
func (c *cluster) rollOut() map[string]corev1.Pod {
	c.t.Helper()
	const image = "ghcr.io/fluxcd/helm-controller:v1.6.6"
	c.EditDeployment(c.MainName, func(d *appsv1.Deployment) { fixture.HelmContainer(d).Image = image })
	pods := map[string]corev1.Pod{}
	c.Eventually("every shard has a pod with the new image", func() bool {
		shards := c.Shards()
		for key, shard := range shards {
			if own := c.pods(shard); len(own) == 1 && own[0].Spec.Containers[0].Image == image {
				pods[key] = own[0]
			}
		}
		return len(pods) == len(shards)
	})
	c.WaitShards(len(pods))
	return pods
}

func TestShardsRollOneAtATime(t *testing.T) {
	t.Parallel()
	c := newCluster(t, []*corev1.Node{node("only")})
	c.Operator("--shards=3")
	c.WaitShards(3)

	pods := c.rollOut()
	order := slices.SortedFunc(maps.Keys(pods), func(a, b string) int {
		return pods[a].CreationTimestamp.Compare(pods[b].CreationTimestamp.Time)
	})
	// The fixtures renew each second: the first pod must keep its Lease for six renewals and the next for two.
	for i, trial := range []time.Duration{6 * time.Second, 2 * time.Second} {
		// A creation time is rounded down to the second.
		next := pods[order[i+1]].CreationTimestamp.Add(time.Second)
		if kept := next.Sub(c.Lease(order[i]).Spec.AcquireTime.Time); kept < trial {
			t.Errorf("%s rolled when %s had kept its Lease for %s, want %s", order[i+1], order[i], kept, trial)
		}
	}
}

// No kubelet confirms the end of a pod on a lost node, so it stays Terminating.
func TestShardRollsWhileAPodOfItIsStuckOnALostNode(t *testing.T) {
	t.Parallel()
	c := newCluster(t, []*corev1.Node{node("a"), node("b")})
	c.Operator("--shards=2")
	c.WaitShards(2)
	c.expectShardsOn("a", "b")
	c.kubelets["a"].kill()
	c.awaitEviction("a")
	c.WaitShards(2)

	c.rollOut()
}
