package clone

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
)

func artifactHosts(t *testing.T, in *install) []string {
	t.Helper()
	values := readEnvironment(&in.shardPod(t).Spec.Containers[0]).values
	return []string{values["SOURCE_CONTROLLER_LOCALHOST"], values["SOURCE_WATCHER_LOCALHOST"]}
}

func TestArtifactHostIsStrippedOnlyIfTheAdvertisedServiceLeadsThere(t *testing.T) {
	const selector, ours = "selector: {app.kubernetes.io/name: flux}, ", "flux-sharder-source.flux-system.svc:9790"
	for name, tc := range map[string]struct{ advertised, spec, want string }{
		"by name":           {"flux", selector + "ports: [{port: 80, targetPort: artifacts}]", ""},
		"by number":         {"flux.flux-system", selector + "ports: [{port: 80, targetPort: 9790}]", ""},
		"by default":        {"flux:9790", selector + "ports: [{port: 9790}]", ""},
		"headless":          {"flux:9790", selector + "clusterIP: None, ports: [{port: 9790}]", ""},
		"headless, port 80": {"flux", selector + "clusterIP: None, ports: [{port: 80, targetPort: 9790}]", ours},
		"other pod":         {"flux", "selector: {app: x}, ports: [{port: 80, targetPort: 9790}]", ours},
		"no selector":       {"flux", "ports: [{port: 80, targetPort: 9790}]", ours},
		"other target":      {"flux", selector + "ports: [{port: 80, targetPort: events}]", ours},
		"other port":        {"flux", selector + "ports: [{port: 81, targetPort: 9790}]", ours},
		"UDP":               {"flux", selector + "ports: [{port: 80, targetPort: 9790, protocol: UDP}]", ours},
		"other namespace":   {"flux.other.svc", selector + "ports: [{port: 80, targetPort: 9790}]", ours},
		"not advertised":    {"", selector + "ports: [{port: 80, targetPort: 9790}]", ours},
	} {
		t.Run(name, func(t *testing.T) {
			in := load(t, "aio", "aio-services")
			in.pod().Containers[0].Args[1] = "--storage-adv-addr=" + tc.advertised
			in.around.Services[0].Spec = parse[corev1.ServiceSpec](t, "{"+tc.spec+"}")
			expect(t, []string{tc.want, ""}, artifactHosts(t, in))
			expect(t, tc.want != "", in.clone(t).Service != nil)
		})
	}
}

func TestWatcherVariableAppliesOnlyToItsOwnHostName(t *testing.T) {
	in := load(t, "aio", "aio-services")
	in.around.Services = in.around.Services[:1]
	expect(t, []string{"", "flux-sharder-source.flux-system.svc:9691"}, artifactHosts(t, in))
	in.pod().Containers[3].Args[3] = "flux.flux-system.svc"
	expect(t, []string{"", ""}, artifactHosts(t, in))
	in.pod().Containers = in.pod().Containers[:3]
	expect(t, []string{"", ""}, artifactHosts(t, in))
}

func TestAdvertisedHostBypassesTheProxyAsLoopbackDid(t *testing.T) {
	in := load(t, "aio", "aio-services")
	in.helm().Env = append(in.helm().Env, corev1.EnvVar{Name: "HTTP_PROXY", Value: "proxy:3128"})
	got := readEnvironment(&in.shardPod(t).Spec.Containers[0]).values["NO_PROXY"]
	expect(t, ".svc,flux.flux-system.svc.cluster.local.,10.96.0.1", got)
}

func TestAlertsKeepTheirPathAndLeaveLoopback(t *testing.T) {
	for given, want := range map[string]string{
		"http://127.0.0.1:9690/hook": "http://flux-sharder-source.flux-system.svc:9690/hook",
		"http://:9690":               "http://flux-sharder-source.flux-system.svc:9690",
		"https://alerts.example.org": "https://alerts.example.org",
		"":                           "",
	} {
		in := load(t, "aio")
		in.addArgs("--events-addr", given)
		line, _ := helmController.readCommandLine(&in.shardPod(t).Spec.Containers[0])
		expect(t, want, line.get(flagEventsAddr, "unset"))
	}
}

func TestNativeSidecarCanServeAnAddress(t *testing.T) {
	in := load(t, "aio")
	sidecar := in.pod().Containers[2]
	sidecar.RestartPolicy = new(corev1.ContainerRestartPolicyAlways)
	in.pod().InitContainers, in.pod().Containers = []corev1.Container{sidecar}, in.pod().Containers[:2]
	expect(t, 2, len(in.clone(t).Service.Spec.Ports))
	expect(t, nil, in.shardPod(t).Spec.InitContainers)
}

func TestPoliciesThatPassOnlyTheMainPodAreReported(t *testing.T) {
	const (
		mainPod    = "{matchLabels: {app.kubernetes.io/name: flux}}"
		shards     = "{matchLabels: {sharding.fluxcd.io/role: shard}}"
		denyEgress = "{podSelector: {}, policyTypes: [Egress]}"
		mainEgress = "{podSelector: " + mainPod + ", policyTypes: [Egress], egress: [{ports: [{port: 443}]}]}"
		onlyMain   = "{podSelector: {matchLabels: {app: x}}, ingress: [{from: [{podSelector: " + mainPod + "}]}]}"
		sameNS     = "{podSelector: {}, ingress: [{from: [{podSelector: {}}]}], egress: [{}]}"
	)
	for name, tc := range map[string]struct {
		specs []string
		want  int
	}{
		"as Flux installs them":      {[]string{sameNS}, 0},
		"egress for the main pod":    {[]string{denyEgress, mainEgress}, 1},
		"egress for shards too":      {[]string{denyEgress, mainEgress, strings.Replace(mainEgress, mainPod, shards, 1)}, 0},
		"shards escape a limit":      {[]string{mainEgress}, 1},
		"a limit that is none":       {[]string{"{podSelector: " + mainPod + ", ingress: [{}]}"}, 0},
		"admits the main pod":        {[]string{onlyMain}, 1},
		"another one admits shards":  {[]string{onlyMain, sameNS}, 0},
		"closes the pod with charts": {[]string{"{podSelector: {}}"}, 1},
	} {
		t.Run(name, func(t *testing.T) {
			in := load(t, "aio")
			in.pod().HostNetwork = false
			var policies []networkingv1.NetworkPolicy
			for _, spec := range tc.specs {
				policies = append(policies, parse[networkingv1.NetworkPolicy](t, "{metadata: {name: p}, spec: "+spec+"}"))
			}
			got := reasons(CheckPolicies(in.main(t), in.clone(t), Policies{Network: policies}))
			expect(t, strings.Fields(strings.Repeat("NetworkPolicy ", tc.want)), got)
		})
	}
}
