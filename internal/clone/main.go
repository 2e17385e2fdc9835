package clone

import (
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"flux-sharder/internal/events"
)

// Main is the Deployment that runs the main controller.
type Main struct {
	Deployment *appsv1.Deployment
	Controller
	program *Program
}

// FindMain returns a copy of the named Deployment in namespace or, if name
// is "", of the one that runs the program and is no shard. A Deployment
// with no namespace, as read from a file, counts as being in namespace, and one
// that is being deleted as gone. There is either a Main or an error.
func (p *Program) FindMain(deployments []appsv1.Deployment, namespace, name string) (*Main, []events.Event) {
	var found []*appsv1.Deployment
	for i := range deployments {
		d := &deployments[i]
		if !existsIn(d, namespace) || p.controllerIndex(&d.Spec.Template.Spec) < 0 {
			continue
		}
		if d.Name == name || name == "" && !p.IsShard(d) {
			found = append(found, d)
		}
	}
	switch len(found) {
	case 0:
		return nil, []events.Event{p.Say.NoMain(namespace, name)}
	case 1:
		d := found[0].DeepCopy()
		d.Namespace = namespace
		return p.readMain(d)
	}
	names := make([]string, len(found))
	for i, d := range found {
		names[i] = d.Name
	}
	slices.Sort(names)
	return nil, []events.Event{p.Say.ManyMains(namespace, names)}
}

// existsIn reports whether a Deployment is in namespace, or names none, and is not being deleted.
func existsIn(d *appsv1.Deployment, namespace string) bool {
	return (d.Namespace == "" || d.Namespace == namespace) && d.DeletionTimestamp == nil
}

func (p *Program) readMain(d *appsv1.Deployment) (*Main, []events.Event) {
	if p.IsShard(d) {
		return nil, []events.Event{p.Say.UnreadableMain(events.Name(d)+" is itself a shard",
			p.Say.Sprintf("set --{prefix}source-deployment to the {program} that runs the {object}s without a key"))}
	}
	c, err := p.Inspect(&d.Spec.Template.Spec)
	if err != nil {
		return nil, []events.Event{p.Say.UnreadableMain(
			p.Say.Sprintf("cannot read {program}'s arguments in %s: %s", events.Name(d), strings.ReplaceAll(err.Error(), "\n", "; ")),
			p.Say.Sprintf("give {program} valid flags in the container's args, with no shell and no values from a ConfigMap or Secret"))}
	}
	return &Main{Deployment: d, Controller: *c, program: p}, nil
}

// container returns the controller's container and its command line.
func (m *Main) container() (*corev1.Container, commandLine) {
	pod := &m.Deployment.Spec.Template.Spec
	i := m.program.controllerIndex(pod)
	line, _ := m.program.readCommandLine(&pod.Containers[i]) // FindMain has read it.
	return &pod.Containers[i], line
}
