package simulation

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"time"

	appsv1 "k8s.io/api/apps/v1"

	"flux-sharder/internal/fleet"
	"flux-sharder/internal/fleet/inventory"
	"flux-sharder/internal/kinds/helm"
	"flux-sharder/internal/object"
	"flux-sharder/internal/snapshot"
)

const (
	// round is the clock's step, and the shards' retry period. In each round every
	// actor has one turn, in random order.
	round         = 5 * time.Second
	leaseDuration = 20 * time.Second
	workers       = 2
	maxShards     = 4
	fluxNamespace = "flux-system"
)

var epoch = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

// world is one history: the API server's content, and all that acts on it.
type world struct {
	rng *rand.Rand
	now time.Time
	// trace is nil unless the history is being replayed.
	trace func(string)
	// broken is the first promise that was broken.
	broken string

	version int
	objects []*release
	// events are all versions of all releases. A cache is a position in them.
	events []event
	// deployments is replaced on each write, since caches share it. The first is the main controller.
	deployments []appsv1.Deployment
	record      snapshot.Record
	// outage, slow and flaky are when the API server is back, quick again, and done with failing writes.
	outage, slow, flaky time.Time
	inFlight            []request

	noDeletions, draining bool

	settings fleet.Settings
	// operator and drain are nil while they do not run.
	operator, drain *sharder
	// operatorDown is when a killed operator starts again.
	operatorDown time.Time
	main         *slot
	shards       [maxShards]*slot
	actors       []func()
	tally        tally
}

// release is a HelmRelease, and what only its chart knows.
type release struct {
	// current is nil once it is gone.
	current    *version
	keyWritten int64
	// applied is the last generation whose action ran to its end.
	applied int64
	takes   time.Duration
	fails   bool
	poison  bool
	// killed are the keys whose controllers it has crashed.
	killed []string
}

// version is one version of a release, and the facts that the product reads from it.
// The models and the checks use only those that are plain metadata.
type version struct {
	object.Object
	document helm.Release
}

type event struct {
	index   int
	id      object.ID
	release *version
}

// tally counts what happened, so that a test can tell that its histories were not trivial.
type tally struct {
	rounds, moves, fencedMoves, conflicts, failedWrites, rolls, actions int
}

func newWorld(seed uint64, trace func(string)) *world {
	w := &world{rng: rand.New(rand.NewPCG(seed, 0)), now: epoch, trace: trace} //nolint:gosec // a history must be repeatable
	w.settings = fleet.Settings{Settings: inventory.Settings{Program: helm.Kind.Program, Namespace: fluxNamespace}, IdleWait: time.Minute, FallbackAfter: time.Minute}
	w.settings.Policy.Threshold = 0.25
	w.putDeployment(mainDeployment(goodImage))
	w.main = &slot{world: w, pod: &pod{name: "main", image: goodImage}}
	w.actors = []func(){w.main.turn, w.operate, w.stepDrain, func() { w.operator.sweep() }, func() { w.drain.sweep() }, w.land}
	for i := range w.shards {
		key := object.DefaultPool.Key(i)
		w.shards[i] = &slot{world: w, key: key, name: helm.Kind.ShardName(key), leaseName: helm.Kind.LeaseName(object.Selector(key))}
		w.actors = append(w.actors, w.shards[i].turn)
	}
	return w
}

// step runs one round.
func (w *world) step() {
	w.now = w.now.Add(round)
	w.tally.rounds++
	for _, s := range w.shards {
		s.enforceDeadline()
	}
	w.rng.Shuffle(len(w.actors), func(i, j int) { w.actors[i], w.actors[j] = w.actors[j], w.actors[i] })
	for _, act := range w.actors {
		act()
	}
}

// run steps for a period, and calls before ahead of each round.
func (w *world) run(period time.Duration, before func()) {
	for end := w.now.Add(period); w.now.Before(end) && w.broken == ""; {
		before()
		w.step()
	}
}

func (w *world) logf(format string, args ...any) {
	if w.trace != nil {
		w.trace(fmt.Sprintf("%7s ", w.now.Sub(epoch)) + fmt.Sprintf(format, args...))
	}
}

func (w *world) failf(format string, args ...any) {
	if w.broken == "" {
		w.broken = fmt.Sprintf("at %s: ", w.now.Sub(epoch)) + fmt.Sprintf(format, args...)
		w.logf("BROKEN %s", w.broken)
	}
}

func (w *world) oneIn(n int) bool { return w.rng.IntN(n) == 0 }

// upTo returns a whole number of rounds, at least one.
func (w *world) upTo(limit time.Duration) time.Duration {
	return round * time.Duration(1+w.rng.IntN(int(limit/round)))
}

// until logs a fault, and returns when it ends.
func (w *world) until(limit time.Duration, fault string) time.Time {
	lasts := w.upTo(limit)
	w.logf("fault: %s for %s", fault, lasts)
	return w.now.Add(lasts)
}

// skew is how far a new process's clock is off.
func (w *world) skew() time.Duration {
	if !w.oneIn(3) {
		return 0
	}
	limit := []time.Duration{time.Minute, time.Hour}[w.rng.IntN(2)]
	return w.upTo(2*limit) - limit
}

func (w *world) during(end time.Time) bool { return w.now.Before(end) }

func (w *world) nextVersion() string {
	w.version++
	return strconv.Itoa(w.version)
}

// update writes the next version of a release.
func (w *world) update(index int, change func(*helm.Release)) {
	r := w.objects[index]
	next := &version{document: r.current.document}
	change(&next.document)
	next.document.Metadata.ResourceVersion = w.nextVersion()
	next.Object = *next.document.Object()
	next.KeyWritten, r.current = r.keyWritten, next
	w.events = append(w.events, event{index, next.ID, next})
}

func (w *world) remove(index int) {
	w.events = append(w.events, event{index: index, id: w.objects[index].current.ID})
	w.objects[index].current = nil
}

func (w *world) indexOf(id object.ID) int {
	return slices.IndexFunc(w.objects, func(o *release) bool { return o.current != nil && o.current.ID == id })
}

func (w *world) deployment(name string) *appsv1.Deployment {
	for i := range w.deployments {
		if w.deployments[i].Name == name {
			return &w.deployments[i]
		}
	}
	return nil
}

func (w *world) putDeployment(d *appsv1.Deployment) {
	w.deployments = slices.Clone(w.deployments)
	stored := w.deployment(d.Name)
	if stored == nil {
		w.deployments = append(w.deployments, appsv1.Deployment{})
		stored = &w.deployments[len(w.deployments)-1]
	}
	*stored = *d
	stored.ResourceVersion = w.nextVersion()
	// Readiness is only a ping: a pod that is of no use passes it too.
	stored.Status = appsv1.DeploymentStatus{ReadyReplicas: 1, UpdatedReplicas: 1}
}

func (w *world) deleteDeployment(name string) {
	w.deployments = slices.DeleteFunc(slices.Clone(w.deployments), func(d appsv1.Deployment) bool { return d.Name == name })
}

// slot returns where the controller for a key runs.
func (w *world) slot(key string) *slot {
	if i, ok := object.DefaultPool.Index(key); ok {
		return w.shards[i]
	}
	return w.main
}
