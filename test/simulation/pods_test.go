package simulation

import (
	"slices"
	"strconv"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"flux-sharder/internal/fleet/shards"
	"flux-sharder/internal/object"
	"flux-sharder/internal/snapshot"
)

// An image's registry says how it behaves in a shard. The main controller runs them all well.
const (
	goodImage = "good"
	// muteImage never takes its Lease, and blindImage cannot fetch charts.
	muteImage  = "mute"
	blindImage = "blind"
)

func (w *world) fullImage(image string) string { return image + "/" + w.main.name + ":v1.6.0" }

func (w *world) mainDeployment(image string) *appsv1.Deployment {
	labels := map[string]string{"app": w.main.name}
	d := &appsv1.Deployment{
		ObjectMeta: metav1.ObjectMeta{Namespace: fluxNamespace, Name: w.main.name, UID: types.UID(w.main.name)},
		Spec: appsv1.DeploymentSpec{
			Selector: &metav1.LabelSelector{MatchLabels: labels},
			Template: corev1.PodTemplateSpec{
				ObjectMeta: metav1.ObjectMeta{Labels: labels},
				Spec: corev1.PodSpec{TerminationGracePeriodSeconds: new(w.model.gracePeriod()), Containers: []corev1.Container{{Name: "manager", Image: w.fullImage(image), Args: []string{
					"--watch-label-selector=!" + object.KeyLabel,
					"--enable-leader-election",
					"--concurrent=" + strconv.Itoa(workers),
					"--leader-election-lease-duration=" + leaseDuration.String(),
					"--leader-election-retry-period=" + round.String(),
				}}}},
			},
		},
	}
	if w.bundled {
		bundle(&d.Spec.Template.Spec)
	}
	return d
}

func imageOf(d *appsv1.Deployment) string {
	image, _, _ := strings.Cut(d.Spec.Template.Spec.Containers[0].Image, "/")
	return image
}

func good(image string) bool { return strings.HasPrefix(image, "good") }

// statusOf is what the Deployment controller says in the end. It counts no pod that is being
// deleted. Readiness is only a ping: a pod that is of no use passes it too.
func statusOf(d *appsv1.Deployment) appsv1.DeploymentStatus {
	n := ptr.Deref(d.Spec.Replicas, 1)
	return appsv1.DeploymentStatus{ObservedGeneration: d.Generation, Replicas: n, ReadyReplicas: n, UpdatedReplicas: n}
}

// slot is the place of one controller: its Lease, its pods, and the faults that afflict it.
type slot struct {
	*world
	key, name, leaseName string
	// pod is the one that its Deployment counts, or nil. The pods also hold those that
	// have been deleted, for as long as their object or their process is left.
	pod  *pod
	pods []*pod
	// Each fault lasts until the time given. On a lost node the processes work on and reach nothing.
	lost, looping, mute time.Time
	// Its watch delivers nothing while it is stalled, and each event after lag while it is lagging.
	stalled, lagging time.Time
	lag              time.Duration
	// slowWrites is until when the unlocked part of each status is slow to land.
	slowWrites time.Time
}

// lease does not exist while its version is "".
type lease struct {
	version, holder string
	duration        time.Duration
}

func (s *slot) lease() lease {
	l := s.server.Leases.Get(s.leaseName)
	if l == nil {
		return lease{}
	}
	return lease{version: l.ResourceVersion, holder: snapshot.Holder(l), duration: time.Duration(*l.Spec.LeaseDurationSeconds) * time.Second}
}

func (s *slot) writeLease(holder string, renewed time.Time, duration time.Duration) {
	s.server.Leases.Store(&coordinationv1.Lease{
		ObjectMeta: metav1.ObjectMeta{Name: s.leaseName},
		Spec: coordinationv1.LeaseSpec{
			HolderIdentity:       &holder,
			RenewTime:            &metav1.MicroTime{Time: renewed},
			LeaseDurationSeconds: new(int32(duration.Seconds())),
		},
	})
}

type pod struct {
	slot        *slot
	name, image string
	// object is what the API server has, and container what the kubelet knows.
	object    corev1.Pod
	container corev1.ContainerStatus
	// skew is how far its node's clock is off.
	skew time.Duration
	// process is nil until restartAt.
	process   *process
	restartAt time.Time
	backoff   time.Duration
	// frozen is until when its node does nothing, or zero. The process then thaws, or is killed.
	frozen time.Time
	thaws  bool
	// deletedBy is what has deleted it, or "". It gets SIGKILL at killAt, and its object is gone since removed.
	deletedBy       string
	killAt, removed time.Time
}

// process returns the process that leads, or else the one that waits to, or nil.
func (s *slot) process() *process {
	for _, p := range slices.Backward(s.pods) {
		if p.process != nil && p.process.leading && p.removed.IsZero() {
			return p.process
		}
	}
	if s.pod == nil {
		return nil
	}
	return s.pod.process
}

// processes yields all that exist, which can be more than one while a pod is being replaced.
func (s *slot) processes(yield func(*process) bool) {
	for _, p := range s.pods {
		if p.process != nil && !yield(p.process) {
			return
		}
	}
}

// listed reports whether the API server has a pod of the slot.
func (s *slot) listed() bool {
	return slices.ContainsFunc(s.pods, func(p *pod) bool { return p.removed.IsZero() })
}

func (p *pod) clock() time.Time { return p.slot.now.Add(p.skew) }

func (s *slot) reaches() bool { return !s.during(s.outage) && !s.during(s.lost) }

func (s *slot) turn() {
	if s.key != "" {
		s.tendDeployment()
		s.tendPods()
	}
	for _, p := range s.pods {
		p.turn()
		p.report()
	}
	s.forgetPods()
}

// beat is a turn between two rounds, in which only the workers and the hooks go on.
func (s *slot) beat() {
	for p := range s.processes {
		if p.leading && p.canWrite() {
			p.reconcile()
		}
		p.pod.terminate()
	}
	s.forgetPods()
}

func (s *slot) forgetPods() {
	s.pods = slices.DeleteFunc(s.pods, func(p *pod) bool { return p.process == nil && !p.removed.IsZero() })
}

// turn is that of the kubelet and of the process.
func (p *pod) turn() {
	s := p.slot
	if s.during(p.frozen) {
		return
	}
	if !p.frozen.IsZero() {
		p.thaw()
	}
	switch {
	case p.process == nil:
		p.restart()
	case s.during(s.looping) && s.oneIn(2):
		p.crash("crash loop")
	default:
		p.process.turn()
	}
	p.terminate()
}

func (p *pod) restart() {
	s := p.slot
	switch {
	case p.deletedBy != "":
	case !s.during(p.restartAt):
		p.process = &process{slot: s, pod: p, identity: p.name + "_" + s.nextVersion()}
		p.setState(corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: p.seconds()}})
	case p.container.State.Terminated != nil:
		p.setState(corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "CrashLoopBackOff"}})
	}
}

// freeze stops the node on which the slot's controller runs.
func (s *slot) freeze(until time.Time, thaws bool) {
	if p := s.process(); p != nil {
		p.pod.frozen = until
		p.pod.thaws = thaws
	}
}

// thaw lets a frozen process go on where it was. It has all of its time to renew the Lease before it.
func (p *pod) thaw() {
	p.frozen = time.Time{}
	if p.process == nil {
		return
	}
	// The replacement of an evicted pod takes the Lease by itself, and works before the operator can have revoked the token.
	superseded := p.process.superseded && p.process.authorized()
	if !p.thaws || superseded {
		p.crash("frozen")
		return
	}
	p.slot.logf("%s thaws", p.name)
	p.slot.tally.thaws++
	p.process.deadline = p.slot.now.Add(leaseDuration)
	if !p.removed.IsZero() {
		// Its kubelet takes a while to learn that the pod is gone.
		p.killAt = p.slot.now.Add(p.slot.upTo(leaseDuration))
	}
}

// seconds is the time as a pod's status has it.
func (p *pod) seconds() metav1.Time { return metav1.NewTime(p.clock().Truncate(time.Second)) }

func (p *pod) setState(state corev1.ContainerState) {
	c := &p.container
	if c.State.Terminated != nil {
		c.LastTerminationState = c.State
	}
	if state.Running != nil && c.LastTerminationState.Terminated != nil {
		c.RestartCount++
	}
	c.State = state
	c.Ready = state.Running != nil
}

// report is the kubelet's write of the pod's status.
func (p *pod) report() {
	status := &p.object.Status
	if !p.slot.reaches() || !p.frozen.IsZero() || !p.removed.IsZero() || status.ContainerStatuses[0].State == p.container.State {
		return
	}
	status.Phase = corev1.PodRunning
	status.ContainerStatuses = []corev1.ContainerStatus{p.container}
	p.slot.server.Pods.Store(&p.object)
}

func (s *slot) tendDeployment() {
	if d := s.deployment(s.name); d != nil && d.Status.ObservedGeneration < d.Generation && !s.during(s.outage) {
		s.putDeployment(d)
	}
}

// tendPods is the Deployment controller. With the strategy Recreate it waits for the pods
// of an older template, but the replacement of an evicted pod starts beside it.
func (s *slot) tendPods() {
	if s.during(s.outage) {
		return
	}
	d := s.deployment(s.name)
	wanted := d != nil && !shards.ScaledToZero(d)
	outdated := func(p *pod) bool { return p.removed.IsZero() && p.image != imageOf(d) }
	switch {
	case s.pod != nil && !wanted:
		s.pod.delete("stop")
	case s.pod != nil && outdated(s.pod):
		s.pod.delete("roll")
	case s.pod != nil || !wanted:
	case d.Spec.Strategy.Type != appsv1.RecreateDeploymentStrategyType || !slices.ContainsFunc(s.pods, outdated):
		s.startPod(d)
	}
}

func (s *slot) startPod(d *appsv1.Deployment) {
	serial := s.nextVersion()
	name := d.Name + "-" + serial
	p := &pod{
		slot:  s,
		name:  name,
		image: imageOf(d),
		container: corev1.ContainerStatus{
			Name:  "manager",
			State: corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "ContainerCreating"}},
		},
		// No renewal falls on a whole second.
		skew: s.skew() + time.Second/4,
	}
	p.object = corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: name, UID: types.UID(name), Labels: d.Spec.Template.Labels},
		Spec:       d.Spec.Template.Spec,
		Status: corev1.PodStatus{
			Phase:             corev1.PodPending,
			PodIP:             "::" + serial,
			StartTime:         new(metav1.NewTime(p.clock())),
			ContainerStatuses: []corev1.ContainerStatus{p.container},
		},
	}
	p.object.Spec.NodeName = "node"
	s.server.Pods.Store(&p.object)
	s.pod = p
	s.pods = append(s.pods, p)
}

// exit ends the process.
func (p *pod) exit() {
	p.process = nil
	p.setState(corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{ExitCode: 1, FinishedAt: p.seconds()}})
}

// kill kills the slot's controller.
func (s *slot) kill() {
	if p := s.process(); p != nil {
		p.pod.crash("kill -9")
	}
}

// crash kills the process. The kubelet restarts it at once, and later each further time.
func (p *pod) crash(why string) {
	p.slot.logf("%s crashes: %s", object.Where(p.slot.key), why)
	p.exit()
	p.restartAt = p.slot.now.Add(p.backoff)
	p.backoff = min(max(2*p.backoff, 10*time.Second), 40*time.Second)
}

// enforceDeadline ends a leader that has failed to renew, at the last moment that client-go allows.
func (s *slot) enforceDeadline() {
	for p := range s.processes {
		if p.leading && p.pod.frozen.IsZero() && !s.during(p.deadline) {
			s.logf("%s exits: Lease lost", s.key)
			p.pod.exit()
		}
	}
}
