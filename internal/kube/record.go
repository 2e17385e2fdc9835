package kube

import (
	"context"
	"fmt"
	"maps"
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
	record := snapshot.Record{Entries: c.ownEntries(cm.Data), Version: cm.ResourceVersion}
	// For this kind, an operator that has no count for it is no operator.
	countFlag := strconv.Quote(c.kind.Say.Flag("shards")) + ":"
	if record.HasOperator() && !strings.Contains(record.Entries[snapshot.SettingsEntry], countFlag) {
		delete(record.Entries, snapshot.SettingsEntry)
		record.OtherKind = true
	}
	return record, nil
}

// perKindEntries are the entries of which each kind has its own. All kinds share the others.
var perKindEntries = []string{snapshot.MemoryEntry, snapshot.ReportEntry}

// storedName returns the key in the ConfigMap of one of this kind's entries.
func (c *Client) storedName(entry string) string {
	if slices.Contains(perKindEntries, entry) {
		return c.kind.Say.Prefix + entry
	}
	return entry
}

// entryName is the inverse of storedName. It reports false for a key that belongs to another kind.
func (c *Client) entryName(key string) (string, bool) {
	for _, entry := range perKindEntries {
		if strings.HasSuffix(key, entry) {
			return entry, key == c.storedName(entry)
		}
	}
	return key, true
}

// ownEntries returns the entries of the ConfigMap that are this kind's or shared.
func (c *Client) ownEntries(data map[string]string) map[string]string {
	entries := make(map[string]string, len(data))
	for key, value := range data {
		if entry, own := c.entryName(key); own {
			entries[entry] = value
		}
	}
	return entries
}

// allEntries adds the entries of the other kinds to ownEntries, under names that no key of a ConfigMap can have.
func (c *Client) allEntries(data map[string]string) map[string]string {
	entries := c.ownEntries(data)
	for key, value := range data {
		if _, own := c.entryName(key); !own {
			entries["other/"+key] = value
		}
	}
	return entries
}

// ReadSettings returns the flags that an operator has stored, whichever kinds it shards.
func (c *Client) ReadSettings(ctx context.Context) (string, error) {
	cm, err := c.readConfigMap(ctx, c)
	return cm.Data[snapshot.SettingsEntry], err
}

// WriteRecord sets entries of the ConfigMap, and removes those whose value is "".
// It leaves the others alone, so that two writers never undo each other.
func (c *Client) WriteRecord(ctx context.Context, entries map[string]string) error {
	patch := mergePatch{Data: map[string]*string{}}
	for entry, value := range entries {
		maps.Copy(patch.Data, orRemove(c.storedName(entry), value))
	}
	err := c.merge(ctx, c.recordObject(), patch)
	if apierrors.IsNotFound(err) {
		err = c.createRecord(ctx, patch)
	}
	if err != nil {
		return fmt.Errorf("writing ConfigMap %s/%s: %w", c.Namespace, RecordName, err)
	}
	return nil
}

// createRecord creates the ConfigMap with the entries that a patch sets, if it sets any.
func (c *Client) createRecord(ctx context.Context, patch mergePatch) error {
	cm := c.recordObject()
	cm.Labels = map[string]string{clone.ManagedByLabel: object.Manager}
	cm.Data = map[string]string{}
	for key, value := range patch.Data {
		if value != nil {
			cm.Data[key] = *value
		}
	}
	if len(cm.Data) == 0 {
		return nil
	}
	err := c.Create(ctx, cm)
	if apierrors.IsAlreadyExists(err) {
		return c.merge(ctx, c.recordObject(), patch)
	}
	return err
}

// FindNamespace returns the namespace in which an operator keeps its ConfigMap, or else the usual one.
func (c *Client) FindNamespace(ctx context.Context, usual string) (string, error) {
	var list corev1.ConfigMapList
	err := c.List(ctx, &list, client.MatchingFields{"metadata.name": RecordName})
	if apierrors.IsForbidden(err) {
		return usual, nil
	}
	if err != nil {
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
// The record that unneeded is given has the entries of the other kinds too, as they would be deleted with it.
func (c *Client) DropRecord(ctx context.Context, unneeded func(snapshot.Record) bool) error {
	cm := c.recordObject()
	err := c.Get(ctx, client.ObjectKeyFromObject(cm), cm)
	if err == nil && unneeded(snapshot.Record{Entries: c.allEntries(cm.Data)}) && cm.Labels[clone.ManagedByLabel] == object.Manager {
		err = c.Delete(ctx, cm, client.Preconditions{ResourceVersion: &cm.ResourceVersion})
	}
	if client.IgnoreNotFound(err) != nil {
		return fmt.Errorf("deleting ConfigMap %s/%s: %w", c.Namespace, RecordName, err)
	}
	return nil
}
