package scripted

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/go-logr/logr/funcr"
	gocmp "github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	clocktesting "k8s.io/utils/clock/testing"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"flux-sharder/internal/controller"
	"flux-sharder/internal/cozystack"
	"flux-sharder/internal/events"
	"flux-sharder/internal/fleet"
	"flux-sharder/internal/fleet/placement"
	"flux-sharder/internal/handover"
	"flux-sharder/internal/kinds/helm"
	"flux-sharder/internal/object"
	"flux-sharder/test/fixture"
	"flux-sharder/test/inmemory"
)

const (
	namespace = inmemory.Namespace
	// mainName is the Deployment of flux-aio.
	mainName = "flux"
	flags    = `{"shards":"some"}`
	// tick is the time between two steps, and lease and probation follow from the fixtures' Lease timings.
	tick      = 500 * time.Millisecond
	lease     = 6 * time.Second
	probation = 12 * time.Second
)

var (
	epoch = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

	errConflict = inmemory.ErrConflict
	errDenied   = apierrors.NewForbidden(schema.GroupResource{}, "", errors.New("under a change freeze"))
)

// cluster is an operator, the API server, and pods that do nothing but renew their Leases.
type cluster struct {
	*inmemory.Kind
	t        *testing.T
	clock    *clocktesting.FakeClock
	settings fleet.Settings
	// main is the main controller's Deployment. stepEvery and renewEvery are the periods of the operator and of the Leases.
	main                  string
	stepEvery, renewEvery time.Duration

	pods
	requests
	// client and loop are those of the latest process, and watching are the clients of all that run.
	client   *inmemory.Client
	loop     *controller.Reconciler
	watching []*inmemory.Client
	said
}

// said is what the latest Reconciler has said.
type said struct {
	reached bool
	last    *fleet.Decision
	plans   int
	events  []events.Event
	errors  []string
	moves   []string
	// moved has the reason of each object's last move.
	moved   map[object.ID]handover.Reason
	onError func()
	gauges  gauges
}

type gauges struct {
	FailingWatches int
	Stalled        bool
}

// emptyCluster has a main controller, and no operator yet.
func emptyCluster(t *testing.T, settings fleet.Settings, main *appsv1.Deployment) *cluster {
	settings.Namespace = namespace
	settings.IdleWait = 10 * time.Minute
	settings.Policy.Threshold = placement.DefaultThreshold
	settings.Program = cmp.Or(settings.Program, helm.Kind.Program)
	clock := clocktesting.NewFakeClock(epoch)
	c := &cluster{
		Kind:       inmemory.NewServer(clock.Now).NewKind(),
		t:          t,
		clock:      clock,
		settings:   settings,
		main:       main.Name,
		stepEvery:  tick,
		renewEvery: tick,
		pods:       newPods(),
		requests:   newRequests(),
		said:       said{moved: map[object.ID]handover.Reason{}, onError: func() {}},
	}
	c.Admit = c.admitWrite
	c.storeDeployment(main)
	return c
}

// newCluster has flux-aio with the fixtures' short Leases, and no operator yet.
func newCluster(t *testing.T, shards int) *cluster {
	return emptyCluster(t, fleet.Settings{Shards: shards, FallbackAfter: 5 * time.Minute}, fixture.FluxAIO(namespace))
}

// sharded is a newCluster that has settled, with each of the tenants' one object on the shard of the same number.
func sharded(t *testing.T, shards int) *cluster {
	c := newCluster(t, shards)
	for i := range shards {
		c.put(fmt.Sprint("tenant-", i), object.DefaultPool.Key(i), idle)
	}
	c.start()
	c.run(20 * time.Second)
	c.writes = nil
	return c
}

// standard has a standard install with Flux's own timings, and has settled with some objects that began on the main controller.
func standard(t *testing.T, settings fleet.Settings, objects ...string) *cluster {
	return settled(t, settings, fixture.Standard(namespace), objects...)
}

// settled is standard for any main controller. It makes a step each second.
func settled(t *testing.T, settings fleet.Settings, main *appsv1.Deployment, objects ...string) *cluster {
	cozystack.Adjust(&settings)
	c := emptyCluster(t, settings, withDefaultTimings(main))
	c.stepEvery = time.Second
	c.renewEvery = 5 * time.Second
	for _, name := range objects {
		c.put(name, "", idle)
	}
	c.start()
	c.run(20 * time.Second)
	return c
}

// withDefaultTimings takes the fixture's short periods off a main controller.
func withDefaultTimings(main *appsv1.Deployment) *appsv1.Deployment {
	container := &main.Spec.Template.Spec.Containers[slices.IndexFunc(main.Spec.Template.Spec.Containers, hasShortLease)]
	container.Args = slices.DeleteFunc(container.Args, func(arg string) bool {
		return strings.HasPrefix(arg, "--leader-election-") || strings.HasPrefix(arg, "--concurrent=")
	})
	container.Args = append(container.Args, "--concurrent=4")
	return main
}

func hasShortLease(c corev1.Container) bool {
	return slices.ContainsFunc(c.Args, func(arg string) bool { return strings.HasPrefix(arg, "--leader-election-lease-duration") })
}

func (s *said) Decided(d *fleet.Decision) {
	s.last = d
	if d.Replanned {
		s.plans++
	}
}

func (s *said) Moved(m handover.Move, proof handover.Proof, _ time.Time) {
	s.moves = append(s.moves, fmt.Sprintf("%s %s %s", m.Object, m.Reason, proof))
	s.moved[m.Object.ID] = m.Reason
}

func (s *said) Checked(failingWatches int, stalled bool) {
	s.gauges = gauges{FailingWatches: failingWatches, Stalled: stalled}
}

func (*said) Deferred() {}
func (*said) Failed()   {}

// replaceLoop ends the Reconciler that runs, as a kill does, and makes a new one.
func (c *cluster) replaceLoop(settings fleet.Settings, goal controller.Goal) {
	c.tasks = nil
	c.events = nil
	c.errors = nil
	c.reached = false
	c.watching = nil
	c.client = &inmemory.Client{Kind: c.Kind, Now: c.clock.Now, Serve: c.serve, Scrape: c.scrape}
	c.loop = controller.New(controller.Options{
		API:      api{Client: c.client, cluster: c},
		Clock:    c.clock,
		Settings: settings,
		Goal:     goal,
		Counter:  c,
		Events:   func(e events.Event) { c.events = append(c.events, e) },
		Log:      funcr.New(c.log, funcr.Options{}),
	})
}

func (c *cluster) log(_, line string) {
	if !strings.HasPrefix(line, `"level"=`) {
		c.errors = append(c.errors, line)
		c.onError()
	}
}

func (c *cluster) startWith(settings fleet.Settings, goal controller.Goal) {
	c.replaceLoop(settings, goal)
	if err := c.loop.Start(c.t.Context(), func(task func(context.Context)) { c.tasks = append(c.tasks, task) }); err != nil {
		c.t.Fatal(err)
	}
	c.watching = append(c.watching, c.client)
}

// start kills the operator, if one runs, and starts one with the settings as they are now.
func (c *cluster) start() { c.startWith(c.settings, controller.Sharding{Flags: flags}) }

func (c *cluster) step() {
	c.clock.Step(c.stepEvery)
	c.tendPods()
	if c.clock.Since(epoch)%c.renewEvery == 0 {
		c.renew()
	}
	c.hanging = slices.DeleteFunc(c.hanging, func(resume func() bool) bool { return resume() })
	if !c.reached {
		c.reconcile(c.loop)
	}
	c.loop.Sweep()
	c.finishTasks()
}

// reconcile calls a Reconciler, and again if it has taken the leader's Lease, as the manager's watch would.
func (c *cluster) reconcile(r *controller.Reconciler) {
	heldBefore := c.drainLeads()
	if _, err := r.Reconcile(c.t.Context(), reconcile.Request{}); err != nil {
		c.t.Error(err)
	}
	if !heldBefore && c.drainLeads() {
		c.reconcile(r)
	}
}

func (c *cluster) run(period time.Duration) {
	for range period / c.stepEvery {
		c.step()
	}
}

// until steps until something holds, and returns how long that took.
func (c *cluster) until(what string, holds func() bool) time.Duration {
	c.t.Helper()
	began := c.clock.Now()
	for ; !holds(); c.step() {
		if c.clock.Since(began) > 2*time.Minute {
			c.t.Fatalf("it never came about that %s: keys %v, errors %q", what, c.keys(), c.errors)
		}
	}
	return c.clock.Since(began)
}

func (c *cluster) told(reason string) []events.Event {
	return slices.DeleteFunc(slices.Clone(c.events), func(e events.Event) bool { return e.Reason != reason })
}

// toldOnce returns the one event with a reason.
func (c *cluster) toldOnce(reason string) events.Event {
	c.t.Helper()
	equal(c.t, "times "+reason+" was reported", 1, len(c.told(reason)))
	return c.told(reason)[0]
}

// wantEvent checks that an event stands in the latest decision.
func (c *cluster) wantEvent(reason string) {
	c.t.Helper()
	if !slices.ContainsFunc(c.last.Events, func(e events.Event) bool { return e.Reason == reason }) {
		c.t.Fatalf("after %s there is no event %s", c.clock.Since(epoch), reason)
	}
}

func (c *cluster) wantCount(want int) {
	c.t.Helper()
	equal(c.t, fmt.Sprint("the count after ", c.clock.Since(epoch)), want, c.last.Inventory.Count())
}

func equal[T any](t *testing.T, what string, want, got T) {
	t.Helper()
	if diff := gocmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		t.Fatalf("%s (-want +got):\n%s", what, diff)
	}
}
