package downloads

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"flux-sharder/internal/fleet/shards"
	"flux-sharder/internal/object"
	"flux-sharder/internal/timing"
)

// needsSameSource reports whether only a success with the same source is known to be one at the same address.
// Any controller can make ExternalArtifacts, and serve them where it likes.
func needsSameSource(f shards.DownloadFailure) bool { return f.Elsewhere || f.Source.External }

// server is one of the two that artifacts come from.
type server int

const (
	sourceController server = iota
	sourceWatcher
	servers
)

// serverOf returns the server of a source's artifacts. The status of an object that got its artifact does not name one.
func serverOf(source object.Source) server {
	if source.External {
		return sourceWatcher
	}
	return sourceController
}

// route is one controller's downloads from one server.
type route struct {
	// began and ended are the times of the last reconcile that got its artifact.
	began, ended time.Time
	// fetched is like began, by source. It has only the sources for which some controller fails at an unknown address.
	fetched map[string]time.Time
	// failures are those since ended. They are kept only if there are enough to speak of an outage.
	failures []shards.DownloadFailure
	// failing is since when there have been enough failures, and groupFailing is since when each group has had one of them.
	failing      time.Time
	groupFailing map[string]time.Time
	// witnessed is when another controller got what this one does not.
	witnessed time.Time
	witness   *circuit
}

// forgetFailures starts the count again.
func (r *route) forgetFailures() {
	*r = route{began: r.began, ended: r.ended, fetched: r.fetched}
}

// note takes in the failures that show now. It takes two, unless the controller has only one object.
func (r *route) note(failures []shards.DownloadFailure, objects int) {
	failures = slices.DeleteFunc(failures, func(f shards.DownloadFailure) bool { return f.At.Before(r.ended) })
	if len(failures) < min(2, max(objects, 1)) {
		r.forgetFailures()
		return
	}
	slices.SortStableFunc(failures, func(a, b shards.DownloadFailure) int { return a.At.Compare(b.At) })
	since := map[string]time.Time{}
	for _, f := range failures {
		since[f.Group] = cmp.Or(r.groupFailing[f.Group], since[f.Group], f.At)
	}
	r.failures = failures
	r.groupFailing = since
	r.failing = cmp.Or(r.failing, failures[0].At)
}

// failsElsewhere reports whether a source's artifact fails at an address that only this source is known to lead to.
func (r *route) failsElsewhere(source string) bool {
	ofSource := func(f shards.DownloadFailure) bool { return needsSameSource(f) && f.Source.Name == source }
	return source != "" && slices.ContainsFunc(r.failures, ofSource)
}

// outdoneBy counts the groups that fail at an address where another controller has since begun a download that worked.
func (r *route) outdoneBy(other *route) int {
	groups := sets.New[string]()
	for _, f := range r.failures {
		began := other.began
		if needsSameSource(f) {
			began = other.fetched[f.Source.Name]
		}
		if began.After(r.groupFailing[f.Group]) {
			groups.Insert(f.Group)
		}
	}
	return groups.Len()
}

// hadTimeToRetry reports whether the controller could have tried again since the witness's success.
// That time grows as its backoff does.
func (r *route) hadTimeToRetry(now time.Time, lease timing.Lease) bool {
	wait := min(r.witnessed.Sub(r.failing), lease.LongestRetry())
	retried := slices.ContainsFunc(r.failures, func(f shards.DownloadFailure) bool { return f.At.After(r.witnessed) })
	if !retried {
		soonest := slices.MinFunc(r.failures, func(a, b shards.DownloadFailure) int { return cmp.Compare(a.Retry, b.Retry) })
		wait = max(wait, soonest.Retry)
	}
	return now.Sub(r.witnessed) >= wait+2*lease.Retry
}

// address names the server for people.
func (r *route) address() string {
	for _, f := range r.failures {
		if f.Address != "" {
			return f.Address
		}
	}
	return "their source"
}

// retainSources forgets the successes of the sources that keep rejects.
func (r *route) retainSources(keep func(source string) bool) {
	maps.DeleteFunc(r.fetched, func(source string, _ time.Time) bool { return !keep(source) })
}
