package simulation

import "fmt"

// tally counts what happened, so that a test can tell that its histories were not trivial.
type tally struct {
	rounds, moves, fencedMoves, conflicts, failedWrites, refusals, rolls, actions int
	byLock, byAnswer, byAbsence, putBack, stops, freed, repooled, applies, pruned int
}

func (t tally) String() string {
	return fmt.Sprintf("%d rounds, %d actions, %d applies, %d pruned, %d moves (%d by lock, %d by answer, %d by absence, %d under a fence), %d put back, %d to another pool, "+
		"%d writes lost to a newer version, %d to a fault, %d refused, %d rolls, %d stops, %d Leases freed",
		t.rounds, t.actions, t.applies, t.pruned, t.moves, t.byLock, t.byAnswer, t.byAbsence, t.fencedMoves, t.putBack, t.repooled, t.conflicts, t.failedWrites, t.refusals, t.rolls, t.stops, t.freed)
}

func (t *tally) add(other tally) {
	t.failedWrites, t.refusals = t.failedWrites+other.failedWrites, t.refusals+other.refusals
	t.rounds, t.actions, t.rolls = t.rounds+other.rounds, t.actions+other.actions, t.rolls+other.rolls
	t.moves, t.fencedMoves, t.conflicts = t.moves+other.moves, t.fencedMoves+other.fencedMoves, t.conflicts+other.conflicts
	t.byLock, t.byAnswer, t.byAbsence = t.byLock+other.byLock, t.byAnswer+other.byAnswer, t.byAbsence+other.byAbsence
	t.repooled, t.applies, t.pruned = t.repooled+other.repooled, t.applies+other.applies, t.pruned+other.pruned
	t.putBack, t.stops, t.freed = t.putBack+other.putBack, t.stops+other.stops, t.freed+other.freed
}
