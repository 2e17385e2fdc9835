package inventory

import (
	"cmp"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/labels"

	"flux-sharder/internal/clone"
	"flux-sharder/internal/fleet/shards"
	"flux-sharder/internal/object"
	"flux-sharder/internal/snapshot"
)

// Controller is one Deployment that is meant to run the program, whoever made it.
type Controller struct {
	*clone.Controller
	Deployment *appsv1.Deployment
	// Name is "main", a shard's key, or else the Deployment's name.
	Name string
	// Main and Ours mark the main controller and our shards.
	Main, Ours bool
	Leader     shards.Leader
	// Target is where to ask it, unless Unreachable says why there is no such place.
	Target      snapshot.Target
	Unreachable string
}

// Controllers returns all that are not scaled to zero, the main one first.
func (inv *Inventory) Controllers(snap *snapshot.Snapshot) []Controller {
	var all []Controller
	for _, w := range inv.workloads.deployments {
		if w.controller != nil && !shards.ScaledToZero(w.Deployment) {
			all = append(all, inv.describe(w, snap))
		}
	}
	slices.SortStableFunc(all, func(a, b Controller) int {
		return cmp.Or(strings.Compare(a.section(), b.section()), cmp.Compare(len(a.Name), len(b.Name)))
	})
	return all
}

// section orders the controllers by pool, behind the main one.
func (c Controller) section() string {
	if c.Main {
		return ""
	}
	return string(object.PoolOf(c.Name)) + " "
}

func (inv *Inventory) describe(w workload, snap *snapshot.Snapshot) Controller {
	c := Controller{Controller: w.controller, Deployment: w.Deployment, Name: w.Name}
	c.Leader = inv.leader(snapshot.Holder(snap.Lease(c.LeaseName)), w.runs)
	c.Target, c.Unreachable = c.Leader.Target()
	if w.unreadable != "" {
		c.Unreachable = "its arguments cannot be read: " + w.unreadable
	} else if c.Unreachable != "" {
		c.Unreachable = cmp.Or(snap.Trouble(w.Deployment), c.Unreachable)
	}
	if inv.Main != nil && inv.Main.Deployment.UID == w.UID {
		c.Main = true
		c.Name = object.Where(object.MainKey)
		return c
	}
	for _, sh := range inv.Shards {
		if sh.Deployment == w.Deployment && slices.Contains(w.keys, sh.Key) {
			c.Name = sh.Key
			c.Ours = sh.Ours()
			break
		}
	}
	return c
}

// ControllersOf returns those of a program that is not sharded, each under the name of its Deployment.
func ControllersOf(program *clone.Program, snap *snapshot.Snapshot) []Controller {
	inv := &Inventory{workloads: workloads{}.read(program, nil, snap)}
	return inv.Controllers(snap)
}

// Selects reports whether the controller is known to watch an object with these labels in a namespace.
func (c Controller) Selects(namespace string, set labels.Set) bool {
	return c.Selector != nil && c.Selector.Matches(set) && (c.AllNamespaces || namespace == c.Deployment.Namespace)
}
