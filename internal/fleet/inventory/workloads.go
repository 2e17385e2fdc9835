package inventory

import (
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"flux-sharder/internal/clone"
	"flux-sharder/internal/snapshot"
)

// workload is a Deployment in Flux's namespace.
type workload struct {
	*appsv1.Deployment
	reading
}

// process is a pod that runs the controller, or may still.
type process struct {
	*corev1.Pod
	reading
}

// reading is what is worth working out only once for each version of a Deployment or pod.
type reading struct {
	version string
	// controller is nil if it runs none, or its arguments cannot be read. keys are those that its selector names.
	controller *clone.Controller
	keys       []string
	// templateHash and pods are for a Deployment.
	templateHash string
	pods         labels.Selector
}

// watches reports whether it selects a key.
func (r reading) watches(key string) bool { return r.controller != nil && r.controller.Watches(key) }

type workloads struct {
	deployments []workload
	pods        []process
	readings    map[types.UID]reading
}

func (w workloads) read(program *clone.Program, snap *snapshot.Snapshot) workloads {
	next := workloads{readings: make(map[types.UID]reading, len(w.readings))}
	recall := func(meta *metav1.ObjectMeta, pod *corev1.PodSpec) (reading, bool) {
		if r, ok := w.readings[meta.UID]; ok && r.version == meta.ResourceVersion {
			return r, true
		}
		r := reading{version: meta.ResourceVersion}
		if r.controller, _ = program.Inspect(pod); r.controller != nil {
			r.keys = r.controller.Keys()
		}
		return r, false
	}
	for i := range snap.Deployments {
		d := &snap.Deployments[i]
		r, known := recall(&d.ObjectMeta, &d.Spec.Template.Spec)
		if !known {
			r.templateHash = clone.TemplateHash(d)
			r.pods, _ = metav1.LabelSelectorAsSelector(d.Spec.Selector)
		}
		next.readings[d.UID], next.deployments = r, append(next.deployments, workload{d, r})
	}
	slices.SortFunc(next.deployments, func(a, b workload) int { return strings.Compare(a.Name, b.Name) })
	for i := range snap.Pods {
		p := &snap.Pods[i]
		r, _ := recall(&p.ObjectMeta, &p.Spec)
		if next.readings[p.UID] = r; r.controller != nil && p.Status.Phase != corev1.PodSucceeded && p.Status.Phase != corev1.PodFailed {
			next.pods = append(next.pods, process{p, r})
		}
	}
	return next
}

// overdue reports whether a deleted pod has outlived its grace period, as one on a lost node does.
func (p process) overdue(now time.Time) bool {
	return p.DeletionTimestamp != nil && now.After(p.DeletionTimestamp.Time)
}

// Watchers returns the Deployments that select a key.
func (inv *Inventory) Watchers(key string) (found []*appsv1.Deployment) {
	for _, w := range inv.workloads.deployments {
		if w.watches(key) {
			found = append(found, w.Deployment)
		}
	}
	return found
}

// Unwatched reports whether no controller, nor what is left of one, selects a key.
func (inv *Inventory) Unwatched(key string) bool {
	// One that we retire cannot be fenced, so whoever scales it to zero frees what it left marked.
	stopped := func(sh *Shard) bool {
		d := sh.Deployment
		return (sh.Stopped() || sh.Ownership == Retiring && ScaledToZero(d)) && d.Status.ObservedGeneration >= d.Generation && d.Status.Replicas == 0
	}
	// A wanted shard's Deployment may exist before our cache shows it.
	if sh := inv.Shard(key); sh != nil && !stopped(sh) && (sh.Deployment != nil || sh.Wanted && inv.Mode == Normal) {
		return false
	}
	return !slices.ContainsFunc(inv.workloads.pods, func(p process) bool { return p.watches(key) }) &&
		!slices.ContainsFunc(inv.Watchers(key), func(d *appsv1.Deployment) bool {
			return !slices.ContainsFunc(inv.Shards, func(sh *Shard) bool { return sh.Deployment == d && stopped(sh) })
		})
}

// ScaledToZero reports whether a Deployment is to have no pod.
func ScaledToZero(d *appsv1.Deployment) bool { return d.Spec.Replicas != nil && *d.Spec.Replicas == 0 }
