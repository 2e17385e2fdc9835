package events

import (
	"time"

	"flux-sharder/internal/object"
	"flux-sharder/internal/timing"
)

// ShardsResized reports that --shards=auto has changed the count.
func (w Words) ShardsResized(main deployment, pool string, from, to int, why string) Event {
	return w.event(Info, "ShardsResized", main, "pool %s is going from %d to %d shards: %s", pool, from, to, why)
}

// OneShard reports that a count of auto has come to one shard, which neither isolates nor fails over.
func (w Words) OneShard(main deployment, pool string) Event {
	return w.event(Warning, "OneShard", main,
		"auto gives pool %s one shard, so a stuck tenant has no other to be kept from, and a crash none to fail over to", pool).
		fix("set --" + w.Flag("min-shards") + "=2, or minShards in the pool")
}

// ShardCreated reports that a shard's Deployment was created.
func (w Words) ShardCreated(shard deployment, key, main string) Event {
	return w.event(Info, "ShardCreated", shard, "created %s from %s", key, main)
}

// ShardDeleted reports that a shard was deleted: a surplus one that was empty,
// or any in a drain after the main controller has gone.
func (w Words) ShardDeleted(shard deployment, key, why string) Event {
	return w.event(Info, "ShardDeleted", shard, "deleted %s, as %s", key, why)
}

// ShardRetired reports that an adopted Deployment which could not become a shard was empty, and was deleted.
func (w Words) ShardRetired(shard deployment) Event {
	return w.event(Info, "ShardRetired", shard, "deleted %s, whose {object}s have all moved to the shards", shard.Name)
}

// RetiringShardDown reports that a Deployment which is being replaced is down, and cannot be fenced.
func (w Words) RetiringShardDown(shard deployment) Event {
	return w.event(Warning, "RetiringShardDown", shard,
		"Deployment %s is not Ready and cannot be fenced: the {object}s that it left marked as running stay on it", shard.Name).
		fix("scale it to zero, and they move")
}

// ShardParked reports that a shard has followed the main controller to zero replicas.
func (w Words) ShardParked(shard deployment, key string) Event {
	return w.event(Info, "ShardParked", shard, "scaled %s to zero, as the main controller is", key)
}

// ShardStopped reports that a shard which must be emptied was stopped, as it could not say that it has finished with its objects.
func (w Words) ShardStopped(shard deployment, key string) Event {
	return w.event(Info, ReasonStopped, shard,
		"stopped %s until its {object}s have left: "+
			"no answer has proved that none of them runs, and its pod finishes whatever does",
		key)
}

// ShardCrashed reports that a shard's process died, and that its Lease was freed for the next one.
func (w Words) ShardCrashed(shard deployment, key string) Event {
	return w.event(Warning, "ShardCrashed", shard, "the process of %s has died: its Lease is free for the next one", key).
		fix("see " + Describe(shard) + ", and the logs of its pod with --previous")
}

// CannotAsk reports that a controller's metrics cannot be read, so that no unclear object can leave it on an answer.
func (w Words) CannotAsk(shard deployment, name, why string) Event {
	return w.event(Warning, "CannotAsk", shard,
		"%s cannot be asked what it is running (%s): a {object} that is not at rest can leave only a shard that is stopped",
		name, why).
		fix(w.Sprintf("give {program} a --metrics-addr such as :8080, " +
			"and let the operator's pod reach that port in the NetworkPolicies"))
}

// ShardDeclared reports that a shard is left alone because Git or a chart still declares it.
func (w Words) ShardDeclared(shard deployment, by string) Event {
	return w.event(Warning, "ShardDeclared", shard,
		"Deployment %s is still declared in Git or a chart, as its %s shows: it and its {object}s are left alone", shard.Name, by).
		fix("turn pruning off for it, remove it from there, then take " + by + " off it and use --adopt-shards")
}

// ForeignShard reports that someone else's Deployment has the name or the key of one of our shards.
func (w Words) ForeignShard(shard deployment, adoptable bool) Event {
	if adoptable {
		return w.event(Warning, "ForeignShard", shard,
			"Deployment %s is a shard that is not ours: it and its {object}s are left alone", shard.Name).
			fix("pass --adopt-shards to take it over in place")
	}
	return w.event(Warning, "ForeignShard", shard,
		"Deployment %s has the name or the key of one of our shards and cannot be taken over: "+
			"it and those {object}s are left alone",
		shard.Name).
		fix("delete it, or give it another name and selector")
}

// ShardDrained reports that the command `drain` keeps a shard empty.
func (w Words) ShardDrained(shard deployment, key string) Event {
	return w.event(Warning, "ShardDrained", shard, "%s is drained and takes no {object}s", key).
		fix("run flux-sharder drain " + w.Shard(key) + " --undo")
}

// ShardSwitchedOff reports that someone paused a shard's Deployment or scaled it to zero.
func (w Words) ShardSwitchedOff(shard deployment, key string) Event {
	return w.event(Warning, "ShardSwitchedOff", shard,
		"someone paused %s or scaled it to zero: it stays so, and its {object}s move to other shards", key).
		fix("undo that with kubectl rollout resume or kubectl scale --replicas=1 on deployment/" + shard.Name)
}

// ShardDead reports that a shard has stopped renewing its Lease, and is being emptied.
func (w Words) ShardDead(shard deployment, key string, silence time.Duration, fix string) Event {
	return w.event(Warning, "ShardDead", shard, "%s has shown no sign of life for %s: its {object}s move away", key, silence).
		fix(fix)
}

// ShardCannotStart reports that a shard has no working pod, and Kubernetes says why.
func (w Words) ShardCannotStart(shard deployment, key, why, fix string) Event {
	return w.event(Warning, "ShardCannotStart", shard, "%s has no working pod: %s", key, why).
		after(timing.FluxLease.ShortTrial()).
		fix(fix)
}

// DownloadsFailing reports that a shard's objects cannot be downloaded, and no other controller is known to do better.
func (w Words) DownloadsFailing(shard deployment, key, address string) Event {
	return w.event(Warning, "DownloadsFailing", shard,
		"{object}s on %s cannot get their {artifact}s from %s: they stay unless another controller shows that it can",
		key, address).
		after(timing.Persistent).
		fix(w.Sprintf("see source-controller; " +
			"if it works, flux reconcile of a {object} on another controller shows that the shard is at fault"))
}

// ShardFlapping reports that a shard keeps restarting, and is being emptied.
func (w Words) ShardFlapping(shard deployment, key, fix string) Event {
	return w.event(Warning, "ShardFlapping", shard, "%s keeps restarting: its {object}s move away", key).fix(fix)
}

// ShardCannotFetch reports that a shard cannot download artifacts, and is being emptied.
func (w Words) ShardCannotFetch(shard deployment, key, address string) Event {
	return w.event(Warning, "ShardCannotFetch", shard,
		"{object}s that were installed cannot get their {artifact}s from %s on %s: they move away", address, key).
		fix("check that the Service, the NetworkPolicies and the proxy settings let a shard's pod reach that address")
}

// ShardFenced reports that the operator has taken a dead shard's Lease, to keep it from starting.
func (w Words) ShardFenced(shard deployment, key string) Event {
	return w.event(Info, "ShardFenced", shard, "took the Lease of %s, so that it cannot start while its {object}s leave", key)
}

// ShardPodDeleted reports that the operator has deleted a pod which lost its Lease and still claimed to run,
// so that it can write nothing if it thaws.
func (w Words) ShardPodDeleted(shard deployment, key, pod string) Event {
	return w.event(Warning, "ShardPodDeleted", shard,
		"deleted the pod %s, which has lost the Lease of %s and still claimed to run: the API server now refuses its writes",
		pod, key).
		fix("see whether its node is frozen or cut off")
}

// ShardFinishing reports that a shard's pod has been waiting for its workers for a Lease duration since it was deleted,
// and that the shard is being emptied.
func (w Words) ShardFinishing(shard deployment, key string) Event {
	return w.event(Info, "ShardFinishing", shard,
		"the pod of %s is being deleted, and waits for its running reconciles: its {object}s move away as they come to rest", key)
}

// ShardRecovering reports that a dead shard is back, and on probation.
func (w Words) ShardRecovering(shard deployment, key string) Event {
	return w.event(Info, "ShardRecovering", shard,
		"%s holds its Lease again, and gets work once it has stayed alive for a while", key)
}

// ShardRecovered reports that a shard takes work again.
func (w Words) ShardRecovered(shard deployment, key, was string) Event {
	return w.event(Info, "ShardRecovered", shard, "%s is no longer in the state %s, and takes work again", key, was)
}

// FallbackToMain reports that no shard takes work, so that the objects go back to the main controller.
func (w Words) FallbackToMain(main deployment, pool string) Event {
	return w.event(Warning, "FallbackToMain", main,
		"no shard of pool %s can take work: "+
			"its {object}s go back to the main controller, suspects excepted, and return when the shards do",
		pool).
		fix("see flux-sharder status for what is wrong with each shard")
}

// FallbackEnded reports that a shard takes work again after a fallback.
func (w Words) FallbackEnded(main deployment, pool string) Event {
	return w.event(Info, "FallbackEnded", main, "the {object}s of pool %s no longer go back to the main controller", pool)
}

// ShardRolling reports that a shard was given a new pod template.
func (w Words) ShardRolling(shard deployment, key, revision, why string) Event {
	return w.event(Info, "ShardRolling", shard, "rolling %s to revision %s: %s", key, revision, why)
}

// ShardRolled reports that a shard's new pod has passed its trial.
func (w Words) ShardRolled(shard deployment, key string) Event {
	return w.event(Info, "ShardRolled", shard, "the new pod of %s has taken and kept its Lease", key)
}

// ShardEmptying reports that a shard which is never idle is being emptied for its roll.
func (w Words) ShardEmptying(shard deployment, key string, wait time.Duration) Event {
	return w.event(Info, "ShardEmptying", shard, "%s was not idle within %s: its {object}s move away so that it can roll", key, wait)
}

// RolloutWaiting reports that a shard is never idle, and no other can take its objects.
func (w Words) RolloutWaiting(shard deployment, key string, wait time.Duration) Event {
	return w.event(Warning, "RolloutWaiting", shard,
		"%s was not idle within %s, and no other shard can take its {object}s: it rolls once it is idle", key, wait).
		fix(w.Sprintf("raise --{prefix}shards; " +
			"or suspend the {object}s that keep it busy, and it rolls when their running actions have ended"))
}

// RolloutHalted reports that a rollout has stopped at a shard whose new pod does not work.
func (w Words) RolloutHalted(shard deployment, key, revision, why, main string) Event {
	return w.event(Warning, "RolloutHalted", shard, "the rollout of revision %s stops at %s: %s", revision, key, why).
		fix(w.Sprintf("see %s; correct %s or the --{prefix}shard-* flags, and the rollout resumes", Describe(shard), main))
}

// RolloutQueued reports that a pool gets a change to the main controller or to the flags only after another pool has.
func (w Words) RolloutQueued(main deployment, pool, pilot string) Event {
	return w.event(Info, "RolloutQueued", main, "the shards of pool %s roll once those of pool %s have", pool, pilot)
}

// ShardBroughtBack reports that a deleted shard was created again, because a manifest has written its key back.
func (w Words) ShardBroughtBack(shard deployment, key, first string) Event {
	return w.event(Warning, "ShardBroughtBack", shard,
		"created %s again, as %s declares its key and had no controller", key, first).
		fix(w.Sprintf(unpin))
}

// ChangesIgnored reports that a controller is alive and has a free worker,
// while a change has waited for as long as a shard takes to be found dead.
func (w Words) ChangesIgnored(shard deployment, name, container string, first *object.Object) Event {
	return w.event(Warning, "ChangesIgnored", shard,
		"%s is alive and has a free worker, but the change of %s shows no sign of a reconcile", name, first.ID).
		fix(w.Sprintf("see %s; an error there about that {object} is its own, "+
			"and with none, restart the controller by deleting its pod",
			Logs(shard, container)))
}

// ShardRestarted reports that the operator has deleted the pod of a shard which ignored
// the changes of two groups and did nothing else.
func (w Words) ShardRestarted(shard deployment, key string) Event {
	return w.event(Warning, "ShardRestarted", shard, "deleted the pod of %s, which held its Lease and reconciled nothing", key).
		fix("if this repeats, see the log of its next pod")
}
