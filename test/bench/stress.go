package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"time"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"

	"flux-sharder/test/fakeflux"
	"flux-sharder/test/fixture"
)

const (
	stressPerTenant   = 5
	fewestUnderStress = 2
	slowestDownload   = 6 * time.Second
)

type stressFlags struct {
	moves, tenants int
	seed           uint64
	control        bool
	churn          float64
	resize         time.Duration
	logs           string
}

func (f *stressFlags) register() {
	flag.IntVar(&f.moves, "moves", 10000, "stress: end the churn after this many moves, or at -duration")
	flag.IntVar(&f.tenants, "stress-tenants", 48, fmt.Sprintf("stress: how many tenants, of %d releases each", stressPerTenant))
	flag.Uint64Var(&f.seed, "seed", 1, "stress: chooses the changes, the pins, the shard counts and the downloads")
	flag.BoolVar(&f.control, "control", false, "stress: make the same changes, with no pins and no resizes")
	flag.Float64Var(&f.churn, "churn", 3, "stress: changes a second; most are followed by a move of their tenant")
	flag.DurationVar(&f.resize, "resize", 20*time.Second, "stress: the time between two changes of the shard count")
	flag.StringVar(&f.logs, "controller-logs", "", "stress: keep the controllers' logs in this directory")
}

// stressRun changes releases on real controllers while it makes the operator move them.
type stressRun struct {
	*rig
	*churn
	ledger *ledger
	// logStart is where this run begins in the operator's log, which -log may share with others.
	logStart        int
	shards, resizes int
	took            time.Duration
}

func (b *bench) runStress(ctx context.Context) error {
	binary := os.Getenv(helmControllerVariable)
	switch f := b.stress; {
	case binary == "":
		return errors.New("set " + helmControllerVariable + " to the path of a helm-controller binary")
	case f.moves < 1 || f.tenants < 1 || f.resize <= 0 || b.duration <= 0:
		return errors.New("-moves, -stress-tenants, -resize and -duration must be above 0")
	case !(f.churn >= 0.1 && f.churn <= 100):
		return errors.New("-churn must be from 0.1 to 100")
	}
	on := b.describeMachine(ctx)
	on.HelmController = moduleVersion(binary)
	title := fmt.Sprintf("Stress on %s (%s), seed %d", filepath.Base(binary), on.HelmController, b.stress.seed)
	if b.stress.control {
		title += ", the control"
	}
	deployment := fluxMain()
	// Slow downloads must not take every worker, and a release that waits must try again often.
	// Frequent renewals let a restarted operator see at once that the shards are alive.
	for _, f := range [][2]string{{"concurrent", "16"}, {"max-retry-delay", "5s"}, {"requeue-dependency", "3s"}, {"leader-election-retry-period", "1s"}} {
		fixture.SetFlag(deployment, f[0], f[1])
	}
	return b.withRig(ctx, fakeflux.Real, deployment, func(r *rig) error {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		s := &stressRun{rig: r, churn: &churn{writer: r.api, random: seeded(b.stress.seed, 0)}, shards: fewestUnderStress + 1}
		err := s.prepare(ctx)
		if err == nil {
			err = s.run(ctx)
		}
		if err == nil {
			err = s.judge(ctx, b.newReport(title, on))
		}
		return errors.Join(err, s.keepLogs())
	})
}

func seeded(seed, stream uint64) *rand.Rand {
	return rand.New(rand.NewPCG(seed, stream)) //nolint:gosec // it chooses load, not secrets
}

// prepare installs the fleet, so that every release has a history, and then makes some of it wait.
func (s *stressRun) prepare(ctx context.Context) (err error) {
	if earlier, err := os.Stat(s.logFile); err == nil {
		s.logStart = int(earlier.Size())
	}
	if s.ledger, err = watchReleases(ctx, s.cluster.Config, s.api.Scheme()); err != nil {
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

func (s *stressRun) restartOperator() error {
	s.stopOperator()
	flags := []string{fmt.Sprintf("--shards=%d", s.shards)}
	if s.stress.control {
		flags = append(flags, "--rebalance-threshold=0")
	}
	return s.startOperator(flags...)
}

// run makes one change in each step. Within a slow download's time it pins the tenant elsewhere, so that
// moves meet the reconciles which the changes cause. A quarter of the tenants is left to the resizes.
func (s *stressRun) run(ctx context.Context) error {
	period := time.Duration(float64(time.Second) / s.stress.churn)
	ticker := time.NewTicker(period)
	defer ticker.Stop()
	// The moves have dice of their own, so that the control makes the same changes.
	dice, due, pins := seeded(s.stress.seed, 1), map[int][]int{}, map[int]int{}
	start, told := time.Now(), time.Now()
	for step := 1; s.took < s.duration && s.ledger.count().moves < s.stress.moves; step++ {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-s.operator.Done():
			return errors.New("the operator exited")
		case <-ticker.C:
		}
		tenant, err := s.change(ctx)
		if err != nil {
			return err
		}
		if s.took = time.Since(start); time.Since(told) >= 10*time.Second {
			n := s.ledger.count()
			progress("%d shards; %d moves, %d of them in two writes; %d put back; %d histories lost", s.shards, n.moves, len(n.transits), n.putBacks, len(n.lost))
			told = time.Now()
		}
		if s.stress.control {
			continue
		}
		if tenant%4 != 3 {
			at := step + dice.IntN(int(slowestDownload*2/3/period)+1)
			due[at] = append(due[at], tenant)
		}
		for _, tenant := range due[step] {
			pins[tenant] = another(dice, pins[tenant], s.shards)
			err = errors.Join(err, s.pin(ctx, tenant, shardKey(pins[tenant])))
		}
		if delete(due, step); step%max(int(s.stress.resize/period), 1) == 0 {
			s.shards, s.resizes = fewestUnderStress+another(dice, s.shards-fewestUnderStress, mostShards-fewestUnderStress+1), s.resizes+1
			err = errors.Join(err, s.restartOperator())
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// another returns a number below n that is not old.
func another(dice *rand.Rand, old, n int) int { return (old + 1 + dice.IntN(n-1)) % n }

func (s *stressRun) keepLogs() error {
	if s.stress.logs == "" {
		return nil
	}
	err := os.MkdirAll(s.stress.logs, 0o750)
	for deployment, log := range s.kubelet.ControllerLogs() {
		err = errors.Join(err, os.WriteFile(filepath.Join(s.stress.logs, deployment+".log"), []byte(log), 0o600))
	}
	return err
}
