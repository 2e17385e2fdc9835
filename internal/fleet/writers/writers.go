// Package writers knows which pods of each shard have led, and could still write to the API server.
//
// A Lease keeps a process from starting. It does not stop one that was frozen and thaws in the middle
// of an action. Only its token does, which is bound to its pod and is refused once that is gone.
package writers

import (
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"flux-sharder/internal/fleet/inventory"
	"flux-sharder/internal/fleet/shards"
	"flux-sharder/internal/snapshot"
	"flux-sharder/internal/timing"
)

// record is what is remembered of one shard.
type record struct {
	// pods holds the names of the pods that have led, and since when each has been gone, or zero.
	pods map[string]time.Time
	// lease is the version of the Lease at the last look.
	lease string
	heard time.Time
}

// Memory is the pods that have led. Its zero value has seen nothing.
type Memory struct{ records map[string]*record }

// Check fills in each shard's Writers. It returns the keys that have such a pod, also
// where the shard is gone by now, and when each of those last showed a sign of life.
func (m *Memory) Check(now time.Time, inv *inventory.Inventory, snap *snapshot.Snapshot) map[string]time.Time {
	if m.records == nil {
		m.records = map[string]*record{}
	}
	for _, sh := range inv.Shards {
		if m.records[sh.Key] == nil {
			m.records[sh.Key] = meet(sh)
		}
		m.records[sh.Key].noteLeader(sh)
	}
	heard := map[string]time.Time{}
	for key, rec := range m.records {
		sh := inv.Shard(key)
		rec.forgetEnded(now, sh, snap)
		if len(rec.pods) > 0 {
			heard[key] = rec.heard
		}
		if sh != nil {
			sh.Writers = rec.writers(sh)
		} else if len(rec.pods) == 0 {
			delete(m.records, key)
		}
	}
	return heard
}

// unknownPod stands for a pod that an earlier process of the operator may have deleted, and whose token may still work.
const unknownPod = ""

// meet starts the record of a shard. If its Lease does not name the pod that led last,
// any pod may be that one, unless it is younger than the fence.
func meet(sh *shards.Shard) *record {
	rec := &record{pods: map[string]time.Time{}}
	switch {
	case sh.Fenced():
		// An earlier process has raised the fence, and may have deleted a pod only just now.
		rec.pods[unknownPod] = time.Time{}
		fenced := sh.Lease.Spec.AcquireTime
		for _, pod := range sh.RunningPods {
			if fenced == nil || !pod.CreationTimestamp.After(fenced.Time) {
				rec.pods[pod.Name] = time.Time{}
			}
		}
	case !sh.Led():
		rec.addAll(sh)
	}
	return rec
}

// leaderPod returns the name of the pod that holds the Lease. A holder's name is its host's, an underscore and a UUID.
func leaderPod(sh *shards.Shard) string {
	if sh.Leader.Holder != "" {
		return sh.Leader.Pod.Name
	}
	host, _, _ := strings.Cut(sh.Holder(), "_")
	return host
}

func (rec *record) addAll(sh *shards.Shard) {
	for _, pod := range sh.RunningPods {
		rec.pods[pod.Name] = time.Time{}
	}
}

// noteLeader adds the pod that has just taken or renewed the Lease, and drops one whose process is proven dead.
func (rec *record) noteLeader(sh *shards.Shard) {
	rec.heard = sh.Health.Heard
	switch {
	case sh.Leaseless:
		rec.addAll(sh)
	case !sh.Led():
	case sh.Health.Vacant:
		delete(rec.pods, leaderPod(sh))
	case rec.lease != sh.Lease.ResourceVersion:
		rec.lease = sh.Lease.ResourceVersion
		rec.pods[leaderPod(sh)] = time.Time{}
	}
}

// forgetEnded drops the pods whose status shows no process, and those whose token has run out. sh may be nil.
func (rec *record) forgetEnded(now time.Time, sh *shards.Shard, snap *snapshot.Snapshot) {
	for _, name := range slices.Collect(maps.Keys(rec.pods)) {
		named := func(pod *corev1.Pod) bool { return pod.Name == name }
		gone := rec.pods[name]
		switch {
		case sh != nil && slices.ContainsFunc(sh.RunningPods, named):
			rec.pods[name] = time.Time{}
		case stopped(snap, name):
			delete(rec.pods, name)
		case gone.IsZero() && snap.Uncached:
			// Our cache may lack a pod that is there, so only the API server can start the wait.
			rec.pods[name] = now
		case !gone.IsZero() && now.Sub(gone) > timing.TokenCache:
			delete(rec.pods, name)
		}
	}
}

// stopped reports whether a pod that does not claim to run is still there to show so.
// The control plane also marks the pods of a lost node as failed, which proves nothing.
func stopped(snap *snapshot.Snapshot, name string) bool {
	for i := range snap.Pods {
		if pod := &snap.Pods[i]; pod.Name == name {
			return pod.Status.Phase != corev1.PodFailed
		}
	}
	return false
}

func (rec *record) writers(sh *shards.Shard) shards.Writers {
	var w shards.Writers
	for _, pod := range sh.RunningPods {
		if _, hasLed := rec.pods[pod.Name]; !hasLed {
			continue
		}
		w.Running = append(w.Running, pod)
		if deposed(pod, sh) {
			w.Deposed = append(w.Deposed, pod)
		}
	}
	return w
}

// deposed reports whether a pod that has led has lost the Lease to our fence, or to its replacement after an eviction.
func deposed(pod *corev1.Pod, sh *shards.Shard) bool {
	switch {
	case sh.Leaseless:
		return false
	case sh.Fenced():
		return true
	default:
		// A pod that gave the Lease up by itself is gone by the time that its replacement has renewed it.
		return pod.DeletionTimestamp != nil && sh.Led() && pod.Name != leaderPod(sh) && sh.Health.Held > 0
	}
}
