package survey

import (
	"flux-sharder/internal/clone"
	"flux-sharder/internal/fleet/shards"
	"flux-sharder/internal/handover"
	"flux-sharder/internal/object"
	"flux-sharder/internal/timing"
)

// beforeAction reports whether a reconcile runs and has begun no action, so that it may be downloading.
func beforeAction(o *object.Object, verdict handover.Verdict) bool {
	switch verdict.Activity {
	case object.Starting:
		return true
	case object.Working:
		return !o.Terminating()
	case object.Busy:
		return o.Action == ""
	default:
		return false
	}
}

// addDownload counts what an object shows of its download.
func (s *surveyor) addDownload(p *place, o *object.Object, verdict handover.Verdict) {
	a := p.activity
	age := s.Now.Sub(o.Changed.Time())
	if age < timing.Moment {
		// By the clock of a node that is behind, a reconcile has timed out as it begins.
		verdict.Activity = o.Activity
	}
	// An object's owner chooses the address of another cluster or of an ExternalArtifact, and so how long those take.
	preparing := beforeAction(o, verdict) && o.Cluster == "" && !o.Source.External
	if preparing {
		a.Preparing++
	}
	if preparing && age >= timing.Moment {
		a.Fetching++
	}
	failure := shards.DownloadFailure{At: o.Changed.Time(), Source: o.Source}
	switch {
	case o.FetchFailure != "":
		failure.Elsewhere = !s.serverOf(p, o).IsAt(o.FetchFailure)
		if failure.Elsewhere && o.Source.External {
			// Whoever made the source chose that address, so it says nothing of the controller.
			return
		}
		failure.Address = o.FetchFailure
		failure.Retry = o.Retry
		a.FailedDownloads++
	case preparing && min(age, p.answer.Workers.Oldest) >= timing.Lasting:
		// A controller tries a download for minutes before it says that it failed. Until then the failure has no address.
	default:
		return
	}
	if o.HasHistory && !o.Suspended && !o.Changed.Time().Before(o.Moved.Time()) {
		failure.Group = s.Group(o)
		a.Failures = append(a.Failures, failure)
	}
}

// serverOf returns the server that has the artifacts of an object's sort of source.
func (s *surveyor) serverOf(p *place, o *object.Object) clone.ArtifactServer {
	if p.servers == nil {
		p.servers = new(s.Inventory.ArtifactServers(o.Key))
	}
	if o.Source.External {
		return p.servers.SourceWatcher
	}
	return p.servers.SourceController
}

// compareGroups finds out which of the keys with a failure have more than one group.
func (s *surveyor) compareGroups() {
	undecided := map[string]*shards.Activity{}
	for key, a := range s.Activity {
		if len(a.Failures) > 0 {
			undecided[key] = a
		}
	}
	for _, o := range s.Objects {
		if len(undecided) == 0 {
			return
		}
		if a := undecided[o.Key]; a != nil && !s.OfOtherInstall(o) && s.Group(o) != a.Failures[0].Group {
			a.SeveralGroups = true
			delete(undecided, o.Key)
		}
	}
}
