package events

import (
	"strings"
	"time"

	"flux-sharder/internal/object"
	"flux-sharder/internal/timing"
)

// NoMain reports that no Deployment, or not the named one, runs the main controller.
func (w Words) NoMain(namespace, name string) Event {
	if name != "" {
		return w.event(Error, ReasonNoMain, nil, "there is no Deployment %s/%s that runs {program}", namespace, name).
			fix(w.Sprintf("correct --{prefix}source-deployment or --flux-namespace, " +
				"or leave out --{prefix}source-deployment to have it found"))
	}
	return w.event(Error, ReasonNoMain, nil, "no Deployment in namespace %s runs the main {program}", namespace).
		fix("install Flux there, or name its namespace with --flux-namespace")
}

// ManyMains reports that several Deployments could be the main controller.
func (w Words) ManyMains(namespace string, names []string) Event {
	return w.event(Error, "ManySources", nil,
		"several Deployments in namespace %s run {program} and are no shards: %s", namespace, strings.Join(names, ", ")).
		fix(w.Sprintf("name the main one with --{prefix}source-deployment"))
}

// UnreadableMain reports that the main controller's arguments cannot be read, or the one named is a shard.
func (w Words) UnreadableMain(message, fix string) Event {
	return w.event(Error, "UnreadableSource", nil, "%s", message).fix(fix)
}

// TooOld reports that the main controller is too old for safe moves.
func (w Words) TooOld(main deployment, image, oldest, flux string) Event {
	return w.event(Error, "TooOld", main,
		"%s runs %s, but {object}s can be moved safely only with {program} %s or later", Name(main), image, oldest).
		fix("upgrade to Flux " + flux + " or later")
}

// SelectorOverlap reports that the main controller would run the shards' objects too.
func (w Words) SelectorOverlap(main deployment, has string, keys []string, fix string) Event {
	return w.event(Error, "SelectorOverlap", main,
		"%s has %s, so it would also run the {object}s of %s; change it, also in whatever installs Flux",
		Name(main), has, Some(keys, 8)).
		fix(fix)
}

// SelectorIgnored reports that this version of the controller ignores its label selector when it watches one namespace.
func (w Words) SelectorIgnored(main deployment, image, flux string) Event {
	return w.event(Error, "SelectorIgnored", main,
		"%s ignores --watch-label-selector under --watch-all-namespaces=false, so every shard would run every {object}", image).
		fix("upgrade to a Flux later than " + flux +
			", or remove --watch-all-namespaces=false; until then, remove any shards with flux-sharder drain --all")
}

// RequestAboveLimit reports that a shard would request more CPU or memory than its limit.
func (w Words) RequestAboveLimit(main deployment, pool, resource, request, limit string) Event {
	return w.event(Error, "RequestAboveLimit", main,
		"in pool %s, a shard's %s request (%s) would be above its limit (%s)", pool, resource, request, limit).
		fix(w.Sprintf("lower --{prefix}shard-%[1]s-request or raise --{prefix}shard-%[1]s-limit; "+
			"a pool's own resources outrank those flags",
			resource))
}

// BadPodPatch reports that a pool's podPatch does not fit the main controller's pod, so that the pool's shards stay as they are.
func (w Words) BadPodPatch(main deployment, pool string, err error) Event {
	return w.event(Error, "BadPodPatch", main, "the podPatch of pool %s cannot be applied: %v", pool, err).
		fix("correct it in the file of pools")
}

// UnreachableAddress reports that the main controller uses a loopback address that no shard could reach.
func (w Words) UnreachableAddress(main deployment, message, fix string) Event {
	return w.event(Error, "UnreachableAddress", main, "%s", message).fix(fix)
}

// SelectsShards reports that the main Deployment's pod selector matches labels that a shard needs.
func (w Words) SelectsShards(main deployment, selector string) Event {
	return w.event(Error, "SelectsShards", main,
		"the pod selector of %s (%s) would select the shards' pods too", Name(main), selector).
		fix("recreate it with a selector on a label of its own, such as app=" + w.Program)
}

// NoCrossShardDependsOn reports that this version of the controller follows dependsOn only within a shard.
func (w Words) NoCrossShardDependsOn(main deployment, image, flux, otherwise string) Event {
	return w.event(Warning, "NoCrossShardDependsOn", main, "%s cannot follow dependsOn to a {object} on another shard", image).
		fix(w.Sprintf("upgrade to Flux %s or later, or %s", flux, otherwise))
}

// NarrowedToleration reports that shards tolerate fewer taints than the main controller.
func (w Words) NarrowedToleration(main deployment) Event {
	return w.event(Warning, "NarrowedToleration", main,
		"%s tolerates every taint; shards do not, so that they leave a dead node", Name(main)).
		fix("if shards stay Pending, add a toleration with the taint's key to the main controller")
}

// HiddenSetting reports that a setting is not in the main Deployment itself, so that shards inherit it unchecked.
func (w Words) HiddenSetting(main deployment, names []string) Event {
	return w.event(Warning, "HiddenSetting", main,
		"%s does not show the values of %s, so shards inherit them unchecked", Name(main), strings.Join(names, ", ")).
		fix("if they hold a loopback or node-local address, write it into the container's env or args instead")
}

// DroppedContainer reports that shards lack a container that the controller may rely on.
func (w Words) DroppedContainer(main deployment, name, use string) Event {
	return w.event(Warning, "DroppedContainer", main, "shards run {program} alone, without container %s, which %s", name, use).
		fix(w.Sprintf("if {program} needs it, run it behind a Service or have a webhook inject it; " +
			"files can come from an init container that mounts no other volume claim"))
}

// DroppedSetting reports that shards lack a setting of the main controller's pod that the controller may rely on.
func (w Words) DroppedSetting(main deployment, what, why, fix string) Event {
	return w.event(Warning, "DroppedSetting", main, "shards do not keep the main controller's %s: %s", what, why).fix(fix)
}

// LoopbackSetting reports that shards inherit a loopback address,
// which led to the main controller's node or to another container of its pod.
func (w Words) LoopbackSetting(main deployment, names []string) Event {
	return w.event(Warning, "LoopbackSetting", main,
		"shards inherit a loopback address in %s, but share neither the node's network nor the other containers of %s",
		strings.Join(names, ", "), Name(main)).
		fix("give an address that other pods can reach")
}

// DroppedLabel reports, in plan and render only, that a policy selects the main controller's pod by a label that shards lack.
func (w Words) DroppedLabel(policy, path string, labels []string, shards string) Event {
	return w.event(Warning, "DroppedLabel", nil,
		"%s selects on %s at %s, so it treats shards differently: "+
			"they lack that label, which marks the main controller's pod or its owner",
		policy, strings.Join(labels, ", "), path).
		fix("if it is meant for shards too, have it or a copy of it select " + shards)
}

// PoliciesUnread reports, in plan and render only, that some kinds of policy could not be read.
func (w Words) PoliciesUnread(why string) Event {
	return w.event(Warning, "PoliciesUnread", nil, "some policies were not checked for pod labels that shards lack: %s", why).
		fix("run this as someone who may list them, or give them to render with -f")
}

// MainIsResized reports that the main controller's pod is given more than its template says, and shards are not.
func (w Words) MainIsResized(main deployment, by string, flags []string) Event {
	set := w.Sprintf("--{prefix}shard-memory-request, --{prefix}shard-memory-limit and those for CPU " +
		"to what the main controller's pod runs with")
	if len(flags) > 0 {
		set = strings.Join(flags, " ")
	}
	return w.event(Warning, ReasonMainIsResized, main,
		"%s sizes the pod of %s, but shards get the resources in its template", by, Name(main)).
		after(timing.Persistent).
		fix("set " + set + ", or the chart's values of those names, or a pool's resources")
}

// PoolAccount reports, in plan only, that the service account of a pool's shards is missing, lacks a permission,
// or could not be checked.
func (w Words) PoolAccount(pool, account, fault string) Event {
	return w.event(Warning, "PoolAccount", nil, "the shards of pool %s run as ServiceAccount %s, which %s", pool, account, fault).
		fix("create it with the bindings under \"A pool's permissions\" in docs/operations.md")
}

// NamespaceGuessed reports, in render only, that the input does not name Flux's namespace.
func (w Words) NamespaceGuessed(main deployment) Event {
	return w.event(Warning, "NamespaceGuessed", nil,
		"the input gives Deployment %s no namespace, so the shards and their addresses assume %s", main.Name, main.Namespace).
		fix("name Flux's namespace with --flux-namespace")
}

// ShardLeftOut reports, in render only, that a shard is not printed because another Deployment has its name or its key.
func (w Words) ShardLeftOut(name, why string) Event {
	return w.event(Warning, "ShardLeftOut", nil, "%s is left out: %s", name, why).
		fix(w.Sprintf("keep that Deployment; or delete it while none of its {object}s is in an action, and render again without it"))
}

// ShardMayOverlap reports, in render only, that another controller may run the printed shards' objects too.
func (w Words) ShardMayOverlap(other, why string) Event {
	return w.event(Warning, "ShardMayOverlap", nil, "Deployment %s may run the shards' {object}s too: %s", other, why).
		fix("give it, in plain args, a --watch-label-selector with !" + object.KeyLabel + " or with a key of its own")
}

// SharedVolume reports that shards share a volume claim with the main controller.
func (w Words) SharedVolume(main deployment, claim string) Event {
	return w.event(Warning, "SharedVolume", main,
		"{program} mounts the claim %s, so every shard does, which may tie them to one node", claim).
		fix(w.Sprintf("give {program} an emptyDir, or make the claim ReadWriteMany"))
}

// NetworkPolicy reports, in plan and render only, that a NetworkPolicy may cut shards off or could not be read.
func (w Words) NetworkPolicy(message, fix string) Event {
	return w.event(Warning, "NetworkPolicy", nil, "%s", message).fix(fix)
}

// MainScaledToZero reports that the main controller has no replicas, and the shards follow it.
func (w Words) MainScaledToZero(main deployment, wait time.Duration) Event {
	return w.event(Warning, ReasonParked, main,
		"%s has no replicas: the shards follow it as they become idle, or else after %s, and no {object} moves", main.Name, wait).
		fix("scale it up again, and the shards return")
}

// MainRollingOut reports that an old pod of the main controller would still run the shards' objects.
func (w Words) MainRollingOut(main deployment, pod string) Event {
	return w.event(Warning, "SourceRollingOut", main,
		"pod %s still has a --watch-label-selector that matches the shards' {object}s: nothing is labelled", pod).
		fix("wait for the rollout of " + main.Name + " to finish")
}

// OtherOperator reports that another operator is sharding this cluster, so that this one changes nothing.
func (w Words) OtherOperator(main deployment, name, lease, fix string) Event {
	return w.event(Error, "OtherOperator", main,
		"%s is running, as its Lease %s is being renewed: nothing is changed, since two operators would undo each other",
		name, lease).
		fix(fix)
}

// OtherWebhook reports that another operator's webhook is still registered.
func (w Words) OtherWebhook(main deployment, name, webhook string) Event {
	return w.event(Warning, "OtherWebhook", main,
		"the webhook of %s is still registered: with nothing behind it, it can delay each new {object} by 5 s", name).
		fix("once that operator is gone, run kubectl delete mutatingwebhookconfiguration " + webhook)
}

// ForeignService reports that the Service which the shards need is someone else's.
func (w Words) ForeignService(main deployment, name string) Event {
	return w.event(Warning, "ForeignService", main,
		"the Service %s is not ours and is left as it is, but the shards depend on it", name).
		fix("delete it to have flux-sharder create its own")
}

// MainGone reports that the main controller's Deployment has been deleted, and the shards follow it.
func (w Words) MainGone(namespace string) Event {
	return w.event(Warning, "MainGone", nil,
		"the main {program} is gone from namespace %s: "+
			"the shards stop as they become idle, so that they do not hinder an uninstall of Flux",
		namespace).
		fix("install Flux again, and the shards return; or remove them with flux-sharder drain --all")
}

// MainNotLeading reports that the main controller's pod is Ready and does not hold its Lease, so that it reconciles nothing.
func (w Words) MainNotLeading(main deployment, why string) Event {
	return w.event(Error, ReasonNotLeading, main, "%s is Ready and reconciles nothing: %s", Name(main), why).
		after(timing.Persistent).
		fix("delete the pod that has the Lease if it is a leftover, and see the logs of the main controller")
}

// MainHeld reports that the main controller has come to select the shards' objects,
// and is kept from starting until they have left the shards.
func (w Words) MainHeld(main deployment) Event {
	return w.event(Warning, "MainHeld", main,
		"took the Lease of %s, which now selects the shards' {object}s too: "+
			"it starts once they have finished their actions and left",
		Name(main)).
		fix("wait, or give it back its --watch-label-selector")
}

// UnreadableController reports that the arguments of another controller cannot be read,
// so that its selector is known by its Lease at best.
func (w Words) UnreadableController(shard deployment, why, selector string) Event {
	consequence := "it may run any key, so no shard is created, and keys that have no shard of ours are left alone"
	if selector != "" {
		consequence = "its Lease shows that it selects " + selector + ", and those are left alone"
	}
	return w.event(Warning, "UnreadableController", shard,
		"cannot read the arguments of %s (%s): %s", Name(shard), why, consequence).
		fix(w.Sprintf("give {program} its flags in the container's args, with no shell and no values from a ConfigMap or Secret"))
}

// OverlappingController reports that another controller selects by labels of its own, and would run the shards' objects too.
func (w Words) OverlappingController(shard deployment, selector string) Event {
	return w.event(Warning, "OverlappingController", shard,
		"%s selects %q, which a shard's {object}s can match too: the shards that it overlaps are not used", Name(shard), selector).
		fix("add !" + object.KeyLabel +
			" to its --watch-label-selector, or give the main controller a selector that excludes its own")
}

// KeyOverridden reports that a Flux controller is set to remove the key from whatever it applies.
func (w Words) KeyOverridden(shard deployment, value string) Event {
	return w.event(Warning, "KeyOverridden", shard,
		"%s has --override-manager=%s, which is a prefix of %s: it takes the key off each {object} that it applies",
		Name(shard), value, object.Manager).
		fix("name the manager that is meant in full, or remove that flag")
}

// FeatureOff reports that shards run without a feature gate that the main controller has.
func (w Words) FeatureOff(main deployment, gate string) Event {
	return w.event(Warning, "FeatureOff", main,
		"shards run with the feature gate %s off: a placeholder key that is applied again would cancel a running action", gate).
		fix(w.Sprintf("to keep the gate, take the placeholder keys out of Git and the charts, and drop --{prefix}adopt-keys"))
}
