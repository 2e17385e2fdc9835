package fakeflux

import "time"

// Fault says what is wrong with a pod. The zero value is a healthy pod.
type Fault struct {
	// NeverStarts keeps the pod Pending, as an image that cannot be pulled does.
	NeverStarts bool
	// CrashLoop kills the process, which leaves its Lease behind, and keeps it down.
	CrashLoop bool
	// NeverLeads kills the process and restarts it Ready, but it never takes its Lease or works.
	NeverLeads bool
	// Frozen suspends the process. The pod stays Ready.
	Frozen bool
	// NoCharts fails every download of a chart or a commit, so objects turn ArtifactFailed when next reconciled.
	NoCharts bool
	// SlowCharts makes a simulated controller's downloads last until the fault is replaced.
	SlowCharts bool
	// NoMetrics drops every request for metrics. A real process obeys it from its next start on.
	NoMetrics bool
	// StartDelay is how long a new pod takes to start.
	StartDelay time.Duration
}

// Inject gives a fault to the present and future pods of target, which is a Deployment's name or
// an image. It replaces the target's earlier fault; a Deployment's fault hides its image's.
func (k *Kubelet) Inject(target string, fault Fault) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.faults[target] = fault
	if fault == (Fault{}) {
		delete(k.faults, target)
	}
	for _, d := range k.deployments {
		for _, p := range d.pods {
			for _, s := range p.slots {
				s.suffer(k.faultOf(p, s))
			}
		}
	}
	k.wake()
}

// Heal removes the target's fault, which also thaws a frozen process.
func (k *Kubelet) Heal(target string) { k.Inject(target, Fault{}) }

// Kill is kill -9 for a Deployment's processes. They restart, at once the first time, and find their
// old Lease still held.
func (k *Kubelet) Kill(deployment string) {
	k.mu.Lock()
	defer k.mu.Unlock()
	for _, d := range k.deployments {
		for _, p := range d.pods {
			for _, s := range p.slots {
				if p.deployment == deployment && s.container != nil {
					s.container.kill()
				}
			}
		}
	}
}

func (k *Kubelet) faultOf(p *pod, s *slot) Fault {
	if fault, ok := k.faults[p.deployment]; ok {
		return fault
	}
	return k.faults[s.spec.Image]
}
