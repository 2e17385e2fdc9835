package shards

import (
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"flux-sharder/internal/object"
	"flux-sharder/internal/timing"
)

// Health is what a shard's Lease has shown over time. Its zero value is neither alive nor down.
type Health struct {
	// Liveness is one of Starting, Live, Silent, Dead, Recovering and Flapping.
	Liveness Reason
	// Alive means that it holds its Lease now, whatever its past.
	Alive bool
	// Down means that no process can be running objects under its Lease.
	Down bool
	// Vacant means that the holder of its Lease is proven dead.
	Vacant bool
	// First is when it was first looked at, and Heard its last sign of life, or zero.
	First, Heard time.Time
	// Held is for how long the present holder is known to have kept the Lease, up to Heard.
	Held time.Duration
	// ProbationEnds is when it is trusted again if it stays alive, or zero.
	ProbationEnds time.Time
	// JustCrashed is set in the one decision that finds it dead or restarted.
	// CrashedAt is when that was by its node's clock, if that is known.
	JustCrashed bool
	CrashedAt   time.Time
}

// HeldSince returns when the present holder of the Lease was first seen.
func (h Health) HeldSince() time.Time { return h.Heard.Add(-h.Held) }

// Writers are a shard's pods that have led, and that the API server may still take writes from.
type Writers struct {
	// Running are those that still claim to run, and Deposed those of them that have lost the Lease.
	Running, Deposed []*corev1.Pod
}

// Activity counts what the objects with one key are doing.
type Activity struct {
	Objects int
	// Busy objects hold a worker, and Waiting ones have work that no worker has begun.
	Busy, Waiting int
	// Active objects run an action or are about to, and Stuck ones have long been busy with the same thing.
	Active, Stuck int
	// Unclear objects may be reconciled without their status showing it.
	Unclear int
	// Preparing objects are before their first action, Fetching ones have long been, and FailedDownloads could not
	// get their artifact. None counts what was so before the shard's pod started, as that says nothing of the pod.
	Preparing, Fetching, FailedDownloads int
	// Failures are the objects without an artifact that were installed, and began to fail here.
	Failures []DownloadFailure
	// SeveralGroups means that the objects are of more than one group. It is worked out only if there are Failures.
	SeveralGroups bool
	// Running are the objects that show an action.
	Running []*object.Object
	// Holders counts the busy objects by group.
	Holders map[string]int
	// Ignored are the objects since whose change the controller has finished no reconcile, although it has a free worker.
	// Stalled means that they are of several groups, so that the controller is to blame.
	Ignored []*object.Object
	Stalled bool
}

// Hog returns the group that holds most workers, or "".
func (a Activity) Hog() string {
	hog := ""
	for _, group := range slices.Sorted(maps.Keys(a.Holders)) {
		if hog == "" || a.Holders[group] > a.Holders[hog] {
			hog = group
		}
	}
	return hog
}

// DownloadFailure is an object that does not get its artifact.
type DownloadFailure struct {
	At     time.Time
	Group  string
	Source object.Source
	// Address is the one that did not serve it. It is "" if the controller has long been trying, and has yet to give up.
	Address string
	// Elsewhere means that Address is not known to be that of the server which has all artifacts of such sources.
	Elsewhere bool
	// Retry is after how long it is tried again, if that is fixed.
	Retry time.Duration
}

// Pressure is how hard a shard's workers are pressed. Its zero value is not at all.
type Pressure struct {
	// Full means that it has no worker to offer.
	Full bool
	// Demand is the share of its workers that are held, or that waiting work will take next.
	Demand float64
	// Avoid means that groups should go elsewhere if they can.
	Avoid bool
	// A Saturated shard loses the groups that have work waiting. A Blocked one
	// has been so for long, and loses all groups but those that hold its workers.
	Saturated, Blocked bool
}

// Downloads is whether a shard gets its artifacts, which its Lease does not tell.
type Downloads struct {
	// Blamed means that they fail here and not elsewhere. Retrying means that it was blamed, and gets work again.
	Blamed, Retrying bool
	Fault            DownloadFault
	// FailingSince is zero unless they fail, whoever is to blame.
	FailingSince time.Time
	// Worked means that the process which holds the Lease has been seen to get an artifact.
	Worked bool
}

// DownloadFault is stored for a shard that is blamed.
type DownloadFault struct {
	// Address is the one that the shard could not reach.
	Address string `json:"address"`
	// Revision is the template that it had then.
	Revision string `json:"revision"`
}

// Departures is what the moves that are due need of the controller with one key.
type Departures struct {
	// Due means that an object is to leave, and Possible that one has somewhere to go now.
	Due, Possible bool
	// NeedProof means that an object which is to leave has no proof by lock.
	NeedProof bool
	// NeedAnswer means that the controller's next answer would let a move go ahead.
	NeedAnswer bool
	// HeldByDestination means that an object cannot leave until its destination has let go of an earlier stay there.
	HeldByDestination bool
}

// Stopping is whether a shard's pod may be stopped, whatever for. Its zero value says no.
type Stopping struct {
	// Waited is for how long the pod has had to go.
	Waited time.Duration
	// Idle means that a stop would abort nothing. That includes Overdue, which means that nothing shows an
	// action and that waiting has not helped. The pod's hook then waits for whatever does not show.
	Idle, Overdue bool
	// AwaitsAnswer means that nothing shows an action, and that the shard has yet to say whether it is idle.
	AwaitsAnswer bool
}

// Probation counts the failures of a shard. Each one doubles the time for which the shard is not trusted.
type Probation struct {
	Failures int
	last     time.Time
}

// Fail counts a failure.
func (p *Probation) Fail(now time.Time) {
	if now.Sub(p.last) > timing.Forgiven {
		p.Failures = 0
	}
	p.Failures++
	p.last = now
}

// Length returns how long the probation lasts, given its length after a first failure.
func (p *Probation) Length(first time.Duration) time.Duration {
	const mostDoublings = 5
	if p.Failures == 0 {
		return 0
	}
	return first << min(p.Failures-1, mostDoublings)
}
