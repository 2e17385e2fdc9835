package kube

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/fluxcd/pkg/apis/meta"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	apimeta "k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"

	"flux-sharder/internal/kinds"
	"flux-sharder/internal/object"
	"flux-sharder/internal/snapshot"
)

// These are the forms in which a list is asked for.
const (
	wholeObjects = "application/json"
	metadataOnly = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"
)

// itemsPerPage bounds the memory that a list takes.
const itemsPerPage = 500

// Items reads the objects of a resource in one namespace, or in all for "". A resource that is not served has none.
func (c *Client) Items(ctx context.Context, resource snapshot.Resource, namespace string) ([]*snapshot.Item, error) {
	return c.listItems(ctx, resource, itemQuery{namespace: namespace, form: wholeObjects})
}

// KeyedItems reads the names and labels of the objects that have a key.
func (c *Client) KeyedItems(ctx context.Context, resource snapshot.Resource, namespace string) ([]*snapshot.Item, error) {
	keyed := metav1.ListOptions{LabelSelector: object.KeyLabel}
	return c.listItems(ctx, resource, itemQuery{namespace: namespace, form: metadataOnly, options: keyed})
}

// Item reads one object, and returns nil if there is none.
func (c *Client) Item(ctx context.Context, resource snapshot.Resource, id object.ID) (*snapshot.Item, error) {
	byName := metav1.ListOptions{FieldSelector: fields.OneTermEqualSelector("metadata.name", id.Name).String()}
	found, err := c.listItems(ctx, resource, itemQuery{namespace: id.Namespace, form: wholeObjects, options: byName})
	if err != nil || len(found) == 0 {
		return nil, err
	}
	return found[0], nil
}

// itemQuery says which objects of a resource to list, and in which form.
type itemQuery struct {
	namespace string
	form      string
	options   metav1.ListOptions
}

// listItems reads a resource in the first of its versions that the cluster serves.
func (c *Client) listItems(ctx context.Context, resource snapshot.Resource, q itemQuery) ([]*snapshot.Item, error) {
	for _, version := range resource.Versions {
		items, err := c.listPages(ctx, resource, version, q)
		if !apierrors.IsNotFound(err) {
			return items, err
		}
	}
	return nil, nil
}

func (c *Client) listPages(
	ctx context.Context, resource snapshot.Resource, version string, q itemQuery,
) ([]*snapshot.Item, error) {
	var items []*snapshot.Item
	opts := q.options
	opts.Limit = itemsPerPage
	for {
		result := c.objects.Get().
			AbsPath("/apis", resource.Group, version).
			NamespaceIfScoped(q.namespace, q.namespace != "").
			Resource(resource.Name).
			SetHeader("Accept", q.form).
			SpecificallyVersionedParams(&opts, metav1.ParameterCodec, metav1.SchemeGroupVersion).
			Do(ctx)
		if err := result.Error(); err != nil {
			return nil, err
		}
		body, _ := result.Raw()
		var page struct {
			Metadata metav1.ListMeta `json:"metadata"`
			Items    []itemDocument  `json:"items"`
		}
		if err := json.Unmarshal(body, &page); err != nil {
			return nil, fmt.Errorf("reading the list of %s: %w", resource.Name, err)
		}
		for i := range page.Items {
			items = append(items, page.Items[i].item(resource.Kind))
		}
		opts.Continue = page.Metadata.Continue
		if opts.Continue == "" {
			return items, nil
		}
	}
}

// itemDocument has the fields of all of Flux's kinds that an Item is made from.
type itemDocument struct {
	Metadata object.Metadata `json:"metadata"`
	Spec     struct {
		Suspend   bool            `json:"suspend"`
		Timeout   string          `json:"timeout"`
		Type      string          `json:"type"`
		SourceRef kinds.SourceRef `json:"sourceRef"`
		ChartRef  kinds.SourceRef `json:"chartRef"`
	} `json:"spec"`
	Status struct {
		ObservedGeneration          int64              `json:"observedGeneration"`
		LastHandledReconcileAt      string             `json:"lastHandledReconcileAt"`
		LastAttemptedRevision       string             `json:"lastAttemptedRevision"`
		LastAttemptedRevisionDigest string             `json:"lastAttemptedRevisionDigest"`
		HelmChart                   string             `json:"helmChart"`
		Conditions                  []metav1.Condition `json:"conditions"`
		Artifact                    struct {
			Revision       string      `json:"revision"`
			LastUpdateTime metav1.Time `json:"lastUpdateTime"`
		} `json:"artifact"`
	} `json:"status"`
}

func (d *itemDocument) item(kind string) *snapshot.Item {
	item := &snapshot.Item{
		Reference: object.Reference{Kind: kind, ID: object.ID{Namespace: d.Metadata.Namespace, Name: d.Metadata.Name}},
		Labels:    d.Metadata.Labels,
		Suspended: d.Spec.Suspend,
		Pending:   d.pending(),
		Source:    d.source(),
		Revision:  d.Status.Artifact.Revision,
		Stored:    d.Status.Artifact.LastUpdateTime.Time,
		Attempted: cmp.Or(d.Status.LastAttemptedRevisionDigest, d.Status.LastAttemptedRevision),
	}
	if edited := d.Metadata.Edited(); edited > 0 {
		item.Edited = time.Unix(edited, 0)
	}
	if d.Spec.Timeout != "" {
		item.Timeout = kinds.Duration(d.Spec.Timeout)
	}
	if c := apimeta.FindStatusCondition(d.Status.Conditions, meta.ReadyCondition); c != nil {
		item.Ready = *c
	}
	if c := apimeta.FindStatusCondition(d.Status.Conditions, meta.ReconcilingCondition); c != nil {
		item.Reconciling = *c
	}
	return item
}

func (d *itemDocument) pending() bool {
	// A HelmRepository of the type oci is only an address, which no controller reconciles.
	if d.Spec.Suspend || d.Spec.Type == "oci" {
		return false
	}
	seen := d.Status.ObservedGeneration
	for _, c := range d.Status.Conditions {
		seen = max(seen, c.ObservedGeneration)
	}
	request := d.Metadata.Annotations.RequestedAt
	return seen < d.Metadata.Generation || request != "" && request != d.Status.LastHandledReconcileAt
}

func (d *itemDocument) source() object.Reference {
	ref := cmp.Or(d.Spec.ChartRef, d.Spec.SourceRef)
	switch {
	case ref.Name != "":
		return object.Reference{Kind: ref.Kind, ID: object.ID{Namespace: cmp.Or(ref.Namespace, d.Metadata.Namespace), Name: ref.Name}}
	case d.Status.HelmChart != "":
		return object.Reference{Kind: "HelmChart", ID: object.ParseID(d.Status.HelmChart)}
	default:
		return object.Reference{}
	}
}
