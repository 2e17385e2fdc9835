package fleet

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"

	"flux-sharder/internal/shard"
)

// tendService keeps the Service through which shards reach the source's pod. What
// a shard that has not rolled yet may still use stays until it has.
func (s *step) tendService() {
	var live, wanted *corev1.Service
	if i := slices.IndexFunc(s.snap.Services, func(svc corev1.Service) bool { return svc.Name == shard.ServiceName }); i >= 0 {
		live = &s.snap.Services[i]
	}
	running := slices.ContainsFunc(s.Shards, (*Shard).managed)
	outdated := slices.ContainsFunc(s.Shards, func(sh *Shard) bool { return sh.managed() && !s.current(sh) })
	if s.Template != nil && (running || slices.ContainsFunc(s.Changes, func(c Change) bool { return c.Kind == Create })) {
		wanted = s.Template.Service
	}
	switch {
	case live == nil:
		s.Service = wanted.DeepCopy()
	case live.Labels[shard.ManagedByLabel] != shard.Manager:
		if wanted != nil {
			s.notify(Warning, s.Source.Deployment, "ForeignService",
				"the Service "+shard.ServiceName+" is not ours and is left as it is, but the shards depend on it",
				"delete it to have flux-sharder create its own")
		}
	case wanted == nil:
		s.Litter.Service = !outdated
	default:
		if next := updatedService(live, wanted, outdated); !equality.Semantic.DeepEqual(next, live) {
			s.Service = next
		}
	}
}

func updatedService(live, wanted *corev1.Service, keepPorts bool) *corev1.Service {
	next := live.DeepCopy()
	maps.Copy(next.Labels, wanted.Labels)
	if next.Annotations == nil {
		next.Annotations = map[string]string{}
	}
	maps.Copy(next.Annotations, wanted.Annotations)
	next.Spec.Selector, next.Spec.Ports = wanted.Spec.Selector, slices.Clone(wanted.Spec.Ports)
	next.Spec.Type, next.Spec.PublishNotReadyAddresses = corev1.ServiceTypeClusterIP, wanted.Spec.PublishNotReadyAddresses
	for _, port := range live.Spec.Ports {
		taken := func(p corev1.ServicePort) bool { return p.Port == port.Port || p.Name == port.Name }
		if keepPorts && port.Name != "" && !slices.ContainsFunc(next.Spec.Ports, taken) {
			port.NodePort = 0
			next.Spec.Ports = append(next.Spec.Ports, port)
		}
	}
	return next
}
