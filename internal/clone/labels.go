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
	otherGroups = regexp.MustCompile(`^(|apps|batch|(apiextensions|rbac\.authorization|kustomize\.config)\.k8s\.io|argoproj\.io)$`)
	fluxGroups  = regexp.MustCompile(`(toolkit\.fluxcd|fluxcd\.controlplane)\.io$`)
	otherKinds  = regexp.MustCompile(`^(ServiceMonitor|VMServiceScrape|Cilium(Endpoint|EndpointSlice|Identity|Node))$` +
		`|Secret|Report$`)
)

// MaySelectPods reports whether an object of some kind, which need not be known, may select Flux's pods by their labels.
func MaySelectPods(kind schema.GroupKind) bool {
	return !otherGroups.MatchString(kind.Group) && !fluxGroups.MatchString(kind.Group) && !otherKinds.MatchString(kind.Kind)
}

// droppedLabels returns as key=value each label of main that shard lacks or has another value for.
func droppedLabels(main, shard labels.Set) []string {
	var dropped []string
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

// selectorPlace is a path in all objects of one shape.
type selectorPlace struct{ shape, path string }

// checkLabels warns of each object that selects on a label which shards drop, unless it or a copy of it
// selects shards in the same place.
func checkLabels(m *Main, t *Template, objects []map[string]any) []events.Event {
	both := pods{namespace: m.Deployment.Namespace, main: m.Deployment.Spec.Template.Labels, shard: t.first.Spec.Template.Labels}
	var all []examined
	selectsShards := map[selectorPlace]bool{}
	for _, object := range objects {
		e := both.examine(&unstructured.Unstructured{Object: object})
		for _, f := range e.findings {
			if len(f.dropped) == 0 {
				selectsShards[selectorPlace{shape: e.shape, path: f.path}] = true
			}
		}
		all = append(all, e)
	}
	slices.SortStableFunc(all, func(a, b examined) int { return strings.Compare(a.name, b.name) })
	var warnings []events.Event
	for _, e := range all {
		for _, f := range e.findings {
			if !selectsShards[selectorPlace{shape: e.shape, path: f.path}] {
				warnings = append(warnings, m.program.Say.DroppedLabel(e.name, f.path, f.dropped, RoleLabel+"="+roleShard))
				break
			}
		}
	}
	return slices.Compact(warnings)
}

func (p pods) examine(o *unstructured.Unstructured) examined {
	kind := o.GroupVersionKind().GroupKind()
	namespace := cmp.Or(o.GetNamespace(), p.namespace)
	// A policy in Istio's root namespace applies to the whole mesh.
	reaches := namespace == p.namespace || namespace == "istio-system" && strings.HasSuffix(kind.Group, "istio.io")
	body := maps.Clone(o.Object)
	maps.DeleteFunc(body, func(key string, _ any) bool {
		return slices.Contains([]string{"apiVersion", "kind", "metadata", "status"}, key)
	})
	w := walk{pods: p, isPolicy: strings.Contains(kind.Kind, "Policy") || strings.HasSuffix(kind.Group, "gatekeeper.sh")}
	e := examined{name: kind.String() + " " + strings.TrimPrefix(o.GetNamespace()+"/"+o.GetName(), "/"), shape: kind.String()}
	rest := w.visit("", body, reaches)
	// Any PodMonitor of the shards will do, so all of them have one shape.
	if kind.Kind != "PodMonitor" {
		e.shape += fmt.Sprint(" ", namespace, rest)
	}
	e.findings = w.findings
	return e
}
