package clone

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strings"

	appsv1 "k8s.io/api/apps/v1"

	"flux-sharder/internal/object"
)

// These are the labels and annotations by which tools claim what they apply.
const (
	byKustomization = "kustomize.toolkit.fluxcd.io/name"
	byFluxRelease   = "helm.toolkit.fluxcd.io/name"
	byChart         = "meta.helm.sh/release-name"
	byFluxInstance  = "fluxcd.controlplane.io/name"
	byResourceSet   = "resourceset.fluxcd.controlplane.io/name"
	byTimoni        = "instance.timoni.sh/name"
	byArgoID        = "argocd.argoproj.io/tracking-id"
	byArgoInstance  = "argocd.argoproj.io/instance"
)

// ownerMarks are all of those labels and annotations, in the order in which DeclaredBy looks for them.
var ownerMarks = []string{
	byKustomization, byFluxRelease, byChart, byFluxInstance, byResourceSet, byTimoni, byArgoID, byArgoInstance,
}

// mark returns the value of a Deployment's label, or else of its annotation with that name.
func mark(d *appsv1.Deployment, name string) string {
	return cmp.Or(d.Labels[name], d.Annotations[name])
}

// DeclaredBy returns the label or annotation by which a GitOps tool claims a Deployment, or "".
func DeclaredBy(d *appsv1.Deployment) string {
	for _, name := range ownerMarks {
		if mark(d, name) != "" {
			return name
		}
	}
	return ""
}

// Owners returns the objects that a Deployment is installed by, as its labels name them.
func Owners(d *appsv1.Deployment) []object.Reference {
	var owners []object.Reference
	for _, by := range []struct{ label, kind string }{
		{label: byKustomization, kind: object.KindKustomization},
		{label: byFluxRelease, kind: object.KindHelmRelease},
		{label: byFluxInstance, kind: object.KindFluxInstance},
		{label: byResourceSet, kind: object.KindResourceSet},
	} {
		if id := ownerID(d, by.label); id.Name != "" {
			owners = append(owners, object.Reference{Kind: by.kind, ID: id})
		}
	}
	return owners
}

// ownerID reads a label that holds an owner's name, and the one beside it that holds its namespace.
func ownerID(d *appsv1.Deployment, label string) object.ID {
	return object.ID{Namespace: mark(d, strings.TrimSuffix(label, "name")+"namespace"), Name: mark(d, label)}
}

// selectorFix says how to make the main controller ignore the shards' objects.
func (m *Main) selectorFix() string {
	return m.program.FlagsFix(m.Deployment, "--"+flagSelector+"="+m.selectorWith("!"+object.KeyLabel))
}

// FlagsFix says how to give flags to the program, in the place from which its Deployment is installed.
// It asks for the innermost owner first, as a FluxInstance or a chart may itself be applied from Git.
func (p *Program) FlagsFix(d *appsv1.Deployment, flags ...string) string {
	patch := p.FlagsPatch(d, flags...)
	quoted := "'" + strings.Join(flags, "' and '") + "'"
	pod := &d.Spec.Template.Spec
	entry := fmt.Sprintf("{target: {kind: Deployment, name: %s}, patch: '%s'}", d.Name, patch)
	byHand := fmt.Sprintf("give container %s %s, after its other arguments,", pod.Containers[p.controllerIndex(pod)].Name, quoted)
	owner := func(name string) string {
		return strings.TrimPrefix(ownerID(d, name).String(), "/")
	}
	application, _, _ := strings.Cut(cmp.Or(mark(d, byArgoInstance), mark(d, byArgoID)), ":")
	manager := d.Labels[ManagedByLabel]
	switch {
	case mark(d, byResourceSet) != "":
		return byHand + " in the ResourceSet " + owner(byResourceSet)
	case mark(d, byFluxInstance) != "":
		return "add this to spec.kustomize.patches of the FluxInstance " + owner(byFluxInstance) + ": " + entry
	case strings.HasPrefix(d.Labels["helm.sh/chart"], "flux2-"):
		first, _, _ := strings.Cut(p.Say.Program, "-")
		return fmt.Sprintf("add %s to %sController.container.additionalArgs in the values of the chart flux2", quoted, first)
	case mark(d, byFluxRelease) != "":
		postRenderer := "{kustomize: {patches: [" + entry + "]}}"
		return "add this to spec.postRenderers of the HelmRelease " + owner(byFluxRelease) + ": " + postRenderer
	case mark(d, byKustomization) != "":
		file := "the kustomization.yaml that lists this Deployment's file"
		return fmt.Sprintf("in Git, add this to patches in %s (applied by the Kustomization %s): %s",
			file, owner(byKustomization), entry)
	case application != "":
		source := "the source of the Argo CD Application " + application
		return byHand + " in " + source + "; in a kustomization.yaml, add this to patches: " + entry
	case mark(d, byChart) != "", manager == "Helm":
		release := cmp.Or(mark(d, byChart), "with them")
		return byHand + " in the values of the chart that installs it, and upgrade the Helm release " + release
	case mark(d, byTimoni) != "", manager == "timoni":
		return byHand + " in the Timoni module or its values, and apply the instance " + cmp.Or(owner(byTimoni), "again")
	}
	return fmt.Sprintf("kubectl -n %s patch deployment %s --type=json -p '%s'", d.Namespace, d.Name, patch)
}

type patchOperation struct {
	Op    string `json:"op"`
	Path  string `json:"path"`
	Value any    `json:"value"`
}

// FlagsPatch returns a JSON patch for a Deployment that runs the program. It adds
// flags after every one that the controller reads, so that they win over earlier ones.
func (p *Program) FlagsPatch(d *appsv1.Deployment, flags ...string) string {
	pod := &d.Spec.Template.Spec
	index := p.controllerIndex(pod)
	c := &pod.Containers[index]
	line, _ := p.readCommandLine(c) // The callers have inspected it.
	base := fmt.Sprintf("/spec/template/spec/containers/%d", index)
	operations := []patchOperation{{Op: "test", Path: base + "/name", Value: c.Name}}
	for i, flag := range flags {
		add := patchOperation{Op: "add", Path: base + "/args/-", Value: flag}
		switch {
		case line.end < len(c.Command):
			add.Path = fmt.Sprintf("%s/command/%d", base, line.end+i)
		case line.end < len(c.Command)+len(c.Args):
			add.Path = fmt.Sprintf("%s/args/%d", base, line.end-len(c.Command)+i)
		case len(c.Args) == 0 && i == 0:
			add.Path = base + "/args"
			add.Value = []string{flag}
		}
		operations = append(operations, add)
	}
	// Strings always encode, and none of these can hold a single quote.
	patch, _ := json.Marshal(operations)
	return string(patch)
}
