package fleet

import (
	"maps"
	"slices"

	"flux-sharder/internal/placement"
	"flux-sharder/internal/release"
)

// claim keeps the latest plan's claims. An unsound install drops none.
func (s *step) claim() {
	claimed := make(map[release.ID]bool, len(s.Plan.Claims))
	for _, id := range s.Plan.Claims {
		claimed[id] = true
	}
	if s.mode != sound {
		if len(s.Moves) == 0 {
			return
		}
		maps.Copy(claimed, s.claimed)
	}
	s.claimed, s.Scope.Claimed, s.claimedNames = claimed, claimed, nil
	for _, id := range slices.SortedFunc(maps.Keys(claimed), release.Compare) {
		s.claimedNames = append(s.claimedNames, id.String())
	}
}

// awaitClaims holds back a release's move until its claim is stored, or the next
// process could find it out of scope. Only a move to main that is urgent, or for good, does not wait.
func (s *step) awaitClaims() {
	if len(s.Plan.Claims) == 0 || s.settings.Preview {
		return
	}
	stored := s.snap.Record.Memory().Claimed
	slices.Sort(stored)
	s.Moves = slices.DeleteFunc(slices.Clone(s.Moves), func(m placement.Move) bool {
		if m.To == "" && !s.Drained || !s.claimed[m.Release.ID] {
			return false
		}
		_, found := slices.BinarySearch(stored, m.Release.String())
		s.Survey.restless = s.Survey.restless || !found
		return !found
	})
}
