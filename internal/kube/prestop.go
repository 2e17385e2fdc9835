package kube

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"

	"flux-sharder/internal/timing"
)

// PodsWithFailedPreStop returns the pods in Flux's namespace whose preStop hook has failed, for as long as
// the API server keeps the kubelet's events. The operator has no permission for this, and does not call it.
func (c *Client) PodsWithFailedPreStop(ctx context.Context) ([]corev1.ObjectReference, error) {
	// A command can do without these events, so a slow list of them must not hold it up.
	ctx, cancel := context.WithTimeout(ctx, timing.QuickRequest)
	defer cancel()

	var list corev1.EventList
	request := c.objects.Get().AbsPath("/api/v1/namespaces", c.Namespace, "events")
	err := request.Param("fieldSelector", "involvedObject.kind=Pod,reason=FailedPreStopHook").Do(ctx).Into(&list)
	if err != nil {
		return nil, fmt.Errorf("listing events: %w", err)
	}
	var pods []corev1.ObjectReference
	for _, event := range list.Items {
		pods = append(pods, event.InvolvedObject)
	}
	return pods, nil
}
