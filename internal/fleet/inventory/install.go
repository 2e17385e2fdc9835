package inventory

import (
	"cmp"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"

	"flux-sharder/internal/clone"
	"flux-sharder/internal/events"
	"flux-sharder/internal/fleet/shards"
	"flux-sharder/internal/object"
	"flux-sharder/internal/snapshot"
	"flux-sharder/internal/timing"
)

// install is what the main Deployment and the Services amount to.
type install struct {
	version      string
	main         *clone.Main
	surroundings clone.Surroundings
	source       string
	problems     []events.Event
	tooOld       bool
	// missingSince is since when no Deployment at all has run a main controller. main is the last one seen then.
	missingSince time.Time
	// accompanied means that Flux's other controllers have been seen in Deployments of their own, and alone that none is left.
	accompanied, alone bool
	// clones holds what has been made of the main controller for each pool.
	clones map[object.Pool]cloned
}

type cloned struct {
	template           *clone.Template
	problems, warnings []events.Event
}

// readInstall returns last unless a Deployment or Service has changed.
func readInstall(now time.Time, last install, settings *Settings, snap *snapshot.Snapshot) install {
	version := snap.APIServerIP + "," + strings.Join(snap.Versions(), ",")
	if version == last.version {
		return last
	}
	next := install{
		version:      version,
		surroundings: clone.Surroundings{Services: snap.Services, APIServerIP: snap.APIServerIP},
		clones:       map[object.Pool]cloned{},
	}
	next.main, next.problems = settings.Program.FindMain(snap.Deployments, settings.Namespace, settings.MainName)
	switch {
	case next.main != nil:
		next.problems = next.main.CheckVersion()
		next.tooOld = len(next.problems) > 0
		next.source = clone.SourceRevision(next.main, next.surroundings, settings.Shared)
	case noMainAtAll(settings, snap):
		next.missingSince = cmp.Or(last.missingSince, now)
		if last.main != nil && !last.tooOld {
			next.main = last.main
			next.problems[0].Deployment = last.main.Deployment
		}
	}
	next.alone = !slices.ContainsFunc(snap.Deployments, func(d appsv1.Deployment) bool {
		isMain := next.main != nil && d.UID == next.main.Deployment.UID
		return clone.PartOfFlux(&d) && d.DeletionTimestamp == nil && !isMain
	})
	next.accompanied = last.accompanied || next.main != nil && !next.alone
	return next
}

// noMainAtAll tells a main controller that is gone from one that has another name than the settings say, or has a twin.
// Another controller that is no shard may be the replacement of a deleted one, so the shards run on beside it.
func noMainAtAll(settings *Settings, snap *snapshot.Snapshot) bool {
	main, problems := settings.Program.FindMain(snap.Deployments, settings.Namespace, "")
	return main == nil && problems[0].Reason == events.ReasonNoMain
}

// cloneFor clones the main controller for a pool, once for each version of the install.
func (in *install) cloneFor(pool WantedPool) cloned {
	c, known := in.clones[pool.Clone.Pool]
	if known || in.main == nil || !in.missingSince.IsZero() || pool.Removed {
		return c
	}
	c.template, c.problems = clone.Clone(in.main, in.surroundings, pool.Clone)
	c.warnings = append(in.main.Warnings(pool.Clone), c.template.Differences()...)
	in.clones[pool.Clone.Pool] = c
	return c
}

// judgeAbsence says whether a missing main controller will stay away. The wait is for the sake of running shards, so it
// does not begin again after a restart that finds them stopped. An uninstall of Flux leaves no time for it: it
// takes the objects' finalizers off within seconds, and a shard would put them back.
func (inv *Inventory) judgeAbsence(now time.Time, in *install) {
	inv.MainMissing = !in.missingSince.IsZero()
	if !inv.MainMissing {
		return
	}
	running := slices.ContainsFunc(inv.Shards, func(sh *shards.Shard) bool { return sh.Managed() && !sh.Stopped() })
	stoppedBefore := in.main == nil && slices.ContainsFunc(inv.Shards, (*shards.Shard).Stopped)
	inv.FluxGone = in.accompanied && in.alone
	inv.MainGone = inv.FluxGone || now.Sub(in.missingSince) >= timing.Lasting || !running || stoppedBefore
}
