package snapshot_test

import (
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"flux-sharder/internal/snapshot"
)

func TestTroubleIsKubernetesOwnReason(t *testing.T) {
	waits := func(reason, message string, last *corev1.ContainerStateTerminated) corev1.PodStatus {
		return corev1.PodStatus{ContainerStatuses: []corev1.ContainerStatus{{
			Name: "manager", State: corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: reason, Message: message}},
			LastTerminationState: corev1.ContainerState{Terminated: last},
		}}}
	}
	pull, own := waits("ImagePullBackOff", "no such image", nil), map[string]string{"app": "shard"}
	for name, tc := range map[string]struct {
		status   appsv1.DeploymentStatus
		pod      corev1.PodStatus
		stranger bool
		want     string
	}{
		"quota": {status: appsv1.DeploymentStatus{Conditions: []appsv1.DeploymentCondition{{Type: appsv1.DeploymentReplicaFailure, Status: "True", Message: "exceeded quota"}}}, want: "exceeded quota"},
		"unschedulable": {
			pod:  corev1.PodStatus{Conditions: []corev1.PodCondition{{Type: corev1.PodScheduled, Status: "False", Reason: "Unschedulable", Message: "no nodes"}}},
			want: "Unschedulable: no nodes",
		},
		"image pull":               {pod: pull, want: "ImagePullBackOff: no such image"},
		"in an init container":     {pod: corev1.PodStatus{InitContainerStatuses: pull.ContainerStatuses}, want: "ImagePullBackOff: no such image"},
		"beside a pod that works":  {status: appsv1.DeploymentStatus{ReadyReplicas: 1, UnavailableReplicas: 1}, pod: pull, want: "ImagePullBackOff: no such image"},
		"out of memory":            {pod: waits("CrashLoopBackOff", "", &corev1.ContainerStateTerminated{ExitCode: 137, Reason: "OOMKilled"}), want: "container manager keeps ending with exit code 137 (OOMKilled)"},
		"evicted":                  {pod: corev1.PodStatus{Phase: corev1.PodFailed, Reason: "Evicted", Message: "low on disk"}, want: "Evicted: low on disk"},
		"only starting":            {pod: waits("ContainerCreating", "", nil)},
		"all wanted pods work":     {status: appsv1.DeploymentStatus{ReadyReplicas: 1}, pod: pull},
		"another Deployment's pod": {pod: pull, stranger: true},
	} {
		snap := snapshot.Snapshot{Pods: []corev1.Pod{{Status: tc.pod}}}
		if !tc.stranger {
			snap.Pods[0].Labels = own
		}
		if got := snap.Trouble(&appsv1.Deployment{Spec: appsv1.DeploymentSpec{Selector: &metav1.LabelSelector{MatchLabels: own}}, Status: tc.status}); got != tc.want {
			t.Errorf("%s: got %q, want %q", name, got, tc.want)
		}
	}
}
