package simulation

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"flux-sharder/internal/fleet/autoscale"
	"flux-sharder/internal/object"
)

const groups = 5

// populate makes a settled cluster with a few installed objects.
func (w *world) populate(shards int) {
	w.settings.Shards = shards
	for range 4 + w.rng.IntN(4) {
		w.install(w.create())
	}
	w.settle(1)
}

// install lets the main controller install an object, before the operator starts.
func (w *world) install(index int) {
	o := w.objects[index]
	o.takes = 0
	for w.main.turn(); !w.isInstalled(index) && w.broken == ""; w.main.turn() {
		w.now = w.now.Add(round)
	}
}

func (w *world) isInstalled(index int) bool {
	return w.model.done(w.objects[index]) && w.main.process().job(index) == nil
}

// sometimes returns a function that lets each event happen with a chance of one in n.
func (w *world) sometimes(n int, events ...func()) func() {
	return func() {
		for _, happen := range events {
			if w.oneIn(n) {
				happen()
			}
		}
	}
}

func (w *world) create() int { return w.createIn("") }

// createIn makes an object in a namespace, or for "" in any.
func (w *world) createIn(namespace string) int {
	index := len(w.objects)
	w.objects = append(w.objects, &item{takes: round, uninstallTakes: round, current: &version{}})
	w.update(index, func(r *document) {
		name := fmt.Sprint("r", index)
		r.Metadata = object.Metadata{Namespace: fmt.Sprint("team", w.rng.IntN(groups)), Name: name, UID: types.UID(name), Generation: 1}
		w.model.fill(w, w.objects[index], r)
		r.Metadata.Namespace = cmp.Or(namespace, r.Metadata.Namespace)
	})
	if namespace := w.objects[index].current.Namespace; !labels.Set(w.layout.tiers).Has(namespace) {
		w.setTier(namespace, labelValues[index%len(labelValues)])
	}
	w.logf("user creates %s", w.objects[index].current.ID)
	return index
}

// anyObject returns the index of an object that a user may change, or -1.
func (w *world) anyObject() int {
	index := w.rng.IntN(len(w.objects))
	if !w.objects[index].changeable() {
		return -1
	}
	return index
}

func (o *item) changeable() bool { return o.current != nil && !o.current.Terminating() && !o.poison }

// edit changes what an object installs.
func (w *world) edit(index int) {
	o := w.objects[index]
	if o.takes, o.fails = round, w.oneIn(10); w.oneIn(3) {
		o.takes = w.upTo(time.Minute)
	}
	w.model.edit(w, index)
}

// work is what users do in a round.
func (w *world) work() {
	index := w.anyObject()
	switch n := w.rng.IntN(12); {
	case index < 0 || w.during(w.outage):
	case n == 0, n == 1 && w.noDeletions:
		w.create()
	case n == 1:
		w.discard(index)
	case n < 8:
		w.edit(index)
	}
}

func (w *world) discard(index int) {
	if len(w.objects[index].current.document.Metadata.Finalizers) == 0 {
		w.remove(index)
	} else {
		w.delete(index)
	}
}

func (w *world) delete(index int) {
	o := w.objects[index]
	o.uninstallTakes = w.uninstallTime()
	w.logf("user deletes %s, whose uninstall takes %s", o.current.ID, o.uninstallTakes)
	w.update(index, func(r *document) {
		r.Metadata.Generation, r.Metadata.DeletionTimestamp = r.Metadata.Generation+1, new(metav1.NewTime(w.now))
	})
}

// uninstallTime may be beyond the timeout, which each hook gets in full.
func (w *world) uninstallTime() time.Duration {
	if w.oneIn(3) {
		return w.upTo(uninstallTimeout * 3 / 2)
	}
	return round
}

// rename gives a release another chart. Behind a chartRef that changes nothing in the release.
func (w *world) rename(index int) {
	o, name := w.objects[index], "app"+w.nextVersion()
	o.uninstallTakes = w.uninstallTime()
	w.logf("user renames the chart of %s, whose uninstall takes %s", o.current.ID, o.uninstallTakes)
	if o.referred == "" {
		w.update(index, func(r *document) { r.Metadata.Generation, r.chart = r.Metadata.Generation+1, name })
		return
	}
	o.referred = name
	w.wake(index)
}

// wake tells an object's controller that its source has changed.
func (w *world) wake(index int) {
	if p := w.slot(w.objects[index].current.Key).process(); p != nil {
		p.enqueue(index, 0)
	}
}

// obscure changes a release so that its status will not tell whether it is reconciled, for a while.
func (w *world) obscure() {
	if index := w.anyObject(); index >= 0 && !w.during(w.outage) {
		w.obscureUntil(index, w.until(2*time.Minute, w.objects[index].current.String()+" is in trouble"))
	}
}

func (w *world) obscureUntil(index int, end time.Time) {
	o := w.objects[index]
	o.slowUntil, o.download = end, w.upTo([]time.Duration{round, 40 * time.Second}[w.rng.IntN(2)])
	switch w.rng.IntN(6) {
	case 0:
		w.logf("it lacks a prerequisite")
		reasons := []string{helmv2.DependencyNotReadyReason, "SourceNotReady", helmv2.ArtifactFailedReason, "ValuesError"}
		o.lacks.reason, o.lacks.until, o.slowUntil = reasons[w.rng.IntN(len(reasons))], end, end.Add(time.Minute)
	case 1:
		w.logf("it cannot be uninstalled")
		if o.undeletable = end; len(o.current.document.Metadata.Finalizers) > 0 && w.oneIn(2) {
			w.delete(index)
			return
		}
	case 2:
		w.logf("its downloads take up to %s", o.download)
	default:
		w.logf("its downloads take up to %s, and fail", o.download)
		o.unfetchable = end
	}
	if w.oneIn(2) && w.model == (helmController{}) {
		w.rename(index)
	} else {
		w.edit(index)
	}
}

// poison gives a release on a shard a chart that kills whatever runs it.
func (w *world) poison() {
	if index := w.anyObject(); index >= 0 && w.objects[index].current.Key != "" {
		w.edit(index)
		o := w.objects[index]
		o.poison, o.takes = true, w.upTo(3*round)
		w.logf("fault: it is poison, and kills after %s", o.takes)
	}
}

// repair corrects the poison charts, the patches and the main controller. The other faults end by themselves.
func (w *world) repair() {
	for index, o := range w.objects {
		if o.poison {
			o.poison = false
			w.edit(index)
		}
	}
	if !good(imageOf(w.deployment(w.main.name))) {
		w.upgradeFlux()
	}
	w.repairPools()
}

func (w *world) setImage(image string) {
	w.logf("the main controller gets the image %s", image)
	w.putDeployment(w.mainDeployment(image))
}

func (w *world) upgradeFlux() { w.setImage(goodImage + w.nextVersion()) }

func (w *world) breakFlux() { w.setImage([]string{muteImage, blindImage}[w.rng.IntN(2)]) }

func (w *world) resize() {
	w.settings.Shards, w.settings.Auto = w.rng.IntN(maxShards+1), nil
	if w.oneIn(4) {
		w.settings.Auto = &autoscale.Limits{Min: 1, Max: maxShards, PerShard: 3, ShrinkAfter: time.Minute}
	}
	w.logf("--shards=%d, auto %t", w.settings.Shards, w.settings.Auto != nil)
	w.restartOperator()
}

func (w *world) restartOperator() {
	gently := w.operator != nil && len(w.inFlight) == 0 && w.oneIn(3)
	for _, kind := range w.worlds {
		if s := kind.operator; s != nil && gently {
			s.logf("operator gets SIGTERM")
			s.sent = w.now
			s.loop.Stop(context.Background())
		}
		kind.operator = nil
	}
	if w.operatorDown = w.now; w.oneIn(3) {
		w.operatorDown = w.until(90*time.Second, "no operator")
	}
}

func (w *world) loseAPI() { w.outage = w.until(90*time.Second, "API outage") }

func (w *world) slowAPI() { w.slow = w.until(time.Minute, "slow API server") }

func (w *world) flakyAPI() { w.flaky = w.until(time.Minute, "writes fail") }

func (w *world) spoilAnswers() {
	if w.oneIn(2) {
		w.late = w.until(time.Minute, "answers are late")
	} else if w.unanswered != never {
		w.unanswered = w.until(time.Minute, "no answers")
	}
}

func (w *world) stallOperatorCache() { w.stall(w.operator) }

func (w *world) stallDrainCache() { w.stall(w.drain) }

func (w *world) stall(o *sharder) {
	switch n := w.rng.IntN(3); {
	case o == nil:
	case n == 0:
		o.staleObjects = w.until(time.Minute, o.name+"'s objects are stale")
	case n == 1:
		o.staleLeases = w.until(90*time.Second, o.name+"'s Leases are stale")
	default:
		o.staleWorkload = w.until(time.Minute, o.name+"'s Deployments are stale")
	}
}

// anyShard returns a shard that has a pod, if there is one.
func (w *world) anyShard() *slot {
	running := slices.DeleteFunc(slices.Clone(w.shards), func(s *slot) bool { return s.pod == nil })
	if len(running) == 0 {
		return w.shards[0]
	}
	return running[w.rng.IntN(len(running))]
}

// anyController returns a shard, or now and then the main controller.
func (w *world) anyController() *slot {
	if w.oneIn(5) {
		return w.main
	}
	return w.anyShard()
}

// lagWatch keeps a controller's cache behind, steadily or in a stall.
func (w *world) lagWatch() {
	s := w.anyController()
	if w.oneIn(2) {
		s.stalled = w.now.Add(w.belowLease())
		w.logf("fault: the watch of %s stalls for %s", object.Where(s.key), s.stalled.Sub(w.now))
		return
	}
	s.lag = w.belowLease()
	s.lagging = w.until(2*time.Minute, fmt.Sprintf("the watch of %s lags by %s", object.Where(s.key), s.lag))
}

func (w *world) slowStatus() {
	s := w.anyController()
	s.slowWrites = w.until(2*time.Minute, "the status writes of "+object.Where(s.key)+" are slow")
}

// evict is the drain of a shard's node.
func (w *world) evict() {
	if s := w.anyShard(); s.pod != nil && !w.during(w.outage) {
		w.tally.evictions++
		s.pod.delete("eviction")
	}
}

// setClock changes the clock of a controller's node. A shard may restart while it is ahead, which dates that in the future.
func (w *world) setClock() {
	s := w.anyController()
	p := s.process()
	if p == nil || !p.pod.frozen.IsZero() {
		return
	}
	if s == w.main || w.oneIn(2) {
		p.pod.skew = w.skew() + time.Second/4
		w.logf("fault: the clock of %s is off by %s", object.Where(s.key), p.pod.skew)
		return
	}
	s.restartAhead()
}

func (s *slot) restartAhead() {
	p := s.process().pod
	ahead := s.upTo(time.Hour)
	p.skew += ahead
	p.crash(fmt.Sprintf("kill -9, with its clock ahead by %s", ahead))
	p.skew -= ahead
}

// hurry gives an object so short an interval that it is hardly ever at rest.
func (w *world) hurry(index int) {
	w.logf("user gives %s an interval of 500ms", w.objects[index].current.ID)
	w.update(index, func(r *document) {
		r.changeValues()
		r.interval = time.Second / 2
	})
}

func (w *world) hurtShard() {
	const longest = 90 * time.Second
	switch s := w.anyShard(); w.rng.IntN(5) {
	case 0:
		s.kill()
	case 1:
		s.looping = w.until(longest, s.key+" crash-loops")
	case 2:
		s.lost = w.until(longest, s.key+"'s node is lost")
	case 3:
		s.freeze(w.until(longest, s.key+" is frozen"), !w.oneIn(4))
	default:
		s.mute = w.until(longest, s.key+" does not take its Lease")
		s.kill()
	}
}
