package kinds

import (
	"cmp"
	"slices"
	"strings"
	"unique"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"flux-sharder/internal/object"
)

// Dependencies is the field dependsOn.
type Dependencies []struct {
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
}

// IDs returns the dependencies of an object in a namespace.
func (d Dependencies) IDs(namespace string) []object.ID {
	var ids []object.ID
	for _, dependency := range d {
		ids = append(ids, object.ID{Namespace: cmp.Or(dependency.Namespace, namespace), Name: dependency.Name})
	}
	return ids
}

// Inventory is the field of a status that lists what has been applied.
type Inventory struct {
	Entries []struct {
		ID string `json:"id"`
	} `json:"entries"`
}

// installers maps the end of an entry's ID to its kind.
var installers = map[string]string{
	"helm.toolkit.fluxcd.io_HelmRelease":  object.KindHelmRelease,
	"fluxcd.controlplane.io_FluxInstance": object.KindFluxInstance,
	"fluxcd.controlplane.io_ResourceSet":  object.KindResourceSet,
}

// Applied keeps what tells whether the cluster could repair itself without the Kustomization that has this inventory.
func (i *Inventory) Applied() object.Applied {
	var applied object.Applied
	for _, entry := range i.Entries {
		// An ID is namespace_name_group_kind. Only a role's name can hold an underscore.
		namespace, rest, _ := strings.Cut(entry.ID, "_")
		name, what, _ := strings.Cut(rest, "_")
		applied.InSystem = applied.InSystem || namespace == metav1.NamespaceSystem
		switch {
		case what == "kustomize.toolkit.fluxcd.io_Kustomization":
			applied.Children = append(applied.Children, keptID(namespace, name))
		case what == "apps_Deployment" && !slices.Contains(applied.Workloads, namespace):
			applied.Workloads = append(applied.Workloads, unique.Make(namespace).Value())
		case installers[what] != "":
			applied.Installers = append(applied.Installers, object.Reference{Kind: installers[what], ID: keptID(namespace, name)})
		}
	}
	return applied
}

// keptID returns an ID that does not keep the text alive from which its parts were cut.
func keptID(namespace, name string) object.ID {
	return object.ID{Namespace: unique.Make(namespace).Value(), Name: strings.Clone(name)}
}
