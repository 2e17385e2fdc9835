package simulation

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"flux-sharder/test/model"
)

// This file is how a pod ends.

const (
	// hookReserve is how much of the grace period a preStop hook leaves to the controller.
	hookReserve = 30 * time.Second
	// tokenCache is for how long the API server accepts the token of a pod that is gone.
	tokenCache = 10 * time.Second
)

// delete gives the pod a deletion timestamp.
func (p *pod) delete(by string) {
	s := p.slot
	s.logf("%s is deleted by the %s of %s", p.name, by, s.key)
	grace := ptr.Deref(p.object.Spec.TerminationGracePeriodSeconds, corev1.DefaultTerminationGracePeriodSeconds)
	p.deletedBy = by
	p.killAt = s.now.Add(time.Duration(grace) * time.Second)
	p.object.DeletionTimestamp = new(metav1.NewTime(p.killAt))
	p.object.DeletionGracePeriodSeconds = &grace
	s.server.Pods.Store(&p.object)
	if s.pod == p {
		s.pod = nil
	}
}

// remove deletes the pod's object with no grace period. That does nothing to a process on a node that does not hear of it.
func (p *pod) remove() {
	s := p.slot
	p.deletedBy = "deletion"
	p.removed = s.now
	p.killAt = s.now
	if s.pod == p {
		s.pod = nil
	}
}

func (p *pod) hasHook() bool {
	lifecycle := p.object.Spec.Containers[0].Lifecycle
	return lifecycle != nil && lifecycle.PreStop != nil
}

// terminate is what the kubelet does about a pod that has been deleted.
func (p *pod) terminate() {
	s := p.slot
	if p.deletedBy == "" || !s.reaches() || !p.frozen.IsZero() {
		return
	}
	if p.process != nil {
		p.stopProcess()
	}
	if p.process == nil && p.removed.IsZero() {
		s.logf("%s is gone", p.name)
		p.removed = s.now
		s.server.Pods.Delete(p.name)
	}
}

// stopProcess runs the hook, during which the process leads and works as ever, and then sends the signals.
func (p *pod) stopProcess() {
	s := p.slot
	process := p.process
	if !p.removed.IsZero() {
		if !s.during(p.killAt) {
			p.exit()
		}
		return
	}
	if process.lastGauges == nil {
		inTime := s.during(p.killAt.Add(-hookReserve))
		if inTime && p.hasHook() && len(process.jobs) > 0 {
			s.tally.hookWaits++
			return
		}
		if inTime {
			s.checkNothingAborted(process)
		}
		process.sigterm()
	}
	switch {
	case len(process.jobs) == 0 && !s.during(process.lingers):
		process.resign()
		p.exit()
	case !s.during(p.killAt):
		p.exit()
	}
}

// sigterm stops the queue and its gauges, and aborts what runs. Helm does not cancel an uninstall.
func (p *process) sigterm() {
	p.logf("%s gets SIGTERM", p.pod.name)
	p.lastGauges = new(p.gauges())
	if p.oneIn(3) {
		p.lingers = p.now.Add(p.upTo(3 * round))
	}
	for _, j := range p.jobs {
		if j.action != model.Uninstall {
			j.abort(p.lingers)
		}
	}
}

// resign gives the Lease up.
func (p *process) resign() {
	if p.lease().holder == p.identity {
		p.writeLease("", p.pod.clock(), time.Second)
	}
}

// authorized reports whether the API server accepts the process's token, which is bound to its pod.
func (p *process) authorized() bool {
	return p.pod.removed.IsZero() || p.during(p.pod.removed.Add(tokenCache))
}
