package survey

import (
	"time"

	"flux-sharder/internal/clone"
	"flux-sharder/internal/fleet/liveness"
	"flux-sharder/internal/handover"
	"flux-sharder/internal/object"
)

// stalledAfter is when a download counts as stalled. A controller tries one for minutes before it says that it failed.
const stalledAfter = 30 * time.Second

// downloadReader finds the objects that do not get their artifacts.
type downloadReader struct {
	Input
	// servers are by key. They are looked up only for a key with a failed download.
	servers map[string]clone.ArtifactServers
}

// add counts what an object shows of its download.
func (r downloadReader) add(a *Activity, o *object.Object, verdict handover.Verdict, now time.Time) {
	age := now.Sub(o.Changed)
	// An object's owner chooses the address of another cluster or of an ExternalArtifact, and so how long those take.
	ownAddress := o.Cluster != "" || o.Source.External
	if age < handover.Soon {
		// By the clock of a node that is behind, a reconcile has timed out as it begins.
		verdict.Activity = o.Activity
	}
	preparing := beforeAction(o, verdict) && !ownAddress
	if preparing {
		a.Preparing++
	}
	fetching := preparing && age >= handover.Soon
	if fetching {
		a.Fetching++
	}
	failure := liveness.Failure{At: o.Changed, Source: o.Source}
	switch {
	case o.FetchFailure != "":
		failure.Elsewhere = !r.serverOf(o).IsAt(o.FetchFailure)
		if failure.Elsewhere && o.Source.External {
			// Whoever made the source chose that address, so it says nothing of the controller.
			return
		}
		failure.Address = o.FetchFailure
		failure.Retry = o.Retry
		a.Unfetched++
	case fetching && min(age, r.States.View.Answers[o.Key].Workers.Oldest) >= stalledAfter:
		// The download has stalled, which is a failure with no address.
	default:
		return
	}
	if o.HasHistory && !o.Suspended && !o.Changed.Before(o.Moved) {
		failure.Group = r.Group(o)
		a.Failures = append(a.Failures, failure)
	}
}

// serverOf returns the server that has the artifacts of an object's sort of source.
func (r downloadReader) serverOf(o *object.Object) clone.ArtifactServer {
	servers, found := r.servers[o.Key]
	if !found {
		servers = r.Inventory.ArtifactServers(o.Key)
		r.servers[o.Key] = servers
	}
	if o.Source.External {
		return servers.SourceWatcher
	}
	return servers.SourceController
}

// compareGroups finds out which of the keys with a failure have more than one group.
func (s *Survey) compareGroups(in Input) {
	undecided := map[string]*Activity{}
	for key, a := range s.Activity {
		if len(a.Failures) > 0 {
			undecided[key] = a
		}
	}
	for _, o := range in.Objects {
		if a := undecided[o.Key]; a != nil && !in.Unseen(o) && in.Group(o) != a.Failures[0].Group {
			a.SeveralGroups = true
			delete(undecided, o.Key)
		}
	}
}

// Downloads returns what the objects with a key show of theirs.
func (s *Survey) Downloads(key string) liveness.Downloads {
	a := s.On(key)
	return liveness.Downloads{Objects: a.Objects, SeveralGroups: a.SeveralGroups, Failures: a.Failures}
}
