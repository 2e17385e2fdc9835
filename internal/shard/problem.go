package shard

// Problem is something about an install that a person has to know, and what
// they can do about it.
type Problem struct {
	// Reason is one of the Reason constants, fit for an event.
	Reason  string `json:"reason"`
	Message string `json:"message"`
	Fix     string `json:"fix"`
}

// Reasons that prevent sharding.
const (
	// ReasonNoSource means that no Deployment runs the main helm-controller.
	ReasonNoSource = "NoSource"
	// ReasonManySources means that several Deployments could be the source.
	ReasonManySources = "ManySources"
	// ReasonUnreadableSource means that the source's arguments cannot be read,
	// or that the named source is itself a shard.
	ReasonUnreadableSource = "UnreadableSource"
	// ReasonTooOld means that helm-controller is older than 1.0.
	ReasonTooOld = "TooOld"
	// ReasonSelectorOverlap means that the source would run a shard's releases too.
	ReasonSelectorOverlap = "SelectorOverlap"
	// ReasonRequestAboveLimit means that a shard would request more than its limit.
	ReasonRequestAboveLimit = "RequestAboveLimit"
	// ReasonUnreachableAddress means that a loopback address cannot be reached
	// from another pod.
	ReasonUnreachableAddress = "UnreachableAddress"
	// ReasonSelectsShards means that the source Deployment's pod selector
	// matches labels that a shard cannot do without.
	ReasonSelectsShards = "SelectsShards"
)

// Reasons of warnings, which do not prevent sharding.
const (
	// ReasonNoCrossShardDependsOn means that dependsOn works only within a shard.
	ReasonNoCrossShardDependsOn = "NoCrossShardDependsOn"
	// ReasonHiddenSetting means that a setting is not in the Deployment itself,
	// so that shards inherit it unchecked.
	ReasonHiddenSetting = "HiddenSetting"
	// ReasonDroppedContainer means that shards lack a container that
	// helm-controller may rely on.
	ReasonDroppedContainer = "DroppedContainer"
	// ReasonSharedVolume means that shards share a volume claim with the source.
	ReasonSharedVolume = "SharedVolume"
	// ReasonNarrowedToleration means that shards tolerate fewer taints than the source.
	ReasonNarrowedToleration = "NarrowedToleration"
	// ReasonNetworkPolicy means that a NetworkPolicy may cut shards off.
	ReasonNetworkPolicy = "NetworkPolicy"
)
