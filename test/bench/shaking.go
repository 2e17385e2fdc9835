package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const (
	stressPerTenant   = 5
	fewestUnderStress = 2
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
	flag.IntVar(&f.tenants, "stress-tenants", 48, fmt.Sprintf("stress: how many tenants, of %d objects each", stressPerTenant))
	flag.Uint64Var(&f.seed, "seed", 1, "stress: chooses the changes, the pins, the shard counts and the downloads")
	flag.BoolVar(&f.control, "control", false, "stress: make the same changes, with no pins and no resizes")
	flag.Float64Var(&f.churn, "churn", 3, "stress: changes a second; most are followed by a move of their tenant")
	flag.DurationVar(&f.resize, "resize", 20*time.Second, "stress: the time between two changes of the shard count")
	flag.StringVar(&f.logs, "controller-logs", "", "stress: keep the controllers' logs in this directory")
}

// stressTitle checks the flags, and names a run on a controller's binary.
func (b *bench) stressTitle(binary string) (string, error) {
	switch f := b.stress; {
	case f.moves < 1 || f.tenants < 1 || f.resize <= 0 || b.duration <= 0:
		return "", errors.New("-moves, -stress-tenants, -resize and -duration must be above 0")
	case !(f.churn >= 0.1 && f.churn <= 100):
		return "", errors.New("-churn must be from 0.1 to 100")
	}
	title := fmt.Sprintf("Stress on %s (%s), seed %d", filepath.Base(binary), moduleVersion(binary), b.stress.seed)
	if b.stress.control {
		title += ", the control"
	}
	return title, nil
}

func seeded(seed, stream uint64) *rand.Rand {
	return rand.New(rand.NewPCG(seed, stream)) //nolint:gosec // it chooses load, not secrets
}

// shaking changes a fleet of either kind while it makes the operator move that fleet.
type shaking struct {
	*rig
	// flagPrefix is that of the kind's flags.
	flagPrefix string
	// pinWithin is how long a change may keep a controller busy.
	pinWithin time.Duration

	shards, resizes int
	took            time.Duration
}

func (s *shaking) restartOperator() error {
	s.stopOperator()
	flags := []string{fmt.Sprintf("--%sshards=%d", s.flagPrefix, s.shards)}
	if s.stress.control {
		flags = append(flags, "--rebalance-threshold=0")
	}
	return s.startOperator(flags...)
}

// shake makes one change in each step, and soon afterwards pins its tenant elsewhere, so that moves meet
// the reconciles which the changes cause. A quarter of the tenants is left to the resizes.
func (s *shaking) shake(ctx context.Context, change func(context.Context) (tenant int, err error), moves func() int) error {
	period := time.Duration(float64(time.Second) / s.stress.churn)
	ticker := time.NewTicker(period)
	defer ticker.Stop()
	// The moves have dice of their own, so that the control makes the same changes.
	dice, due, pins := seeded(s.stress.seed, 1), map[int][]int{}, map[int]int{}
	start, told := time.Now(), time.Now()
	for step := 1; s.took < s.duration && moves() < s.stress.moves; step++ {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-s.operator.Done():
			return errors.New("the operator exited")
		case <-ticker.C:
		}
		tenant, err := change(ctx)
		if err != nil {
			return err
		}
		if s.took = time.Since(start); time.Since(told) >= 10*time.Second {
			progress("%d shards; %d moves", s.shards, moves())
			told = time.Now()
		}
		if s.stress.control {
			continue
		}
		if tenant%4 != 3 {
			at := step + dice.IntN(int(s.pinWithin/period)+1)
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

func (s *shaking) pin(ctx context.Context, tenant int, key string) error {
	patch := fmt.Appendf(nil, `{"metadata":{"annotations":{"flux-sharder/pin":%q}}}`, key)
	return s.api.Patch(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: tenantNamespace(tenant)}}, client.RawPatch(types.MergePatchType, patch))
}

// movesRow holds if there were moves, or in the control if there were none.
func (s *shaking) movesRow(moves int, figure string) row {
	result := row{Measure: "moves, in the watch", Target: "some", Figure: figure, Verdict: holdsIf((moves == 0) == s.stress.control)}
	if s.stress.control {
		result.Target = "none"
	}
	return result
}

func (s *shaking) keepLogs() error {
	if s.stress.logs == "" {
		return nil
	}
	err := os.MkdirAll(s.stress.logs, 0o750)
	for deployment, log := range s.kubelet.ControllerLogs() {
		err = errors.Join(err, os.WriteFile(filepath.Join(s.stress.logs, deployment+".log"), []byte(log), 0o600))
	}
	return err
}
