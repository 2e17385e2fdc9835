package config

import (
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"flux-sharder/internal/clone"
	"flux-sharder/internal/cozystack"
	"flux-sharder/internal/fleet"
	"flux-sharder/internal/fleet/autoscale"
	"flux-sharder/internal/fleet/placement"
	"flux-sharder/internal/object"
)

// maxObjectsPerShard bounds the number of objects that call for one shard under a count of auto.
const maxObjectsPerShard = 1_000_000

// kindValidator reads the flags and the pools of one kind.
type kindValidator struct {
	*validator
	*kindFlags
}

// flag spells one of the kind's flags for a message.
func (k *kindValidator) flag(name string) string { return "--" + k.kind.Say.Flag(name) }

func (k *kindValidator) isSet(name string) bool { return k.flags.set.Changed(k.kind.Say.Flag(name)) }

func (k *kindValidator) setting(name, text string) setting {
	return k.flagSetting(k.kind.Say.Flag(name), text)
}

// readKind adds the kind's own flags and pools to the settings that all kinds share.
func (k *kindValidator) readKind(s fleet.Settings) Kind {
	s.Program = k.kind.Program
	s.MainName = k.mainName
	if k.mainName != "" && len(validation.IsDNS1123Subdomain(k.mainName)) > 0 {
		k.reject("%s is not the name of a Deployment: give the bare name, such as %s",
			k.setting("source-deployment", k.mainName), k.kind.Say.Program)
	}
	s.Clone.Concurrent = k.concurrent
	if k.concurrent < 0 {
		k.reject("%s=%d is negative: give 1 or more, or leave it out to inherit", k.flag("shard-concurrent"), k.concurrent)
	}
	if k.isSet(shardsFlag) {
		s.Shards, s.Auto = k.readCount(k.setting(shardsFlag, k.shards))
	}
	k.readResource(&s.Clone.Resources, corev1.ResourceCPU,
		k.setting("shard-cpu-request", k.cpuRequest), k.setting("shard-cpu-limit", k.cpuLimit))
	k.readResource(&s.Clone.Resources, corev1.ResourceMemory,
		k.setting("shard-memory-request", k.memoryRequest), k.setting("shard-memory-limit", k.memoryLimit))
	k.readPolicy(&s)
	s.Clone.Placeholders = len(s.Policy.AdoptKeys) > 0
	s.Shared = s.Clone

	result := Kind{Kind: k.kind, Settings: s, Sharded: k.isSet(shardsFlag), CountFlag: k.shards}
	k.addPools(&result)
	result.Settings.Policy.Pins = k.readPins(result.Settings.Pools)
	return result
}

// readPolicy sets which objects are sharded, and which of them stay together.
func (k *kindValidator) readPolicy(s *fleet.Settings) {
	var profiles []*placement.Profile
	if k.hasCozystackProfile() {
		profiles = append(profiles, cozystack.Profile)
	}
	s.Policy.GroupBy = k.readGroupBy(k.setting("group-by", k.groupBy), s.Namespace, profiles...)
	s.Policy.NamespaceSelector = k.readSelector(k.setting("namespace-selector", k.namespaceSelector))
	s.Policy.ObjectSelector = k.readSelector(k.setting("release-selector", k.objectSelector))
	s.Policy.AdoptKeys = k.adoptKeys
	if k.hasCozystackProfile() {
		cozystack.Adjust(s)
	}
	s.Policy.AdoptKeys = k.readAdoptKeys(s.Policy.AdoptKeys)
}

func (k *kindValidator) readGroupBy(s setting, fluxNamespace string, profiles ...*placement.Profile) placement.GroupBy {
	by, err := placement.ParseGroupBy(s.text, profiles...)
	if err != nil {
		k.reject("%s: %w", s, err)
	}
	if k.kind.OwnGroups {
		by.Apart = fluxNamespace
	}
	return by
}

// readCount returns a fixed shard count, or else the limits of a count of auto.
func (k *kindValidator) readCount(s setting) (int, *autoscale.Limits) {
	text := strings.TrimSpace(s.text)
	if strings.EqualFold(text, "auto") {
		return 0, k.readAutoFlags()
	}
	n, err := strconv.Atoi(text)
	if err != nil || n < 0 || n > clone.Max {
		k.reject("%s is not a shard count: give a whole number from 0 to %d, or auto", s, clone.Max)
	}
	return n, nil
}

func (k *kindValidator) readAutoFlags() *autoscale.Limits {
	auto := k.auto
	auto.ShrinkAfter = k.flags.shrinkAfter
	if !k.isSet("max-shards") {
		auto.Max = max(auto.Max, auto.Min)
	}
	k.checkRange(auto, k.flag("min-shards"), k.flag("max-shards"))
	k.checkPerShard(auto, k.flag("releases-per-shard"))
	return &auto
}

func (v *validator) checkRange(auto autoscale.Limits, minName, maxName string) {
	if auto.Min < 1 || auto.Min > auto.Max || auto.Max > clone.Max {
		v.reject("%s=%d and %s=%d are not a range: keep to 1 <= min <= max <= %d", minName, auto.Min, maxName, auto.Max, clone.Max)
	}
}

func (v *validator) checkPerShard(auto autoscale.Limits, name string) {
	if auto.PerShard < 1 || auto.PerShard > maxObjectsPerShard {
		v.reject("%s=%d is out of range: give from 1 to %d", name, auto.PerShard, maxObjectsPerShard)
	}
}

func (k *kindValidator) readAdoptKeys(given []string) []string {
	flag := k.flag("adopt-keys")
	var keys []string
	for _, key := range given {
		key = strings.TrimSpace(key)
		switch {
		case k.isShardKey(key):
			k.reject("%s names %s, which is a shard's own key: leave it out", flag, key)
		case len(validation.IsValidLabelValue(key)) > 0:
			k.reject("%[1]s names %[2]q, which is not a label value: give the values alone, such as %[1]s=tenants", flag, key)
		case key != "" && !slices.Contains(keys, key):
			keys = append(keys, key)
		}
	}
	return keys
}

// isShardKey reports whether a shard in one of the kind's pools could have this key.
func (k *kindValidator) isShardKey(key string) bool {
	for _, p := range k.poolsOf(k.kindFlags) {
		if object.NamedPool(p.Name).Has(key) {
			return true
		}
	}
	return object.DefaultPool.Has(key)
}

func (k *kindValidator) readPins(pools object.Pools) map[string]string {
	const notAPin = "%s is not a pin: write a group or namespace and a shard, such as team-a=shard2"
	pins := map[string]string{}
	for _, pin := range k.pins {
		if strings.TrimSpace(pin) == "" {
			continue
		}
		name, key := splitPin(pin)
		switch {
		case name == "" || !object.PoolOf(key).Has(key):
			k.reject(notAPin, k.setting("pin", pin))
		case pins[name] != "" && pins[name] != key:
			k.reject("%s puts %q on both %s and %s: keep one", k.flag("pin"), name, pins[name], key)
		case !pools.Has(key):
			k.rejectOmission(notAPin, k.setting("pin", pin))
		default:
			pins[name] = key
		}
	}
	return pins
}

// splitPin cuts a pin at its last equals sign, as the name of a group by label has one of its own.
func splitPin(pin string) (name, key string) {
	at := strings.LastIndex(pin, "=")
	if at < 0 {
		return "", ""
	}
	return strings.TrimSpace(pin[:at]), strings.TrimSpace(pin[at+1:])
}
