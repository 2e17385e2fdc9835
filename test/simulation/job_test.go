package simulation

import (
	"errors"
	"fmt"
	"iter"
	"slices"
	"time"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	"github.com/fluxcd/pkg/apis/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"flux-sharder/internal/kinds"
	"flux-sharder/internal/object"
	"flux-sharder/test/inmemory"
	"flux-sharder/test/model"
)

// job is a reconcile, and the model.Host that it runs in. The model's code blocks, so it runs as a coroutine.
type job struct {
	*process
	index int
	began time.Time
	// object is the copy that it read as it began, and works on. recorded is that copy at its last unlocked write.
	object, recorded model.Object
	// resume runs it until it sleeps, and reports whether it has more to do. It is not called before ends.
	resume func() (struct{}, bool)
	yield  func(struct{}) bool
	halt   func()
	ends   time.Time
	// action is the one that runs.
	action string
	// moves is how often the object had changed controllers in the version that it read, and actedAt how often as its action began. Only the checks know those.
	moves, actedAt int
	// misread means that its cache lacked the history or the inventory that its own process wrote last. What that loses is lost with one controller too.
	misread bool
	// locked means that it has changed the conditions, and so shows.
	locked bool
	// write is the unlocked part of a patch, which has been sent and lands at ends, or nil.
	write func()
}

// errHalted unwinds the reconcile of a process that has ended.
var errHalted = errors.New("halted")

func (p *process) newJob(index int) *job {
	p.closeKnownGap(index)
	r := p.cache[index]
	if old := p.behind[index]; old != nil && r != nil && old.Generation == r.Generation {
		r = old
	}
	delete(p.behind, index)
	if r == nil {
		return nil
	}
	o := p.objects[index]
	j := &job{process: p, index: index, began: p.now, recorded: p.model.expand(o, r), moves: r.moves}
	j.object = model.Copy(j.recorded)
	if o.current != nil && o.recorder == p && !j.overtaken() {
		j.misread = !p.model.sameRecord(p.model.expand(o, o.current), j.object)
	}
	j.resume, j.halt = iter.Pull(j.run)
	p.unfinished[j] = true
	return j
}

func (j *job) run(yield func(struct{}) bool) {
	defer func() {
		delete(j.unfinished, j)
		if cause := recover(); cause != nil && cause != any(errHalted) {
			panic(cause)
		}
	}()
	j.yield = yield
	j.model.reconcile(j)
}

// closeKnownGap keeps out the one reconcile that no proof can see, which doc.go describes. The cache catches up with the status at rest.
func (p *process) closeKnownGap(index int) {
	cached := p.cache[index]
	if cached == nil || p.position == len(p.events) || !p.model.skipsLock(cached) {
		return
	}
	atRest := slices.IndexFunc(p.events[p.position:], func(e event) bool {
		return e.index == index && e.version != nil && e.version.reconciling() == nil
	})
	for range atRest + 1 {
		p.seeNext()
	}
}

// overtaken reports whether the object has been given to another controller since the version that the job read.
func (j *job) overtaken() bool { return j.objects[j.index].moves != j.moves }

// advance gives the worker back once the reconcile is over.
func (j *job) advance() {
	for !j.during(j.ends) && j.alive() {
		j.land()
		if j.action != "" {
			j.checkStillOwned(j)
		}
		j.action = ""
		if _, more := j.resume(); !more {
			j.jobs = slices.DeleteFunc(j.jobs, func(other *job) bool { return other == j })
			return
		}
	}
}

func (j *job) sleep(d time.Duration) {
	j.ends = j.now.Add(d)
	if !j.yield(struct{}{}) {
		panic(errHalted)
	}
}

// abort drops what the job has yet to do. It holds its worker until a time.
func (j *job) abort(until time.Time) {
	j.halt()
	j.action = ""
	j.write = nil
	j.ends = until
}

func (j *job) Now() time.Time { return j.pod.clock() }

// Poll counts the wait for a write of the history or the inventory as a part of the action.
func (j *job) Poll(limit time.Duration, done func() bool) {
	giveUp := j.now.Add(limit)
	for !done() && j.during(giveUp) {
		if !j.model.sameRecord(j.recorded, j.object) {
			j.action = recording
		}
		j.sleep(beat)
	}
}

func (j *job) Cached() model.Object {
	j.watch()
	cached := j.cache[j.index]
	if cached == nil {
		return nil
	}
	return j.model.expand(j.objects[j.index], cached)
}

func (j *job) Get(id object.ID) model.Object {
	index := j.indexOf(id)
	if index < 0 {
		return nil
	}
	return j.model.expand(j.objects[index], j.objects[index].current)
}

func (j *job) Notice(mishap model.Mishap) {
	j.logf("%s finds %s: %s", object.Where(j.key), j.object.GetName(), mishap)
}

func (j *job) WriteConditions(over model.Object, conditions []metav1.Condition) error {
	j.locked = true
	switch current := j.objects[j.index].current; {
	case current == nil:
		return inmemory.ErrNotFound
	case current.ResourceVersion != over.GetResourceVersion():
		return inmemory.ErrConflict
	}
	j.update(j.index, func(r *document) { r.conditions = conditions })
	return nil
}

func (j *job) WriteRest(before, after model.Object) error {
	if !j.model.sameRecord(before, after) {
		j.action = recording
	}
	var takes time.Duration
	switch {
	case j.action == "" && observedGeneration(before) == observedGeneration(after):
	case j.during(j.slowWrites):
		takes = j.belowLease()
		j.tally.slowWrites++
	case j.action != "" && j.oneIn(4):
		takes = round
	case j.action != "":
		// The gap takes no time here, but the operator gets a turn in it.
		j.operator.sweep()
		j.world.land()
	}
	j.write = func() { j.patchRest(before, after) }
	j.sleep(takes)
	return nil
}

func observedGeneration(o model.Object) int64 {
	if release, ok := o.(*helmv2.HelmRelease); ok {
		return release.Status.ObservedGeneration
	}
	return o.(*kustomizev1.Kustomization).Status.ObservedGeneration
}

// land serves the write that the job has sent, if that is due. It needs nothing more of the process.
func (j *job) land() {
	if j.write == nil || j.during(j.ends) {
		return
	}
	j.write()
	j.write = nil
	j.action = ""
}

func (j *job) patchRest(before, after model.Object) {
	o := j.objects[j.index]
	if o.current == nil {
		return
	}
	if finalizers := after.GetFinalizers(); !slices.Equal(before.GetFinalizers(), finalizers) {
		if o.current.Terminating() && len(finalizers) == 0 {
			j.checkNothingLeft(j)
			j.remove(j.index)
			return
		}
		j.update(j.index, func(r *document) { r.Metadata.Finalizers = slices.Clone(finalizers) })
	}
	if !j.model.sameRecord(before, after) {
		o.recorder = j.process
	}
	if !j.model.sameRecord(j.recorded, after) {
		j.recorded = model.Copy(after)
	}
	next := o.current.document
	if j.model.patchStatus(j, &next, before, after) {
		j.update(j.index, func(r *document) { *r = next })
		j.noteEssentials()
	}
	j.watch()
}

// merge is a merge patch of a status, field by field.
type merge struct{ changed bool }

func take[T comparable](m *merge, stored *T, was, is T) {
	if was != is && *stored != is {
		*stored = is
		m.changed = true
	}
}

func (j *job) downloadTime(o *item) time.Duration {
	switch {
	case j.during(o.slowUntil):
		return time.Second * time.Duration(1+j.rng.IntN(int(o.download/time.Second)))
	case o.applied < j.object.GetGeneration() && j.oneIn(3):
		return round
	default:
		return 0
	}
}

// download takes its time, and returns a Failure whose message begins with some words if it does not work.
func (j *job) download(o *item, source kinds.SourceRef, opening string) error {
	j.sleep(j.downloadTime(o))
	if j.pod.image != blindImage && j.pod.reachesArtifacts() && !j.during(o.unfetchable) && !j.during(j.chartOutage) {
		return nil
	}
	host := j.pod.artifactHost()
	if source.Kind == "ExternalArtifact" {
		host = "artifacts.example.com"
	}
	return &model.Failure{Reason: meta.ArtifactFailedReason, Message: opening + "GET http://" + host + "/artifact.tgz giving up after 10 attempt(s)"}
}

// missingSource is what the API server says of a source that does not exist.
func missingSource(source kinds.SourceRef) string {
	return fmt.Sprintf("%s.source.toolkit.fluxcd.io %q not found", source.Kind, source.Name)
}

// dieIfPoisoned crashes the process if the object is poison, and then does not return.
func (j *job) dieIfPoisoned(o *item) {
	if !o.poison {
		return
	}
	if !slices.Contains(o.killed, j.key) {
		o.killed = append(o.killed, j.key)
	}
	j.pod.crash("poison " + o.current.String())
	j.sleep(0)
}

// The actions that set no marker, beside an uninstall.
const (
	prune     = "prune"
	recording = "status write"
)

func (j *job) unmarked() bool {
	return j.action == model.Uninstall || j.action == prune || j.action == recording
}

// act runs an action. It goes on whatever becomes of the object's key.
func (j *job) act(action string, takes time.Duration) {
	j.logf("%s begins the %s of %s", object.Where(j.key), action, j.object.GetName())
	j.action = action
	j.checkAction(j)
	j.actedAt = j.objects[j.index].moves
	j.objects[j.index].actedAt = j.actedAt
	j.tally.actions++
	j.sleep(takes)
}

// lostRecord reports whether a process has changed what an object has installed, and can no longer record that.
func (o *item) lostRecord() bool {
	last := o.unrecorded
	return last != nil && (!last.alive() || !last.authorized() || last.lastGauges != nil)
}
