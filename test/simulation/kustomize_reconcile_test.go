package simulation

import (
	"errors"
	"slices"
	"time"

	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	"github.com/fluxcd/pkg/apis/meta"
	apimeta "k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"flux-sharder/internal/kinds"
	"flux-sharder/internal/object"
	"flux-sharder/test/model"
)

// The intervals of a Kustomization that has no other.
const interval, retryInterval = 10 * time.Minute, 30 * time.Second

const healthCheck = "health check"

// pass is the model.KustomizeHost of one reconcile, and has the commit that it found as it began.
type pass struct {
	*job
	o         *item
	k         *kustomizev1.Kustomization
	commit    int64
	manifests []*manifest
	// failure is the reason with which it will fail, or "".
	failure string
}

func (kustomizeController) reconcile(j *job) {
	o := j.objects[j.index]
	k := j.object.(*kustomizev1.Kustomization)
	after, err := model.ReconcileKustomization(&pass{job: j, o: o, k: k, commit: o.commit, manifests: o.manifests, failure: o.failure()}, k)
	if apimeta.IsStatusConditionFalse(k.Status.Conditions, meta.ReadyCondition) {
		j.tally.unready++
	}
	switch {
	case errors.Is(err, model.ErrDependency):
		after = retryInterval
	case errors.Is(err, errHook):
		after = j.upTo(retryInterval)
	case err != nil && !errors.Is(err, model.ErrAgain):
		after = time.Second
	}
	j.enqueue(j.index, after)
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

func (p *pass) source() kinds.SourceRef {
	return kinds.SourceRef{Kind: p.k.Spec.SourceRef.Kind, Name: p.k.Spec.SourceRef.Name}
}

func (p *pass) Revision() (string, error) {
	switch {
	case p.during(p.o.misnamed):
		return "", &model.Failure{Reason: meta.ArtifactFailedReason, Message: missingSource(p.source())}
	case p.during(p.o.lacks.until) && p.o.lacks.reason == meta.DependencyNotReadyReason:
		return "", &model.Failure{Reason: meta.DependencyNotReadyReason, Message: "The dependency is not ready"}
	case p.during(p.o.lacks.until):
		return "", &model.Failure{Reason: meta.ArtifactFailedReason, Message: "Source artifact not found"}
	default:
		return revision(p.commit), nil
	}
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

// ended notes that the reconcile has got as far as it can with its commit, and returns its failure, if it has one.
func (p *pass) ended(reason string) error {
	p.o.attempted = p.commit
	p.o.applied = p.k.Generation
	if reason == "" {
		return nil
	}
	return &model.Failure{Reason: reason, Message: "it has failed"}
}

func (p *pass) Fetch() error {
	err := p.download(p.o, p.source(), "failed to download archive: ")
	if err == nil && p.locked {
		p.checkNoFalseFailure(p.job)
	}
	return err
}

func (p *pass) Build() error {
	p.act("build", p.takes(round*time.Duration(p.rng.IntN(2))))
	if p.failure == meta.BuildFailedReason {
		return p.ended(p.failure)
	}
	p.checkNoFalseFailure(p.job)
	return nil
}

func (p *pass) Apply(known []string) ([]string, error) {
	o := p.o
	p.act("apply", p.takes(o.takes))
	p.dieIfPoisoned(o)
	p.checkNotOutdated(p)
	p.forgiveLosses(known)
	var ids []string
	for _, m := range p.manifests {
		m.apply(p.commit > o.liveAt)
		ids = append(ids, m.ID)
		if !slices.Contains(o.live, m) {
			o.live = append(o.live, m)
		}
	}
	o.liveAt = p.commit
	o.unrecorded = p.process
	p.tally.applies++
	return ids, nil
}

// forgiveLosses forgets what is lost with one controller too: what a process applied and died
// before it could record, and what it recorded and has not seen in its own cache.
func (p *pass) forgiveLosses(known []string) {
	if p.o.lostRecord() || p.misread {
		p.o.live = slices.DeleteFunc(p.o.live, func(m *manifest) bool { return !slices.Contains(known, m.ID) })
	}
}

func (p *pass) Prune(stale []string) error {
	if p.failure == meta.PruneFailedReason {
		return p.ended(p.failure)
	}
	p.removeLive(stale)
	p.checkPruned(p)
	if p.k.Spec.Wait || len(p.k.Spec.HealthChecks) > 0 {
		p.checkNoFalseFailure(p.job)
		return nil
	}
	return p.ended("")
}

func (p *pass) removeLive(ids []string) {
	var left []*manifest
	for _, m := range p.o.live {
		if slices.Contains(ids, m.ID) {
			m.prune()
			p.tally.pruned++
		} else {
			left = append(left, m)
		}
	}
	p.o.live = left
}

// CheckHealth polls the Kustomizations that the spec names until they are ready.
func (p *pass) CheckHealth() error {
	giveUp := p.now.Add(uninstallTimeout)
	p.act(healthCheck, p.takes(p.o.takes))
	for !p.healthy() && p.during(giveUp) {
		p.tally.healthWaits++
		p.action = healthCheck
		p.sleep(round)
	}
	if !p.healthy() || p.failure != "" {
		return p.ended(meta.HealthCheckFailedReason)
	}
	p.checkNoFalseFailure(p.job)
	return p.ended("")
}

func (p *pass) healthy() bool {
	for _, check := range p.k.Spec.HealthChecks {
		index := p.indexOf(object.ID{Namespace: check.Namespace, Name: check.Name})
		if index < 0 {
			return false
		}
		r := p.objects[index].current
		if r.document.kustomization.ObservedGeneration != r.Generation || r.Ready != metav1.ConditionTrue {
			return false
		}
	}
	return true
}

func (p *pass) Delete(known []string) error {
	p.act(prune, p.o.uninstallTakes)
	if p.during(p.o.undeletable) {
		return errHook
	}
	p.forgiveLosses(known)
	p.removeLive(known)
	return nil
}
