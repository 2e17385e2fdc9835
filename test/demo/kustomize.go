package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"flux-sharder/test/fakeflux"
	"flux-sharder/test/fixture"
)

// bootstrap is the Kustomization that applies Flux.
const bootstrap = namespace + "/flux-system"

func (d *demo) kustomize(ctx context.Context) error {
	step("Giving a SIMULATED kustomize-controller a Kustomization for each tenant, and %s, which applies Flux", bootstrap)
	commits := map[string]fakeflux.Commit{bootstrap: {Inventory: []string{namespace + "_flux_apps_Deployment"}}}
	for i := range tenants {
		commits[fmt.Sprintf("tenant-%d/apps", i)] = fakeflux.Commit{}
	}
	for name, commit := range commits {
		_, err := d.kubelet.Publish(ctx, name, commit)
		if err := errors.Join(err, d.api.Create(ctx, fixture.Kustomization(name))); err != nil {
			return err
		}
	}
	if _, err := d.await(ctx, "the Kustomizations are applied", func(v view) bool { return v.applied()[""] == len(commits) }); err != nil {
		return err
	}

	if err := d.startOperator("--shards=3", "--kustomize-shards=2"); err != nil {
		return err
	}
	v, err := d.await(ctx, "the tenants' Kustomizations are on two shards", func(v view) bool {
		return maps.Equal(v.applied(), map[string]int{"": 1, "shard0": tenants / 2, "shard1": tenants / 2})
	})
	if err != nil {
		return err
	}
	counts := v.applied()
	row(fixture.KustomizeShardPrefix, mainRow, counts[""])
	for _, key := range slices.Sorted(maps.Keys(counts))[1:] {
		row(fixture.KustomizeShardPrefix, fixture.KustomizeShardPrefix+key, counts[key])
	}
	say("%s stays with the main controller, so that the cluster can always repair itself.", bootstrap)
	return d.harmless()
}

// applied counts the Kustomizations that are Ready, by key.
func (v view) applied() map[string]int {
	counts := map[string]int{}
	for i, k := range v.kustomizations {
		if fixture.Applied(&v.kustomizations[i]) {
			counts[k.Labels[fixture.KeyLabel]]++
		}
	}
	return counts
}
