package fleet

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"flux-sharder/internal/shard"
)

// workload is a Deployment that runs helm-controller.
type workload struct {
	*appsv1.Deployment
	reading
}

// process is a pod that runs helm-controller, or may still.
type process struct {
	*corev1.Pod
	reading
}

// reading is what is worth working out only once for each version of an object.
type reading struct {
	version string
	// controller is nil if there is no helm-controller, or if unreadable is set.
	controller *shard.Controller
	unreadable bool
	// templateHash and pods are for a Deployment.
	templateHash string
	pods         labels.Selector
}

// watches reports whether it selects a key.
func (r reading) watches(key string) bool { return r.controller != nil && r.controller.Watches(key) }

// workloads finds the helm-controllers in Flux's namespace.
type workloads struct {
	deployments []workload
	pods        []process
	readings    map[types.UID]reading
}

func (w *workloads) read(snap *Snapshot) workloads {
	next := workloads{readings: make(map[types.UID]reading, len(w.readings))}
	recall := func(meta *metav1.ObjectMeta, pod *corev1.PodSpec) (reading, bool) {
		if r, ok := w.readings[meta.UID]; ok && r.version == meta.ResourceVersion {
			return r, true
		}
		controller, err := shard.Inspect(pod)
		return reading{version: meta.ResourceVersion, controller: controller, unreadable: err != nil}, false
	}
	for i := range snap.Deployments {
		d := &snap.Deployments[i]
		r, known := recall(&d.ObjectMeta, &d.Spec.Template.Spec)
		if !known {
			r.templateHash = TemplateHash(d)
			if r.pods, _ = metav1.LabelSelectorAsSelector(d.Spec.Selector); r.pods == nil {
				r.pods = labels.Nothing()
			}
		}
		next.readings[d.UID] = r
		next.deployments = append(next.deployments, workload{d, r})
	}
	slices.SortFunc(next.deployments, func(a, b workload) int { return strings.Compare(a.Name, b.Name) })
	for i := range snap.Pods {
		p := &snap.Pods[i]
		r, _ := recall(&p.ObjectMeta, &p.Spec)
		next.readings[p.UID] = r
		if r.controller != nil && p.Status.Phase != corev1.PodSucceeded && p.Status.Phase != corev1.PodFailed {
			next.pods = append(next.pods, process{p, r})
		}
	}
	return next
}

// watched reports whether any Deployment or pod selects a key.
func (w *workloads) watched(key string) bool {
	return slices.ContainsFunc(w.deployments, func(d workload) bool { return d.watches(key) }) ||
		slices.ContainsFunc(w.pods, func(p process) bool { return p.watches(key) })
}

// overdue reports whether a deleted pod has outlived its grace period, as one on a lost node does.
func (p process) overdue(now time.Time) bool {
	return p.DeletionTimestamp != nil && now.After(p.DeletionTimestamp.Time)
}

// restartedAt is what `kubectl rollout restart` sets. On a shard it is no drift.
const restartedAt = "kubectl.kubernetes.io/restartedAt"

// TemplateHash identifies a Deployment's pod template.
func TemplateHash(d *appsv1.Deployment) string {
	template := d.Spec.Template
	template.Annotations = maps.Clone(template.Annotations)
	delete(template.Annotations, restartedAt)
	text, _ := json.Marshal(template) // an API type always encodes
	sum := sha256.Sum256(text)
	return hex.EncodeToString(sum[:8])
}

func scaledToZero(d *appsv1.Deployment) bool { return d.Spec.Replicas != nil && *d.Spec.Replicas == 0 }
