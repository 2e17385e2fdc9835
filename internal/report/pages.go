package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/duration"

	"flux-sharder/internal/events"
	"flux-sharder/internal/fleet"
)

// Text is the status for people.
func (s *Status) Text() string {
	p := newPage()
	p.main(s.Main)
	if o := s.Operator; o != nil {
		p.linef("Operator: version %s, leader %s", cmp.Or(o.Version, unknown), cmp.Or(o.Leader, "not elected"))
	}
	summary := fmt.Sprintf("In scope: %s in %s, for %s", plural(s.Releases, s.say.Object), plural(s.Groups, "group"), plural(s.ShardsWanted, "shard"))
	if s.PendingMoves > 0 {
		summary += ", " + plural(s.PendingMoves, "move") + " pending"
	}
	if s.Paused {
		summary += " (PAUSED)"
	}
	if s.Drained {
		summary += " (DRAINED)"
	}
	p.row(summary)
	if r := s.Rollout; r != nil {
		p.row(r.text())
	}
	if s.Uneven != "" {
		p.linef("The load is uneven, but %s.", s.Uneven)
	}
	p.pools(s.say, s.Pools)
	p.shards(s.say, s.Shards, s.now)
	p.events("Needs attention:", s.Attention)
	p.outOfScope(s.say, s.OutOfScope)
	return p.String()
}

func (p *page) shards(say events.Words, rows []Row, now time.Time) {
	if len(rows) > 0 {
		p.row("")
		p.row("SHARD", "STATE", "LEASE", "GROUPS", strings.ToUpper(say.Object)+"S", "BUSY", "WAITING")
	}
	for _, r := range rows {
		lease := "-"
		if r.LeaseAgeSeconds != nil {
			lease = duration.HumanDuration(time.Duration(*r.LeaseAgeSeconds) * time.Second)
		} else if r.FencedSince != nil {
			lease = "fenced"
		}
		p.row(r.Shard, r.State, lease, r.Groups, r.Releases, fmt.Sprintf("%s %d/%d", Bar(r.Busy, r.Workers, 10), r.Busy, r.Workers), r.Waiting, r.notes(now))
	}
}

func (r *Rollout) text() string {
	text := fmt.Sprintf("Rollout: %d of %s at revision %s", r.Done, plural(r.Total, "shard"), r.Revision)
	switch {
	case r.Halted:
		return text + "; halted"
	case r.OnTrial != "":
		return text + "; " + r.OnTrial + " is on trial"
	case r.Waiting != "":
		return text + "; waiting for " + r.Waiting + " to be idle"
	default:
		return text
	}
}

// notes gives times and no ages if now is zero.
func (r Row) notes(now time.Time) string {
	var notes []string
	if r.FencedSince != nil {
		notes = append(notes, "fenced since "+r.FencedSince.Format(time.RFC3339))
	}
	if ends := r.ProbationEnds; ends != nil && now.IsZero() {
		notes = append(notes, "on probation until "+ends.Format(time.RFC3339))
	} else if ends != nil {
		notes = append(notes, "on probation for "+duration.HumanDuration(max(ends.Sub(now), 0))+" more")
	}
	if r.Restarts > 0 {
		notes = append(notes, plural(int(r.Restarts), "restart"))
	}
	if r.LastExit != "" {
		notes = append(notes, "last ended with "+r.LastExit)
	}
	return strings.Join(notes, ", ")
}

// Ageless returns the text without what changes as time passes.
func (s *Status) Ageless() string {
	ageless := *s
	ageless.Shards, ageless.now = slices.Clone(s.Shards), time.Time{}
	for i := range ageless.Shards {
		ageless.Shards[i].LeaseAgeSeconds = nil
	}
	return ageless.Text()
}

// Text is the plan for people.
func (plan *Plan) Text() string {
	p := newPage()
	p.main(plan.Main)
	for _, a := range plan.Addresses {
		via := ""
		if a.Created {
			via = " (a Service that flux-sharder creates)"
		}
		p.linef("Shards reach %s at %s%s", a.Purpose, a.Address, via)
	}
	p.pools(plan.say, plan.Pools)
	if plan.Main != nil {
		p.row("")
		p.row("SHARD", "BEFORE", "AFTER", "DEPLOYMENT")
		for _, l := range plan.Loads {
			p.row(l.Shard, l.Before, l.After, l.Action)
		}
	}
	if len(plan.LeavingMain) > 0 {
		p.heading("Namespaces that leave the main controller:")
		p.wrap(plan.LeavingMain)
	}
	if len(plan.Moves) > 0 {
		p.row("")
		p.row(strings.ToUpper(plan.say.Object), "FROM", "TO", "REASON", "WAITS FOR")
	}
	for _, m := range plan.Moves {
		p.row(m.Release, m.From, m.To, m.Reason, m.WaitsFor)
	}
	p.outOfScope(plan.say, plan.OutOfScope)
	p.events("Problems:", plan.Problems)
	summary := fmt.Sprintf("%s, %s. Nothing was changed.", plural(plan.ShardsWanted, "shard"), plural(len(plan.Moves), "move"))
	if plan.Uneven != "" {
		summary += " The load stays uneven: " + plan.Uneven + "."
	}
	if plan.Blocked && len(plan.Pools) > 1 {
		summary += " Each pool that the errors above affect would wait until they are put right."
	} else if plan.Blocked {
		summary += " The operator would wait until the errors above are put right."
	}
	p.heading(summary)
	return strings.TrimLeft(p.String(), "\n")
}

func (p *page) wrap(words []string) {
	line := " "
	for _, word := range words {
		if len(line) > 1 && len(line)+len(word) > 98 {
			p.row(line)
			line = " "
		}
		line += " " + word
	}
	p.row(line)
}

// Text is the explanation for people.
func (e *Explanation) Text() string {
	p := newPage()
	p.field(strings.ToUpper(e.say.Object[:1])+e.say.Object[1:], e.Release)
	p.place(e.Shard, e.ShardState, e.Pool, e.Rule)
	p.field("Group", e.Group)
	p.field("Why", e.Why)
	p.field("State", e.State)
	p.field("Waits for", e.WaitsFor)
	p.field("Fix", e.Fix)
	p.history(e.LastMove, e.Stays, e.now)
	if m := e.Move; m != nil {
		p.field("Moves to", fmt.Sprintf("%s (%s)", m.To, m.Reason))
		p.field("Proof", m.Proof)
		p.field("Move waits for", m.WaitsFor)
	}
	return p.String()
}

func (p *page) field(name, value string) {
	if value != "" {
		p.row(name+":", value)
	}
}

func (p *page) place(shard, state, pool, rule string) {
	if state != "" {
		shard += " (" + state + ")"
	}
	if p.field("Shard", shard); rule != "" {
		p.field("Pool", pool+", which takes "+rule)
	}
}

func (p *page) history(m *fleet.LastMove, stays string, now time.Time) {
	if m != nil {
		when := fmt.Sprintf("%s (%s ago)", m.At.Format(time.RFC3339), duration.HumanDuration(max(now.Sub(m.At), 0)))
		if m.From == unknown {
			p.field("Last move", fmt.Sprintf("to %s at %s; the reason is unknown, as first placements are not recorded", m.To, when))
		} else {
			p.field("Last move", fmt.Sprintf("from %s to %s at %s, for %s", m.From, m.To, when, m.Reason))
		}
	}
	p.field("Stays, as", stays)
}
