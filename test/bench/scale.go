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
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"

	"flux-sharder/test/fakeflux"
	"flux-sharder/test/fixture"
)

const (
	perTenant = 10
	// usualValuesKiB is the size of each release's values without -values-kib.
	usualValuesKiB = 2
	// heavyUnplaced is how many releases are left to place with -values-kib. The rest are created
	// with their keys, because etcd would keep a second copy of each one that is labelled later.
	heavyUnplaced = 1000
)

// scaleStep measures some rows of the table.
type scaleStep struct {
	name string
	run  func(*scaleRun, context.Context) error
	// heavy steps run with -values-kib too.
	heavy bool
}

// scaleSteps follow the first placement, in this order. The last one replaces the operator.
var scaleSteps = []scaleStep{
	{"new", (*scaleRun).newReleases, false},
	{"updates", (*scaleRun).statusUpdates, false},
	{"idle", (*scaleRun).idle, false},
	{"commands", (*scaleRun).commands, true},
	{"relist", (*scaleRun).relist, true},
	{"floor", (*scaleRun).floorAndBulk, false},
}

const plannerStep = "planner"

type scaleFlags struct {
	sizes                  []int
	steps                  []string
	valuesKiB, floorSample int
	pools                  int
	idleFor                time.Duration
}

func (f *scaleFlags) register() {
	all := []string{"place"}
	for _, step := range scaleSteps {
		all = append(all, step.name)
	}
	all = append(all, plannerStep)
	f.sizes, f.steps = []int{1000, 10000}, all
	flag.Func("releases", "scale: the fleets' sizes (default 1000,10000)", func(text string) error {
		f.sizes = nil
		for word := range strings.SplitSeq(text, ",") {
			n, err := strconv.Atoi(word)
			if err != nil || n <= 0 || n%perTenant != 0 {
				return fmt.Errorf("%q is not a positive multiple of %d", word, perTenant)
			}
			f.sizes = append(f.sizes, n)
		}
		return nil
	})
	flag.Func("steps", "scale: what to measure; all but planner imply place (default "+strings.Join(all, ",")+")", func(text string) error {
		f.steps = strings.Split(text, ",")
		if slices.ContainsFunc(f.steps, func(step string) bool { return !slices.Contains(all, step) }) {
			return fmt.Errorf("choose from %s", strings.Join(all, ","))
		}
		return nil
	})
	flag.IntVar(&f.valuesKiB, "values-kib", 0, "scale: give each release values of this size, and measure only memory")
	flag.IntVar(&f.pools, "pools", 1, fmt.Sprintf("scale: deal the tenants to this many pools of %d shards, the default pool among them; one pool has %d", poolShards, scaleShards))
	flag.IntVar(&f.floorSample, "floor-sample", 2000, "scale: how many releases the bare patches go to; 0 is all")
	flag.DurationVar(&f.idleFor, "idle", 30*time.Second, "scale: how long to watch the idle operator; 30s includes one periodic plan")
}

func (f *scaleFlags) heavy() bool { return f.valuesKiB > 0 }

func (b *bench) runScale(ctx context.Context) error {
	if b.scale.pools < 1 {
		return errors.New("-pools must be 1 or more")
	}
	on := b.describeMachine(ctx)
	if slices.Contains(b.scale.steps, plannerStep) && !b.scale.heavy() && b.scale.pools == 1 {
		if err := b.runPlanner(on); err != nil || len(b.scale.steps) == 1 {
			return err
		}
	}
	for _, size := range b.scale.sizes {
		err := b.withRig(ctx, fakeflux.LeasesOnly, fluxMain(), func(r *rig) error {
			return (&scaleRun{rig: r, size: size, pools: pools(b.scale.pools)}).run(ctx, on)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// scaleRun measures one fleet. Its shards hold their Leases and reconcile nothing.
type scaleRun struct {
	*rig
	size   int
	pools  pools
	label  string
	names  []string
	values fixture.Edit
	keys   *keyWatch
	report *report
	// placement is how long the first placement took.
	placement time.Duration
}

func (s *scaleRun) run(ctx context.Context, on machine) error {
	kib := usualValuesKiB
	if s.scale.heavy() {
		kib = s.scale.valuesKiB
	}
	s.values, s.label = valuesOfSize(kib), thousands(s.size)+" releases"
	if s.pools > 1 {
		s.label += fmt.Sprintf(" in %d pools", s.pools)
	}
	title := fmt.Sprintf("%s with %d KiB of values each", s.label, kib)
	if s.scale.heavy() {
		s.label += fmt.Sprintf(" of %d KiB", kib)
	}
	if err := s.prepare(ctx); err != nil {
		return err
	}
	defer func() { s.keys.stop() }()
	s.report = s.newReport(title, on)
	if err := s.place(ctx); err != nil {
		return err
	}
	for _, step := range scaleSteps {
		if !slices.Contains(s.scale.steps, step.name) || s.scale.heavy() && !step.heavy {
			continue
		}
		if err := step.run(s, ctx); err != nil {
			return fmt.Errorf("step %s: %w", step.name, err)
		}
	}
	return s.report.err
}

// prepare leaves the shards up, the fleet created and no operator running.
func (s *scaleRun) prepare(ctx context.Context) (err error) {
	if err := s.startScaleOperator(); err != nil {
		return err
	}
	if err := s.awaitAccepting(ctx, "flux_sharder", s.pools.keys()); err != nil {
		return err
	}
	s.stopOperator()

	progress("creating %s", s.label)
	if err := s.labelTenants(ctx); err != nil {
		return err
	}
	edits := []fixture.Edit{s.values}
	if s.scale.heavy() {
		edits = append(edits, s.placedAlready)
	}
	if s.names, err = fixture.CreateFleet(ctx, s.api, s.size/perTenant, perTenant, edits...); err != nil {
		return err
	}
	if s.keys, err = watchKeys(ctx, s.cluster.Config); err != nil {
		return err
	}
	// A list may come from a cache that lacks the last few.
	return s.await(ctx, "the watch shows the fleet", 10*time.Millisecond, patience, func() (bool, error) {
		return s.placed()+s.keys.count("") == s.size, nil
	})
}

func (s *scaleRun) startScaleOperator() error {
	flags, err := s.pools.flags(s.dir)
	if err != nil {
		return err
	}
	return s.startOperator(flags...)
}

func (s *scaleRun) placed() (n int) {
	for _, key := range s.pools.keys() {
		n += s.keys.count(key)
	}
	return n
}

// place times the operator from its start until the watch shows a key on every release.
func (s *scaleRun) place(ctx context.Context) error {
	before, _, beforeErr := s.writes()
	start := time.Now()
	if err := errors.Join(beforeErr, s.startScaleOperator()); err != nil {
		return err
	}
	limit := patience + time.Duration(s.size)*10*time.Millisecond
	err := s.await(ctx, "all releases are placed", 10*time.Millisecond, limit, func() (bool, error) { return s.placed() == s.size, nil })
	if err != nil {
		return err
	}
	s.placement = time.Since(start)
	progress("placed in %.1f s by process %d", s.placement.Seconds(), s.operator.PID())
	if err := sleep(ctx, aftermath); err != nil {
		return err
	}
	if s.pools > 1 {
		s.reportStrays()
	}
	if err := s.reportPeak("peak resident memory, first placement", true); err != nil || s.scale.heavy() {
		return err
	}
	after, _, err := s.writes()
	if err != nil {
		return err
	}
	each := float64(after-before) / float64(s.size)
	s.report.add(row{
		Measure: "writes, events included", Target: "at most 1.15 a release",
		Figure: fmt.Sprintf("%.3f a release (%d)", each, after-before), Verdict: holdsIf(each <= 1.15),
	})
	return nil
}

// valuesOfSize gives a release values of about that size, in 40 strings.
func valuesOfSize(kib int) fixture.Edit {
	const count, overhead = 40, len(`"key00":"",`)
	members := make([]string, count)
	for i := range members {
		members[i] = fmt.Sprintf(`"key%02d":%q`, i, strings.Repeat("x", kib*1024/count-overhead))
	}
	raw := "{" + strings.Join(members, ",") + "}"
	return func(release *helmv2.HelmRelease) { release.Spec.Values = &apiextensionsv1.JSON{Raw: []byte(raw)} }
}

// placedAlready deals the tenants of CreateFleet out to the shards, but for the first few.
func (s *scaleRun) placedAlready(release *helmv2.HelmRelease) {
	if tenant := tenantOf(release.Namespace); tenant >= heavyUnplaced/perTenant {
		keys := s.pools.keysOf(tenant)
		release.Labels = map[string]string{fixture.KeyLabel: keys[tenant/int(s.pools)%len(keys)]}
	}
}

// thousands writes 10000 as 10,000.
func thousands(n int) string {
	if n < 1000 {
		return strconv.Itoa(n)
	}
	return fmt.Sprintf("%s,%03d", thousands(n/1000), n%1000)
}
