package report

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"flux-sharder/internal/events"
	"flux-sharder/internal/fleet"
	"flux-sharder/internal/fleet/isolation"
	"flux-sharder/internal/fleet/placement"
	"flux-sharder/internal/handover"
	"flux-sharder/internal/object"
)

// Explanation is where one release runs, why, and what it is waiting for.
type Explanation struct {
	Kind    string `json:"kind"`
	Release string `json:"release"`
	// Shard is its key, or "main".
	Shard      string `json:"shard"`
	ShardState string `json:"shardState,omitempty"`
	// Controlled means that a live controller watches it.
	Controlled bool   `json:"controlled"`
	Group      string `json:"group,omitempty"`
	// Pool is the one that it belongs to. Rule says what that takes, if there are several.
	Pool string `json:"pool,omitempty"`
	Rule string `json:"rule,omitempty"`
	Why  string `json:"why"`
	// State is what the release is doing, as the handover sees it.
	State string `json:"state"`
	// WaitsFor is what keeps its own work from being done.
	WaitsFor string `json:"waitsFor,omitempty"`
	Fix      string `json:"fix,omitempty"`
	Move     *Move  `json:"move,omitempty"`
	// LastMove is its group's. Stays says what holds the next one back.
	LastMove *fleet.LastMove `json:"lastMove,omitempty"`
	Stays    string          `json:"stays,omitempty"`
	now      time.Time
	say      events.Words
}

// NewExplanation explains one release.
func NewExplanation(d *fleet.Decision, r *object.Object) *Explanation {
	v := newView(d)
	verdict := v.verdict(r)
	m := v.member(r, verdict)
	e := &Explanation{Kind: v.say.Kind, Release: m.Release, Shard: m.Shard, Controlled: m.Controlled, Group: m.Group, Pool: m.Pool, State: m.State, now: v.Now, say: v.say}
	if sh := v.States.Shard(r.Key); sh != nil {
		e.ShardState = v.state(sh)
	}
	if e.Group != "" {
		e.Rule = v.rule(r)
	}
	e.Why = v.why(r, e.Group)
	e.WaitsFor, e.Fix = v.obstacle(r, verdict, e.Controlled)
	if e.Move = v.move(r); e.Move == nil && e.Group != "" && r.Key != "" && v.Placement.Homes[e.Group] == r.Key {
		e.Stays = v.stays(r, e.Group)
	}
	e.LastMove = v.lastMove(r)
	return e
}

// Failing returns an error if the object has no live controller.
func (e *Explanation) Failing() error {
	if e.Controlled {
		return nil
	}
	return fmt.Errorf("%s has no live controller", e.Release)
}

func (v view) move(r *object.Object) *Move {
	m, ok := moveOf(v.Placement.Plan.Moves, r.ID)
	if !ok {
		return nil
	}
	move := v.describe(m)
	switch _, allowed := moveOf(v.Placement.Moves, r.ID); {
	case !allowed && v.Inventory.Paused:
		move.WaitsFor = "flux-sharder resume"
	case !allowed:
		move.WaitsFor = "the problems that flux-sharder status shows to be put right"
	case !v.States.View.Accepting[m.To]:
		move.WaitsFor = "the main controller to be Ready"
	}
	return &move
}

// lastMove takes the time from the object itself where the operator has no such move on record.
func (v view) lastMove(r *object.Object) *fleet.LastMove {
	if m, ok := v.told.Moves[v.Placement.Scope.Group(r)]; ok && m.To == object.Where(r.Key) {
		return &m
	}
	if r.KeyWritten == 0 {
		return nil
	}
	return &fleet.LastMove{From: unknown, To: r.Key, Reason: unknown, At: time.Unix(r.KeyWritten, 0).UTC()}
}

const unknown = "unknown"

func (v view) stays(r *object.Object, group string) string {
	scope, pins := v.Placement.Scope, v.Placement.Pins
	pin := slices.IndexFunc(pins, func(o *object.Object) bool { return o.Key == r.Key && scope.Group(o) == group })
	switch last, held := v.told.Moves[group], v.told.Pools[scope.PoolOf(r).Name()].Held; {
	case pin >= 0:
		return "the key of " + pins[pin].String() + " is a pin, which holds its group"
	case scope.PinOf(group, r) == r.Key:
		return "its group is pinned"
	case !v.known:
		return "unknown: no running operator has said how it weighs the load"
	case last.Reason == handover.Isolation && v.Now.Sub(last.At) < isolation.RememberFor:
		return "it fled a shard whose workers were all held, and is left out of rebalancing until " + last.At.Add(isolation.RememberFor).Format(time.RFC3339)
	case held != "":
		return "the load is uneven, but " + held
	default:
		return "the load, with worker time counted in, is within --rebalance-threshold"
	}
}

func (v view) why(r *object.Object, group string) string {
	suspect, suspected := v.Suspects.All[r.ID]
	switch {
	case v.Placement.Scope.Owns(r.Key) && v.Placement.Scope.Pinned(r) && r.Contested():
		return fmt.Sprintf("the field manager %q keeps writing its key back, which pins it", r.DeclaredBy)
	case v.Placement.Scope.Owns(r.Key) && v.Placement.Scope.Pinned(r):
		return fmt.Sprintf("the field manager %q declares its key, which pins it", r.DeclaredBy)
	case group == "":
		return v.whyExcluded(r)
	case suspect.StaysOn != "":
		return fmt.Sprintf("it is quarantined: it was running when %s crashed, and again when %s did", suspect.Killed, suspect.StaysOn)
	case suspected:
		return fmt.Sprintf("it was running when %s crashed, and is kept apart from its group until it has run without harm", suspect.Killed)
	default:
		return v.whyGroup(r, group)
	}
}

func (v view) whyExcluded(r *object.Object) string {
	scope := v.Placement.Scope
	const stays = ", which must stay with the main controller so that the cluster can repair itself"
	switch why := scope.Exclusion(r); why {
	case placement.Ancestor:
		return v.say.Sprintf("it is not sharded: it applies the {object} %s"+stays, scope.Ties[r.ID].To)
	case placement.Dependency:
		return v.say.Sprintf("it is not sharded: it is a dependency of the {object} %s"+stays, scope.Ties[r.ID].To)
	default:
		return v.say.Sprintf("it is not sharded: it " + scope.Phrase(why))
	}
}

func (v view) whyGroup(r *object.Object, group string) string {
	home, housed := v.Placement.Homes[group]
	switch {
	case v.Inventory.Count == 0:
		return "no shards are wanted"
	case v.Inventory.Of(v.Placement.Scope.PoolOf(r)).Count == 0:
		return "its pool has no shards, which leaves it to the main controller"
	case !housed && len(v.Pools) > 1:
		return "no shard of its pool can take its group now"
	case !housed:
		return "no shard can take its group now"
	case v.Placement.Scope.PinOf(group, r) == home:
		return fmt.Sprintf("its group is pinned to %s", home)
	case home == r.Key:
		return fmt.Sprintf("its group is on %s", home)
	default:
		return fmt.Sprintf("its group belongs on %s", home)
	}
}

func (v view) obstacle(r *object.Object, verdict handover.Verdict, controlled bool) (waitsFor, fix string) {
	inspect := v.say.Sprintf("see flux events -n %s --for {Kind}/%s", r.Namespace, r.Name)
	sh := v.States.Shard(r.Key)
	switch {
	case v.Suspects.All[r.ID].StaysOn != "":
		return "a change to its spec", v.say.Sprintf("mend its {inputs}, or raise --{prefix}shard-memory-limit")
	case r.InTransit:
		what, fix := v.noController(object.TransitKey(r.Key), false)
		return "a controller: " + what, fix
	case !controlled:
		what, fix := v.noController(r.Key, v.Placement.Scope.Pinned(r))
		return "a controller: " + what, fix
	case verdict.Busy():
		return verdict.WaitsFor, ""
	case r.Suspended:
		return "being resumed", fmt.Sprintf("flux resume %s -n %s %s", strings.ToLower(v.say.Kind), r.Namespace, r.Name)
	case r.HasWork && sh != nil && sh.Workers > 0 && v.Survey.On(r.Key).Busy >= sh.Workers:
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
