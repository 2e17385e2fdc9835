package simulation

import (
	"cmp"
	"errors"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"flux-sharder/internal/fleet/shards"
	"flux-sharder/internal/object"
	"flux-sharder/internal/snapshot"
	"flux-sharder/internal/timing"
	"flux-sharder/test/inmemory"
)

// This file is what befalls the operator's requests, and what is checked as its writes land.

// longestDelay keeps a label write within timing.KeyWrite, although its turn may come a round after it is due.
const longestDelay = timing.KeyWrite - round

// longestAnswer is the time limit of a reading.
const longestAnswer = 4 * time.Second

var (
	errNoAnswer = errors.New("connection refused")
	errNoReply  = errors.New("connection reset by peer")
	errDenied   = apierrors.NewForbidden(schema.GroupResource{}, "it", errors.New("denied"))
	rejections  = []error{
		apierrors.NewTooManyRequests("overloaded", 8),
		apierrors.NewTooManyRequests("denied", 0),
		errDenied,
		apierrors.NewInternalError(errors.New("the webhook is down")),
	}
)

// request is a write on its way to the API server. It outlives the process that sent it.
type request struct {
	due   time.Time
	serve func()
	// abandoned means that its sender has given up.
	abandoned bool
}

func (w *world) hasAbandonedWrite() bool {
	return slices.ContainsFunc(w.inFlight, func(r request) bool { return r.abandoned })
}

// land serves the requests that are due. Those that they set off wait for another turn.
func (w *world) land() {
	waiting := w.inFlight
	w.inFlight = nil
	for _, r := range waiting {
		if w.during(r.due) {
			w.inFlight = append(w.inFlight, r)
		} else {
			r.serve()
		}
	}
}

// serve decides the fate of a request.
func (s *sharder) serve(r inmemory.Request, apply func() error) error {
	switch {
	case s.during(s.outage):
		return errNoReply
	case !r.Writes():
		return apply()
	case r.Verb == "namespace" || r.Verb == "disown":
		s.failf("the operator writes the %s, which needs a profile or a shared key", r)
	case (r.Verb == "deployment" || r.Verb == "service") && s.during(s.refused[r.Name]):
		s.logf("fault: the write of the %s is refused", r)
		s.tally.refusals++
		return errDenied
	}
	sent := s.now
	if r.Verb == "key" {
		sent = s.sent
	}
	return s.write(sent, r, func() error { return s.landed(r, apply()) })
}

// landed follows each write that has reached the API server.
func (s *sharder) landed(r inmemory.Request, err error) error {
	switch {
	case r.Verb == "key" && apierrors.IsConflict(err):
		s.tally.conflicts++
	case err != nil:
	case r.Verb == "deployment":
		s.slotOf(r.Name).tendPods()
	case r.Verb == "record":
		s.logf("record %v", s.api.Record.Entries)
	}
	return err
}

// write loses, delays or rejects most writes while the API server is flaky.
func (w *world) write(sent time.Time, r inmemory.Request, apply func() error) error {
	if !w.during(w.flaky) || w.oneIn(3) {
		return apply()
	}
	w.tally.failedWrites++
	switch w.rng.IntN(5) {
	case 0:
		w.logf("fault: the write of the %s is lost", r)
	case 1:
		w.logf("fault: the reply to the write of the %s is lost", r)
		_ = apply()
	case 2:
		w.logf("fault: the write of the %s is held up, and its sender gives up", r)
		w.inFlight = append(w.inFlight, request{due: sent.Add(w.upTo(longestDelay)), abandoned: true, serve: func() {
			if !w.during(w.outage) && w.now.Sub(sent) < timing.KeyWrite {
				_ = apply()
			}
		}})
	default:
		err := rejections[w.rng.IntN(len(rejections))]
		w.logf("fault: the write of the %s is rejected: %v", r, err)
		return err
	}
	return errNoReply
}

// scrape reads the gauges of whichever process leads in the pod now. A late answer has them from before its wait.
func (s *sharder) scrape(target snapshot.Target) (object.Workers, error) {
	p := s.processAt(target.IP)
	if p == nil || !p.leading || s.during(s.unanswered) || s.during(p.lost) || !p.pod.frozen.IsZero() {
		return object.Workers{}, errNoAnswer
	}
	gauges := p.gauges()
	if s.pause != nil {
		s.pause(time.Duration(1+s.rng.IntN(int(longestAnswer/beat))) * beat)
	}
	return gauges, nil
}

func (w *world) processAt(ip string) *process {
	for _, s := range w.slots {
		for p := range s.processes {
			if p.pod.object.Status.PodIP == ip {
				return p
			}
		}
	}
	return nil
}

// deliver lets each watch that is not stalled catch up.
func (s *sharder) deliver() {
	s.deliverObjects()
	if s.during(s.outage) {
		return
	}
	cache := &s.client.Cache
	if !s.during(s.staleWorkload) {
		leases := cache.Leases
		*cache = *s.api.Snapshot()
		cache.Leases = leases
	}
	if !s.during(s.staleLeases) {
		cache.Leases = s.api.Leases.List()
	}
	if !s.during(s.staleNamespaces) {
		s.client.DeliverNamespaces()
	}
}

func (s *sharder) deliverObjects() {
	if !s.during(s.staleObjects) && !s.during(s.outage) {
		s.client.DeliverObjects()
	}
}

// relabel is called as the operator's write of a key lands.
func (w *world) relabel(written *object.Object, key, _ string) {
	index := w.indexOf(written.ID)
	r := w.objects[index]
	from := r.current.Key
	w.logf("label %s from %s to %s", r.current.ID, object.Where(r.current.label()), object.Where(key))
	w.checkLabel(index, key)
	if r.current.DeclaredBy != "" {
		w.failf("the key of %s is changed although a manifest is known to declare it", r.current.ID)
	}
	switch key {
	case from:
		w.tally.putBack++
	case object.TransitKey(from):
		r.departed = w.now
	default:
		// A drain beside the operator may look like someone who takes a key off during an action.
		if !w.draining || key != r.left {
			w.checkDestination(r, key)
		}
		r.left = from
		r.moves++
		r.movedAt = w.now
		w.tally.moves++
		if w.slot(from).lease().holder == snapshot.FenceHolder {
			w.tally.fencedMoves++
		}
	}
	r.keyWritten = 0
	if key != "" {
		r.keyWritten = w.now.Unix()
	}
	w.setLabel(index, object.KeyLabel, key)
}

// admit is called as any other write of the operator lands.
func (w *world) admit(old, next any) {
	switch old := old.(type) {
	case *coordinationv1.Lease:
		w.admitLease(old, next.(*coordinationv1.Lease))
	case *appsv1.Deployment:
		w.admitDeployment(old, next.(*appsv1.Deployment))
	case *corev1.Pod:
		w.admitPodDeletion(old, next.(*corev1.Pod))
	case *corev1.Service:
		if service := next.(*corev1.Service); service != nil {
			w.logf("Service %s is written", service.Name)
			w.tally.services++
		} else {
			w.logf("Service %s is deleted", old.Name)
		}
	}
}

func (w *world) admitLease(old, next *coordinationv1.Lease) {
	if cmp.Or(old, next).Name == snapshot.LeaderLease {
		// Only a drain takes it. The operator here has no election and works on beside that, as one that is slow to notice would.
		return
	}
	s := w.slotOf(cmp.Or(old, next).Name)
	if next == nil {
		w.logf("the Lease of %s is deleted", s.key)
		return
	}
	w.logf("the Lease of %s is given to %q", s.key, snapshot.Holder(next))
	w.checkLeaseWrite(s)
	if snapshot.Holder(next) == "" && snapshot.Holder(old) != snapshot.FenceHolder {
		w.tally.freed++
	}
}

func (w *world) admitDeployment(old, next *appsv1.Deployment) {
	key := w.slotOf(cmp.Or(old, next).Name).key
	switch {
	case old == nil:
		w.logf("%s is created", key)
		next.Status = statusOf(next)
	case next == nil:
		w.logf("%s is deleted", key)
	case imageOf(old) != imageOf(next):
		w.logf("%s is rolled", key)
		w.tally.rolls++
	case shards.ScaledToZero(next) && !shards.ScaledToZero(old):
		w.logf("%s is stopped", key)
		w.tally.stops++
	default:
		w.logf("%s is amended", key)
	}
}

// admitPodDeletion is given a next version if the pod has its grace period.
func (w *world) admitPodDeletion(old, next *corev1.Pod) {
	for _, s := range w.slots {
		i := slices.IndexFunc(s.pods, func(p *pod) bool { return p.name == old.Name })
		if i < 0 {
			continue
		}
		p := s.pods[i]
		if next != nil {
			p.delete("restart")
			*next = p.object
			return
		}
		w.logf("the pod %s is deleted with no grace period", p.name)
		w.checkPodDeletion(p)
		w.tally.podsDeleted++
		p.remove()
	}
}

// slotOf returns the controller that has a Deployment or a Lease of some name.
func (w *world) slotOf(name string) *slot {
	return w.slots[slices.IndexFunc(w.slots, func(s *slot) bool { return s.name == name || s.leaseName == name })]
}
