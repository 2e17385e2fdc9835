package object

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/api/validate/content"
)

const (
	// KeyLabel says which shard runs an object.
	KeyLabel = "sharding.fluxcd.io/key"
	// Manager is our name as a field manager, an event source and the owner of what we create.
	Manager = "flux-sharder"
	// MainKey stands for a missing key label, which is what the main controller selects.
	MainKey = ""
	// EmptyKey stands for a key label that is present with an empty value. No
	// selector treats that as a missing label, and no real value is spelled so.
	EmptyKey = "(empty)"
)

// Pool is a set of shards, named by what their keys start with.
type Pool string

// DefaultPool has the keys shard0, shard1 and so on.
const DefaultPool Pool = ""

const defaultName = "default"

// NamedPool returns the pool that people call by a name.
func NamedPool(name string) Pool {
	if name == defaultName {
		return DefaultPool
	}
	return Pool(name + "-")
}

// Name is the inverse of NamedPool.
func (p Pool) Name() string { return cmp.Or(strings.TrimSuffix(string(p), "-"), defaultName) }

// PoolOf returns the pool that could have a key. Any key of another form counts as the default pool's.
func PoolOf(key string) Pool {
	if p := Pool(key[:strings.LastIndex(key, "-shard")+1]); p.Has(key) {
		return p
	}
	return DefaultPool
}

// Key returns the value of KeyLabel on the objects of shard i.
func (p Pool) Key(i int) string { return string(p) + "shard" + strconv.Itoa(i) }

// Index is the inverse of Key. It accepts only what Key returns for a non-negative int.
func (p Pool) Index(key string) (int, bool) {
	rest, own := strings.CutPrefix(key, string(p))
	digits, ok := strings.CutPrefix(rest, "shard")
	// Atoi's error allocates, and foreign keys are asked about for every object.
	if !own || !ok || !isPlainNumber(digits) {
		return 0, false
	}
	n, err := strconv.Atoi(digits)
	if err != nil {
		return 0, false
	}
	return n, true
}

// isPlainNumber reports whether text is a whole number with no sign and no leading zero.
func isPlainNumber(text string) bool {
	if text == "0" {
		return true
	}
	return text >= "1" && !strings.ContainsFunc(text, func(r rune) bool { return r < '0' || r > '9' })
}

// Has reports whether key is that of one of the pool's shards, which need not exist.
func (p Pool) Has(key string) bool {
	_, ok := p.Index(key)
	return ok
}

// Pools are the named pools of one kind.
type Pools []Pool

// Has reports whether key belongs to any of the pools, or to DefaultPool.
func (all Pools) Has(key string) bool {
	if p := PoolOf(key); p != DefaultPool {
		return slices.Contains(all, p)
	}
	return DefaultPool.Has(key)
}

const transitPrefix = "handover-from-"

// TransitKey returns the key that an object has while it leaves another by an answer, or "" if there is none.
func TransitKey(from string) string {
	key := transitPrefix + Where(from)
	switch {
	case from == Where(""):
		// It would read as the main controller's.
		return ""
	case strings.HasPrefix(from, transitPrefix):
		// An object that was put back would still be in transit.
		return ""
	case len(content.IsLabelValue(from)) > 0 || len(key) > content.LabelValueMaxLength:
		return ""
	default:
		return key
	}
}

// transitFrom is the inverse of TransitKey. Anybody can write a key with the prefix, and an object
// with one that TransitKey never returns has no key to go back to, so it goes to the main controller.
func transitFrom(key string) (string, bool) {
	from, ok := strings.CutPrefix(key, transitPrefix)
	if !ok || TransitKey(from) != key {
		return "", ok
	}
	return from, true
}

// Selector returns the label selector of the objects with a key.
func Selector(key string) string { return KeyLabel + "=" + key }

// Where names where an object with a key runs, for people.
func Where(key string) string { return cmp.Or(key, "main") }
