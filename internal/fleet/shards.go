package fleet

import (
	"cmp"
	"math"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	"k8s.io/utils/ptr"

	"flux-sharder/internal/liveness"
	"flux-sharder/internal/placement"
	"flux-sharder/internal/shard"
)

// Annotations on a shard's Deployment.
const (
	// StoredAnnotation is the TemplateHash of our template as the API server stored
	// it, with defaults and whatever admission added. Anything else is drift.
	StoredAnnotation = "flux-sharder/stored"
	// TrialAnnotation marks a shard whose new pod has yet to prove itself. Its
	// value is who held the Lease before the roll.
	TrialAnnotation = "flux-sharder/trial"
	// ParkedAnnotation says that we, and no person, scaled it to zero.
	ParkedAnnotation = "flux-sharder/parked"
	// SurplusAnnotation marks a shard beyond the count, so that a restart does not count it.
	SurplusAnnotation = "flux-sharder/surplus"
)

var defaultTiming = liveness.Timing{Duration: 35 * time.Second, Retry: 5 * time.Second}

// Shard is one key and whatever runs it.
type Shard struct {
	Key string
	// Wanted means that it is one of the first Count.
	Wanted bool
	// Foreign means that Deployment is someone else's, and so are the releases with this key.
	Foreign bool
	// Deployment and Lease may be nil.
	Deployment *appsv1.Deployment
	Lease      *coordinationv1.Lease
	LeaseName  string
	Timing     liveness.Timing
	Workers    int
	// Leaseless means that a pod of it runs without leader election, so that it cannot be fenced.
	Leaseless bool
	Health    liveness.Status
	State     State
	// Fence asks for its Lease to be held. Without it, a fence is given up.
	Fence bool

	tenure       tenure
	index        int
	templateHash string
	// Of its pods, stoppingPods are being deleted, and overduePods have been for too long.
	pods, stoppingPods, overduePods int
	role                            placement.Role
	why                             placement.Reason
	fetch                           liveness.Fetch
	fault                           liveness.Fault
	// quarantine means that a quarantined release stays on it.
	quarantine bool
}

// findShards lists every key that is wanted or still has something running.
func (s *step) findShards() {
	byKey := map[string]*Shard{}
	slot := func(key string) *Shard {
		if byKey[key] == nil {
			index, ok := shard.Index(key)
			if !ok {
				index = math.MaxInt
			}
			byKey[key] = &Shard{Key: key, index: index, Wanted: index < s.Count, Timing: s.timing()}
			s.Shards = append(s.Shards, byKey[key])
		}
		return byKey[key]
	}
	for i := range s.Count {
		slot(shard.Key(i))
	}
	// A squatter has a shard's name and another key, so that we cannot create that shard.
	squatters := map[string]workload{}
	for _, w := range s.workloads.deployments {
		if s.install.source != nil && w.UID == s.install.source.Deployment.UID {
			continue
		}
		tenure, keys := s.tenureOf(w)
		for _, key := range keys {
			slot(key).attach(w, tenure)
		}
		if key, named := shard.KeyOfName(w.Name); named && !slices.Contains(keys, key) {
			squatters[key] = w
		}
	}
	for key, w := range squatters {
		if sh := slot(key); sh.Deployment == nil {
			sh.attach(w, foreign)
		}
	}
	s.countPods(slot)
	slices.SortFunc(s.Shards, func(a, b *Shard) int { return cmp.Or(cmp.Compare(a.index, b.index), cmp.Compare(a.Key, b.Key)) })
	s.findLeases()
}

func (s *step) countPods(slot func(key string) *Shard) {
	for _, p := range s.workloads.pods {
		for _, key := range p.controller.Keys() {
			if isShardKey(key) {
				sh := slot(key)
				if sh.pods++; p.overdue(s.now) {
					sh.overduePods++
				}
				if p.DeletionTimestamp != nil {
					sh.stoppingPods++
				}
				sh.Leaseless = sh.Leaseless || !p.controller.LeaderElection
			}
		}
	}
}

// attach takes a Deployment as the shard's. While two select the same key, nothing
// is done with either, and the one that is not ours is named.
func (sh *Shard) attach(w workload, tenure tenure) {
	if sh.Deployment != nil {
		if sh.Foreign || tenure == owned {
			sh.tenure, sh.Foreign = foreign, true
			return
		}
		tenure = foreign
	}
	sh.Deployment, sh.templateHash, sh.tenure, sh.Foreign = w.Deployment, w.templateHash, tenure, tenure == foreign
	if w.watches(sh.Key) {
		c := w.controller
		sh.Workers, sh.LeaseName, sh.Leaseless = c.Workers, c.LeaseName, !c.LeaderElection || tenure == retiring
		sh.Timing = liveness.Timing{Duration: c.LeaseDuration, Retry: c.RetryPeriod}
	}
}

func (s *step) findLeases() {
	leases := make(map[string]*coordinationv1.Lease, len(s.snap.Leases))
	for i := range s.snap.Leases {
		leases[s.snap.Leases[i].Name] = &s.snap.Leases[i]
	}
	for _, sh := range s.Shards {
		if sh.LeaseName == "" {
			sh.LeaseName = shard.LeaseName(shard.Selector(sh.Key))
		}
		sh.Lease = leases[sh.LeaseName]
	}
}

// Holder is who holds the shard's Lease, or "".
func (sh *Shard) Holder() string {
	if sh.Lease == nil {
		return ""
	}
	return ptr.Deref(sh.Lease.Spec.HolderIdentity, "")
}

func (sh *Shard) annotation(name string) (string, bool) {
	if sh.Deployment == nil {
		return "", false
	}
	value, ok := sh.Deployment.Annotations[name]
	return value, ok
}

// managed reports whether the shard has a Deployment that is ours, or is to be.
func (sh *Shard) managed() bool {
	return sh.Deployment != nil && sh.tenure <= adopting && sh.Deployment.DeletionTimestamp == nil
}

// replacing reports whether the pod that we last rolled away may still hold the Lease.
func (sh *Shard) replacing() bool {
	before, onTrial := sh.annotation(TrialAnnotation)
	return onTrial && (sh.Holder() == before || sh.Leaseless || sh.Deployment.Status.UpdatedReplicas == 0)
}

// switchedOff reports whether a person paused the shard or scaled it to zero.
func (sh *Shard) switchedOff() bool {
	_, parked := sh.annotation(ParkedAnnotation)
	return sh.Deployment != nil && (sh.Deployment.Spec.Paused || scaledToZero(sh.Deployment) && !parked)
}

func (s *step) checkHealth() {
	if s.mode == parked {
		// Shards that we stopped have not fallen.
		s.tracker = liveness.Tracker{}
	}
	signs := make([]liveness.Sign, len(s.Shards))
	for i, sh := range s.Shards {
		signs[i] = liveness.Sign{
			Key: sh.Key, Timing: sh.Timing, Holder: sh.Holder(), Leaseless: sh.Leaseless, Patience: s.patience(sh),
			Ready: sh.Deployment != nil && sh.Deployment.Status.ReadyReplicas > 0,
		}
		if sh.Lease != nil && sh.Lease.Spec.RenewTime != nil {
			signs[i].Renewed = sh.Lease.Spec.RenewTime.Time
		}
	}
	for i, status := range s.tracker.Observe(s.now, signs) {
		s.Shards[i].Health = status
	}
	s.Probe = len(s.Shards) > 0 && s.mode != parked && s.mode != frozen && s.tracker.NeedsProbe(s.now, s.timing())
}
