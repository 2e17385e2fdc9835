package clone

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"flux-sharder/internal/events"
)

var (
	// The selectors in these groups and kinds are for pods of their own, or for other objects than pods.
	otherGroups = regexp.MustCompile(`^(|apps|batch|(apiextensions|rbac\.authorization|kustomize\.config)\.k8s\.io|argoproj\.io)$|(toolkit\.fluxcd|fluxcd\.controlplane)\.io$`)
	otherKinds  = regexp.MustCompile(`^(ServiceMonitor|VMServiceScrape|Cilium(Endpoint|EndpointSlice|Identity|Node))$|Secret|Report$`)
)

// MaySelectPods reports whether an object of some kind, which need not be known, may select Flux's pods by their labels.
func MaySelectPods(kind schema.GroupKind) bool {
	return !otherGroups.MatchString(kind.Group) && !otherKinds.MatchString(kind.Kind)
}

// droppedLabels returns as key=value each label of main that shard lacks or has another value for.
func droppedLabels(main, shard labels.Set) (dropped []string) {
	for _, key := range slices.Sorted(maps.Keys(main)) {
		if !shard.Has(key) || shard[key] != main[key] {
			dropped = append(dropped, key+"="+main[key])
		}
	}
	return dropped
}

// pods are the main controller's and a shard's, as a selector sees them.
type pods struct {
	namespace   string
	main, shard labels.Set
}

// finding is a selector that tells the two pods apart.
type finding struct {
	path string
	// dropped has the main controller's labels by which it does. Without any, it is meant for shards.
	dropped []string
}

// examined is one object and its findings.
type examined struct {
	name     string
	findings []finding
	// shape is the same for objects that differ only in whom they select.
	shape string
}

// checkLabels warns of each object that selects on a label which shards drop, unless it or a copy of it selects shards in the same place.
func checkLabels(m *Main, t *Template, objects []map[string]any) []events.Event {
	both := pods{namespace: m.Deployment.Namespace, main: m.Deployment.Spec.Template.Labels, shard: t.first.Spec.Template.Labels}
	var all []examined
	mended := map[[2]string]bool{}
	for _, object := range objects {
		e := both.examine(&unstructured.Unstructured{Object: object})
		for _, f := range e.findings {
			place := [2]string{e.shape, f.path}
			mended[place] = mended[place] || len(f.dropped) == 0
		}
		all = append(all, e)
	}
	slices.SortStableFunc(all, func(a, b examined) int { return strings.Compare(a.name, b.name) })
	var warnings []events.Event
	for _, e := range all {
		if i := slices.IndexFunc(e.findings, func(f finding) bool { return !mended[[2]string{e.shape, f.path}] }); i >= 0 {
			warnings = append(warnings, m.program.Say.DroppedLabel(e.name, e.findings[i].path, e.findings[i].dropped, RoleLabel+"="+roleShard))
		}
	}
	return slices.Compact(warnings)
}

func (p pods) examine(o *unstructured.Unstructured) examined {
	kind, namespace := o.GroupVersionKind().GroupKind(), cmp.Or(o.GetNamespace(), p.namespace)
	// A policy in Istio's root namespace applies to the whole mesh.
	reaches := namespace == p.namespace || namespace == "istio-system" && strings.HasSuffix(kind.Group, "istio.io")
	body := maps.Clone(o.Object)
	maps.DeleteFunc(body, func(key string, _ any) bool {
		return slices.Contains([]string{"apiVersion", "kind", "metadata", "status"}, key)
	})
	w := walk{pods: p, isPolicy: strings.Contains(kind.Kind, "Policy") || strings.HasSuffix(kind.Group, "gatekeeper.sh")}
	e := examined{name: kind.String() + " " + strings.TrimPrefix(o.GetNamespace()+"/"+o.GetName(), "/"), shape: kind.String()}
	if rest := w.visit("", body, reaches); kind.Kind != "PodMonitor" { // any monitor of the shards will do
		e.shape += fmt.Sprint(" ", namespace, rest)
	}
	e.findings = w.findings
	return e
}
