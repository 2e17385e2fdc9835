package inmemory

import (
	"cmp"
	"context"
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"flux-sharder/internal/object"
	"flux-sharder/internal/snapshot"
)

// Namespace is Flux's.
const Namespace = "flux-system"

// SignKeys says whether the keys that follow name their install.
func (c *Client) SignKeys(sign bool) { c.signsKeys = sign }

// WriteKey calls the Kind's Relabel if the object is still that version.
func (c *Client) WriteKey(_ context.Context, id object.ID, version, key string) (string, error) {
	var written, install string
	if c.signsKeys {
		install = Namespace
	}
	err := c.request("key", id.String(), func() error {
		o := c.Kind.Object(id)
		if o == nil {
			return ErrNotFound
		}
		if version != "" && version != o.ResourceVersion {
			return ErrConflict
		}
		c.Kind.Relabel(o, key, install)
		written = c.Kind.Object(id).ResourceVersion
		return nil
	})
	return written, err
}

// Disown forgets who wrote an object's key.
func (c *Client) Disown(_ context.Context, seen *object.Object) error {
	return c.request("disown", seen.String(), func() error {
		o := c.Kind.Object(seen.ID)
		if o == nil || o.ResourceVersion != seen.ResourceVersion {
			return ErrConflict
		}
		next := *o
		next.KeyWritten = 0
		c.Kind.StoreObject(next)
		return nil
	})
}

// Put writes a Lease or a Service.
func (c *Client) Put(_ context.Context, o client.Object) error {
	switch o := o.(type) {
	case *coordinationv1.Lease:
		return put(c, "lease", &c.Kind.Leases, o)
	case *corev1.Service:
		return put(c, "service", &c.Kind.Services, o)
	default:
		return fmt.Errorf("cannot put a %T", o)
	}
}

// put updates o only if the reply arrives.
func put[T any](c *Client, verb string, collection *Collection[T], o *T) error {
	name := metaOf(o).GetName()
	next := new(*o)
	err := c.request(verb, name, func() error {
		if err := swappable(collection.Version(name), metaOf(next).GetResourceVersion()); err != nil {
			return err
		}
		c.Kind.Admit(collection.Get(name), next)
		collection.Store(next)
		return nil
	})
	if err == nil {
		*o = *next
	}
	return err
}

// Remove deletes a Lease or a Service. A pod is only given a deletion timestamp.
func (c *Client) Remove(_ context.Context, o client.Object) error {
	name := o.GetName()
	return c.request("remove", name, func() error {
		switch o.(type) {
		case *coordinationv1.Lease:
			remove(c.Kind, &c.Kind.Leases, name)
		case *corev1.Service:
			remove(c.Kind, &c.Kind.Services, name)
		default:
			c.Kind.markPod(name)
		}
		return nil
	})
}

func remove[T any](k *Kind, collection *Collection[T], name string) {
	if old := collection.Get(name); old != nil {
		k.Admit(old, (*T)(nil))
		collection.Delete(name)
	}
}

func (k *Kind) markPod(name string) {
	old := k.Pods.Get(name)
	if old == nil || old.DeletionTimestamp != nil {
		return
	}
	next := new(*old)
	next.DeletionTimestamp = new(metav1.NewTime(k.Now()))
	k.Admit(old, next)
	k.Pods.Store(next)
}

// DeletePod deletes this very pod at once.
func (c *Client) DeletePod(_ context.Context, pod *corev1.Pod) error {
	return c.request("pod", pod.Name, func() error {
		if stored := c.Kind.Pods.Get(pod.Name); stored == nil || stored.UID != pod.UID {
			return ErrNotFound
		}
		remove(c.Kind, &c.Kind.Pods, pod.Name)
		return nil
	})
}

// ChangeDeployment updates to only if the reply arrives.
func (c *Client) ChangeDeployment(_ context.Context, from, to *appsv1.Deployment) error {
	name := cmp.Or(from, to).Name
	next := to.DeepCopy()
	err := c.request("deployment", name, func() error {
		if err := swappable(c.Kind.Deployments.Version(name), cmp.Or(from, to).ResourceVersion); err != nil {
			return err
		}
		if next == nil {
			remove(c.Kind, &c.Kind.Deployments, name)
		} else {
			c.Kind.writeDeployment(next)
		}
		return nil
	})
	if err == nil && to != nil {
		next.DeepCopyInto(to)
	}
	return err
}

// writeDeployment leaves the status as it is. Only a change of the replicas counts as a new generation here.
func (k *Kind) writeDeployment(next *appsv1.Deployment) {
	old := k.Deployments.Get(next.Name)
	if old == nil {
		next.UID = types.UID(k.NextVersion())
		next.CreationTimestamp = metav1.NewTime(k.Now())
	} else {
		next.Status = old.Status
		next.Generation = old.Generation
		if ptr.Deref(old.Spec.Replicas, 1) != ptr.Deref(next.Spec.Replicas, 1) {
			next.Generation++
		}
	}
	k.Admit(old, next)
	k.Deployments.Store(next)
}

// Annotate calls AnnotateDeployment.
func (c *Client) Annotate(_ context.Context, d *appsv1.Deployment, name, value string) error {
	return c.request("annotate", d.Name, func() error { return c.Kind.AnnotateDeployment(d.Name, name, value) })
}

// AnnotateDeployment sets an annotation, or removes it for "".
func (s *Server) AnnotateDeployment(deployment, name, value string) error {
	old := s.Deployments.Get(deployment)
	if old == nil {
		return ErrNotFound
	}
	next := new(*old)
	next.Annotations = Merged(old.Annotations, map[string]string{name: value})
	s.Deployments.Store(next)
	return nil
}

// LabelNamespace gives a namespace this label and no other.
func (c *Client) LabelNamespace(_ context.Context, namespace, name, value string) error {
	return c.request("namespace", namespace+" "+value, func() error {
		c.Kind.StoreNamespace(namespace, snapshot.Namespace{Labels: object.NewLabels(map[string]string{name: value})})
		return nil
	})
}

// WriteRecord calls PatchRecord.
func (c *Client) WriteRecord(_ context.Context, entries map[string]string) error {
	return c.request("record", "", func() error {
		c.Kind.PatchRecord(entries)
		return nil
	})
}

// DropRecord deletes the Record if it is unneeded.
func (c *Client) DropRecord(_ context.Context, unneeded func(snapshot.Record) bool) error {
	return c.request("drop", "record", func() error {
		if unneeded(c.Kind.Record) {
			c.Kind.Record = snapshot.Record{}
		}
		return nil
	})
}
