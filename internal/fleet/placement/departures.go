package placement

import (
	"flux-sharder/internal/fleet/shards"
	"flux-sharder/internal/handover"
	"flux-sharder/internal/object"
)

// noteDepartures marks the moves that nothing hurries, and finds out what the moves need of each controller.
func (r *Result) noteDepartures(in Input) {
	r.Departures = map[string]shards.Departures{}
	atWork := map[string]bool{}
	pressure := map[string]shards.Pressure{}
	for _, sh := range in.Inventory.Shards {
		pressure[sh.Key] = sh.Pressure
	}
	for i := range r.Moves {
		move := &r.Moves[i]
		key := move.Object.Key
		if _, known := atWork[key]; !known {
			atWork[key] = in.Inventory.AtWork(key)
		}
		move.Unhurried = atWork[key] && unhurried(move, pressure[key])
		r.noteDeparture(in, move)
	}
}

func (r *Result) noteDeparture(in Input, move *handover.Move) {
	o := move.Object
	from := r.Departures[o.Key]
	from.Due = true
	if in.View.Accepting[move.To] {
		needsProof := o.Activity < object.Starting || o.InTransit || !in.View.Settled(o, in.Now)
		// An object that shows an action waits for the action, and not for an answer.
		running := o.Activity == object.Busy && !o.InTransit
		from.Possible = true
		from.NeedProof = from.NeedProof || needsProof
		from.NeedAnswer = from.NeedAnswer || (needsProof || move.Unhurried) && !running
		if !in.View.Cleared(o, move.To, in.Now) || !in.View.ClearedOfEarlierMoves(o, move.To, in.Now) {
			from.HeldByDestination = true
			to := r.Departures[move.To]
			to.NeedAnswer = true
			r.Departures[move.To] = to
		}
	}
	r.Departures[o.Key] = from
}

// unhurried reports whether an object has been installed, and its controller serves it. pressure is that on its shard.
func unhurried(move *handover.Move, pressure shards.Pressure) bool {
	o := move.Object
	starved := pressure.Blocked || pressure.Saturated && o.HasWork
	return o.HasHistory && !move.Reason.Urgent() && !starved
}
