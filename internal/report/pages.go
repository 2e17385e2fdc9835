package report

import (
	"fmt"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/duration"

	"flux-sharder/internal/fleet"
)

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

func (p *page) field(name, value string) {
	if value != "" {
		p.row(name+":", value)
	}
}

func (p *page) place(shard, state, pool, rule string) {
	if state != "" {
		shard += " (" + state + ")"
	}
	p.field("Shard", shard)
	if rule != "" {
		p.field("Pool", pool+", which takes "+rule)
	}
}

func (p *page) history(m *fleet.LastMove, stays string, now time.Time) {
	if m != nil {
		when := ago(m.At, now)
		if m.From == unknown {
			p.field("Last move", fmt.Sprintf("to %s at %s; the reason is unknown, as first placements are not recorded", m.To, when))
		} else {
			p.field("Last move", fmt.Sprintf("from %s to %s at %s, for %s", m.From, m.To, when, m.Reason))
		}
	}
	p.field("Stays, as", stays)
}

func ago(at, now time.Time) string {
	return fmt.Sprintf("%s (%s ago)", at.UTC().Format(time.RFC3339), duration.HumanDuration(max(now.Sub(at), 0)))
}
