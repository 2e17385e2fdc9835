package simulation

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"flux-sharder/internal/fleet/inventory"
	"flux-sharder/internal/object"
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
	return &appsv1.Deployment{
		ObjectMeta: metav1.ObjectMeta{Namespace: fluxNamespace, Name: w.main.name, UID: types.UID(w.main.name)},
		Spec: appsv1.DeploymentSpec{
			Selector: &metav1.LabelSelector{MatchLabels: labels},
			Template: corev1.PodTemplateSpec{
				ObjectMeta: metav1.ObjectMeta{Labels: labels},
				Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "manager", Image: w.fullImage(image), Args: []string{
					"--watch-label-selector=!" + object.KeyLabel,
					"--enable-leader-election",
					"--concurrent=" + strconv.Itoa(workers),
					"--leader-election-lease-duration=" + leaseDuration.String(),
					"--leader-election-retry-period=" + round.String(),
				}}}},
			},
		},
	}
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

// slot is the place of one controller: its Lease, its pod, and the faults that afflict it.
type slot struct {
	*world
	key, name, leaseName string
	lease                lease
	pod                  *pod
	// Each fault lasts until the time given. A lost node's process works on and
	// reaches nothing; a frozen one does nothing, and is killed in the end.
	lost, frozen, looping, mute, stalled, refused time.Time
}

// lease does not exist while its version is "".
type lease struct {
	version, holder string
	renewed         time.Time
	duration        time.Duration
}

type pod struct {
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
}

func (s *slot) process() *process {
	if s.pod == nil {
		return nil
	}
	return s.pod.process
}

func (s *slot) clock() time.Time { return s.now.Add(s.pod.skew) }

func (s *slot) reaches() bool { return !s.during(s.outage) && !s.during(s.lost) }

func (s *slot) turn() {
	if s.key != "" {
		s.tendDeployment()
		s.tendPod()
	}
	defer s.report()
	switch p := s.process(); {
	case s.pod == nil || s.during(s.frozen):
	case p == nil:
		if !s.during(s.pod.restartAt) {
			s.pod.process = &process{slot: s, identity: s.pod.name + "_" + s.nextVersion()}
			s.setState(corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: s.seconds()}})
		} else if s.pod.container.State.Terminated != nil {
			s.setState(corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "CrashLoopBackOff"}})
		}
	case !s.frozen.IsZero():
		s.frozen = time.Time{}
		s.crash("frozen")
	case s.during(s.looping) && s.oneIn(2):
		s.crash("crash loop")
	default:
		p.turn()
	}
}

// beat is a turn between two rounds, in which only the workers go on.
func (s *slot) beat() {
	if p := s.process(); p != nil && p.leading && s.reaches() && s.frozen.IsZero() {
		p.reconcile()
	}
}

// seconds is the time as a pod's status has it.
func (s *slot) seconds() metav1.Time { return metav1.NewTime(s.clock().Truncate(time.Second)) }

func (s *slot) setState(state corev1.ContainerState) {
	c := &s.pod.container
	if c.State.Terminated != nil {
		c.LastTerminationState = c.State
	}
	if state.Running != nil && c.LastTerminationState.Terminated != nil {
		c.RestartCount++
	}
	c.State, c.Ready = state, state.Running != nil
}

// report is the kubelet's write of the pod's status.
func (s *slot) report() {
	if p := s.pod; p != nil && s.reaches() && p.object.Status.ContainerStatuses[0].State != p.container.State {
		p.object.ResourceVersion, p.object.Status.ContainerStatuses = s.nextVersion(), []corev1.ContainerStatus{p.container}
	}
}

func (s *slot) tendDeployment() {
	if d := s.deployment(s.name); d != nil && d.Status.ObservedGeneration < d.Generation && !s.during(s.outage) {
		s.putDeployment(d)
		s.deployment(s.name).Status = statusOf(d)
	}
}

// tendPod is the Deployment controller with the strategy Recreate, and the kubelet.
func (s *slot) tendPod() {
	if !s.reaches() {
		return
	}
	switch d := s.deployment(s.name); {
	case s.pod != nil && (d == nil || inventory.ScaledToZero(d) || imageOf(d) != s.pod.image):
		s.stop()
	case s.pod == nil && d != nil && !inventory.ScaledToZero(d):
		s.startPod(d)
	}
}

func (s *slot) startPod(d *appsv1.Deployment) {
	name, container := d.Name+"-"+s.nextVersion(), corev1.ContainerStatus{Name: "manager"}
	// No renewal falls on a whole second.
	s.pod = &pod{name: name, image: imageOf(d), container: container, skew: s.skew() + time.Second/4, object: corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: name, UID: types.UID(name), ResourceVersion: s.nextVersion(), Labels: d.Spec.Template.Labels},
		Spec:       d.Spec.Template.Spec,
		Status: corev1.PodStatus{
			Phase: corev1.PodRunning, PodIP: fmt.Sprintf("127.1.%d.%d", s.version>>8&255, s.version&255), ContainerStatuses: []corev1.ContainerStatus{container},
		},
	}}
	s.pod.object.Spec.NodeName, s.pod.object.Status.StartTime = "node", new(metav1.NewTime(s.now.Add(s.pod.skew)))
}

// exit ends the process.
func (s *slot) exit() {
	s.pod.process = nil
	s.setState(corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{ExitCode: 1, FinishedAt: s.seconds()}})
}

// stop is SIGTERM, which aborts what runs and gives the Lease up.
func (s *slot) stop() {
	if p := s.process(); p != nil && s.lease.holder == p.identity && !s.during(s.frozen) {
		s.lease = lease{version: s.nextVersion(), renewed: p.clock(), duration: time.Second}
	}
	s.logf("%s stops", s.key)
	s.pod, s.frozen = nil, time.Time{}
}

// crash kills the process. The kubelet restarts it at once, and later each further time.
func (s *slot) crash(why string) {
	if s.process() == nil {
		return
	}
	s.logf("%s crashes: %s", object.Where(s.key), why)
	s.exit()
	s.pod.restartAt = s.now.Add(s.pod.backoff)
	s.pod.backoff = min(max(2*s.pod.backoff, 10*time.Second), 40*time.Second)
}

// enforceDeadline ends a leader that has failed to renew, at the last moment that client-go allows.
func (s *slot) enforceDeadline() {
	if p := s.process(); p != nil && p.leading && !s.during(s.frozen) && s.now.Sub(p.renewed) >= leaseDuration {
		s.logf("%s exits: Lease lost", s.key)
		s.exit()
	}
}
