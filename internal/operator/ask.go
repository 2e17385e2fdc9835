package operator

import (
	"context"
	"maps"
	"slices"
	"time"

	"flux-sharder/internal/fleet"
	"flux-sharder/internal/snapshot"
)

// How long after the end of one reading of a controller the next begins.
const (
	askSoon   = tick / 2
	askAgain  = 5 * time.Second // after a failure
	askSeldom = 30 * time.Second
)

// ask reads the controllers' metrics beside the loop, one reading at a time for each. A later step gets the results.
func (l *Loop) ask(d *fleet.Decision) {
	l.mu.Lock()
	defer l.mu.Unlock()
	maps.DeleteFunc(l.seen.Readings, func(key string, r snapshot.Reading) bool { return r.Target != d.Answers.Targets[key] })
	for _, key := range slices.Sorted(maps.Keys(d.Answers.Targets)) {
		last, pause := l.seen.Readings[key], askSeldom
		if last.Failure != "" && (d.Idle.Ask[key] || d.Answers.Unasked[key] == "") {
			pause = askAgain
		} else if d.Idle.Ask[key] {
			pause = askSoon
		}
		if l.asking[key] || d.Now.Sub(last.Ended) < pause {
			continue
		}
		l.asking[key] = true
		l.spawn(func(ctx context.Context) {
			r := snapshot.Reading{Target: d.Answers.Targets[key], Asked: l.opts.Clock.Now()}
			workers, err := l.opts.API.Ask(ctx, r.Target)
			if r.Workers, r.Ended = workers, l.opts.Clock.Now(); err != nil {
				r.Failure = err.Error()
			}
			l.locked(func() { l.seen.Readings[key], l.asking[key] = r, false })
		})
	}
}
