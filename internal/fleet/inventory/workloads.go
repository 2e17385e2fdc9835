package inventory

import (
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

// watches reports whether the Deployment or pod runs a controller that selects a key.
func (r reading) watches(key string) bool { return r.controller != nil && r.controller.Watches(key) }

// unknown reports whether the Deployment or pod runs a controller whose selector is not known.
func (r reading) unknown() bool { return r.controller != nil && r.controller.Selector == nil }

type workloads struct {
	deployments []workload
	pods        []process
	readings    map[types.UID]reading
}

// read returns the workloads of a snapshot, and parses only those that have changed since w. pools are the named pools.
func (w workloads) read(program *clone.Program, pools object.Pools, snap *snapshot.Snapshot) workloads {
	next := workloads{readings: make(map[types.UID]reading, len(w.readings))}
	for i := range snap.Deployments {
		d := &snap.Deployments[i]
		r, known := w.readings[d.UID]
		if !known || r.version != d.ResourceVersion {
			r = readDeployment(program, d, r)
		}
		next.readings[d.UID] = r
		next.deployments = append(next.deployments, workload{Deployment: d, reading: r})
	}
	slices.SortFunc(next.deployments, func(a, b workload) int { return strings.Compare(a.Name, b.Name) })

	for i := range snap.Pods {
		p := &snap.Pods[i]
		r, known := w.readings[p.UID]
		if !known || r.version != p.ResourceVersion {
			r = readPod(program, p.ResourceVersion, &p.Spec)
		}
		next.readings[p.UID] = r
		if r.controller != nil && p.Status.Phase != corev1.PodSucceeded && p.Status.Phase != corev1.PodFailed {
			next.pods = append(next.pods, process{Pod: p, reading: r})
		}
	}
	for i := range next.pods {
		if p := &next.pods[i]; p.unreadable != "" {
			next.identifyPod(program, pools, p, snap.Leases)
			next.identifyDeploymentOf(*p)
		}
	}
	return next
}

func readPod(program *clone.Program, version string, spec *corev1.PodSpec) reading {
	controller, err := program.Inspect(spec)
	if err != nil {
		return reading{version: version, controller: &clone.Controller{}, unreadable: strings.ReplaceAll(err.Error(), "\n", "; ")}
	}
	r := reading{version: version, controller: controller}
	if controller != nil {
		r.keys = controller.Keys()
	}
	return r
}

// readDeployment keeps what has been learned of an unreadable template for as long as that stays the same.
func readDeployment(program *clone.Program, d *appsv1.Deployment, last reading) reading {
	r := readPod(program, d.ResourceVersion, &d.Spec.Template.Spec)
	r.templateHash = clone.TemplateHash(d)
	r.overrides = program.Overrides(&d.Spec.Template.Spec, object.Manager)
	if r.unknown() && last.templateHash == r.templateHash {
		r.controller = last.controller
		r.keys = last.keys
	}
	r.pods, _ = metav1.LabelSelectorAsSelector(d.Spec.Selector) // The API server has validated it.
	return r
}

// identifyPod learns the selector of a pod whose arguments cannot be read from the Lease that it holds.
func (w workloads) identifyPod(program *clone.Program, pools object.Pools, p *process, leases []coordinationv1.Lease) {
	held := slices.IndexFunc(leases, func(l coordinationv1.Lease) bool { return strings.HasPrefix(snapshot.Holder(&l), p.Name+"_") })
	if !p.unknown() || held < 0 {
		return
	}
	for _, pool := range append(object.Pools{object.DefaultPool}, pools...) {
		if controller := program.Identify(&p.Spec, leases[held].Name, pool); controller != nil {
			p.controller = controller
			p.keys = controller.Keys()
			w.readings[p.UID] = p.reading
			return
		}
	}
}

// identifyDeploymentOf takes what is known of a pod for its Deployment, unless that is being rolled out.
func (w workloads) identifyDeploymentOf(p process) {
	for i := range w.deployments {
		d := &w.deployments[i]
		if d.unknown() && d.runs(p) && p.DeletionTimestamp == nil && d.Status.UpdatedReplicas == d.Status.Replicas {
			d.controller = p.controller
			d.keys = p.keys
			w.readings[d.UID] = d.reading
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
			d.controller = nil
			d.keys = nil
		}
	}
	return w
}

// mayRun reports whether the container of the controller is not known to be stopped.
func (p process) mayRun() bool {
	if p.Status.Phase == corev1.PodRunning && len(p.Status.ContainerStatuses) == 0 {
		return true
	}
	stopped := func(c corev1.ContainerStatus) bool { return c.Name == p.controller.Container && c.State.Running == nil }
	return p.Spec.NodeName != "" && !slices.ContainsFunc(p.Status.ContainerStatuses, stopped)
}

// overdue reports whether a deleted pod has outlived its grace period, as one on a lost node does.
func (p process) overdue(now time.Time) bool {
	return p.DeletionTimestamp != nil && now.After(p.DeletionTimestamp.Time)
}
