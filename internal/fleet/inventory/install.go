package inventory

import (
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/labels"

	"flux-sharder/internal/clone"
	"flux-sharder/internal/events"
	"flux-sharder/internal/snapshot"
)

// install is what the main Deployment and the Services amount to.
type install struct {
	version  string
	main     *clone.Main
	template *clone.Template
	// missing means that main is the last one seen.
	missing, tooOld    bool
	problems, warnings []events.Event
}

func (last install) read(settings *Settings, snap *snapshot.Snapshot) install {
	next := install{version: snap.APIServerIP + "," + strings.Join(snap.Versions(), ",")}
	if next.version == last.version {
		return last
	}
	next.main, next.problems = settings.Program.FindMain(snap.Deployments, settings.Namespace, settings.MainName)
	switch {
	case next.main != nil:
		old := next.main.CheckVersion()
		template, problems := clone.Clone(next.main, clone.Surroundings{Services: snap.Services, APIServerIP: snap.APIServerIP}, settings.Clone)
		next.template, next.problems, next.warnings, next.tooOld = template, slices.Concat(old, problems), next.main.Warnings(), len(old) > 0
	case next.problems[0].Reason == events.ReasonNoMain && last.main != nil && !last.tooOld:
		next.main, next.missing, next.problems[0].Deployment = last.main, true, last.main.Deployment
	}
	return next
}

// judgeInstall sets the mode, and reports everything that is wrong with the install.
func (inv *Inventory) judgeInstall(now time.Time, in *install) {
	if in.main == nil {
		inv.Blocked, inv.Events = true, append(inv.Events, in.problems...)
		return
	}
	inv.MainReady = !in.missing && !ScaledToZero(in.main.Deployment) && in.main.Deployment.Status.ReadyReplicas > 0
	problems := in.problems
	if inv.Count == 0 && !in.missing && !in.tooOld {
		problems = nil // handing back needs no template
	} else {
		for _, warning := range in.warnings {
			warning.Remark = true
			inv.Events = append(inv.Events, warning)
		}
	}
	overlap := in.main.CheckSelector(inv.keysInUse())
	inv.Events = slices.Concat(inv.Events, problems, overlap)
	inv.Overlap, inv.Blocked = len(overlap) > 0, len(problems)+len(overlap) > 0
	if !in.tooOld {
		inv.Mode = inv.chooseMode(now, len(problems) > 0)
	}
}

func (inv *Inventory) chooseMode(now time.Time, noTemplate bool) Mode {
	switch pod := inv.oldMainPod(now); {
	case inv.Overlap && (!inv.Settings.Preview || noTemplate):
		return Overlapping
	case ScaledToZero(inv.Main.Deployment):
		return Parked
	case !inv.Overlap && pod != "":
		inv.Events = append(inv.Events, inv.Say.MainRollingOut(inv.Main.Deployment, pod))
		return Frozen
	case noTemplate:
		return NoTemplate
	default:
		return Normal
	}
}

// keysInUse are the keys that the main controller must not watch.
func (inv *Inventory) keysInUse() (keys []string) {
	for _, sh := range inv.Shards {
		if inv.Count > 0 && !sh.Foreign() && (sh.Wanted || sh.Managed()) {
			keys = append(keys, sh.Key)
		}
	}
	return keys
}

// oldMainPod names a pod of the main controller that overlaps the shards although its template no longer does.
func (inv *Inventory) oldMainPod(now time.Time) string {
	pods := inv.workloads.readings[inv.Main.Deployment.UID].pods
	for _, p := range inv.workloads.pods {
		// A shard made by hand may have the main controller's pod labels, but names its keys.
		if pods != nil && pods.Matches(labels.Set(p.Labels)) && len(p.keys) == 0 && !p.overdue(now) && slices.ContainsFunc(inv.keysInUse(), p.watches) {
			return p.Name
		}
	}
	return ""
}
