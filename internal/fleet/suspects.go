package fleet

import (
	"fmt"
	"maps"
	"slices"

	"flux-sharder/internal/liveness"
	"flux-sharder/internal/placement"
	"flux-sharder/internal/quarantine"
	"flux-sharder/internal/release"
)

// reviewSuspects adds the releases that were running at a crash, and drops those that proved harmless.
func (s *step) reviewSuspects() {
	for _, sh := range s.Shards {
		if sh.Health.Crashed && !sh.Foreign {
			s.docket.Crashed(s.now, sh.Key, sh.Health.Heard, s.snap.Releases.List())
		}
	}
	if len(s.docket.Suspects) == 0 {
		return
	}
	s.docket.Review(s.now, s.snap.Releases, s.venues(), s.timing().Retry)
	s.Suspects = maps.Clone(s.docket.Suspects)
	for _, id := range slices.SortedFunc(maps.Keys(s.Suspects), release.Compare) {
		suspect := s.Suspects[id]
		if suspect.StaysOn == "" {
			s.notifyRelease(Warning, s.snap.Releases.Get(id), "ReleaseSuspected",
				fmt.Sprintf("%s was running when %s crashed: it is kept apart from its group until it has run without harm", id, suspect.Killed),
				"nothing, unless the shard keeps crashing: then look at this release's chart and values")
			continue
		}
		if sh := s.Shard(suspect.StaysOn); sh != nil {
			sh.quarantine = true
		}
		s.notifyRelease(Warning, s.snap.Releases.Get(id), "ReleaseQuarantined",
			fmt.Sprintf("%s was running when %s crashed and again when %s did: it stays there alone", id, suspect.Killed, suspect.StaysOn),
			"look for a chart or values too large for the shards' memory limit; any change to its spec gives it another chance")
	}
}

func (s *step) venues() map[string]quarantine.Shard {
	venues := make(map[string]quarantine.Shard, len(s.Shards))
	for _, sh := range s.Shards {
		venue := quarantine.Shard{
			Key: sh.Key, Open: sh.Accepting(), Failed: sh.Health.State == liveness.Dead || sh.Health.State == liveness.Flapping,
		}
		if sh.Health.Alive {
			venue.Heard = sh.Health.Heard
		}
		if s.last != nil {
			venue.Load = s.last.Plan.Loads[sh.Key].Releases
		}
		venues[sh.Key] = venue
	}
	return venues
}

// holdSuspects takes the suspects out of their groups. When the user asks for
// everything back, only a quarantined release stays; when the main controller runs
// our releases anyway, none does.
func (s *step) holdSuspects() {
	if len(s.Suspects) == 0 || s.mode == overlapping {
		return
	}
	s.holds, s.suspectsLeaving = s.docket.Holds(s.now, s.snap.Releases, s.venues(), s.timing().Retry, s.scope().Pinned)
	for _, id := range slices.SortedFunc(maps.Keys(s.holds), release.Compare) {
		r, to := s.snap.Releases.Get(id), s.holds[id]
		switch {
		case s.toMain() == placement.HandBack && s.Suspects[id].StaysOn == "":
			delete(s.holds, id)
		case r != nil && r.Key != to && !s.Paused:
			s.notifyRelease(Info, r, "SuspectMoving",
				fmt.Sprintf("%s was running when %s crashed, so it moves by itself, to %s", id, s.Suspects[id].Killed, to), "")
		}
	}
}
