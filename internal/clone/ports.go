package clone

import (
	"cmp"
	"net"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// metricsPortName is the port that Flux's monitors scrape.
const metricsPortName = "http-prom"

const defaultMetricsAddr = ":8080"

// privateMetricsAddr is where a shard serves metrics if the main controller serves none. Only the
// shard's preStop hook can reach it. The port is an unusual one, so that no injected sidecar has it.
const privateMetricsAddr = "127.0.0.1:28080"

func (l *commandLine) metricsAddr() string {
	return cmp.Or(l.get(flagMetricsAddr, ""), defaultMetricsAddr)
}

// openPorts makes health and metrics reachable at the pod's own address. It
// returns the metrics port, or 0 if there is none or the spec does not show it.
func openPorts(c *corev1.Container, line *commandLine) int32 {
	health := bindToPod(line, flagHealthAddr, line.get(flagHealthAddr, ":9440"))
	metrics := bindToPod(line, flagMetricsAddr, line.metricsAddr())
	if metrics != 0 {
		nameMetricsPort(c, metrics)
	} else if !isDeferred(line.metricsAddr()) {
		line.set(flagMetricsAddr, privateMetricsAddr)
	}
	for _, probe := range probesOf(c) {
		if probe.HTTPGet != nil {
			probe.HTTPGet.Host = ""
		}
		if probe.TCPSocket != nil {
			probe.TCPSocket.Host = ""
		}
	}
	if c.StartupProbe == nil {
		c.StartupProbe = startupProbe(c.LivenessProbe, health)
	}
	return metrics
}

// bindToPod removes the host from a listening address, as the kubelet and
// Prometheus reach neither a pod's loopback nor, in it, the node's address.
func bindToPod(line *commandLine, flag, address string) int32 {
	host, port, err := net.SplitHostPort(address)
	if err == nil && host != "" {
		line.set(flag, ":"+port)
	}
	return portNumber(port)
}

// portNumber returns 0 for anything that is not a port number.
func portNumber(text string) int32 {
	n, err := strconv.ParseUint(text, 10, 16)
	if err != nil {
		return 0
	}
	return int32(n)
}

func nameMetricsPort(c *corev1.Container, number int32) {
	isMetrics := func(p corev1.ContainerPort) bool { return p.ContainerPort == number && isTCP(p.Protocol) }
	if !slices.ContainsFunc(c.Ports, isMetrics) {
		c.Ports = append(c.Ports, corev1.ContainerPort{ContainerPort: number, Protocol: corev1.ProtocolTCP})
	}
	metrics := slices.IndexFunc(c.Ports, isMetrics)
	for i := range c.Ports {
		port := &c.Ports[i]
		switch {
		case i == metrics && port.Name != metricsPortName:
			renamePort(c, port, metricsPortName)
		case i != metrics && port.Name == metricsPortName:
			renamePort(c, port, "")
		}
	}
}

// renamePort keeps the probes that use the old name working.
func renamePort(c *corev1.Container, port *corev1.ContainerPort, name string) {
	old := intstr.FromString(port.Name)
	for _, probe := range probesOf(c) {
		if probe.HTTPGet != nil && probe.HTTPGet.Port == old {
			probe.HTTPGet.Port = intstr.FromInt32(port.ContainerPort)
		}
		if probe.TCPSocket != nil && probe.TCPSocket.Port == old {
			probe.TCPSocket.Port = intstr.FromInt32(port.ContainerPort)
		}
	}
	port.Name = name
}

func probesOf(c *corev1.Container) []*corev1.Probe {
	probes := []*corev1.Probe{c.LivenessProbe, c.ReadinessProbe, c.StartupProbe}
	return slices.DeleteFunc(probes, func(p *corev1.Probe) bool { return p == nil })
}

// startupProbe allows five minutes for a start. It is nil if there is nothing to probe.
func startupProbe(liveness *corev1.Probe, healthPort int32) *corev1.Probe {
	probe := &corev1.Probe{TimeoutSeconds: 1, PeriodSeconds: 2, SuccessThreshold: 1, FailureThreshold: 150}
	switch {
	case liveness != nil:
		probe.ProbeHandler = *liveness.ProbeHandler.DeepCopy()
		probe.TimeoutSeconds = max(liveness.TimeoutSeconds, 1)
	case healthPort != 0:
		probe.HTTPGet = &corev1.HTTPGetAction{Path: "/healthz", Port: intstr.FromInt32(healthPort)}
	default:
		return nil
	}
	if get := probe.HTTPGet; get != nil {
		get.Path = cmp.Or(get.Path, "/")
		get.Scheme = cmp.Or(get.Scheme, corev1.URISchemeHTTP)
	}
	return probe
}

func isTCP(p corev1.Protocol) bool { return p == "" || p == corev1.ProtocolTCP }
