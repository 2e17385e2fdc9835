// Package report turns a decision into what status, plan and explain show. The
// JSON names of its types are an interface: they are added to and never changed.
package report

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"flux-sharder/internal/clone"
	"flux-sharder/internal/events"
	"flux-sharder/internal/fleet"
	"flux-sharder/internal/fleet/shards"
	"flux-sharder/internal/handover"
	"flux-sharder/internal/object"
	"flux-sharder/internal/snapshot"
)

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
	return &Main{
		Namespace: d.Namespace,
		Name:      d.Name,
		Image:     v.Inventory.Main.Image,
		Selector:  v.Inventory.Main.SelectorText,
		Ready:     v.Inventory.MainReady,
	}
}

// Row is one controller in a Status.
type Row struct {
	// Shard is its key, or "main".
	Shard string `json:"shard"`
	Pool  string `json:"pool,omitempty"`
	State string `json:"state"`
	// LeaseAgeSeconds is the time since its Lease was renewed, if it holds one.
	LeaseAgeSeconds *int `json:"leaseAgeSeconds,omitempty"`
	Groups          int  `json:"groups"`
	Releases        int  `json:"releases"`
	Workers         int  `json:"workers"`
	Busy            int  `json:"busy"`
	Waiting         int  `json:"waiting"`
	// FencedSince is when the operator took its Lease, and ProbationEnds when it gets work again if it stays alive.
	FencedSince   *time.Time `json:"fencedSince,omitempty"`
	ProbationEnds *time.Time `json:"probationEnds,omitempty"`
	// Restarts and LastExit are of the controller's container.
	Restarts int32  `json:"restarts,omitempty"`
	LastExit string `json:"lastExit,omitempty"`
}

// Operator is the one that looks after the shards. What is not known of it is "".
type Operator struct {
	Version string `json:"version"`
	Leader  string `json:"leader"`
}

// Rollout is how far the shards have got to the wanted template.
type Rollout struct {
	Revision string `json:"revision"`
	Done     int    `json:"done"`
	Total    int    `json:"total"`
	// OnTrial has it and is proving itself. Waiting is next, and not idle.
	OnTrial string `json:"onTrial,omitempty"`
	Waiting string `json:"waiting,omitempty"`
	Halted  bool   `json:"halted"`
}

// Count is how many releases are out of scope for one reason.
type Count struct {
	Reason   string `json:"reason"`
	Message  string `json:"message"`
	Releases int    `json:"releases"`
}

// Status is how the fleet is doing.
type Status struct {
	Main     *Main     `json:"source,omitempty"`
	Operator *Operator `json:"operator,omitempty"`
	Rollout  *Rollout  `json:"rollout,omitempty"`
	// Pools is empty if there is only the default one, which Rollout and Uneven are about.
	Pools []Pool `json:"pools,omitempty"`
	// Uneven says why a load that is uneven stays so.
	Uneven            string         `json:"uneven,omitempty"`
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

// newStatus describes the fleet of one kind as it is.
func newStatus(d *fleet.Decision, live *Live) *Status {
	v := newView(d, live)
	ahead := v.troubleAhead()
	s := &Status{
		Main:              v.main(),
		ShardsWanted:      v.Inventory.Count(),
		Blocked:           v.Inventory.Blocked() || len(ahead) > 0,
		Paused:            v.Inventory.Paused,
		Drained:           v.Inventory.Drained,
		Releases:          v.Placement.Objects,
		Groups:            v.Placement.Groups,
		PendingMoves:      len(v.Placement.Moves),
		WithoutController: v.Survey.WithoutController(),
		Shards:            v.rows(),
		Attention:         v.attention(ahead),
		OutOfScope:        v.outOfScope(),
		say:               v.say,
		Operator:          v.operator(),
		Rollout:           v.rollout(d.Inventory.Pools[0]),
		Uneven:            v.published.Pools[object.DefaultPool.Name()].Held,
		Pools:             v.pools(),
	}
	if !v.knowsPlacement() {
		s.PendingMoves = 0
		s.Pools = nil
		s.OutOfScope = []Count{}
	}
	return s
}

// rows returns a row for each shard, and then one for the main controller.
func (v view) rows() []Row {
	rows := []Row{}
	groups := v.groupsByKey()
	for _, sh := range v.Inventory.Shards {
		rows = append(rows, v.withHistory(v.row(sh.Key, v.state(sh), sh.Concurrent, groups[sh.Key]), sh))
	}
	if main := v.Inventory.Main; main != nil {
		state := "NotReady"
		if v.Inventory.MainReady {
			state = "Ready"
		} else if v.Inventory.MainLease != nil && main.Deployment.Status.ReadyReplicas > 0 {
			state = "NotLeading"
		}
		rows = append(rows, v.row("", state, main.Workers, groups[""]))
	}
	return rows
}

func (v view) row(key, state string, workers, groups int) Row {
	activity := v.Survey.On(key)
	// More objects can show an action than there are workers. The rest wait, under the marker of a process that has ended.
	busy := min(activity.Busy, workers)
	if !v.Inventory.AtWork(key) {
		busy = 0
	}
	return Row{
		Shard:    object.Where(key),
		State:    state,
		Groups:   groups,
		Releases: activity.Objects,
		Workers:  workers,
		Busy:     busy,
		Waiting:  activity.Waiting + activity.Busy - busy,
	}
}

// Failing returns the gravest thing that is wrong, or nil.
func (s *Status) Failing() error {
	switch {
	case s.WithoutController > 0 && len(s.Shards) > 0:
		return withoutController(s.say, s.WithoutController)
	case s.Blocked:
		return ErrBlocked
	case len(s.Shards) > 0 && len(s.Attention) > 0 && s.Attention[0].Severity == events.Error:
		return errors.New(Line(s.Attention[0].Message))
	default:
		return nil
	}
}

func withoutController(say events.Words, n int) error {
	return fmt.Errorf("%ss without a live controller: %d", say.Object, n)
}

// ErrBlocked is what a command ends with when the problems that it has shown stop the operator.
var ErrBlocked = errors.New("the install cannot be sharded as it is")

func (v view) withHistory(r Row, sh *shards.Shard) Row {
	r.Pool = object.PoolOf(sh.Key).Name()
	switch holder := sh.Holder(); {
	case holder == "" || sh.Lease.Spec.RenewTime == nil:
	case holder == snapshot.FenceHolder:
		r.FencedSince = new(cmp.Or(sh.Lease.Spec.AcquireTime, sh.Lease.Spec.RenewTime).UTC().Truncate(time.Second))
	default:
		r.LeaseAgeSeconds = new(max(int(v.Now.Sub(snapshot.RenewedAt(sh.Lease)).Seconds()), 0))
	}
	if ends, ok := v.published.Probations[sh.Key]; ok {
		r.ProbationEnds = &ends
	}
	if ended := sh.Leader.LastExit(); ended != nil {
		r.LastExit = snapshot.Exit(ended)
	}
	r.Restarts = sh.Leader.Container().RestartCount
	return r
}

func (v view) operator() *Operator {
	elects, leads := v.Snapshot.Leader(v.Now)
	if !leads && elects || !v.Snapshot.Record.HasOperator() {
		return nil
	}
	pod, _, _ := strings.Cut(snapshot.Holder(v.Snapshot.Lease(snapshot.LeaderLease)), "_")
	return &Operator{Version: v.published.Version, Leader: pod}
}

// rollout goes by the revision that the operator has published, as another version of this program may compute another.
func (v view) rollout(p *shards.Pool) *Rollout {
	published := v.published.Pools[p.Name.Name()]
	r := &Rollout{Revision: published.Revision, Waiting: published.Waiting, Halted: p.Rollout.Halted != ""}
	for _, sh := range p.Shards {
		if !sh.Managed() || !sh.Wanted {
			continue
		}
		r.Total++
		switch {
		case sh.Drifted || sh.Deployment.Annotations[clone.RevisionAnnotation] != r.Revision:
		case sh.OnTrial():
			r.OnTrial = sh.Key
		default:
			r.Done++
		}
	}
	if r.Revision == "" || r.Done == r.Total {
		return nil
	}
	return r
}

// groupsByKey counts the groups that have a release under each key now.
func (v view) groupsByKey() map[string]int {
	seen := map[[2]string]bool{}
	counts := map[string]int{}
	for _, r := range v.Snapshot.Objects.List() {
		if pair := [2]string{r.Key, v.Placement.Scope.Group(r)}; !seen[pair] {
			seen[pair] = true
			counts[r.Key]++
		}
	}
	return counts
}

func (v view) outOfScope() []Count {
	counts := []Count{}
	for _, why := range slices.Sorted(maps.Keys(v.Placement.Excluded)) {
		counts = append(counts, Count{
			Reason:   string(why),
			Message:  v.say.Sprintf(v.Placement.Scope.Phrase(why)),
			Releases: v.Placement.Excluded[why],
		})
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
