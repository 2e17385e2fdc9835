package clone

import (
	"strings"
	"testing"

	networkingv1 "k8s.io/api/networking/v1"
)

func TestPolicyOfAnyGroupThatSelectsOnADroppedLabelIsNamed(t *testing.T) {
	words := strings.NewReplacer("MAIN", "{matchLabels: {app: helm-controller}}", "SHARDS", "{matchLabels: {sharding.fluxcd.io/role: shard}}")
	// Each object is its group and kind, its namespace and its spec.
	for name, tc := range map[string]struct {
		objects []string
		path    string
	}{
		"Cilium":               {[]string{"cilium.io CiliumNetworkPolicy flux-system {endpointSelector: MAIN}"}, "spec.endpointSelector"},
		"Cilium, a peer":       {[]string{"cilium.io CiliumNetworkPolicy a {from: [{matchLabels: {'k8s:app': helm-controller, 'k8s:io.kubernetes.pod.namespace': flux-system}}]}"}, "spec.from"},
		"Cilium, another Flux": {[]string{"cilium.io CiliumClusterwideNetworkPolicy  {from: [{matchLabels: {app: helm-controller, io.kubernetes.pod.namespace: a}}]}"}, ""},
		"Calico":               {[]string{`projectcalico.org GlobalNetworkPolicy  {selector: "app in {'a', 'helm-controller'}"}`}, "spec.selector"},
		"Calico, has":          {[]string{"projectcalico.org NetworkPolicy flux-system {selector: has(app)}"}, "spec.selector"},
		"Calico, a prefix":     {[]string{`projectcalico.org NetworkPolicy flux-system {selector: "app starts with 'helm'"}`}, "spec.selector"},
		"Calico, another app":  {[]string{`projectcalico.org NetworkPolicy flux-system {selector: "app == 'db' || k8s-app == 'helm'"}`}, ""},
		"Istio's root":         {[]string{"security.istio.io AuthorizationPolicy istio-system {selector: MAIN}"}, "spec.selector"},
		"Istio's Sidecar":      {[]string{"networking.istio.io Sidecar flux-system {workloadSelector: {labels: {app: helm-controller}}}"}, "spec.workloadSelector.labels"},
		"admin":                {[]string{"policy.networking.k8s.io AdminNetworkPolicy  {subject: {pods: {namespaceSelector: {}, podSelector: MAIN}}}"}, "spec.subject.pods.podSelector"},
		"admin, elsewhere":     {[]string{"policy.networking.k8s.io AdminNetworkPolicy  {namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: a}}, podSelector: MAIN}"}, ""},
		"Kyverno, a wildcard":  {[]string{"kyverno.io ClusterPolicy  {exclude: {selector: {matchLabels: {app: 'helm-*'}}}}"}, "spec.exclude.selector"},
		"Kyverno, a pattern":   {[]string{"kyverno.io ClusterPolicy  {pattern: {metadata: {labels: {app: '?*'}}}}"}, "spec.pattern.metadata.labels"},
		"Gatekeeper":           {[]string{"constraints.gatekeeper.sh K8sRequiredLabels  {parameters: {labels: [{key: app}]}}"}, "spec.parameters.labels.key"},
		"CEL":                  {[]string{`admissionregistration.k8s.io ValidatingAdmissionPolicy  {expression: "object.metadata.labels.app == 'helm-controller'"}`}, "spec.expression"},
		"all but main":         {[]string{"vpcresources.k8s.aws SecurityGroupPolicy flux-system {podSelector: {matchExpressions: [{key: app, operator: NotIn, values: [helm-controller]}]}}"}, "spec.podSelector"},
		"a label that is kept": {[]string{"example.org Fence flux-system {pods: {matchLabels: {app.kubernetes.io/part-of: flux}}}"}, ""},
		"another namespace":    {[]string{"example.org Fence a {pods: MAIN}"}, ""},
		"namespaces and nodes": {[]string{"example.org Fence  {namespaceSelector: MAIN, nodeSelector: MAIN}"}, ""},
		"shards beside it":     {[]string{"example.org Fence  {from: [MAIN, SHARDS]}"}, ""},
		"a copy for shards":    {[]string{"example.org Fence  {pods: MAIN, port: 1}", "example.org Fence  {pods: SHARDS, port: 1}"}, ""},
		"another for shards":   {[]string{"example.org Fence  {pods: MAIN, port: 1}", "example.org Fence  {pods: SHARDS, port: 2}"}, "spec.pods"},
		"malformed":            {[]string{"example.org Fence  {selector: {matchLabels: 1, matchExpressions: [1, null, {values: a}]}}"}, ""},
	} {
		t.Run(name, func(t *testing.T) {
			var policies Policies
			for _, text := range tc.objects {
				part := strings.SplitN(words.Replace(text), " ", 4)
				policies.Other = append(policies.Other, parse[map[string]any](t,
					"{apiVersion: "+part[0]+"/v1, kind: "+part[1]+", metadata: {name: p, namespace: '"+part[2]+"'}, spec: "+part[3]+"}"))
			}
			in := load(t, "standard")
			in.Spec.Template.Labels[partOfLabel] = "flux"
			got := CheckPolicies(in.main(t), in.clone(t), policies)
			if expect(t, tc.path != "", len(got) > 0); len(got) > 0 {
				expect(t, []string{"DroppedLabel"}, reasons(got))
				mentions(t, got[0].Message, "on app=helm-controller at "+tc.path+",")
			}
		})
	}
}

func TestNetworkPolicyCountsWhereverItCanMeanTheMainPod(t *testing.T) {
	const mainPod = "podSelector: {matchLabels: {app: helm-controller}}"
	for text, want := range map[string]string{
		"metadata: {namespace: a}, spec: {ingress: [{from: [{namespaceSelector: {}, " + mainPod + "}]}]}": "DroppedLabel",
		"metadata: {namespace: a}, spec: {ingress: [{from: [{" + mainPod + "}]}]}":                        "",
		"spec: {podSelector: {matchLabels: {app: x}}, egress: [{to: [{" + mainPod + "}]}]}":               "NetworkPolicy",
	} {
		in := load(t, "standard")
		policies := Policies{Network: []networkingv1.NetworkPolicy{parse[networkingv1.NetworkPolicy](t, "{"+text+"}")}}
		expect(t, strings.Fields(want), reasons(CheckPolicies(in.main(t), in.clone(t), policies)))
	}
}
