package clone

import (
	"fmt"
	"slices"
	"strings"

	"flux-sharder/internal/events"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
)

// policy is one direction of a NetworkPolicy.
type policy struct {
	name      string
	direction networkingv1.PolicyType
	pods      labels.Selector
	rules     []policyRule
}

type policyRule struct {
	peers []networkingv1.NetworkPolicyPeer
	ports []networkingv1.NetworkPolicyPort
}

// network is the policies of Flux's namespace, and the two pods to compare.
type network struct {
	namespace   string
	policies    []policy
	main, shard labels.Set
	// mainServes means that shards connect to the main controller's pod.
	mainServes bool
}

// Policies are the objects that may select pods by their labels.
type Policies struct {
	Network []networkingv1.NetworkPolicy
	// Other has those of any other kind, as JSON decodes them.
	Other []map[string]any
	// Unread says which could not be read, and why.
	Unread []string
}

// CheckPolicies warns of each policy that treats a shard's pod differently from the main controller's.
func CheckPolicies(m *Main, t *Template, all Policies) []events.Event {
	warnings := checkNetwork(m, t, all.Network)
	others := slices.Clone(all.Other)
	for _, p := range all.Network {
		if p.Namespace != "" && p.Namespace != m.Deployment.Namespace {
			p.APIVersion = networkingv1.SchemeGroupVersion.String()
			p.Kind = "NetworkPolicy"
			object, _ := runtime.DefaultUnstructuredConverter.ToUnstructured(&p) // API types always convert.
			others = append(others, object)
		}
	}
	warnings = append(warnings, checkLabels(m, t, others)...)
	warnings = append(warnings, t.checkAutoscalers(all.Other)...)
	if len(all.Unread) > 0 {
		warnings = append(warnings, m.program.Say.PoliciesUnread(events.Some(all.Unread, 5)))
	}
	return warnings
}

// checkNetwork warns where the NetworkPolicies of Flux's namespace let the main controller's pod
// through but not a shard's, confine only the former, or keep shards from the main controller's pod.
// It goes by pod labels, and cannot tell what an ipBlock covers.
func checkNetwork(m *Main, t *Template, policies []networkingv1.NetworkPolicy) []events.Event {
	n := network{
		namespace:  m.Deployment.Namespace,
		main:       m.Deployment.Spec.Template.Labels,
		shard:      t.first.Spec.Template.Labels,
		mainServes: t.needsMainPod,
	}
	for i := range policies {
		if p := &policies[i]; p.Namespace == "" || p.Namespace == n.namespace {
			n.policies = append(n.policies, directionsOf(p)...)
		}
	}
	slices.SortStableFunc(n.policies, func(a, b policy) int { return strings.Compare(a.name, b.name) })

	var warnings []events.Event
	warn := func(name, what, where string) {
		warnings = append(warnings, m.program.Say.NetworkPolicy(fmt.Sprintf("NetworkPolicy %s/%s %s", n.namespace, name, what),
			fmt.Sprintf("add a NetworkPolicy like it with %s=%s %s", RoleLabel, roleShard, where)))
	}
	lacked := " by a label that shards do not have (they drop " + strings.Join(droppedLabels(n.main, n.shard), ", ") + ")"
	for _, p := range n.policies {
		direction := strings.ToLower(string(p.direction))
		switch {
		case n.allowsOnlyMain(p):
			warn(p.name, "allows "+direction+" for the main controller's pod"+lacked, "as its podSelector")
		case n.confinesOnlyMain(p):
			warn(p.name, "limits "+direction+" for the main controller's pod"+lacked, "as its podSelector")
		}
		if n.admitsOnlyMain(p) {
			warn(p.name, "admits the main controller's pod"+lacked, "among the pods it admits")
		}
	}
	// Policies do not apply to a pod on the host's network.
	if t.needsMainPod && !m.Deployment.Spec.Template.Spec.HostNetwork && len(warnings) == 0 {
		if name := n.closesMain(); name != "" {
			what := m.program.Say.Sprintf("keeps shards from the main controller's pod, where they fetch {artifact}s or send alerts")
			warn(name, what, "among the pods it admits")
		}
	}
	return warnings
}

func directionsOf(p *networkingv1.NetworkPolicy) []policy {
	in := policy{name: p.Name, direction: networkingv1.PolicyTypeIngress, pods: asSelector(&p.Spec.PodSelector)}
	out := policy{name: p.Name, direction: networkingv1.PolicyTypeEgress, pods: in.pods}
	for _, r := range p.Spec.Ingress {
		in.rules = append(in.rules, policyRule{peers: r.From, ports: r.Ports})
	}
	for _, r := range p.Spec.Egress {
		out.rules = append(out.rules, policyRule{peers: r.To, ports: r.Ports})
	}
	return slices.DeleteFunc([]policy{in, out}, func(d policy) bool {
		if len(p.Spec.PolicyTypes) == 0 {
			// The API server defaults the types to ingress, and to egress if there is a rule for it.
			return d.direction == networkingv1.PolicyTypeEgress && len(d.rules) == 0
		}
		return !slices.Contains(p.Spec.PolicyTypes, d.direction)
	})
}

// applying returns the policies that isolate pod in one direction.
func (n *network) applying(direction networkingv1.PolicyType, pod labels.Set) []policy {
	return slices.DeleteFunc(slices.Clone(n.policies), func(p policy) bool {
		return p.direction != direction || !p.pods.Matches(pod)
	})
}

func anyRule(policies []policy, test func(policyRule) bool) bool {
	return slices.ContainsFunc(policies, func(p policy) bool { return slices.ContainsFunc(p.rules, test) })
}

// allowsOnlyMain reports whether p gives the main controller a rule that an isolated shard lacks.
func (n *network) allowsOnlyMain(p policy) bool {
	isolating := n.applying(p.direction, n.shard)
	if len(isolating) == 0 || !p.pods.Matches(n.main) {
		return false
	}
	return slices.ContainsFunc(p.rules, func(wanted policyRule) bool {
		return !anyRule(isolating, func(r policyRule) bool { return covers(r.peers, wanted.peers) && covers(r.ports, wanted.ports) })
	})
}

// confinesOnlyMain reports whether p isolates the main controller, while nothing isolates a shard.
func (n *network) confinesOnlyMain(p policy) bool {
	open := anyRule(n.applying(p.direction, n.main), func(r policyRule) bool { return len(r.peers)+len(r.ports) == 0 })
	return p.pods.Matches(n.main) && !open && len(n.applying(p.direction, n.shard)) == 0
}

// admitsOnlyMain reports whether the pods that p isolates may talk with the main controller but with no shard.
func (n *network) admitsOnlyMain(p policy) bool {
	// Shards serve no artifacts and take no alerts, so egress to a pod that does need not lead to them.
	if p.direction == networkingv1.PolicyTypeEgress && n.mainServes {
		return false
	}
	samePods := slices.DeleteFunc(slices.Clone(n.policies), func(o policy) bool {
		return o.direction != p.direction || (!o.pods.Empty() && o.pods.String() != p.pods.String())
	})
	return slices.ContainsFunc(p.rules, func(wanted policyRule) bool {
		return n.admits(wanted, n.main) &&
			!anyRule(samePods, func(r policyRule) bool { return n.admits(r, n.shard) && covers(r.ports, wanted.ports) })
	})
}

// closesMain names a policy that isolates the main controller's pod, unless one admits shards to it.
func (n *network) closesMain() string {
	isolating := n.applying(networkingv1.PolicyTypeIngress, n.main)
	if len(isolating) == 0 || anyRule(isolating, func(r policyRule) bool { return n.admits(r, n.shard) }) {
		return ""
	}
	return isolating[0].name
}

func (n *network) admits(r policyRule, pod labels.Set) bool {
	return len(r.peers) == 0 || slices.ContainsFunc(r.peers, func(peer networkingv1.NetworkPolicyPeer) bool {
		return peer.IPBlock == nil && n.mayBeOwnNamespace(peer.NamespaceSelector) &&
			(peer.PodSelector == nil || asSelector(peer.PodSelector).Matches(pod))
	})
}

// mayBeOwnNamespace judges by the one label of the namespace that is known.
func (n *network) mayBeOwnNamespace(selector *metav1.LabelSelector) bool {
	requirements, _ := asSelector(selector).Requirements()
	return !slices.ContainsFunc(requirements, func(r labels.Requirement) bool {
		return r.Key() == corev1.LabelMetadataName && !r.Matches(labels.Set{corev1.LabelMetadataName: n.namespace})
	})
}

// covers reports whether a rule's peers or ports include all the wanted ones.
// An empty list stands for everything.
func covers[T any](have, wanted []T) bool {
	if len(have) == 0 || len(wanted) == 0 {
		return len(have) == 0
	}
	return !slices.ContainsFunc(wanted, func(w T) bool {
		return !slices.ContainsFunc(have, func(h T) bool { return equality.Semantic.DeepEqual(h, w) })
	})
}
