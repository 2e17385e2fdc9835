package simulation

import (
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"flux-sharder/internal/fleet"
	"flux-sharder/internal/fleet/liveness"
	"flux-sharder/internal/fleet/provision"
	"flux-sharder/internal/fleet/shardstate"
	"flux-sharder/internal/object"
)

// The checks in this file hold in every history. Whether an action runs is judged
// by what the controllers really do, never by what a release shows.

// checkAlone is called as a process begins an action.
func (w *world) checkAlone(index int, p *process) {
	for _, s := range append(w.shards[:], w.main) {
		if other := s.process(); other != p && other.running(index) {
			w.failf("%s is run by both %s and %s", p.cache[index].ID, object.Where(s.key), object.Where(p.key))
		}
	}
}

// checkMove is called as a label write lands.
func (w *world) checkMove(index int) {
	r := w.objects[index].current
	switch s := w.slot(r.Key); {
	case s.process().running(index):
		w.failf("%s was moved while %s was running an action on it", r.ID, object.Where(r.Key))
	case r.Ready == metav1.ConditionUnknown && s.pod != nil && s.lease.holder != liveness.FenceHolder:
		// The action has died, but only a fence proves that.
		w.failf("%s was moved with its marker set while %s was not fenced", r.ID, object.Where(r.Key))
	}
}

// checkFence is called as a fence is written. A leader would work on for as long as it takes to notice.
func (w *world) checkFence(s *slot) {
	if p := s.process(); p != nil && p.leading && s.frozen.IsZero() {
		w.failf("%s was fenced while it was leading", s.key)
	}
}

// checkDecision is called with each decision. A phase that works from the last step's result of an earlier
// one mostly costs a step, or is saved by a precondition, so the controllers seldom show it.
func (w *world) checkDecision(d *fleet.Decision) {
	for _, sh := range d.Inventory.Shards {
		switch health := d.Health.Shards[sh.Key]; {
		case d.States.View.Accepting[sh.Key] && !health.Alive:
			w.failf("%s is open for work in a step that finds it %s", sh.Key, health.State)
		case d.Provision.Fences[sh.Key] && (health.State != liveness.Dead || !health.Down):
			w.failf("%s is to be fenced in a step that finds it %s", sh.Key, health.State)
		case !sh.Wanted && sh.Managed() && !sh.OnTrial() && d.Settings.Only == "" && d.Survey.Empty(sh.Key) &&
			!slices.ContainsFunc(d.Provision.Changes, func(c provision.Change) bool { return c.Shard == sh && c.Action == provision.Delete }):
			w.failf("%s is kept in a step that finds it surplus and empty", sh.Key)
		}
	}
	w.checkChanges(d)
}

func (w *world) checkChanges(d *fleet.Decision) {
	for _, c := range d.Provision.Changes {
		if key := c.Shard.Key; c.Only == provision.IfEmpty && !d.Survey.Empty(key) || c.Only == provision.IfIdle && !d.Survey.Idle(key) ||
			c.Only == provision.IfDown && !d.Health.Shards[key].Down {
			w.failf("the %s of %s is planned in a step that finds it in use", c.Action, key)
		}
	}
}

// checkStop is called as a write is sent that will stop a shard's pod.
func (w *world) checkStop(s *slot, verb string) {
	// A process that is cut off gets no SIGTERM, and exits by itself.
	if !s.reaches() {
		return
	}
	for index, o := range w.objects {
		if o.current != nil && s.process().running(index) {
			w.failf("the %s of %s aborts an action on %s", verb, s.key, o.current.ID)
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
	case len(o.last.Placement.Moves) > 0 || len(w.inFlight) > 0:
		return "releases are still to move"
	case len(o.last.Provision.Changes) > 0:
		return "a Deployment is still to change"
	}
	for _, sh := range o.last.States.Shards {
		if why := w.unsettledShard(sh); why != "" {
			return sh.Key + why
		}
	}
	for _, r := range w.objects {
		if why := w.unsettledRelease(r); why != "" {
			return r.current.String() + why
		}
	}
	return ""
}

func (w *world) unsettledShard(sh *shardstate.Shard) string {
	switch s := w.slot(sh.Key); {
	case sh.State == shardstate.Quarantine && w.hostsPoison(sh.Key), sh.State == shardstate.Drained && w.draining:
		return ""
	case sh.State != liveness.Live:
		return " is " + string(sh.State)
	case s.pod == nil || s.pod.image != imageOf(&w.deployments[0]):
		return " does not run the main controller's image"
	default:
		return ""
	}
}

func (w *world) unsettledRelease(o *release) string {
	r := o.current
	if r == nil {
		return ""
	}
	suspect, suspected := w.operator.last.Suspects.All[r.ID]
	switch p := w.slot(r.Key).process(); {
	case o.poison && suspect.StaysOn == "":
		return " is poison and not quarantined"
	case o.poison:
		return ""
	case p == nil || !p.leading:
		return " has no live controller on " + object.Where(r.Key)
	case o.applied != r.Generation || r.Terminating():
		return " has work left on " + object.Where(r.Key)
	case r.Key == "" && w.operator.last.Inventory.Count > 0:
		return " is on no shard"
	case suspected:
		return " is still a suspect"
	default:
		return ""
	}
}

func (w *world) hostsPoison(key string) bool {
	return slices.ContainsFunc(w.objects, func(o *release) bool { return o.poison && o.current != nil && o.current.Key == key })
}

// patience allows for the longest probation, 32 minutes, and for a breaker that stays open for longer.
const patience = 3 * time.Hour

// settle runs without new faults until all is well and has stayed so for some rounds.
func (w *world) settle(rounds int) {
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
	return fmt.Sprintf("%d rounds, %d actions, %d moves (%d under a fence), %d writes lost to a newer version, %d to a fault, %d rolls",
		t.rounds, t.actions, t.moves, t.fencedMoves, t.conflicts, t.failedWrites, t.rolls)
}

func (t *tally) add(other tally) {
	t.failedWrites += other.failedWrites
	t.rounds, t.actions, t.rolls = t.rounds+other.rounds, t.actions+other.actions, t.rolls+other.rolls
	t.moves, t.fencedMoves, t.conflicts = t.moves+other.moves, t.fencedMoves+other.fencedMoves, t.conflicts+other.conflicts
}
