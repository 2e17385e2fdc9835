package simulation

import (
	"maps"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"flux-sharder/internal/fleet"
	"flux-sharder/internal/handover"
	"flux-sharder/internal/placement"
	"flux-sharder/internal/release"
)

// operator is one run of flux-sharder: the real decisions, and a model of the I/O around them.
type operator struct {
	*world
	skew    time.Duration
	decider *fleet.Decider
	store   release.Store
	last    *fleet.Decision
	view    handover.View
	moves   []placement.Move
	fences  map[string]fence
	// unneeded is since when each fence that stands has not been relied on.
	unneeded map[string]time.Time

	// The caches, and until when each watch delivers nothing.
	position                                  int
	cached                                    fleet.Snapshot
	staleReleases, staleLeases, staleWorkload time.Time
	// ahead means that the cache may lack a write of ours, so that the API server is read.
	ahead bool
}

func (o *operator) clock() time.Time { return o.now.Add(o.skew) }

// operate is the operator's turn: gather, decide, apply.
func (w *world) operate() {
	if w.operator == nil {
		if w.during(w.operatorDown) || w.during(w.outage) {
			return
		}
		w.start()
	}
	o := w.operator
	o.watchReleases()
	if !o.gather() {
		return
	}
	snap := o.cached
	d := o.decider.Step(o.clock(), &snap)
	o.traceDecision(d)
	if o.last = d; d.Replanned {
		o.moves = slices.Clone(d.Moves)
	}
	o.saveRecord(d)
	o.raiseFences(d)
	o.publish(d)
	if w.during(w.outage) {
		return
	}
	o.lowerFences(d)
	o.apply(d)
	if d.Probe && !slices.ContainsFunc(d.Shards, o.unseen) {
		o.decider.Answered(o.clock())
	}
}

func (w *world) start() {
	o := &operator{world: w, skew: w.skew(), decider: fleet.NewDecider(w.settings), position: len(w.events)}
	o.cached.Releases = &o.store
	w.operator = o
	w.logf("operator starts, its clock off by %s", o.skew)
	for _, object := range w.objects {
		if object.current != nil {
			o.put(object.current)
		}
	}
}

func (o *operator) watchReleases() {
	for ; o.position < len(o.events) && !o.during(o.staleReleases) && !o.during(o.outage); o.position++ {
		if e := o.events[o.position]; e.release == nil {
			o.store.Delete(e.id)
		} else {
			o.put(e.release)
		}
	}
}

func (o *operator) put(version *release.Release) {
	r := *version
	if move, ok := o.decider.Observe(o.store.Put(&r, o.clock()), &r, o.clock()); ok {
		o.moves = append(o.moves, move)
	}
}

func (o *operator) gather() bool {
	if o.during(o.outage) {
		return !o.ahead
	}
	if stale := o.during(o.staleWorkload); !stale || o.ahead {
		o.cached.Deployments, o.cached.Record, o.cached.Pods = o.deployments, o.record, o.podObjects(o.cached.Pods)
		o.ahead = stale
	}
	if !o.during(o.staleLeases) {
		o.cached.Leases = make([]coordinationv1.Lease, 0, len(o.cached.Leases))
		for _, s := range o.shards {
			if l := s.lease; l.version != "" {
				o.cached.Leases = append(o.cached.Leases, coordinationv1.Lease{
					ObjectMeta: metav1.ObjectMeta{Name: s.leaseName, ResourceVersion: l.version},
					Spec:       coordinationv1.LeaseSpec{HolderIdentity: &l.holder, RenewTime: &metav1.MicroTime{Time: l.renewed}},
				})
			}
		}
	}
	return true
}

// podObjects lists the shards' pods, and returns known itself if that is still right.
func (w *world) podObjects(known []corev1.Pod) []corev1.Pod {
	pods := make([]*pod, 0, maxShards)
	for _, s := range w.shards {
		if s.pod != nil {
			pods = append(pods, s.pod)
		}
	}
	same := len(pods) == len(known)
	for i, p := range pods {
		same = same && known[i].Name == p.name
	}
	if same {
		return known
	}
	objects := make([]corev1.Pod, len(pods))
	for i, p := range pods {
		objects[i] = p.object
	}
	return objects
}

func (o *operator) saveRecord(d *fleet.Decision) {
	if entry := d.Memory.Entry(); entry != o.cached.Record.Entries[fleet.MemoryEntry] {
		if o.ahead = true; !o.during(o.outage) {
			o.logf("record %s", entry)
			o.record = fleet.Record{Entries: map[string]string{fleet.MemoryEntry: entry}, Version: o.nextVersion()}
		}
	}
}

func (o *operator) publish(d *fleet.Decision) {
	o.view = d.View
	for _, change := range d.Changes {
		if change.Kind == fleet.Roll {
			o.view.Accepting = maps.Clone(o.view.Accepting)
			o.view.Accepting[change.Key] = false
		}
	}
	o.view.Fenced = map[string]time.Time{}
	for key, f := range o.fences {
		o.view.Fenced[key] = f.written.Add(fenceTrusted)
	}
}

func (o *operator) apply(d *fleet.Decision) {
	for _, c := range d.Changes {
		o.ahead = true
		s := o.slot(c.Key)
		if !sameVersion(o.deployment(s.name), c.From) || !o.holds(c) {
			continue
		}
		o.logf("%s %s", c.Kind, c.Key)
		o.checkChange(s, c)
		switch c.Kind {
		case fleet.Create:
			c.To.UID, c.To.CreationTimestamp = types.UID(o.nextVersion()), metav1.NewTime(o.now)
			o.putDeployment(c.To)
		case fleet.Delete:
			o.deleteDeployment(s.name)
		case fleet.Roll:
			o.tally.rolls++
			fallthrough
		default:
			o.putDeployment(c.To)
		}
		// An action that begins between the check and SIGTERM is a race that no rule can close.
		s.tendPod()
	}
	for _, s := range o.shards {
		if slices.Contains(d.Litter.Leases, s.leaseName) {
			s.lease = lease{}
		}
	}
}

func sameVersion(stored, judged *appsv1.Deployment) bool {
	if stored == nil || judged == nil {
		return stored == judged
	}
	return stored.ResourceVersion == judged.ResourceVersion
}

// holds checks a change's precondition with an uncached read.
func (o *operator) holds(c fleet.Change) bool {
	if c.Only == fleet.IfDown {
		return o.slot(c.Key).lease.version == c.LeaseVersion
	}
	var activity fleet.Activity
	for _, object := range o.objects {
		if object.current == nil || object.current.Key != c.Key {
			continue
		}
		r := *object.current
		r.Changed = o.clock()
		if known := o.store.Get(r.ID); known != nil && known.Status == r.Status && known.Key == r.Key {
			r.Seen = known.Seen
		}
		activity.Add(&r, handover.Classify(&r, o.clock()), o.clock())
	}
	return c.Only == fleet.Always || activity.Releases == 0 || c.Only == fleet.IfIdle && activity.Idle()
}

// move is the Mover's turn: it sends each write that the guard allows.
func (w *world) move() {
	o := w.operator
	if o == nil || w.during(w.outage) {
		return
	}
	o.watchReleases()
	o.moves = slices.DeleteFunc(o.moves, func(m placement.Move) bool {
		r := o.store.Get(m.Release.ID)
		if r == nil || !r.SamePlacement(m.Release) {
			return true
		}
		o.attempt(m, r)
		return false
	})
	if w.oneIn(2) {
		w.land()
	}
}

func (o *operator) attempt(m placement.Move, r *release.Release) {
	now := o.clock()
	if slices.ContainsFunc(o.inFlight, func(write labelWrite) bool { return write.sender == o && write.over.ID == r.ID }) {
		return
	}
	if m.Reason != placement.Restore && (!o.view.Accepting[m.To] || now.After(o.view.Until) || !o.view.Check(r, m.To, now).Movable()) {
		return
	}
	write := labelWrite{over: r, to: m.To, reason: string(m.Reason), fenced: now.Before(o.view.Fenced[r.Key]), lands: o.now, sender: o}
	if o.during(o.slow) {
		// Its turn may come a round after it is due.
		write.lands = o.now.Add(o.upTo(handover.WriteTimeout - round))
	}
	o.inFlight = append(o.inFlight, write)
}

func (o *operator) traceDecision(d *fleet.Decision) {
	if o.trace == nil {
		return
	}
	for _, sh := range d.Shards {
		if o.last == nil || o.last.Shard(sh.Key) == nil || o.last.Shard(sh.Key).State != sh.State {
			o.logf("%s is %s", sh.Key, sh.State)
		}
	}
}
