package provision

import (
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"flux-sharder/internal/events"
	"flux-sharder/internal/fleet/shards"
)

// Precondition is what an uncached read must show just before a Change.
type Precondition uint8

// The preconditions.
const (
	IfEmpty Precondition = iota
	IfIdle
	IfDown // The Lease is still the version that was found silent.
	Always
)

// Change is one write to a shard's Deployment, over the very version that was judged.
type Change struct {
	// Action is one of Create, Roll, Amend, Stop, Start and Delete.
	Action shards.Actions
	Shard  *shards.Shard
	// To is the wanted Deployment, and nil for Delete.
	To   *appsv1.Deployment
	Only Precondition
	// Event is reported once it is made. A change without one is routine.
	Event events.Event
}

var verbs = map[shards.Actions]string{
	shards.Create: "create",
	shards.Roll:   "roll",
	shards.Amend:  "amend",
	shards.Stop:   "stop",
	shards.Start:  "start",
	shards.Delete: "delete",
}

// Verb names the action of a change.
func (c Change) Verb() string { return verbs[c.Action] }

// Task is the name under which a refusal of the change is kept.
func (c Change) Task() string { return c.Verb() + " " + c.Shard.Key }

// PodDeletion is a pod to delete, and the event to report then.
type PodDeletion struct {
	Pod   *corev1.Pod
	Event events.Event
	// Graceful lets the pod stop in the ordinary way. Without it the pod is gone at once, which revokes its token.
	Graceful bool
	// Fence is the key of the fence that must stand meanwhile, or "" if none must.
	Fence string
}

// Plan is what to write in Flux's namespace.
type Plan struct {
	// Changes has at most one for each Deployment.
	Changes []Change
	// Services are to be created, or to replace those of their names.
	Services []*corev1.Service
	// UnusedServices and UnusedLeases name what we made and no longer need.
	UnusedServices, UnusedLeases []string
	// Fences holds the keys whose Lease is to be held. Any other fence is given up.
	Fences map[string]bool
	// Vacant are the shards whose Lease is to be taken from a holder that is proven dead, and left free.
	Vacant []*shards.Shard
	Pods   []PodDeletion
	Events []events.Event
}

// The rest of this file is the only way into a Plan. It leaves out whatever the pool's permissions do not allow.

// change also leaves out a second change to the same Deployment, so the more important one is proposed first.
func (p *planner) change(c Change) {
	if p.pool.Allows(c.Action, c.Shard.Key) && !p.changes(c.Shard) {
		p.plan.Changes = append(p.plan.Changes, c)
	}
}

func (p *planner) changes(sh *shards.Shard) bool {
	sameDeployment := func(c Change) bool { return c.Shard.Deployment == sh.Deployment }
	return sh.Deployment != nil && slices.ContainsFunc(p.plan.Changes, sameDeployment)
}

func (p *planner) mayDeletePods(sh *shards.Shard) bool {
	return sh.Ours() && p.pool.Allows(shards.Stop, sh.Key)
}

func (p *planner) deletePod(sh *shards.Shard, deletion PodDeletion) {
	if p.mayDeletePods(sh) {
		p.plan.Pods = append(p.plan.Pods, deletion)
	}
}

func (p *planner) fence(key string) {
	if p.pool.Allowed.Has(shards.Fence) {
		p.plan.Fences[key] = true
	}
}

func (p *planner) freeLease(sh *shards.Shard) {
	if sh.Ours() && p.pool.Allowed.Has(shards.Fence) {
		p.plan.Vacant = append(p.plan.Vacant, sh)
	}
}

// wholePool stands for the key of a write that is not about one shard.
const wholePool = ""

func (p *planner) writeService(service *corev1.Service) {
	if p.pool.Allows(shards.Create, wholePool) {
		p.plan.Services = append(p.plan.Services, service)
	}
}

func (p *planner) deleteService(name string) {
	if p.pool.Allows(shards.Delete, wholePool) {
		p.plan.UnusedServices = append(p.plan.UnusedServices, name)
	}
}

func (p *planner) deleteLease(name string) {
	if p.pool.Allows(shards.Delete, wholePool) {
		p.plan.UnusedLeases = append(p.plan.UnusedLeases, name)
	}
}

func (p *planner) report(e events.Event) { p.plan.Events = append(p.plan.Events, e) }
