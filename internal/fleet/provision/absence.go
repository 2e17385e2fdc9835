package provision

import (
	"cmp"
	"time"

	appsv1 "k8s.io/api/apps/v1"

	"flux-sharder/internal/events"
	"flux-sharder/internal/fleet/shards"
	"flux-sharder/internal/object"
)

// This file makes sure that no process of a shard can write, so that its objects can move by absence.

// lockout is how many objects a shard that is kept from starting has left, and since when.
type lockout struct {
	objects int
	since   time.Time
}

// emptiesByAbsence reports whether something can move now from a shard that is dead, or that we have stopped.
func emptiesByAbsence(sh *shards.Shard) bool {
	return (sh.NeedsFence || sh.Stopped()) && sh.Departures.Possible
}

// lockOut returns the keys of the shards that must be kept from starting now: those that are emptied by absence,
// and those whose pod is to be deleted. One from which nothing has moved for two minutes is let go
// for as long, so that objects that cannot be labelled get their controller back.
func (p *planner) lockOut() map[string]bool {
	lockedOut := map[string]bool{}
	lockouts := map[string]lockout{}
	for _, sh := range p.pool.Shards {
		mayThaw := sh.NeedsFence && len(sh.Writers.Running) > 0 && p.mayDeletePods(sh)
		absent := sh.Health.Down || sh.Stopped()
		if !absent || !emptiesByAbsence(sh) && !mayThaw {
			continue
		}
		last := p.memory.lockouts[sh.Key]
		limit := sh.Timing.StartLimit()
		// A pod that takes its time to stop holds nothing up that could have moved.
		stillStopping := sh.Stopped() && sh.Pods > sh.OverduePods
		if sh.Activity.Objects != last.objects || p.Now.Sub(last.since) >= 2*limit || stillStopping {
			last = lockout{objects: sh.Activity.Objects, since: p.Now}
		}
		lockouts[sh.Key] = last
		lockedOut[sh.Key] = p.Now.Sub(last.since) < limit
	}
	p.memory.lockouts = lockouts
	return lockedOut
}

// tendLeases fences the dead shards that are locked out, and frees the other Leases of dead processes.
func (p *planner) tendLeases(lockedOut map[string]bool) {
	for _, sh := range p.pool.Shards {
		switch {
		case lockedOut[sh.Key] && sh.Health.Down && sh.NeedsFence:
			p.fence(sh.Key)
		case sh.Health.Vacant:
			p.freeLease(sh)
		}
	}
}

// deletePods makes sure that a frozen process can write nothing when it thaws, which also lets the Deployment
// start a new pod at once. A pod whose status shows its process dead is kept, for its logs.
//
// It also replaces the pod of each shard that does nothing. The objects of that one stay: a move rests on
// a cache that is at most a Lease behind, and would carry the cause along if that is one of the objects.
func (p *planner) deletePods() {
	for _, sh := range p.pool.Shards {
		for _, pod := range sh.Writers.Deposed {
			deletion := PodDeletion{Pod: pod, Event: p.say.ShardPodDeleted(sh.Deployment, sh.Key, pod.Name)}
			if sh.Fenced() {
				deletion.Fence = sh.Key
			}
			p.deletePod(sh, deletion)
		}
		if sh.Reason == shards.ReasonStalled && sh.Stop.Idle && sh.Leader.Pod != nil {
			p.deletePod(sh, PodDeletion{Pod: sh.Leader.Pod, Graceful: true, Event: p.say.ShardRestarted(sh.Deployment, sh.Key)})
		}
	}
}

// holdMain keeps a main controller that has lost its selector from starting, as it would run again what
// the shards are running. That works only before it has taken its Lease, which has a new name now.
func (p *planner) holdMain() {
	inv := p.Inventory
	doubled := p.pool.Has(func(sh *shards.Shard) bool { return sh.Health.Alive && sh.Departures.Due && inv.MainWatches(sh.Key) })
	if !doubled || inv.MainLease == nil || inv.MainLease.Led() {
		p.memory.doubledSince = time.Time{}
		return
	}
	p.memory.doubledSince = cmp.Or(p.memory.doubledSince, p.Now)
	if p.Now.Sub(p.memory.doubledSince) < p.patience() {
		p.fence(object.MainKey)
	}
}

// stopAndStart stops a shard that must be emptied and is overdue, so that its absence proves what
// no answer has. It starts the shard again once nothing more can leave.
func (p *planner) stopAndStart(lockedOut map[string]bool) {
	for _, sh := range p.pool.Shards {
		// A Deployment that we retire may have several keys.
		keptOut := sh.LosesWork() && p.pool.Has(func(other *shards.Shard) bool {
			return other.Deployment == sh.Deployment && lockedOut[other.Key]
		})
		switch {
		case sh.Deployment == nil || !sh.Ours():
		case sh.Stopped() && !keptOut && !p.Inventory.MainWatches(sh.Key):
			p.change(Change{Action: shards.Start, Shard: sh, To: Started(sh), Only: Always})
		case mustStop(sh):
			p.stop(sh, IfIdle, p.say.ShardStopped(sh.Deployment, sh.Key))
		}
	}
}

// mustStop reports whether only a stop can empty a shard. It leaves out a shard that is
// emptied for a roll, which is rolled instead, and one that has no process to stop.
func mustStop(sh *shards.Shard) bool {
	running := !sh.NeedsFence && !sh.Finishing() && !shards.ScaledToZero(sh.Deployment)
	return running && sh.LosesWork() && sh.Reason != shards.ReasonEmptying && sh.Stop.Overdue && sh.Departures.NeedProof
}

func (p *planner) stop(sh *shards.Shard, only Precondition, event events.Event) {
	d := editable(sh)
	d.Spec.Replicas = new(int32(0))
	d.Annotations[shards.ParkedAnnotation] = "true"
	p.change(Change{Action: shards.Stop, Shard: sh, To: d, Only: only, Event: event})
}

// Started returns the Deployment of a shard that we stopped, with its pod back.
func Started(sh *shards.Shard) *appsv1.Deployment {
	d := editable(sh)
	d.Spec.Replicas = new(int32(1))
	delete(d.Annotations, shards.ParkedAnnotation)
	return d
}
