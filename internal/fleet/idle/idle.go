// Package idle says which shards could stop without aborting anything, and which have been waited for long enough.
package idle

import (
	"time"

	"flux-sharder/internal/fleet/inventory"
	"flux-sharder/internal/fleet/shardstate"
	"flux-sharder/internal/fleet/survey"
)

// wait is how long the unclear objects of a shard that must go get to come to rest, or to move on an answer.
const wait = time.Minute

// Input is what the shards and their objects show.
type Input struct {
	Inventory *inventory.Inventory
	States    *shardstate.States
	Survey    *survey.Survey
	// Unproven holds the keys with an object that is due to move, and is not at rest.
	Unproven map[string]bool
}

// Result is by key. Its zero value shows no shard as idle.
type Result struct {
	// Idle shards may be stopped. Overdue ones may because nothing has shown an action, and no answer has come in time.
	Idle, Overdue map[string]bool
	// Unheard ones show no action, and have yet to say whether they are idle.
	Unheard map[string]bool
	// Ask holds the keys, the main controller's too, whose next answer is wanted soon.
	Ask map[string]bool
}

// Judge remembers since when each shard has had to go.
type Judge struct{ since map[string]time.Time }

// Check takes one look.
func (j *Judge) Check(now time.Time, in Input) Result {
	r, since := Result{Idle: map[string]bool{}, Overdue: map[string]bool{}, Unheard: map[string]bool{}, Ask: map[string]bool{"": in.Unproven[""]}}, map[string]time.Time{}
	trial := false
	for _, sh := range in.States.Shards {
		trial = trial || sh.OnTrial() && sh.Current
	}
	for _, sh := range in.States.Shards {
		a, answer := in.Survey.On(sh.Key), in.States.View.Answers[sh.Key]
		restarts := sh.Managed() && (!sh.Current || in.Inventory.Mode == inventory.Parked || sh.Pods > 1)
		// One that was stopped in vain runs for the whole wait before it is stopped again.
		if !sh.Stopped() && (restarts || sh.Role == shardstate.Leaving && in.Unproven[sh.Key]) {
			if since[sh.Key] = j.since[sh.Key]; since[sh.Key].IsZero() {
				since[sh.Key] = now
			}
		}
		r.Ask[sh.Key] = in.Unproven[sh.Key] || restarts && !trial || sh.Workers > 0 && max(a.Busy, answer.Workers.Active) >= sh.Workers
		if !in.Survey.Still(sh.Key) {
			continue
		}
		// An action that hides behind an unclear object gets its timeout. A worker that outlasts it shows that one really runs.
		r.Overdue[sh.Key] = !since[sh.Key].IsZero() && now.Sub(since[sh.Key]) >= wait && now.Sub(a.HiddenUntil) >= wait &&
			(a.Hidden == 0 || answer.Refusal != "" || answer.Fresh && answer.Workers.Oldest < a.Hidden || !asked(in, sh.Key))
		r.Unheard[sh.Key] = asked(in, sh.Key) && !answer.Fresh
		r.Idle[sh.Key] = r.Overdue[sh.Key] || answer.Fresh && answer.Workers.Active == 0 || a.Unclear == 0 && !asked(in, sh.Key)
	}
	j.since = since
	return r
}

// asked reports whether a key has a process that may yet answer.
func asked(in Input, key string) bool {
	answer, atWork := in.States.View.Answers[key]
	return atWork && answer.Refusal == ""
}
