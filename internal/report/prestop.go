package report

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"flux-sharder/internal/events"
	"flux-sharder/internal/fleet"
	"flux-sharder/internal/fleet/shards"
)

// podNamePrefixLimit is the length to which the API server cuts a pod's generateName.
const podNamePrefixLimit = 58

// WarnOfAbruptStops adds a warning for shards that get SIGTERM without waiting for their workers.
// It takes the decisions that the statuses were made from, and the containers whose preStop hook has failed.
func (all *Statuses) WarnOfAbruptStops(decisions []*fleet.Decision, failed []corev1.ObjectReference) {
	for i, d := range decisions {
		status := all.All[i]
		status.Attention = events.Distinct(status.Attention, abruptStops(d, failed))
	}
}

func abruptStops(d *fleet.Decision, failed []corev1.ObjectReference) []events.Event {
	var warnings []events.Event
	var keys []string
	for _, pool := range d.Inventory.Pools {
		for _, shard := range pool.Shards {
			switch {
			case !shard.Managed() || shard.Controller == nil:
			case pool.Template.LacksShell():
				warnings = append(warnings, d.Inventory.Say.NoShell(pool.Template.Image()))
			case slices.ContainsFunc(failed, func(container corev1.ObjectReference) bool { return isControllerOf(shard, container) }):
				keys = append(keys, shard.Key)
			}
		}
	}
	if len(keys) > 0 {
		warnings = append(warnings, d.Inventory.Say.PreStopFailed(keys))
	}
	return warnings
}

// isControllerOf goes by names, as the pod of a failed hook is usually gone.
func isControllerOf(shard *shards.Shard, container corev1.ObjectReference) bool {
	prefix := shard.Deployment.Name + "-"
	prefix = prefix[:min(len(prefix), podNamePrefixLimit)]
	return strings.HasPrefix(container.Name, prefix) && container.FieldPath == "spec.containers{"+shard.Controller.Container+"}"
}
