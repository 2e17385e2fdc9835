package shards

import (
	"cmp"
	"time"

	corev1 "k8s.io/api/core/v1"

	"flux-sharder/internal/clone"
	"flux-sharder/internal/snapshot"
)

// Leader is the pod whose process works under a key, or last did. Pod is nil if that is not known.
type Leader struct {
	Pod *corev1.Pod
	// Holder is the process's name in the Lease. It is "" if the Lease is free, or there is no leader election.
	Holder string
	// Controller is how the pod runs the controller.
	Controller *clone.Controller
}

// Target says where to ask the process, or why it cannot be asked.
func (l Leader) Target() (snapshot.Target, string) {
	switch {
	case l.Pod == nil || l.Controller.LeaderElection && l.Holder == "":
		return snapshot.Target{}, "it is not known which pod leads"
	case l.Controller.MetricsPort == 0:
		return snapshot.Target{}, "its --metrics-addr names no port"
	case l.Pod.Status.PodIP == "":
		return snapshot.Target{}, "its pod has no address"
	}
	target := snapshot.Target{Pod: l.Pod.Name, IP: l.Pod.Status.PodIP, Port: l.Controller.MetricsPort}
	if l.Controller.LeaderElection {
		target.Lease = l.Controller.LeaseName
		target.Holder = l.Holder
	}
	if started := l.Started(); !started.IsZero() {
		target.Started = started.Unix()
	}
	return target, ""
}

// Container returns the status of the controller's container, which is zero if there is none.
func (l Leader) Container() corev1.ContainerStatus {
	if l.Pod != nil {
		for _, status := range l.Pod.Status.ContainerStatuses {
			if status.Name == l.Controller.Container {
				return status
			}
		}
	}
	return corev1.ContainerStatus{}
}

// LastExit returns how the controller's container last ended, or nil.
func (l Leader) LastExit() *corev1.ContainerStateTerminated {
	container := l.Container()
	return cmp.Or(container.State.Terminated, container.LastTerminationState.Terminated)
}

// Started returns when the process that runs now began, by its node's clock, or zero.
func (l Leader) Started() time.Time {
	if running := l.Container().State.Running; running != nil {
		return running.StartedAt.Time
	}
	return time.Time{}
}
