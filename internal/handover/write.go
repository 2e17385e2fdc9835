package handover

import (
	"context"
	"encoding/json"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	"k8s.io/utils/ptr"

	"flux-sharder/internal/release"
	"flux-sharder/internal/shard"
)

// metadataOnly keeps a release's values out of the reply.
const metadataOnly = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json"

type keyPatch struct {
	Metadata struct {
		ResourceVersion string             `json:"resourceVersion"`
		Labels          map[string]*string `json:"labels"`
	} `json:"metadata"`
}

// writeKey sets the key label, or removes it for "", provided that the release is
// still the version that was judged. It returns the new resourceVersion.
func writeKey(ctx context.Context, client rest.Interface, r *release.Release, key string) (string, error) {
	var patch keyPatch
	patch.Metadata.ResourceVersion = r.ResourceVersion
	patch.Metadata.Labels = map[string]*string{shard.KeyLabel: nil}
	if key != "" {
		patch.Metadata.Labels[shard.KeyLabel] = &key
	}
	body, err := json.Marshal(patch)
	if err != nil {
		return "", fmt.Errorf("encoding the patch: %w", err)
	}
	// A retry inside client-go would be sent long after the guard was asked.
	result := client.Patch(types.MergePatchType).Namespace(r.Namespace).Resource("helmreleases").Name(r.Name).
		Param("fieldManager", shard.Manager).Param("fieldValidation", metav1.FieldValidationIgnore).
		SetHeader("Accept", metadataOnly).MaxRetries(0).Body(body).Do(ctx)
	if err := result.Error(); err != nil {
		return "", err
	}
	raw, _ := result.Raw()
	var reply keyPatch
	if err := json.Unmarshal(raw, &reply); err != nil {
		return "", fmt.Errorf("reading the reply: %w", err)
	}
	if stored := ptr.Deref(reply.Metadata.Labels[shard.KeyLabel], ""); stored != key {
		return "", fmt.Errorf("an admission policy or webhook changed the key to %q", stored)
	}
	return reply.Metadata.ResourceVersion, nil
}
