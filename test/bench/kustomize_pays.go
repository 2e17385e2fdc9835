package main

import (
	"context"
	"fmt"
	"strconv"
	"time"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"

	"flux-sharder/test/fakeflux"
	"flux-sharder/test/fixture"
)

const (
	// kustomizeWorkers is how many there are in all, in every setup.
	kustomizeWorkers = 8
	kustomizeFleet   = 24
	remoteBaseDelay  = 2 * time.Second
)

// workload is a commit that every Kustomization gets at once.
type workload struct {
	name   string
	commit fakeflux.Commit
}

func (b *bench) runKustomizePays(ctx context.Context) error {
	if _, err := realBinary(kustomizeControllerVariable); err != nil {
		return err
	}
	slowBase, stop := fixture.SlowBaseCommit(remoteBaseDelay)
	defer stop()
	workloads := []workload{
		{"heavy builds", fixture.HeavyCommit()},
		{fmt.Sprintf("a remote base that takes %s", remoteBaseDelay), slowBase},
		{fmt.Sprintf("a health check that passes after %s", b.pays.installWait), fakeflux.Commit{Unhealthy: true}},
	}
	report := b.newReport(fmt.Sprintf("%d Kustomizations on real controllers, from a commit to each until all are applied", kustomizeFleet), b.describeMachine(ctx))
	alone := map[string]time.Duration{}
	for _, shards := range []int{0, 2} {
		workers := kustomizeWorkers / max(shards, 1)
		err := b.withKustomizeRig(ctx, map[string]string{"concurrent": strconv.Itoa(workers)}, func(r *rig) error {
			return r.timeWorkloads(ctx, shards, workloads, func(name string, took time.Duration) {
				figure := fmt.Sprintf("%.1f s", took.Seconds())
				if shards == 0 {
					alone[name] = took
				} else {
					figure += fmt.Sprintf(", %.2f times as fast", alone[name].Seconds()/took.Seconds())
				}
				report.add(row{Measure: fmt.Sprintf("%s: %d × %d workers", name, max(shards, 1), workers), Figure: figure})
			})
		})
		if err != nil {
			return err
		}
	}
	return report.err
}

// timeWorkloads runs them in turn on a fleet that is placed and at rest. With no shards there is no operator.
func (r *rig) timeWorkloads(ctx context.Context, shards int, workloads []workload, timed func(name string, took time.Duration)) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	if _, err := provideVolumes(ctx, r.cluster.Config, r.pays.installWait); err != nil {
		return err
	}
	if shards > 0 {
		if err := r.startOperator(fmt.Sprintf("--kustomize-shards=%d", shards)); err != nil {
			return err
		}
		if err := r.awaitKustomizeShards(ctx, shards); err != nil {
			return err
		}
	}
	latest := commits{}
	apply := func(commit fakeflux.Commit) error {
		for tenant := range kustomizeFleet {
			if err := r.push(ctx, latest, tenantNamespace(tenant)+"/app", commit, func(k *kustomizev1.Kustomization) { k.Spec.Wait = true }); err != nil {
				return err
			}
		}
		return r.awaitApplied(ctx, latest)
	}
	for _, w := range workloads {
		// The light commit between two workloads prunes the last one's objects, and lets its moves end.
		if err := apply(fakeflux.Commit{ConfigMaps: []string{"light"}}); err != nil {
			return err
		}
		progress("%s on %d shards", w.name, shards)
		start := time.Now()
		if err := apply(w.commit); err != nil {
			return err
		}
		timed(w.name, time.Since(start))
	}
	return nil
}
