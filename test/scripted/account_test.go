package scripted

import (
	"context"
	"strings"
	"testing"
	"time"

	"flux-sharder/internal/controller"
	"flux-sharder/internal/object"
	"flux-sharder/internal/snapshot"
	"flux-sharder/internal/usage"
)

func TestWorkerTimeIsBookedToGroupsAndAFailedReadingLosesNone(t *testing.T) {
	c := sharded(t, 2)
	var totals map[string]usage.Amount
	round := 0
	books := &controller.Accountant{
		Reconciler: c.loop, Publish: func(all map[string]usage.Amount, _ map[string]float64) { totals = all },
		Measure: func(_ context.Context, target snapshot.Target) (u snapshot.Usage, err error) {
			if strings.HasPrefix(target.Pod, "shard1") {
				u.Totals = []snapshot.Total{{ID: object.ParseID(app1), Count: 1 + round, Seconds: float64(500 + 2*round)}}
			}
			return u, map[int]error{2: errUnreachable}[round]
		},
	}
	for ; round < 4; round++ {
		books.Round(t.Context())
		c.run(5 * time.Second)
	}
	equal(t, "totals", map[string]usage.Amount{"tenant-1": {Seconds: 6}, usage.Others: {}}, totals)
}
