package shards

import (
	"fmt"
	"time"

	"flux-sharder/internal/events"
	"flux-sharder/internal/snapshot"
)

// Diagnosis says why a shard does not work, or gives the command that shows why, and says what to do.
func (sh *Shard) Diagnosis(now time.Time, say events.Words) string {
	d := sh.Deployment
	if d == nil || sh.Controller == nil {
		return "see " + events.DescribePods(d)
	}
	logs := events.Logs(d, sh.Controller.Container)
	exit := sh.Leader.LastExit()
	// An exit explains nothing once the next process has run for as long as a restart counts against a shard.
	if started := sh.Leader.Started(); !started.IsZero() && now.Sub(started) >= sh.Timing.Recent() {
		exit = nil
	}
	switch {
	case snapshot.OutOfMemory(exit):
		return say.Sprintf("it was killed for want of memory: raise --{prefix}shard-memory-limit, or the limit in its pool's resources")
	case exit != nil && sh.Leader.Container().RestartCount > 0:
		return fmt.Sprintf("its last process ended with %s, and %s --previous shows why; "+
			"correct a flag that it names in the main controller or the pool", snapshot.Exit(exit), logs)
	case d.Status.ReadyReplicas > 0 && !sh.Health.Alive:
		return fmt.Sprintf("its pod is Ready and does not renew the Lease %s, and %s shows why; "+
			"give its service account what that says is forbidden, or else delete the pod", sh.LeaseName, logs)
	default:
		return "see " + events.DescribePods(d)
	}
}
