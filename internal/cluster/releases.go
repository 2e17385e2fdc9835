package cluster

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"flux-sharder/internal/release"
)

// ErrNoCRD means that the cluster does not serve HelmReleases in the version that we read.
var ErrNoCRD = errors.New("the cluster does not serve helmreleases.helm.toolkit.fluxcd.io/v2: install Flux 2.3 or later, with its CRDs")

var errNoList = errors.New("the reply is no list")

func (c *Client) releaseRequest(opts metav1.ListOptions) *rest.Request {
	return c.Releases.Get().Resource("helmreleases").SpecificallyVersionedParams(&opts, metav1.ParameterCodec, metav1.SchemeGroupVersion)
}

// ListReleases calls each for every HelmRelease of one page, while the reply
// arrives. client-go would hold every object whole, values and all, before it
// let any be reduced; here only one is at a time.
func (c *Client) ListReleases(ctx context.Context, opts metav1.ListOptions, each func(*release.Release)) (metav1.ListMeta, error) {
	body, err := c.releaseRequest(opts).Stream(ctx)
	if apierrors.IsNotFound(err) {
		return metav1.ListMeta{}, ErrNoCRD
	} else if err != nil {
		return metav1.ListMeta{}, fmt.Errorf("listing HelmReleases: %w", err)
	}
	defer func() { _ = body.Close() }()
	listMeta, err := decodeList(body, each)
	if err != nil {
		return listMeta, fmt.Errorf("reading the list of HelmReleases: %w", err)
	}
	return listMeta, nil
}

// LoadReleases puts every HelmRelease into store, from the API server's own cache.
func (c *Client) LoadReleases(ctx context.Context, store *release.Store, now time.Time) error {
	_, err := c.ListReleases(ctx, metav1.ListOptions{ResourceVersion: "0"}, func(r *release.Release) { store.Put(r, now) })
	return err
}

func decodeList(body io.Reader, each func(*release.Release)) (listMeta metav1.ListMeta, err error) {
	dec := json.NewDecoder(body)
	if _, err := dec.Token(); err != nil {
		return listMeta, err
	}
	isList := false
	for dec.More() {
		field, err := dec.Token()
		switch {
		case err != nil:
		case field == "items":
			isList, err = true, decodeItems(dec, each)
		case field == "metadata":
			err = dec.Decode(&listMeta)
		default:
			err = dec.Decode(&json.RawMessage{})
		}
		if err != nil {
			return listMeta, err
		}
	}
	// Without its closing brace the list was cut short, and must not pass for a whole one.
	if _, err = dec.Token(); err == nil && !isList {
		err = errNoList
	}
	return listMeta, err
}

func decodeItems(dec *json.Decoder, each func(*release.Release)) error {
	if open, err := dec.Token(); err != nil || open == nil {
		return err
	} else if open != json.Delim('[') {
		return errNoList
	}
	for dec.More() {
		var item release.Wire
		if err := dec.Decode(&item); err != nil {
			return err
		}
		each(item.Release())
	}
	_, err := dec.Token()
	return err
}
