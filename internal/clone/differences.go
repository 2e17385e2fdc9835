package clone

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"net"
	"reflect"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/selection"
	"k8s.io/utils/ptr"

	"flux-sharder/internal/events"
)

// comparison finds what a shard's pod lacks of the main controller's. It looks at the two
// results, and not at how cloning went, so that no change to cloning can drop a field unreported.
type comparison struct {
	*Main
	main, shard *corev1.PodTemplateSpec
	own, copied *corev1.Container
	// bundled means that the pod runs several of Flux's controllers, as flux-aio does. It has the
	// host's network and tolerates unready nodes in order to install the pod network, which no shard has to.
	bundled bool
	found   []events.Event
}

// Differences returns a warning for each thing that the main controller may rely on and a shard lacks. A nil Template has none.
func (t *Template) Differences() []events.Event {
	if t == nil {
		return nil
	}
	// What a pool's patch changes, or puts back, was not lost in cloning.
	final := t.compare(&t.first.Spec.Template)
	cloned := t.compare(t.unpatched)
	final.found = slices.DeleteFunc(final.found, func(e events.Event) bool {
		return !slices.ContainsFunc(cloned.found, func(other events.Event) bool { return other.Text == e.Text })
	})
	final.preStop()
	return final.found
}

func (t *Template) compare(shard *corev1.PodTemplateSpec) *comparison {
	c := &comparison{Main: t.main, main: &t.main.Deployment.Spec.Template, shard: shard}
	c.own, _ = c.container()
	c.copied = &c.shard.Spec.Containers[0]
	c.bundled = slices.ContainsFunc(c.main.Spec.Containers, func(other corev1.Container) bool {
		return other.Name != c.own.Name && isFluxController(&other)
	})
	c.compareFields(c.main.Spec, c.shard.Spec, map[string]func(){
		"containers":                c.containers,
		"initContainers":            nil,
		"volumes":                   c.volumes,
		"hostNetwork":               c.hostNetwork,
		"dnsPolicy":                 c.dnsPolicy,
		"tolerations":               c.tolerations,
		"affinity":                  c.affinity,
		"topologySpreadConstraints": c.spread,
		// A shard has at least as long as the main controller, unless its pool chooses otherwise.
		"terminationGracePeriodSeconds": nil,
	})
	c.compareFields(*c.own, *c.copied, map[string]func(){
		"command":   nil,
		"args":      c.flags,
		"env":       c.variables,
		"ports":     c.hostPorts,
		"lifecycle": c.lifecycle,
		// These follow the flags, the ports and the Options.
		"livenessProbe": nil, "readinessProbe": nil, "startupProbe": nil, "resources": nil,
	})
	c.ownMetadata()
	c.loopback()
	return c
}

// cause is why shards lack something, and what to do if they need it.
type cause struct{ why, fix string }

var (
	ownHostName = cause{
		why: "a Lease names its holder by host name, which must be the pod's name",
		fix: "address the main controller through a Service",
	}
	causes = map[string]cause{
		"nodeName": {
			why: "a shard has to leave a dead node",
			fix: "to keep shards on certain nodes, give the main controller a nodeSelector or a node affinity",
		},
		"dnsConfig": {
			why: "it was written for the host's network, and shards use the cluster's DNS",
			fix: "have the cluster's DNS resolve those names, or add hostAliases",
		},
		"readinessGates": {
			why: "nothing is known to fulfil the gates for a shard, which would never be Ready",
			fix: "if a gate must hold shards back too, use a readiness probe",
		},
		"resources": {
			why: "they were sized for the main controller's pod",
			fix: "set the --shard-cpu-* and --shard-memory-* flags, or resources on the container",
		},
		"hostname":          ownHostName,
		"subdomain":         ownHostName,
		"hostnameOverride":  ownHostName,
		"setHostnameAsFQDN": ownHostName,
	}
	droppedContainerResources = cause{
		why: "it shows the resources of a container that they do not run",
		fix: "refer to {program}'s own container",
	}
	unknownCause = cause{
		why: "cloning changes it",
		fix: "compare the output of flux-sharder render with the main controller",
	}
)

func (c *comparison) drop(what string, because cause) {
	say := c.program.Say
	c.found = append(c.found, say.DroppedSetting(c.Deployment, what, say.Sprintf(because.why), say.Sprintf(because.fix)))
}

// compareFields reports each field that differs between two structs. A field that is in checks has that
// check run instead, or none if it is nil.
func (c *comparison) compareFields(main, shard any, checks map[string]func()) {
	mainFields := reflect.ValueOf(main)
	shardFields := reflect.ValueOf(shard)
	for i := range mainFields.NumField() {
		name, _, _ := strings.Cut(mainFields.Type().Field(i).Tag.Get("json"), ",")
		if check, hasCheck := checks[name]; hasCheck {
			if check != nil {
				check()
			}
			continue
		}
		value := mainFields.Field(i).Interface()
		if !equality.Semantic.DeepEqual(value, shardFields.Field(i).Interface()) {
			c.drop(name+" "+compact(value), cmp.Or(causes[name], unknownCause))
		}
	}
}

func compact(value any) string {
	text, _ := json.Marshal(value) // API types always encode.
	return string(text)
}

// missing returns the items of main that shard lacks.
func missing[T any](main, shard []T) []T {
	return slices.DeleteFunc(slices.Clone(main), func(a T) bool {
		return slices.ContainsFunc(shard, func(b T) bool { return equality.Semantic.DeepEqual(a, b) })
	})
}

func (c *comparison) containers() {
	for _, other := range containersOf(&c.main.Spec) {
		if hasContainer(&c.shard.Spec, other.Name) || isFluxController(other) {
			continue
		}
		use := "{program} may depend on"
		switch {
		case writesFor(other, c.own):
			use = "can write to a volume that {program} mounts"
		case variableIndex(c.own.Env, "KUBECONFIG") >= 0:
			use = "KUBECONFIG may lead to"
		}
		c.found = append(c.found, c.program.Say.DroppedContainer(c.Deployment, other.Name, c.program.Say.Sprintf(use)))
	}
}

// volumes reports the volumes that a shard lacks, except those that were dropped together with their container.
func (c *comparison) volumes() {
	for _, v := range missing(c.main.Spec.Volumes, c.shard.Spec.Volumes) {
		switch {
		case uses(c.own, v.Name):
			c.drop("volume "+v.Name+" as it is", droppedContainerResources)
		case !slices.ContainsFunc(containersOf(&c.main.Spec), func(o *corev1.Container) bool { return uses(o, v.Name) }):
			c.drop("volume "+v.Name, cause{
				why: "no container mounts it",
				fix: "if an injected container needs it, mount it in {program}'s container too",
			})
		}
	}
}

func (c *comparison) hostNetwork() {
	if c.main.Spec.HostNetwork && !c.bundled {
		c.drop("hostNetwork", cause{
			why: "several must fit on one node",
			fix: "see that pods can reach and resolve all that {program} uses, " +
				"and keep the {object}s that install the pod network on the main controller",
		})
	}
}

func (c *comparison) dnsPolicy() {
	if was := c.main.Spec.DNSPolicy; was != c.shard.Spec.DNSPolicy && (was == corev1.DNSDefault || was == corev1.DNSNone) {
		c.drop("dnsPolicy "+string(was), cause{
			why: "they have to resolve Services",
			fix: causes["dnsConfig"].fix,
		})
	}
}

func (c *comparison) tolerations() {
	var keys []string
	for _, t := range missing(c.main.Spec.Tolerations, c.shard.Spec.Tolerations) {
		// Main.Warnings reports a toleration of every taint.
		if !toleratesAll(t) && !c.bundled {
			keys = append(keys, t.Key)
		}
	}
	if len(keys) > 0 {
		c.drop("tolerations for "+strings.Join(keys, ", "), cause{
			why: "a shard has to leave a node that is dead or has no pod network",
			fix: "give them tolerationSeconds to have shards keep them",
		})
	}
}

func (c *comparison) affinity() {
	main := c.main.Spec.Affinity
	shard := c.shard.Spec.Affinity
	const fix = "use a node affinity, or a selector that matches neither the main controller nor its shards"
	for _, term := range missing(affinityTerms(main), affinityTerms(shard)) {
		c.drop("podAffinity to "+compact(term.LabelSelector), cause{
			why: "they would follow the main controller to one node",
			fix: fix,
		})
	}
	for _, term := range missing(requiredAntiAffinityTerms(main), requiredAntiAffinityTerms(shard)) {
		if !c.namesOnlyMain(term.LabelSelector) {
			c.drop("podAntiAffinity to "+compact(term.LabelSelector), cause{
				why: "it matches the main controller or the shards, which could stay Pending",
				fix: fix,
			})
		}
	}
}

// affinityTerms returns the terms of a pod affinity, both required and preferred.
func affinityTerms(a *corev1.Affinity) []corev1.PodAffinityTerm {
	if a == nil || a.PodAffinity == nil {
		return nil
	}
	terms := slices.Clone(a.PodAffinity.RequiredDuringSchedulingIgnoredDuringExecution)
	for _, weighted := range a.PodAffinity.PreferredDuringSchedulingIgnoredDuringExecution {
		terms = append(terms, weighted.PodAffinityTerm)
	}
	return terms
}

func requiredAntiAffinityTerms(a *corev1.Affinity) []corev1.PodAffinityTerm {
	if a == nil || a.PodAntiAffinity == nil {
		return nil
	}
	return a.PodAntiAffinity.RequiredDuringSchedulingIgnoredDuringExecution
}

func (c *comparison) spread() {
	for _, s := range missing(c.main.Spec.TopologySpreadConstraints, c.shard.Spec.TopologySpreadConstraints) {
		if s.WhenUnsatisfiable == corev1.DoNotSchedule || !c.namesOnlyMain(s.LabelSelector) {
			c.drop("topologySpreadConstraints on "+s.TopologyKey+" as they are", cause{
				why: "shards only prefer to spread among themselves, since a dead node would count as a place to go",
				fix: "to keep shards off certain nodes, use a node affinity",
			})
		}
	}
}

// namesOnlyMain reports whether a selector is about the main controller's own replicas.
func (c *comparison) namesOnlyMain(selector *metav1.LabelSelector) bool {
	own := append(keysOf(asSelector(c.Deployment.Spec.Selector)), nameLabel, "app.kubernetes.io/component")
	requirements, _ := asSelector(selector).Requirements()
	for _, r := range requirements {
		values := r.ValuesUnsorted()
		asksForMainsValue := r.Operator() != selection.NotIn && len(values) == 1 && values[0] == c.main.Labels[r.Key()]
		if slices.Contains(own, r.Key()) && asksForMainsValue {
			return true
		}
	}
	return false
}

// rewrittenFlags make a controller a shard, or are reported by Template.Addresses and Main.Warnings.
var rewrittenFlags = []string{flagSelector, flagConcurrent, flagLeaderElection, flagEventsAddr, flagFeatureGates}

// flags reports the flags that have another value in a shard, except rewrittenFlags.
func (c *comparison) flags() {
	_, mainLine := c.container()
	shardLine, _ := c.program.readCommandLine(c.copied) // Clone wrote it.
	for _, name := range slices.Sorted(maps.Keys(mainLine.flags)) {
		value := mainLine.get(name, "")
		if slices.Contains(rewrittenFlags, name) || value == shardLine.get(name, "") {
			continue
		}
		host, _, _ := net.SplitHostPort(value)
		switch {
		case name != flagMetricsAddr && name != flagHealthAddr:
			c.drop("--"+name, unknownCause)
		case isLoopback(host):
			c.drop("--"+name+"="+display(value), cause{
				why: "they listen on the pod's address, where they are probed and asked",
				fix: "if that port must stay closed to others, use a NetworkPolicy",
			})
		}
	}
}

func (c *comparison) variables() {
	mainEnv := readEnvironment(c.own)
	shardEnv := readEnvironment(c.copied)
	var api []string
	for _, v := range missing(mainEnv.vars, shardEnv.vars) {
		isArtifactStore := slices.ContainsFunc(artifactStores, func(s artifactStore) bool { return s.variable == v.Name })
		switch {
		case slices.Contains(apiServerVariables, v.Name):
			api = append(api, v.Name+"="+display(mainEnv.values[v.Name]))
		case slices.Contains(noProxyVariables, v.Name), isArtifactStore:
			// Cloning rewrites these variables so that they work in a shard.
		case v.ValueFrom != nil && v.ValueFrom.ResourceFieldRef != nil:
			c.drop("variable "+v.Name+" as it is", droppedContainerResources)
		default:
			c.drop("variable "+v.Name, unknownCause)
		}
	}
	expected := c.bundled && isLocalHost(mainEnv.values[apiServerHost])
	if len(api) > 0 && !expected {
		c.drop(strings.Join(api, ", "), cause{
			why: "an address on loopback or for the host's network may not work in another pod, so they use the kubernetes Service",
			fix: "if pods cannot use that Service, give the main controller a routable address and take it off the host's network",
		})
	}
}

// lifecycle compares all but the preStop hook, which a shard runs as a part of its own.
func (c *comparison) lifecycle() {
	if c.own.Lifecycle != nil {
		c.compareFields(*c.own.Lifecycle, ptr.Deref(c.copied.Lifecycle, corev1.Lifecycle{}), map[string]func(){"preStop": nil})
	}
}

func (c *comparison) hostPorts() {
	for _, p := range c.own.Ports {
		if p.HostPort != 0 && !c.main.Spec.HostNetwork {
			c.drop(fmt.Sprintf("hostPort %d", p.HostPort), cause{
				why: "several must fit on one node",
				fix: "reach shards at their pods' addresses",
			})
		}
	}
}

var metadataPath = regexp.MustCompile(`^metadata\.(labels|annotations)\['(.*)'\]$`)

// ownMetadata reports the labels and annotations that a shard reads through the downward API and does not have.
// Others matter only to those who select on them: see CheckPolicies.
func (c *comparison) ownMetadata() {
	for _, path := range fieldPaths(&c.shard.Spec) {
		match := metadataPath.FindStringSubmatch(path)
		if match == nil {
			continue
		}
		key := match[2]
		differs := c.main.Labels[key] != c.shard.Labels[key]
		if match[1] == "annotations" {
			differs = c.main.Annotations[key] != c.shard.Annotations[key]
		}
		if differs {
			c.drop(path+", which the pod reads", cause{
				why: "it marks the main controller's pod or its owner",
				fix: "write the value into the container's env, or use another key",
			})
		}
	}
}

var loopbackAddress = regexp.MustCompile(`(?i)(^|[/@=,\s])(localhost|127(\.\d+){3}|\[::1\])($|[:/,\s])`)

// loopback reports the loopback addresses that a shard inherits, and that led to the node or to a dropped container.
func (c *comparison) loopback() {
	if !c.main.Spec.HostNetwork && len(runningContainers(&c.main.Spec)) == 1 {
		return
	}
	pod := &c.shard.Spec
	line, _ := c.program.readCommandLine(c.copied) // Clone wrote it.
	settings := maps.Clone(line.env.values)
	for name, words := range line.flags {
		settings["--"+name] = strings.Join(words, " ")
	}
	for _, alias := range pod.HostAliases {
		settings["hostAliases "+strings.Join(alias.Hostnames, " ")] = strings.Replace(alias.IP, "::1", "[::1]", 1)
	}
	if pod.DNSConfig != nil {
		settings["dnsConfig"] = strings.Join(pod.DNSConfig.Nameservers, " ")
	}
	maps.DeleteFunc(settings, func(name, value string) bool {
		return slices.Contains(noProxyVariables, name) || !loopbackAddress.MatchString(value)
	})
	if len(settings) > 0 {
		c.found = append(c.found, c.program.Say.LoopbackSetting(c.Deployment, slices.Sorted(maps.Keys(settings))))
	}
}
