package shard

import (
	"fmt"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
)

// Source is the Deployment that runs the main helm-controller.
type Source struct {
	Deployment *appsv1.Deployment
	Controller
}

// FindSource returns a copy of the named Deployment in namespace or, if name
// is "", of the one that runs helm-controller and is no shard. A Deployment
// with no namespace, as read from a file, counts as being in namespace, and one
// that is being deleted as gone. There is either a Source or a Problem.
func FindSource(deployments []appsv1.Deployment, namespace, name string) (*Source, []Problem) {
	var found []*appsv1.Deployment
	for i := range deployments {
		d := &deployments[i]
		if (d.Namespace == "" || d.Namespace == namespace) && d.DeletionTimestamp == nil && isCandidate(d, name) {
			found = append(found, d)
		}
	}
	switch len(found) {
	case 0:
		return nil, []Problem{noSource(namespace, name)}
	case 1:
		d := found[0].DeepCopy()
		d.Namespace = namespace
		return readSource(d)
	}
	names := make([]string, len(found))
	for i, d := range found {
		names[i] = d.Name
	}
	slices.Sort(names)
	return nil, []Problem{{
		Reason:  ReasonManySources,
		Message: fmt.Sprintf("several Deployments in namespace %s run helm-controller and are no shards: %s", namespace, strings.Join(names, ", ")),
		Fix:     "name the main one with --source-deployment",
	}}
}

func isCandidate(d *appsv1.Deployment, name string) bool {
	if controllerIndex(&d.Spec.Template.Spec) < 0 {
		return false
	}
	if name != "" {
		return d.Name == name
	}
	return !IsShard(d)
}

func noSource(namespace, name string) Problem {
	if name != "" {
		return Problem{
			Reason:  ReasonNoSource,
			Message: fmt.Sprintf("there is no Deployment %s/%s that runs helm-controller", namespace, name),
			Fix:     "correct --source-deployment or --flux-namespace, or leave out --source-deployment to have it found",
		}
	}
	return Problem{
		Reason:  ReasonNoSource,
		Message: fmt.Sprintf("no Deployment in namespace %s runs the main helm-controller", namespace),
		Fix:     "install Flux there, or name its namespace with --flux-namespace",
	}
}

func readSource(d *appsv1.Deployment) (*Source, []Problem) {
	if IsShard(d) {
		return nil, []Problem{{
			Reason:  ReasonUnreadableSource,
			Message: fmt.Sprintf("%s is itself a shard", describe(d)),
			Fix:     "set --source-deployment to the helm-controller that runs the releases without a key",
		}}
	}
	c, err := Inspect(&d.Spec.Template.Spec)
	if err != nil {
		return nil, []Problem{unreadable(d, err)}
	}
	return &Source{Deployment: d, Controller: *c}, nil
}

func unreadable(d *appsv1.Deployment, err error) Problem {
	return Problem{
		Reason:  ReasonUnreadableSource,
		Message: fmt.Sprintf("cannot read helm-controller's arguments in %s: %s", describe(d), strings.ReplaceAll(err.Error(), "\n", "; ")),
		Fix:     "give helm-controller valid flags in the container's args, with no shell and no values from a ConfigMap or Secret",
	}
}

func describe(d *appsv1.Deployment) string { return "Deployment " + d.Namespace + "/" + d.Name }
