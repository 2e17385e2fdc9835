package clone

import (
	"maps"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
)

// unusableNodeTaints mark a node that is dead or has no pod network yet.
var unusableNodeTaints = []string{
	corev1.TaintNodeNotReady, corev1.TaintNodeUnreachable, corev1.TaintNodeNetworkUnavailable, corev1.TaintNodeOutOfService,
	"node.cilium.io/agent-not-ready", "node.cloudprovider.kubernetes.io/uninitialized",
}

// systemNodeTaints reserve a healthy node for components such as Flux.
var systemNodeTaints = []string{"node-role.kubernetes.io/control-plane", "node-role.kubernetes.io/master", "CriticalAddonsOnly"}

// schedule lets pod run beside the main controller and leave a dead node, and makes
// shards prefer different nodes.
func schedule(pod *corev1.PodSpec, main *appsv1.Deployment, podLabels labels.Set) {
	pod.NodeName = ""
	pod.Tolerations = shardTolerations(pod)
	pod.TopologySpreadConstraints = shardSpread(pod.TopologySpreadConstraints, main.Spec.Template.Labels)

	onMain := func(t corev1.PodAffinityTerm) bool {
		return termSelects(&t, main.Namespace, main.Spec.Template.Labels)
	}
	if pod.Affinity == nil {
		pod.Affinity = &corev1.Affinity{}
	}
	if a := pod.Affinity.PodAffinity; a != nil {
		a.RequiredDuringSchedulingIgnoredDuringExecution = slices.DeleteFunc(a.RequiredDuringSchedulingIgnoredDuringExecution, onMain)
		a.PreferredDuringSchedulingIgnoredDuringExecution = slices.DeleteFunc(a.PreferredDuringSchedulingIgnoredDuringExecution,
			func(w corev1.WeightedPodAffinityTerm) bool { return onMain(w.PodAffinityTerm) })
		if len(a.RequiredDuringSchedulingIgnoredDuringExecution)+len(a.PreferredDuringSchedulingIgnoredDuringExecution) == 0 {
			pod.Affinity.PodAffinity = nil
		}
	}
	if pod.Affinity.PodAntiAffinity == nil {
		pod.Affinity.PodAntiAffinity = &corev1.PodAntiAffinity{}
	}
	anti := pod.Affinity.PodAntiAffinity
	anti.RequiredDuringSchedulingIgnoredDuringExecution = slices.DeleteFunc(anti.RequiredDuringSchedulingIgnoredDuringExecution,
		func(t corev1.PodAffinityTerm) bool {
			return onMain(t) || termSelects(&t, main.Namespace, podLabels)
		})
	apartFromShards := corev1.PodAffinityTerm{LabelSelector: allShards(), TopologyKey: corev1.LabelHostname}
	anti.PreferredDuringSchedulingIgnoredDuringExecution = append(anti.PreferredDuringSchedulingIgnoredDuringExecution,
		corev1.WeightedPodAffinityTerm{Weight: 100, PodAffinityTerm: apartFromShards})
}

func allShards() *metav1.LabelSelector {
	return &metav1.LabelSelector{MatchLabels: map[string]string{RoleLabel: roleShard}}
}

// termSelects reports whether term could select a pod with these labels in namespace.
func termSelects(term *corev1.PodAffinityTerm, namespace string, pod labels.Set) bool {
	elsewhere := term.NamespaceSelector == nil && len(term.Namespaces) > 0 && !slices.Contains(term.Namespaces, namespace)
	return !elsewhere && asSelector(term.LabelSelector).Matches(pod)
}

// shardSpread turns constraints that spread the main controller's pods into a wish to
// spread the shards. As a demand, it would count a dead node as a place to go.
func shardSpread(constraints []corev1.TopologySpreadConstraint, main labels.Set) []corev1.TopologySpreadConstraint {
	var kept []corev1.TopologySpreadConstraint
	for _, c := range constraints {
		if asSelector(c.LabelSelector).Matches(main) {
			c.LabelSelector = allShards()
			c.MatchLabelKeys = nil
			c.WhenUnsatisfiable = corev1.ScheduleAnyway
			c.MinDomains = nil
		}
		repeated := slices.ContainsFunc(kept, func(k corev1.TopologySpreadConstraint) bool {
			return k.TopologyKey == c.TopologyKey && k.WhenUnsatisfiable == c.WhenUnsatisfiable
		})
		if !repeated {
			kept = append(kept, c)
		}
	}
	return kept
}

// shardTolerations cannot say "every taint but these", so it replaces a
// catch-all with the taints of system nodes and of the nodes that pod selects,
// which by convention use the same key for label and taint.
func shardTolerations(pod *corev1.PodSpec) []corev1.Toleration {
	var kept []corev1.Toleration
	for _, t := range pod.Tolerations {
		switch {
		case toleratesAll(t):
			for _, key := range slices.Concat(systemNodeTaints, slices.Sorted(maps.Keys(pod.NodeSelector))) {
				narrow := corev1.Toleration{Key: key, Operator: corev1.TolerationOpExists, Effect: t.Effect}
				if key != corev1.LabelOSStable && !slices.Contains(kept, narrow) {
					kept = append(kept, narrow)
				}
			}
		case t.TolerationSeconds != nil || !slices.Contains(unusableNodeTaints, t.Key):
			kept = append(kept, t)
		}
	}
	return kept
}

func toleratesAll(t corev1.Toleration) bool {
	return t.Key == "" && t.TolerationSeconds == nil && t.Effect != corev1.TaintEffectPreferNoSchedule
}
