package fleet

import (
	"fmt"
	"maps"
	"slices"

	"flux-sharder/internal/liveness"
	"flux-sharder/internal/placement"
	"flux-sharder/internal/rollout"
	"flux-sharder/internal/shard"
)

// current reports whether a shard has the wanted pod template.
func (d *Decision) current(sh *Shard) bool {
	annotations := sh.Deployment.Annotations
	return d.Template != nil && sh.tenure == owned && annotations[shard.RevisionAnnotation] == d.Template.Revision &&
		annotations[StoredAnnotation] == sh.templateHash
}

// roll takes one step towards every shard having the wanted template, be the
// difference a changed source or drift.
func (s *step) roll() {
	s.emptying = ""
	if s.Template == nil {
		return
	}
	next := s.roller.Next(s.now, s.rollable(), rollout.Limits{Retry: s.timing().Retry, IdleWait: s.settings.IdleWait})
	s.passed = next.Passed
	switch {
	case next.Halted != "":
		s.Halted, s.haltedAt = true, next.Halted
		sh := s.Shard(next.Halted)
		s.notify(Warning, sh.Deployment, "RolloutHalted",
			fmt.Sprintf("the rollout of revision %s stops at %s: %s", s.Template.Revision, sh.Key, next.Why),
			fmt.Sprintf("see kubectl -n %s describe deployment/%s; correct %s or the --shard-* flags, and the rollout resumes",
				s.settings.Namespace, sh.Deployment.Name, s.Source.Deployment.Name))
	case next.Roll != "":
		s.Changes = append(s.Changes, s.rollChange(s.Shard(next.Roll)))
	case next.Waiting != "":
		s.reportWait(s.Shard(next.Waiting), next.Empty)
	}
	if next.Empty {
		s.emptying = next.Roll + next.Waiting
	}
}

func (s *step) reportWait(sh *Shard, overdue bool) {
	switch {
	case sh.State == Emptying:
		s.notify(Info, sh.Deployment, "ShardEmptying",
			fmt.Sprintf("%s was not idle within %s: its releases move away so that it can roll", sh.Key, s.settings.IdleWait), "")
	case overdue && s.count(placement.Open) < 2:
		s.notify(Warning, sh.Deployment, "RolloutWaiting",
			fmt.Sprintf("%s was not idle within %s, and no other shard can take its releases: it rolls once it is idle", sh.Key, s.settings.IdleWait),
			"raise --shards, or suspend the releases that keep it busy")
	}
}

// holdsUpRollout reports whether a shard's unfinished trial is all that keeps the
// wanted template from the shards that stay. Deleting it would let a bad one through.
func (s *step) holdsUpRollout(sh *Shard) bool {
	_, onTrial := sh.annotation(TrialAnnotation)
	return onTrial && s.current(sh) &&
		slices.ContainsFunc(s.Shards, func(other *Shard) bool { return other.Wanted && other.managed() && !s.current(other) })
}

// inRollout reports whether a shard is to be rolled, or still has a say.
func (s *step) inRollout(sh *Shard) bool {
	if !sh.managed() {
		return false
	}
	// Switching off or giving up a shard that fails its trial does not make the template good.
	if _, onTrial := sh.annotation(TrialAnnotation); onTrial && s.current(sh) {
		return true
	}
	return !s.changing(sh) && (sh.Wanted || s.pinned(sh)) && !sh.switchedOff() && !scaledToZero(sh.Deployment)
}

func (s *step) forRollout(sh *Shard) rollout.Shard {
	activity := s.Survey.On(sh.Key)
	r := rollout.Shard{
		Key: sh.Key, Current: s.current(sh), Alive: sh.Health.Alive, Down: sh.Health.Down,
		Idle: activity.Idle(), Empty: activity.Releases == 0,
		Fetching: activity.fetching > 0 || activity.unfetched > 0 && 2*activity.unfetched >= activity.Releases,
	}
	if _, r.OnTrial = sh.annotation(TrialAnnotation); r.OnTrial && !sh.replacing() {
		r.Kept = sh.Health.Held
	}
	if sh.quarantine {
		// Its crashes say nothing about the template.
		r.OnTrial, r.Alive = false, false
	}
	return r
}

func (s *step) rollable() []rollout.Shard {
	var shards []rollout.Shard
	for _, sh := range s.Shards {
		if s.inRollout(sh) {
			shards = append(shards, s.forRollout(sh))
		}
	}
	// During a rollout a shard that could not fetch charts is on trial until it has.
	rolling := slices.ContainsFunc(shards, func(r rollout.Shard) bool { return !r.Current || r.OnTrial })
	for i := range shards {
		if sh := s.Shard(shards[i].Key); rolling && sh.fetch != liveness.Fetches {
			shards[i].OnTrial, shards[i].Fetching = true, true
			if sh.fetch == liveness.CannotFetch {
				shards[i].Fault = "it cannot fetch charts from " + sh.fault.Address
			}
		}
	}
	return shards
}

func (s *step) pinned(sh *Shard) bool { return s.Plan.Loads[sh.Key].Releases > 0 }

func (s *step) rollChange(sh *Shard) Change {
	wanted, d := s.Template.Deployment(sh.index), sh.edit()
	why := "the source or the --shard-* flags changed"
	if sh.tenure == adopting {
		why = "it is being adopted"
		d.Spec.Replicas = new(int32(1))
	} else if d.Annotations[shard.RevisionAnnotation] == s.Template.Revision {
		why = "its pod template was changed by someone else"
	}
	if d.Name != wanted.Name {
		d.Annotations[AdoptedAnnotation] = d.Name + "=" + sh.Key
	}
	dress(d, wanted)
	sh.passStuckPods(d, sh.overduePods > 0 || sh.stoppingPods > 0 && sh.pods > sh.stoppingPods)
	d.Spec.Template = wanted.Spec.Template
	// The selector cannot be changed, so the pods keep what it asks for.
	maps.Copy(d.Spec.Template.Labels, d.Spec.Selector.MatchLabels)
	for _, expression := range d.Spec.Selector.MatchExpressions {
		delete(d.Spec.Template.Labels, expression.Key)
		if value, ok := sh.Deployment.Spec.Template.Labels[expression.Key]; ok {
			d.Spec.Template.Labels[expression.Key] = value
		}
	}
	d.Annotations[StoredAnnotation] = TemplateHash(d)
	change := Change{Kind: Amend, Key: sh.Key, From: sh.Deployment, To: d}
	if d.Annotations[StoredAnnotation] == sh.templateHash && d.Spec.Template.Annotations[restartedAt] == sh.Deployment.Spec.Template.Annotations[restartedAt] {
		return change // only our annotations were wrong, and no pod is replaced
	}
	d.Annotations[TrialAnnotation] = sh.Holder()
	change.Kind, change.Reason = Roll, "ShardRolling"
	change.Message = fmt.Sprintf("rolling %s to revision %s: %s", sh.Key, s.Template.Revision, why)
	if !sh.Health.Down {
		change.Only = IfIdle
	} else if change.Only, change.LeaseName = IfDown, sh.LeaseName; sh.Lease != nil {
		change.LeaseVersion = sh.Lease.ResourceVersion
	}
	return change
}
