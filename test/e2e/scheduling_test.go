package e2e_test

import (
	"maps"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// onePerNode is how some installs keep two pods of Flux apart.
func onePerNode(pod *corev1.PodSpec) {
	pod.Affinity = &corev1.Affinity{PodAntiAffinity: &corev1.PodAntiAffinity{
		RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{{
			TopologyKey:   corev1.LabelHostname,
			LabelSelector: &metav1.LabelSelector{MatchLabels: map[string]string{"app.kubernetes.io/name": "flux"}},
		}},
	}}
}

func (c *cluster) expectShardsOn(nodes ...string) {
	c.t.Helper()
	if diff := cmp.Diff(nodes, slices.Sorted(maps.Keys(c.shardsByNode()))); diff != "" {
		c.t.Fatalf("nodes with shards (-want +got):\n%s", diff)
	}
}

func (c *cluster) awaitEviction(node string) {
	c.t.Helper()
	c.Eventually("the shards have left "+node, func() bool { return len(c.shardsByNode()[node]) == 0 })
}

func TestShardsRunBesideAHostNetworkMainOnASingleNode(t *testing.T) {
	t.Parallel()
	only := node("only")
	only.Spec.Taints = []corev1.Taint{{Key: "node-role.kubernetes.io/control-plane", Effect: corev1.TaintEffectNoSchedule}}
	c := newCluster(t, []*corev1.Node{only}, onePerNode)
	c.Operator("--shards=3")
	c.WaitShards(3)
	c.expectShardsOn("only")
}

func TestShardsFollowMainsNodeSelectorAndAffinity(t *testing.T) {
	t.Parallel()
	c := newCluster(t, []*corev1.Node{
		node("right", "pool", "system", "zone", "a"),
		node("wrong-pool", "pool", "apps", "zone", "a"),
		node("wrong-zone", "pool", "system", "zone", "b"),
	}, func(pod *corev1.PodSpec) {
		pod.NodeSelector = map[string]string{"pool": "system"}
		pod.Affinity = &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{
			RequiredDuringSchedulingIgnoredDuringExecution: &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{{
				MatchExpressions: []corev1.NodeSelectorRequirement{{Key: "zone", Operator: corev1.NodeSelectorOpIn, Values: []string{"a"}}},
			}}},
		}}
	})
	c.Operator("--shards=3")
	c.WaitShards(3)
	c.expectShardsOn("right")
}

func TestShardsSpreadOverTheNodesAndLeaveALostOne(t *testing.T) {
	t.Parallel()
	c := newCluster(t, []*corev1.Node{node("a"), node("b"), node("c")})
	c.Fleet(3, 1)
	c.Operator("--shards=3")
	c.WaitShards(3)
	c.expectShardsOn("a", "b", "c")
	c.Eventually("every shard has a release", func() bool {
		return maps.Equal(c.Spread(), map[string]int{"shard0": 1, "shard1": 1, "shard2": 1})
	})

	key := c.shardsByNode()["a"][0]
	c.kubelets["a"].kill()
	c.Eventually("the releases have left the lost node's shard", func() bool { return c.Spread()[key] == 0 })
	c.awaitEviction("a")
	c.WaitShards(3)
	c.expectShardsOn("b", "c")
	c.Eventually("the shard has work again", func() bool { return c.Spread()[key] == 1 })
}
