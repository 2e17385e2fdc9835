package config

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/util/sets"

	"flux-sharder/internal/clone"
	"flux-sharder/internal/fleet/autoscale"
	"flux-sharder/internal/fleet/placement"
	"flux-sharder/internal/kinds"
	"flux-sharder/internal/kinds/helm"
)

// The names of the flags that are treated apart from the others.
const (
	namespaceFlag = "flux-namespace"
	poolsFlag     = "pools"
	shardsFlag    = "shards"
)

// Flags are the flags that say how to shard. Every command that plans has them.
type Flags struct {
	set   *pflag.FlagSet
	kinds []*kindFlags
	// bareKind is the kind of a pool that names none.
	bareKind kinds.Kind

	// The remaining flags hold for every kind.
	namespace     string
	poolsPath     string
	adoptShards   bool
	threshold     float64
	idleWait      time.Duration
	fallbackAfter string
	shrinkAfter   time.Duration
}

// kindFlags are the flags that each kind has for itself.
type kindFlags struct {
	kind              kinds.Kind
	shards            string
	mainName          string
	concurrent        int
	cpuRequest        string
	cpuLimit          string
	memoryRequest     string
	memoryLimit       string
	groupBy           string
	namespaceSelector string
	objectSelector    string
	adoptKeys         []string
	pins              []string
	auto              autoscale.Limits
}

// NewFlags defines the flags of all kinds. The flags of bareKind have no prefix, and lead the help.
func NewFlags(all []kinds.Kind, bareKind kinds.Kind) *Flags {
	f := &Flags{set: pflag.NewFlagSet("settings", pflag.ContinueOnError), bareKind: bareKind}
	f.set.SortFlags = false
	for _, kind := range all {
		k := &kindFlags{kind: kind}
		k.define(f.set)
		f.kinds = append(f.kinds, k)
		if kind.Program == bareKind.Program {
			f.defineShared()
		}
	}
	return f
}

// Set returns the flags, for a command to add to its own.
func (f *Flags) Set() *pflag.FlagSet { return f.set }

// Namespace returns the value of --flux-namespace, which is "" if it was not given.
func (f *Flags) Namespace() string { return f.namespace }

// ShowOnly hides every flag from the help but --flux-namespace and the named ones, of each kind.
func (f *Flags) ShowOnly(names ...string) {
	shown := sets.New(names...).Insert(namespaceFlag)
	for _, k := range f.kinds {
		for _, name := range names {
			shown.Insert(k.kind.Say.Flag(name))
		}
	}
	f.set.VisitAll(func(flag *pflag.Flag) { flag.Hidden = !shown.Has(flag.Name) })
}

func (f *Flags) defineShared() {
	f.set.StringVar(&f.namespace, namespaceFlag, "", "Flux's namespace (default: the operator's own, else "+DefaultNamespace+")")
	f.set.StringVar(&f.poolsPath, poolsFlag, "", fmt.Sprintf(
		"a YAML or JSON file of up to %d pools and %d KiB: shards with settings of their own, and the objects that they take",
		maxPools, maxPoolsBytes>>10))
	f.set.BoolVar(&f.adoptShards, "adopt-shards", false, "take over the shard Deployments that another tool or a person made")
	f.set.Float64Var(&f.threshold, "rebalance-threshold", placement.DefaultThreshold,
		"rebalance when the heaviest shard less the lightest passes this share of the mean; 0 is never")
	f.set.DurationVar(&f.idleWait, "idle-wait", 10*time.Minute,
		"how long a roll waits for a busy shard before moving its objects away")
	f.set.StringVar(&f.fallbackAfter, "fallback-after", "5m",
		"how long all shards may be dead before their objects go back to the main controller, or never")
	f.set.DurationVar(&f.shrinkAfter, "shrink-after", autoscale.Defaults.ShrinkAfter,
		"with a count of auto, how long one shard fewer must have been enough")
}

func (k *kindFlags) define(set *pflag.FlagSet) {
	say := k.kind.Say
	text := func(into *string, name, value, usage string) {
		set.StringVar(into, say.Flag(name), value, say.Sprintf(usage))
	}
	number := func(into *int, name string, value int, usage string) {
		set.IntVar(into, say.Flag(name), value, say.Sprintf(usage))
	}
	groupings := "namespace, " + strings.ToLower(say.Object) + ", cluster or label:<key>"
	if k.hasCozystackProfile() {
		groupings = "namespace, release, cluster, label:<key> or cozystack"
	}
	text(&k.shards, shardsFlag, "",
		fmt.Sprintf("how many shards of {program}, up to %d, or auto; 0 hands everything back to the main controller", clone.Max))
	text(&k.mainName, "source-deployment", "", "the Deployment to clone (default: the one that runs {program} and is no shard)")
	number(&k.concurrent, "shard-concurrent", 0, "workers in each shard (default: the main controller's)")
	text(&k.cpuRequest, "shard-cpu-request", "", "CPU request of each shard (default: the main controller's)")
	text(&k.cpuLimit, "shard-cpu-limit", "", "CPU limit of each shard (default: the main controller's)")
	text(&k.memoryRequest, "shard-memory-request", "", "memory request of each shard (default: the main controller's)")
	text(&k.memoryLimit, "shard-memory-limit", "", "memory limit of each shard (default: the main controller's)")
	text(&k.groupBy, "group-by", "namespace", "what stays on one shard: "+groupings)
	text(&k.namespaceSelector, "namespace-selector", "", "shard only the {object}s in namespaces with these labels")
	text(&k.objectSelector, "release-selector", "", "shard only the {object}s with these labels")
	set.StringSliceVar(&k.adoptKeys, say.Flag("adopt-keys"), nil, "placeholder values of the key label that mean \"place me\"")
	set.StringSliceVar(&k.pins, say.Flag("pin"), nil,
		"keep a group or namespace on one shard, as in team-a=shard2; may be repeated")
	number(&k.auto.Min, "min-shards", autoscale.Defaults.Min, "with --{prefix}shards=auto, the fewest shards")
	number(&k.auto.Max, "max-shards", autoscale.Defaults.Max, "with --{prefix}shards=auto, the most shards")
	number(&k.auto.PerShard, "releases-per-shard", autoscale.Defaults.PerShard,
		"with --{prefix}shards=auto, how many {object}s call for one shard")
}

// hasCozystackProfile reports whether Cozystack has a way of its own to group this kind.
func (k *kindFlags) hasCozystackProfile() bool { return k.kind.Program == helm.Kind.Program }

// blank returns the same flags with none of them given.
func (f *Flags) blank() *Flags {
	var all []kinds.Kind
	for _, k := range f.kinds {
		all = append(all, k.kind)
	}
	return NewFlags(all, f.bareKind)
}

// given returns the flags that have been set.
func (f *Flags) given() []*pflag.Flag {
	var given []*pflag.Flag
	// The command's flag set does the parsing, so only the flags themselves know that they were set.
	f.set.VisitAll(func(flag *pflag.Flag) {
		if flag.Changed {
			given = append(given, flag)
		}
	})
	return given
}

// kindOf returns the flags of a pool's kind, or nil if the pool names an unknown kind.
func (f *Flags) kindOf(p poolEntry) *kindFlags {
	name := cmp.Or(p.Kind, f.bareKind.Say.Kind)
	for _, k := range f.kinds {
		if strings.EqualFold(name, k.kind.Say.Kind) {
			return k
		}
	}
	return nil
}
