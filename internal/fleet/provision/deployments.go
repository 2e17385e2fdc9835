package provision

import (
	"maps"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"

	"flux-sharder/internal/clone"
	"flux-sharder/internal/fleet/shards"
)

// editable returns a copy of the shard's Deployment whose maps can be written to.
func editable(sh *shards.Shard) *appsv1.Deployment {
	d := sh.Deployment.DeepCopy()
	d.Labels = labels.Merge(nil, d.Labels)
	d.Annotations = labels.Merge(nil, d.Annotations)
	return d
}

// amendInputs is all that amend depends on.
type amendInputs struct {
	version           string
	wanted, passed    bool
	stopping, overdue int
}

// amendAll repairs what can be repaired without replacing a pod.
func (p *planner) amendAll() {
	amended := map[string]amendInputs{}
	for _, sh := range p.pool.Shards {
		if !sh.Managed() || p.changes(sh) {
			continue
		}
		inputs := amendInputs{
			version:  p.Inventory.Version,
			wanted:   sh.Wanted,
			passed:   slices.Contains(p.pool.Rollout.Passed, sh.Key),
			stopping: sh.StoppingPods,
			overdue:  sh.OverduePods,
		}
		if p.memory.amended[sh.Key] == inputs || !p.amendIfNeeded(sh, inputs.passed) {
			amended[sh.Key] = inputs
		}
	}
	p.memory.amended = amended
}

// amendIfNeeded reports whether the shard's Deployment differs from what it should be.
func (p *planner) amendIfNeeded(sh *shards.Shard, passed bool) bool {
	d := amend(p.pool.Template, sh, passed)
	switch {
	case equality.Semantic.DeepEqual(d, sh.Deployment):
		return false
	case ptr.Deref(sh.Deployment.Spec.Replicas, 1) <= 1:
		p.change(Change{Action: shards.Amend, Shard: sh, To: d, Only: Always})
	case sh.Stop.Idle:
		// Of several replicas, the one that is stopped may be the one that works.
		p.change(Change{Action: shards.Amend, Shard: sh, To: d, Only: IfIdle})
	}
	return true
}

func amend(template *clone.Template, sh *shards.Shard, passed bool) *appsv1.Deployment {
	d := editable(sh)
	if !shards.ScaledToZero(d) && (sh.Ownership == shards.Owned || sh.Annotated(shards.ParkedAnnotation)) {
		d.Spec.Replicas = new(int32(1))
		delete(d.Annotations, shards.ParkedAnnotation)
	}
	if sh.Wanted {
		delete(d.Annotations, shards.SurplusAnnotation)
	} else {
		d.Annotations[shards.SurplusAnnotation] = "true"
	}
	if passed {
		delete(d.Annotations, shards.TrialAnnotation)
	}
	if sh.Current {
		copyAllButPod(d, template.Deployment(sh.Key))
		if sh.StoppingPods > 0 {
			d.Spec.Strategy = sh.Deployment.Spec.Strategy
		}
		passStuckPods(sh, d, sh.OverduePods > 0)
	}
	return d
}

// copyAllButPod gives d everything of wanted but its pod template, and keeps what others added.
func copyAllButPod(d, wanted *appsv1.Deployment) {
	maps.Copy(d.Labels, wanted.Labels)
	maps.Copy(d.Annotations, wanted.Annotations)
	d.Spec.Strategy = wanted.Spec.Strategy
}

// passStuckPods lets a new pod start beside old ones that will not go. Recreate
// would wait for a pod on a lost node until that node is deleted. The Lease keeps
// them apart, so this is never done for a pod that has none.
func passStuckPods(sh *shards.Shard, d *appsv1.Deployment, stuck bool) {
	if stuck && !sh.Leaseless {
		d.Spec.Strategy = appsv1.DeploymentStrategy{
			Type: appsv1.RollingUpdateDeploymentStrategyType,
			RollingUpdate: &appsv1.RollingUpdateDeployment{
				MaxSurge:       new(intstr.FromInt32(0)),
				MaxUnavailable: new(intstr.FromInt32(1)),
			},
		}
	}
}

// roll gives the shard whose turn it is the wanted template, be the difference a changed main controller or drift.
func (p *planner) roll() {
	sh := shards.Find(p.pool.Shards, p.pool.Rollout.Roll)
	if sh == nil {
		return
	}
	old := sh.Deployment
	d := p.rolled(sh)
	sameRestart := d.Spec.Template.Annotations[clone.RestartedAt] == old.Spec.Template.Annotations[clone.RestartedAt]
	if sameRestart && d.Annotations[shards.StoredAnnotation] == clone.TemplateHash(old) {
		// Only our annotations were wrong, and no pod is replaced.
		p.change(Change{Action: shards.Amend, Shard: sh, To: d, Only: Always})
		return
	}
	d.Annotations[shards.TrialAnnotation] = sh.Holder()
	only := IfIdle
	if sh.Health.Down {
		only = IfDown
	}
	event := p.say.ShardRolling(d, sh.Key, p.pool.Template.Revision, p.whyRolled(sh))
	p.change(Change{Action: shards.Roll, Shard: sh, To: d, Only: only, Event: event})
}

func (p *planner) whyRolled(sh *shards.Shard) string {
	switch {
	case sh.Ownership == shards.Adopting:
		return "it is being adopted"
	case sh.Deployment.Annotations[clone.RevisionAnnotation] == p.pool.Template.Revision:
		return "its pod template was changed by someone else"
	default:
		return p.say.Sprintf("the main controller or the --{prefix}shard-* flags changed")
	}
}

// rolled returns a shard's Deployment with the wanted template.
func (p *planner) rolled(sh *shards.Shard) *appsv1.Deployment {
	wanted := p.pool.Template.Deployment(sh.Key)
	d := editable(sh)
	if sh.Ownership == shards.Adopting {
		d.Spec.Replicas = new(int32(1))
	}
	if d.Name != wanted.Name {
		d.Annotations[shards.AdoptedAnnotation] = d.Name + "=" + sh.Key
	}
	copyAllButPod(d, wanted)
	d.Annotations[shards.SourceAnnotation] = p.Inventory.Source
	stuck := sh.OverduePods > 0 || sh.StoppingPods > 0 && sh.Pods > sh.StoppingPods
	passStuckPods(sh, d, stuck && sh.LeaseName == p.Inventory.LeaseName(sh.Key))

	d.Spec.Template = wanted.Spec.Template
	// The selector cannot be changed, so the pods keep what it asks for.
	podLabels := d.Spec.Template.Labels
	maps.Copy(podLabels, d.Spec.Selector.MatchLabels)
	for _, expression := range d.Spec.Selector.MatchExpressions {
		delete(podLabels, expression.Key)
		if value, ok := sh.Deployment.Spec.Template.Labels[expression.Key]; ok {
			podLabels[expression.Key] = value
		}
	}
	d.Annotations[shards.StoredAnnotation] = clone.TemplateHash(d)
	return d
}
