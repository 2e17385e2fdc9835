package fakeflux

import (
	"context"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// Held reports whether an action on the release is waiting for LetGo.
func (k *Kubelet) Held(ctx context.Context, release string) (bool, error) {
	return k.held(ctx, release, false)
}

// LetGo lets the release's held actions finish, and reports whether there was one. A later action
// with the same Values is held again.
func (k *Kubelet) LetGo(ctx context.Context, release string) (bool, error) {
	return k.held(ctx, release, true)
}

// Downloading reports whether a simulated controller is fetching the release's chart.
func (k *Kubelet) Downloading(release string) bool {
	_, found := k.downloading.Load(release)
	return found
}

// held knows that a real controller waits for the test chart's claim to be bound, or for its hook's
// pod to succeed. Nothing else here would do either.
func (k *Kubelet) held(ctx context.Context, release string, letGo bool) (bool, error) {
	if k.options.Mode != Real || k.options.Binary == "" || strings.HasPrefix(release, KustomizationPrefix) {
		return k.Storage.held(release, letGo) > 0, nil
	}
	namespace, name, _ := strings.Cut(release, "/")
	// helm-controller puts these labels on what it deploys, but not on hooks, which go by release name.
	claims, err := k.clientset.CoreV1().PersistentVolumeClaims("").List(ctx, metav1.ListOptions{
		LabelSelector: "helm.toolkit.fluxcd.io/namespace=" + namespace + ",helm.toolkit.fluxcd.io/name=" + name,
	})
	if err != nil {
		return false, err
	}
	for _, claim := range claims.Items {
		if claim.Status.Phase == corev1.ClaimPending {
			return true, k.setPhase(ctx, letGo, "persistentvolumeclaims", claim.ObjectMeta, string(corev1.ClaimBound))
		}
	}
	hooks, err := k.clientset.CoreV1().Pods(namespace).List(ctx, metav1.ListOptions{
		LabelSelector: "hook-of=" + name, FieldSelector: "status.phase=" + string(corev1.PodPending),
	})
	if err != nil || len(hooks.Items) == 0 {
		return false, err
	}
	return true, k.setPhase(ctx, letGo, "pods", hooks.Items[0].ObjectMeta, string(corev1.PodSucceeded))
}

func (k *Kubelet) setPhase(ctx context.Context, wanted bool, resource string, object metav1.ObjectMeta, phase string) error {
	if !wanted {
		return nil
	}
	return k.clientset.CoreV1().RESTClient().Patch(types.MergePatchType).Namespace(object.Namespace).Resource(resource).
		Name(object.Name).SubResource("status").Body([]byte(`{"status":{"phase":"` + phase + `"}}`)).Do(ctx).Error()
}
