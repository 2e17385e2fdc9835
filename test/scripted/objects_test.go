package scripted

import (
	"cmp"
	"strings"

	"flux-sharder/internal/object"
	"flux-sharder/internal/snapshot"
	"flux-sharder/test/inmemory"
)

var (
	idle   = object.Status{Generation: 1, Activity: object.AtRest, State: "Idle", Ready: "True", HasHistory: true, Observed: true}
	edited = object.Status{Generation: 2, Activity: object.AtRest, State: "Idle", Ready: "True", HasHistory: true, HasWork: true}
	// concluded is idle as a reconcile leaves it, which may still write the rest of the status.
	concluded = object.Status{Generation: 1, Activity: object.AtRest, State: "Idle", Ready: "True", HasHistory: true, Observed: true, Concluded: 1}
	unclear   = object.Status{Generation: 1, Activity: object.Waiting, State: "Waiting", Ready: "False", HasHistory: true, Observed: true}
	upgrading = object.Status{
		Generation: 2, Activity: object.Busy, State: "Running", Ready: "Unknown", HasHistory: true,
		Action: "upgrade", WaitsFor: object.WaitFor("upgrade"), Reconciling: epoch.Unix(),
	}
	// uninstalling needs a time in Deleted.
	uninstalling = object.Status{Generation: 1, Activity: object.Busy, HasHistory: true, Observed: true, Ready: "True"}
)

// id reads "namespace/name", or "namespace" for the object called app.
func id(name string) object.ID {
	parsed := object.ParseID(name)
	parsed.Name = cmp.Or(parsed.Name, "app")
	return parsed
}

func newObject(name, key string, status object.Status) object.Object {
	return object.Object{ID: id(name), Placement: object.Placement{Key: key}, Status: status}
}

// storeObject gives a new namespace the lane that its name starts with, as data-a has data.
func (c *cluster) storeObject(o object.Object) {
	if !c.HasNamespace(o.Namespace) {
		lane, _, _ := strings.Cut(o.Namespace, "-")
		c.label(o.Namespace, lane)
	}
	c.StoreObject(o)
	c.deliver()
}

func (c *cluster) put(name, key string, status object.Status) {
	c.storeObject(newObject(name, key, status))
}

func (c *cluster) deleteObject(name string) {
	c.DeleteObject(id(name))
	c.deliver()
}

// label gives a namespace the label lane.
func (c *cluster) label(namespace, lane string) {
	c.StoreNamespace(namespace, snapshot.Namespace{Labels: object.NewLabels(map[string]string{"lane": lane})})
	c.deliver()
}

func (c *cluster) key(name string) string { return inmemory.Label(c.Object(id(name))) }

func (c *cluster) keys() map[string]string {
	keys := map[string]string{}
	for _, o := range c.Objects() {
		keys[o.String()] = inmemory.Label(o)
	}
	return keys
}

// spread counts the objects by key.
func (c *cluster) spread() map[string]int {
	spread := map[string]int{}
	for _, o := range c.Objects() {
		spread[inmemory.Label(o)]++
	}
	return spread
}

func (c *cluster) wantKey(name, want string) {
	c.t.Helper()
	if got := c.key(name); got != want {
		c.t.Fatalf("after %s, %s is on %s, want %s", c.clock.Since(epoch), name, object.Where(got), object.Where(want))
	}
}
