package fleet

import (
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"flux-sharder/internal/handover"
	"flux-sharder/internal/placement"
	"flux-sharder/internal/quarantine"
	"flux-sharder/internal/release"
	"flux-sharder/internal/shard"
)

// Decision is what one step found and what should be done about it.
type Decision struct {
	// Source and Template are nil when the Notices say why.
	Source   *shard.Source
	Template *shard.Template
	// Blocked means that the install cannot be sharded as it is.
	Blocked bool
	// Yielding means that another operator is sharding this cluster, and Outranked
	// that it is a flux-sharder, so that the ConfigMap is its to write.
	Yielding, Outranked bool
	// Parked means that the source has no replicas.
	Parked bool
	// Overlap means that the main controller would run the shards' releases too.
	Overlap bool
	// Paused and Drained are what the commands pause and drain --all have asked for.
	Paused, Drained bool
	// Fallback means that no shard takes work, and releases go to the main controller.
	Fallback bool
	// Probe asks for a request to the API server, whose success is told to Decider.Answered.
	Probe bool
	// MainReady means that the main controller can take releases.
	MainReady bool
	// Count is how many shards are wanted.
	Count    int
	Shards   []*Shard
	Scope    *placement.Scope
	Survey   *Survey
	Suspects map[release.ID]quarantine.Suspect

	// Plan is the latest one, and Replanned says whether this step made it.
	Plan      *placement.Plan
	Replanned bool
	// Moves are those of the plan's that may be made.
	Moves []placement.Move
	// GroupsMoving counts the groups that are not yet whole on their shard, and
	// GroupsSent those among them that this step sent there.
	GroupsMoving, GroupsSent int
	// TenantLabels are the values of TenantShardLabel to set, by namespace. "" removes it.
	TenantLabels map[string]string
	// View is for the guard. Whoever holds fences adds them.
	View handover.View

	Changes []Change
	// Halted means that a rollout has stopped at a shard that does not work.
	Halted bool
	// Service is to be created, or to replace the one of that name.
	Service *corev1.Service
	// Litter is what we made and no longer need.
	Litter Litter
	Memory Memory
	// Finished means that no shard is wanted and nothing of ours runs any more.
	Finished bool

	// Notices are the conditions that hold now. Whoever reports them drops repeats.
	Notices []Notice

	// others are all Deployments in Flux's namespace.
	others []workload
}

// Litter names objects in Flux's namespace to delete.
type Litter struct {
	Service bool
	Leases  []string
}

// ChangeKind says what is done to a shard's Deployment.
type ChangeKind string

// The kinds of change.
const (
	Create ChangeKind = "create"
	// Roll replaces the pod template.
	Roll ChangeKind = "roll"
	// Amend changes anything else.
	Amend  ChangeKind = "amend"
	Delete ChangeKind = "delete"
)

// Precondition is what an uncached read of a shard's releases must show just before a Change.
type Precondition uint8

// The preconditions.
const (
	Always Precondition = iota
	IfIdle
	IfEmpty
	// IfDown asks that the Lease still be the version that was found silent.
	IfDown
)

// Change is one write to a shard's Deployment.
type Change struct {
	Kind ChangeKind
	Key  string
	// From is the version that was judged and To the wanted one. Create has no From, and Delete no To.
	From, To *appsv1.Deployment
	Only     Precondition
	// Selector selects the releases that Only is about, if that is not by Key alone.
	Selector string
	// LeaseName and LeaseVersion are for IfDown. The version is "" without a Lease.
	LeaseName, LeaseVersion string
	// Reason and Message are for an event. A change without them is routine.
	Reason, Message string
}

// Severity is how much a Notice matters.
type Severity string

// The severities.
const (
	Info    Severity = "info"
	Warning Severity = "warning"
	// Error means that flux-sharder cannot do its job until someone acts.
	Error Severity = "error"
)

// Notice is something that a person should know. Its text holds no age or other
// figure that changes by itself, since a changed text is reported again.
type Notice struct {
	Severity Severity `json:"severity"`
	shard.Problem
	// Deployment or Release is what it is about. Both may be nil.
	Deployment *appsv1.Deployment `json:"-"`
	Release    *release.Release   `json:"-"`
	// Remark marks what follows from the source's manifest alone, and is no news after a restart.
	Remark bool `json:"-"`
}

func (d *Decision) notify(severity Severity, about *appsv1.Deployment, reason, message, fix string) {
	d.Notices = append(d.Notices, Notice{
		Severity: severity, Deployment: about, Problem: shard.Problem{Reason: reason, Message: message, Fix: fix},
	})
}

func (d *Decision) notifyRelease(severity Severity, about *release.Release, reason, message, fix string) {
	d.notify(severity, nil, reason, message, fix)
	d.Notices[len(d.Notices)-1].Release = about
}

func (d *Decision) report(severity Severity, about *appsv1.Deployment, problems []shard.Problem) {
	for _, p := range problems {
		d.notify(severity, about, p.Reason, p.Message, p.Fix)
	}
}

// Shard returns the shard with a key, or nil.
func (d *Decision) Shard(key string) *Shard {
	for _, s := range d.Shards {
		if s.Key == key {
			return s
		}
	}
	return nil
}

// Where names where a release with a key runs, for people.
func Where(key string) string {
	if key == "" {
		return "main"
	}
	return key
}

// Leftovers counts what is still to be deleted after a hand-back, when the shards
// with the kept keys cannot be. A pod on a lost node is not waited for.
func (d *Decision) Leftovers(kept map[string]bool) int {
	n := len(d.Litter.Leases) + len(d.TenantLabels)
	for _, sh := range d.Shards {
		if !sh.Foreign && !kept[sh.Key] && (sh.Deployment != nil || sh.pods > sh.overduePods) {
			n++
		}
	}
	if d.Litter.Service {
		n++
	}
	return n
}

// HoldsNothing reports whether no shard is ours yet, and no release is waiting to return to one.
func (d *Decision) HoldsNothing() bool {
	return len(d.Memory.Claimed) == 0 &&
		!slices.ContainsFunc(d.Shards, func(sh *Shard) bool { return sh.Deployment != nil && sh.tenure == owned })
}

// Fate says in a word what becomes of a shard's Deployment once it has a number of releases, or is "".
func (d *Decision) Fate(sh *Shard, releases int) string {
	switch {
	case sh.Foreign:
		return "leave"
	case sh.Deployment == nil && sh.Wanted:
		return "create"
	case sh.Deployment == nil:
		return ""
	case (!sh.Wanted || sh.tenure == retiring) && releases == 0:
		return "delete"
	case sh.tenure == retiring:
		return ""
	case sh.tenure == adopting:
		return "adopt"
	case d.Template != nil && !d.current(sh):
		return "roll"
	default:
		return ""
	}
}
