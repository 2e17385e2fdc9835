// Package report turns a decision into what status, plan and explain show. The
// JSON names of its types are an interface: they are added to and never changed.
package report

import (
	"fmt"
	"maps"
	"slices"

	"flux-sharder/internal/events"
	"flux-sharder/internal/fleet"
	"flux-sharder/internal/handover"
	"flux-sharder/internal/object"
)

// view is a decision that is being described.
type view struct {
	*fleet.Decision
	say events.Words
}

// Main describes the main controller.
type Main struct {
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	Image     string `json:"image"`
	Selector  string `json:"selector"`
	Ready     bool   `json:"ready"`
}

func (v view) main() *Main {
	if v.Inventory.Main == nil {
		return nil
	}
	d := v.Inventory.Main.Deployment
	return &Main{Namespace: d.Namespace, Name: d.Name, Image: v.Inventory.Main.Image, Selector: v.Inventory.Main.SelectorText, Ready: v.Inventory.MainReady}
}

// Row is one controller in a Status.
type Row struct {
	// Shard is its key, or "main".
	Shard string `json:"shard"`
	State string `json:"state"`
	// LeaseAgeSeconds is the time since its Lease was renewed, if it holds one.
	LeaseAgeSeconds *int `json:"leaseAgeSeconds,omitempty"`
	Groups          int  `json:"groups"`
	Releases        int  `json:"releases"`
	Workers         int  `json:"workers"`
	Busy            int  `json:"busy"`
	Waiting         int  `json:"waiting"`
}

// Count is how many releases are out of scope for one reason.
type Count struct {
	Reason   string `json:"reason"`
	Message  string `json:"message"`
	Releases int    `json:"releases"`
}

// Status is how the fleet is doing.
type Status struct {
	Main              *Main          `json:"source,omitempty"`
	ShardsWanted      int            `json:"shardsWanted"`
	Blocked           bool           `json:"blocked"`
	Paused            bool           `json:"paused"`
	Drained           bool           `json:"drained"`
	Releases          int            `json:"releases"`
	Groups            int            `json:"groups"`
	PendingMoves      int            `json:"pendingMoves"`
	WithoutController int            `json:"withoutController"`
	Shards            []Row          `json:"shards"`
	Attention         []events.Event `json:"attention"`
	OutOfScope        []Count        `json:"outOfScope"`
	say               events.Words
}

// NewStatus describes the fleet as it is.
func NewStatus(d *fleet.Decision) *Status {
	v := view{d, d.Inventory.Say}
	ahead := v.troubleAhead()
	s := &Status{
		Main: v.main(), ShardsWanted: v.Inventory.Count, Blocked: v.Inventory.Blocked || len(ahead) > 0, Paused: v.Inventory.Paused, Drained: v.Inventory.Drained,
		Releases: v.Placement.Objects, Groups: v.Placement.Groups, PendingMoves: len(v.Placement.Moves), WithoutController: v.Survey.WithoutController(),
		Shards: []Row{}, Attention: v.attention(ahead), OutOfScope: v.outOfScope(), say: v.say,
	}
	groups := v.groupsByKey()
	row := func(key, state string, workers int) Row {
		a := v.Survey.On(key)
		return Row{Shard: object.Where(key), State: state, Groups: groups[key], Releases: a.Objects, Workers: workers, Busy: a.Busy, Waiting: a.Waiting}
	}
	for _, sh := range v.States.Shards {
		r := row(sh.Key, string(sh.State), sh.Workers)
		if sh.Holder() != "" && sh.Lease.Spec.RenewTime != nil {
			r.LeaseAgeSeconds = new(max(int(v.Now.Sub(sh.Lease.Spec.RenewTime.Time).Seconds()), 0))
		}
		s.Shards = append(s.Shards, r)
	}
	if v.Inventory.Main != nil {
		s.Shards = append(s.Shards, row("", map[bool]string{true: "Ready", false: "NotReady"}[v.Inventory.MainReady], v.Inventory.Main.Workers))
	}
	return s
}

// groupsByKey counts the groups that have a release under each key now.
func (v view) groupsByKey() map[string]int {
	seen, counts := map[[2]string]bool{}, map[string]int{}
	for _, r := range v.Snapshot.Objects.List() {
		if pair := [2]string{r.Key, v.Placement.Scope.GroupBy.Group(r)}; !seen[pair] {
			seen[pair] = true
			counts[r.Key]++
		}
	}
	return counts
}

func (v view) outOfScope() []Count {
	counts := []Count{}
	for _, why := range slices.Sorted(maps.Keys(v.Placement.Excluded)) {
		counts = append(counts, Count{Reason: string(why), Message: v.say.Sprintf(v.Placement.Scope.Phrase(why)), Releases: v.Placement.Excluded[why]})
	}
	return counts
}

// moveOf finds a release's planned move.
func moveOf(moves []handover.Move, id object.ID) (handover.Move, bool) {
	i := slices.IndexFunc(moves, func(m handover.Move) bool { return m.Object.ID == id })
	if i < 0 {
		return handover.Move{}, false
	}
	return moves[i], true
}

func plural(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
