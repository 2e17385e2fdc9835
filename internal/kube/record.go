package kube

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"flux-sharder/internal/clone"
	"flux-sharder/internal/object"
	"flux-sharder/internal/snapshot"
)

// RecordName is the ConfigMap in Flux's namespace that holds a snapshot.Record.
const RecordName = "flux-sharder"

func (c *Client) recordObject() *corev1.ConfigMap {
	return &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: c.Namespace, Name: RecordName}}
}

// ReadRecord reads the ConfigMap. A missing one is an empty record.
func (c *Client) ReadRecord(ctx context.Context) (snapshot.Record, error) {
	return c.readRecord(ctx, c)
}

func (c *Client) readConfigMap(ctx context.Context, reader client.Reader) (*corev1.ConfigMap, error) {
	cm := c.recordObject()
	if err := reader.Get(ctx, client.ObjectKeyFromObject(cm), cm); client.IgnoreNotFound(err) != nil {
		return cm, fmt.Errorf("reading ConfigMap %s/%s: %w", c.Namespace, RecordName, err)
	}
	return cm, nil
}

func (c *Client) readRecord(ctx context.Context, reader client.Reader) (snapshot.Record, error) {
	cm, err := c.readConfigMap(ctx, reader)
	if err != nil {
		return snapshot.Record{}, err
	}
	record := snapshot.Record{Entries: c.ownView(cm.Data), Version: cm.ResourceVersion}
	// An operator that does not shard this kind is none of its own.
	if record.HasOperator() && !strings.Contains(record.Entries[snapshot.SettingsEntry], strconv.Quote(c.kind.Say.Flag("shards"))+":") {
		delete(record.Entries, snapshot.SettingsEntry)
		record.OtherKind = true
	}
	return record, nil
}

// ownView swaps the names of the entries that this kind keeps for itself with those of the first kind, which have no prefix.
func (c *Client) ownView(entries map[string]string) map[string]string {
	swapped, prefix := make(map[string]string, len(entries)), c.kind.Say.Prefix
	for name, value := range entries {
		if bare, own := strings.CutPrefix(name, prefix); bare == snapshot.MemoryEntry || bare == snapshot.ReportEntry {
			if name = bare; !own {
				name = prefix + bare
			}
		}
		swapped[name] = value
	}
	return swapped
}

// ReadSettings returns the flags that an operator has stored, whichever kinds it shards.
func (c *Client) ReadSettings(ctx context.Context) (string, error) {
	cm, err := c.readConfigMap(ctx, c)
	return cm.Data[snapshot.SettingsEntry], err
}

// WriteRecord sets entries of the ConfigMap, and removes those whose value is "".
// It leaves the others alone, so that two writers never undo each other.
func (c *Client) WriteRecord(ctx context.Context, entries map[string]string) error {
	patch, fresh := mergePatch{Data: map[string]*string{}}, c.recordObject()
	fresh.Labels, fresh.Data = map[string]string{clone.ManagedByLabel: object.Manager}, map[string]string{}
	for name, value := range c.ownView(entries) {
		if patch.Data[name] = nil; value != "" {
			patch.Data[name], fresh.Data[name] = &value, value
		}
	}
	err := c.merge(ctx, c.recordObject(), patch)
	if apierrors.IsNotFound(err) {
		if len(fresh.Data) == 0 {
			return nil
		}
		if err = c.Create(ctx, fresh); apierrors.IsAlreadyExists(err) {
			err = c.merge(ctx, c.recordObject(), patch)
		}
	}
	if err != nil {
		return fmt.Errorf("writing ConfigMap %s/%s: %w", c.Namespace, RecordName, err)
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
		if cm.Data[snapshot.SettingsEntry] != "" {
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

// DropRecord deletes the ConfigMap if we created it and it is unneeded. One that came with the manifests goes with them.
func (c *Client) DropRecord(ctx context.Context, unneeded func(snapshot.Record) bool) error {
	cm := c.recordObject()
	err := c.Get(ctx, client.ObjectKeyFromObject(cm), cm)
	if err == nil && unneeded(snapshot.Record{Entries: c.ownView(cm.Data)}) && cm.Labels[clone.ManagedByLabel] == object.Manager {
		err = c.Delete(ctx, cm, client.Preconditions{ResourceVersion: &cm.ResourceVersion})
	}
	if client.IgnoreNotFound(err) != nil {
		return fmt.Errorf("deleting ConfigMap %s/%s: %w", c.Namespace, RecordName, err)
	}
	return nil
}
