package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"time"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"flux-sharder/test/fakeflux"
)

// kustomizeStress sends commits to real kustomize-controllers while it makes the operator move their Kustomizations.
type kustomizeStress struct {
	*shaking
	random *rand.Rand
	trails *trails
	latest commits
	// pushed counts each Kustomization's commits.
	pushed map[string]int
}

func (b *bench) runKustomizeStress(ctx context.Context) error {
	binary, err := realBinary(kustomizeControllerVariable)
	if err != nil {
		return err
	}
	title, err := b.stressTitle(binary)
	if err != nil {
		return err
	}
	on := b.describeMachine(ctx)
	// Frequent renewals let a restarted operator see at once that the shards are alive.
	return b.withKustomizeRig(ctx, map[string]string{"leader-election-retry-period": "1s"}, func(r *rig) error {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		s := &kustomizeStress{
			shaking: &shaking{rig: r, flagPrefix: "kustomize-", shards: fewestUnderStress + 1},
			random:  seeded(b.stress.seed, 0), trails: &trails{byName: map[string]*trail{}}, latest: commits{}, pushed: map[string]int{},
		}
		err := s.prepare(ctx)
		if err == nil {
			err = s.shake(ctx, s.change, s.trails.moves)
		}
		if err == nil {
			err = s.judge(ctx, b.newReport(title, on))
		}
		return errors.Join(err, s.keepLogs())
	})
}

func stressedName(tenant, app int) string {
	return fmt.Sprintf("%s/app%d", tenantNamespace(tenant), app)
}

// commit has one object that stays, and one of this commit alone, which the next must prune.
func (s *kustomizeStress) commit(ctx context.Context, name string) error {
	s.pushed[name]++
	_, app, _ := strings.Cut(name, "/")
	return s.push(ctx, s.latest, name, fakeflux.Commit{ConfigMaps: []string{app, fmt.Sprintf("%s-%d", app, s.pushed[name])}})
}

func (s *kustomizeStress) prepare(ctx context.Context) error {
	see := func(object any) { s.trails.see(object.(*kustomizev1.Kustomization)) }
	if err := errors.Join(s.follow(ctx, &kustomizev1.Kustomization{}, see), s.restartOperator()); err != nil {
		return err
	}
	if err := s.awaitKustomizeShards(ctx, s.shards); err != nil {
		return err
	}
	progress("applying %d Kustomizations", s.stress.tenants*stressPerTenant)
	for i := range s.stress.tenants * stressPerTenant {
		if err := s.commit(ctx, stressedName(i/stressPerTenant, i%stressPerTenant)); err != nil {
			return err
		}
	}
	return s.awaitApplied(ctx, s.latest)
}

// change sends a commit to each Kustomization of one tenant, whether or not the last has been applied.
func (s *kustomizeStress) change(ctx context.Context) (tenant int, err error) {
	tenant = s.random.IntN(s.stress.tenants)
	for app := range stressPerTenant {
		err = errors.Join(err, s.commit(ctx, stressedName(tenant, app)))
	}
	return tenant, err
}

// settle returns the Kustomizations that do not come to rest.
func (s *kustomizeStress) settle(ctx context.Context) (restless []string, err error) {
	progress("letting the fleet come to rest")
	moves, calmSince := 0, time.Now()
	err = s.await(ctx, "the fleet is at rest", time.Second, 3*time.Minute, func() (_ bool, err error) {
		restless, err = s.unapplied(ctx, s.latest)
		restless = append(restless, s.trails.outside(shardKeys(s.shards))...)
		if now := s.trails.moves(); now != moves || len(restless) > 0 {
			moves, calmSince = now, time.Now()
		}
		return time.Since(calmSince) > 5*time.Second, err
	})
	if errors.Is(err, errTimeout) && len(restless) > 0 {
		err = nil
	}
	return restless, err
}

func (s *kustomizeStress) judge(ctx context.Context, report *report) error {
	restless, err := s.settle(ctx)
	if err != nil {
		return err
	}
	var configMaps corev1.ConfigMapList
	if err := s.api.List(ctx, &configMaps, client.HasLabels{"kustomize.toolkit.fluxcd.io/name"}); err != nil {
		return err
	}
	wanted, sent := map[string]string{}, 0
	for name, revision := range s.latest {
		wanted[name], wanted[fmt.Sprintf("%s-%d", name, s.pushed[name])] = revision, revision
		sent += s.pushed[name] - 1
	}
	var acrossMove, onOneShard []string
	for _, m := range configMaps.Items {
		name, revision := m.Namespace+"/"+m.Name, m.Data["revision"]
		switch want, ok := wanted[name]; {
		case ok && want == revision:
			delete(wanted, name)
		case ok: // It stays in wanted, as outdated.
		case s.trails.movedAround(m.Namespace+"/"+m.Labels["kustomize.toolkit.fluxcd.io/name"], revision):
			acrossMove = append(acrossMove, name)
		default:
			onOneShard = append(onOneShard, name)
		}
	}
	failures := 0
	for _, log := range s.kubelet.ControllerLogs() {
		failures += strings.Count(log, "Reconciliation failed after")
	}

	report.add(row{Measure: "churn", Figure: fmt.Sprintf("%d Kustomizations for %.0f s: %d commits, %d resizes", len(s.latest), s.took.Seconds(), sent, s.resizes)})
	report.add(s.movesRow(s.trails.moves(), strconv.Itoa(s.trails.moves())))
	report.add(noneOf("objects left unpruned across a move", acrossMove))
	report.add(noneOf("missing or outdated objects", slices.Sorted(maps.Keys(wanted))))
	report.add(noneOf("Kustomizations that did not come to rest", restless))
	report.add(row{Measure: "objects left unpruned between two reconciles on one shard", Figure: strconv.Itoa(len(onOneShard))})
	report.add(row{Measure: "failures in the controllers' logs, all of them false", Figure: strconv.Itoa(failures)})
	return report.err
}
