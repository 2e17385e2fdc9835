package simulation

import (
	"slices"
	"strings"
	"testing"
	"time"

	gocmp "github.com/google/go-cmp/cmp"

	"flux-sharder/internal/events"
	"flux-sharder/internal/timing"
)

// faults returns a function that lets any fault happen, by chance.
func (w *world) faults() func() {
	common := w.sometimes(16, w.hurtShard, w.stallOperatorCache, w.lagWatch, w.slowStatus, w.slowAPI, w.flakyAPI, w.restartOperator, w.spoilAnswers, w.obscure, w.obscure)
	nodes := w.sometimes(30, w.evict, w.setClock)
	rare := w.sometimes(60, w.loseAPI, w.resize, w.upgradeFlux, w.breakFlux, w.poison, w.spoilLease, w.spoilLease, w.refuseDeployments, w.loseCharts, w.loseService)
	return func() {
		common()
		nodes()
		rare()
	}
}

func anything(w *world) {
	if w.appliesFlux = true; w.oneIn(4) {
		w.settings.FallbackAfter = 0
	}
	w.populate(1 + w.rng.IntN(3))
	faults, meddle := w.faults(), w.sometimes(60, w.startWriter)
	w.run(w.upTo(3*time.Minute), func() { w.work(); faults(); meddle() })
	w.repair()
	w.settle(3)
	w.checkMovesEnd()
}

func TestNoReleaseRunsTwiceAndAllRecoverWhateverHappens(t *testing.T) {
	total := simulate(t, 80, anything)
	if usualSeeds() && min(total.fencedMoves, total.conflicts, total.failedWrites, total.refusals, total.rolls, total.freed) == 0 {
		t.Errorf("the histories are too tame to show anything: %s", total)
	}
}

// Random faults seldom end at the one moment at which only the fence is in the way.
func TestShardThatReturnsAsItIsEmptiedRunsNothingTwice(t *testing.T) {
	dead := timing.Lease{Duration: leaseDuration, Retry: round}.DeadAfter()
	simulate(t, 20, func(w *world) {
		w.populate(2)
		s := w.anyShard()
		for index, o := range w.objects {
			if o.current.Key == s.key {
				w.edit(index)
			}
		}
		w.run(w.upTo(2*round), func() {})
		s.mute = w.now.Add(dead - 3*round + w.upTo(6*round))
		s.kill()
		lag := func() {
			if o := w.operator; o != nil && !w.during(o.staleLeases) {
				o.staleLeases = w.until(4*round, "operator's Leases are stale")
			}
		}
		often, seldom := w.sometimes(3, lag), w.sometimes(20, w.slowAPI, w.flakyAPI, w.restartOperator)
		w.run(dead+6*round, func() { w.work(); often(); seldom() })
		w.settle(1)
	})
}

// The shard is back and at work by the time it is found dead, or the fence cannot be written.
func TestShardThatReturnsUnseenKeepsWhatItRuns(t *testing.T) {
	dead := timing.Lease{Duration: leaseDuration, Retry: round}.DeadAfter()
	simulate(t, 20, func(w *world) {
		w.populate(2)
		s := w.anyShard()
		s.mute = w.now.Add(w.upTo(dead - leaseDuration + 4*round))
		s.kill()
		w.run(dead-w.upTo(2*round), func() {})
		for index, o := range w.objects {
			if o.current.Key == s.key {
				w.edit(index)
				o.takes = time.Minute
			}
		}
		if w.oneIn(2) {
			w.operator.staleLeases = w.now.Add(6 * round)
		} else {
			w.flaky = w.now.Add(6 * round)
		}
		w.run(8*round, w.sometimes(4, w.slowAPI))
		w.settle(1)
	})
}

func TestOutagesRestartsAndSkewMoveNothing(t *testing.T) {
	simulate(t, 15, func(w *world) {
		// A controller that restarts reconciles everything, and a queue is a reason to move.
		w.quickReruns = true
		w.populate(1 + w.rng.IntN(3))
		moves := w.tally.moves
		w.run(2*time.Minute, w.sometimes(15, w.loseAPI, w.slowAPI, w.flakyAPI, w.restartOperator, w.stallOperatorCache))
		w.run(w.outage.Sub(w.now), func() {})
		w.settle(8)
		if w.tally.moves != moves {
			w.failf("%d objects moved although no shard was at fault", w.tally.moves-moves)
		}
	})
}

func TestPoisonTakesDownTwoShardsAtMostAndBlocksNoOtherRelease(t *testing.T) {
	simulate(t, 15, func(w *world) {
		w.populate(2 + w.rng.IntN(3))
		w.checkPoisonIsContained(w.sometimes(30, w.restartOperator, w.slowAPI))
		w.repair()
		w.settle(1)
	})
}

func (w *world) checkPoisonIsContained(noise func()) {
	w.poison()
	poison := w.objects[slices.IndexFunc(w.objects, func(o *item) bool { return o.poison })]
	w.run(w.upTo(3*time.Minute), func() { w.work(); noise() })
	w.settle(3)
	if len(poison.killed) > 2 || slices.Contains(poison.killed, "") {
		w.failf("%s took down %q", poison.current.ID, poison.killed)
	}
	if w.broken == "" && !slices.ContainsFunc(w.operator.last.Events, func(e events.Event) bool {
		return e.Reason == "ReleaseQuarantined" && e.Object.ID == poison.current.ID
	}) {
		w.failf("%s is not named", poison.current.ID)
	}
}

func TestBadImageReachesOneShardAndACorrectedOneAll(t *testing.T) {
	simulate(t, 12, func(w *world) {
		w.populate(2 + w.rng.IntN(2))
		w.breakFlux()
		// A shard whose releases are all deleted has no chart to fail on.
		w.noDeletions = imageOf(w.deployment(w.main.name)) == blindImage
		noise := w.sometimes(30, w.restartOperator, w.slowAPI, w.flakyAPI)
		w.run(3*time.Minute, func() { w.work(); noise(); w.checkOneBadShard() })
		w.repair()
		w.settle(1)
	})
}

func TestRollWhoseReplyNeverComesIsFollowedByNoSecond(t *testing.T) {
	simulate(t, 7, func(w *world) {
		w.populate(3)
		w.breakFlux()
		w.flaky = never
		w.run(30*time.Second, w.checkOneBadShard)
	})
}

func TestCrashOfAShardWhoseDeploymentIsGoneIsSurvived(t *testing.T) {
	simulate(t, 3, func(w *world) {
		w.populate(2)
		s := w.anyShard()
		s.kill()
		s.pod.report()
		// Its node is lost, so the pod stays.
		s.lost = w.now.Add(time.Minute)
		w.refused[s.name] = s.lost
		w.server.Deployments.Delete(s.name)
		w.settle(1)
	})
}

func (w *world) checkOneBadShard() {
	var bad []*slot
	for _, s := range w.shards {
		if s.pod == nil || good(s.pod.image) {
			continue
		}
		// An empty shard cannot show that it fails to download, and fails nobody.
		empty := !slices.ContainsFunc(w.objects, func(o *item) bool { return o.current != nil && o.current.Key == s.key })
		if s.pod.image != blindImage || !empty {
			bad = append(bad, s)
		}
	}
	if len(bad) > 1 {
		w.failf("%s reached %s and %s", bad[0].pod.image, bad[0].key, bad[1].key)
	}
}

func TestDeadShardIsEmptiedOfAllButSuspectsAtOnce(t *testing.T) {
	// The defaults leave 15 s between DeadAfter and the promised minute. Four turns
	// come on top here, each up to a round: hear, judge, send and land.
	dead := timing.Lease{Duration: leaseDuration, Retry: round}.DeadAfter()
	limit := dead + 4*round
	// What the shard had not finished with also waits until its pod's token is refused. That takes four
	// more turns: to see the fence, to delete the pod, to see that it is gone, and to see the time run out.
	longest := limit + tokenCache + 4*round
	simulate(t, 20, func(w *world) {
		w.populate(2 + w.rng.IntN(2))
		w.run(leaseDuration, func() {})
		w.run(w.upTo(30*time.Second), w.work)
		s := w.anyShard()
		finished := w.finishedWith(s)
		end := w.now.Add(longest + round)
		switch w.rng.IntN(3) {
		case 0:
			s.lost = end
		case 1:
			s.freeze(end, true)
		default:
			s.mute = end
			s.kill()
		}
		w.run(dead, w.work)
		// A write that loses to an edit costs a whole round here, and a second in the operator.
		w.run(limit-dead, func() {})
		for _, o := range finished {
			if o.changeable() && o.current.Key == s.key {
				w.failf("%s is at rest and still on %s, %s after that fell silent", o.current.ID, s.key, limit)
			}
		}
		w.run(longest-limit, func() {})
		for _, o := range w.objects {
			if r := o.current; r != nil && r.Key == s.key && w.operator.last.Suspects[r.ID].Killed == "" && !w.awaitsReturn(o) {
				w.failf("%s is still on %s, %s after that fell silent", r.ID, s.key, longest)
			}
		}
		w.settle(1)
	})
}

// awaitsReturn reports whether the shard that an object last left is still in a reconcile that could be its own.
// That is any which began within a Lease of the move, as the operator saw it up to a round later.
func (w *world) awaitsReturn(o *item) bool {
	p := w.slot(o.left).process()
	if o.left == "" || p == nil {
		return false
	}
	return slices.ContainsFunc(p.jobs, func(j *job) bool { return !j.began.After(o.movedAt.Add(leaseDuration + round)) })
}

// finishedWith returns the objects of a shard that had been at rest for a Lease when it was last heard, which may be a round ago.
// The operator has seen that up to a round late.
func (w *world) finishedWith(s *slot) []*item {
	var finished []*item
	for index, o := range w.objects {
		recent := slices.ContainsFunc(w.events, func(e event) bool { return e.index == index && w.now.Sub(e.at) <= leaseDuration+2*round })
		if !recent && o.current != nil && o.current.Key == s.key && !o.fails && w.model.done(o) {
			finished = append(finished, o)
		}
	}
	return finished
}

func TestSeedDecidesTheWholeHistory(t *testing.T) {
	t.Parallel()
	replay := func(seed uint64) string {
		var lines []string
		w := newWorld(models[seed%2], seed, func(line string) { lines = append(lines, line) })
		defer w.close()
		anything(w)
		return strings.Join(lines, "\n")
	}
	for seed := range uint64(6) {
		if diff := gocmp.Diff(replay(seed), replay(seed)); diff != "" {
			t.Errorf("seed %d gave two histories:\n%s", seed, diff)
		}
	}
}
