package snapshot

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"flux-sharder/internal/object"
	"flux-sharder/internal/timing"
)

// Trouble returns Kubernetes' own reason why a Deployment lacks a working pod, or "" if it gives none.
func (s *Snapshot) Trouble(d *appsv1.Deployment) string {
	selector, err := metav1.LabelSelectorAsSelector(d.Spec.Selector)
	if err != nil || d.Status.ReadyReplicas > 0 && d.Status.UnavailableReplicas == 0 {
		return ""
	}
	for _, c := range d.Status.Conditions {
		if c.Type == appsv1.DeploymentReplicaFailure && c.Status == corev1.ConditionTrue {
			return c.Message
		}
	}
	var reasons []string
	for i := range s.Pods {
		if pod := &s.Pods[i]; pod.DeletionTimestamp == nil && selector.Matches(labels.Set(pod.Labels)) {
			reasons = append(reasons, podTrouble(pod))
		}
	}
	// The pods come in no order, and the text must not change with it.
	return slices.Max(append(reasons, ""))
}

func podTrouble(pod *corev1.Pod) string {
	for _, c := range pod.Status.Conditions {
		if c.Type == corev1.PodScheduled && c.Status == corev1.ConditionFalse {
			return c.Reason + ": " + c.Message
		}
	}
	if pod.Status.Phase == corev1.PodFailed && pod.Status.Reason != "" {
		return pod.Status.Reason + ": " + pod.Status.Message
	}
	for _, c := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		waiting := c.State.Waiting
		ended := cmp.Or(c.State.Terminated, c.LastTerminationState.Terminated)
		switch {
		case c.Ready:
		case ended != nil && ended.ExitCode != 0:
			return fmt.Sprintf("container %s keeps ending with %s", c.Name, Exit(ended))
		case waiting != nil && waiting.Reason != "ContainerCreating" && waiting.Reason != "PodInitializing":
			return strings.TrimSuffix(waiting.Reason+": "+waiting.Message, ": ")
		}
	}
	return ""
}

// UnreadyLeader names the operator's pod that leads and fails its readiness probe, or is "". A process has a minute to pass it.
func (s *Snapshot) UnreadyLeader(now time.Time) string {
	lease := s.Lease(LeaderLease)
	if lease != nil && lease.Spec.RenewTime != nil {
		// The container's start is by its node's clock, and the Lease shows how far that is off.
		now = now.Add(lease.Spec.RenewTime.Sub(RenewedAt(lease)))
	}
	name, _, _ := strings.Cut(Holder(lease), "_")
	i := slices.IndexFunc(s.Pods, func(p corev1.Pod) bool { return p.Name == name && p.DeletionTimestamp == nil })
	if i < 0 || !slices.ContainsFunc(s.Pods[i].Status.ContainerStatuses, func(c corev1.ContainerStatus) bool {
		running := c.State.Running
		return c.Name == object.Manager && !c.Ready && running != nil && now.Sub(running.StartedAt.Time) >= timing.Persistent
	}) {
		return ""
	}
	return name
}

// Exit says how a container ended.
func Exit(ended *corev1.ContainerStateTerminated) string {
	return strings.TrimSuffix(fmt.Sprintf("exit code %d (%s)", ended.ExitCode, ended.Reason), " ()")
}

// OutOfMemory reports whether a container, which may not have ended, was killed for want of memory.
func OutOfMemory(ended *corev1.ContainerStateTerminated) bool {
	return ended != nil && ended.Reason == "OOMKilled"
}
