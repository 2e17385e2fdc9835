package clone

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"path"
	"strconv"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"flux-sharder/internal/object"
	"flux-sharder/internal/timing"
)

// Controller is how one pod spec runs the controller. Flags that are not
// given have the controller's defaults.
type Controller struct {
	Container, Image string
	// SelectorText is --watch-label-selector, and Selector what it matches.
	SelectorText  string
	Selector      labels.Selector
	AllNamespaces bool
	Workers       int
	// Impersonates means that it applies no object with its own rights, as under Flux's multi-tenancy lockdown.
	Impersonates bool
	// MetricsPort is 0 if it serves none outside its pod, or the spec does not show where.
	MetricsPort int32
	// WaitsForWorkers means that the container has our preStop hook.
	WaitsForWorkers bool
	// LeaderElection says whether the Lease called LeaseName is used at all.
	LeaderElection bool
	LeaseName      string
	Timing         timing.Lease
}

// Inspect reads how pod runs the controller. It returns nil and no error if
// no container does, and an error if the arguments cannot be read.
func (p *Program) Inspect(pod *corev1.PodSpec) (*Controller, error) {
	i := p.controllerIndex(pod)
	if i < 0 {
		return nil, nil
	}
	container := &pod.Containers[i]
	line, err := p.readCommandLine(container)
	if err != nil {
		return nil, fmt.Errorf("container %s: %w", container.Name, err)
	}
	var errs []error
	selector := line.get(flagSelector, "")
	c := &Controller{
		Container:      container.Name,
		Image:          container.Image,
		SelectorText:   selector,
		Selector:       parseFlag(&line, flagSelector, "", parseSelector, &errs),
		AllNamespaces:  parseFlag(&line, flagAllNamespaces, "true", strconv.ParseBool, &errs),
		Workers:        parseFlag(&line, flagConcurrent, strconv.Itoa(cmp.Or(p.Workers, 4)), parseWorkers, &errs),
		LeaderElection: parseFlag(&line, flagLeaderElection, "false", strconv.ParseBool, &errs),
		LeaseName:      p.LeaseName(selector),
	}
	c.Impersonates = line.get(flagDefaultAccount, "") != ""
	c.WaitsForWorkers = hasOurHook(container)
	if address := line.metricsAddr(); address != privateMetricsAddr {
		_, port, _ := net.SplitHostPort(address)
		c.MetricsPort = portNumber(port)
	}
	c.Timing.Duration = parseFlag(&line, flagLeaseDuration, timing.FluxLease.Duration.String(), time.ParseDuration, &errs)
	c.Timing.Retry = parseFlag(&line, flagRetryPeriod, timing.FluxLease.Retry.String(), time.ParseDuration, &errs)
	if len(errs) > 0 {
		return nil, fmt.Errorf("container %s: %w", container.Name, errors.Join(errs...))
	}
	return c, nil
}

// Flag returns the value that a Deployment gives to one of the program's flags, or fallback if it gives none.
func (p *Program) Flag(d *appsv1.Deployment, name, fallback string) string {
	pod := &d.Spec.Template.Spec
	i := p.controllerIndex(pod)
	if i < 0 {
		return fallback
	}
	line, _ := p.readCommandLine(&pod.Containers[i]) // The line has the flags before the one that cannot be read.
	return line.get(name, fallback)
}

// RequeueDependency returns after how long the controller in a Deployment looks at a dependency again,
// or 0 if that cannot be read.
func (p *Program) RequeueDependency(d *appsv1.Deployment) time.Duration {
	after, _ := time.ParseDuration(p.Flag(d, "requeue-dependency", "30s"))
	return after
}

// parseWorkers follows controller-runtime, which runs at least one worker.
func parseWorkers(text string) (int, error) {
	n, err := strconv.ParseInt(text, 0, 32)
	return max(int(n), 1), err
}

// IsShard reports whether d runs a controller that is not the main one:
// it is marked as a shard, is ours, or cannot see an object without a key.
func (p *Program) IsShard(d *appsv1.Deployment) bool {
	pod := &d.Spec.Template.Spec
	if p.controllerIndex(pod) < 0 {
		return false
	}
	if d.Labels[RoleLabel] == roleShard || d.Annotations[RoleLabel] == roleShard || d.Labels[ManagedByLabel] == object.Manager {
		return true
	}
	c, err := p.Inspect(pod)
	return err == nil && !c.Watches("")
}

// controllerIndex returns the container that most surely runs the controller,
// or -1. Vendors and mirrors rename the image, so there are several signs.
func (p *Program) controllerIndex(pod *corev1.PodSpec) int {
	best := -1
	bestRank := 0
	program := p.Say.Program
	for i := range pod.Containers {
		c := &pod.Containers[i]
		image, _ := splitImage(c.Image)
		rank := 0
		switch {
		case image == program:
			rank = 3
		case c.Name == program, len(c.Command) > 0 && path.Base(c.Command[0]) == program:
			rank = 2
		case strings.Contains(image, program):
			rank = 1
		}
		if rank > bestRank {
			best = i
			bestRank = rank
		}
	}
	return best
}

// splitImage returns the last element of an image's repository, and its tag.
func splitImage(image string) (name, tag string) {
	image, _, _ = strings.Cut(image, "@")
	name, tag, _ = strings.Cut(path.Base(image), ":")
	return name, tag
}
