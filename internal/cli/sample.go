package cli

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"flux-sharder/internal/events"
	"flux-sharder/internal/fleet"
	"flux-sharder/internal/fleet/inventory"
	"flux-sharder/internal/object"
	"flux-sharder/internal/report"
	"flux-sharder/internal/usage"
)

// An interval has up to mostSteps, so that the queue is seen more than once, but none shorter than leastStep.
const (
	mostSteps = 10
	leastStep = 2 * time.Second
)

// sampler measures the controllers of one kind, interval after interval.
type sampler struct {
	*target
	store object.Store
	view  *fleet.Decision
	// unread is why the objects or the controllers could not be listed, at some time in this interval.
	unread error
	// unlisted is true if the objects could not be listed at the start.
	unlisted bool

	// mu guards what the readings and the watch add to.
	mu     sync.Mutex
	meter  usage.Meter
	window *usage.Window
	// read is true once a controller has answered.
	read bool
}

// samplers measure the controllers of each kind, and source-controller.
type samplers struct {
	kinds   []*sampler
	sources *sourceSampler
}

func checkInterval(interval time.Duration) error {
	if interval < time.Second {
		return usagef("--interval=%s is too short to measure: give 1s or more, such as 30s", interval)
	}
	return nil
}

// startSamplers takes a first sample of each kind whose controller is installed, and keeps its objects current until ctx ends.
// It fails if no controller at all can be read.
func (a *app) startSamplers(ctx context.Context, c *cluster, interval time.Duration) (*samplers, error) {
	deployments, _, err := c.client.Install(ctx)
	if err != nil {
		return nil, err
	}
	var all []*sampler
	var absent []error
	for _, t := range c.targets {
		if err := t.checkInstalled(deployments); err != nil {
			absent = append(absent, err)
			continue
		}
		s := &sampler{target: t, window: &usage.Window{}}
		s.start(ctx)
		all = append(all, s)
	}
	if len(all) == 0 {
		return nil, errors.Join(absent...)
	}
	started := &samplers{kinds: all, sources: newSourceSampler(c.client, a.clock)}
	started.sample(ctx)
	if !slices.ContainsFunc(all, func(s *sampler) bool { return s.read }) {
		return nil, nothingRead(all, c.client.Namespace)
	}
	a.sayf("measuring for %s", interval)
	return started, nil
}

// checkInstalled returns an error if the kind has neither a main controller nor a shard.
func (t *target) checkInstalled(deployments []appsv1.Deployment) error {
	main, problems := t.kind.FindMain(deployments, t.Namespace, t.settings.MainName)
	if main != nil || problems[0].Reason != events.ReasonNoMain {
		return nil
	}
	if slices.ContainsFunc(deployments, func(d appsv1.Deployment) bool { return t.kind.IsShard(&d) }) {
		return nil
	}
	return fmt.Errorf("%s: %s", problems[0].Message, problems[0].Fix)
}

func nothingRead(all []*sampler, namespace string) error {
	var text strings.Builder
	for _, s := range all {
		if s.unread != nil {
			fmt.Fprintf(&text, "\n  %ss: %s", s.kind.Say.Kind, report.Line(s.unread.Error()))
		}
		for _, l := range s.window.Loads {
			fmt.Fprintf(&text, "\n  %s, %s: %s", s.kind.Say.Program, l.Name, report.Line(l.Unread))
		}
	}
	return fmt.Errorf("no controller's metrics can be read. "+
		"That needs a running controller, and create on pods/portforward in namespace %s:%s", namespace, &text)
}

// start lists once by itself, as a watch would keep trying what is forbidden.
func (s *sampler) start(ctx context.Context) {
	_, s.unread = s.ListObjects(ctx, metav1.ListOptions{Limit: 1}, func(*object.Object) {})
	if s.unread != nil {
		s.unlisted = true
		return
	}
	s.watch(ctx, &s.store, func(old, o *object.Object) {
		s.locked(func() { s.window.Observe(old, o) })
	})
}

func (s *sampler) locked(do func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	do()
}

func (all *samplers) sample(ctx context.Context) {
	var readings sync.WaitGroup
	for _, s := range all.kinds {
		if !s.unlisted {
			readings.Go(func() { s.sample(ctx) })
		}
	}
	readings.Wait()
	if i := slices.IndexFunc(all.kinds, func(s *sampler) bool { return s.view != nil }); i >= 0 {
		all.sources.sample(ctx, all.kinds[i].view)
	}
}

// sample reads each controller once. They are looked for again each time, as pods come and go.
func (s *sampler) sample(ctx context.Context) {
	view, err := s.lookAt(ctx, &s.store)
	if err != nil {
		s.unread = err
	} else {
		s.view = view
	}
	if s.view == nil {
		return
	}
	controllers := s.view.Inventory.Controllers(s.view.Snapshot)
	var readings errgroup.Group
	readings.SetLimit(parallel)
	s.meter.Keep(controllers)
	s.locked(func() { s.window.Expect(controllers) })
	for _, c := range controllers {
		readings.Go(func() error {
			s.measure(ctx, c)
			return nil
		})
	}
	_ = readings.Wait() // No reading returns an error.
}

func (s *sampler) measure(ctx context.Context, c inventory.Controller) {
	if c.Unreachable != "" {
		s.locked(func() { s.window.Miss(c, c.Unreachable) })
		return
	}
	used, err := s.Measure(ctx, c.Target)
	sample := &usage.Sample{Controller: c, Usage: used, At: s.clock.Now(), Skew: s.skew, Objects: s.store.List()}
	if err == nil {
		sample.InSerial = s.countSerial(ctx, sample)
	}
	s.locked(func() {
		if err != nil {
			s.window.Miss(c, err.Error())
			return
		}
		s.read = true
		s.window.Add(sample, s.meter.Add(sample))
	})
}

// countSerial returns how many workers are at the lock of the kind's serial work. It reads the
// controller's stacks only if the statuses allow for two, and returns 0 if it cannot.
func (s *sampler) countSerial(ctx context.Context, sample *usage.Sample) int {
	serial := s.kind.Serial
	shown := 0
	for _, o := range sample.Objects {
		if o.Action != "" && o.Action == serial.Action && sample.Watches(o.Key) {
			shown++
		}
	}
	if shown < 2 {
		return 0
	}
	count, err := s.CountIn(ctx, sample.Target, serial.Function)
	if err != nil {
		s.locked(func() { s.window.Miss(sample.Controller, "its goroutine profile: "+err.Error()) })
	}
	return count
}

// sampleFor takes the samples of one interval, the last at its end. Slow readings make for fewer of them.
func (a *app) sampleFor(ctx context.Context, all *samplers, interval time.Duration) error {
	steps := min(max(interval/leastStep, 1), mostSteps)
	step := interval / steps
	end := a.clock.Now().Add(interval)
	for {
		left := end.Sub(a.clock.Now())
		if left < step*3/2 {
			return a.sampleAfter(ctx, all, left)
		}
		if err := a.sampleAfter(ctx, all, step); err != nil {
			return err
		}
	}
}

func (a *app) sampleAfter(ctx context.Context, all *samplers, delay time.Duration) error {
	select {
	case <-ctx.Done():
	case <-a.clock.After(delay):
		all.sample(ctx)
	}
	if ctx.Err() != nil {
		return errors.New("interrupted before the end of the interval")
	}
	return nil
}

// finish ends an interval and begins the next.
func (s *sampler) finish(by string, limit int) (*usage.Summary, *report.Top) {
	summary := &usage.Summary{}
	s.locked(func() {
		if s.view != nil {
			summary = s.window.Summarize(s.view.Placement.Scope, &s.store)
		}
		s.window = &usage.Window{}
	})
	var unread []report.Unread
	if s.unread != nil {
		unread = append(unread, report.Unread{What: s.kind.Say.Resource, Why: s.unread.Error()})
	}
	if s.view != nil {
		unread = append(unread, s.view.Snapshot.Unread...)
	}
	if !s.unlisted {
		s.unread = nil
	}
	unread = append(unread, s.uncovered(summary)...)
	return summary, report.NewTop(s.kind.Say, summary, by, limit, unread...)
}

// uncovered names the keys whose objects none of the controllers that were found selects.
func (s *sampler) uncovered(summary *usage.Summary) []report.Unread {
	if s.view == nil {
		return nil
	}
	var all []report.Unread
	for _, key := range slices.Sorted(maps.Keys(s.view.Survey.Activity)) {
		if !slices.ContainsFunc(summary.Loads, func(l *usage.Load) bool { return l.Watches(key) }) {
			why := s.kind.Say.Sprintf("no Deployment in namespace %s runs a {program} for its {object}s, of which there are %d",
				s.Namespace, s.view.Survey.On(key).Objects)
			all = append(all, report.Unread{What: object.Where(key), Why: why})
		}
	}
	return all
}
