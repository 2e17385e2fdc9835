package object

import "slices"

// Reference names an object of any kind.
type Reference struct {
	Kind string
	ID
}

// These are the kinds of object by which Flux and flux-sharder are installed.
const (
	KindKustomization = "Kustomization"
	KindHelmRelease   = "HelmRelease"
	KindFluxInstance  = "FluxInstance"
	KindResourceSet   = "ResourceSet"
)

// Applied is what is kept of the list of everything that an object has applied, and of what it waits for.
type Applied struct {
	// InSystem means that it has applied something in kube-system.
	InSystem bool
	// Workloads are the namespaces in which it has a Deployment.
	Workloads []string
	// Children are the objects of its own kind.
	Children []ID
	// Installers are the objects of other kinds that have a controller install something.
	Installers []Reference
	// DependsOn are the objects that must be ready before it applies anything.
	DependsOn []ID
	// Impersonates means that it names a service account to apply as. It is set only beside DependsOn.
	Impersonates bool
	// Awaits are the objects of its own kind whose move, if it came just after its own, would fail its reconcile.
	Awaits []ID
}

// OrNil returns a copy of a, or nil if a holds nothing.
func (a Applied) OrNil() *Applied {
	if a.equal(&Applied{}) {
		return nil
	}
	return new(a)
}

func (a *Applied) equal(b *Applied) bool {
	if a == nil || b == nil {
		return a == b
	}
	return a.InSystem == b.InSystem &&
		a.Impersonates == b.Impersonates &&
		slices.Equal(a.Workloads, b.Workloads) &&
		slices.Equal(a.Children, b.Children) &&
		slices.Equal(a.Installers, b.Installers) &&
		slices.Equal(a.DependsOn, b.DependsOn) &&
		slices.Equal(a.Awaits, b.Awaits)
}
