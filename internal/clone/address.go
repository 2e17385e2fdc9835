package clone

import (
	"net"
	"net/url"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"

	"flux-sharder/internal/object"
)

// endpoint is an address to connect to: a URL, or a bare host and port.
type endpoint struct {
	url  *url.URL
	host string
	port int32
}

// parseEndpoint returns false for an address that is empty, malformed or deferred.
func parseEndpoint(address string) (endpoint, bool) {
	if !strings.Contains(address, "//") {
		address = "//" + address
	}
	u, err := url.Parse(address)
	if err != nil || u.Host == "" {
		return endpoint{}, false
	}
	e := endpoint{url: u, host: strings.ToLower(u.Hostname()), port: portNumber(u.Port())}
	if e.port == 0 {
		e.port = 80
		if u.Scheme == "https" {
			e.port = 443
		}
	}
	return e, true
}

// isLocal reports whether connecting to e stays within the pod.
func (e endpoint) isLocal() bool {
	return e.host == "" || isLoopback(e.host) || net.ParseIP(e.host).IsUnspecified()
}

func isLoopback(host string) bool {
	return strings.TrimSuffix(host, ".") == "localhost" || net.ParseIP(host).IsLoopback()
}

// serviceName returns the Service in namespace that e's host would name.
func (e endpoint) serviceName(namespace string) string {
	name, rest, qualified := strings.Cut(e.host, ".")
	if !qualified || rest == namespace || rest == namespace+".svc" || strings.HasPrefix(rest, namespace+".svc.") {
		return name
	}
	return ""
}

// installServices returns the Services that the install itself has, sorted by name. It leaves out the Service of
// another pool or kind, which comes and goes with those shards and would make these roll each time.
func (p *Program) installServices(all []corev1.Service, namespace string) []corev1.Service {
	services := slices.DeleteFunc(slices.Clone(all), func(s corev1.Service) bool {
		ours := s.Labels[ManagedByLabel] == object.Manager || strings.HasSuffix("-"+s.Name, "-"+p.Service)
		return ours || s.DeletionTimestamp != nil || (s.Namespace != "" && s.Namespace != namespace)
	})
	slices.SortFunc(services, func(a, b corev1.Service) int { return strings.Compare(a.Name, b.Name) })
	return services
}

// portsLeadingTo returns the ports of s that reach target in pod.
func portsLeadingTo(s *corev1.Service, pod *corev1.PodTemplateSpec, target int32) []int32 {
	if s.Spec.Type == corev1.ServiceTypeExternalName || len(s.Spec.Selector) == 0 ||
		!labels.SelectorFromSet(s.Spec.Selector).Matches(labels.Set(pod.Labels)) {
		return nil
	}
	if policy := s.Spec.InternalTrafficPolicy; policy != nil && *policy == corev1.ServiceInternalTrafficPolicyLocal {
		// Such a Service leads to the pod from one node only.
		return nil
	}
	var ports []int32
	for _, p := range s.Spec.Ports {
		// A headless Service is only a name for the pod, and translates no port.
		translated := s.Spec.ClusterIP != corev1.ClusterIPNone || p.Port == target
		if isTCP(p.Protocol) && translated && targetOf(&p, &pod.Spec) == target {
			ports = append(ports, p.Port)
		}
	}
	return ports
}

func targetOf(p *corev1.ServicePort, pod *corev1.PodSpec) int32 {
	if p.TargetPort.Type == intstr.Int || p.TargetPort.StrVal == "" {
		if p.TargetPort.IntVal == 0 {
			return p.Port
		}
		return p.TargetPort.IntVal
	}
	for _, c := range runningContainers(pod) {
		for _, port := range c.Ports {
			if port.Name == p.TargetPort.StrVal && isTCP(port.Protocol) {
				return port.ContainerPort
			}
		}
	}
	return 0
}

// runningContainers returns the containers that live as long as the pod.
func runningContainers(pod *corev1.PodSpec) []corev1.Container {
	sidecars := slices.DeleteFunc(slices.Clone(pod.InitContainers), func(c corev1.Container) bool { return !isSidecar(&c) })
	return slices.Concat(pod.Containers, sidecars)
}

// neighbour is another container in the main controller's pod.
type neighbour struct {
	name     string
	declared []corev1.ContainerPort
	// bound are the addresses that its flags tell it to listen on.
	bound []endpoint
	// advertised is the host in the URLs of its artifacts, served on storagePort.
	advertised  string
	storagePort int32
}

func (p *Program) readNeighbour(c *corev1.Container, namespace string) neighbour {
	// Any program may run in this container, so the flags that can be read are enough.
	line, _ := p.readCommandLine(c)
	get := func(flag string) string { return line.env.inNamespace(line.get(flag, ""), namespace) }
	n := neighbour{name: c.Name, declared: c.Ports, advertised: get(flagStorageAdvAddr)}
	if storage, ok := parseEndpoint(get(flagStorageAddr)); ok {
		n.bound = append(n.bound, storage)
		n.storagePort = storage.port
	}
	// notification-controller listens on its --events-addr. The others post to theirs, a URL.
	if events, ok := parseEndpoint(get(flagEventsAddr)); ok && events.url.Scheme == "" {
		n.bound = append(n.bound, events)
	}
	return n
}

// listens reports whether n serves port, and if so whether only on loopback.
func (n *neighbour) listens(port int32) (serves, loopbackOnly bool) {
	for _, e := range n.bound {
		if e.port == port {
			return true, isLoopback(e.host)
		}
	}
	declares := slices.ContainsFunc(n.declared, func(p corev1.ContainerPort) bool {
		return p.ContainerPort == port && isTCP(p.Protocol)
	})
	return declares, false
}
