package report

import (
	"fmt"

	"flux-sharder/internal/fleet"
	"flux-sharder/internal/handover"
	"flux-sharder/internal/release"
)

// Explanation is where one release runs, why, and what it is waiting for.
type Explanation struct {
	Release string `json:"release"`
	// Shard is its key, or "main".
	Shard      string `json:"shard"`
	ShardState string `json:"shardState,omitempty"`
	// Controlled means that a live controller watches it.
	Controlled bool   `json:"controlled"`
	Group      string `json:"group,omitempty"`
	Why        string `json:"why"`
	// State is what the release is doing, as the handover sees it.
	State string `json:"state"`
	// WaitsFor is what keeps its own work from being done.
	WaitsFor string `json:"waitsFor,omitempty"`
	Fix      string `json:"fix,omitempty"`
	Move     *Move  `json:"move,omitempty"`
}

// NewExplanation explains one release.
func NewExplanation(v View, r *release.Release) *Explanation {
	verdict := handover.Classify(r, v.Now)
	e := &Explanation{Release: r.String(), Shard: fleet.Where(r.Key), Controlled: v.Controlled(r.Key), State: string(verdict.State)}
	if sh := v.Shard(r.Key); sh != nil {
		e.ShardState = string(sh.State)
	}
	if v.Scope.Exclusion(r) == "" {
		e.Group = v.Scope.GroupBy.Group(r)
	}
	e.Why = v.why(r, e.Group)
	e.WaitsFor, e.Fix = v.obstacle(r, verdict)
	if m, ok := moveOf(v.Plan.Moves, r.ID); ok {
		e.Move = &Move{Release: e.Release, From: e.Shard, To: fleet.Where(m.To), Reason: string(m.Reason)}
		switch _, allowed := moveOf(v.Moves, r.ID); {
		case !allowed && v.Paused:
			e.Move.WaitsFor = "flux-sharder resume"
		case !allowed:
			e.Move.WaitsFor = "the problems that flux-sharder status shows to be put right"
		case !v.View.Accepting[m.To]:
			e.Move.WaitsFor = "the main controller to be Ready"
		default:
			e.Move.WaitsFor = v.View.Classify(r, v.Now).WaitsFor(r)
		}
	}
	return e
}

func (v View) why(r *release.Release, group string) string {
	suspect, suspected := v.Suspects[r.ID]
	home, housed := v.Plan.Homes[group]
	switch {
	case v.Scope.Owns(r.Key) && v.Scope.Pinned(r):
		return fmt.Sprintf("the field manager %q declares its key, which pins it", r.DeclaredBy)
	case group == "":
		return "it is not sharded: it " + v.Scope.Exclusion(r).Phrase()
	case suspect.StaysOn != "":
		return fmt.Sprintf("it is quarantined: it was running when %s crashed, and again when %s did", suspect.Killed, suspect.StaysOn)
	case suspected:
		return fmt.Sprintf("it was running when %s crashed, and is kept apart from its group until it has run without harm", suspect.Killed)
	case v.Count == 0:
		return "no shards are wanted"
	case !housed:
		return "no shard can take its group now"
	case v.Scope.PinOf(group, r) == home:
		return fmt.Sprintf("its group is pinned to %s", home)
	case home == r.Key:
		return fmt.Sprintf("its group is on %s, and a group stays where it was placed while the load is even", home)
	default:
		return fmt.Sprintf("its group belongs on %s", home)
	}
}

func (v View) obstacle(r *release.Release, verdict handover.Verdict) (waitsFor, fix string) {
	inspect := fmt.Sprintf("see flux events -n %s --for HelmRelease/%s", r.Namespace, r.Name)
	sh := v.Shard(r.Key)
	switch {
	case v.Suspects[r.ID].StaysOn != "":
		return "a change to its spec", "mend its chart or values, or raise --shard-memory-limit"
	case !v.Controlled(r.Key):
		what, fix := v.noController(r.Key, v.Scope.Pinned(r))
		return "a controller: " + what, fix
	case verdict.Busy():
		return verdict.WaitsFor(r), ""
	case r.Suspended:
		return "being resumed", fmt.Sprintf("flux resume helmrelease -n %s %s", r.Namespace, r.Name)
	case r.HasWork && sh != nil && v.Survey.On(r.Key).Busy >= sh.Workers:
		return fmt.Sprintf("a worker: all of %s's are held, most by %s", r.Key, v.hog(r.Key)),
			"its group moves to a shard with free workers, unless there is none or it holds workers itself"
	case r.Ready == "False":
		return fmt.Sprintf("nothing that sharding can give: it is not Ready, for the reason %s", r.ReadyReason), inspect
	case r.HasWork:
		return "its controller to pick up the latest change", ""
	default:
		return "", ""
	}
}
