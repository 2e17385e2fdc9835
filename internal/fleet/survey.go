package fleet

import (
	"time"

	"flux-sharder/internal/handover"
	"flux-sharder/internal/isolation"
	"flux-sharder/internal/placement"
	"flux-sharder/internal/release"
)

// Activity counts what the releases with one key are doing.
type Activity struct {
	Releases int
	// Busy hold a worker, and Waiting have work that no worker has begun.
	Busy, Waiting int
	// stirring are busy or about to be, and fetching have long been before their first action.
	stirring, fetching int
	// stuck have been busy with the same thing for long.
	stuck int
	// unfetched could not download their chart.
	unfetched int
}

// Idle reports whether the controller could stop without aborting anything.
func (a Activity) Idle() bool { return a.stirring == 0 }

// Add counts one release.
func (a *Activity) Add(r *release.Release, verdict handover.Verdict, now time.Time) {
	// Work that is not begun after this long is not about to be.
	const soon, long = 3 * time.Second, 20 * time.Second
	age := now.Sub(r.Changed)
	if a.Releases++; r.FetchFailure != "" {
		a.unfetched++
	}
	if verdict.Busy() {
		if a.Busy++; age >= long {
			a.stuck++
		}
	} else if r.HasWork && !r.Terminating() {
		a.Waiting++
	}
	if verdict.Active() || r.HasWork && age < soon {
		a.stirring++
	}
	if (verdict.State == handover.Starting || verdict.State == handover.Reconciling) && age >= soon {
		a.fetching++
	}
}

// Survey is where the releases are now, and what they are doing.
type Survey struct {
	// Activity is by key. "" is the main controller.
	Activity map[string]*Activity
	// Uncontrolled counts, by key, the releases that no live controller watches.
	Uncontrolled map[string]int
	// Pressure is by key, and Saturated means that every shard that takes work is.
	Pressure  map[string]placement.Pressure
	Saturated bool
	// work is by group, for the groups that have any.
	work map[string]isolation.Work
	// restless means that the passing of time alone can change the picture.
	restless bool
}

// On returns the activity under a key.
func (s *Survey) On(key string) Activity {
	if a := s.Activity[key]; a != nil {
		return *a
	}
	return Activity{}
}

func (s *step) survey(releases []*release.Release) *Survey {
	survey := &Survey{Activity: map[string]*Activity{}, Uncontrolled: map[string]int{}, work: map[string]isolation.Work{}}
	controlled, workers := map[string]bool{}, map[string]int{}
	for _, sh := range s.Shards {
		if sh.Health.Alive {
			workers[sh.Key] = sh.Workers
		}
	}
	for _, r := range releases {
		a := survey.Activity[r.Key]
		if a == nil {
			a = &Activity{}
			survey.Activity[r.Key], controlled[r.Key] = a, s.Controlled(r.Key)
		}
		verdict := handover.Classify(r, s.now)
		a.Add(r, verdict, s.now)
		if (verdict.Active() || r.HasWork) && workers[r.Key] > 0 {
			survey.addWork(s.Scope.GroupBy.Group(r), verdict, workers[r.Key])
		}
		if !controlled[r.Key] && s.Scope.Exclusion(r) != placement.OtherNamespace {
			survey.Uncontrolled[r.Key]++
		}
	}
	for key, a := range survey.Activity {
		survey.restless = survey.restless || a.stirring > 0 && s.Shard(key) != nil
	}
	return survey
}

func (s *Survey) addWork(group string, verdict handover.Verdict, workers int) {
	work := s.work[group]
	if verdict.Busy() {
		work.Held += 1 / float64(workers)
	} else {
		work.Wanted += 1 / float64(workers)
	}
	work.Active, work.Waiting = work.Active || verdict.Busy() && verdict.State != handover.Uninstalling, work.Waiting || !verdict.Busy()
	s.work[group] = work
}

// WithoutController counts the releases that no live controller watches.
func (s *Survey) WithoutController() (n int) {
	for _, count := range s.Uncontrolled {
		n += count
	}
	return n
}

// Controlled reports whether a live controller watches a key.
func (d *Decision) Controlled(key string) bool {
	if d.MainReady && d.Source.Watches(key) {
		return true
	}
	if sh := d.Shard(key); sh != nil {
		return sh.Health.Alive
	}
	for _, w := range d.others {
		if w.watches(key) && w.Status.ReadyReplicas > 0 {
			return true
		}
	}
	return false
}
