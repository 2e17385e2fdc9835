package integration_test

import (
	"testing"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"flux-sharder/test/fixture"
	"flux-sharder/test/lab"
)

func TestDefaultScopeLeavesTheClustersOwnReleasesToMain(t *testing.T) {
	t.Parallel()
	l := lab.New(t, lab.LeasesOnly(), lab.MainFlag("watch-label-selector", "!"+fixture.KeyLabel+",!legacy"))
	remote := func(r *helmv2.HelmRelease) {
		l.Must(yaml.Unmarshal([]byte("kubeConfig: {secretRef: {name: remote}}"), &r.Spec))
	}
	want := map[string]string{}
	create := func(suffix string) {
		want[l.CreateRelease("tenant/app"+suffix)] = "shard0"
		want[l.CreateRelease("flux-system/app"+suffix, installsInto("tenant"))] = "shard0"
		want[l.CreateRelease("tenant/remote-cni"+suffix, installsInto("kube-system"), remote)] = "shard0"
		want[l.CreateRelease("tenant/cni"+suffix, installsInto("kube-system"))] = ""
		want[l.CreateRelease("kube-system/dns"+suffix)] = ""
		want[l.CreateRelease("flux-system/addon"+suffix)] = ""
		want[l.CreateRelease("tenant/legacy"+suffix, lab.Label("legacy", "true"))] = ""
	}
	create("")
	want[l.CreateRelease("tools/flux-sharder")] = "shard0"
	l.Operator("--shards=1")
	expectKeys(t, l, 0, want)

	// New releases are labelled by a faster path, which has to agree.
	create("-new")
	expectKeys(t, l, severalPlans, want)
	expectLabelWrites(t, l, l.Spread()["shard0"])
}

func TestReleaseIsShardedOnlyWhileBothSelectorsMatch(t *testing.T) {
	t.Parallel()
	l := lab.New(t, lab.ShortLeases(), lab.LeasesOnly())
	tenant, web := map[string]string{"tenant": "true"}, lab.Label("tier", "web")
	l.Tenant("a", tenant)
	l.Tenant("b", tenant)
	l.CreateRelease("a/web", web)
	l.CreateRelease("a/db")
	l.CreateRelease("b/web", web)
	l.CreateRelease("c/web", web)
	l.Operator("--shards=1", "--namespace-selector=tenant=true", "--release-selector=tier in (web,api)")
	expectKeys(t, l, severalPlans, map[string]string{"a/web": "shard0", "a/db": "", "b/web": "shard0", "c/web": ""})

	l.EditRelease("a/web", lab.Label("tier", ""))
	l.EditRelease("a/db", web)
	expectKeys(t, l, 0, map[string]string{"a/web": "", "a/db": "shard0", "b/web": "shard0", "c/web": ""})

	l.Tenant("b", nil)
	l.Tenant("c", tenant)
	expectKeys(t, l, 0, map[string]string{"a/web": "", "a/db": "shard0", "b/web": "", "c/web": "shard0"})
}

func TestOnlyFluxsNamespaceIsShardedIfMainWatchesNoOther(t *testing.T) {
	t.Parallel()
	l := lab.New(t, lab.LeasesOnly(), lab.MainFlag("watch-all-namespaces", "false"))
	l.CreateRelease("flux-system/app", installsInto("tenant"))
	l.CreateRelease("tenant/app")
	l.Operator("--shards=1")
	expectKeys(t, l, severalPlans, map[string]string{"flux-system/app": "shard0", "tenant/app": ""})
}

func TestAdoptedReleaseIsAlwaysInScope(t *testing.T) {
	t.Parallel()
	l := lab.New(t, lab.LeasesOnly())
	web := lab.Label("tier", "web")
	declareKey(t, l, l.CreateRelease("tenant/from-git", web), "tenants")
	l.Must(l.Client.Create(t.Context(), fixture.Release("tenant/from-chart", web, lab.Key("tenants")), client.FieldOwner("helm-controller")))
	l.CreateRelease("tenant/unselected", lab.Key("pool"))
	l.CreateRelease("kube-system/dns", web, lab.Key("tenants"))
	args := []string{"--shards=1", "--adopt-keys=tenants,pool", "--release-selector=tier=web"}
	operator := l.Operator(args...)
	l.WaitPlaced()

	// Git declares the placeholder again at every sync.
	declareKey(t, l, "tenant/from-git", "tenants")
	l.CreateRelease("kube-system/new", lab.Key("tenants"))
	l.WaitPlaced()
	keys := l.Keys()
	expectKeys(t, l, pastReturnHold, keys)

	operator.Kill()
	l.Eventually("the operator is ready", l.Operator(args...).Ready)
	expectKeys(t, l, severalPlans, keys)
}

func installsInto(namespace string) fixture.Edit {
	return func(r *helmv2.HelmRelease) { r.Spec.TargetNamespace = namespace }
}
