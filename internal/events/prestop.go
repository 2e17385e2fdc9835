package events

import "flux-sharder/internal/object"

// ShellAnnotation is "true" or "false" on a pod template whose author knows whether the controller's image has sh and wget.
const ShellAnnotation = object.Manager + "/shell"

const (
	abruptStop  = "an eviction or a rollout may abort a running action"
	useAnyShell = "run {program} from an image with sh and wget, such as Flux's own, " +
		"or use flux-sharder drain on a shard before its node is drained"
)

// NoShell reports, in status only, that the shards' image is known to have no shell,
// so that they do not wait for their workers before they stop.
func (w Words) NoShell(image string) Event {
	return w.event(Warning, "NoShell", nil, "the image %s has no shell for the shards' preStop hook: "+abruptStop, image).
		fix(w.Sprintf(useAnyShell))
}

// PreStopFailed reports, in status only, that the kubelet has lately recorded a failure of a shard's preStop hook,
// as it does in an image with no shell.
func (w Words) PreStopFailed(keys []string) Event {
	return w.event(Warning, "PreStopFailed", nil,
		"the preStop hook of %s has failed, as it does in an image with no shell or no wget: "+abruptStop, Some(keys, 8)).
		fix(w.Sprintf(useAnyShell +
			"; if the image has both, a preStop hook of your own failed, or the pod was killed while it waited"))
}

// PreStopNeedsShell reports that shards run the user's own preStop hook through a shell, which their image is not known to have.
func (w Words) PreStopNeedsShell(main deployment, image string) Event {
	return w.event(Warning, "PreStopNeedsShell", main,
		"shards run your preStop hook through sh, so it does not run if the image %s has no shell", image).
		fix("annotate the main controller's pod template with " + ShellAnnotation +
			`: "true" if the image has sh and wget, or with "false" to have shards keep your hook as it is`)
}
