package report

import (
	"fmt"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"flux-sharder/internal/events"
	"flux-sharder/internal/object"
	"flux-sharder/internal/snapshot"
	"flux-sharder/internal/sources"
)

// Source is where an object's artifact comes from.
type Source struct {
	// Name is its kind, namespace and name.
	Name string `json:"name"`
	// Revision is that of its artifact, and Stored when it got that.
	Revision string    `json:"revision,omitempty"`
	Stored   time.Time `json:"stored,omitzero"`
	// Trouble is what keeps a new revision from arriving, here or in the source of a chart.
	Trouble string `json:"trouble,omitempty"`
}

// source returns an object's source, or nil if that does not exist or was not read.
func (v view) source(o *object.Object) *Source {
	item := v.live.Items[v.item(o).Source]
	if item == nil {
		return nil
	}
	return &Source{
		Name:     item.String(),
		Revision: item.Revision,
		Stored:   item.Stored.UTC(),
		Trouble:  v.waitForSource(item.Reference).WaitsFor,
	}
}

// waitForSource returns what is wrong with a source. For a chart, its repository comes first.
func (v view) waitForSource(ref object.Reference) Wait {
	item, read := v.live.Items[ref]
	switch {
	case !read:
		return Wait{}
	case item == nil:
		what := fmt.Sprintf("its source %s/%s, which does not exist", ref.Kind, ref.ID)
		return Wait{Step: StepSource, WaitsFor: what, Fix: "create it, or correct the reference"}
	case item.Kind == sources.HelmChart && item.Source.Kind != sources.HelmChart:
		if repository := v.waitForSource(item.Source); repository.Step != "" {
			return repository
		}
	}
	w := v.sourceTrouble(item)
	if w.WaitsFor == "" {
		return Wait{}
	}
	name := "its source " + item.String()
	if item.Revision != "" {
		name += " (at " + item.Revision + ")"
	}
	w.Step = StepSource
	w.WaitsFor = name + ", which " + w.WaitsFor
	return w
}

// sourceTrouble returns a Wait with no Step, whose WaitsFor ends "the source …".
func (v view) sourceTrouble(item *snapshot.Item) Wait {
	look := &v.live.Sources
	var process sources.Process
	watches := func(p sources.Process) bool { return p.Selects(item.Namespace, item.Labels) }
	if i := slices.IndexFunc(look.Processes, watches); i >= 0 {
		process = look.Processes[i]
	}
	switch {
	case item.Kind != sources.ExternalArtifacts.Kind && look.Watchers().Miss(item):
		return Wait{
			WaitsFor: fmt.Sprintf("has the key %q, and no source-controller watches that", item.Labels[object.KeyLabel]),
			Fix:      events.RemoveStrayKey,
		}
	case item.Suspended:
		return Wait{WaitsFor: "is suspended", Fix: resumeSource(item)}
	case process.Deployment != nil && process.Down():
		return Wait{WaitsFor: "has no controller, as " + process.Name + " is not Ready", Fix: process.StartFix()}
	case item.Ready.Status == metav1.ConditionFalse:
		return Wait{
			WaitsFor: "fails with " + withMessage(item.Ready.Reason, item.Ready.Message),
			Since:    item.Ready.LastTransitionTime.UTC(),
			Fix:      fmt.Sprintf("see flux events -n %s --for %s/%s", item.Namespace, item.Kind, item.Name),
		}
	case process.Queues != nil && slices.Contains(look.Hanging(process, item.Kind), item.ID.String()):
		return Wait{WaitsFor: "has outlasted its timeout", Since: item.Reconciling.LastTransitionTime.UTC(), Fix: process.RestartFix()}
	case look.Running(item) > 0:
		return Wait{WaitsFor: "is being fetched", Since: item.Reconciling.LastTransitionTime.UTC()}
	default:
		return sourceQueueWait(look, process, item)
	}
}

// sourceQueueWait is for a source that shows nothing wrong. One whose poll is overdue stays Ready.
func sourceQueueWait(look *sources.Look, p sources.Process, item *snapshot.Item) Wait {
	var w Wait
	if item.Pending {
		w = Wait{WaitsFor: "has a change that source-controller has yet to pick up", Since: item.Edited.UTC()}
	}
	switch {
	case p.Queues == nil:
	case look.Held(p, item.Kind):
		w.WaitsFor = fmt.Sprintf("is polled late: all %d %s workers of %s are held%s",
			p.Workers, item.Kind, p.Name, look.Holders(p, item.Kind))
		w.Fix = events.MoreSourceWorkers
	case look.Hangs(p, item.Kind) && len(look.Hanging(p, item.Kind)) == 0:
		w.WaitsFor = fmt.Sprintf("may be stuck: a %s worker of %s has outlasted every timeout, and no status shows on which source",
			item.Kind, p.Name)
		w.Fix = p.RestartFix()
	}
	return w
}

// fluxSourceNames are the words that the flux command has for the kinds of source.
var fluxSourceNames = map[string]string{
	"GitRepository":  "git",
	"OCIRepository":  "oci",
	"HelmRepository": "helm",
	"HelmChart":      "chart",
}

func resumeSource(item *snapshot.Item) string {
	name, special := fluxSourceNames[item.Kind]
	if !special {
		name = strings.ToLower(item.Kind)
	}
	return fmt.Sprintf("flux resume source %s -n %s %s", name, item.Namespace, item.Name)
}
