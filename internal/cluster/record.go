package cluster

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"flux-sharder/internal/fleet"
	"flux-sharder/internal/shard"
)

// RecordName is the ConfigMap in Flux's namespace that holds a fleet.Record.
const RecordName = "flux-sharder"

func recordObject(namespace string) *corev1.ConfigMap {
	return &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: RecordName}}
}

// ReadRecord reads the ConfigMap. A missing one is an empty record.
func ReadRecord(ctx context.Context, reader client.Reader, namespace string) (fleet.Record, error) {
	var record fleet.Record
	cm := recordObject(namespace)
	if err := reader.Get(ctx, client.ObjectKeyFromObject(cm), cm); client.IgnoreNotFound(err) != nil {
		return record, fmt.Errorf("reading ConfigMap %s/%s: %w", namespace, RecordName, err)
	}
	record.Entries, record.Version = cm.Data, cm.ResourceVersion
	return record, nil
}

// WriteRecord sets entries of the ConfigMap, and removes those whose value is "".
// It leaves the others alone, so that two writers never undo each other.
func (c *Client) WriteRecord(ctx context.Context, namespace string, entries map[string]string) error {
	var patch struct {
		Data map[string]*string `json:"data"`
	}
	patch.Data = map[string]*string{}
	fresh := recordObject(namespace)
	fresh.Labels, fresh.Data = map[string]string{shard.ManagedByLabel: shard.Manager}, map[string]string{}
	for name, value := range entries {
		if patch.Data[name] = nil; value != "" {
			patch.Data[name], fresh.Data[name] = &value, value
		}
	}
	body, _ := json.Marshal(patch) // strings always encode
	merge := func() error {
		return c.Patch(ctx, recordObject(namespace), client.RawPatch(types.MergePatchType, body))
	}
	err := merge()
	if apierrors.IsNotFound(err) {
		if len(fresh.Data) == 0 {
			return nil
		}
		if err = c.Create(ctx, fresh); apierrors.IsAlreadyExists(err) {
			err = merge()
		}
	}
	if err != nil {
		return fmt.Errorf("writing ConfigMap %s/%s: %w", namespace, RecordName, err)
	}
	return nil
}

// FindNamespace returns the namespace in which an operator keeps its ConfigMap, or else the usual one.
func (c *Client) FindNamespace(ctx context.Context, usual string) (string, error) {
	var list corev1.ConfigMapList
	if err := c.List(ctx, &list, client.MatchingFields{"metadata.name": RecordName}); apierrors.IsForbidden(err) {
		return usual, nil
	} else if err != nil {
		return "", fmt.Errorf("looking for the operator: %w", err)
	}
	var found []string
	for _, cm := range list.Items {
		if cm.Data[fleet.SettingsEntry] != "" {
			found = append(found, cm.Namespace)
		}
	}
	switch {
	case len(found) == 0 || slices.Contains(found, usual):
		return usual, nil
	case len(found) == 1:
		return found[0], nil
	default:
		return "", fmt.Errorf("there are operators in %s: name one with --flux-namespace", strings.Join(found, " and "))
	}
}

// DropRecord deletes the ConfigMap if we created it. One that came with the manifests goes with them,
// and one with claims stays: without them an undo could not bring those releases back.
func (c *Client) DropRecord(ctx context.Context, namespace string, onlyIfEmpty bool) error {
	cm := recordObject(namespace)
	err := c.Get(ctx, client.ObjectKeyFromObject(cm), cm)
	claims := fleet.Record{Entries: cm.Data}.Memory().Claimed
	if err == nil && len(claims) == 0 && (len(cm.Data) == 0 || !onlyIfEmpty) && cm.Labels[shard.ManagedByLabel] == shard.Manager {
		err = c.Delete(ctx, cm, client.Preconditions{ResourceVersion: &cm.ResourceVersion})
	}
	if client.IgnoreNotFound(err) != nil {
		return fmt.Errorf("deleting ConfigMap %s/%s: %w", namespace, RecordName, err)
	}
	return nil
}
