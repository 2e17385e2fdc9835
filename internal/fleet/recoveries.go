package fleet

import (
	"fmt"
	"maps"
	"slices"

	"flux-sharder/internal/liveness"
	"flux-sharder/internal/release"
)

// reportRecoveries announces the end of each trouble that the last step still had.
func (s *step) reportRecoveries() {
	if s.last == nil || s.Source == nil {
		return
	}
	for _, sh := range s.Shards {
		before := s.last.Shard(sh.Key)
		switch {
		case before == nil:
		case slices.Contains(s.passed, sh.Key) && !s.Paused:
			s.notify(Info, sh.Deployment, "ShardRolled", "the new pod of "+sh.Key+" has taken and kept its Lease", "")
		case sh.State == State(liveness.Live) && before.troubled():
			s.notify(Info, sh.Deployment, "ShardRecovered", fmt.Sprintf("%s is no longer in the state %s, and takes work again", sh.Key, before.State), "")
		}
	}
	if s.last.Fallback && !s.Fallback && s.Count > 0 {
		s.notify(Info, s.Source.Deployment, "FallbackEnded", "releases no longer go back to the main controller", "")
	}
	s.reportPardons()
}

func (sh *Shard) troubled() bool {
	return slices.Contains([]State{State(liveness.Recovering), State(liveness.Flapping), CannotFetch, Quarantine}, sh.State)
}

func (s *step) reportPardons() {
	for _, id := range slices.SortedFunc(maps.Keys(s.last.Suspects), release.Compare) {
		now, still := s.Suspects[id]
		switch r := s.snap.Releases.Get(id); {
		case r == nil:
		case !still:
			s.notifyRelease(Info, r, "SuspectCleared", id.String()+" is no longer a suspect, and rejoins its group", "")
		case now.StaysOn == "" && s.last.Suspects[id].StaysOn != "":
			s.notifyRelease(Info, r, "QuarantineLifted", id.String()+" has changed, and gets another chance", "")
		}
	}
}
