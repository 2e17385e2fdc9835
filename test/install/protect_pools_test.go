package install

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"flux-sharder/test/fakeflux"
	"flux-sharder/test/fixture"
	"flux-sharder/test/lab"
)

const poolPolicy = "flux-sharder-protect-pools"

func TestPoolsKeysAreRefusedOutsideItsNamespaces(t *testing.T) {
	t.Parallel()
	s := newSite(t, lab.LeasesOnly(), lab.Kustomize())
	s.Tenant("db", map[string]string{"tier": "data", "env": "prod"})
	inside, outside := s.Release(s.CreateRelease("db/app")), s.Release(s.CreateRelease("web/app"))
	// These two were in the pool until their namespace lost its label.
	left, leaving := s.Release(s.CreateRelease("web/left", lab.Key("data-shard0"))), s.Release(s.CreateRelease("web/leaving", lab.Key("handover-from-data-shard0")))
	apply := s.Kustomization(s.CreateKustomization("web/apply", fakeflux.Commit{}))
	s.install(bothKinds, "--values="+poolsValues(t,
		"{name: large, shards: 1, selector: size=large}",
		"{name: data, shards: 1, namespaceSelector: tier=data}",
		"{name: prod, shards: 1, namespaceSelector: env=prod}",
		"{name: apps, kind: Kustomization, shards: 1, namespaceSelector: tier=data}"))
	// Flux applies what is in Git as a cluster's administrator.
	flux := s.newAccount(s.Namespace, "kustomize-controller", "")
	keys := func(keys ...string) (patches []string) {
		for _, key := range keys {
			patches = append(patches, setKey(key))
		}
		return patches
	}

	flux.expect(outside, keys("shard0", "large-shard0", "apps-shard0", "my-data-shard0", ""), keys("data-shard0", "data-shard17", "prod-shard0", "handover-from-data-shard0", "handover-from-handover-from-data-shard0"))
	flux.expect(inside, keys("data-shard0", "large-shard0", ""), keys("prod-shard0", "shard0"))
	flux.expect(apply, keys("shard0", "data-shard0"), keys("apps-shard0"))
	flux.expect(left, append(keys("data-shard0", "data-shard1", "handover-from-data-shard0", "shard0", ""), `{"spec": {"suspend": true}}`, setLabel("team", "a")), keys("prod-shard0"))
	flux.expect(leaving, keys("data-shard0", "data-shard1", "shard0", ""), keys("prod-shard0"))
	for name, denied := range map[string]bool{"db/new": false, "web/new": true} {
		if err := flux.api.Create(t.Context(), fixture.Release(name, lab.Key("data-shard0"))); denied && !deniedByPolicy(err) || !denied && err != nil {
			t.Errorf("creating %s: got %v, want denied=%t", name, err, denied)
		}
	}
	s.actAs(s.Namespace, name).expect(left, keys("handover-from-data-shard0", "shard0", "prod-shard0", ""), nil)
	s.newAccount("web", name, "web").expect(outside, nil, keys("data-shard0"))
	flux.expect(s.Release(s.CreateRelease(s.Namespace+"/platform")), keys("data-shard0", "shard0"), nil)

	// A backup may be from before the namespace joined its pool. Only a manifest that declares the old key is refused.
	must(t, flux.api.Create(t.Context(), fixture.Release("db/restored", lab.Key("shard0"))))
	declared := fixture.Release("db/declared", lab.Key("shard0"))
	declared.SetGroupVersionKind(helmv2.GroupVersion.WithKind(helmv2.HelmReleaseKind))
	text, _ := json.Marshal(declared)
	if err := flux.api.Patch(t.Context(), declared, client.RawPatch(types.ApplyPatchType, text), client.FieldOwner("kustomize-controller")); !deniedByPolicy(err) {
		t.Errorf("declaring a key of the default pool in the pool data: got %v", err)
	}
}

func TestKustomizeProtectsPoolsOnceTheOperatorRunsAndStatusMissesThePolicy(t *testing.T) {
	t.Parallel()
	s := newSite(t, lab.LeasesOnly())
	s.Tenant("db", map[string]string{"tier": "data"})
	inside, outside := s.Release(s.CreateRelease("db/app")), s.Release(s.CreateRelease("web/app"))
	more := strings.NewReplacer("../config", "config", "pools.yaml", "pools.yaml=given.yaml", fluxNamespace, s.Namespace).
		Replace(example(t, "install.md", "configMapGenerator"))
	pools := map[string]string{"given.yaml": "pools: [{name: data, shards: 1, namespaceSelector: {matchLabels: {tier: data}}}]"}
	succeed(t, s.kubectl("apply", "--filename="+write(t, t.TempDir(), "all.yaml", overlayWith(t, pools, s.Namespace, more, "default"))))
	flux := s.newAccount(s.Namespace, "kustomize-controller", "")
	flux.expect(outside, nil, []string{setKey("data-shard1")})

	operator := s.startReplica()
	s.Eventually("the pool's own namespace may have its key", func() bool { return flux.patch(inside, setKey("data-shard1")) == nil })
	flux.expect(outside, nil, []string{setKey("data-shard1")})
	s.Eventually("the release is in its pool", func() bool { return s.Key("db/app") == "data-shard0" })
	s.Eventually("status finds no error", func() bool { return s.CLI("status").Code == 0 })

	succeed(t, s.kubectl("delete", "validatingadmissionpolicybinding", poolPolicy))
	status := s.CLI("status")
	lab.ExpectEqual(t, "the exit code of status", 3, status.Code)
	lab.ExpectMentions(t, status.Stdout, poolPolicy+" has no binding")
	s.Eventually("the operator exports that", func() bool { return operator.Metrics()["flux_sharder_pools_unprotected"] == 1 })
}

func TestChartInstallsThePolicyForANamedPoolUnlessItIsDeclined(t *testing.T) {
	t.Parallel()
	named := "--values=" + poolsValues(t, "{name: data, shards: 1, namespaceSelector: tier=data}")
	for want, cases := range map[bool][][]string{
		true:  {{named}},
		false: {{}, {"--values=" + poolsValues(t, "{name: default, concurrent: 9}")}, {named, "--set=admission.protectPools=false"}},
	} {
		for _, args := range cases {
			lab.ExpectEqual(t, fmt.Sprint("the policy with ", args), want, parse(t, template(t, args...))["ValidatingAdmissionPolicy/"+poolPolicy] != nil)
		}
	}
}

func TestPolicyReadsASelectorAsTheOperatorDoes(t *testing.T) {
	t.Parallel()
	selectors := []string{
		"tier", "!tier", "tier=data", " tier == data ", "tier!=data", "tier=", "tier in (data, web)", "tier notin(data,web)", "tier in ()",
		"example.com/rank>2", "example.com/rank < 10", "tier in (data,queue), ! example.com/rank", "notin,in!=in",
	}
	var pools []string
	for i, selector := range selectors {
		// With a selector of objects, no pool keeps a namespace from the next.
		pools = append(pools, fmt.Sprintf("{name: p%d, shards: 1, selector: a, namespaceSelector: %q}", i, selector))
	}
	s := newSite(t, lab.LeasesOnly())
	s.install("--values=" + poolsValues(t, pools...))
	flux := s.newAccount(s.Namespace, "kustomize-controller", "")
	for namespace, set := range map[string]labels.Set{
		"bare": nil, "data": {"tier": "data", "notin": "x"}, "empty": {"tier": "", "example.com/rank": "high"}, "queue": {"tier": "queue", "example.com/rank": "10"},
		"web": {"tier": "web", "example.com/rank": "2"},
	} {
		s.Tenant(namespace, set)
		patches := map[bool][]string{}
		for i, text := range selectors {
			selector, err := labels.Parse(text)
			must(t, err)
			patches[selector.Matches(set)] = append(patches[selector.Matches(set)], setKey(fmt.Sprintf("p%d-shard0", i)))
		}
		flux.expect(s.Release(s.CreateRelease(namespace+"/app")), patches[true], patches[false])
	}
}
