package fakeflux

import (
	"context"
	"crypto/sha256"
	"fmt"
	"strings"
	"time"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"flux-sharder/test/model"
)

// program is what sets one controller apart from the other.
type program struct {
	name string
	// kind is in lower case, as the metrics have it.
	kind  string
	api   schema.GroupVersion
	empty model.Object
	// reconcile returns when to look at the object again; zero is never. An error means back off.
	reconcile func(context.Context, *controller, model.Object) (time.Duration, error)
}

var (
	helm      = &program{"helm-controller", "helmrelease", helmv2.GroupVersion, &helmv2.HelmRelease{}, reconcileRelease}
	kustomize = &program{"kustomize-controller", "kustomization", kustomizev1.GroupVersion, &kustomizev1.Kustomization{}, reconcileKustomization}
)

func (p *program) resource() string { return p.kind + "s" }

// LeaseName returns the name of the Lease that helm-controller takes when it runs with a selector.
func LeaseName(selector string) string { return helm.lease(selector) }

// KustomizeLeaseName is LeaseName for kustomize-controller.
func KustomizeLeaseName(selector string) string { return kustomize.lease(selector) }

func (p *program) lease(selector string) string {
	base := p.name + "-leader-election"
	if selector == "" {
		return base
	}
	sum := sha256.Sum256([]byte(selector))
	return fmt.Sprintf("%s-%x", base, sum[:4])
}

// slotsOf returns one for each controller that a pod runs. A flux-aio pod can run both.
func slotsOf(pod *corev1.PodSpec) (slots []*slot) {
	for _, p := range []*program{helm, kustomize} {
		for i, c := range pod.Containers {
			if c.Name == p.name || strings.Contains(c.Image, p.name) {
				slots = append(slots, &slot{program: p, spec: &pod.Containers[i]})
				break
			}
		}
	}
	return slots
}
