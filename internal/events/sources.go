package events

import "flux-sharder/internal/object"

// MoreSourceWorkers is the fix for sources that wait for a worker.
const MoreSourceWorkers = "give source-controller more workers: " +
	"flux-sharder plan --advise prints the patch, and flux-sharder top lists the slow sources"

// SourceWorkersHeld reports, in status only, that slow sources hold all of source-controller's workers for their kind,
// while others wait.
func (w Words) SourceWorkersHeld(name, kind string, workers int, holders string) Event {
	return w.event(Warning, "SourceWorkersHeld", nil,
		"all %d %s workers of %s are held%s: new commits and charts wait in its queue", workers, kind, name, holders).
		fix(MoreSourceWorkers)
}

// SourceWorkerHangs reports, in status only, that a reconcile in source-controller has
// outlasted the timeout of every source of its kind.
func (w Words) SourceWorkerHangs(name, kind string, sources []string, fix string) Event {
	holders := ""
	if len(sources) > 0 {
		holders = ", by " + Some(sources, 3)
	}
	return w.event(Warning, "SourceWorkerHangs", nil,
		"a %s worker of %s has been held for longer than any timeout%s", kind, name, holders).
		fix(fix)
}

// SourcesOutOfMemory reports, in status only, that source-controller has been killed for want of memory within the last hour.
func (w Words) SourcesOutOfMemory(name, fix string) Event {
	return w.event(Warning, "SourcesOutOfMemory", nil, "%s has been killed for want of memory within the last hour", name).fix(fix)
}

// SourcesDown reports, in status only, that source-controller has no working pod.
func (w Words) SourcesDown(name, why, fix string) Event {
	if why != "" {
		why = ": " + why
	}
	return w.event(Warning, "SourcesDown", nil, "%s has no working pod, so nothing is fetched or served%s", name, why).fix(fix)
}

// KeyWithoutController reports, in status and plan only, that a key hides sources,
// or objects of another kind that is not sharded, from their controller.
func (w Words) KeyWithoutController(key string, names []string) Event {
	return w.event(Error, "KeyWithoutController", nil,
		"no {program} watches the key %q, so nothing reconciles %s", key, Some(names, 5)).
		fix(RemoveStrayKey)
}

// RemoveStrayKey is the fix for an object whose kind is not sharded, and that has a key.
const RemoveStrayKey = "remove the label " + object.KeyLabel +
	" where it is declared; the commonMetadata of a Kustomization gives it to all that it applies"
