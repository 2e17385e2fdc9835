package object

import (
	"cmp"
	"encoding/json"
	"strings"
	"unique"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// Metadata is the part of an object's JSON that all kinds share. Decoding into it skips most of the managed fields.
type Metadata struct {
	Name              string            `json:"name"`
	Namespace         string            `json:"namespace"`
	UID               types.UID         `json:"uid"`
	ResourceVersion   string            `json:"resourceVersion"`
	Generation        int64             `json:"generation"`
	DeletionTimestamp *metav1.Time      `json:"deletionTimestamp"`
	Labels            map[string]string `json:"labels"`
	Finalizers        []string          `json:"finalizers"`
	Annotations       struct {
		RequestedAt string `json:"reconcile.fluxcd.io/requestedAt"`
		ForceAt     string `json:"reconcile.fluxcd.io/forceAt"`
		ResetAt     string `json:"reconcile.fluxcd.io/resetAt"`
		LastApplied string `json:"kubectl.kubernetes.io/last-applied-configuration"`
	} `json:"annotations"`
	ManagedFields []struct {
		Manager   string                            `json:"manager"`
		Operation metav1.ManagedFieldsOperationType `json:"operation"`
		Time      metav1.Time                       `json:"time"`
		Fields    struct {
			Spec     *struct{} `json:"f:spec"`
			Metadata struct {
				Annotations struct {
					Request *struct{} `json:"f:reconcile.fluxcd.io/requestedAt"`
				} `json:"f:annotations"`
				Labels struct {
					Key *struct{} `json:"f:sharding.fluxcd.io/key"`
				} `json:"f:labels"`
			} `json:"f:metadata"`
		} `json:"fieldsV1"`
	} `json:"managedFields"`
}

// Object returns the facts that the metadata holds. A key is declared by any manager that applies it, on the
// server or on the client, and by templater, which writes its manifests again without applying them.
func (m *Metadata) Object(templater string) *Object {
	o := &Object{
		ID:              ID{Namespace: Shared(m.Namespace), Name: m.Name},
		UID:             m.UID,
		ResourceVersion: m.ResourceVersion,
		Labels:          NewLabels(m.Labels),
		Edited:          m.Edited(),
	}
	o.Generation = m.Generation
	if m.DeletionTimestamp != nil {
		o.Deleted = m.DeletionTimestamp.Unix()
	}
	key, labelled := m.Labels[KeyLabel]
	if !labelled {
		return o
	}
	o.Key = cmp.Or(Shared(key), EmptyKey)
	for i, entry := range m.ManagedFields {
		install, bySharder := installOf(entry.Manager)
		switch {
		case entry.Fields.Metadata.Labels.Key == nil:
		case bySharder:
			o.KeyWritten = entry.Time.Unix()
			o.OwnEntry = i
			o.Install = Shared(install)
		case entry.Manager == templater:
			o.DeclaredBy = cmp.Or(o.DeclaredBy, templater)
		case entry.Operation == metav1.ManagedFieldsOperationApply:
			o.DeclaredBy = entry.Manager
		case m.lastApplied(key):
			o.DeclaredBy = cmp.Or(o.DeclaredBy, entry.Manager)
		default:
			o.Writer = entry.Manager
		}
	}
	// An apply on the client that finds the key as it wants it does not come to own it.
	if o.DeclaredBy == "" && m.lastApplied(key) {
		o.DeclaredBy = "kubectl-client-side-apply"
	}
	// A transit key that is declared would only be written again, so it is as foreign as any other key.
	if from, ok := transitFrom(key); ok && o.DeclaredBy == "" {
		o.Key = from
		o.InTransit = true
	}
	return o
}

// Shared returns a copy of text that is stored once, for all the objects that are read at about the same time.
func Shared(text string) string { return unique.Make(text).Value() }

// Edited returns the value of Object.Edited. A manager's time is that of its latest write to any
// of its fields, so the result may be later than the edit, and is never earlier.
func (m *Metadata) Edited() int64 {
	var latest int64
	for _, entry := range m.ManagedFields {
		if entry.Fields.Spec != nil || entry.Fields.Metadata.Annotations.Request != nil {
			latest = max(latest, entry.Time.Unix())
		}
	}
	return latest
}

// lastApplied reports whether the manifest that was last applied on the client has this key.
func (m *Metadata) lastApplied(key string) bool {
	var manifest struct {
		Metadata struct {
			Labels map[string]string `json:"labels"`
		} `json:"metadata"`
	}
	text := m.Annotations.LastApplied
	if key == "" || !strings.Contains(text, KeyLabel) {
		return false
	}
	if err := json.Unmarshal([]byte(text), &manifest); err != nil {
		return false
	}
	return manifest.Metadata.Labels[KeyLabel] == key
}
