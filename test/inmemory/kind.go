package inmemory

import (
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/labels"

	"flux-sharder/internal/object"
	"flux-sharder/internal/snapshot"
)

// Kind is the part of a Server that belongs to one kind of Flux object.
type Kind struct {
	*Server
	// Record is the ConfigMap, as the operator of this kind sees it.
	Record snapshot.Record
	// Admit may be set to be told of each write of a Client to Flux's namespace, just before it takes effect. It is
	// given pointers to the object's versions, of which the first is nil for a create and the second for a delete.
	Admit func(old, next any)
	// Relabel stores the version of an object that a write of its key makes. By default that changes only the key's facts.
	Relabel func(o *object.Object, key, install string)

	objects map[object.ID]*object.Object
	// events are all that a watch of the objects delivers.
	events []event
}

type event struct {
	id object.ID
	// object is nil for a deletion.
	object *object.Object
}

// NewKind returns a Kind with no objects.
func (s *Server) NewKind() *Kind {
	k := &Kind{Server: s, Admit: func(_, _ any) {}, objects: map[object.ID]*object.Object{}}
	k.Relabel = k.relabel
	return k
}

// Object returns one, or nil. The caller does not change it.
func (k *Kind) Object(id object.ID) *object.Object { return k.objects[id] }

// Objects returns all of them, in order.
func (k *Kind) Objects() []*object.Object {
	return slices.SortedFunc(maps.Values(k.objects), func(a, b *object.Object) int { return object.Compare(a.ID, b.ID) })
}

// StoreUnseen stores the next version of an object, and no watch tells of it.
func (k *Kind) StoreUnseen(o object.Object) *object.Object {
	o.ResourceVersion = k.NextVersion()
	k.objects[o.ID] = &o
	return &o
}

// StoreObject stores the next version of an object.
func (k *Kind) StoreObject(o object.Object) *object.Object {
	stored := k.StoreUnseen(o)
	k.events = append(k.events, event{id: o.ID, object: stored})
	return stored
}

// DeleteObject removes one.
func (k *Kind) DeleteObject(id object.ID) {
	delete(k.objects, id)
	k.events = append(k.events, event{id: id})
}

func (k *Kind) relabel(o *object.Object, key, install string) {
	next := *o
	next.InTransit = key != "" && key == object.TransitKey(o.Key)
	if !next.InTransit {
		next.Key = key
	}
	next.DeclaredBy = ""
	next.KeyWritten = 0
	if key != "" {
		next.KeyWritten = k.Now().Unix()
		next.Install = install
	}
	k.StoreObject(next)
}

// Label returns what an object's key label holds.
func Label(o *object.Object) string {
	if o.InTransit {
		return object.TransitKey(o.Key)
	}
	return o.Key
}

// PatchRecord is a merge patch of the Record, which it creates if there is something to store.
func (k *Kind) PatchRecord(entries map[string]string) {
	all := Merged(k.Record.Entries, entries)
	if len(all) > 0 || k.Record.Version != "" {
		k.Record = snapshot.Record{Entries: all, Version: k.NextVersion()}
	}
}

// Merged returns the result of a merge patch, in which "" removes an entry.
func Merged(stored, patch map[string]string) map[string]string {
	all := labels.Merge(stored, patch)
	for name, value := range patch {
		if value == "" {
			delete(all, name)
		}
	}
	return all
}
