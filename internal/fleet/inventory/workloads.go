package inventory

import (
	"cmp"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"flux-sharder/internal/clone"
	"flux-sharder/internal/object"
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
	// controller is nil if it runs none. keys are those that its selector names.
	controller *clone.Controller
	keys       []string
	// unreadable says why its arguments cannot be read. It may select anything then, until it is identified.
	unreadable string
	// These are for a Deployment. overrides is its --override-manager that matches us.
	templateHash, overrides string
	pods                    labels.Selector
}

// watches reports whether it selects a key.
func (r reading) watches(key string) bool { return r.controller != nil && r.controller.Watches(key) }

// unknown reports whether nothing is known of its selector.
func (r reading) unknown() bool { return r.controller != nil && r.controller.Selector == nil }

type workloads struct {
	deployments []workload
	pods        []process
	readings    map[types.UID]reading
}

func (w workloads) read(settings *Settings, snap *snapshot.Snapshot) workloads {
	program, next := settings.Program, workloads{readings: make(map[types.UID]reading, len(w.readings))}
	recall := func(meta *metav1.ObjectMeta, pod *corev1.PodSpec) (reading, bool) {
		if r, ok := w.readings[meta.UID]; ok && r.version == meta.ResourceVersion {
			return r, true
		}
		r := reading{version: meta.ResourceVersion}
		var err error
		if r.controller, err = program.Inspect(pod); err != nil {
			r.controller, r.unreadable = &clone.Controller{}, strings.ReplaceAll(err.Error(), "\n", "; ")
		} else if r.controller != nil {
			r.keys = r.controller.Keys()
		}
		return r, false
	}
	for i := range snap.Deployments {
		d := &snap.Deployments[i]
		r, known := recall(&d.ObjectMeta, &d.Spec.Template.Spec)
		if !known {
			r.templateHash, r.overrides = clone.TemplateHash(d), program.Overrides(&d.Spec.Template.Spec, object.Manager)
			if last := w.readings[d.UID]; r.unknown() && last.templateHash == r.templateHash {
				r.controller, r.keys = last.controller, last.keys
			}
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
	next.identify(settings, snap)
	return next
}

// identify learns the selector of a pod whose arguments cannot be read, and that of its Deployment, from the Lease that it holds.
func (w workloads) identify(settings *Settings, snap *snapshot.Snapshot) {
	for i := range w.pods {
		p := &w.pods[i]
		if p.unreadable == "" {
			continue
		}
		if held := slices.IndexFunc(snap.Leases, func(l coordinationv1.Lease) bool { return strings.HasPrefix(snapshot.Holder(&l), p.Name+"_") }); p.unknown() && held >= 0 {
			p.controller = cmp.Or(settings.Program.Identify(&p.Spec, snap.Leases[held].Name, settings.Clone.Pool), p.controller)
			p.keys = p.controller.Keys()
			w.readings[p.UID] = p.reading
		}
		for j := range w.deployments {
			if d := &w.deployments[j]; d.unknown() && d.runs(*p) && p.DeletionTimestamp == nil && d.Status.UpdatedReplicas == d.Status.Replicas {
				d.controller, d.keys = p.controller, p.keys
				w.readings[d.UID] = d.reading
			}
		}
	}
}

// runs reports whether a pod is one of the Deployment's.
func (r reading) runs(p process) bool { return r.pods != nil && r.pods.Matches(labels.Set(p.Labels)) }

// beside leaves out the controllers that can select no object of the main controller's or of its shards'.
func (w workloads) beside(main *clone.Main) workloads {
	if main == nil || len(main.OtherRequirements()) == 0 {
		return w
	}
	apart := func(meta *metav1.ObjectMeta, r reading) bool {
		return r.controller != nil && meta.Labels[clone.ManagedByLabel] != object.Manager && main.Disjoint(r.controller)
	}
	w.pods = slices.DeleteFunc(slices.Clone(w.pods), func(p process) bool { return apart(&p.ObjectMeta, p.reading) })
	w.deployments = slices.Clone(w.deployments)
	for i := range w.deployments {
		// It may still have the name of a shard.
		if d := &w.deployments[i]; apart(&d.ObjectMeta, d.reading) {
			d.controller, d.keys = nil, nil
		}
	}
	return w
}

// mayRun reports whether the container of the controller is not known to be stopped.
func (p process) mayRun() bool {
	return p.Spec.NodeName != "" && !slices.ContainsFunc(p.Status.ContainerStatuses, func(c corev1.ContainerStatus) bool {
		return c.Name == p.controller.Container && c.State.Running == nil
	}) || p.Status.Phase == corev1.PodRunning && len(p.Status.ContainerStatuses) == 0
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

// Others returns the selectors by which other controllers pick objects that have no key, apart from the main controller's own.
func (inv *Inventory) Others() (all []labels.Selector) {
	for _, w := range inv.workloads.deployments {
		if inv.Main != nil && w.watches("") && len(w.controller.OtherRequirements()) > 0 && w.controller.ShardSelector("") != inv.Main.ShardSelector("") {
			all = append(all, labels.NewSelector().Add(w.controller.OtherRequirements()...))
		}
	}
	return all
}

// stranger returns a Deployment, other than the main one and ours, that may run any key.
func (inv *Inventory) stranger() (workload, bool) {
	for _, w := range inv.workloads.deployments {
		if _, ours := inv.Settings.ownKey(w.Deployment); w.unknown() && !ours && (!ScaledToZero(w.Deployment) || w.Status.Replicas > 0) {
			return w, true
		}
	}
	return workload{}, false
}

// Unsure reports whether a key that has no shard of ours may have another controller.
func (inv *Inventory) Unsure() bool {
	_, found := inv.stranger()
	return found
}

// OnlyWatcher reports whether no Deployment but the shard's own selects its key.
func (inv *Inventory) OnlyWatcher(sh *Shard) bool {
	return !inv.MainWatches(sh.Key) && !slices.ContainsFunc(inv.Watchers(sh.Key), func(d *appsv1.Deployment) bool { return d != sh.Deployment })
}

// Unwatched reports whether no controller, nor what is left of one, selects a key.
func (inv *Inventory) Unwatched(key string) bool {
	// One that we retire cannot be fenced, so whoever scales it to zero frees what it left marked.
	stopped := func(sh *Shard) bool {
		d := sh.Deployment
		return (sh.Stopped() || sh.Ownership == Retiring && ScaledToZero(d)) && d.Status.ObservedGeneration >= d.Generation && d.Status.Replicas == 0
	}
	// A wanted shard's Deployment may exist before our cache shows it.
	if sh := inv.Shard(key); sh != nil && !stopped(sh) && (sh.Deployment != nil || sh.Wanted && inv.Of(object.PoolOf(key)).Mode == Normal) {
		return false
	}
	return !slices.ContainsFunc(inv.workloads.pods, func(p process) bool { return p.watches(key) }) &&
		!slices.ContainsFunc(inv.Watchers(key), func(d *appsv1.Deployment) bool {
			return !slices.ContainsFunc(inv.Shards, func(sh *Shard) bool { return sh.Deployment == d && stopped(sh) })
		})
}

// ScaledToZero reports whether a Deployment is to have no pod.
func ScaledToZero(d *appsv1.Deployment) bool { return d.Spec.Replicas != nil && *d.Spec.Replicas == 0 }
