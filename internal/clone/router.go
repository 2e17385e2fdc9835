package clone

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"flux-sharder/internal/events"
	"flux-sharder/internal/object"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"
)

const purposeAlerts = "alerts"

// artifactStore is a variable that replaces the host in artifacts' URLs.
type artifactStore struct {
	// purpose and portName may have the words of a kind in them.
	variable, purpose, portName string
	// watcher says that it applies to the URLs that contain "//source-watcher".
	// The other one applies to all the rest, whichever controller made them.
	watcher bool
}

var artifactStores = []artifactStore{
	{variable: "SOURCE_CONTROLLER_LOCALHOST", purpose: "{artifact}s", portName: "{artifact}s"},
	{variable: "SOURCE_WATCHER_LOCALHOST", purpose: "source-watcher artifacts", portName: "source-watcher", watcher: true},
}

// router replaces the addresses that work only inside the main controller's pod.
type router struct {
	say events.Words
	// ours names our own Service.
	ours       string
	main       *appsv1.Deployment
	services   []corev1.Service
	neighbours []neighbour

	addresses []Address
	problems  []events.Event
	// ports are those that our own Service needs.
	ports []corev1.ServicePort
	// directHosts stand in for loopback, which no proxy was ever asked for.
	directHosts []string
	rerouted    bool
}

func newRouter(m *Main, services []corev1.Service, ours string) *router {
	r := &router{say: m.program.Say, ours: ours, main: m.Deployment, services: services}
	for _, c := range runningContainers(&m.Deployment.Spec.Template.Spec) {
		if c.Name != m.Container {
			r.neighbours = append(r.neighbours, m.program.readNeighbour(&c, m.Deployment.Namespace))
		}
	}
	return r
}

// routeArtifacts returns env's variables with no loopback artifact host left.
func (r *router) routeArtifacts(env environment) []corev1.EnvVar {
	vars := slices.Clone(env.vars)
	for _, store := range artifactStores {
		store.purpose = r.say.Sprintf(store.purpose)
		store.portName = r.say.Sprintf(store.portName)
		value := env.inNamespace(env.values[store.variable], r.main.Namespace)
		target, ok := parseEndpoint(value)
		if !ok || !target.isLocal() {
			r.inherit(store.purpose, value)
			continue
		}
		i := variableIndex(vars, store.variable)
		if r.canStrip(store, target.port) {
			vars = slices.Delete(vars, i, i+1)
		} else if r.checkReachable(store.variable, value, target.port) {
			vars[i] = corev1.EnvVar{Name: store.variable, Value: r.ownAddress(store.portName, target.port)}
			r.reroute(Address{Purpose: store.purpose, Address: vars[i].Value, Service: r.ours, Created: true})
		}
	}
	return vars
}

// canStrip reports whether every URL that store applies to works as it is
// advertised, and if so records those addresses.
func (r *router) canStrip(store artifactStore, port int32) bool {
	var advertised []endpoint
	for _, n := range r.neighbours {
		if n.advertised == "" || strings.Contains("//"+n.advertised, "//source-watcher") != store.watcher {
			continue
		}
		e, ok := parseEndpoint(n.advertised)
		if !ok || (!r.leadsTo(e, port) && !r.leadsTo(e, n.storagePort)) {
			return false
		}
		advertised = append(advertised, e)
	}
	if len(advertised) == 0 {
		// flux-aio sets the watcher's variable even when no URL can contain its name.
		return store.watcher
	}
	for _, e := range advertised {
		r.reroute(Address{Purpose: store.purpose, Address: e.url.Host, Service: e.serviceName(r.main.Namespace)})
		r.directHosts = append(r.directHosts, e.host)
	}
	return true
}

// leadsTo reports whether e names a Service that reaches port in the main controller's pod.
func (r *router) leadsTo(e endpoint, port int32) bool {
	s := r.named(e)
	_, loopbackOnly := r.listener(port)
	return s != nil && port != 0 && !loopbackOnly && slices.Contains(portsLeadingTo(s, &r.main.Spec.Template, port), e.port)
}

func (r *router) named(e endpoint) *corev1.Service {
	name := e.serviceName(r.main.Namespace)
	if i := slices.IndexFunc(r.services, func(s corev1.Service) bool { return s.Name == name }); i >= 0 {
		return &r.services[i]
	}
	return nil
}

// routeEvents points a loopback --events-addr at a Service.
func (r *router) routeEvents(line *commandLine) {
	value := line.env.inNamespace(line.get(flagEventsAddr, ""), r.main.Namespace)
	target, ok := parseEndpoint(value)
	if !ok || !target.isLocal() {
		r.inherit(purposeAlerts, value)
		return
	}
	if !r.checkReachable("--"+flagEventsAddr, value, target.port) {
		return
	}
	service, host := r.existingAddress(target.port)
	if service == "" {
		service = r.ours
		host = r.ownAddress(purposeAlerts, target.port)
	}
	target.url.Host = host
	address := strings.TrimPrefix(target.url.String(), "//")
	line.set(flagEventsAddr, address)
	r.reroute(Address{Purpose: purposeAlerts, Address: address, Service: service, Created: service == r.ours})
}

// checkProxies refuses a proxy on loopback. Putting it behind a Service would
// open it to the whole cluster.
func (r *router) checkProxies(env environment) {
	for _, name := range proxyVariables {
		if e, ok := parseEndpoint(env.values[name]); ok && e.isLocal() {
			r.problems = append(r.problems, r.say.UnreachableAddress(r.main,
				fmt.Sprintf("%s in %s names a proxy on %s, where a shard has none", name, events.Name(r.main), e.url.Host),
				"give the proxy an address that other pods can reach"))
		}
	}
}

// checkReachable reports whether a Service could lead to port, and records an error if not.
func (r *router) checkReachable(setting, value string, port int32) bool {
	name, loopbackOnly := r.listener(port)
	var why, fix string
	switch {
	case name == "":
		why = fmt.Sprintf("no other container there serves port %d", port)
		fix = fmt.Sprintf("declare containerPort %d on the container that serves it, "+
			"or give %s an address that other pods can reach", port, setting)
	case loopbackOnly:
		why = fmt.Sprintf("container %s listens on loopback only", name)
		fix = fmt.Sprintf("make container %s listen on :%d", name, port)
	default:
		return true
	}
	why = fmt.Sprintf("shards cannot reach %s=%s of %s: %s", setting, value, events.Name(r.main), why)
	r.problems = append(r.problems, r.say.UnreachableAddress(r.main, why, fix))
	return false
}

func (r *router) listener(port int32) (name string, loopbackOnly bool) {
	for i := range r.neighbours {
		if serves, loopbackOnly := r.neighbours[i].listens(port); serves {
			return r.neighbours[i].name, loopbackOnly
		}
	}
	return "", false
}

// inherit records an address that shards use just as the main controller does.
func (r *router) inherit(purpose, value string) {
	if value == "" {
		return
	}
	a := Address{Purpose: purpose, Address: display(value)}
	if e, ok := parseEndpoint(value); ok && r.named(e) != nil {
		a.Service = r.named(e).Name
	}
	r.addresses = append(r.addresses, a)
}

func (r *router) reroute(a Address) {
	r.rerouted = true
	if !slices.Contains(r.addresses, a) {
		r.addresses = append(r.addresses, a)
	}
}

func (r *router) existingAddress(target int32) (service, host string) {
	for i := range r.services {
		s := &r.services[i]
		if ports := portsLeadingTo(s, &r.main.Spec.Template, target); len(ports) > 0 {
			return s.Name, r.host(s.Name, ports[0])
		}
	}
	return "", ""
}

// ownAddress adds port to our Service and returns its address there.
func (r *router) ownAddress(name string, port int32) string {
	if !slices.ContainsFunc(r.ports, func(p corev1.ServicePort) bool { return p.Port == port }) {
		r.ports = append(r.ports, corev1.ServicePort{
			Name:       name,
			Protocol:   corev1.ProtocolTCP,
			Port:       port,
			TargetPort: intstr.FromInt32(port),
		})
	}
	return r.host(r.ours, port)
}

func (r *router) host(service string, port int32) string {
	return fmt.Sprintf("%s.%s.svc:%d", service, r.main.Namespace, port)
}

// service returns our Service, or nil if no address needs it.
func (r *router) service(shardPod labels.Set) *corev1.Service {
	if len(r.ports) == 0 {
		return nil
	}
	spec := &r.main.Spec
	// The Deployment's selector is immutable, so its labels last through an upgrade.
	keys := keysOf(asSelector(spec.Selector))
	selector := maps.Clone(spec.Template.Labels)
	maps.DeleteFunc(selector, func(key, _ string) bool { return !slices.Contains(keys, key) })
	if labels.SelectorFromSet(selector).Matches(shardPod) {
		selector = maps.Clone(spec.Template.Labels)
	}
	singlePod := spec.Strategy.Type == appsv1.RecreateDeploymentStrategyType && (spec.Replicas == nil || *spec.Replicas <= 1)
	return &corev1.Service{
		TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Service"},
		ObjectMeta: metav1.ObjectMeta{
			Name:        r.ours,
			Namespace:   r.main.Namespace,
			Labels:      map[string]string{nameLabel: r.ours, partOfLabel: "flux", ManagedByLabel: object.Manager},
			Annotations: map[string]string{pruneAnnotation: "disabled"},
		},
		Spec: corev1.ServiceSpec{
			Type:            corev1.ServiceTypeClusterIP,
			SessionAffinity: corev1.ServiceAffinityNone,
			Selector:        selector,
			Ports:           r.ports,
			// One crashing container makes the whole pod unready, and must not cut
			// every shard off. With several pods, readiness marks the one that serves.
			PublishNotReadyAddresses: singlePod,
		},
	}
}
