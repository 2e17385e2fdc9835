package operator

import (
	"context"
	"errors"
	"sync"
	"time"

	"flux-sharder/internal/events"
	"flux-sharder/internal/fleet"
	"flux-sharder/internal/handover"
	"flux-sharder/internal/object"
)

// Counter is told what the Loop does, for metrics. It is called concurrently.
type Counter interface {
	Decided(*fleet.Decision)
	Moved(move handover.Move, proof handover.Proof, now time.Time)
	Deferred()
	Failed()
}

// reporter turns what happens into log lines, events and counts, each once.
type reporter struct {
	*Options
	say events.Words
	// standing holds the events of the last step. It belongs to the loop.
	standing map[events.Text]bool

	mu       sync.Mutex
	troubles map[string]string
}

// trouble logs a task's error unless it is the same as the last time. A nil error ends it.
func (r *reporter) trouble(ctx context.Context, task string, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if err == nil {
		delete(r.troubles, task)
	} else if !errors.Is(ctx.Err(), context.Canceled) && r.troubles[task] != err.Error() {
		r.troubles[task] = err.Error()
		r.Log.Error(err, "cannot go on with this until it is put right, and will keep trying", "task", task)
	}
}

// decided reports the events that did not stand at the last step.
func (r *reporter) decided(d *fleet.Decision) {
	standing := make(map[events.Text]bool, len(d.Events))
	for _, e := range d.Events {
		if e.Remark && r.standing == nil && d.Snapshot.Record.HasOperator() {
			e.Deployment = nil // an earlier process has made it a Kubernetes event
		}
		if !r.standing[e.Text] && !standing[e.Text] {
			r.tell(e)
		}
		standing[e.Text] = true
	}
	r.standing = standing
	r.Counter.Decided(d)
}

func (r *reporter) tell(e events.Event) {
	log := r.Log.WithValues("reason", e.Reason)
	if e.Fix != "" {
		log = log.WithValues("fix", e.Fix)
	}
	switch e.Severity {
	case events.Error:
		log.Error(nil, e.Message)
	case events.Warning:
		log.Info(e.Message, "warning", true)
	default:
		log.Info(e.Message)
	}
	if r.Events != nil {
		r.Events(e)
	}
}

// Moved implements Reporter. A move gets no event: that would double the writes.
func (r *reporter) Moved(move handover.Move, o *object.Object, proof handover.Proof) {
	r.Counter.Moved(move, proof, r.Clock.Now())
	log := r.Log
	if move.Reason == handover.PutBack {
		log.Info("put a "+r.say.Object+" back, as no answer proved its move", r.say.Object, o.String(), "on", object.Where(o.Key))
		return
	}
	if move.Reason == handover.Place {
		log = log.V(1)
	}
	log.Info("moved a "+r.say.Object, r.say.Object, o.String(), "from", object.Where(o.Key), "to", object.Where(move.To), "reason", move.Reason, "proof", proof)
	if move.Reason == handover.Restore {
		r.tell(r.say.KeyRestored(o, move.To))
	}
}

// Deferred implements Reporter.
func (r *reporter) Deferred(move handover.Move, o *object.Object, verdict handover.Verdict) {
	r.Counter.Deferred()
	r.tell(r.say.MoveWaiting(o, move.To, string(move.Reason), verdict.WaitsFor))
}

// Failed implements Reporter.
func (r *reporter) Failed(move handover.Move, err error, attempt int) {
	if r.Counter.Failed(); attempt == 1 {
		r.tell(r.say.MoveFailed(move.Object, move.To, err))
	}
}
