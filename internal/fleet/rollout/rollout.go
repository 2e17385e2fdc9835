// Package rollout decides which shard gets a changed pod template next. It is
// pure. Its progress is read from the shards, so it survives a restart; only the
// timers are in memory, and starting them again delays and never hastens.
package rollout

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"flux-sharder/internal/events"
)

// Shard is what a rollout needs to know of one shard.
type Shard struct {
	Key string
	// Current means that it has the wanted template.
	Current bool
	// OnTrial means that it was rolled and its new pod has yet to prove itself.
	OnTrial bool
	// Kept is for how long that new pod has kept the Lease.
	Kept time.Duration
	// Finishing means that the old pod still waits for its workers, so that the new one cannot have started.
	Finishing bool
	// Fetching means that its downloads fail, or that its first has yet to end.
	Fetching bool
	// Downloaded means that its process has been seen to get an artifact.
	Downloaded bool
	// Fault says why the shard is no good although it may hold its Lease, or is "".
	Fault string
	// Alive means that it holds its Lease, and Down that no process of it can be working.
	Alive, Down bool
	// Idle means that stopping it would abort nothing, and Unheard that it has yet to say.
	Idle, Unheard bool
	// Objects is how many it has. With none it cannot show that it fetches artifacts.
	Objects int
	// Planned is how many it has once all moves are made.
	Planned int
	// Refused means that the API server would not roll it, and Later that it is too early to try.
	Refused, Later bool
}

// passed reports whether it has the wanted template, and its trial behind it.
func (s Shard) passed() bool { return s.Current && !s.OnTrial && s.Fault == "" }

// proves reports whether it shows that the wanted template works.
func (s Shard) proves() bool { return s.passed() && s.Alive }

// downloads reports whether it shows that the wanted template can download.
func (s Shard) downloads() bool { return s.passed() && s.Downloaded }

// empty reports whether it has no objects, and none are on their way to it.
func (s Shard) empty() bool { return s.Objects == 0 && s.Planned == 0 }

// Limits are a rollout's periods.
type Limits struct {
	// Retry is how often a Lease is renewed. The first new pod must keep its Lease
	// for six such periods, the others for two, and each gets 24 to take it.
	Retry time.Duration
	// IdleWait is how long to wait for a shard to be idle before emptying it.
	IdleWait time.Duration
}

func (l Limits) firstTrial() time.Duration { return 6 * l.Retry }

// Step is what to do now. Its fields are shard keys, or empty.
type Step struct {
	// Passed have finished their trial.
	Passed []string
	Roll   string
	// Waiting is next, and not idle. Emptying has waited too long, and must be emptied by handover.
	Waiting, Emptying string
	// Halted stops the rollout, for the reason Why.
	Halted, Why string
	// Reserved are empty, and take no objects while another shard shows whether their template can download.
	Reserved []string
	// Model is a shard whose template a new one gets, as the wanted one has yet to prove itself.
	Model string
	// Queued means that the shards wait until another pool has tried the change.
	Queued bool
	Events []events.Event
}

// Roller keeps a rollout's timers. Its zero value is ready for use.
type Roller struct {
	trial, waiting timer
	// loaded runs while a shard has objects on a template that has yet to download.
	loaded timer
}

// timer measures for how long it has been asked about the same shard.
type timer struct {
	key   string
	since time.Time
}

func (t *timer) elapsed(key string, now time.Time) time.Duration {
	if t.key != key {
		*t = timer{key, now}
	}
	return now.Sub(t.since)
}

// Restore tells a new Roller at which shard an earlier process had halted, if any.
func (r *Roller) Restore(halted string) { r.trial = timer{key: halted} }

// Next decides one step. It never has more than one shard on trial.
func (r *Roller) Next(now time.Time, shards []Shard, limits Limits) Step {
	proven := slices.ContainsFunc(shards, Shard.proves)
	untested, loadedFor := r.untested(now, shards)
	if passed := passed(shards, limits); len(passed) > 0 {
		*r = Roller{loaded: r.loaded}
		return Step{Passed: passed}
	}
	outdated := slices.DeleteFunc(slices.Clone(shards), func(s Shard) bool { return s.Current })
	for _, s := range shards {
		failing := s.Fault != "" || s.Key == untested.Key && s.Fetching
		if s.Current && (s.OnTrial || failing && len(outdated) > 0) {
			r.waiting = timer{}
			return r.watchTrial(now, s, limits)
		}
	}
	r.trial = timer{}
	if !slices.ContainsFunc(outdated, func(s Shard) bool { return s.Key == r.waiting.key && !s.Refused }) {
		r.waiting = timer{}
	}
	step := r.choose(now, candidates(outdated, proven), limits)
	if untested.Key != "" && loadedFor < limits.firstTrial() {
		step.Roll = ""
	}
	return step
}

// passed returns the shards whose trial is over. It is the long one unless another shard has shown as much as this one can.
func passed(shards []Shard, limits Limits) (keys []string) {
	for _, s := range shards {
		need := limits.firstTrial()
		if slices.ContainsFunc(shards, func(other Shard) bool { return other.proves() && (other.Objects > 0 || s.Objects == 0) }) {
			need = 2 * limits.Retry
		}
		if s.OnTrial && s.Kept >= need && !s.Fetching && s.Fault == "" {
			keys = append(keys, s.Key)
		}
	}
	return keys
}

func (r *Roller) watchTrial(now time.Time, s Shard, limits Limits) Step {
	limit := 24 * limits.Retry
	if s.Finishing {
		r.trial = timer{}
	}
	switch elapsed := r.trial.elapsed(s.Key, now); {
	case s.Fault != "":
		return Step{Halted: s.Key, Why: s.Fault}
	case elapsed >= limit && s.Fetching:
		return Step{Halted: s.Key, Why: "its new pod is still waiting for its downloads"}
	case elapsed >= limit:
		return Step{Halted: s.Key, Why: fmt.Sprintf("its new pod has not taken and kept its Lease within %s", limit)}
	default:
		return Step{}
	}
}

// candidates narrows the outdated shards to those that may go next, the emptiest first.
func candidates(outdated []Shard, proven bool) []Shard {
	// The shard that an earlier template broke takes the risk again, so that no second one goes down.
	if i := slices.IndexFunc(outdated, func(s Shard) bool { return s.OnTrial }); i >= 0 {
		return outdated[i : i+1]
	}
	slices.SortStableFunc(outdated, func(a, b Shard) int { return cmp.Compare(a.Objects, b.Objects) })
	// A shard that is down for reasons of its own would make a good template look bad.
	alive := slices.DeleteFunc(slices.Clone(outdated), func(s Shard) bool { return !s.Alive })
	if proven || len(alive) == 0 {
		return outdated
	}
	return alive
}

func (r *Roller) choose(now time.Time, shards []Shard, limits Limits) Step {
	shards = slices.DeleteFunc(shards, func(s Shard) bool { return s.Later })
	// A busy shard is passed over. One that has yet to answer keeps its turn, or the quickest to answer would go first.
	i := slices.IndexFunc(shards, func(s Shard) bool { return s.Alive && (s.Idle || s.Unheard) })
	if i >= 0 && !shards[i].Idle {
		return r.wait(now, shards[i], limits)
	}
	if i < 0 {
		i = slices.IndexFunc(shards, func(s Shard) bool { return s.Down })
	}
	if i >= 0 {
		// The timer stays, so that an emptied shard takes no work before it has rolled.
		return Step{Roll: shards[i].Key, Emptying: r.overdue(shards[i].Key, now, limits)}
	}
	// Emptying a shard is no use while its roll would be refused.
	shards = slices.DeleteFunc(shards, func(s Shard) bool { return !s.Alive || s.Refused })
	if len(shards) == 0 {
		return Step{}
	}
	// The wait for a shard goes on when the loads change.
	i = max(0, slices.IndexFunc(shards, func(s Shard) bool { return s.Key == r.waiting.key }))
	return r.wait(now, shards[i], limits)
}

// wait keeps the timer of a shard that is next and not idle. It starts only once the shard is known to be busy.
func (r *Roller) wait(now time.Time, s Shard, limits Limits) Step {
	if !s.Unheard {
		r.waiting.elapsed(s.Key, now)
	}
	if r.waiting.key == "" {
		return Step{}
	}
	return Step{Waiting: r.waiting.key, Emptying: r.overdue(r.waiting.key, now, limits)}
}

// overdue returns key if that shard has been waited for too long, and else "".
func (r *Roller) overdue(key string, now time.Time, limits Limits) string {
	if r.waiting.key != key || now.Sub(r.waiting.since) < limits.IdleWait {
		return ""
	}
	return key
}
