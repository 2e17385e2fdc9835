package kube

import (
	"context"
	"encoding/json"
	"fmt"
	"strconv"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"flux-sharder/internal/object"
)

// mergePatch sets the entries of its maps, and removes those that are nil.
type mergePatch struct {
	Metadata struct {
		ResourceVersion string             `json:"resourceVersion,omitempty"`
		Labels          map[string]*string `json:"labels,omitempty"`
		Annotations     map[string]*string `json:"annotations,omitempty"`
	} `json:"metadata,omitzero"`
	Data map[string]*string `json:"data,omitempty"`
}

// orRemove returns the entry of a mergePatch that sets a value, or removes it for "".
func orRemove(name, value string) map[string]*string {
	if value == "" {
		return map[string]*string{name: nil}
	}
	return map[string]*string{name: &value}
}

func (p mergePatch) text() []byte {
	text, _ := json.Marshal(p) // Strings always encode.
	return text
}

func (c *Client) merge(ctx context.Context, o client.Object, p mergePatch) error {
	return c.Patch(ctx, o, client.RawPatch(types.MergePatchType, p.text()))
}

// SignKeys says whether the field manager of the keys that are written from now on names this install, by its namespace.
func (c *Client) SignKeys(sign bool) { c.signsKeys.Store(sign) }

func (c *Client) keyManager() string {
	if c.signsKeys.Load() {
		return object.KeyManager(c.Namespace)
	}
	return object.Manager
}

// WriteKey sets the key label, or removes it for "", provided that the object still has
// this resourceVersion. It returns the new one. There is no other write of a key.
func (c *Client) WriteKey(ctx context.Context, id object.ID, version, key string) (string, error) {
	// This keeps the spec and the status out of the reply.
	const metadataOnly = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json"
	var patch, reply mergePatch
	patch.Metadata.ResourceVersion = version
	patch.Metadata.Labels = orRemove(object.KeyLabel, key)
	// A retry inside client-go would be sent long after the guard was asked.
	result := c.objects.Patch(types.MergePatchType).Namespace(id.Namespace).Resource(c.kind.Say.Resource).Name(id.Name).
		Param("fieldManager", c.keyManager()).Param("fieldValidation", metav1.FieldValidationIgnore).
		SetHeader("Accept", metadataOnly).MaxRetries(0).Body(patch.text()).Do(ctx)
	if err := result.Error(); err != nil {
		return "", err
	}
	raw, _ := result.Raw()
	if err := json.Unmarshal(raw, &reply); err != nil {
		return "", fmt.Errorf("reading the reply: %w", err)
	}
	if stored := ptr.Deref(reply.Metadata.Labels[object.KeyLabel], ""); stored != key {
		return "", fmt.Errorf("an admission policy or webhook changed the key to %q", stored)
	}
	return reply.Metadata.ResourceVersion, nil
}

// Disown takes our entry out of an object's managed fields, if it still is this version. While we own
// a key too, Flux sees nothing to apply when it is taken out of Git, and the pin would never end.
func (c *Client) Disown(ctx context.Context, o *object.Object) error {
	patch, _ := json.Marshal([]map[string]string{ // Strings always encode.
		{"op": "replace", "path": "/metadata/resourceVersion", "value": o.ResourceVersion},
		{"op": "remove", "path": "/metadata/managedFields/" + strconv.Itoa(o.OwnEntry)},
	})
	result := c.objects.Patch(types.JSONPatchType).
		Namespace(o.Namespace).
		Resource(c.kind.Say.Resource).
		Name(o.Name).
		Param("fieldManager", object.Manager).
		Body(patch).
		Do(ctx)
	return client.IgnoreNotFound(result.Error())
}

// Put creates an object, or replaces the version of it that it has. It is updated to what was stored.
func (c *Client) Put(ctx context.Context, o client.Object) error {
	if o.GetResourceVersion() == "" {
		return c.Create(ctx, o)
	}
	return c.Update(ctx, o)
}

// Remove deletes an object, unless it is gone already.
func (c *Client) Remove(ctx context.Context, o client.Object) error {
	return client.IgnoreNotFound(c.Delete(ctx, o))
}

// DeletePod deletes this very pod with no grace period. The API server then refuses its token, even if its node never answers.
func (c *Client) DeletePod(ctx context.Context, pod *corev1.Pod) error {
	return c.Delete(ctx, pod.DeepCopy(), client.GracePeriodSeconds(0), client.Preconditions{UID: &pod.UID})
}

// ChangeDeployment writes to over the very version from. A nil from creates it, and a nil to deletes it.
func (c *Client) ChangeDeployment(ctx context.Context, from, to *appsv1.Deployment) error {
	switch {
	case from == nil:
		return c.Create(ctx, to)
	case to == nil:
		unchanged := client.Preconditions{UID: &from.UID, ResourceVersion: &from.ResourceVersion}
		return c.Delete(ctx, from, unchanged, client.PropagationPolicy(metav1.DeletePropagationBackground))
	default:
		// A patch, because an update would drop the fields that this binary does not know.
		return c.Patch(ctx, to, client.MergeFromWithOptions(from, client.MergeFromWithOptimisticLock{}))
	}
}

// Annotate sets an annotation of a Deployment, or removes it for "".
func (c *Client) Annotate(ctx context.Context, d *appsv1.Deployment, name, value string) error {
	var patch mergePatch
	patch.Metadata.Annotations = orRemove(name, value)
	if err := c.merge(ctx, d.DeepCopy(), patch); err != nil {
		return fmt.Errorf("annotating Deployment %s: %w", d.Name, err)
	}
	return nil
}

// LabelNamespace sets a label of a namespace, or removes it for "".
func (c *Client) LabelNamespace(ctx context.Context, namespace, name, value string) error {
	var patch mergePatch
	patch.Metadata.Labels = orRemove(name, value)
	return client.IgnoreNotFound(c.merge(ctx, namespaceNamed(namespace), patch))
}
