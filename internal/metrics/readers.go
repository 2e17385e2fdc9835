package metrics

import (
	"flux-sharder/internal/events"
	"flux-sharder/internal/object"
	"flux-sharder/internal/usage"
)

// The functions in this file read the gauges that take more than one expression.

func countWaiting(d decision, sh shard) int {
	waiting := d.Survey.On(sh.Key).Waiting
	if answer := d.View.Answers[sh.Key]; answer.Fresh {
		return max(waiting, answer.Workers.Queued)
	}
	return waiting
}

func readUnreachable(d decision, emit Emit) {
	for key := range d.Answers.Answers {
		emit(one(d.Answers.Unreachable[key] != ""), object.Where(key))
	}
}

func readShardPools(d decision, emit Emit) {
	for _, sh := range d.Inventory.Shards {
		if sh.Ours() {
			emit(1, sh.Key, object.PoolOf(sh.Key).Name())
		}
	}
}

func readQuarantined(d decision, emit Emit) {
	for id, suspect := range d.Suspects {
		if suspect.StaysOn != "" {
			emit(1, suspect.StaysOn, id.String())
		}
	}
}

func readStartTimes(d decision, emit Emit) {
	for _, sh := range d.Inventory.Shards {
		started := sh.Leader.Started()
		// A process that ends soon after its start would be seen by few scrapes.
		if exit := sh.Leader.LastExit(); started.IsZero() && exit != nil {
			started = exit.StartedAt.Time
		}
		if !started.IsZero() && sh.Ours() {
			emit(int(started.Unix()), sh.Key)
		}
	}
}

func readHeldWorkers(d decision, emit Emit) {
	for key := range d.Answers.Answers {
		activity := d.Survey.On(key)
		if c := d.Inventory.ControllerOf(key); c != nil && activity.Stuck >= c.Workers && activity.Hog() != "" {
			emit(1, object.Where(key), activity.Hog())
		}
	}
}

func readIgnored(d decision, emit Emit) {
	for key := range d.Answers.Answers {
		emit(len(d.Survey.On(key).Ignored), object.Where(key))
	}
}

// readUncontrolled makes no label of a key that a tenant may have chosen.
func readUncontrolled(d decision, emit Emit) {
	counts := map[string]int{}
	for key, count := range d.Survey.Uncontrolled {
		if key == object.MainKey || d.Inventory.Shard(key) != nil {
			counts[object.Where(key)] += count
		} else {
			counts[usage.Others] += count
		}
	}
	for name, count := range counts {
		emit(count, name)
	}
}

func readPinsInOtherPools(d decision, emit Emit) {
	for _, e := range d.Events {
		if e.Reason == events.ReasonPinInOtherPool {
			emit(1, e.Object.Key, e.Object.Namespace)
		}
	}
}
