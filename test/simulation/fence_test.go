package simulation

import (
	"cmp"
	"time"

	"flux-sharder/internal/fleet"
	"flux-sharder/internal/handover"
	"flux-sharder/internal/liveness"
)

// These mirror internal/controller.
const (
	fenceLasts   = time.Minute
	fenceTrusted = fenceLasts - handover.WriteTimeout - 5*time.Second
	fenceRenewal = 10 * time.Second
)

type fence struct {
	version, over string
	written       time.Time
}

func (o *operator) raiseFences(d *fleet.Decision) {
	held := map[string]fence{}
	for _, sh := range d.Shards {
		if !sh.Fence {
			continue
		}
		f, ok := o.fences[sh.Key]
		if !ok || sh.Holder() != liveness.FenceHolder && sh.Holder() != f.over {
			if f = (fence{over: sh.Holder()}); sh.Lease != nil {
				f.version = sh.Lease.ResourceVersion
			}
		}
		if o.clock().Sub(f.written) < fenceRenewal || o.take(o.slot(sh.Key), &f) {
			held[sh.Key] = f
		}
	}
	o.fences = held
}

func (o *operator) take(s *slot, f *fence) bool {
	if o.during(o.outage) {
		o.decider.Refused()
		return false
	}
	if s.lease.version != f.version {
		return false
	}
	o.logf("%s is fenced", s.key)
	s.lease = lease{version: o.nextVersion(), holder: liveness.FenceHolder, renewed: o.clock(), duration: fenceLasts}
	f.version, f.written = s.lease.version, o.clock()
	return true
}

func (o *operator) lowerFences(d *fleet.Decision) {
	before := o.unneeded
	o.unneeded = map[string]time.Time{}
	for _, sh := range d.Shards {
		if sh.Fence || sh.Holder() != liveness.FenceHolder {
			continue
		}
		o.unneeded[sh.Key] = cmp.Or(before[sh.Key], o.now)
		if s := o.slot(sh.Key); o.now.Sub(o.unneeded[sh.Key]) >= handover.WriteTimeout && s.lease.version == sh.Lease.ResourceVersion {
			o.logf("%s is let go", s.key)
			s.lease = lease{version: o.nextVersion(), renewed: s.lease.renewed, duration: time.Second}
		}
	}
}

// unseen reports whether a shard has written its Lease since the version in the cache.
func (o *operator) unseen(sh *fleet.Shard) bool {
	live := o.slot(sh.Key).lease
	return live.version != "" && live.holder != liveness.FenceHolder && (sh.Lease == nil || sh.Lease.ResourceVersion != live.version)
}
