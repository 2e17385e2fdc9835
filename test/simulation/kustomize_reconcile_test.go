package simulation

import (
	"slices"
	"time"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	"github.com/fluxcd/pkg/apis/meta"
	apimeta "k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// The intervals of every Kustomization.
const interval, retryInterval = 10 * time.Minute, 30 * time.Second

// How the message of each step begins.
const fetching, building, applying, checking = "Fetching manifests", "Building manifests", "Detecting drift", "Running health checks"

// pass is one reconcile of a Kustomization, and the commit that it found as it began.
type pass struct {
	*job
	o         *item
	commit    int64
	manifests []*manifest
	// failure is the reason with which it will fail, or "".
	failure string
	// locked means that it has changed the conditions, and so shows.
	locked bool
}

func (kustomizeController) reconcile(j *job) {
	o := j.objects[j.index]
	switch p := (&pass{job: j, o: o, commit: o.commit, manifests: o.manifests, failure: o.failure()}); {
	case j.Metadata.DeletionTimestamp != nil:
		p.finalize()
	case len(j.Metadata.Finalizers) == 0:
		j.Metadata.Finalizers = []string{helmv2.HelmReleaseFinalizer}
		p.conclude(0)
	case j.during(o.lacks.until) && o.lacks.reason == meta.DependencyNotReadyReason:
		p.fail(meta.DependencyNotReadyReason, "The dependency is not ready")
	case j.during(o.lacks.until):
		p.fail(meta.ArtifactFailedReason, "Source artifact not found")
	default:
		j.set(meta.ReadyCondition, metav1.ConditionUnknown, meta.ProgressingReason, "Reconciliation in progress")
		if p.announce(fetching) {
			j.after(j.downloadTime(o), p.build)
		}
	}
}

func (o *item) failure() string {
	switch {
	case !o.fails || o.poison:
		return ""
	case o.waits:
		return meta.HealthCheckFailedReason
	case o.commit%2 == 0:
		return meta.BuildFailedReason
	default:
		return meta.PruneFailedReason
	}
}

func (p *pass) message(step string) string {
	return step + " for revision " + revision(p.commit) + " with a timeout of " + uninstallTimeout.String()
}

// announce is the locked write before a step. If that fails the reconcile ends, and the tenant is alerted.
func (p *pass) announce(step string) bool {
	p.set(meta.ReconcilingCondition, metav1.ConditionTrue, meta.ProgressingReason, p.message(step))
	if p.locked {
		p.checkNoFalseFailure(p.job)
	}
	p.locked = p.locked || !slices.Equal(p.patched.Status.Conditions, p.Status.Conditions)
	if p.patch() {
		return true
	}
	p.conclude(time.Second)
	return false
}

// takes is how long a step does. One that has nothing new to do is mostly over at once.
func (p *pass) takes(longest time.Duration) time.Duration {
	switch {
	case p.o.attempted < p.commit || p.o.poison:
		return longest
	case !p.quickReruns && p.oneIn(3):
		return min(longest, round)
	default:
		return 0
	}
}

func (p *pass) build() {
	if p.cannotDownload(p.o) {
		p.fail(meta.ArtifactFailedReason, "failed to download archive: GET http://source-controller/git.tgz giving up after 10 attempt(s)")
		return
	}
	if p.lastAttempted = p.commit; !p.announce(building) {
		return
	}
	p.act("build", p.takes(round*time.Duration(p.rng.IntN(2))), func() {
		if p.failure == meta.BuildFailedReason {
			p.attempted()
			p.fail(meta.BuildFailedReason, "kustomize build failed")
		} else if p.announce(applying) {
			p.act("apply", p.takes(p.o.takes), p.apply)
		}
	})
}

// apply changes the cluster, and prunes what the inventory that it read has and the commit has not.
func (p *pass) apply() {
	o := p.o
	if p.poisoned(o) {
		return
	}
	p.checkNotOutdated(p)
	p.forgiveCrash()
	stale := slices.DeleteFunc(slices.Clone(p.inventory), func(m *manifest) bool { return slices.Contains(p.manifests, m) })
	for _, m := range p.manifests {
		if m.apply(p.commit > o.liveAt); !slices.Contains(o.live, m) {
			o.live = append(o.live, m)
		}
	}
	o.liveAt, o.unrecorded, p.inventory = p.commit, p.process, p.manifests
	if p.tally.applies++; p.failure == meta.PruneFailedReason {
		p.attempted()
		p.inventory = slices.Concat(p.manifests, stale)
		p.fail(p.failure, "pruning failed")
		return
	}
	p.prune(stale)
	if p.checkPruned(p); !o.waits {
		p.succeed()
		return
	}
	if p.set(meta.HealthyCondition, metav1.ConditionUnknown, meta.ProgressingReason, p.message(checking)); p.announce(checking) {
		p.act("health check", p.takes(o.takes), p.checked)
	}
}

// forgiveCrash forgets what a process applied and died before it could record. That is lost with one controller too.
func (p *pass) forgiveCrash() {
	o := p.o
	if dead := o.unrecorded; dead != nil && dead.process() != dead {
		o.live = slices.DeleteFunc(o.live, func(m *manifest) bool { return !slices.Contains(o.current.document.inventory, m) })
	}
}

func (p *pass) prune(stale []*manifest) {
	for _, m := range stale {
		m.prune()
		p.tally.pruned++
	}
	p.o.live = slices.DeleteFunc(p.o.live, func(m *manifest) bool { return slices.Contains(stale, m) })
}

func (p *pass) checked() {
	if p.failure != "" {
		p.attempted()
		p.set(meta.HealthyCondition, metav1.ConditionFalse, meta.HealthCheckFailedReason, "timeout")
		p.fail(meta.HealthCheckFailedReason, "health check failed")
	} else if p.set(meta.HealthyCondition, metav1.ConditionTrue, meta.SucceededReason, "Health check passed"); p.announce(checking) {
		p.succeed()
	}
}

func (p *pass) attempted() { p.o.attempted, p.o.applied = p.commit, p.Metadata.Generation }

func (p *pass) succeed() {
	p.attempted()
	p.lastApplied = p.commit
	p.set(meta.ReadyCondition, metav1.ConditionTrue, meta.ReconciliationSucceededReason, "Applied revision: "+revision(p.commit))
	p.conclude(interval)
}

func (p *pass) fail(reason, message string) {
	p.set(meta.ReadyCondition, metav1.ConditionFalse, reason, message)
	p.conclude(retryInterval)
}

// finalize sets no marker, and writes nothing before it begins.
func (p *pass) finalize() {
	p.act(prune, p.o.uninstallTakes, func() {
		if p.during(p.o.undeletable) {
			p.conclude(p.upTo(retryInterval))
			return
		}
		p.forgiveCrash()
		p.prune(p.inventory)
		p.Metadata.Finalizers = nil
		p.conclude(0)
	})
}

// conclude is the last write of every reconcile. The apply is not over until the rest of the status has followed the conditions.
func (p *pass) conclude(next time.Duration) {
	conditions := p.Status.Conditions
	if apimeta.IsStatusConditionTrue(conditions, meta.ReadyCondition) {
		p.unset(meta.ReconcilingCondition)
		p.Status.ObservedGeneration = p.Metadata.Generation
	} else if c := apimeta.FindStatusCondition(conditions, meta.ReconcilingCondition); c != nil && apimeta.IsStatusConditionFalse(conditions, meta.ReadyCondition) {
		p.set(meta.ReconcilingCondition, metav1.ConditionTrue, meta.ProgressingWithRetryReason, c.Message)
	}
	ok := p.patchConditions()
	if !ok {
		next = time.Second
	}
	p.after(0, func() { p.patchRest(ok); p.enqueue(p.index, next) })
	if p.lastApplied != p.patched.lastApplied {
		p.action, p.ends = "apply", p.now.Add(round*time.Duration(p.rng.IntN(2)))
	} else if !slices.Equal(p.inventory, p.patched.inventory) {
		// Nothing shows this gap. It takes no time here, but the operator gets a turn in it.
		p.action = "apply"
		p.operator.sweep()
		p.land()
	}
}
