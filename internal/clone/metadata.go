package clone

import (
	"maps"
	"slices"
	"strconv"
	"strings"

	"flux-sharder/internal/events"
	"flux-sharder/internal/object"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
)

const (
	pruneAnnotation  = "kustomize.toolkit.fluxcd.io/prune"
	scrapeAnnotation = "prometheus.io/scrape"
	portAnnotation   = "prometheus.io/port"
	// evictableVolumes lists the local volumes that do not keep the cluster autoscaler from evicting a pod.
	evictableVolumes = "cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes"
)

// ownerDomains, and their subdomains, prefix the labels and annotations by
// which a tool knows its own objects, or keeps its state on them.
var ownerDomains = []string{
	"toolkit.fluxcd.io", "sharding.fluxcd.io", "fluxcd.controlplane.io", "helm.sh", "timoni.sh", "argoproj.io",
	"applyset.kubernetes.io", "config.kubernetes.io", "config.k8s.io", "deployment.kubernetes.io",
	"kapp.k14s.io", "objectset.rio.cattle.io", "operators.coreos.com", object.Manager,
}

var ownerKeys = []string{
	ManagedByLabel, "app.kubernetes.io/instance", // Argo CD tracks by the instance label
	corev1.LastAppliedConfigAnnotation, "kubernetes.io/change-cause", appsv1.DefaultDeploymentUniqueLabelKey,
	"olm.owner", "olm.owner.kind", "olm.owner.namespace", "olm.managed",
}

// identityLabels make a webhook give the pod its cloud credentials.
var identityLabels = []string{"azure.workload.identity/use", "aadpodidbinding"}

// inheritable returns the labels or annotations that claim nothing for a tool.
func inheritable(from map[string]string) map[string]string {
	kept := map[string]string{}
	for key, value := range from {
		domain, _, prefixed := strings.Cut(key, "/")
		owned := prefixed && slices.ContainsFunc(ownerDomains, func(d string) bool { return strings.HasSuffix("."+domain, "."+d) })
		if !owned && !slices.Contains(ownerKeys, key) {
			kept[key] = value
		}
	}
	return kept
}

// PartOfFlux reports whether a Deployment is one of Flux's own controllers, and no shard.
func PartOfFlux(d *appsv1.Deployment) bool {
	return d.Labels[partOfLabel] == "flux" && d.Labels[RoleLabel] != roleShard
}

// shardLabels returns a shard's labels, all but its name, for the main Deployment or its pod.
func shardLabels(from map[string]string, main *appsv1.Deployment) labels.Set {
	set := inheritable(from)
	for _, key := range keysOf(asSelector(main.Spec.Selector)) {
		if !slices.Contains(identityLabels, key) {
			delete(set, key)
		}
	}
	maps.Copy(set, map[string]string{partOfLabel: "flux", RoleLabel: roleShard, ManagedByLabel: object.Manager})
	return set
}

// shardPodLabels returns labels that the main controller's Deployment, its required
// anti-affinity and the install's Services all pass over.
func (m *Main) shardPodLabels(services []corev1.Service, key string) (labels.Set, []events.Event) {
	main := m.Deployment
	set := shardLabels(main.Spec.Template.Labels, main)
	set[nameLabel] = m.program.ShardName(key)
	own := asSelector(main.Spec.Selector)
	evade(set, own)
	for _, s := range services {
		if len(s.Spec.Selector) > 0 {
			evade(set, labels.SelectorFromSet(s.Spec.Selector))
		}
	}
	// Anti-affinity binds both ways: the main controller's keeps matching pods off its node.
	for _, term := range requiredAntiAffinityTerms(main.Spec.Template.Spec.Affinity) {
		if termSelects(&term, main.Namespace, main.Spec.Template.Labels) {
			evade(set, asSelector(term.LabelSelector))
		}
	}
	if own.Matches(set) {
		return nil, []events.Event{m.program.Say.SelectsShards(main, own.String())}
	}
	return set, nil
}

// evade removes the least needed label that stops selector from matching set.
// A selector that asks for our own marks is meant for shards, and is left to match.
func evade(set labels.Set, selector labels.Selector) {
	if !selector.Matches(set) {
		return
	}
	keys := keysOf(selector)
	if slices.Contains(keys, RoleLabel) || slices.Contains(keys, ManagedByLabel) {
		return
	}
	need := func(key string) int { return slices.Index(append([]string{partOfLabel}, identityLabels...), key) }
	slices.SortStableFunc(keys, func(a, b string) int { return need(a) - need(b) })
	for _, key := range keys {
		without := maps.Clone(set)
		delete(without, key)
		if key != nameLabel && !selector.Matches(without) {
			delete(set, key)
			return
		}
	}
}

func shardPodAnnotations(main *appsv1.Deployment, pod *corev1.PodSpec, metricsPort int32) map[string]string {
	annotations := inheritable(main.Spec.Template.Annotations)
	annotations[RoleLabel] = roleShard
	narrowEvictableVolumes(annotations, pod)
	maps.DeleteFunc(annotations, func(key, value string) bool {
		if key == "kubectl.kubernetes.io/default-container" {
			return !hasContainer(pod, value)
		}
		name, perContainer := strings.CutPrefix(key, corev1.DeprecatedAppArmorBetaContainerAnnotationKeyPrefix)
		return perContainer && !hasContainer(pod, name)
	})
	switch {
	case metricsPort == 0:
		delete(annotations, scrapeAnnotation)
		delete(annotations, portAnnotation)
	case annotations[scrapeAnnotation] != "" || annotations[portAnnotation] != "":
		annotations[portAnnotation] = strconv.Itoa(int(metricsPort))
	}
	return annotations
}

// narrowEvictableVolumes leaves in that annotation only the volumes that pod has.
func narrowEvictableVolumes(annotations map[string]string, pod *corev1.PodSpec) {
	var kept []string
	for name := range strings.SplitSeq(annotations[evictableVolumes], ",") {
		if slices.ContainsFunc(pod.Volumes, func(v corev1.Volume) bool { return v.Name == name }) {
			kept = append(kept, name)
		}
	}
	if len(kept) == 0 {
		delete(annotations, evictableVolumes)
		return
	}
	annotations[evictableVolumes] = strings.Join(kept, ",")
}

// asSelector returns a selector that matches nothing for a nil or invalid one.
func asSelector(from *metav1.LabelSelector) labels.Selector {
	selector, err := metav1.LabelSelectorAsSelector(from)
	if err != nil {
		return labels.Nothing()
	}
	return selector
}

// keysOf returns the label keys that selector looks at, sorted.
func keysOf(selector labels.Selector) []string {
	requirements, _ := selector.Requirements()
	keys := make([]string, len(requirements))
	for i, r := range requirements {
		keys[i] = r.Key()
	}
	slices.Sort(keys)
	return slices.Compact(keys)
}
