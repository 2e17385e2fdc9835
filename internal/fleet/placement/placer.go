package placement

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"flux-sharder/internal/events"
	"flux-sharder/internal/fleet/inventory"
	"flux-sharder/internal/fleet/isolation"
	"flux-sharder/internal/fleet/shards"
	"flux-sharder/internal/fleet/survey"
	"flux-sharder/internal/handover"
	"flux-sharder/internal/object"
	"flux-sharder/internal/timing"
)

// Input is what a plan follows from, beside the shards' records.
type Input struct {
	Now       time.Time
	Inventory *inventory.Inventory
	View      *handover.View
	Survey    *survey.Survey
	// Conduct is by group.
	Conduct map[string]isolation.Conduct
	// Holds has the key that each suspect must have.
	Holds   map[object.ID]string
	Scope   *Scope
	Objects []*object.Object
	// Admitted maps each group that a new object has started since the last plan to its shard.
	Admitted map[string]string
	// StoredClaims returns the claims that a restart would find.
	StoredClaims func() []string
}

// Result is a plan, and how much of it may be carried out.
type Result struct {
	Plan
	Scope *Scope
	// Moves are those of the plan's that may be made.
	Moves []handover.Move
	// Departures are by key, and have the main controller's too.
	Departures map[string]shards.Departures
	// GroupsMoving counts the groups that are not yet whole on their shard, and GroupsSent those that this plan sent there.
	GroupsMoving, GroupsSent int
	// InOtherPools counts the objects that are pinned to a shard of a pool which does not take them.
	InOtherPools int
	// NamespaceLabels are the values of the profile's label to set, by namespace. "" removes it.
	NamespaceLabels map[string]string
	// Claimed lists, sorted and as namespace/name, the objects that are in scope for a key that they no longer carry.
	Claimed []string
	// AwaitsClaims means that a move waits for its claim to be stored.
	AwaitsClaims bool
	// Held says why a pool's uneven load is not being evened out.
	Held   map[object.Pool]string
	Events []events.Event
}

// holdBack takes moves out of Moves, and not out of the plan. A first
// placement has one for every object, so they are copied only if need be.
func (r *Result) holdBack(held func(handover.Move) bool) {
	if slices.ContainsFunc(r.Moves, held) {
		r.Moves = slices.DeleteFunc(slices.Clone(r.Moves), held)
	}
}

// Memory is where the groups are and are going, and what is claimed.
type Memory struct {
	// started is when worker time began to be measured.
	started time.Time
	// claimed, homes and intents are shared with earlier plans, and so are replaced and not changed.
	claimed map[object.ID]bool
	homes   map[string]string
	intents map[string]Intent
	ties    tieCache
	// drained means that the last plan was made during a drain, which may have stored claims since.
	drained bool
}

// Restored returns the Memory of a process that starts now, with the claims that an earlier one has stored.
func Restored(now time.Time, claims []string) Memory {
	m := Memory{started: now, claimed: map[object.ID]bool{}}
	for _, name := range claims {
		m.claimed[object.ParseID(name)] = true
	}
	return m
}

// ForgetIntents drops the moves that the last plan decided on.
func (m *Memory) ForgetIntents() { m.intents = nil }

// Place makes a plan, and narrows its moves to those that the pools' permissions allow.
func (m *Memory) Place(in Input) *Result {
	inv := in.Inventory
	m.noteAdmitted(in.Admitted)
	if inv.Drained || m.drained {
		m.adoptStoredClaims(in)
	}
	m.drained = inv.Drained
	problem := &Problem{
		Scope:       in.Scope,
		Objects:     in.Objects,
		Shards:      slices.DeleteFunc(slices.Clone(inv.Shards), func(sh *shards.Shard) bool { return !sh.Ours() }),
		ToMain:      map[object.Pool]handover.Reason{},
		MainWatches: inv.MainWatches,
		Rebalance:   map[object.Pool]bool{},
		Isolate:     inv.FirstInUse().Allowed.Has(shards.Move),
		Conduct:     in.Conduct,
		Holds:       in.Holds,
		Homes:       m.homes,
		Intents:     m.intents,
	}
	for _, pool := range inv.Pools {
		problem.ToMain[pool.Name] = pool.ToMain
		problem.Rebalance[pool.Name] = m.rebalanceHeld(in, pool) == ""
	}

	r := &Result{Plan: *Compute(problem), Scope: in.Scope, Held: map[object.Pool]string{}}
	r.Moves = r.Plan.Moves
	r.holdBack(func(move handover.Move) bool { return !in.allows(move) })
	for _, pool := range inv.Pools {
		if r.Of(pool.Name).Uneven {
			r.Held[pool.Name] = cmp.Or(m.rebalanceHeld(in, pool), "no move would even it out")
		}
	}
	r.GroupsMoving = len(r.Intents)
	for group, intent := range r.Intents {
		if m.intents[group].To != intent.To {
			r.GroupsSent++
		}
	}
	m.homes = r.Homes
	m.intents = r.Intents
	r.labelNamespaces(in)
	m.claim(in, r)
	r.noteDepartures(in)
	r.report(in)
	return r
}

// noteAdmitted takes the groups that new objects have started as if the last plan had placed them.
func (m *Memory) noteAdmitted(admitted map[string]string) {
	if len(admitted) == 0 {
		return
	}
	intents := make(map[string]Intent, len(m.intents)+len(admitted))
	maps.Copy(intents, m.intents)
	for group, key := range admitted {
		intents[group] = Intent{To: key, Reason: handover.Place}
	}
	m.intents = intents
}

// allows is where the permissions are enforced for every planned move.
func (in *Input) allows(move handover.Move) bool {
	pool := in.Inventory.Pool(object.PoolOf(cmp.Or(move.To, move.Object.Key)))
	return pool.AllowsMove(move, move.To == object.MainKey && in.Scope.Essential(move.Object))
}

// WarmingUp is why nothing is rebalanced after a start.
const WarmingUp = "worker time is measured for five minutes after the operator starts"

// rebalanceHeld says why settled groups may not move, or is "". While any shard's fate is open, its load would be
// missing from the mean. After a start, worker time must be measured again, unless a shard is new or empty.
func (m *Memory) rebalanceHeld(in Input, pool *shards.Pool) string {
	onHold := slices.IndexFunc(pool.Shards, (*shards.Shard).OnHold)
	newOrEmpty := func(sh *shards.Shard) bool {
		isNew := sh.Deployment == nil || in.Now.Sub(sh.Deployment.CreationTimestamp.Time) < 2*timing.WarmUp
		return sh.Ours() && !sh.LosesWork() && (isNew || sh.Activity.Objects == 0)
	}
	switch {
	case !pool.InOrder():
		return "the install is not in order"
	case !pool.Allowed.Has(shards.Move):
		return "flux-sharder is paused"
	case onHold >= 0:
		return fmt.Sprintf("%s is %s, and takes no work yet", pool.Shards[onHold].Key, pool.Shards[onHold].Reason)
	case pool.Has(func(sh *shards.Shard) bool { return sh.Reason == shards.ReasonEmptying }):
		return "a shard is being emptied for its roll"
	case in.Now.Sub(m.started) < timing.WarmUp && !pool.Has(newOrEmpty):
		return WarmingUp
	default:
		return ""
	}
}

// labelNamespaces keeps each group's namespace label in step with its shard. A hand-back takes the labels off.
func (r *Result) labelNamespaces(in Input) {
	profile := in.Scope.GroupBy.Profile
	if profile == nil || !in.Inventory.FirstInUse().Allows(shards.Place, "") {
		return
	}
	handsBack := in.Inventory.Pool(object.DefaultPool).ToMain == handover.HandBack
	r.NamespaceLabels = map[string]string{}
	for name, ns := range in.Scope.Namespaces {
		home := r.Homes[name]
		settled := home != object.MainKey && in.View.Accepting[home]
		if home != ns.Labels.Get(profile.NamespaceLabel) && (settled || handsBack) {
			r.NamespaceLabels[name] = home
		}
	}
}

// adoptStoredClaims takes up the claims of a drain, which may have taken keys off before we saw why.
func (m *Memory) adoptStoredClaims(in Input) {
	claimed := map[object.ID]bool{}
	maps.Copy(claimed, m.claimed)
	for _, name := range in.StoredClaims() {
		claimed[object.ParseID(name)] = true
	}
	m.claimed = claimed
	in.Scope.Claimed = claimed
}

// claim keeps the plan's claims, and all earlier ones while the install is not in order. It holds back
// an object's move until its claim is stored, or the next process could find it out of scope.
// Only a move to the main controller that is urgent, or for good, does not wait.
func (m *Memory) claim(in Input, r *Result) {
	inOrder := in.Inventory.FirstInUse().InOrder()
	if inOrder || len(r.Moves) > 0 {
		claimed := make(map[object.ID]bool, len(r.Claims))
		for _, id := range r.Claims {
			claimed[id] = true
		}
		if !inOrder {
			maps.Copy(claimed, m.claimed)
		}
		m.claimed = claimed
		r.Scope.Claimed = claimed
	}
	for _, id := range slices.SortedFunc(maps.Keys(m.claimed), object.Compare) {
		r.Claimed = append(r.Claimed, id.String())
	}
	if len(r.Claims) == 0 || in.Inventory.Settings.Preview {
		return
	}
	stored := sets.New(in.StoredClaims()...)
	before := len(r.Moves)
	r.holdBack(func(move handover.Move) bool {
		mustWait := move.To != object.MainKey || in.Inventory.Drained
		return mustWait && m.claimed[move.Object.ID] && !stored.Has(move.Object.String())
	})
	r.AwaitsClaims = len(r.Moves) < before
}

// Isolated lists the groups that this plan sends away from a saturated shard.
func (r *Result) Isolated() []string {
	var groups []string
	for _, t := range r.Transfers {
		if t.Reason == handover.Isolation {
			groups = append(groups, t.Group)
		}
	}
	return groups
}
