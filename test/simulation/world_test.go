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
	// actor has one turn, in random order. While an answer is awaited they get one each beat.
	round = 5 * time.Second
	beat  = time.Second
	// uninstallTimeout is that of every release.
	uninstallTimeout = 2 * time.Minute
	leaseDuration    = 20 * time.Second
	workers          = 2
	maxShards        = 4
	fluxNamespace    = "flux-system"
)

var (
	epoch = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	never = epoch.AddDate(1, 0, 0)
)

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

	// unanswered and late are until when no controller can be asked, and its answers are slow.
	unanswered, late time.Time
	// chartOutage is until when every download fails, and blamed a shard that was found unable to download.
	chartOutage time.Time
	blamed      string
	// writer is nil unless someone keeps putting a key back.
	writer *writer
	// eachTurn may be set to be called after each actor's turn.
	eachTurn func()
	// troubled is the last time at which nothing could be expected to end a transit.
	troubled time.Time

	noDeletions, draining bool

	settings fleet.Settings
	// operator and drain are nil while they do not run.
	operator, drain *sharder
	// operatorDown is when a killed operator starts again.
	operatorDown  time.Time
	main          *slot
	shards        [maxShards]*slot
	actors, quick []func()
	tally         tally
	clocksAgree   bool
}

// release is a HelmRelease, and what only its chart knows.
type release struct {
	// current is nil once it is gone.
	current    *version
	keyWritten int64
	// left is the key that it had before its last move.
	left string
	// changed is when its spec or status last did, and departed when it got a transit key.
	changed, departed time.Time
	// stored is the latest revision in Helm's storage, and referred the name of the chart behind its chartRef.
	stored   helm.Revision
	referred string
	lacks    struct {
		reason string
		until  time.Time
	}
	// Until these times its downloads take up to download, they fail, and its uninstall does.
	slowUntil, unfetchable, undeletable time.Time
	download, uninstallTakes            time.Duration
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
	rounds, moves, fencedMoves, conflicts, failedWrites, refusals, rolls, actions int
	byLock, byAnswer, byAbsence, putBack, stops, freed                            int
}

func newWorld(seed uint64, trace func(string)) *world {
	w := &world{rng: rand.New(rand.NewPCG(seed, 0)), now: epoch, trace: trace} //nolint:gosec // a history must be repeatable
	w.settings = fleet.Settings{Settings: inventory.Settings{Program: helm.Kind.Program, Namespace: fluxNamespace}, IdleWait: time.Minute, FallbackAfter: time.Minute}
	w.settings.Policy.Threshold = 0.25
	w.putDeployment(mainDeployment(goodImage))
	w.main = &slot{world: w, leaseName: helm.Kind.LeaseName("!" + object.KeyLabel)}
	w.main.startPod(&w.deployments[0])
	w.actors = []func(){w.operate, w.stepDrain, func() { w.operator.sweep() }, func() { w.drain.sweep() }, w.land}
	w.actors, w.quick = append(w.actors, w.main.turn, w.writeBack), append(slices.Clone(w.actors), w.main.beat)
	for i := range w.shards {
		key := object.DefaultPool.Key(i)
		w.shards[i] = &slot{world: w, key: key, name: helm.Kind.ShardName(key), leaseName: helm.Kind.LeaseName(object.Selector(key))}
		w.actors, w.quick = append(w.actors, w.shards[i].turn), append(w.quick, w.shards[i].beat)
	}
	if w.oneIn(4) {
		w.logf("fault: no controller can ever be asked")
		w.unanswered = never
	}
	return w
}

// step runs one round.
func (w *world) step() {
	for range round/beat - 1 {
		if w.now = w.now.Add(beat); w.operator.awaitsAnswer() || w.drain.awaitsAnswer() {
			w.turns(w.quick)
		}
	}
	w.now = w.now.Add(beat)
	w.tally.rounds++
	for _, s := range w.shards {
		s.enforceDeadline()
	}
	w.turns(w.actors)
	w.checkTransit()
}

func (w *world) turns(actors []func()) {
	w.rng.Shuffle(len(actors), func(i, j int) { actors[i], actors[j] = actors[j], actors[i] })
	for _, act := range actors {
		if act(); w.eachTurn != nil {
			w.eachTurn()
		}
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
	if !w.oneIn(3) || w.clocksAgree {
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
	if next.label() == r.current.label() {
		r.changed = w.now
	}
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
		w.deployments = append(w.deployments, appsv1.Deployment{Status: statusOf(d)})
		stored = &w.deployments[len(w.deployments)-1]
	}
	generation, status := stored.Generation, stored.Status
	if inventory.ScaledToZero(d) != inventory.ScaledToZero(stored) {
		generation++
	}
	*stored = *d
	stored.ResourceVersion, stored.Generation, stored.Status = w.nextVersion(), generation, status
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

func (w *world) slots() (all [maxShards + 1]*slot) {
	copy(all[:], w.shards[:])
	all[maxShards] = w.main
	return all
}
