package fleet_test

import (
	"testing"
	"time"

	"flux-sharder/internal/fleet"
	"flux-sharder/internal/object"
)

// change gives an object that is at rest other facts.
func (c *cluster) change(name string, edits ...func(*object.Object)) {
	old := c.store.Get(id(name))
	o := &object.Object{ID: old.ID, Placement: old.Placement, Status: atRest}
	for _, edit := range edits {
		edit(o)
	}
	c.store.Put(o, c.now)
}

func dependsOn(name string) func(*object.Object) {
	return func(o *object.Object) { o.Applied = &object.Applied{DependsOn: []object.ID{id(name)}} }
}

func essential(o *object.Object) { o.Target = "kube-system" }

func (c *cluster) wantOnMain(want map[string]bool) {
	c.Helper()
	for name, onMain := range want {
		if key := c.store.Get(id(name)).Key; (key == "") != onMain {
			c.Errorf("%s is on %s", name, object.Where(key))
		}
	}
}

func TestWhatAnEssentialObjectDependsOnGoesBackToMainWithIt(t *testing.T) {
	c := newCluster(t, fleet.Settings{Shards: 2}, "cni", "crds", "sources", "apps")
	c.change("cni", dependsOn("crds"))
	c.change("crds", dependsOn("sources"))
	c.change("apps", dependsOn("cni"))
	c.run(10 * time.Second)
	c.wantOnMain(map[string]bool{"cni": false, "crds": false, "sources": false, "apps": false})
	c.change("cni", dependsOn("crds"), essential)
	c.run(10 * time.Second)
	c.wantOnMain(map[string]bool{"cni": true, "crds": true, "sources": true, "apps": false})
}

func TestBothEndsOfADependencyStayWithAControllerThatCannotFollowIt(t *testing.T) {
	c := newCluster(t, fleet.Settings{Shards: 2}, "apps", "infra", "other")
	c.setImage("ghcr.io/fluxcd/helm-controller:v1.0.1")
	c.change("apps", dependsOn("infra"))
	c.run(3 * time.Minute)
	c.wantOnMain(map[string]bool{"apps": true, "infra": true, "other": false})
}

func TestEssentialObjectGoesBackToMainWhileItsPoolHasNoTemplate(t *testing.T) {
	c := withData(t, fleet.Pool{Shards: 2})
	c.settings.Named[0].Clone.PodPatch = []byte(`{"spec":{"containers":[{"name":"misspelt"}]}}`)
	c.restart()
	c.change("data-a", essential)
	c.run(20 * time.Second)
	c.wantOnMain(map[string]bool{"data-a": true, "data-b": false})
}
