package clone

import (
	"cmp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

const (
	apiServerHost = "KUBERNETES_SERVICE_HOST"
	// apiServerReference is the kubernetes Service's cluster IP, which the
	// kubelet offers to every container that does not set the variable itself.
	apiServerReference = "$(" + apiServerHost + ")"
)

var (
	apiServerVariables = []string{apiServerHost, "KUBERNETES_SERVICE_PORT", "KUBERNETES_SERVICE_PORT_HTTPS"}
	proxyVariables     = []string{"HTTPS_PROXY", "https_proxy", "HTTP_PROXY", "http_proxy"}
	noProxyVariables   = []string{"NO_PROXY", "no_proxy"}
)

// leaveHostNetwork removes what ties c to the node or the main controller's pod, and keeps Services
// and the direct hosts from being reached through a proxy. An address of the API server that works
// on the pod network is kept, and whether it goes through a proxy stays the main controller's choice.
func leaveHostNetwork(c *corev1.Container, onHost bool, direct []string, apiServerIP string) {
	for i := range c.Ports {
		c.Ports[i].HostPort = 0
		c.Ports[i].HostIP = ""
	}
	if onHost || isLocalHost(readEnvironment(c).values[apiServerHost]) {
		c.Env = slices.DeleteFunc(c.Env, func(v corev1.EnvVar) bool { return slices.Contains(apiServerVariables, v.Name) })
	}
	hosts := append([]string{".svc"}, direct...)
	if variableIndex(c.Env, apiServerHost) < 0 {
		hosts = append(hosts, cmp.Or(apiServerIP, apiServerReference))
	}
	bypassProxy(c, hosts)
}

func isLocalHost(host string) bool {
	address := endpoint{host: strings.ToLower(strings.Trim(host, "[]"))}
	return host != "" && address.isLocal()
}

func bypassProxy(c *corev1.Container, hosts []string) {
	hasProxy := slices.ContainsFunc(c.Env, func(v corev1.EnvVar) bool {
		return slices.Contains(proxyVariables, v.Name) && (v.Value != "" || v.ValueFrom != nil)
	})
	if !hasProxy && len(c.EnvFrom) == 0 {
		return
	}
	if !slices.ContainsFunc(c.Env, func(v corev1.EnvVar) bool { return slices.Contains(noProxyVariables, v.Name) }) {
		added := corev1.EnvVar{Name: "NO_PROXY"}
		if len(c.EnvFrom) > 0 {
			// Either may come from envFrom. An unexpanded reference matches no host.
			added.Value = "$(NO_PROXY),$(no_proxy)"
		}
		c.Env = append(c.Env, added)
	}
	// Go reads no_proxy when NO_PROXY is empty, so filling that in would hide it.
	i := variableIndex(c.Env, "NO_PROXY")
	isEmpty := i >= 0 && c.Env[i] == corev1.EnvVar{Name: "NO_PROXY"}
	if isEmpty && variableIndex(c.Env, "no_proxy") >= 0 {
		c.Env = slices.Delete(c.Env, i, i+1)
	}
	for _, name := range noProxyVariables {
		c.Env = extendNoProxy(c.Env, name, hosts)
	}
}

func extendNoProxy(vars []corev1.EnvVar, name string, hosts []string) []corev1.EnvVar {
	i := variableIndex(vars, name)
	if i < 0 {
		return vars
	}
	if vars[i].ValueFrom != nil {
		// Only the kubelet knows the value, so it joins the two.
		vars[i].Name = "INHERITED_" + name
		vars = slices.Insert(vars, i+1, corev1.EnvVar{Name: name, Value: "$(" + vars[i].Name + ")"})
		i++
	}
	for _, host := range hosts {
		if !bypasses(vars[i].Value, host) {
			vars[i].Value = strings.TrimPrefix(vars[i].Value+","+host, ",")
		}
	}
	return vars
}

// bypasses reports whether a NO_PROXY list plainly covers host.
func bypasses(list, host string) bool {
	return slices.ContainsFunc(strings.Split(list, ","), func(entry string) bool {
		entry = strings.TrimSpace(entry)
		return entry == "*" || entry == host || (strings.HasPrefix(entry, ".") && strings.HasSuffix(host, entry))
	})
}
