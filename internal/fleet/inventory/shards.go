package inventory

import (
	"cmp"
	"math"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"flux-sharder/internal/clone"
	"flux-sharder/internal/fleet/shards"
	"flux-sharder/internal/object"
	"flux-sharder/internal/snapshot"
)

// Leased returns the shards, and the main controller as one if it has a Lease.
func (inv *Inventory) Leased() []*shards.Shard {
	if inv.MainLease == nil {
		return inv.Shards
	}
	return append(slices.Clip(inv.Shards), inv.MainLease)
}

// LeaseName returns the Lease that a shard of ours has under the wanted template.
func (inv *Inventory) LeaseName(key string) string {
	if inv.Main == nil {
		return inv.Settings.Program.LeaseName(object.Selector(key))
	}
	return inv.Settings.Program.LeaseName(inv.Main.ShardSelector(key))
}

// record returns the shard of a pool with a key, and adds it if need be.
func (inv *Inventory) record(pool *shards.Pool, key string) *shards.Shard {
	if sh := shards.Find(pool.Shards, key); sh != nil {
		return sh
	}
	sh := &shards.Shard{Key: key, Pool: pool, Wanted: rank(pool, key) < pool.Count}
	sh.Ownership = shards.Owned
	sh.Timing = inv.Timing()
	pool.Shards = append(pool.Shards, sh)
	return sh
}

// rank is the number of a shard. A key of another form comes last.
func rank(pool *shards.Pool, key string) int {
	if index, numbered := pool.Name.Index(key); numbered {
		return index
	}
	return math.MaxInt
}

// findShards lists every key of a pool that is wanted or still has something running.
func (inv *Inventory) findShards(now time.Time, pool *shards.Pool, snap *snapshot.Snapshot) {
	for i := range pool.Count {
		inv.record(pool, pool.Name.Key(i))
	}
	inv.attachDeployments(pool)
	for _, p := range inv.workloads.pods {
		for _, key := range p.keys {
			if pool.Name.Has(key) {
				countPod(now, inv.record(pool, key), p)
			}
		}
	}
	slices.SortFunc(pool.Shards, func(a, b *shards.Shard) int {
		return cmp.Or(cmp.Compare(rank(pool, a.Key), rank(pool, b.Key)), cmp.Compare(a.Key, b.Key))
	})
	for _, sh := range pool.Shards {
		if sh.LeaseName == "" {
			sh.LeaseName = inv.LeaseName(sh.Key)
		}
		sh.Lease = snap.Lease(sh.LeaseName)
		sh.Leader = inv.leader(sh.Holder(), func(p process) bool { return slices.Contains(p.keys, sh.Key) })
		sh.RollRefusal = snap.Refusal(shards.RollTask(sh.Key))
		if sh.Managed() {
			sh.Trouble = snap.Trouble(sh.Deployment)
		}
	}
}

func (inv *Inventory) attachDeployments(pool *shards.Pool) {
	// A squatter has a shard's name and another key, so that we cannot create that shard.
	squatters := map[string]workload{}
	for _, w := range inv.workloads.deployments {
		if inv.Main != nil && w.UID == inv.Main.Deployment.UID {
			continue
		}
		ownership, keys := inv.ownershipOf(pool, w)
		for _, key := range keys {
			attach(inv.record(pool, key), w, ownership)
		}
		if key, named := inv.Settings.Program.KeyOfName(pool.Name, w.Name); named && !slices.Contains(keys, key) {
			squatters[key] = w
		}
	}
	for key, w := range squatters {
		if sh := inv.record(pool, key); sh.Deployment == nil {
			attach(sh, w, shards.NotOurs)
		}
	}
	stranger, found := inv.stranger()
	for _, sh := range pool.Shards {
		if found && sh.Deployment == nil {
			attach(sh, stranger, shards.NotOurs)
		}
	}
}

// attach takes a Deployment as the shard's. While two select the same key, nothing
// is done with either, and the one that is not ours is named.
func attach(sh *shards.Shard, w workload, ownership shards.Ownership) {
	if sh.Deployment != nil {
		if !sh.Ours() || ownership == shards.Owned {
			sh.Ownership = shards.NotOurs
			sh.Current = false
			return
		}
		ownership = shards.NotOurs
	}
	sh.Deployment = w.Deployment
	sh.Controller = w.controller
	sh.Ownership = ownership
	sh.Drifted = w.Annotations[shards.StoredAnnotation] != w.templateHash
	template := sh.Pool.Template
	hasRevision := template != nil && w.Annotations[clone.RevisionAnnotation] == template.Revision
	sh.Current = hasRevision && ownership == shards.Owned && !sh.Drifted
	if w.watches(sh.Key) && !w.unknown() {
		sh.Timing = w.controller.Timing
		sh.Concurrent = w.controller.Workers
		sh.LeaseName = w.controller.LeaseName
		sh.Leaseless = !w.controller.LeaderElection || ownership == shards.Retiring
	}
}

func countPod(now time.Time, sh *shards.Shard, p process) {
	sh.Pods++
	if p.overdue(now) {
		sh.OverduePods++
	}
	if p.mayRun() {
		sh.RunningPods = append(sh.RunningPods, p.Pod)
	}
	if p.DeletionTimestamp != nil {
		sh.StoppingPods++
	}
	if p.Status.StartTime != nil {
		sh.Started = max(sh.Started, p.Status.StartTime.Unix())
	}
	if sh.Deployment == nil && p.madeWithoutDeployment() {
		sh.Ownership = shards.NotOurs
	}
	sh.LeaseName = cmp.Or(sh.LeaseName, p.controller.LeaseName)
	sh.Leaseless = sh.Leaseless || !p.controller.LeaderElection || p.controller.LeaseName != sh.LeaseName
}

// madeWithoutDeployment reports whether a pod is someone else's, such as a StatefulSet's, with no Deployment to show that.
func (p process) madeWithoutDeployment() bool {
	if owner := metav1.GetControllerOf(p); owner != nil && owner.Kind == "ReplicaSet" {
		return false
	}
	return p.Labels[clone.ManagedByLabel] != object.Manager && p.DeletionTimestamp == nil
}
