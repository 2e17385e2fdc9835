package simulation

import (
	"fmt"
	"slices"
	"time"

	helmv2 "github.com/fluxcd/helm-controller/api/v2"
	kustomizev1 "github.com/fluxcd/kustomize-controller/api/v1"
	"github.com/fluxcd/pkg/apis/meta"
	apimeta "k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"flux-sharder/internal/fleet"
	"flux-sharder/internal/fleet/inventory"
	"flux-sharder/internal/handover"
	"flux-sharder/internal/kinds"
	"flux-sharder/internal/object"
	"flux-sharder/test/inmemory"
	"flux-sharder/test/model"
)

// simulated is one of the controllers in package model, and what differs between the kinds in a history.
type simulated interface {
	kind() kinds.Kind
	// read is what the product makes of a document, and expand what the controller reads of a version.
	read(*document) *object.Object
	expand(*item, *version) model.Object
	// sameRecord reports whether two versions agree on what has been installed.
	sameRecord(a, b model.Object) bool
	// patchStatus makes in a document the changes from before to after, and reports whether there were any.
	patchStatus(j *job, d *document, before, after model.Object) bool
	// fill gives a new object its spec, and edit is a user's change to what it installs.
	fill(*world, *item, *document)
	edit(w *world, index int)
	reconcile(*job)
	// gracePeriod is what Flux gives the controller's pod, in seconds.
	gracePeriod() int64
	// skipsLock reports whether a reconcile that reads this version can act with no locked write, as the status says already what it would write first.
	skipsLock(*version) bool
	// showsAction reports whether it has the marker of an action that has not reported its end.
	showsAction(*version) bool
	// done reports whether all that its user asked for has been carried out, and its status knows so.
	done(*item) bool
}

// world is one kind in a cluster: its objects, and all that acts on them.
type world struct {
	*cluster
	api     *inmemory.Kind
	model   simulated
	kind    kinds.Kind
	objects []*item
	// events are all versions of all objects. A cache is a position in them.
	events []event

	// blamed is a shard that was found unable to download.
	blamed string
	// writer is nil unless someone keeps putting a key back.
	writer *writer
	// eachMove may be set to be told of each move. fled is when an object last left a shard whose workers were held.
	eachMove func(handover.Move)
	fled     time.Time
	// troubled is the last time at which nothing could be expected of the operator.
	troubled time.Time

	// appliesFlux lets commits add what the cluster needs to repair itself, and quickReruns makes a reconcile with nothing new take no time.
	noDeletions, appliesFlux, quickReruns, draining bool

	// former are the layouts that the operator may still go by, and rearranged is when it could first see the last one.
	layout     layout
	former     []layout
	rearranged time.Time

	settings fleet.Settings
	// operator and drain are nil while they do not run.
	operator, drain *sharder
	// drainSkew is how far the clock of the last drain was off.
	drainSkew time.Duration
	main      *slot
	// slots are the main controller and the shards.
	shards, slots []*slot
}

// item is a HelmRelease or a Kustomization, and what only its source knows.
type item struct {
	// current is nil once it is gone.
	current    *version
	keyWritten int64
	// inventoryID is its ID in the inventory of a Kustomization that has applied it, or "".
	inventoryID string
	// declared is the key in its manifest, or "". misnamed is until when its source is not found.
	declared string
	misnamed time.Time
	// left is the key that it had before its last move.
	left string
	// moves counts those that the operator has made, and actedAt is that count as its last action began.
	moves, actedAt int
	// recorder is the process that last wrote its history or its inventory.
	recorder *process
	// unrecorded is a process that has changed what it has installed, and has yet to write that down.
	unrecorded *process
	// departed is when it got a transit key, and movedAt when it last got another controller's.
	departed, movedAt time.Time
	// stored is the latest revision in Helm's storage, and referred the name of the chart behind its chartRef.
	stored   *helmv2.Snapshot
	referred string
	lacks    struct {
		reason string
		until  time.Time
	}
	// Until these times its downloads take up to download, they fail, and its uninstall does.
	slowUntil, unfetchable, undeletable time.Time
	download, uninstallTakes            time.Duration
	// applied is the last generation whose action ran to its end.
	applied int64
	takes   time.Duration
	fails   bool
	poison  bool
	// A release that fails does not render, unless it rollsBack: then Helm stores the failure. remedied is the last generation that failed so.
	rollsBack bool
	remedied  int64
	// failsOnce makes the next action of a release fail, and the one after it begin beside that failure.
	failsOnce bool
	// killed are the keys whose controllers it has crashed.
	killed []string
	// needed is since when it has had to stay with the main controller, or zero. wasNeeded is never unset.
	needed    time.Time
	wasNeeded bool
	repository
}

// document is an object as the API server has it. It has the fields of both kinds.
type document struct {
	Metadata object.Metadata
	// target is the namespace that its spec names.
	target string
	source kinds.SourceRef
	// chart is the one that a release's spec names, unless it has a chartRef. values stands for all of its values.
	chart  string
	values int64
	// conditions are kept apart from the rest of the status, as they are written apart.
	conditions    []metav1.Condition
	release       helmv2.HelmReleaseStatus
	kustomization kustomizev1.KustomizationStatus
	// interval is 0 unless it is short. dependsOn and healthChecks name objects of its own kind.
	interval                time.Duration
	dependsOn, healthChecks []object.ID
}

// changeValues is an edit of the spec that makes an upgrade due.
func (d *document) changeValues() {
	d.Metadata.Generation++
	d.values++
}

// version is one version of an object, and the facts that the product reads from it.
// The models and the checks use only those that are plain metadata.
type version struct {
	object.Object
	document document
	// moves is the item's count when it was written.
	moves int
}

type event struct {
	index   int
	version *version
	at      time.Time
}

func newWorld(m simulated, seed uint64, trace func(string)) *world {
	w := newCluster(seed, trace).add(m)
	if w.oneIn(4) {
		w.logf("fault: no controller can ever be asked")
		w.unanswered = never
	}
	return w
}

// add installs a kind's main controller, and gives the operator a Loop for it.
func (c *cluster) add(m simulated) *world {
	w := &world{cluster: c, api: c.server.NewKind(), model: m, kind: m.kind()}
	w.api.Admit = w.admit
	w.api.Relabel = w.relabel
	w.settings = fleet.Settings{Settings: inventory.Settings{Program: w.kind.Program, Namespace: fluxNamespace}, IdleWait: time.Minute, FallbackAfter: time.Minute}
	if w.settings.Policy.Threshold = 0.25; w.kind.OwnGroups {
		w.settings.Policy.GroupBy.Apart = fluxNamespace
	}
	turns := []func(){w.operate, w.stepDrain, func() { w.operator.sweep() }, func() { w.drain.sweep() }, w.land}
	c.worlds, c.actors, c.quick = append(c.worlds, w), append(c.actors, turns...), append(c.quick, turns...)
	w.main = w.addSlot("", w.kind.Say.Program, "!"+object.KeyLabel)
	c.actors = append(c.actors, w.writeBack)
	w.putDeployment(w.mainDeployment(goodImage))
	w.main.startPod(w.deployment(w.main.name))
	w.addShards(object.DefaultPool, maxShards)
	return w
}

func (w *world) addShards(pool object.Pool, count int) {
	for i := range count {
		key := pool.Key(i)
		w.shards = append(w.shards, w.addSlot(key, w.kind.ShardName(key), object.Selector(key)))
	}
}

func (w *world) addSlot(key, name, selector string) *slot {
	s := &slot{world: w, key: key, name: name, leaseName: w.kind.LeaseName(selector)}
	w.slots, w.controllers, w.actors, w.quick = append(w.slots, s), append(w.controllers, s), append(w.actors, s.turn), append(w.quick, s.beat)
	return s
}

// slot returns where the controller for a key runs.
func (w *world) slot(key string) *slot {
	return w.slots[max(slices.IndexFunc(w.slots, func(s *slot) bool { return s.key == key }), 0)]
}

func (w *world) logf(format string, args ...any) {
	if w.trace != nil {
		w.trace(fmt.Sprintf("%7s %s ", w.now.Sub(epoch), w.kind.Say.Short) + fmt.Sprintf(format, args...))
	}
}

func (w *world) failf(format string, args ...any) {
	if w.broken == "" {
		w.broken = fmt.Sprintf("at %s: ", w.now.Sub(epoch)) + fmt.Sprintf(format, args...)
		w.harm = format
		w.logf("BROKEN %s", w.broken)
	}
}

// until logs a fault, and returns when it ends.
func (w *world) until(limit time.Duration, fault string) time.Time {
	lasts := w.upTo(limit)
	w.logf("fault: %s for %s", fault, lasts)
	return w.now.Add(lasts)
}

// update writes the next version of an object.
func (w *world) update(index int, change func(*document)) {
	r := w.objects[index]
	next := &version{document: r.current.document, moves: r.moves}
	change(&next.document)
	facts := w.model.read(&next.document)
	facts.KeyWritten = r.keyWritten
	next.Object = *w.api.StoreObject(*facts)
	r.current = next
	w.events = append(w.events, event{index: index, version: next, at: w.now})
}

func (w *world) remove(index int) {
	w.api.DeleteObject(w.objects[index].current.ID)
	w.events = append(w.events, event{index: index, at: w.now})
	w.objects[index].current = nil
}

func (w *world) indexOf(id object.ID) int {
	return slices.IndexFunc(w.objects, func(o *item) bool { return o.current != nil && o.current.ID == id })
}

// setLabel is a merge patch, in which "" removes the label.
func (w *world) setLabel(index int, name, value string) {
	w.update(index, func(r *document) {
		r.Metadata.Labels = inmemory.Merged(r.Metadata.Labels, map[string]string{name: value})
	})
}

// label is the key as a controller's selector sees it.
func (r *version) label() string { return r.document.Metadata.Labels[object.KeyLabel] }

func (r *version) reconciling() *metav1.Condition {
	return apimeta.FindStatusCondition(r.document.conditions, meta.ReconcilingCondition)
}

func (r *version) objectMeta() metav1.ObjectMeta {
	m := &r.document.Metadata
	return metav1.ObjectMeta{
		Namespace:         m.Namespace,
		Name:              m.Name,
		ResourceVersion:   r.ResourceVersion,
		Generation:        m.Generation,
		DeletionTimestamp: m.DeletionTimestamp,
		Finalizers:        m.Finalizers,
	}
}
