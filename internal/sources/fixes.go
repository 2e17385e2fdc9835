package sources

import (
	"strconv"

	"flux-sharder/internal/events"
	"flux-sharder/internal/fleet/shards"
)

// These are the settings that "Hung sources" in docs/troubleshooting.md advises. In a run against source-controller, ten
// hanging repositories delayed no other with this many workers, and a cache of this size nearly halved the peak memory.
const (
	measuredWorkers = 20
	measuredCache   = "10"
)

// IndexCacheFlags returns the flag that lets the workers share the index of a Helm repository, or none if they do.
// Without it, each worker that builds a chart loads a copy of its own.
func (p Process) IndexCacheFlags() []string {
	if Program.Flag(p.Deployment, flagIndexCache, "0") != "0" {
		return nil
	}
	return []string{"--" + flagIndexCache + "=" + measuredCache}
}

// MoreWorkers returns the number of workers to give the process, and the flags for that.
func (p Process) MoreWorkers() (workers int, flags []string) {
	workers = max(measuredWorkers, 2*p.Workers)
	return workers, append([]string{"--concurrent=" + strconv.Itoa(workers)}, p.IndexCacheFlags()...)
}

// MemoryFix says what to do about a process that is killed for want of memory.
func (p Process) MemoryFix() string {
	fix := "raise the memory limit of container " + p.Container + " in " + events.Name(p.Deployment)
	if len(p.IndexCacheFlags()) > 0 {
		fix += ", and turn on its Helm index cache: flux-sharder plan --advise prints that patch"
	}
	return fix
}

// RestartFix says how to free a worker that no timeout will. Only the container restarts, so the artifacts on its volume stay.
func (p Process) RestartFix() string {
	return "only a restart frees the worker: " + events.Interrupt(p.Deployment.Namespace, p.Target.Pod, p.Container)
}

// StartFix says what to do about a process that is down.
func (p Process) StartFix() string {
	if shards.ScaledToZero(p.Deployment) {
		return "kubectl -n " + p.Deployment.Namespace + " scale deployment/" + p.Deployment.Name + " --replicas=1"
	}
	return "see " + events.DescribePods(p.Deployment)
}
