package report

import (
	"flux-sharder/internal/events"
	"flux-sharder/internal/fleet"
	"flux-sharder/internal/fleet/shards"
	"flux-sharder/internal/object"
)

// view is a decision that is being described.
type view struct {
	*fleet.Decision
	say events.Words
	// published is the operator's report. hasPublished means that there is one, and that its operator may still be running.
	published    fleet.Report
	hasPublished bool
	live         *Live
}

func newView(d *fleet.Decision, live *Live) view {
	v := view{Decision: d, say: d.Inventory.Say, live: live}
	if elects, leads := d.Snapshot.Leader(d.Now); (leads || !elects) && d.Snapshot.Record.HasOperator() {
		v.published, v.hasPublished = fleet.ReadReport(d.Snapshot.Record)
	}
	return v
}

// state returns a shard's state as the operator sees it.
func (v view) state(sh *shards.Shard) string {
	if sh.TakesWork() && sh.Key == v.published.Pools[object.PoolOf(sh.Key).Name()].Emptying {
		return string(shards.ReasonEmptying)
	}
	return string(sh.Reason)
}
