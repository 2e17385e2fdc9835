package fleet

import (
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"

	"flux-sharder/internal/shard"
)

// provision decides what happens to the shards' Deployments, Service and Leases.
// A shard gets at most one change in a step.
func (s *step) provision() {
	if s.mode != parked {
		s.parkedAt = time.Time{}
	}
	switch {
	case s.settings.Only != "":
	case s.mode == parked && !s.Paused:
		s.park()
	case s.mode == sound:
		s.createAndDelete()
		s.retire()
		s.roll()
		s.amendAll()
		s.tendService()
		s.sweep()
	}
	if s.Paused {
		// What is missing is still put back, as that stops nothing that runs.
		s.Changes = slices.DeleteFunc(s.Changes, func(c Change) bool { return c.Kind != Create })
		s.Litter, s.Finished, s.emptying = Litter{}, false, ""
	}
}

func (s *step) changing(sh *Shard) bool {
	return slices.ContainsFunc(s.Changes, func(c Change) bool { return c.Key == sh.Key })
}

func (s *step) createAndDelete() {
	for _, sh := range s.Shards {
		switch {
		case sh.Wanted && sh.Deployment == nil:
			d := s.Template.Deployment(sh.index)
			d.Annotations[StoredAnnotation] = TemplateHash(d)
			s.Changes = append(s.Changes, Change{
				Kind: Create, Key: sh.Key, To: d,
				Reason: "ShardCreated", Message: fmt.Sprintf("created %s from %s", sh.Key, s.Source.Deployment.Name),
			})
		case !sh.Wanted && sh.managed() && s.Survey.On(sh.Key).Releases == 0 && !s.holdsUpRollout(sh):
			s.Changes = append(s.Changes, Change{
				Kind: Delete, Key: sh.Key, From: sh.Deployment, Only: IfEmpty,
				Reason: "ShardDeleted", Message: fmt.Sprintf("deleted %s, which is surplus and empty", sh.Key),
			})
		}
	}
}

// parkWait is how long a shard may stay busy once the source has no replicas. Whoever
// stopped Flux wants it stopped, and a release that keeps retrying is never idle. A short
// IdleWait is meant for rolls, which abort nothing, and does not count here.
func (s *step) parkWait() time.Duration { return max(10*time.Minute, s.settings.IdleWait) }

// park takes the shards to zero replicas after the source. Stopping aborts what
// runs, so each gets until parkWait to become idle.
func (s *step) park() {
	if s.parkedAt.IsZero() {
		s.parkedAt = s.now
	}
	only := IfIdle
	if s.now.Sub(s.parkedAt) >= s.parkWait() {
		only = Always
	}
	for _, sh := range s.Shards {
		if !sh.managed() || sh.switchedOff() || scaledToZero(sh.Deployment) || only == IfIdle && !s.Survey.On(sh.Key).Idle() {
			continue
		}
		d := sh.edit()
		d.Spec.Replicas, d.Annotations[ParkedAnnotation] = new(int32(0)), "true"
		s.Changes = append(s.Changes, Change{
			Kind: Amend, Key: sh.Key, From: sh.Deployment, To: d, Only: only,
			Reason: "ShardParked", Message: fmt.Sprintf("scaled %s to zero, as the source is", sh.Key),
		})
	}
}

// edit returns a copy of the shard's Deployment whose maps can be written to.
func (sh *Shard) edit() *appsv1.Deployment {
	d := sh.Deployment.DeepCopy()
	if d.Labels == nil {
		d.Labels = map[string]string{}
	}
	if d.Annotations == nil {
		d.Annotations = map[string]string{}
	}
	return d
}

// amendInputs is all that amend depends on.
type amendInputs struct {
	versions          string
	wanted, passed    bool
	stopping, overdue int
}

// amendAll repairs what can be repaired without replacing a pod.
func (s *step) amendAll() {
	amended := map[string]amendInputs{}
	for _, sh := range s.Shards {
		if !sh.managed() || s.changing(sh) {
			continue
		}
		inputs := amendInputs{s.install.inputs, sh.Wanted, slices.Contains(s.passed, sh.Key), sh.stoppingPods, sh.overduePods}
		if s.amended[sh.Key] == inputs {
			amended[sh.Key] = inputs
		} else if d := s.amend(sh); equality.Semantic.DeepEqual(d, sh.Deployment) {
			amended[sh.Key] = inputs
		} else {
			change := Change{Kind: Amend, Key: sh.Key, From: sh.Deployment, To: d}
			// Of several replicas, the one that is stopped may be the one that works.
			if ptr.Deref(sh.Deployment.Spec.Replicas, 1) > 1 {
				change.Only = IfIdle
			}
			if change.Only == Always || s.Survey.On(sh.Key).Idle() {
				s.Changes = append(s.Changes, change)
			}
		}
	}
	s.amended = amended
}

func (s *step) amend(sh *Shard) *appsv1.Deployment {
	d := sh.edit()
	if _, parked := d.Annotations[ParkedAnnotation]; parked || !scaledToZero(d) && sh.tenure == owned {
		d.Spec.Replicas = new(int32(1))
		delete(d.Annotations, ParkedAnnotation)
	}
	if d.Annotations[SurplusAnnotation] = "true"; sh.Wanted {
		delete(d.Annotations, SurplusAnnotation)
	}
	if slices.Contains(s.passed, sh.Key) {
		delete(d.Annotations, TrialAnnotation)
	}
	if s.current(sh) {
		dress(d, s.Template.Deployment(sh.index))
		if sh.stoppingPods > 0 {
			d.Spec.Strategy = sh.Deployment.Spec.Strategy
		}
		sh.passStuckPods(d, sh.overduePods > 0)
	}
	return d
}

// dress gives d everything of wanted but its pod template, and keeps what others added.
func dress(d, wanted *appsv1.Deployment) {
	maps.Copy(d.Labels, wanted.Labels)
	maps.Copy(d.Annotations, wanted.Annotations)
	d.Spec.Strategy = wanted.Spec.Strategy
}

// passStuckPods lets a new pod start beside old ones that will not go. Recreate
// would wait for a pod on a lost node until that node is deleted. The Lease keeps
// them apart, so this is never done for a pod that has none.
func (sh *Shard) passStuckPods(d *appsv1.Deployment, stuck bool) {
	if stuck && !sh.Leaseless {
		d.Spec.Strategy = appsv1.DeploymentStrategy{
			Type:          appsv1.RollingUpdateDeploymentStrategyType,
			RollingUpdate: &appsv1.RollingUpdateDeployment{MaxSurge: new(intstr.FromInt32(0)), MaxUnavailable: new(intstr.FromInt32(1))},
		}
	}
}

// shardLeases maps the name of each Lease that one of our shards could have to its key.
var shardLeases = sync.OnceValue(func() map[string]string {
	keys := make(map[string]string, shard.Max)
	for i := range shard.Max {
		keys[shard.LeaseName(shard.Selector(shard.Key(i)))] = shard.Key(i)
	}
	return keys
})

// sweep finds the Leases of shards that are gone, pods and all.
func (s *step) sweep() {
	for i := range s.snap.Leases {
		name := s.snap.Leases[i].Name
		if key, ok := shardLeases()[name]; ok && s.Shard(key) == nil {
			s.Litter.Leases = append(s.Litter.Leases, name)
		}
	}
	s.Finished = s.Count == 0 && len(s.Moves) == 0 && !s.Litter.Service && len(s.Litter.Leases) == 0 && len(s.TenantLabels) == 0 &&
		!slices.ContainsFunc(s.Shards, func(sh *Shard) bool { return !sh.Foreign })
}
