package events

import (
	"time"

	"flux-sharder/internal/object"
)

// Paused reports that the command `pause` is in force.
func (w Words) Paused() Event {
	return w.event(Warning, ReasonPaused, nil,
		"flux-sharder is paused: it labels new {object}s, and moves, rolls and deletes nothing").
		fix("run flux-sharder resume")
}

// Drained reports that the command `drain --all` is in force.
func (w Words) Drained() Event {
	return w.event(Warning, "Drained", nil, "all shards are drained: every {object} goes to the main controller and stays there").
		fix("uninstall flux-sharder, or run flux-sharder drain --all --undo")
}

// NoOperator reports, in status only, that no operator has stored its settings.
func (w Words) NoOperator(namespace string) Event {
	return w.event(Info, "NoOperator", nil, "no operator is sharding namespace %s", namespace).
		fix(w.Sprintf("see what one would do with flux-sharder plan --{prefix}shards=N"))
}

// ShardsAbandoned reports, in status only, that there are shards of ours and no operator looks after them.
func (w Words) ShardsAbandoned(handBack string) Event {
	return w.event(Warning, "ShardsAbandoned", nil,
		"no operator looks after the shards of {program}: they run on, but are not updated or failed over").
		fix(w.Sprintf("to hand their {object}s back, %s; to keep them, run the operator with --{prefix}shards=N", handBack))
}

// OperatorDown reports, in status only, that no replica of the operator holds its Lease.
func (w Words) OperatorDown() Event {
	return w.event(Warning, "OperatorDown", nil,
		"no replica of the operator holds its Lease: the shards run on, but nothing is placed or moved").
		fix("see the operator's pods and their logs; if it is not to come back, run flux-sharder drain --all")
}

// OperatorPodFailing reports, in status only, that a pod of the operator does not work, as after a bad change of its values.
func (w Words) OperatorPodFailing(operator deployment, why string) Event {
	return w.event(Warning, "OperatorPodFailing", nil, "a pod of the operator does not work: %s", why).
		fix("see kubectl -n " + operator.Namespace + " logs -l app.kubernetes.io/name=" + object.Manager + " --prefix")
}

// OperatorNotReady reports, in status only, that the replica which leads fails its readiness probe,
// as when it is blind or stalled.
func (w Words) OperatorNotReady(namespace, pod string) Event {
	return w.event(Error, "OperatorNotReady", nil,
		"the operator's leader %s is not ready, so what it last reported may be out of date", pod).
		fix("see kubectl -n " + namespace + " logs " + pod)
}

// OperatorBlind reports that one of the operator's watches keeps failing.
func (w Words) OperatorBlind(main deployment, resource, why string) Event {
	return w.event(Error, "OperatorBlind", main, "the operator cannot watch %s, and does not see them change: %s", resource, why).
		fix("give it back the roles that it was installed with, and see that the API is served")
}

// OperatorStalled reports that the operator has not finished a step for a while.
func (w Words) OperatorStalled(main deployment, limit time.Duration) Event {
	return w.event(Error, "OperatorStalled", main,
		"the operator has not finished a step for %s: nothing is placed, moved or failed over", limit).
		fix("see its log; its liveness probe restarts it if the step never ends")
}

// WriteRefused reports that a write of the operator's keeps failing.
func (w Words) WriteRefused(main deployment, why string) Event {
	return w.event(Warning, "WriteRefused", main, "%s", why).
		fix("let flux-sharder make that change in the policy, quota or role that refuses it; it keeps trying")
}
