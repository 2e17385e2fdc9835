package fleet

import (
	"flux-sharder/internal/placement"
	"flux-sharder/internal/release"
)

// DrainedAnnotation on a shard's Deployment keeps the shard empty.
const DrainedAnnotation = "flux-sharder/drained"

// Reasons of the notices that other packages look for.
const (
	ReasonPaused       = "Paused"
	ReasonParked       = "SourceScaledToZero"
	ReasonMainNotReady = "MainNotReady"
	ReasonStrayKeys    = "KeysOnlyMainWatches"
)

// obey reads what the commands pause and drain --all have asked for.
func (s *step) obey() {
	record := s.snap.Record
	// An uninstall may delete the ConfigMap while we still run. Only an undo ends a drain.
	s.Drained = record.Entries[DrainedEntry] == "true" || record.Version == "" && s.drained
	if s.Drained {
		s.notify(Warning, nil, "Drained", "all shards are drained: every release goes to the main controller and stays there",
			"uninstall flux-sharder, or run flux-sharder drain --all --undo")
	}
	paused := record.Entries[PausedEntry] == "true"
	if paused {
		s.notify(Warning, nil, ReasonPaused, "flux-sharder is paused: it labels new releases, and moves, rolls and deletes nothing",
			"run flux-sharder resume")
	}
	if s.settings.Preview {
		s.Drained = false
	} else if s.Paused = paused; s.Drained {
		s.Count = 0
	}
	s.drained = s.Drained
}

// permits reports whether a pause, or a drain of one shard, leaves room for a move.
// A release is new if it has never been installed, or has only a placeholder key.
func (d *Decider) permits(now *Decision, r *release.Release, reason placement.Reason) bool {
	if d.settings.Only != "" && r.Key != d.settings.Only {
		return false
	}
	return !now.Paused || reason == placement.Place && (!r.HasHistory || r.Key != "")
}

// Drained reports whether a person has drained this one shard.
func (sh *Shard) Drained() bool {
	_, drained := sh.annotation(DrainedAnnotation)
	return drained && !sh.Foreign
}
