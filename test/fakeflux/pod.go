package fakeflux

import (
	"context"
	"encoding/json"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/uuid"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// restartDelay is the back-off after each crash but the first.
const restartDelay = 500 * time.Millisecond

// pod is what the simulated kubelet remembers of one Pod.
type pod struct {
	object           *corev1.Pod
	deployment, hash string
	ip               string
	created          time.Time

	container *container // nil while nothing runs
	started   time.Time
	crashed   time.Time
	reported  podState
	restarts  int32

	terminating, signalled, removed bool
}

// podState is what a Pod's status is made from.
type podState struct {
	waiting  string // why nothing runs, or empty
	restarts int32
	known    bool
}

func (p *pod) ready() bool { return p.reported.known && p.reported.waiting == "" && !p.terminating }

func (k *Kubelet) createPod(ctx context.Context, d *deployment) error {
	ip, err := claimAddress(ctx)
	if err != nil {
		return err
	}
	template := d.template.DeepCopy()
	object := &corev1.Pod{ObjectMeta: template.ObjectMeta, Spec: template.Spec}
	replicaSet := d.object.Name + "-" + d.hash
	object.Name, object.GenerateName = "", replicaSet+"-"
	object.Labels[appsv1.DefaultDeploymentUniqueLabelKey] = d.hash
	object.OwnerReferences = []metav1.OwnerReference{{
		APIVersion: "apps/v1", Kind: "ReplicaSet", Name: replicaSet, UID: uuid.NewUUID(), Controller: new(true),
	}}
	object.Spec.NodeName = "simulated-node"
	object, err = k.clientset.CoreV1().Pods(d.object.Namespace).Create(ctx, object, metav1.CreateOptions{})
	if err == nil {
		d.pods = append(d.pods, &pod{object: object, deployment: d.object.Name, hash: d.hash, ip: ip, created: time.Now()})
	}
	return err
}

func (p *pod) suffer(fault Fault) {
	c := p.container
	if c == nil {
		return
	}
	c.suffer(fault)
	if fault.CrashLoop || fault.NeverStarts || fault.NeverLeads != c.neverLeads {
		c.kill()
	}
}

func (k *Kubelet) syncPod(ctx context.Context, p *pod) error {
	if _, deleted := k.deleted.Load(p.object.UID); deleted || p.terminating {
		p.terminating = true
		return k.removePod(ctx, p)
	}
	if p.container != nil && p.container.exited() {
		p.container, p.crashed = nil, time.Now()
		p.restarts++
	}
	state := podState{restarts: p.restarts, known: true}
	if p.container == nil {
		fault := k.faultOf(p)
		if state.waiting = p.obstacle(fault); state.waiting == "" {
			k.logf("pod %s: starting helm-controller", p.object.Name)
			p.container, p.started = k.startContainer(ctx, p, fault), time.Now()
		}
	}
	if state == p.reported {
		return nil
	}
	return k.reportPod(ctx, p, state)
}

// obstacle returns why the container cannot start now, in the kubelet's words.
func (p *pod) obstacle(fault Fault) string {
	switch {
	case fault.NeverStarts:
		return "ImagePullBackOff"
	case time.Since(p.created) < fault.StartDelay:
		return "ContainerCreating"
	case fault.CrashLoop, p.restarts > 1 && time.Since(p.crashed) < restartDelay:
		return "CrashLoopBackOff"
	default:
		return ""
	}
}

// removePod marks the Pod as terminating, stops its process, and deletes it once that has exited.
func (k *Kubelet) removePod(ctx context.Context, p *pod) error {
	pods := k.clientset.CoreV1().Pods(p.object.Namespace)
	if !p.signalled {
		if err := pods.Delete(ctx, p.object.Name, metav1.DeleteOptions{}); client.IgnoreNotFound(err) != nil {
			return err
		}
		p.signalled = true
	}
	if c := p.container; c != nil && !c.exited() {
		if c.gate.shut() {
			c.stop(errKilled) // a frozen process outlasts its grace period
		}
		c.stop(errTerminated)
		return nil
	}
	err := client.IgnoreNotFound(pods.Delete(ctx, p.object.Name, *metav1.NewDeleteOptions(0)))
	p.removed = err == nil
	return err
}

func (k *Kubelet) reportPod(ctx context.Context, p *pod, state podState) error {
	status := corev1.PodStatus{Phase: corev1.PodRunning, PodIP: p.ip, PodIPs: []corev1.PodIP{{IP: p.ip}}}
	ready := corev1.ConditionTrue
	inner := corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: metav1.NewTime(p.started)}}
	if state.waiting != "" {
		ready = corev1.ConditionFalse
		inner = corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: state.waiting}}
		if p.started.IsZero() && state.waiting != "CrashLoopBackOff" {
			status.Phase = corev1.PodPending
		}
	}
	var last corev1.ContainerState
	if state.restarts > 0 {
		last.Terminated = &corev1.ContainerStateTerminated{ExitCode: 137, Reason: "Error", FinishedAt: metav1.NewTime(p.crashed)}
	}
	status.Conditions = []corev1.PodCondition{{Type: corev1.PodReady, Status: ready, LastTransitionTime: metav1.Now()}}
	for _, c := range p.object.Spec.Containers {
		status.ContainerStatuses = append(status.ContainerStatuses, corev1.ContainerStatus{
			Name: c.Name, Image: c.Image, Ready: state.waiting == "", RestartCount: state.restarts,
			State: inner, LastTerminationState: last,
		})
	}
	patch, err := json.Marshal(map[string]any{"status": status})
	if err != nil {
		return err
	}
	_, err = k.clientset.CoreV1().Pods(p.object.Namespace).Patch(ctx, p.object.Name, types.MergePatchType, patch, metav1.PatchOptions{}, "status")
	if err == nil {
		p.reported = state
	}
	return err
}
