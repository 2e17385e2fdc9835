package clone

import (
	"maps"
	"regexp"
	"slices"

	"flux-sharder/internal/events"

	corev1 "k8s.io/api/core/v1"
)

// isolatePod returns a copy of main on the pod network, with own as its
// only container and nothing that own does not need.
func isolatePod(main *corev1.PodSpec, own *corev1.Container, opts Options, needsServices bool) *corev1.PodSpec {
	pod := main.DeepCopy()
	pod.InitContainers = keptInitContainers(pod, own)
	pod.Containers = []corev1.Container{*own}
	pod.Volumes = slices.DeleteFunc(pod.Volumes, func(v corev1.Volume) bool {
		return !slices.ContainsFunc(containersOf(pod), func(c *corev1.Container) bool { return uses(c, v.Name) })
	})
	for _, ref := range resourceRefs(pod) {
		if ref.ContainerName != "" && !hasContainer(pod, ref.ContainerName) {
			ref.ContainerName = own.Name
		}
	}
	if len(main.Containers) > 1 || len(opts.Resources.Requests)+len(opts.Resources.Limits) > 0 {
		// The pod's resources were sized for other containers.
		pod.Resources = nil
	}
	joinPodNetwork(pod, needsServices)
	// A Lease names its holder by host name, which must be the pod's name.
	pod.Hostname = ""
	pod.Subdomain = ""
	pod.HostnameOverride = nil
	pod.SetHostnameAsFQDN = nil
	// Load balancers fulfil these gates, and none leads to a shard.
	pod.ReadinessGates = nil
	return pod
}

// joinPodNetwork gives pod the cluster's DNS, unless it has chosen another on the pod network that can serve a shard too.
func joinPodNetwork(pod *corev1.PodSpec, needsServices bool) {
	if pod.HostNetwork && pod.DNSPolicy == corev1.DNSNone {
		pod.DNSConfig = nil
	}
	ownDNS := pod.DNSPolicy == corev1.DNSNone || pod.DNSPolicy == corev1.DNSDefault && !needsServices
	if pod.HostNetwork || !ownDNS {
		pod.DNSPolicy = corev1.DNSClusterFirst
	}
	pod.HostNetwork = false
}

// keptInitContainers returns the init containers that prepare files for own, or for a later one that is kept,
// and then exit, unless they would bring a volume claim with them.
func keptInitContainers(pod *corev1.PodSpec, own *corev1.Container) []corev1.Container {
	var kept []corev1.Container
	for _, c := range slices.Backward(pod.InitContainers) {
		preparesLater := slices.ContainsFunc(kept, func(later corev1.Container) bool { return writesFor(&c, &later) })
		prepares := preparesLater || writesFor(&c, own)
		bringsClaim := slices.ContainsFunc(pod.Volumes, func(v corev1.Volume) bool {
			return v.PersistentVolumeClaim != nil && uses(&c, v.Name) && !uses(own, v.Name)
		})
		if !isSidecar(&c) && !bringsClaim && prepares {
			c.Env = readEnvironment(&c).vars
			kept = slices.Insert(kept, 0, c)
		}
	}
	return kept
}

func isSidecar(c *corev1.Container) bool {
	return c.RestartPolicy != nil && *c.RestartPolicy == corev1.ContainerRestartPolicyAlways
}

// isFluxController reports whether c looks like one of Flux's own, which share
// a scratch directory with the controller but write nothing for it.
func isFluxController(c *corev1.Container) bool {
	image, _ := splitImage(c.Image)
	return fluxController.MatchString(c.Name) || fluxController.MatchString(image)
}

var fluxController = regexp.MustCompile(
	`(source|kustomize|helm|notification|image-reflector|image-automation)-controller|source-watcher`)

// writesFor reports whether c can write to a volume that own mounts.
func writesFor(c, own *corev1.Container) bool {
	return slices.ContainsFunc(c.VolumeMounts, func(m corev1.VolumeMount) bool { return !m.ReadOnly && uses(own, m.Name) })
}

func uses(c *corev1.Container, volume string) bool {
	return slices.ContainsFunc(c.VolumeMounts, func(m corev1.VolumeMount) bool { return m.Name == volume }) ||
		slices.ContainsFunc(c.VolumeDevices, func(d corev1.VolumeDevice) bool { return d.Name == volume }) ||
		slices.ContainsFunc(c.Env, func(v corev1.EnvVar) bool {
			return v.ValueFrom != nil && v.ValueFrom.FileKeyRef != nil && v.ValueFrom.FileKeyRef.VolumeName == volume
		})
}

func containersOf(pod *corev1.PodSpec) []*corev1.Container {
	var all []*corev1.Container
	for i := range pod.InitContainers {
		all = append(all, &pod.InitContainers[i])
	}
	for i := range pod.Containers {
		all = append(all, &pod.Containers[i])
	}
	return all
}

func hasContainer(pod *corev1.PodSpec, name string) bool {
	return slices.ContainsFunc(containersOf(pod), func(c *corev1.Container) bool { return c.Name == name })
}

// resourceRefs returns every reference in pod to a container's resources.
func resourceRefs(pod *corev1.PodSpec) []*corev1.ResourceFieldSelector {
	var refs []*corev1.ResourceFieldSelector
	for _, c := range containersOf(pod) {
		for _, v := range c.Env {
			if v.ValueFrom != nil {
				refs = append(refs, v.ValueFrom.ResourceFieldRef)
			}
		}
	}
	for _, v := range pod.Volumes {
		for _, file := range downwardFiles(&v) {
			refs = append(refs, file.ResourceFieldRef)
		}
	}
	return slices.DeleteFunc(refs, func(r *corev1.ResourceFieldSelector) bool { return r == nil })
}

// fieldPaths returns the fields of its own that pod reads, sorted.
func fieldPaths(pod *corev1.PodSpec) []string {
	var paths []string
	for _, c := range containersOf(pod) {
		for _, v := range c.Env {
			if v.ValueFrom != nil && v.ValueFrom.FieldRef != nil {
				paths = append(paths, v.ValueFrom.FieldRef.FieldPath)
			}
		}
	}
	for _, v := range pod.Volumes {
		for _, file := range downwardFiles(&v) {
			if file.FieldRef != nil {
				paths = append(paths, file.FieldRef.FieldPath)
			}
		}
	}
	slices.Sort(paths)
	return slices.Compact(paths)
}

func downwardFiles(v *corev1.Volume) []corev1.DownwardAPIVolumeFile {
	if v.DownwardAPI != nil {
		return v.DownwardAPI.Items
	}
	var files []corev1.DownwardAPIVolumeFile
	if v.Projected != nil {
		for _, s := range v.Projected.Sources {
			if s.DownwardAPI != nil {
				files = append(files, s.DownwardAPI.Items...)
			}
		}
	}
	return files
}

func (m *Main) overrideResources(r *corev1.ResourceRequirements, opts Options) []events.Event {
	overrides := opts.Resources
	r.Requests = overlay(r.Requests, overrides.Requests)
	r.Limits = overlay(r.Limits, overrides.Limits)
	var problems []events.Event
	for _, name := range slices.Sorted(maps.Keys(r.Requests)) {
		request := r.Requests[name]
		if limit, limited := r.Limits[name]; limited && request.Cmp(limit) > 0 {
			problems = append(problems, m.program.Say.RequestAboveLimit(m.Deployment, opts.Pool.Name(), string(name),
				request.String()+origin(overrides.Requests, name), limit.String()+origin(overrides.Limits, name)))
		}
	}
	return problems
}

func overlay(base, overrides corev1.ResourceList) corev1.ResourceList {
	if base == nil {
		return overrides.DeepCopy()
	}
	maps.Copy(base, overrides.DeepCopy())
	return base
}

func origin(overrides corev1.ResourceList, name corev1.ResourceName) string {
	if _, given := overrides[name]; given {
		return ", as given"
	}
	return ", inherited from the main controller"
}
