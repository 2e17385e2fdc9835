package simulation

import (
	"cmp"
	"slices"
	"time"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"

	"flux-sharder/internal/fleet"
	"flux-sharder/internal/fleet/provision"
	"flux-sharder/internal/fleet/shards"
	"flux-sharder/internal/handover"
	"flux-sharder/internal/object"
	"flux-sharder/internal/snapshot"
)

// The checks in this file hold in every history. Whether an action runs is judged
// by what the controllers really do, never by what a release shows.

// checkAction is called as a reconcile begins an action.
func (w *world) checkAction(j *job) {
	where := object.Where(j.key)
	switch {
	case !j.overtaken():
	case j.unmarked():
		w.failf("%s is uninstalled by %s, which it has left", j.object.GetName(), where)
	case w.objects[j.index].actedAt > j.moves:
		w.failf("%s is run by %s as it was before another controller ran it", j.object.GetName(), where)
	}
	for _, s := range w.slots {
		for other := range s.processes {
			if other != j.process && other.running(j.index) {
				w.failf("%s is run by both %s and %s", j.object.GetName(), object.Where(s.key), where)
			}
		}
	}
}

// checkStillOwned is called as an action takes effect. A process that was frozen may get there long after its object has left.
func (w *world) checkStillOwned(j *job) {
	if j.action != recording && w.objects[j.index].moves != j.actedAt {
		w.failf("%s goes on with the %s of %s, which has left it", object.Where(j.key), j.action, j.object.GetName())
	}
}

// checkHistory is called as a reconcile writes the history.
func (w *world) checkHistory(j *job, history helmv2.Snapshots) {
	if j.overtaken() && len(history) == 0 {
		w.failf("the history of %s is cleared by %s, which it has left", j.object.GetName(), object.Where(j.key))
	}
}

// checkNothingLeft is called as a deleted release loses its finalizer.
func (w *world) checkNothingLeft(j *job) {
	o := w.objects[j.index]
	revisionLeft := o.stored != nil && !o.lostRecord()
	if !j.misread && (revisionLeft || len(o.live) > 0) {
		w.failf("%s is gone, and its workload is left", o.current.ID)
	}
}

// checkLabel is called as a label write lands.
func (w *world) checkLabel(index int, key string) {
	r := w.objects[index].current
	s, leaves := w.slot(r.Key), key != object.TransitKey(r.Key)
	j := s.action(index)
	switch {
	case key == r.Key:
	case j != nil && leaves:
		w.failf("%s was moved while %s was running its "+j.action, r.ID, object.Where(r.Key))
	case j != nil && !j.unmarked() && w.model.showsAction(r):
		w.failf("%s was sent into transit while %s showed its "+j.action, r.ID, object.Where(r.Key))
	case r.Key == "" && key == w.objects[index].left:
		// The operator restores a key that a drain took off, if it has yet to see that shard dead.
	case leaves && !r.InTransit && w.model.showsAction(r) && s.listed() && s.lease().holder != snapshot.FenceHolder:
		// The action has died, but only a fence or an answer proves that.
		w.failf("%s was moved with its marker set while %s was not fenced", r.ID, object.Where(r.Key))
	}
}

// action returns the job of any of the slot's processes that has an action under way on an object, or nil.
func (s *slot) action(index int) *job {
	for p := range s.processes {
		if p.running(index) {
			return p.job(index)
		}
	}
	return nil
}

// inCharge reports whether the process leads by right. One that has thawed leads on although its Lease has run out.
func (p *process) inCharge() bool {
	return p != nil && p.leading && p.pod.frozen.IsZero() && p.now.Sub(p.renewed) < leaseDuration
}

// checkLeaseWrite is called as a Lease is taken or freed. A leader would work on for as long as it takes to notice.
func (w *world) checkLeaseWrite(s *slot) {
	if s.process().inCharge() {
		w.failf("%s lost its Lease while it was leading", s.key)
	}
}

// checkPodDeletion is called as a pod is deleted with no grace period, which skips its hook.
func (w *world) checkPodDeletion(p *pod) {
	if p.slot == w.main || p.process.inCharge() {
		w.failf("the pod of %s was deleted while it was leading", object.Where(p.slot.key))
	}
}

// checkTransit is called after each round. Its limit is the two Leases after which an object is put back,
// the longest pause after writes that failed, and a round each to decide and to write.
func (w *world) checkTransit() {
	const limit = 2*leaseDuration + time.Minute + 2*round
	s := cmp.Or(w.operator, w.drain)
	if s == nil || s.last == nil || slices.ContainsFunc([]time.Time{w.outage, w.slow, w.flaky, s.staleObjects}, w.during) {
		w.troubled = w.now
	}
	for _, o := range w.objects {
		if r := o.current; r != nil && r.InTransit && min(w.now.Sub(o.departed), w.now.Sub(w.troubled)) > limit {
			w.failf("%s has been in transit for %s", r.ID, w.now.Sub(o.departed))
		}
	}
}

// checkDecision is called with each decision. A phase that works from the last step's result of an earlier
// one mostly costs a step, or is saved by a precondition, so the controllers seldom show it.
func (w *world) checkDecision(d *fleet.Decision) {
	for _, sh := range d.Inventory.Shards {
		switch health := sh.Health; {
		case d.View.Accepting[sh.Key] && !health.Alive:
			w.failf("%s is open for work in a step that finds it %s", sh.Key, health.Liveness)
		case d.Provision.Fences[sh.Key] && (health.Liveness != shards.ReasonDead || !health.Down):
			w.failf("%s is to be fenced in a step that finds it %s", sh.Key, health.Liveness)
		case !sh.Wanted && sh.Managed() && !sh.OnTrial() && d.Settings.Only == "" && d.Survey.On(sh.Key).Objects == 0 &&
			!slices.ContainsFunc(d.Provision.Changes, func(c provision.Change) bool { return c.Shard == sh && c.Action == shards.Delete }):
			w.failf("%s is kept in a step that finds it surplus and empty", sh.Key)
		}
	}
	w.checkChanges(d)
}

func (w *world) checkChanges(d *fleet.Decision) {
	for _, c := range d.Provision.Changes {
		if key := c.Shard.Key; c.Only == provision.IfEmpty && d.Survey.On(key).Objects > 0 || c.Only == provision.IfIdle && !c.Shard.Stop.Idle ||
			c.Only == provision.IfDown && !c.Shard.Health.Down {
			w.failf("the %s of %s is planned in a step that finds it in use", c.Verb(), key)
		}
	}
}

// checkNothingAborted is called as a process gets SIGTERM with time left of its grace period.
func (w *world) checkNothingAborted(p *process) {
	for _, j := range p.jobs {
		if j.action != "" {
			w.failf("the "+p.pod.deletedBy+" of %s aborts the %s of %s", p.key, j.action, j.object.GetName())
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
	case slices.ContainsFunc(o.last.Placement.Moves, w.mustEnd) || w.hasAbandonedWrite():
		return "objects are still to move"
	case w.writer != nil:
		return "someone still writes a key"
	case len(o.last.Provision.Changes) > 0:
		return "a Deployment is still to change"
	}
	return w.unsettledPart()
}

func (w *world) unsettledPart() string {
	for _, sh := range w.operator.last.Inventory.Shards {
		if why := w.unsettledShard(sh); why != "" {
			return sh.Key + why
		}
	}
	for _, s := range w.shards {
		if why := w.misfit(s); why != "" {
			return s.key + why
		}
	}
	for _, r := range w.objects {
		if why := w.unsettledObject(r); why != "" {
			return r.current.String() + why
		}
	}
	return w.unsettledService()
}

// mustEnd reports whether a move has to be made. A release that is unclear for ever may stay with a controller that stays.
func (w *world) mustEnd(move handover.Move) bool {
	index := w.indexOf(move.Object.ID)
	stays := []handover.Reason{handover.Place, handover.Rebalance, handover.Regroup, handover.Isolation, handover.Repool}
	if w.operator.last.View.Accepting[move.Object.Key] {
		// A pool that has no shards hands its objects back from shards that stay.
		stays = append(stays, handover.HandBack)
	}
	return index < 0 || !w.mayStay(w.objects[index]) || !slices.Contains(stays, move.Reason)
}

func (w *world) unsettledShard(sh *shards.Shard) string {
	p, _ := w.layout.pool(sh.Key)
	switch s := w.slot(sh.Key); {
	case sh.Reason == shards.ReasonQuarantine && w.hostsPoison(sh.Key), sh.Reason == shards.ReasonDrained && w.draining:
		return ""
	case sh.Reason != shards.ReasonLive:
		return " is " + string(sh.Reason)
	case len(s.pods) > 1:
		return " has a pod that has yet to go"
	case s.pod == nil || s.pod.image != cmp.Or(p.image, imageOf(w.deployment(w.main.name))):
		return " does not run its image"
	default:
		return ""
	}
}

func (w *world) unsettledObject(o *item) string {
	r := o.current
	if r == nil {
		return ""
	}
	suspect, suspected := w.operator.last.Suspects[r.ID]
	switch p := w.slot(r.Key).process(); {
	case r.InTransit:
		return " is in transit"
	case o.poison && suspect.StaysOn == "":
		return " is poison and not quarantined"
	case o.poison:
		return ""
	case p == nil || !p.leading:
		return " has no live controller on " + object.Where(r.Key)
	case !o.stuck() && !w.model.done(o):
		return " has work left on " + object.Where(r.Key)
	case suspected:
		return " is still a suspect"
	default:
		return w.misplaced(o)
	}
}

// stuck reports whether a release has a fault that only its user could end.
func (o *item) stuck() bool {
	return o.current.document.interval != 0 || slices.Contains([]time.Time{o.lacks.until, o.unfetchable, o.undeletable}, never)
}

// mayStay reports whether an object may never get a proof for a move. The status of a release that
// does not render is unclear, so that it can leave a running controller only if that can be asked.
func (w *world) mayStay(o *item) bool {
	return o.stuck() || o.fails && o.remedied < o.current.Generation && w.model == (helmController{}) && w.unanswered.Equal(never)
}

func (w *world) hostsPoison(key string) bool {
	return slices.ContainsFunc(w.objects, func(o *item) bool { return o.poison && o.current != nil && o.current.Key == key })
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
			why, calm = "objects keep moving", 0
		}
		for _, kind := range w.worlds {
			if now := kind.unsettled(); now != "" {
				why, calm = now, 0
			}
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
