// Package sources says what holds source-controller up, which is watched and never sharded.
// It is pure, and has no part in the operator's decisions.
package sources

import (
	"slices"
	"time"

	"flux-sharder/internal/clone"
	"flux-sharder/internal/events"
	"flux-sharder/internal/fleet/inventory"
	"flux-sharder/internal/fleet/shards"
	"flux-sharder/internal/object"
	"flux-sharder/internal/snapshot"
)

// Program is how source-controller is recognised.
var Program = &clone.Program{
	Say:         events.Words{Program: "source-controller", Object: "source"},
	Workers:     2,
	Lease:       "source-controller-leader-election",
	ScalarFlags: []string{flagIndexCache},
}

const (
	group          = "source.toolkit.fluxcd.io"
	flagIndexCache = "helm-cache-max-size"

	// HelmChart is the only kind of source that has a source of its own.
	HelmChart      = "HelmChart"
	helmRepository = "HelmRepository"
)

// Resources are the kinds that source-controller reconciles. Each has a queue and --concurrent workers to itself.
var Resources = []snapshot.Resource{
	{Kind: "GitRepository", Name: "gitrepositories", Group: group, Versions: []string{"v1"}},
	{Kind: "OCIRepository", Name: "ocirepositories", Group: group, Versions: []string{"v1", "v1beta2"}},
	{Kind: helmRepository, Name: "helmrepositories", Group: group, Versions: []string{"v1", "v1beta2"}},
	{Kind: HelmChart, Name: "helmcharts", Group: group, Versions: []string{"v1", "v1beta2"}},
	{Kind: "Bucket", Name: "buckets", Group: group, Versions: []string{"v1", "v1beta2"}},
}

// ExternalArtifacts are sources that other controllers make.
var ExternalArtifacts = snapshot.Resource{
	Kind:     "ExternalArtifact",
	Name:     "externalartifacts",
	Group:    group,
	Versions: []string{"v1"},
}

// Kinds returns the kinds of the Resources.
func Kinds() []string {
	kinds := make([]string, len(Resources))
	for i, r := range Resources {
		kinds[i] = r.Kind
	}
	return kinds
}

// Process is one Deployment that runs source-controller, and one reading of its metrics.
type Process struct {
	inventory.Controller
	// Trouble is Kubernetes' reason why it has no working pod, or "".
	Trouble string
	// Queues are by kind. They are nil if it was not read, and Unreachable then says why.
	Queues map[string]snapshot.Usage
}

// Find returns the processes in Flux's namespace, not yet read. There are several only if someone has sharded it by hand.
func Find(snap *snapshot.Snapshot) []Process {
	var all []Process
	controllers := inventory.ControllersOf(Program, snap)
	if len(controllers) == 0 {
		controllers = scaledToZero(snap)
	}
	for _, c := range controllers {
		// In flux-aio the Deployment is that of all controllers, and has no name of its own.
		if len(c.Deployment.Spec.Template.Spec.Containers) > 1 && len(c.Keys()) == 0 {
			c.Name = Program.Say.Program
		}
		all = append(all, Process{Controller: c, Trouble: snap.Trouble(c.Deployment)})
	}
	return all
}

func scaledToZero(snap *snapshot.Snapshot) []inventory.Controller {
	var all []inventory.Controller
	for i := range snap.Deployments {
		d := &snap.Deployments[i]
		if c, _ := Program.Inspect(&d.Spec.Template.Spec); c != nil {
			all = append(all, inventory.Controller{Controller: c, Deployment: d, Name: d.Name, Unreachable: "it is scaled to zero"})
		}
	}
	return all
}

// Backlogged reports whether all workers for a kind are busy while more of it waits.
func (p Process) Backlogged(kind string) bool {
	workers := p.Queues[kind].Workers
	return workers.Active >= p.Workers && workers.Queued > 0
}

// Down reports whether the process has no pod that works. The pod of flux-aio is not Ready while any of its containers is not.
func (p Process) Down() bool {
	return shards.ScaledToZero(p.Deployment) || p.Deployment.Status.ReadyReplicas == 0 && !p.Leader.Container().Ready
}

// OutOfMemory reports whether the process's container has been killed for want of memory within the last hour.
func (p Process) OutOfMemory(now time.Time) bool {
	exit := p.Leader.LastExit()
	return snapshot.OutOfMemory(exit) && now.Sub(exit.FinishedAt.Time) < time.Hour
}

// Busiest returns the kind with the longest queue, and among equals that with the most busy workers.
func (p Process) Busiest() string {
	return slices.MaxFunc(Kinds(), func(a, b string) int { return comparePressure(p.Queues[a].Workers, p.Queues[b].Workers) })
}

func comparePressure(a, b object.Workers) int {
	if a.Queued != b.Queued {
		return a.Queued - b.Queued
	}
	return a.Active - b.Active
}
