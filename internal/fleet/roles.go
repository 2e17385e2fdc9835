package fleet

import (
	"fmt"
	"slices"

	"flux-sharder/internal/liveness"
	"flux-sharder/internal/placement"
)

// State is the one word that best describes a shard. Beside these it takes the
// values of liveness.State.
type State string

// The states that are not about being alive.
const (
	Foreign     State = "Foreign"
	Retiring    State = "Retiring" // someone else's, which is emptied and then deleted
	Surplus     State = "Surplus"
	Missing     State = "Missing" // wanted, and without a Deployment
	SwitchedOff State = "SwitchedOff"
	Drained     State = "Drained"
	Rolling     State = "Rolling"
	Quarantine  State = "Quarantine" // it holds a quarantined release, and nothing else
	CannotFetch State = "CannotFetch"
	Emptying    State = "Emptying" // for a roll, as it is never idle
)

// startWait is how many retry periods bulk placement saves a share for a starting shard: 30 s.
const startWait = 6

// Accepting reports whether the shard may be given releases.
func (sh *Shard) Accepting() bool { return sh.role == placement.Open }

func (sh *Shard) is(state State, role placement.Role, why placement.Reason) {
	sh.State, sh.role, sh.why = state, role, why
}

// assignRoles says of each shard whether it takes, keeps or loses releases.
func (s *step) assignRoles() {
	for _, sh := range s.Shards {
		if !assignByTenure(sh) && !s.assignByChoice(sh) && !s.assignByFailure(sh) {
			s.assignByHealth(sh)
		}
	}
	if sh := s.Shard(s.emptying); sh != nil && sh.Accepting() && s.count(placement.Open) > 1 {
		sh.is(Emptying, placement.Leaving, placement.Rollout)
	}
	s.considerFallback()
	if s.mode != sound {
		s.restrictRoles()
	}
}

// restrictRoles takes away what the state of the install does not allow.
func (s *step) restrictRoles() {
	for _, sh := range s.Shards {
		switch {
		case sh.Foreign:
		case s.mode == overlapping && s.Source.Watches(sh.Key):
			sh.role, sh.why = placement.Leaving, placement.Overlap
		case s.mode != coasting, sh.State == Surplus && sh.Deployment != nil, sh.State == Retiring:
			sh.role = placement.Holding
		case sh.State == Missing:
			sh.role, sh.why = placement.Leaving, placement.NoShard
		}
	}
}

// assignByChoice deals with what people decided, and reports whether that settles it.
func (s *step) assignByChoice(sh *Shard) bool {
	switch {
	case !sh.Wanted:
		sh.is(Surplus, placement.Leaving, placement.Shrink)
	case sh.Drained():
		sh.is(Drained, placement.Leaving, placement.Drain)
		s.notify(Warning, sh.Deployment, "ShardDrained", sh.Key+" is drained and takes no releases", "run flux-sharder drain "+sh.Key+" --undo")
	case sh.switchedOff():
		sh.is(SwitchedOff, placement.Leaving, placement.Unavailable)
		s.notify(Warning, sh.Deployment, "ShardSwitchedOff",
			fmt.Sprintf("someone paused %s or scaled it to zero: it stays so, and its releases move to other shards", sh.Key),
			fmt.Sprintf("undo that with kubectl rollout resume or kubectl scale --replicas=1 on deployment/%s", sh.Deployment.Name))
	default:
		return false
	}
	return true
}

func (s *step) assignByHealth(sh *Shard) {
	state := State(sh.Health.State)
	starting := sh.Health.Heard.IsZero() && s.now.Sub(sh.Health.First) < startWait*sh.Timing.Retry
	switch {
	case sh.Deployment == nil && s.settings.Preview && s.Template != nil:
		sh.is(Missing, placement.Open, "")
	case !sh.managed() && starting:
		sh.is(Missing, placement.Expected, "")
	case !sh.managed():
		sh.is(Missing, placement.Holding, "")
	case sh.replacing():
		sh.is(Rolling, placement.Holding, "")
	case starting:
		sh.is(state, placement.Expected, "")
	case sh.Health.State == liveness.Live && !scaledToZero(sh.Deployment):
		sh.is(state, placement.Open, "")
	default:
		sh.is(state, placement.Holding, "")
	}
	if sh.Health.State == liveness.Recovering {
		sh.why = placement.Failover
		s.notify(Info, sh.Deployment, "ShardRecovering", sh.Key+" holds its Lease again, and gets work once it has stayed alive for a while", "")
	}
}

func (s *step) count(roles ...placement.Role) (n int) {
	for _, sh := range s.Shards {
		if !sh.Foreign && slices.Contains(roles, sh.role) {
			n++
		}
	}
	return n
}

// toMain says why releases with no shard to go to return to the main controller, or "" if they stay.
func (s *step) toMain() placement.Reason {
	switch {
	case s.mode == overlapping:
		return placement.Overlap
	case s.mode == sound && s.Count == 0:
		return placement.HandBack
	case s.Fallback:
		return placement.Fallback
	default:
		return ""
	}
}
