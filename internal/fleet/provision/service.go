package provision

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/labels"

	"flux-sharder/internal/clone"
	"flux-sharder/internal/fleet/shards"
	"flux-sharder/internal/object"
)

// tendService keeps the Service through which shards reach the main controller's pod. What
// a shard that has not rolled yet may still use stays until it has.
func (p *planner) tendService() {
	name := p.Inventory.Settings.Program.ServiceName(p.pool.Name)
	live := p.liveService(name)
	wanted := p.wantedService()
	outdated := p.pool.Has(func(sh *shards.Shard) bool { return sh.Managed() && !sh.Current })
	switch {
	case live == nil:
		if wanted != nil {
			p.writeService(wanted.DeepCopy())
		}
	case live.Labels[clone.ManagedByLabel] != object.Manager:
		if wanted != nil {
			p.report(p.say.ForeignService(p.Inventory.Main.Deployment, name))
		}
	case wanted != nil:
		if next := updatedService(live, wanted, outdated); !equality.Semantic.DeepEqual(next, live) {
			p.writeService(next)
		}
	case !outdated:
		p.deleteService(name)
	}
}

func (p *planner) liveService(name string) *corev1.Service {
	for i := range p.Snapshot.Services {
		if service := &p.Snapshot.Services[i]; service.Name == name {
			return service
		}
	}
	return nil
}

// wantedService returns nil if the pool has no shard and is to get none, or if its shards need no Service.
func (p *planner) wantedService() *corev1.Service {
	inUse := p.pool.Has(func(sh *shards.Shard) bool { return sh.Managed() || sh.Wanted && sh.Deployment == nil })
	if !inUse || p.pool.Template == nil {
		return nil
	}
	return p.pool.Template.Service
}

func updatedService(live, wanted *corev1.Service, keepPorts bool) *corev1.Service {
	next := live.DeepCopy()
	next.Labels = labels.Merge(live.Labels, wanted.Labels)
	next.Annotations = labels.Merge(live.Annotations, wanted.Annotations)
	next.Spec.Type = corev1.ServiceTypeClusterIP
	next.Spec.Selector = wanted.Spec.Selector
	next.Spec.Ports = slices.Clone(wanted.Spec.Ports)
	next.Spec.PublishNotReadyAddresses = wanted.Spec.PublishNotReadyAddresses
	for _, port := range live.Spec.Ports {
		taken := func(p corev1.ServicePort) bool { return p.Port == port.Port || p.Name == port.Name }
		if keepPorts && port.Name != "" && !slices.ContainsFunc(next.Spec.Ports, taken) {
			port.NodePort = 0
			next.Spec.Ports = append(next.Spec.Ports, port)
		}
	}
	return next
}
