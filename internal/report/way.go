package report

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"flux-sharder/internal/events"
	"flux-sharder/internal/fleet"
	"flux-sharder/internal/fleet/survey"
	"flux-sharder/internal/object"
	"flux-sharder/internal/snapshot"
	"flux-sharder/internal/timing"
)

// Step is a place on the way from a commit to the cluster. The values are in JSON output and stay as they are.
type Step string

// These are the steps at which an object can wait.
const (
	StepController Step = "controller" // none runs it, or the one that does ignores it
	StepSource     Step = "source"
	StepDependency Step = "dependency"
	StepWorker     Step = "worker"
	StepAction     Step = "action"
	StepOwner      Step = "owner" // someone has to mend or resume it
)

// Wait is the first step that holds an object up. It is zero if none does.
type Wait struct {
	Step Step `json:"step,omitempty"`
	// WaitsFor ends "it waits for …".
	WaitsFor string `json:"waitsFor,omitempty"`
	// Since is when it began to wait, and TimesOut when its action is given up, if those are known.
	Since    time.Time `json:"since,omitzero"`
	TimesOut time.Time `json:"timesOut,omitzero"`
	Fix      string    `json:"fix,omitempty"`
}

// mostOnTheWay bounds what is read for one explanation.
const mostOnTheWay = 30

// OnTheWay returns an object and those of its dependencies that may hold it up. NewExplanation wants their Items.
func OnTheWay(d *fleet.Decision, o *object.Object) []*object.Object {
	store := d.Snapshot.Objects
	var all []*object.Object
	add := func(id object.ID) {
		if found := store.Get(id); found != nil && !slices.Contains(all, found) && len(all) < mostOnTheWay {
			all = append(all, found)
		}
	}
	chain := store.FollowDependencies(o, object.Blocks)
	add(o.ID)
	add(chain[len(chain)-1])
	// A dependency that is Ready holds its dependents up until it has applied the revision that they are at.
	if last := store.Get(chain[len(chain)-1]); last != nil && last.WaitsForDependency() {
		for _, id := range last.DependsOn() {
			add(id)
		}
	}
	return all
}

func unix(seconds int64) time.Time {
	if seconds == 0 {
		return time.Time{}
	}
	return time.Unix(seconds, 0).UTC()
}

// item returns what was read of an object, which is zero if nothing was.
func (v view) item(o *object.Object) *snapshot.Item {
	return cmp.Or(v.live.Items[object.Reference{Kind: v.say.Kind, ID: o.ID}], &snapshot.Item{})
}

// newRevision returns the source of an object if it has a revision on which the object has not begun, or nil.
func (v view) newRevision(o *object.Object) *snapshot.Item {
	item := v.item(o)
	if source := v.live.Items[item.Source]; source != nil && item.Lacks(source) {
		return source
	}
	return nil
}

// wait finds the step. What holds up a change that is known comes before what could keep one from being found.
func (v view) wait(o *object.Object) Wait {
	if w := v.waitForController(o); w.Step != "" {
		return w
	}
	verdict := v.verdict(o)
	source := v.waitForSource(v.item(o).Source)
	switch {
	case verdict.Active():
		return v.waitForAction(o, cmp.Or(verdict.WaitsFor, "its first reconcile to finish"))
	case o.Suspended:
		resume := fmt.Sprintf("flux resume %s -n %s %s", strings.ToLower(v.say.Kind), o.Namespace, o.Name)
		return Wait{Step: StepOwner, WaitsFor: "being resumed", Fix: resume}
	case o.HasWork:
		return v.waitForWorker(o, unix(o.Edited))
	case o.WaitsForDependency():
		return v.waitForDependency(o)
	case v.newRevision(o) != nil && (o.Ready != "False" || v.full(o.Key)):
		return v.waitForWorker(o, v.newRevision(o).Stored)
	case o.Ready == "False" && (source.Step == "" || !blamesSource(o)):
		return v.waitForOwner(o)
	default:
		return source
	}
}

func blamesSource(o *object.Object) bool {
	return o.ReadyReason == "SourceNotReady" || o.ReadyReason == "ArtifactFailed"
}

func (v view) waitForController(o *object.Object) Wait {
	var what, fix string
	switch sh := v.Inventory.Shard(o.Key); {
	case v.Suspects[o.ID].StaysOn != "":
		fix = v.say.Sprintf("mend its {inputs}, or raise --{prefix}shard-memory-limit")
		return Wait{Step: StepOwner, WaitsFor: "a change to its spec", Fix: fix}
	case o.InTransit:
		what, fix = v.noController(object.TransitKey(o.Key), false)
	case sh != nil && sh.BetweenPods(v.Now):
		return Wait{Step: StepController, WaitsFor: "the new pod of " + o.Key + ", which is being rolled"}
	case !v.Inventory.Controlled(v.Now, o.Key):
		what, fix = v.noController(o.Key, v.Placement.Scope.Pinned(o))
	default:
		return Wait{}
	}
	return Wait{Step: StepController, WaitsFor: "a controller: " + what, Fix: fix}
}

func (v view) waitForAction(o *object.Object, what string) Wait {
	w := Wait{Step: StepAction, WaitsFor: what, Since: unix(cmp.Or(o.Reconciling, o.Deleted)), TimesOut: unix(o.TimesOut)}
	// Flux lets a suspended object go without removing what it has applied.
	if interrupt := v.interrupt(o.Key); interrupt != "" && v.runsLong(o) && !o.Terminating() {
		suspend := fmt.Sprintf("flux suspend %s -n %s %s", strings.ToLower(v.say.Kind), o.Namespace, o.Name)
		w.Fix = "to end it now, run " + suspend + ", and then " + interrupt
	}
	return w
}

// runsLong reports whether the action of an object is old enough to be worth aborting.
func (v view) runsLong(o *object.Object) bool {
	return v.Now.Sub(time.Unix(max(o.Reconciling, o.Deleted), 0)) >= timing.Persistent
}

// interrupt says how to end all that a controller runs, or is "" if its pod is not known.
// Suspending an object does not end its action.
func (v view) interrupt(key string) string {
	pod := v.Inventory.LeaderOf(key).Pod
	controller := v.Inventory.ControllerOf(key)
	if pod == nil || controller == nil {
		return ""
	}
	command := events.Interrupt(v.Settings.Namespace, pod.Name, controller.Container)
	if v.Inventory.Pool(object.PoolOf(key)).Template.LacksShell() {
		// Such an image has no kill, and no hook that would wait.
		command = "kubectl -n " + v.Settings.Namespace + " delete pod " + pod.Name
	}
	return command + ", which aborts every action on " + object.Where(key)
}

func (v view) waitForWorker(o *object.Object, since time.Time) Wait {
	count, _ := v.workers(o.Key)
	where := object.Where(o.Key)
	switch {
	case v.full(o.Key):
		what := fmt.Sprintf("a worker: all %d of %s's are held", count, where)
		if hog := v.Survey.On(o.Key).Hog(); hog != "" {
			what += ", most by " + hog
		}
		return Wait{Step: StepWorker, WaitsFor: what, Since: since, Fix: v.freeWorkers(o.Key)}
	case v.isOverdue(o) && v.idles(o.Key):
		what := fmt.Sprintf("its controller: %s has a free worker, but the change shows no sign of a reconcile", where)
		return Wait{Step: StepController, WaitsFor: what, Since: since, Fix: survey.ReportIgnored(v.Inventory, o).Fix}
	default:
		return Wait{Step: StepWorker, WaitsFor: "its controller to pick up the latest change", Since: since}
	}
}

// freeWorkers says when a controller whose workers are all held gets one back, and how to have that now.
func (v view) freeWorkers(key string) string {
	var steps []string
	var first int64
	for _, o := range v.Survey.On(key).Running {
		if o.TimesOut > v.Now.Unix() {
			first = min(cmp.Or(first, o.TimesOut), o.TimesOut)
		}
	}
	if first != 0 {
		steps = append(steps, "the first of those actions times out at "+unix(first).Format(time.RFC3339))
	}
	var names []string
	for _, o := range v.Survey.On(key).Running {
		if v.runsLong(o) && !o.Terminating() {
			names = append(names, o.String())
		}
	}
	if interrupt := v.interrupt(key); interrupt != "" && len(names) > 0 {
		steps = append(steps, fmt.Sprintf("to end them now, suspend %s, and then run %s", events.Some(names, 8), interrupt))
	}
	return strings.Join(steps, "; ")
}

func (v view) waitForOwner(o *object.Object) Wait {
	ready := v.item(o).Ready
	return Wait{
		Step:     StepOwner,
		WaitsFor: "a fix of its own: it fails with " + withMessage(o.ReadyReason, ready.Message),
		Since:    ready.LastTransitionTime.UTC(),
		Fix:      v.say.Sprintf("see flux events -n %s --for {Kind}/%s", o.Namespace, o.Name),
	}
}

// withMessage adds to a condition's reason the start of its message, which can run to many pages.
func withMessage(reason, message string) string {
	const longest = 200
	line, _, _ := strings.Cut(message, "\n")
	return strings.TrimSuffix(fmt.Sprintf("%s: %.*s", reason, longest, line), ": ")
}

// dependencies returns the chain from an object to the one that holds it up.
func (v view) dependencies(o *object.Object) []object.ID {
	return v.Snapshot.Objects.FollowDependencies(o, func(dependent, dependency *object.Object) bool {
		if object.Blocks(dependent, dependency) {
			return true
		}
		return v.say.Kind == object.KindKustomization && dependency.Source == dependent.Source && v.newRevision(dependency) != nil
	})
}

func (v view) waitForDependency(o *object.Object) Wait {
	chain := v.dependencies(o)
	since := v.item(o).Ready.LastTransitionTime.UTC()
	if len(chain) == 1 {
		return v.waitForNextLook(o, since)
	}
	name := "its dependency " + chain[len(chain)-1].String()
	if between := idStrings(chain[1 : len(chain)-1]); len(between) > 0 {
		name += " (through " + events.Some(between, 5) + ")"
	}
	w := Wait{Step: StepDependency, Since: since}
	switch last := v.Snapshot.Objects.Get(chain[len(chain)-1]); {
	case object.IsCycle(chain):
		w.WaitsFor = "a cycle of dependencies: " + strings.Join(idStrings(chain), " -> ")
		w.Fix = "remove one of those from dependsOn"
	case last == nil:
		w.WaitsFor = name + ", which does not exist"
		w.Fix = "create it, or correct dependsOn in " + chain[len(chain)-2].String()
	default:
		its := v.wait(last)
		w.WaitsFor = name + ", which waits for " + cmp.Or(its.WaitsFor, "its controller to report it Ready")
		w.TimesOut = its.TimesOut
		w.Fix = its.Fix
	}
	return w
}

// waitForNextLook is for an object whose dependencies are all Ready.
func (v view) waitForNextLook(o *object.Object, since time.Time) Wait {
	if v.full(o.Key) {
		return v.waitForWorker(o, since)
	}
	what := "its controller to look at its dependencies again, which are Ready now"
	if main := v.Inventory.MainDeployment(); main != nil {
		what += "; it does so every " + v.Settings.Program.RequeueDependency(main).String() + " (--requeue-dependency)"
	}
	// A readyExpr can ask more of a dependency than to be Ready.
	if message := v.item(o).Ready.Message; message != "" {
		what += "; " + withMessage("it last said", message)
	}
	return Wait{
		Step:     StepDependency,
		WaitsFor: what,
		Since:    since,
		Fix:      fmt.Sprintf("to have it look now, run flux reconcile %s -n %s %s", strings.ToLower(v.say.Kind), o.Namespace, o.Name),
	}
}

func idStrings(ids []object.ID) []string {
	names := make([]string, len(ids))
	for i, id := range ids {
		names[i] = id.String()
	}
	return names
}
