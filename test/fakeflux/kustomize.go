package fakeflux

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"time"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	fluxmeta "github.com/fluxcd/pkg/apis/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"flux-sharder/test/model"
)

// cacheWait is the most that a reconcile of a Kustomization waits for the cache at its end.
const cacheWait = 10 * time.Second

// kustomizeHost is the model.KustomizeHost whose steps behave as a Commit says.
type kustomizeHost struct {
	*host
	k      *kustomizev1.Kustomization
	commit *artifact
}

func reconcileKustomization(ctx context.Context, c *controller, object model.Object) (time.Duration, error) {
	k := object.(*kustomizev1.Kustomization)
	name := nameOf(k)
	h := &kustomizeHost{host: &host{controller: c, ctx: ctx, name: name, subject: KustomizationPrefix + name}, k: k}
	after, err := model.ReconcileKustomization(h, k)
	// The real controller does not wait. Here a busy machine must not make the next reconcile start from an older status.
	h.Poll(cacheWait, func() bool {
		cached, ok := h.Cached().(*kustomizev1.Kustomization)
		return !ok || digest(timelessStatus(cached)) == digest(timelessStatus(k))
	})
	return after, err
}

// timelessStatus leaves out the times of the conditions, since a save stamps them again.
func timelessStatus(k *kustomizev1.Kustomization) *kustomizev1.KustomizationStatus {
	status := k.Status.DeepCopy()
	for i := range status.Conditions {
		status.Conditions[i].LastTransitionTime = metav1.Time{}
	}
	return status
}

func (h *kustomizeHost) Revision() (string, error) {
	h.commit = h.kubelet.sources.get(model.SourceOf(h.k))
	if h.commit == nil {
		message := fmt.Sprintf("GitRepository.source.toolkit.fluxcd.io %q not found", h.k.Spec.SourceRef.Name)
		return "", &model.Failure{Reason: fluxmeta.ArtifactFailedReason, Message: message}
	}
	return h.commit.revision(), nil
}

// take runs a step as the commit says. Only a health check has a time limit.
func (h *kustomizeHost) take(step Step) error {
	c := conduct{limit: math.MaxInt64, held: h.commit.Hold == step, kills: h.commit.Kill == step}
	if step == Apply {
		c.takes = h.commit.Duration
	}
	if step == Check {
		c.limit = h.k.GetTimeout()
	}
	return h.run(string(step), c)
}

func (h *kustomizeHost) Fetch() error {
	if err := h.downloads.pass(h.ctx); err != nil {
		return err
	}
	if err := h.take(Fetch); err != nil {
		return err
	}
	if h.noCharts.Load() {
		message := "failed to download archive: " + h.refusedDownload(h.commit.path)
		return &model.Failure{Reason: fluxmeta.ArtifactFailedReason, Message: message}
	}
	return nil
}

func (h *kustomizeHost) Build() error {
	select {
	case h.building <- struct{}{}:
		defer func() { <-h.building }()
	case <-h.ctx.Done():
		return h.ctx.Err()
	}
	if err := h.take(Build); err != nil {
		return err
	}
	if h.commit.Broken {
		return &model.Failure{Reason: fluxmeta.BuildFailedReason, Message: "kustomize build failed: broken on purpose"}
	}
	return nil
}

func (h *kustomizeHost) Apply(known []string) ([]string, error) {
	if err := h.take(Apply); err != nil {
		return nil, err
	}
	if h.commit.Refused {
		return nil, &model.Failure{Reason: fluxmeta.ReconciliationFailedReason, Message: "dry-run failed (Invalid): refused on purpose"}
	}
	ids := h.commit.inventory(cmp.Or(h.k.Spec.TargetNamespace, h.k.Namespace))
	for _, kind := range h.storage.replace(h.subject, known, applied{commit: h.commit, ids: ids}) {
		h.storage.harm(kind, h.container, h.subject)
	}
	return ids, nil
}

// Prune has nothing to do, as Apply has replaced what was there.
func (*kustomizeHost) Prune([]string) error { return nil }

func (h *kustomizeHost) CheckHealth() error {
	if h.take(Check) != nil || h.commit.Unhealthy {
		return &model.Failure{Reason: fluxmeta.HealthCheckFailedReason, Message: "timeout waiting for its objects"}
	}
	return nil
}

func (h *kustomizeHost) Delete([]string) error {
	h.commit = h.storage.lastApplied(h.subject)
	if h.commit == nil {
		return nil
	}
	if err := h.take(Prune); err != nil {
		return err
	}
	h.storage.replace(h.subject, nil, applied{})
	return nil
}
