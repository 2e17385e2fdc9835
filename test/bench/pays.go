package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"

	"flux-sharder/test/fakeflux"
	"flux-sharder/test/fixture"
)

const (
	helmControllerVariable = "HELM_CONTROLLER"
	// shardWorkers is helm-controller's default for --concurrent.
	shardWorkers = 4
	mostShards   = 4
	// allWorkers is what the baseline has, and how many releases the stuck tenant gets in every setup.
	allWorkers    = mostShards * shardWorkers
	paysPerTenant = 5
)

type paysFlags struct {
	setups             []int
	tenants            int
	installWait, limit time.Duration
}

func (f *paysFlags) register() {
	f.setups = []int{1, 2, mostShards, 0}
	flag.Func("shards", "pays: the shard counts; 0 is one controller without the operator (default 1,2,4,0)", func(text string) error {
		f.setups = nil
		for word := range strings.SplitSeq(text, ",") {
			n, err := strconv.Atoi(word)
			if err != nil || n < 0 || n > mostShards {
				return fmt.Errorf("%q is not a number from 0 to %d", word, mostShards)
			}
			f.setups = append(f.setups, n)
		}
		return nil
	})
	flag.IntVar(&f.tenants, "tenants", 12, fmt.Sprintf("pays: how many tenants, of %d releases each", paysPerTenant))
	flag.DurationVar(&f.installWait, "install-wait", 3*time.Second, "pays: how long each install's resource takes to become ready")
	flag.DurationVar(&f.limit, "stuck-wait", 20*time.Second, "pays: how long to wait for the upgrade beside the stuck tenant")
}

func (b *bench) runPays(ctx context.Context) error {
	binary, err := realBinary(helmControllerVariable)
	if err != nil {
		return err
	}
	if most := slices.Max(b.pays.setups); b.pays.tenants < 2*max(most, 1) {
		return fmt.Errorf("-tenants=%d is too few: every controller needs two", b.pays.tenants)
	}
	on := b.describeMachine(ctx)
	on.HelmController = moduleVersion(binary)
	report := b.newReport(fmt.Sprintf("%d releases on real controllers, each install waiting %s for a resource",
		b.pays.tenants*paysPerTenant, b.pays.installWait), on)
	for _, shards := range b.pays.setups {
		run := &paysRun{report: report, shards: shards, workers: shardWorkers, label: fmt.Sprintf("%d × %d workers, sharded", shards, shardWorkers)}
		if shards == 0 {
			run.workers, run.label = allWorkers, fmt.Sprintf("1 × %d workers, unsharded", allWorkers)
		}
		deployment := fluxMain()
		fixture.SetFlag(deployment, "concurrent", strconv.Itoa(run.workers))
		err := b.withRig(ctx, fakeflux.Real, deployment, func(r *rig) error {
			run.rig = r
			return run.run(ctx)
		})
		if err != nil {
			return fmt.Errorf("%s: %w", run.label, err)
		}
	}
	return report.err
}

// paysRun measures one setup of controllers.
type paysRun struct {
	*rig
	report *report
	label  string
	// shards is 0 for the main controller alone, and workers is for each controller.
	shards, workers int
}

func (p *paysRun) run(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	volumes, err := provideVolumes(ctx, p.cluster.Config, p.pays.installWait)
	if err != nil {
		return err
	}
	if err := p.startControllers(ctx); err != nil {
		return err
	}
	fleet, err := p.install(ctx)
	if err != nil {
		return err
	}
	if err := p.upgradeBesideStuck(ctx, fleet, volumes); err != nil {
		return err
	}
	if harms := p.kubelet.Harms(); len(harms) > 0 {
		return fmt.Errorf("releases were harmed: %v", harms)
	}
	return nil
}

func (p *paysRun) startControllers(ctx context.Context) error {
	if p.shards > 0 {
		// The stuck releases make their shard the heaviest. A rebalance could then take the quiet
		// tenant away before its upgrade, and the figure would not be the worst case.
		if err := p.startOperator(fmt.Sprintf("--shards=%d", p.shards), "--rebalance-threshold=1000"); err != nil {
			return err
		}
		if err := p.awaitShards(ctx, p.shards); err != nil {
			return err
		}
	}
	return p.await(ctx, "the controllers have started their workers", 100*time.Millisecond, 2*time.Minute, func() (bool, error) {
		started := 0
		for _, log := range p.kubelet.ControllerLogs() {
			started += min(strings.Count(log, "Starting workers"), 1)
		}
		return started == p.shards+1, nil
	})
}

// install times the fleet from the first creation until all of it is Ready.
func (p *paysRun) install(ctx context.Context) (fleet []helmv2.HelmRelease, err error) {
	progress("installing on %s", p.label)
	start := time.Now()
	if _, err := fixture.CreateFleet(ctx, p.api, p.pays.tenants, paysPerTenant, withValues(fakeflux.Values{Hold: true})); err != nil {
		return nil, err
	}
	err = p.await(ctx, "all releases are Ready", 250*time.Millisecond, patience, func() (_ bool, err error) {
		fleet, err = p.releases(ctx)
		return !slices.ContainsFunc(fleet, func(r helmv2.HelmRelease) bool { return !fixture.Ready(&r) }), err
	})
	if err != nil {
		return nil, err
	}
	took := time.Since(start).Seconds()
	p.report.add(row{
		Measure: "until all are Ready: " + p.label, Figure: fmt.Sprintf("%.1f s", took),
		Bars: []bar{{Panel: readyPanel, Label: p.label, Value: took, Baseline: p.shards == 0}},
	})
	return fleet, nil
}

// upgradeBesideStuck times an upgrade of a tenant that shares its controller with the stuck one,
// first undisturbed and then from the moment when all of that controller's workers are held.
func (p *paysRun) upgradeBesideStuck(ctx context.Context, fleet []helmv2.HelmRelease, volumes *volumes) error {
	noisy := fleet[0]
	at := slices.IndexFunc(fleet, func(r helmv2.HelmRelease) bool {
		return r.Namespace != noisy.Namespace && r.Labels[fixture.KeyLabel] == noisy.Labels[fixture.KeyLabel]
	})
	if at < 0 {
		return fmt.Errorf("%s has no neighbour on its controller", noisy.Namespace)
	}
	quiet := fleet[at].Namespace + "/" + fleet[at].Name
	alone, err := p.timeUpgrade(ctx, quiet, 1, patience)
	if err != nil {
		return err
	}
	for i := range allWorkers {
		name := fmt.Sprintf("%s/%s%d", noisy.Namespace, stuckPrefix, i)
		if err := p.api.Create(ctx, fixture.Release(name, withValues(fakeflux.Values{Hold: true}))); err != nil {
			return err
		}
	}
	err = p.await(ctx, "every worker is held", 50*time.Millisecond, 2*time.Minute, func() (bool, error) {
		return int(volumes.stuck.Load()) >= p.workers, nil
	})
	if err != nil {
		return err
	}
	beside, err := p.timeUpgrade(ctx, quiet, 2, p.pays.limit)
	figure, capped := fmt.Sprintf("%.1f s", beside), errors.Is(err, errTimeout)
	if capped {
		beside = p.pays.limit.Seconds()
		figure = fmt.Sprintf("more than %.0f s", beside)
	} else if err != nil {
		return err
	}
	p.report.add(row{
		Measure: "an upgrade beside a stuck tenant: " + p.label, Figure: fmt.Sprintf("%s (%.1f s undisturbed)", figure, alone),
		Bars: []bar{{Panel: stuckPanel, Label: p.label, Value: beside, Baseline: p.shards == 0, Capped: capped}},
	})
	return nil
}

// timeUpgrade returns the seconds until a release is Ready with values that wait for nothing.
func (p *paysRun) timeUpgrade(ctx context.Context, name string, revision int, limit time.Duration) (float64, error) {
	start := time.Now()
	if err := p.upgrade(ctx, name, fakeflux.Values{Revision: revision}); err != nil {
		return 0, err
	}
	err := p.await(ctx, name+" is upgraded", 50*time.Millisecond, limit, func() (bool, error) {
		release := &helmv2.HelmRelease{}
		err := p.api.Get(ctx, fixture.ObjectKey(name), release)
		return fixture.Ready(release), err
	})
	return time.Since(start).Seconds(), err
}
