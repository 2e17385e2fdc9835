package simulation

import (
	"fmt"
	"slices"
	"time"

	"flux-sharder/internal/fleet"
	"flux-sharder/internal/liveness"
)

// The checks in this file hold in every history. They judge by what the
// controllers really do, never by what a release shows.

// checkAlone is called as a process begins an action.
func (w *world) checkAlone(index int, p *process) {
	for _, s := range append(w.shards[:], w.main) {
		if other := s.process(); other != p && other.running(index) {
			w.failf("%s is run by both %s and %s", p.cache[index].ID, fleet.Where(s.key), fleet.Where(p.key))
		}
	}
}

// checkMove is called as a label write lands.
func (w *world) checkMove(index int, write labelWrite) {
	if from := write.over.Key; w.slot(from).process().running(index) {
		w.failf("%s was moved while %s was running an action on it", write.over.ID, fleet.Where(from))
	}
}

// checkChange is called as a shard's Deployment is written.
func (w *world) checkChange(s *slot, c fleet.Change) {
	// A process that is cut off gets no SIGTERM, and exits by itself.
	if c.Kind != fleet.Roll && c.Kind != fleet.Delete || !s.reaches() {
		return
	}
	for index, o := range w.objects {
		if o.current != nil && s.process().running(index) {
			w.failf("the %s of %s aborts an action on %s", c.Kind, s.key, o.current.ID)
		}
	}
}

// unsettled names one thing that is not yet as it must be in the end, or returns "".
// A poison release and the shard that it stays on never settle.
func (w *world) unsettled() string {
	o := w.operator
	switch {
	case o == nil || o.last == nil:
		return "the operator has not started"
	case len(o.last.Moves) > 0 || len(w.inFlight) > 0:
		return "releases are still to move"
	case len(o.last.Changes) > 0:
		return "a Deployment is still to change"
	}
	for _, sh := range o.last.Shards {
		if why := w.unsettledShard(sh); why != "" {
			return sh.Key + why
		}
	}
	for _, object := range w.objects {
		if why := w.unsettledRelease(object); why != "" {
			return object.current.String() + why
		}
	}
	return ""
}

func (w *world) unsettledShard(sh *fleet.Shard) string {
	switch s := w.slot(sh.Key); {
	case sh.State == fleet.Quarantine && w.hostsPoison(sh.Key):
		return ""
	case sh.State != fleet.State(liveness.Live):
		return " is " + string(sh.State)
	case s.pod == nil || s.pod.image != imageOf(&w.deployments[0]):
		return " does not run the source's image"
	default:
		return ""
	}
}

func (w *world) unsettledRelease(o *object) string {
	r := o.current
	if r == nil {
		return ""
	}
	suspect, suspected := w.operator.last.Suspects[r.ID]
	switch p := w.slot(r.Key).process(); {
	case o.poison && suspect.StaysOn == "":
		return " is poison and not quarantined"
	case o.poison:
		return ""
	case p == nil || !p.leading:
		return " has no live controller on " + fleet.Where(r.Key)
	case o.applied != r.Generation || r.Terminating():
		return " has work left on " + fleet.Where(r.Key)
	case r.Key == "" && w.operator.last.Count > 0:
		return " is on no shard"
	case suspected:
		return " is still a suspect"
	default:
		return ""
	}
}

func (w *world) hostsPoison(key string) bool {
	return slices.ContainsFunc(w.objects, func(o *object) bool { return o.poison && o.current != nil && o.current.Key == key })
}

// settle runs without new faults until all is well and has stayed so for some rounds.
func (w *world) settle(rounds int) {
	// The longest probation is 32 minutes, and a breaker can stay open for longer.
	const patience = 3 * time.Hour
	why, calm := "", 0
	for end := w.now.Add(patience); calm < rounds && w.broken == ""; {
		moves := w.tally.moves
		w.step()
		if calm++; moves != w.tally.moves {
			why, calm = "releases keep moving", 0
		} else if now := w.unsettled(); now != "" {
			why, calm = now, 0
		}
		if !w.during(end) {
			w.failf("%s after the last fault, %s", patience, why)
		}
	}
}

// checkMovesEnd waits out every cooldown and timer, and then allows no move. That
// takes many rounds, so only one history in fifty does it.
func (w *world) checkMovesEnd() {
	if w.oneIn(50) {
		w.run(20*time.Minute, func() {})
		w.checkStill("long after the last fault", 10*time.Minute, func() {})
	}
}

func (w *world) checkStill(when string, period time.Duration, before func()) {
	moves := w.tally.moves
	w.run(period, before)
	if w.tally.moves != moves {
		w.failf("%d moves %s", w.tally.moves-moves, when)
	}
}

func (t tally) String() string {
	return fmt.Sprintf("%d rounds, %d actions, %d moves (%d under a fence), %d writes lost to a newer version, %d rolls",
		t.rounds, t.actions, t.moves, t.fencedMoves, t.conflicts, t.rolls)
}

func (t *tally) add(other tally) {
	t.rounds, t.actions, t.rolls = t.rounds+other.rounds, t.actions+other.actions, t.rolls+other.rolls
	t.moves, t.fencedMoves, t.conflicts = t.moves+other.moves, t.fencedMoves+other.fencedMoves, t.conflicts+other.conflicts
}
