package sources

import (
	"maps"
	"slices"

	"flux-sharder/internal/clone"
	"flux-sharder/internal/events"
	"flux-sharder/internal/fleet/inventory"
	"flux-sharder/internal/object"
	"flux-sharder/internal/snapshot"
)

// Unsharded is a controller that has no shards of ours. A key can land on its objects all
// the same, as the commonMetadata of a Kustomization labels everything that it applies.
type Unsharded struct {
	Program   *clone.Program
	Resources []snapshot.Resource
}

const imageGroup = "image.toolkit.fluxcd.io"

// NeverSharded are those of Flux's controllers that take a label selector, and that flux-sharder does not shard.
var NeverSharded = []Unsharded{
	{Program: Program, Resources: Resources},
	{
		Program: &clone.Program{Say: events.Words{Program: "image-reflector-controller"}},
		Resources: []snapshot.Resource{
			{Kind: "ImageRepository", Name: "imagerepositories", Group: imageGroup, Versions: []string{"v1", "v1beta2"}},
			{Kind: "ImagePolicy", Name: "imagepolicies", Group: imageGroup, Versions: []string{"v1", "v1beta2"}},
		},
	},
	{
		Program: &clone.Program{Say: events.Words{Program: "image-automation-controller"}},
		Resources: []snapshot.Resource{
			{Kind: "ImageUpdateAutomation", Name: "imageupdateautomations", Group: imageGroup, Versions: []string{"v1", "v1beta2"}},
		},
	},
}

// Watchers are the Deployments in Flux's namespace that run one program.
type Watchers []inventory.Controller

// MayMissKeys reports whether a key can hide an object from all the controllers. It is false if that is not known.
func (all Watchers) MayMissKeys() bool {
	seesEverything := func(c inventory.Controller) bool { return c.Selector == nil || c.Selector.Empty() }
	return len(all) > 0 && !slices.ContainsFunc(all, seesEverything)
}

// Namespace returns the only namespace that the controllers watch, or "" for all.
func (all Watchers) Namespace() string {
	if len(all) == 0 || slices.ContainsFunc(all, func(c inventory.Controller) bool { return c.AllNamespaces }) {
		return ""
	}
	return all[0].Deployment.Namespace
}

// Miss reports whether a controller would reconcile an item if it had no key, and none does with its key.
func (all Watchers) Miss(item *snapshot.Item) bool {
	anySelects := func(labels map[string]string) bool {
		return slices.ContainsFunc(all, func(c inventory.Controller) bool { return c.Selects(item.Namespace, labels) })
	}
	withoutKey := maps.Clone(item.Labels)
	delete(withoutKey, object.KeyLabel)
	return all.MayMissKeys() && anySelects(withoutKey) && !anySelects(item.Labels)
}

// Strays returns an error for each key that hides some of the items, which are of one kind.
func (all Watchers) Strays(program *clone.Program, items []*snapshot.Item) []events.Event {
	byKey := map[string][]string{}
	for _, item := range items {
		if key := item.Labels[object.KeyLabel]; all.Miss(item) {
			byKey[key] = append(byKey[key], item.String())
		}
	}
	var found []events.Event
	for _, key := range slices.Sorted(maps.Keys(byKey)) {
		found = append(found, program.Say.KeyWithoutController(key, byKey[key]))
	}
	return found
}
