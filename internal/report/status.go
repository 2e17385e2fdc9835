// Package report turns a decision into what status, plan and explain show. The
// JSON names of its types are an interface: they are added to and never changed.
package report

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"flux-sharder/internal/fleet"
	"flux-sharder/internal/placement"
	"flux-sharder/internal/release"
)

// View is one decision and what it was made from.
type View struct {
	*fleet.Decision
	Now      time.Time
	Settings fleet.Settings
	Snapshot *fleet.Snapshot
}

// Source describes the main controller.
type Source struct {
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	Image     string `json:"image"`
	Selector  string `json:"selector"`
	Ready     bool   `json:"ready"`
}

func (v View) source() *Source {
	if v.Source == nil {
		return nil
	}
	d := v.Source.Deployment
	return &Source{Namespace: d.Namespace, Name: d.Name, Image: v.Source.Image, Selector: v.Source.SelectorText, Ready: v.MainReady}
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
	Source            *Source        `json:"source,omitempty"`
	ShardsWanted      int            `json:"shardsWanted"`
	Blocked           bool           `json:"blocked"`
	Paused            bool           `json:"paused"`
	Drained           bool           `json:"drained"`
	Releases          int            `json:"releases"`
	Groups            int            `json:"groups"`
	PendingMoves      int            `json:"pendingMoves"`
	WithoutController int            `json:"withoutController"`
	Shards            []Row          `json:"shards"`
	Attention         []fleet.Notice `json:"attention"`
	OutOfScope        []Count        `json:"outOfScope"`
}

// NewStatus describes the fleet as it is.
func NewStatus(v View) *Status {
	ahead := v.troubleAhead()
	s := &Status{
		Source: v.source(), ShardsWanted: v.Count, Blocked: v.Blocked || len(ahead) > 0, Paused: v.Paused, Drained: v.Drained,
		Releases: v.Plan.Releases, Groups: v.Plan.Groups, PendingMoves: len(v.Moves), WithoutController: v.Survey.WithoutController(),
		Shards: []Row{}, Attention: v.attention(ahead), OutOfScope: v.outOfScope(),
	}
	groups := v.groupsByKey()
	row := func(key, state string, workers int) Row {
		a := v.Survey.On(key)
		return Row{Shard: fleet.Where(key), State: state, Groups: groups[key], Releases: a.Releases, Workers: workers, Busy: a.Busy, Waiting: a.Waiting}
	}
	for _, sh := range v.Shards {
		r := row(sh.Key, string(sh.State), sh.Workers)
		if sh.Holder() != "" && sh.Lease.Spec.RenewTime != nil {
			r.LeaseAgeSeconds = new(max(int(v.Now.Sub(sh.Lease.Spec.RenewTime.Time).Seconds()), 0))
		}
		s.Shards = append(s.Shards, r)
	}
	if v.Source != nil {
		s.Shards = append(s.Shards, row("", map[bool]string{true: "Ready", false: "NotReady"}[v.MainReady], v.Source.Workers))
	}
	return s
}

// groupsByKey counts the groups that have a release under each key now.
func (v View) groupsByKey() map[string]int {
	seen, counts := map[[2]string]bool{}, map[string]int{}
	for _, r := range v.Snapshot.Releases.List() {
		if pair := [2]string{r.Key, v.Scope.GroupBy.Group(r)}; !seen[pair] {
			seen[pair] = true
			counts[r.Key]++
		}
	}
	return counts
}

func (v View) outOfScope() []Count {
	counts := []Count{}
	for _, why := range slices.Sorted(maps.Keys(v.Plan.Excluded)) {
		counts = append(counts, Count{Reason: string(why), Message: why.Phrase(), Releases: v.Plan.Excluded[why]})
	}
	return counts
}

// moveOf finds a release's planned move.
func moveOf(moves []placement.Move, id release.ID) (placement.Move, bool) {
	i := slices.IndexFunc(moves, func(m placement.Move) bool { return m.Release.ID == id })
	if i < 0 {
		return placement.Move{}, false
	}
	return moves[i], true
}

func plural(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
