package report

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/duration"
)

// shardTable writes its heading before its first row. It gives times and no ages if now is zero.
type shardTable struct {
	*page
	wide, begun bool
	now         time.Time
}

func (t *shardTable) add(name string, r Row) {
	cells := []any{name, r.State, r.Releases, busyCell(r.Busy, r.Workers), r.Waiting}
	wideCells := []any{r.Groups, r.lease(t.now)}
	t.write(r.State, cells, wideCells, r.notes(t.now, t.wide))
}

func (t *shardTable) addSource(r SourceRow) {
	cells := []any{r.Name, r.State, "-", "-", "-"}
	if r.Kind != "" {
		cells = []any{r.Name, r.State, "-", busyCell(r.Busy, r.Workers), r.Waiting}
	}
	t.write(r.State, cells, []any{"-", "-"}, Row{Restarts: r.Restarts, LastExit: r.LastExit}.notes(t.now, t.wide))
}

// stateColours has the states that are well, and those that are not. Any other is yellow.
var stateColours = map[string]colour{
	"Live": plain, "Ready": plain, "Foreign": plain,
	"Dead": red, "Flapping": red, "CannotFetch": red, "Quarantine": red, "NotReady": red, "NotLeading": red,
}

func (t *shardTable) write(state string, cells, wideCells []any, notes string) {
	if !t.wide {
		wideCells = nil
	}
	if !t.begun {
		t.begun = true
		heading := []any{"SHARD", "STATE", "OBJECTS", "BUSY", "WAITING", "GROUPS", "LEASE"}
		t.row("")
		t.row(append(heading[:len(cells)+len(wideCells)], "")...)
	}
	t.row(slices.Concat(cells, wideCells, []any{notes})...)
	if tint, known := stateColours[state]; known {
		t.tint(tint)
	} else {
		t.tint(yellow)
	}
}

func busyCell(busy, workers int) string {
	return fmt.Sprintf("%s %d/%d", Bar(busy, workers, 10), busy, workers)
}

func (r Row) lease(now time.Time) string {
	switch {
	case r.FencedSince != nil:
		return "fenced"
	case r.LeaseAgeSeconds == nil || now.IsZero():
		return "-"
	default:
		return duration.HumanDuration(time.Duration(*r.LeaseAgeSeconds) * time.Second)
	}
}

func (r Row) notes(now time.Time, wide bool) string {
	var notes []string
	if r.FencedSince != nil && wide {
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
	if r.LastExit != "" && wide {
		notes = append(notes, "last ended with "+r.LastExit)
	}
	return strings.Join(notes, ", ")
}
