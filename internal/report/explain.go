package report

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/duration"

	"flux-sharder/internal/events"
	"flux-sharder/internal/fleet"
	"flux-sharder/internal/fleet/placement"
	"flux-sharder/internal/handover"
	"flux-sharder/internal/object"
	"flux-sharder/internal/timing"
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
	// Wait is what keeps its own work from being done.
	Wait
	// Dependencies lead from the first that is not Ready to the one that holds them all up.
	Dependencies []string `json:"dependencies,omitempty"`
	Source       *Source  `json:"source,omitempty"`
	Unread       []Unread `json:"unread,omitempty"`
	Move         *Move    `json:"move,omitempty"`
	// LastMove is its group's. Stays says what holds the next one back.
	LastMove *fleet.LastMove `json:"lastMove,omitempty"`
	Stays    string          `json:"stays,omitempty"`
	now      time.Time
	say      events.Words
}

// NewExplanation explains one release.
func NewExplanation(d *fleet.Decision, r *object.Object, live *Live) *Explanation {
	v := newView(d, live)
	verdict := v.verdict(r)
	m := v.member(r, verdict)
	e := &Explanation{
		Kind:       v.say.Kind,
		Release:    m.Release,
		Shard:      m.Shard,
		Controlled: m.Controlled,
		Group:      m.Group,
		Pool:       m.Pool,
		State:      m.State,
		now:        v.Now,
		say:        v.say,
	}
	if sh := v.Inventory.Shard(r.Key); sh != nil {
		e.ShardState = v.state(sh)
	}
	e.Wait = v.wait(r)
	e.Dependencies = idStrings(v.dependencies(r)[1:])
	e.Source = v.source(r)
	e.Unread = joinUnread(d.Snapshot.Unread, live.Unread)
	if !v.knowsPlacement() {
		e.Group = ""
		e.Pool = ""
		e.Why = unknown
		return e
	}
	if e.Group != "" {
		e.Rule = v.rule(r)
	}
	e.Why = v.why(r, e.Group)
	e.Move = v.move(r)
	isHome := e.Group != "" && r.Key != object.MainKey && v.Placement.Homes[e.Group] == r.Key
	if e.Move == nil && isHome {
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
	case !v.View.Accepting[m.To]:
		move.WaitsFor = "the main controller to be Ready"
	}
	return &move
}

// lastMove takes the time from the object itself where the operator has no such move on record.
func (v view) lastMove(r *object.Object) *fleet.LastMove {
	if m, ok := v.published.Moves[v.Placement.Scope.Group(r)]; ok && m.To == object.Where(r.Key) {
		return &m
	}
	if r.KeyWritten == 0 {
		return nil
	}
	return &fleet.LastMove{From: unknown, To: r.Key, Reason: unknown, At: time.Unix(r.KeyWritten, 0).UTC()}
}

const unknown = "unknown"

func (v view) stays(r *object.Object, group string) string {
	scope := v.Placement.Scope
	pins := v.Placement.Pins
	pin := slices.IndexFunc(pins, func(o *object.Object) bool { return o.Key == r.Key && scope.Group(o) == group })
	last := v.published.Moves[group]
	held := v.published.Pools[scope.PoolOf(r).Name()].Held
	switch {
	case pin >= 0:
		return "the key of " + pins[pin].String() + " is a pin, which holds its group"
	case scope.PinOf(group, r) == r.Key:
		return "its group is pinned"
	case !v.hasPublished:
		return "unknown: no running operator has said how it weighs the load"
	case last.Reason == handover.Isolation && v.Now.Sub(last.At) < timing.Cooldown:
		until := last.At.Add(timing.Cooldown).Format(time.RFC3339)
		return "it fled a shard whose workers were all held, and is left out of rebalancing until " + until
	case held != "":
		return "the load is uneven, but " + held
	default:
		return "the load, with worker time counted in, is within --rebalance-threshold"
	}
}

func (v view) why(r *object.Object, group string) string {
	suspect, suspected := v.Suspects[r.ID]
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
		return fmt.Sprintf("it was running when %s crashed, and is kept apart from its group until it has run without harm",
			suspect.Killed)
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
	case v.Inventory.Count() == 0:
		return "no shards are wanted"
	case v.Inventory.Pool(v.Placement.Scope.PoolOf(r)).Count == 0:
		return "its pool has no shards, which leaves it to the main controller"
	case !housed && len(v.Inventory.Pools) > 1:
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

// Text is the explanation for people. What the object waits for comes first.
func (e *Explanation) Text() string {
	p := newPage()
	p.field(strings.ToUpper(e.say.Object[:1])+e.say.Object[1:], e.Release)
	e.way(p)
	p.field("State", e.State)
	p.place(e.Shard, e.ShardState, e.Pool, e.Rule)
	p.field("Group", e.Group)
	p.field("Why", e.Why)
	p.history(e.LastMove, e.Stays, e.now)
	if m := e.Move; m != nil {
		p.field("Moves to", fmt.Sprintf("%s (%s)", m.To, m.Reason))
		p.field("Proof", m.Proof)
		p.field("Move waits for", m.WaitsFor)
	}
	p.unread("Not read:", e.Unread)
	return p.String()
}

func (e *Explanation) way(p *page) {
	if e.WaitsFor == "" && e.Source != nil && len(e.Unread) == 0 {
		p.field("Waits for", "nothing")
	}
	p.field("Waits for", e.WaitsFor)
	if !e.Since.IsZero() {
		p.field("Since", ago(e.Since, e.now))
	}
	if left := e.TimesOut.Sub(e.now); left > 0 {
		p.field("Times out", fmt.Sprintf("%s (in %s)", e.TimesOut.Format(time.RFC3339), duration.HumanDuration(left)))
	}
	p.field("Fix", e.Fix)
	source := e.Source
	if source == nil {
		return
	}
	if source.Revision == "" {
		p.field("Source", source.Name+", with no artifact")
	} else {
		p.field("Source", fmt.Sprintf("%s at %s, since %s", source.Name, source.Revision, ago(source.Stored, e.now)))
	}
	if source.Trouble != e.WaitsFor {
		p.field("Then for", source.Trouble)
	}
}
