package placement

import (
	"cmp"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"flux-sharder/internal/clone"
	"flux-sharder/internal/object"
	"flux-sharder/internal/snapshot"
)

// Essential reports whether an object is kept with the main controller for the sake of the cluster's repair.
func (s *Scope) Essential(o *object.Object) bool {
	return slices.Contains([]Exclusion{System, OwnRelease, Ancestor, Dependency}, s.Exclusion(o))
}

// whyEssential says why the cluster could not repair itself without an object. The main controller
// may be the only one that works without the pod network, and a bad shard must not block its own fix.
func (s *Scope) whyEssential(o *object.Object) Exclusion {
	switch {
	case s.aimsAtSystem(o) || s.appliedToSystem(o):
		return System
	case s.installsFlux(o):
		return OwnRelease
	default:
		return ""
	}
}

// aimsAtSystem reports whether an object's spec, in which anybody can write anything, targets a system namespace.
// Flux's namespace is also the target of Kustomizations that only keep sources and releases there,
// so for that namespace the inventory decides once there is one.
func (s *Scope) aimsAtSystem(o *object.Object) bool {
	return o.Target == metav1.NamespaceSystem || o.Target == s.FluxNamespace && !o.Inventoried
}

// appliedToSystem reports whether the API server has let an object apply something to a system namespace.
func (s *Scope) appliedToSystem(o *object.Object) bool {
	return o.Applied != nil && (o.Applied.InSystem || slices.Contains(o.Applied.Workloads, s.FluxNamespace))
}

// installsFlux reports whether an object installs a Deployment in Flux's namespace, by itself or through one that it applies.
func (s *Scope) installsFlux(o *object.Object) bool {
	return s.isOwner(o) || o.Applied != nil && slices.ContainsFunc(o.Applied.Installers, s.leadsToFlux)
}

func (s *Scope) isOwner(o *object.Object) bool {
	return o.Cluster == "" && slices.Contains(s.Owners, object.Reference{Kind: s.Kind, ID: o.ID})
}

// leadsToFlux reports whether an installer installs a Deployment in Flux's namespace, or may. We
// cannot read flux-operator's objects, so any of those that are in that namespace may.
func (s *Scope) leadsToFlux(installer object.Reference) bool {
	return slices.Contains(s.Owners, installer) || installer.Kind != object.KindHelmRelease && installer.Namespace == s.FluxNamespace
}

// ofPlatform reports whether an object can only have been written by those who run the cluster.
func (s *Scope) ofPlatform(o *object.Object) bool {
	return o.Namespace == s.FluxNamespace || o.Namespace == metav1.NamespaceSystem || s.isOwner(o)
}

// fluxInstanceChart is the chart that flux-operator provides to make a FluxInstance.
const fluxInstanceChart = "flux-instance"

// owners returns the objects that install the Deployments in Flux's namespace, in order. Where no label can
// name a release that may, it is taken to have its usual name, in a namespace that tenants cannot write.
func owners(snap *snapshot.Snapshot, fluxNamespace string) []object.Reference {
	var all []object.Reference
	release := func(namespace, name string) object.Reference {
		return object.Reference{Kind: object.KindHelmRelease, ID: object.ID{Namespace: namespace, Name: name}}
	}
	for i := range snap.Deployments {
		for _, owner := range clone.Owners(&snap.Deployments[i]) {
			all = append(all, owner)
			if owner.Kind == object.KindFluxInstance {
				all = append(all, release(owner.Namespace, owner.Name), release(owner.Namespace, fluxInstanceChart))
			}
		}
	}
	if snap.Operator() == nil {
		all = append(all, release(fluxNamespace, object.Manager))
	}
	slices.SortFunc(all, func(a, b object.Reference) int {
		return cmp.Or(object.Compare(a.ID, b.ID), cmp.Compare(a.Kind, b.Kind))
	})
	return slices.Compact(all)
}
