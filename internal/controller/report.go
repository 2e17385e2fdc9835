package controller

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"time"

	"flux-sharder/internal/events"
	"flux-sharder/internal/fleet"
	"flux-sharder/internal/handover"
	"flux-sharder/internal/object"
	"flux-sharder/internal/timing"
)

// Counter is told what the Reconciler does, for metrics. It is called concurrently.
type Counter interface {
	Decided(*fleet.Decision)
	Moved(move handover.Move, proof handover.Proof, now time.Time)
	Deferred()
	Failed()
	Checked(failingWatches int, stalled bool)
}

// reporter turns what happens into log lines, events and counts, each once.
type reporter struct {
	*Options
	say events.Words
	// standing holds the events of the last decision, and since when each has stood. Only Reconcile uses it.
	standing map[events.Text]standing

	mu       sync.Mutex
	troubles map[string]string
	// moves are by group, and refused are the events of the moves that keep failing.
	moves   map[string]fleet.LastMove
	refused map[object.ID]refusedMove
}

type standing struct {
	since time.Time
	told  bool
}

type refusedMove struct {
	events.Event
	at time.Time
}

// These bound what is stored.
const (
	mostMoves   = 200
	mostRefused = 5
)

func newReporter(opts *Options) *reporter {
	return &reporter{
		Options:  opts,
		say:      opts.Settings.Program.Say,
		troubles: map[string]string{},
		moves:    map[string]fleet.LastMove{},
		refused:  map[object.ID]refusedMove{},
	}
}

// report adds to a decision's what the mover has seen, and the alarms that stand.
func (r *reporter) report(d *fleet.Decision, alarms []events.Event) fleet.Report {
	report := d.Report()
	troubles := alarms
	r.mu.Lock()
	defer r.mu.Unlock()
	maps.DeleteFunc(r.refused, func(_ object.ID, m refusedMove) bool { return d.Now.Sub(m.at) > 2*timing.MoveRetry })
	for _, id := range slices.SortedFunc(maps.Keys(r.refused), object.Compare) {
		troubles = append(troubles, r.refused[id].Event)
	}
	for _, e := range troubles {
		report.Troubles = append(report.Troubles, fleet.Trouble{Severity: e.Severity, Text: e.Text})
	}
	if excess := len(r.moves) - mostMoves; excess > 0 {
		oldestFirst := slices.SortedFunc(maps.Keys(r.moves), func(a, b string) int { return r.moves[a].At.Compare(r.moves[b].At) })
		for _, group := range oldestFirst[:excess] {
			delete(r.moves, group)
		}
	}
	report.Moves = maps.Clone(r.moves)
	return report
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

// decided reports the events that have newly stood for long enough.
func (r *reporter) decided(d *fleet.Decision) {
	if r.standing == nil {
		stored, _ := fleet.ReadReport(d.Snapshot.Record)
		r.mu.Lock()
		maps.Copy(r.moves, stored.Moves)
		r.mu.Unlock()
	}
	stand := make(map[events.Text]standing, len(d.Events))
	for _, e := range d.Events {
		if e.Remark && r.standing == nil && d.Snapshot.Record.HasOperator() {
			e.Deployment = nil // an earlier process has made it a Kubernetes event
		}
		// The fix can follow a pod from moment to moment, while what happened stays the same.
		what := events.Text{Reason: e.Reason, Message: e.Message}
		s := cmp.Or(stand[what], r.standing[what], standing{since: d.Now})
		if !s.told && d.Now.Sub(s.since) >= e.After {
			s.told = true
			r.tell(e)
		}
		stand[what] = s
	}
	r.standing = stand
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
	r.remember(move, o)
	log := r.Log
	if move.Reason == handover.PutBack {
		log.Info("put a "+r.say.Object+" back, as no answer proved its move", r.say.Object, o.String(), "on", object.Where(o.Key))
		return
	}
	if move.Reason == handover.Place {
		log = log.V(1)
	}
	log.Info("moved a "+r.say.Object, r.say.Object, o.String(),
		"from", object.Where(o.Key), "to", object.Where(move.To), "reason", move.Reason, "proof", proof)
	if move.Reason == handover.Restore {
		r.tell(r.say.KeyRestored(o, move.To))
	}
}

// remember keeps the last move of each group for the report, first placements and returns aside.
func (r *reporter) remember(move handover.Move, o *object.Object) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.refused, o.ID)
	if move.Reason == handover.Place || move.Reason == handover.PutBack || move.Reason == handover.Restore {
		return
	}
	r.moves[cmp.Or(move.Group, o.String())] = fleet.LastMove{
		From:   object.Where(o.Key),
		To:     object.Where(move.To),
		Reason: move.Reason,
		At:     r.Clock.Now().UTC().Truncate(time.Second),
	}
}

// Deferred implements Reporter.
func (r *reporter) Deferred(move handover.Move, o *object.Object, verdict handover.Verdict) {
	r.Counter.Deferred()
	r.tell(r.say.MoveWaiting(o, move.To, string(move.Reason), verdict.WaitsFor))
}

// Failed implements Reporter.
func (r *reporter) Failed(move handover.Move, err error, attempt int) {
	e := r.say.MoveFailed(move.Object, move.To, err)
	r.Counter.Failed()
	if attempt == 1 {
		r.tell(e)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if _, known := r.refused[move.Object.ID]; known || len(r.refused) < mostRefused {
		r.refused[move.Object.ID] = refusedMove{Event: e, at: r.Clock.Now()}
	}
}
