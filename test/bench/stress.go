package main

import (
	"context"
	"errors"
	"os"
	"slices"
	"time"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"

	"flux-sharder/test/fakeflux"
	"flux-sharder/test/fixture"
)

const slowestDownload = 6 * time.Second

// stressRun changes releases on real controllers while it makes the operator move them.
type stressRun struct {
	*shaking
	*churn
	ledger *ledger
	// logStart is where this run begins in the operator's log, which -log may share with others.
	logStart int
}

func (b *bench) runStress(ctx context.Context) error {
	binary, err := realBinary(helmControllerVariable)
	if err != nil {
		return err
	}
	title, err := b.stressTitle(binary)
	if err != nil {
		return err
	}
	on := b.describeMachine(ctx)
	on.HelmController = moduleVersion(binary)
	deployment := fluxMain()
	// Slow downloads must not take every worker, and a release that waits must try again often.
	// Frequent renewals let a restarted operator see at once that the shards are alive.
	for _, f := range [][2]string{{"concurrent", "16"}, {"max-retry-delay", "5s"}, {"requeue-dependency", "3s"}, {"leader-election-retry-period", "1s"}} {
		fixture.SetFlag(deployment, f[0], f[1])
	}
	return b.withRig(ctx, fakeflux.Real, deployment, func(r *rig) error {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		s := &stressRun{
			shaking: &shaking{rig: r, pinWithin: slowestDownload * 2 / 3, shards: fewestUnderStress + 1},
			churn:   &churn{writer: r.api, random: seeded(b.stress.seed, 0)}, ledger: &ledger{records: map[string]*record{}},
		}
		err := s.prepare(ctx)
		if err == nil {
			err = s.shake(ctx, s.change, func() int { return s.ledger.count().moves })
		}
		if err == nil {
			err = s.judge(ctx, b.newReport(title, on))
		}
		return errors.Join(err, s.keepLogs())
	})
}

// prepare installs the fleet, so that every release has a history, and then makes some of it wait.
func (s *stressRun) prepare(ctx context.Context) (err error) {
	if earlier, err := os.Stat(s.logFile); err == nil {
		s.logStart = int(earlier.Size())
	}
	if err := s.follow(ctx, &helmv2.HelmRelease{}, func(object any) { s.ledger.see(object.(*helmv2.HelmRelease), time.Now()) }); err != nil {
		return err
	}
	if err := errors.Join(publishSources(ctx, s.api, s.stress.seed), s.restartOperator()); err != nil {
		return err
	}
	if err := s.awaitShards(ctx, s.shards); err != nil {
		return err
	}
	progress("installing %d releases", s.stress.tenants*stressPerTenant)
	if err := s.populate(ctx, s.stress.tenants); err != nil {
		return err
	}
	err = s.await(ctx, "all releases are Ready", time.Second, patience, func() (bool, error) {
		fleet, err := s.releases(ctx)
		return !slices.ContainsFunc(fleet, func(r helmv2.HelmRelease) bool { return !fixture.Ready(&r) }), err
	})
	if err != nil {
		return err
	}
	return s.setSources(ctx, s.drawSource)
}
