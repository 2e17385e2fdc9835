package install

import (
	"fmt"
	"testing"

	"k8s.io/apimachinery/pkg/labels"

	"flux-sharder/test/fakeflux"
	"flux-sharder/test/fixture"
	"flux-sharder/test/lab"
)

const protectPools = "--set=admission.protectPools=true"

func TestPoolsKeysAreRefusedOutsideItsNamespaces(t *testing.T) {
	t.Parallel()
	s := newSite(t, lab.LeasesOnly(), lab.Kustomize())
	s.Tenant("db", map[string]string{"tier": "data", "env": "prod"})
	inside, outside := s.Release(s.CreateRelease("db/app")), s.Release(s.CreateRelease("web/app"))
	// These two were in the pool until their namespace lost its label.
	left, leaving := s.Release(s.CreateRelease("web/left", lab.Key("data-shard0"))), s.Release(s.CreateRelease("web/leaving", lab.Key("handover-from-data-shard0")))
	apply := s.Kustomization(s.CreateKustomization("web/apply", fakeflux.Commit{}))
	s.install(bothKinds, protectPools, "--values="+poolsValues(t,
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
	flux.expect(left, append(keys("data-shard0", "handover-from-data-shard0", "shard0", ""), `{"spec": {"suspend": true}}`, setLabel("team", "a")), keys("data-shard1"))
	flux.expect(leaving, keys("data-shard0", "shard0", ""), keys("data-shard1"))
	for name, denied := range map[string]bool{"db/new": false, "web/new": true} {
		if err := flux.api.Create(t.Context(), fixture.Release(name, lab.Key("data-shard0"))); denied && !deniedByPolicy(err) || !denied && err != nil {
			t.Errorf("creating %s: got %v, want denied=%t", name, err, denied)
		}
	}
	s.actAs(s.Namespace, name).expect(left, keys("handover-from-data-shard0", "shard0", "data-shard1", ""), nil)
	s.newAccount("web", name, "web").expect(outside, nil, keys("data-shard0"))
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
	s.install(protectPools, "--values="+poolsValues(t, pools...))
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
