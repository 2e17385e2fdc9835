// Package idle says which shards could stop without aborting anything, and which have been waited for long enough.
package idle

import (
	"cmp"
	"slices"
	"time"

	"flux-sharder/internal/fleet/inventory"
	"flux-sharder/internal/fleet/shardstate"
	"flux-sharder/internal/fleet/survey"
	"flux-sharder/internal/object"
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
	// Unasked holds the keys that have given no answer for a while.
	Unasked map[string]string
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
	for _, sh := range in.States.Shards {
		trial := slices.ContainsFunc(in.States.Of(object.PoolOf(sh.Key)).Shards, func(sh *shardstate.Shard) bool { return sh.OnTrial() && sh.Current })
		a, answer := in.Survey.On(sh.Key), in.States.View.Answers[sh.Key]
		if in.mustGo(sh, trial) {
			since[sh.Key] = cmp.Or(j.since[sh.Key], now)
		}
		r.Ask[sh.Key] = in.Unproven[sh.Key] || a.Fetching > 0 || in.restarts(sh, trial) || sh.Workers > 0 && max(a.Busy, answer.Workers.Active) >= sh.Workers
		if in.Survey.Still(sh.Key) {
			r.Overdue[sh.Key], r.Unheard[sh.Key] = in.overdue(now, sh.Key, since[sh.Key]), in.asked(sh.Key) && !answer.Fresh
			r.Idle[sh.Key] = r.Overdue[sh.Key] || answer.Fresh && answer.Workers.Active == 0 || a.Unclear == 0 && !in.asked(sh.Key)
		}
	}
	j.since = since
	return r
}

// restarts reports whether a pod of the shard is to be replaced or taken away. No roll is due during another's trial.
func (in Input) restarts(sh *shardstate.Shard, trial bool) bool {
	return sh.Managed() && (!sh.Current && !trial && in.Inventory.Of(object.PoolOf(sh.Key)).Mode == inventory.Normal || in.Inventory.Mode == inventory.Parked || in.Inventory.MainGone || sh.Pods > 1)
}

// mustGo reports whether the wait runs. A shard that was stopped in vain gets all of it again.
func (in Input) mustGo(sh *shardstate.Shard, trial bool) bool {
	paused := in.Inventory.Paused && in.Inventory.Mode == inventory.Normal
	return !sh.Stopped() && !paused && (in.restarts(sh, trial) || sh.Role == shardstate.Leaving && in.Unproven[sh.Key])
}

// overdue gives an action that may hide behind an unclear object its timeout. A worker that outlasts it shows
// that one really runs, so a shard is heard first unless it has been silent for a while.
func (in Input) overdue(now time.Time, key string, since time.Time) bool {
	a := in.Survey.On(key)
	answer, atWork := in.States.View.Answers[key]
	return !since.IsZero() && now.Sub(since) >= wait && now.Sub(a.HiddenUntil) >= wait &&
		(!atWork || in.Unasked[key] != "" || answer.Fresh && (a.Hidden == 0 || answer.Workers.Oldest < a.Hidden))
}

// asked reports whether a key has a process that may yet answer.
func (in Input) asked(key string) bool {
	answer, atWork := in.States.View.Answers[key]
	return atWork && answer.Refusal == ""
}
