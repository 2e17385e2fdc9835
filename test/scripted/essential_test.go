package scripted

import (
	"cmp"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"

	"flux-sharder/internal/fleet"
	"flux-sharder/internal/object"
	"flux-sharder/test/fixture"
)

// change gives an object that is at rest other facts.
func (c *cluster) change(name string, edits ...func(*object.Object)) {
	old := c.Object(id(name))
	o := &object.Object{ID: old.ID, Placement: old.Placement, Status: idle}
	for _, edit := range edits {
		edit(o)
	}
	c.storeObject(*o)
}

func dependsOn(name string) func(*object.Object) {
	return func(o *object.Object) { o.Applied = &object.Applied{DependsOn: []object.ID{id(name)}} }
}

// aimsAtSystem is what any tenant can write in a spec.
func aimsAtSystem(o *object.Object) { o.Target = "kube-system" }

// essential follows dependsOn among the edits of an object, which has then really installed into kube-system.
func essential(o *object.Object) {
	aimsAtSystem(o)
	o.Applied = cmp.Or(o.Applied, &object.Applied{})
	o.Applied.InSystem = true
}

func applies(name string) func(*object.Object) {
	return func(o *object.Object) { o.Applied = &object.Applied{Children: []object.ID{id(name)}} }
}

func installs(kind, name string) func(*object.Object) {
	return func(o *object.Object) {
		o.Applied = &object.Applied{Installers: []object.Reference{{Kind: kind, ID: object.ParseID(name)}}}
	}
}

func (c *cluster) wantOnMain(want map[string]bool) {
	c.t.Helper()
	for name, onMain := range want {
		if key := c.Object(id(name)).Key; (key == "") != onMain {
			c.t.Errorf("%s is on %s", name, object.Where(key))
		}
	}
}

func TestWhatAnEssentialObjectDependsOnGoesBackToMainWithIt(t *testing.T) {
	c := standard(t, fleet.Settings{Shards: 2}, "cni", "crds", "sources", "apps")
	c.change("cni", dependsOn("crds"))
	c.change("crds", dependsOn("sources"))
	c.change("apps", dependsOn("cni"))
	c.run(10 * time.Second)
	c.wantOnMain(map[string]bool{"cni": false, "crds": false, "sources": false, "apps": false})
	c.change("cni", dependsOn("crds"), essential)
	c.run(20 * time.Second)
	c.wantOnMain(map[string]bool{"cni": true, "crds": true, "sources": true, "apps": false})
}

func TestClaimOfASpecKeepsNothingOfAnotherNamespace(t *testing.T) {
	c := withData(t, fleet.Pool{Shards: 2})
	for _, name := range []string{"staging", "staging/db", "staging/web", "parent"} {
		c.put(name, "", idle)
	}
	c.run(time.Minute)
	c.change("staging", dependsOn("staging/db"), aimsAtSystem)
	c.change("staging/db", dependsOn("a"))
	c.change("staging/web", dependsOn("data-a"), aimsAtSystem)
	c.change("parent", applies("staging"))
	c.run(time.Minute)
	c.wantOnMain(map[string]bool{"staging": true, "staging/db": true, "a": false, "data-a": false, "parent": false})
}

func TestInventoryOfAnObjectThatImpersonatesKeepsOnlyItsParent(t *testing.T) {
	for name, restrict := range map[string]func(*cluster, *object.Object){
		"by its spec": func(_ *cluster, o *object.Object) { o.Applied.Impersonates = true },
		"by the lockdown": func(c *cluster, _ *object.Object) {
			c.edit("helm-controller", func(d *appsv1.Deployment) { fixture.SetFlag(d, "default-service-account", "default") })
		},
	} {
		t.Run(name, func(t *testing.T) {
			c := standard(t, twoShards, "tenant", "parent", "other")
			c.change("parent", applies("tenant"))
			c.change("tenant", dependsOn("other"), essential, func(o *object.Object) { restrict(c, o) })
			c.run(3 * time.Minute)
			c.wantOnMain(map[string]bool{"tenant": true, "parent": true, "other": false})
		})
	}
}

func TestOnlyThePlatformTakesAnotherNamespacesObjectOutOfItsPool(t *testing.T) {
	c := withData(t, fleet.Pool{Shards: 2})
	c.put("kube-system", "", idle)
	c.change("a", dependsOn("data-a"), essential)
	c.change("kube-system", dependsOn("data-b"), aimsAtSystem)
	c.change("data-b", dependsOn("data-a"))
	c.run(time.Minute)
	c.wantOnMain(map[string]bool{"a": true, "data-a": false, "data-b": true})
}

func TestWhatInstallsFluxIsKnownByTheLabelsOfItsDeployments(t *testing.T) {
	c := standard(t, twoShards, "owner", "parent", "instance", "set", "namesake", "tenant-set")
	c.change("parent", installs(object.KindHelmRelease, "owner/app"))
	c.change("instance", installs(object.KindHelmRelease, "flux-system/flux-instance"))
	c.change("set", installs(object.KindResourceSet, "flux-system/infra"))
	c.change("namesake", installs(object.KindHelmRelease, "namesake/flux-operator"))
	c.change("tenant-set", installs(object.KindResourceSet, "tenant-set/apps"))
	c.run(time.Minute)
	c.wantOnMain(map[string]bool{"owner": false, "parent": false, "instance": false, "set": true, "namesake": false, "tenant-set": false})

	c.edit(c.main, func(d *appsv1.Deployment) {
		d.Labels = map[string]string{
			"helm.toolkit.fluxcd.io/namespace": "owner", "helm.toolkit.fluxcd.io/name": "app",
			"fluxcd.controlplane.io/namespace": "flux-system", "fluxcd.controlplane.io/name": "flux",
		}
	})
	c.run(time.Minute)
	c.wantOnMain(map[string]bool{"owner": true, "parent": true, "instance": true, "set": true, "namesake": false, "tenant-set": false})
}

func TestBothEndsOfADependencyStayWithAControllerThatCannotFollowIt(t *testing.T) {
	c := withData(t, fleet.Pool{Shards: 2})
	program := *c.settings.Program
	program.KeepsEveryLink = true
	c.settings.Program = &program
	c.start()
	c.put("other", "", idle)
	c.setImage("ghcr.io/fluxcd/helm-controller:v1.0.1")
	c.change("a", dependsOn("b"))
	c.change("b", dependsOn("data-a"))
	c.run(3 * time.Minute)
	c.wantOnMain(map[string]bool{"a": true, "b": true, "data-a": false, "other": false})
}

func TestReleaseFollowsItsDependencyToMainIfItsControllerCannotSeeItThere(t *testing.T) {
	c := standard(t, twoShards, "kube-system", "certs", "certs/issuer", "shop", "shop/db")
	c.setImage("ghcr.io/fluxcd/helm-controller:v1.0.1")
	c.change("kube-system", dependsOn("certs"), aimsAtSystem)
	c.change("certs/issuer", dependsOn("certs"))
	c.change("shop", dependsOn("shop/db"))
	c.run(3 * time.Minute)
	c.wantOnMain(map[string]bool{"certs": true, "certs/issuer": true, "shop": false, "shop/db": false})
}

func TestEssentialObjectGoesBackToMainWhileItsPoolHasNoTemplate(t *testing.T) {
	c := withData(t, fleet.Pool{Shards: 2})
	c.settings.Named[0].Clone.PodPatch = []byte(`{"spec":{"containers":[{"name":"misspelt"}]}}`)
	c.start()
	c.change("data-a", essential)
	c.run(20 * time.Second)
	c.wantOnMain(map[string]bool{"data-a": true, "data-b": false})
}
