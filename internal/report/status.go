// Package report turns a decision into what status, plan and explain show. The
// JSON names of its types are an interface: they are added to and never changed.
package report

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"flux-sharder/internal/fleet"
	"flux-sharder/internal/placement"
	"flux-sharder/internal/release"
	"flux-sharder/internal/shard"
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
	Releases int    `json:"releases"`
}

// Status is how the fleet is doing.
type Status struct {
	Source            *Source        `json:"source,omitempty"`
	ShardsWanted      int            `json:"shardsWanted"`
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
	s := &Status{
		Source: v.source(), ShardsWanted: v.Count, Paused: v.Paused, Drained: v.Drained,
		Releases: v.Plan.Releases, Groups: v.Plan.Groups, PendingMoves: len(v.Moves), WithoutController: v.Survey.WithoutController(),
		Shards: []Row{}, Attention: v.attention(), OutOfScope: v.outOfScope(),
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
		counts = append(counts, Count{Reason: string(why), Releases: v.Plan.Excluded[why]})
	}
	return counts
}

func notice(severity fleet.Severity, reason, message, fix string) fleet.Notice {
	return fleet.Notice{Severity: severity, Problem: shard.Problem{Reason: reason, Message: message, Fix: fix}}
}

// problems are the decision's notices that ask something of a person, the gravest first.
func (v View) problems(more ...fleet.Notice) []fleet.Notice {
	all := append([]fleet.Notice{}, more...)
	for _, n := range v.Notices {
		if n.Severity != fleet.Info {
			all = append(all, n)
		}
	}
	rank := map[fleet.Severity]int{fleet.Error: 0, fleet.Warning: 1, fleet.Info: 2}
	slices.SortStableFunc(all, func(a, b fleet.Notice) int { return cmp.Compare(rank[a.Severity], rank[b.Severity]) })
	return all
}

func (v View) attention() []fleet.Notice {
	if v.Source == nil && len(v.Shards) == 0 {
		// Most likely the namespace is wrong, and all else would only follow from that.
		return v.problems()
	}
	var more []fleet.Notice
	for _, key := range slices.Sorted(maps.Keys(v.Survey.Uncontrolled)) {
		what, fix := v.noController(key)
		more = append(more, notice(fleet.Error, "NoController",
			fmt.Sprintf("no live controller for %s: %s", plural(v.Survey.Uncontrolled[key], "release"), what), fix))
	}
	for _, sh := range v.Shards {
		if a := v.Survey.On(sh.Key); sh.Health.Alive && sh.Workers > 0 && a.Busy >= sh.Workers {
			more = append(more, notice(fleet.Warning, "WorkersHeld",
				fmt.Sprintf("all workers of %s are held, most by %s", sh.Key, v.hog(sh.Key)),
				"if this lasts, the other groups move away; to end it, mend or suspend that group's stuck releases"))
		}
	}
	if n, ok := v.operatorTrouble(); ok {
		more = append(more, n)
	}
	// Remarks on the source's manifest are for plan: they would stand here for ever.
	return slices.DeleteFunc(v.problems(more...), func(n fleet.Notice) bool { return n.Remark })
}

// noController says why nothing reconciles a key, and what to do.
func (v View) noController(key string) (what, fix string) {
	describe := func(name string) string {
		return fmt.Sprintf("kubectl -n %s describe deployment/%s", v.Settings.Namespace, name)
	}
	switch sh := v.Shard(key); {
	case key == "" && v.Source == nil:
		return "there is no main controller", "install Flux, or pass --flux-namespace"
	case key == "":
		return "the main controller is not Ready", "see " + describe(v.Source.Deployment.Name)
	case sh != nil && sh.Deployment != nil:
		return key + " shows no sign of life", "a running operator moves them once the shard counts as dead; see " + describe(sh.Deployment.Name)
	case v.Scope.Owns(key) || v.Scope.Adopts(key):
		return fmt.Sprintf("nothing watches the key %q", key), "a running operator places them once a shard is live, unless they are pinned"
	default:
		return fmt.Sprintf("nothing watches the key %q", key), "remove their label " + shard.KeyLabel + ", or name that key in --adopt-keys"
	}
}

// hog names the group that holds most of a shard's workers.
func (v View) hog(key string) string {
	busy := map[string]int{}
	for _, r := range v.Snapshot.Releases.List() {
		if r.Key == key && v.View.Classify(r, v.Now).Busy() {
			busy[v.Scope.GroupBy.Group(r)]++
		}
	}
	if len(busy) == 0 {
		return "nobody"
	}
	return slices.MaxFunc(slices.Sorted(maps.Keys(busy)), func(a, b string) int { return cmp.Compare(busy[a], busy[b]) })
}

// operatorTrouble can tell that no operator runs only by its absent settings or its Lease.
func (v View) operatorTrouble() (fleet.Notice, bool) {
	if v.Snapshot.Record.Entries[fleet.SettingsEntry] == "" {
		return notice(fleet.Info, "NoOperator", "no operator is sharding namespace "+v.Settings.Namespace,
			"see what one would do with flux-sharder plan --shards=N"), true
	}
	known, alive := v.Snapshot.Leader(v.Now)
	return notice(fleet.Warning, "OperatorDown", "no replica of the operator holds its Lease: the shards run on, but nothing is placed or moved",
		"see the operator's pods and their logs"), known && !alive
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
