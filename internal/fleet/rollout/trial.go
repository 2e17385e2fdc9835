package rollout

import (
	"slices"
	"time"

	"flux-sharder/internal/fleet/shards"
)

// This file says what a shard shows of its template.

func newRun(in Input, pool *shards.Pool, memory *Memory) *run {
	r := &run{Input: in, pool: pool, memory: memory}
	for _, sh := range pool.Shards {
		if !sh.Managed() {
			continue
		}
		needed := sh.Wanted || in.Loads[sh.Key].Objects > 0
		stays := needed && !sh.SwitchedOff() && !shards.ScaledToZero(sh.Deployment)
		// Switching off or giving up a shard that fails its trial does not make the template good.
		if stays || sh.OnTrial() && sh.Current {
			r.members = append(r.members, sh)
		}
	}
	r.underWay = r.any(func(sh *shards.Shard) bool { return !sh.Current || r.onTrial(sh) })
	return r
}

func (r *run) any(test func(*shards.Shard) bool) bool { return slices.ContainsFunc(r.members, test) }

func (r *run) all(test func(*shards.Shard) bool) []*shards.Shard {
	return slices.DeleteFunc(slices.Clone(r.members), func(sh *shards.Shard) bool { return !test(sh) })
}

// alive reports whether a shard holds its Lease and no quarantined object, whose crashes would say nothing about the template.
func alive(sh *shards.Shard) bool { return sh.Health.Alive && !sh.HoldsQuarantined }

func refused(sh *shards.Shard) bool { return sh.RollRefusal.Error != "" }

// keptLease returns for how long the new pod of a shard on trial has kept the Lease.
func keptLease(sh *shards.Shard) time.Duration {
	if !sh.OnTrial() || sh.Replacing() {
		return 0
	}
	return sh.Health.Held
}

// mustShowDownload reports whether a shard that could not fetch artifacts is on trial until it has. That holds during a rollout.
func (r *run) mustShowDownload(sh *shards.Shard) bool {
	return r.underWay && (sh.Downloads.Blamed || sh.Downloads.Retrying)
}

func (r *run) onTrial(sh *shards.Shard) bool {
	return sh.OnTrial() && !sh.HoldsQuarantined || r.mustShowDownload(sh)
}

// fault says why a shard is no good although it may hold its Lease, or is "".
func (r *run) fault(sh *shards.Shard) string {
	if !r.underWay || !sh.Downloads.Blamed {
		return ""
	}
	return r.Inventory.Say.Sprintf("it cannot fetch {artifact}s from %s", sh.Downloads.Fault.Address)
}

// fetching reports whether a shard's downloads fail, or its first has yet to end. Even a young reconcile counts, as a retry
// hides the failure before it. Once the pod has got an artifact, a reconcile that is slow is so for reasons of its own.
// Objects whose downloads fail for reasons of their own halt the rollout too, if they are half of the shard's and first
// fail on its new pod. The rollout goes on when those downloads work, or those objects are gone.
func (r *run) fetching(sh *shards.Shard) bool {
	a := &sh.Activity
	halfFail := a.FailedDownloads > 0 && 2*a.FailedDownloads >= a.Objects
	return a.Preparing > 0 && !sh.Downloads.Worked || halfFail || r.mustShowDownload(sh)
}

// passed reports whether a shard has the wanted template, and its trial behind it.
func (r *run) passed(sh *shards.Shard) bool { return sh.Current && !r.onTrial(sh) }

// proves reports whether a shard shows that the wanted template works.
func (r *run) proves(sh *shards.Shard) bool { return r.passed(sh) && alive(sh) }

// provesDownloads reports whether a shard shows that the wanted template can download.
func (r *run) provesDownloads(sh *shards.Shard) bool { return r.passed(sh) && sh.Downloads.Worked }
