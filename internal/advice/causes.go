package advice

import (
	"math"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"flux-sharder/internal/usage"
)

const (
	// full is the part of a limit from which on it counts as reached.
	full = 0.8
	// hogging is the part of a controller's workers that makes one group the cause of its queue.
	hogging = 0.75
	// manyObjects in one group can hold the workers of any controller of a usual size.
	manyObjects = 16
	// mostWorkers is the most that are advised for one process, and mostGrowth by what factor at once.
	mostWorkers = 32
	mostGrowth  = 4
)

// isShortOfWorkers reports whether work waited for a worker, or would have.
func isShortOfWorkers(l *usage.Load) bool {
	return l.Mean(l.Queued) >= 1 || l.Mean(l.Busy) >= 0.9*float64(l.Workers)
}

// weighTenant looks for a group that holds the workers, and has the objects to hold more.
func (j *judge) weighTenant(l *usage.Load) bool {
	i := slices.IndexFunc(j.Groups, func(g *usage.Row) bool {
		return l.Mean(g.On[l.Name]) >= hogging*float64(l.Workers) && g.Objects >= min(2*l.Workers, manyObjects)
	})
	if i < 0 || j.tenants() < 2 {
		return false
	}
	g := j.Groups[i]
	held := l.Mean(j.Groups[i].On[l.Name])
	if neighbours := j.Tenants[l.Name] - 1; neighbours > 0 {
		j.adviseShards(j.ShardsNow)
		j.find("TenantHoldsWorkers", "%s held %.1f of %s's %d workers, which it shares with %d more of the groups. "+
			"It has %d {object}s, so it could hold more workers too.",
			g.Name, held, l.Name, l.Workers, neighbours, g.Objects)
	} else {
		j.find("TenantFillsShard", "%s held %.1f of %s's %d workers. It is alone there, and holds up nobody else.",
			g.Name, held, l.Name, l.Workers)
	}
	j.offerPool(g)
	return true
}

// tenants counts the groups on the controllers that are judged.
func (j *judge) tenants() int {
	count := 0
	for _, l := range j.loads {
		count += j.Tenants[l.Name]
	}
	return count
}

// weighSerial looks for workers that wait for each other inside one process. It goes by their
// stacks, as the status of such an object also covers decryption and the connection to another cluster.
func (j *judge) weighSerial(l *usage.Load) bool {
	inside := l.Mean(l.Serial)
	// A burst may take only part of the sample, and more workers would be advised for that part.
	if isShortOfWorkers(l) && l.Full > 0 {
		inside = max(inside, l.SerialWhileFull/l.Full)
	}
	if inside < 2 {
		return false
	}
	j.find("OneAtATime", "%.1f of %s's %d workers held or waited for its lock while it was busy, "+
		"as a process runs one %s at a time. More workers would wait there too.",
		inside, l.Name, l.Workers, j.Serial)
	j.split(l)
	return true
}

func (j *judge) weighCPU(l *usage.Load) bool {
	used := l.Mean(l.CPU)
	limit := l.Limit(corev1.ResourceCPU)
	if limit == 0 || used < full*limit || !isShortOfWorkers(l) {
		return false
	}
	j.find("CPULimit", "%s used %.2f of its limit of %.2f cores while %.1f {object}s waited, so more workers would not help. "+
		"A higher limit would, if its node has the cores.",
		l.Name, used, limit, l.Mean(l.Queued))
	j.split(l)
	return true
}

func (j *judge) weighMemory(l *usage.Load) {
	if limit := l.Limit(corev1.ResourceMemory); limit > 0 && l.Memory >= full*limit {
		const mebibyte = 1 << 20
		j.find("MemoryLimit", "%s had %.0f MiB of its limit of %.0f MiB. A higher limit would help too, if its node has the memory.",
			l.Name, l.Memory/mebibyte, limit/mebibyte)
		j.split(l)
	}
}

// split asks for two processes in place of each one. How many would do cannot be measured on one that is at its limit.
func (j *judge) split(l *usage.Load) {
	j.adviseShards(2 * j.ShardsNow)
	if j.Tenants[l.Name] == 1 {
		j.find("OneGroup", "%s has only one group, which no shard count divides. Make the groups smaller with --{prefix}group-by.",
			l.Name)
	}
}

// weighQueue asks for a worker for all that ran or waited, as far as the CPU limit would carry them.
func (j *judge) weighQueue(l *usage.Load) bool {
	if !isShortOfWorkers(l) {
		return false
	}
	busy := l.Mean(l.Busy)
	queued := l.Mean(l.Queued)
	cores := l.Mean(l.CPU)
	if l.Workers >= mostWorkers {
		j.find("ManyWorkers", "%.1f of %s's %d workers were busy and %.1f {object}s waited, on average. "+
			"One crash would end all of those reconciles.",
			busy, l.Name, l.Workers, queued)
		j.split(l)
		return true
	}
	wanted := min(max(int(math.Ceil(busy+queued)), 2*l.Workers), mostGrowth*l.Workers, mostWorkers)
	if limit := l.Limit(corev1.ResourceCPU); limit > 0 && cores > 0 {
		wanted = max(int(min(float64(wanted), float64(l.Workers)*limit/cores)), l.Workers+1)
	}
	j.Workers = max(j.Workers, wanted)
	if j.Verdict != Shards {
		j.Verdict = Workers
	}
	j.find("WorkersBusy", "%.1f of %s's %d workers were busy and %.1f {object}s waited, on average. The process used %.2f cores.",
		busy, l.Name, l.Workers, queued, cores)
	return true
}
