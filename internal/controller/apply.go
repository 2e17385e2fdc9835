package controller

import (
	"context"
	"fmt"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"flux-sharder/internal/fleet"
	"flux-sharder/internal/fleet/provision"
)

// apply starts a decision's writes beside the reconciles. One that fails or hangs holds up no other.
func (r *Reconciler) apply(d *fleet.Decision) {
	plan := d.Provision
	for _, service := range plan.Services {
		r.tasks.write("service "+service.Name, "writing Service "+service.Name, func(ctx context.Context) error {
			return r.opts.API.Put(ctx, service)
		})
	}
	for _, c := range r.dueChanges(d) {
		r.tasks.start(c.Task(), task{change: &c, writes: true}, func(ctx context.Context) error { return r.change(ctx, d, c) })
	}
	for _, deletion := range plan.Pods {
		r.deletePod(deletion)
	}
	for _, name := range plan.UnusedServices {
		r.remove("service", &corev1.Service{ObjectMeta: r.named(name)})
	}
	for _, name := range plan.UnusedLeases {
		r.remove("lease", &coordinationv1.Lease{ObjectMeta: r.named(name)})
	}
	r.labelNamespaces(d)
	r.disown(d)
}

func (r *Reconciler) named(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: r.opts.Settings.Namespace, Name: name}
}

func (r *Reconciler) remove(sort string, o client.Object) {
	r.tasks.write(sort+" "+o.GetName(), "deleting "+o.GetName(), func(ctx context.Context) error {
		return r.opts.API.Remove(ctx, o)
	})
}

func (r *Reconciler) deletePod(deletion provision.PodDeletion) {
	if _, held := r.fences.held[deletion.Fence]; deletion.Fence != "" && !held {
		// A fence that we have not renewed may have run out, so that the pod may lead and work by now.
		return
	}
	pod := deletion.Pod
	why := "has lost its Lease"
	send := r.opts.API.DeletePod
	if deletion.Graceful {
		why = "reconciles nothing"
		send = func(ctx context.Context, pod *corev1.Pod) error { return r.opts.API.Remove(ctx, pod.DeepCopy()) }
	}
	r.tasks.write("pod "+pod.Name, "deleting the pod "+pod.Name+", which "+why, func(ctx context.Context) error {
		err := send(ctx, pod)
		if err == nil {
			r.reporter.tell(deletion.Event)
		}
		return client.IgnoreNotFound(err)
	})
}

// labelNamespaces writes the profile's labels.
// A first placement may have thousands, so one task takes as many as it has time for.
func (r *Reconciler) labelNamespaces(d *fleet.Decision) {
	if len(d.Placement.NamespaceLabels) == 0 {
		return
	}
	profile := d.Settings.Policy.GroupBy.Profile
	label := profile.NamespaceLabel
	doing := fmt.Sprintf("setting %s on a tenant's namespace, which --group-by=%s needs the permission for", label, profile.Name)
	r.tasks.start("tenant labels", task{}, func(ctx context.Context) error {
		for name, key := range d.Placement.NamespaceLabels {
			if d.Snapshot.Namespaces[name].Labels.Get(label) == key {
				continue
			}
			err := r.opts.API.LabelNamespace(ctx, name, label, key)
			if ctx.Err() != nil {
				return errNotNow
			}
			if err != nil {
				return wrap(doing, err)
			}
		}
		return nil
	})
}

// disown gives up our share in the keys that someone has come to declare. Each namespace has a task of its own.
func (r *Reconciler) disown(d *fleet.Decision) {
	const mostAtOnce = 4
	if d.Inventory.Yielding {
		return
	}
	started := map[string]bool{}
	for _, pin := range d.Placement.Pins {
		name := "disown in " + pin.Namespace
		if pin.KeyWritten == 0 || len(started) >= mostAtOnce || r.tasks.backingOff(name) {
			continue
		}
		o := r.store.Get(pin.ID)
		if o == nil || o.KeyWritten == 0 || o.DeclaredBy == "" {
			continue
		}
		started[name] = true
		r.tasks.start(name, task{}, func(ctx context.Context) error {
			return wrap("leaving the key of "+o.String()+" to "+o.DeclaredBy, r.opts.API.Disown(ctx, o))
		})
	}
}
