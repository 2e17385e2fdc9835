package kube

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"

	"flux-sharder/internal/object"
)

// ErrNotServed means that the kind has no CRD.
var ErrNotServed = errors.New("the cluster does not serve")

var errNoList = errors.New("the reply is no list")

func (c *Client) stream(ctx context.Context, opts metav1.ListOptions) (io.ReadCloser, error) {
	return c.objects.Get().
		Resource(c.kind.Say.Resource).
		SpecificallyVersionedParams(&opts, metav1.ParameterCodec, metav1.SchemeGroupVersion).
		Stream(ctx)
}

// ListObjects calls each for every object of one page, while the reply arrives. client-go
// would hold every object whole before it let any be reduced; here only one is at a time.
func (c *Client) ListObjects(ctx context.Context, opts metav1.ListOptions, each func(*object.Object)) (metav1.ListMeta, error) {
	say := c.kind.Say
	body, err := c.stream(ctx, opts)
	if apierrors.IsNotFound(err) {
		return metav1.ListMeta{}, fmt.Errorf("%w %s.%s: install Flux %s or later, with its CRDs",
			ErrNotServed, say.Resource, c.kind.API, c.kind.Oldest.Flux)
	}
	if err != nil {
		return metav1.ListMeta{}, fmt.Errorf("listing %ss: %w", say.Kind, err)
	}
	return c.decodeList(body, each)
}

// GetObject reads one object from the API server. It returns nil if there is none.
// It lists by name, as we have no permission to get.
func (c *Client) GetObject(ctx context.Context, id object.ID) (*object.Object, error) {
	body, err := c.objects.Get().Namespace(id.Namespace).Resource(c.kind.Say.Resource).
		Param("fieldSelector", fields.OneTermEqualSelector("metadata.name", id.Name).String()).Stream(ctx)
	if err != nil {
		return nil, fmt.Errorf("reading %s: %w", id, err)
	}
	var found *object.Object
	_, err = c.decodeList(body, func(o *object.Object) { found = o })
	return found, err
}

// decodeList calls each for every object of a reply, and closes the reply.
func (c *Client) decodeList(body io.ReadCloser, each func(*object.Object)) (metav1.ListMeta, error) {
	defer func() { _ = body.Close() }()
	dec := json.NewDecoder(body)
	var list metav1.ListMeta
	hasItems := false
	err := eachField(dec, func(name json.Token) error {
		switch name {
		case "items":
			hasItems = true
			return c.decodeItems(dec, each)
		case "metadata":
			return dec.Decode(&list)
		default:
			return dec.Decode(&json.RawMessage{})
		}
	})
	if err == nil && !hasItems {
		err = errNoList
	}
	if err != nil {
		return list, fmt.Errorf("reading the list of %ss: %w", c.kind.Say.Kind, err)
	}
	return list, nil
}

// eachField walks a JSON object, and has decode read each value. One without its closing brace was cut short.
func eachField(dec *json.Decoder, decode func(name json.Token) error) error {
	if _, err := dec.Token(); err != nil {
		return err
	}
	for dec.More() {
		name, err := dec.Token()
		if err != nil {
			return err
		}
		if err := decode(name); err != nil {
			return err
		}
	}
	_, err := dec.Token()
	return err
}

func (c *Client) decodeItems(dec *json.Decoder, each func(*object.Object)) error {
	opening, err := dec.Token()
	if err != nil {
		return err
	}
	// An empty list may have null for its items.
	if opening == nil {
		return nil
	}
	if opening != json.Delim('[') {
		return errNoList
	}
	for dec.More() {
		item := c.kind.New()
		if err := dec.Decode(item); err != nil {
			return err
		}
		each(item.Object())
	}
	_, err = dec.Token()
	return err
}
