package model

import (
	"errors"
	"slices"
	"time"

	fluxmeta "github.com/fluxcd/pkg/apis/meta"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	ready       = fluxmeta.ReadyCondition
	reconciling = fluxmeta.ReconcilingCondition
	stalled     = fluxmeta.StalledCondition
	progressing = fluxmeta.ProgressingReason
)

// conflictWait is for how long a write of the conditions waits for the cache to have the latest version.
const conflictWait = 3 * time.Second

var errNotInCache = errors.New("the object has left this controller's cache")

// patcher is Flux's patch helper, through which both controllers write.
type patcher struct {
	host   Host
	object Object
	// saved is the object as it was at the last save that succeeded.
	saved Object
}

func newPatcher(host Host, object Object) patcher {
	return patcher{host: host, object: object, saved: Copy(object)}
}

func (p *patcher) condition(kind string) *metav1.Condition {
	return meta.FindStatusCondition(p.object.GetConditions(), kind)
}

func (p *patcher) is(kind string, status metav1.ConditionStatus) bool {
	return meta.IsStatusConditionPresentAndEqual(p.object.GetConditions(), kind, status)
}

func (p *patcher) set(kind string, status metav1.ConditionStatus, reason, message string) {
	c := metav1.Condition{Type: kind, Status: status, Reason: reason, Message: message}
	p.object.SetConditions(p.with(p.object.GetConditions(), c, p.object.GetGeneration()))
}

// with follows Flux, and not Kubernetes: a new reason or message is a transition too.
func (p *patcher) with(conditions []metav1.Condition, c metav1.Condition, generation int64) []metav1.Condition {
	c.ObservedGeneration = generation
	c.LastTransitionTime = metav1.NewTime(p.host.Now().Truncate(time.Second))
	old := meta.FindStatusCondition(conditions, c.Type)
	if old == nil {
		return append(conditions, c)
	}
	if old.Status == c.Status && old.Reason == c.Reason && old.Message == c.Message {
		c.LastTransitionTime = old.LastTransitionTime
	}
	*old = c
	return conditions
}

func (p *patcher) unset(kind string) {
	conditions := p.object.GetConditions()
	meta.RemoveStatusCondition(&conditions, kind)
	p.object.SetConditions(conditions)
}

func (p *patcher) progress(message string) {
	p.unset(stalled)
	p.set(reconciling, metav1.ConditionTrue, progressing, message)
}

// report sets Ready to False if err is a Failure, and returns err.
func (p *patcher) report(err error) error {
	if failure, ok := errors.AsType[*Failure](err); ok {
		p.set(ready, metav1.ConditionFalse, failure.Reason, failure.Message)
	}
	return err
}

// save writes what has changed since the last save: the conditions under a lock, and then the rest with
// none. A failure of the first write does not stop the second, so a controller that has lost an object
// can still write its history or its inventory.
func (p *patcher) save() error {
	conditionsErr := p.saveConditions()
	restErr := p.host.WriteRest(p.saved, p.object)
	err := errors.Join(conditionsErr, restErr)
	if err == nil {
		p.saved = Copy(p.object)
	}
	return err
}

// saveConditions takes the version for its lock from the cache, which holds only the objects with this
// controller's key. The operator's guard relies on that. With no change there is no write, and so no lock.
func (p *patcher) saveConditions() error {
	if slices.Equal(p.saved.GetConditions(), p.object.GetConditions()) {
		return nil
	}
	var err error
	var outdated string
	p.host.Poll(conflictWait, func() bool {
		latest := p.host.Cached()
		if latest == nil {
			err = errNotInCache
			return true
		}
		if latest.GetResourceVersion() != outdated {
			outdated = latest.GetResourceVersion()
			err = p.host.WriteConditions(latest, p.rebasedOn(latest))
		}
		return !apierrors.IsConflict(err)
	})
	return err
}

// rebasedOn returns the conditions of a version, with the changes since the last save.
func (p *patcher) rebasedOn(latest Object) []metav1.Condition {
	conditions := slices.Clone(latest.GetConditions())
	was := p.saved.GetConditions()
	for _, c := range was {
		if p.condition(c.Type) == nil {
			meta.RemoveStatusCondition(&conditions, c.Type)
		}
	}
	for _, c := range p.object.GetConditions() {
		if !slices.Contains(was, c) {
			conditions = p.with(conditions, c, latest.GetGeneration())
		}
	}
	return conditions
}

// isReady is the check that both controllers make of a dependency.
func isReady(o Object, observedGeneration int64) bool {
	return observedGeneration == o.GetGeneration() && meta.IsStatusConditionTrue(o.GetConditions(), ready)
}
