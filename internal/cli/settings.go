package cli

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/pflag"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/validation"

	"flux-sharder/internal/clone"
	"flux-sharder/internal/cozystack"
	"flux-sharder/internal/fleet"
	"flux-sharder/internal/fleet/autoscale"
	"flux-sharder/internal/fleet/placement"
	"flux-sharder/internal/object"
)

// settingsFlags are the flags that say how to shard, which every command that plans shares.
type settingsFlags struct {
	set *pflag.FlagSet
	// direct holds the flags that need no parsing.
	direct                                           fleet.Settings
	auto                                             autoscale.Limits
	shards, groupBy, fallbackAfter                   string
	namespaceSelector, releaseSelector               string
	cpuRequest, cpuLimit, memoryRequest, memoryLimit string
	pins                                             []string
	// problems collects everything that is wrong, so that one run names it all.
	problems []error
}

func (a *app) settingsFlags() *settingsFlags {
	f := &settingsFlags{set: pflag.NewFlagSet("settings", pflag.ContinueOnError)}
	set, s := f.set, &f.direct
	s.Program, set.SortFlags = a.kind.Program, false
	set.StringVar(&f.shards, "shards", "", fmt.Sprintf("how many shards, up to %d, or auto; 0 hands everything back to the main controller", clone.Max))
	set.StringVar(&s.Namespace, "flux-namespace", "", "Flux's namespace (default: the operator's own, else "+defaultNamespace+")")
	set.StringVar(&s.MainName, "source-deployment", "", "the Deployment to clone (default: the one that runs helm-controller and is no shard)")
	set.IntVar(&s.Clone.Concurrent, "shard-concurrent", 0, "workers in each shard (default: the main controller's)")
	set.StringVar(&f.cpuRequest, "shard-cpu-request", "", "CPU request of each shard (default: the main controller's)")
	set.StringVar(&f.cpuLimit, "shard-cpu-limit", "", "CPU limit of each shard (default: the main controller's)")
	set.StringVar(&f.memoryRequest, "shard-memory-request", "", "memory request of each shard (default: the main controller's)")
	set.StringVar(&f.memoryLimit, "shard-memory-limit", "", "memory limit of each shard (default: the main controller's)")
	set.StringVar(&f.groupBy, "group-by", "namespace", "what stays on one shard: namespace, release, label:<key> or cozystack")
	set.StringVar(&f.namespaceSelector, "namespace-selector", "", "shard only the releases in namespaces with these labels")
	set.StringVar(&f.releaseSelector, "release-selector", "", "shard only the releases with these labels")
	set.StringSliceVar(&s.Policy.AdoptKeys, "adopt-keys", nil, "placeholder values of the key label that mean \"place me\"")
	set.BoolVar(&s.AdoptShards, "adopt-shards", false, "take over the shard Deployments that another tool or a person made")
	set.StringSliceVar(&f.pins, "pin", nil, "keep a group or namespace on one shard, as in team-a=shard2; may be repeated")
	set.Float64Var(&s.Policy.Threshold, "rebalance-threshold", placement.DefaultThreshold,
		"rebalance when the heaviest shard less the lightest passes this share of the mean; 0 is never")
	set.DurationVar(&s.IdleWait, "idle-wait", 10*time.Minute, "how long a roll waits for a busy shard before moving its releases away")
	set.StringVar(&f.fallbackAfter, "fallback-after", "5m", "how long all shards may be dead before releases go back to the main controller, or never")
	set.IntVar(&f.auto.Min, "min-shards", autoscale.Defaults.Min, "with --shards=auto, the fewest shards")
	set.IntVar(&f.auto.Max, "max-shards", autoscale.Defaults.Max, "with --shards=auto, the most shards")
	set.IntVar(&f.auto.PerShard, "releases-per-shard", autoscale.Defaults.PerShard, "with --shards=auto, how many releases call for one shard")
	set.DurationVar(&f.auto.ShrinkAfter, "shrink-after", autoscale.Defaults.ShrinkAfter, "with --shards=auto, how long one shard fewer must have been enough")
	return f
}

func (f *settingsFlags) reject(format string, args ...any) {
	f.problems = append(f.problems, fmt.Errorf(format, args...))
}

// settings checks the flags. Without --flux-namespace, Flux's namespace is the given one.
func (f *settingsFlags) settings(namespace string) (fleet.Settings, error) {
	f.problems = nil
	s := f.direct
	s.Namespace = cmp.Or(s.Namespace, namespace)
	if len(validation.IsDNS1123Label(s.Namespace)) > 0 {
		f.reject("--flux-namespace=%q is not the name of a namespace: give one such as flux-system", s.Namespace)
	}
	if s.MainName != "" && len(validation.IsDNS1123Subdomain(s.MainName)) > 0 {
		f.reject("--source-deployment=%q is not the name of a Deployment: give the bare name, such as helm-controller", s.MainName)
	}
	if s.Clone.Concurrent < 0 {
		f.reject("--shard-concurrent=%d is negative: give 1 or more, or leave it out to inherit", s.Clone.Concurrent)
	}
	if s.IdleWait < 0 {
		f.reject("--idle-wait=%s is negative: give a duration such as 10m", s.IdleWait)
	}
	f.readCount(&s)
	f.readFallback(&s)
	f.readResource(&s.Clone.Resources, corev1.ResourceCPU, f.cpuRequest, f.cpuLimit, "500m")
	f.readResource(&s.Clone.Resources, corev1.ResourceMemory, f.memoryRequest, f.memoryLimit, "512Mi")
	f.readPolicy(&s)
	if err := errors.Join(f.problems...); err != nil {
		return s, exitError{err, exitUsage}
	}
	return s, nil
}

func (f *settingsFlags) readCount(s *fleet.Settings) {
	if !f.set.Changed("shards") {
		return
	}
	if strings.EqualFold(strings.TrimSpace(f.shards), "auto") {
		s.Auto = f.readAuto()
		return
	}
	n, err := strconv.Atoi(strings.TrimSpace(f.shards))
	if err != nil || n < 0 || n > clone.Max {
		f.reject("--shards=%q is not a shard count: give a whole number from 0 to %d, or auto", f.shards, clone.Max)
	}
	s.Shards = n
}

func (f *settingsFlags) readAuto() *autoscale.Limits {
	auto := f.auto
	if !f.set.Changed("max-shards") {
		auto.Max = max(auto.Max, auto.Min)
	}
	if auto.Min < 1 || auto.Min > auto.Max || auto.Max > clone.Max {
		f.reject("--min-shards=%d and --max-shards=%d are not a range: keep to 1 <= min <= max <= %d", auto.Min, auto.Max, clone.Max)
	}
	if auto.PerShard < 1 || auto.PerShard > 1e6 {
		f.reject("--releases-per-shard=%d is out of range: give from 1 to 1000000", auto.PerShard)
	}
	if auto.ShrinkAfter < 0 {
		f.reject("--shrink-after=%s is negative: give a duration such as 30m", auto.ShrinkAfter)
	}
	return &auto
}

func (f *settingsFlags) readFallback(s *fleet.Settings) {
	if f.fallbackAfter == "never" {
		return
	}
	var err error
	if s.FallbackAfter, err = time.ParseDuration(f.fallbackAfter); err != nil || s.FallbackAfter <= 0 {
		f.reject("--fallback-after=%q is not a delay: give one such as 5m, or never", f.fallbackAfter)
	}
}

func (f *settingsFlags) readResource(into *corev1.ResourceRequirements, name corev1.ResourceName, request, limit, example string) {
	read := func(list *corev1.ResourceList, kind, text string) {
		if text == "" {
			return
		}
		quantity, err := resource.ParseQuantity(text)
		switch {
		case err != nil || quantity.Sign() < 0:
			f.reject("--shard-%s-%s=%q is not a quantity: write one such as %s", name, kind, text, example)
		case name == corev1.ResourceMemory && quantity.Sign() > 0 && quantity.Value() < 1<<20:
			f.reject("--shard-%s-%s=%q is less than a mebibyte: write the unit as in %s", name, kind, text, example)
		case *list == nil:
			*list = corev1.ResourceList{name: quantity}
		default:
			(*list)[name] = quantity
		}
	}
	read(&into.Requests, "request", request)
	read(&into.Limits, "limit", limit)
	if most, ok := into.Limits[name]; ok && most.Cmp(into.Requests[name]) < 0 {
		f.reject("--shard-%[1]s-request=%[2]s is above --shard-%[1]s-limit=%[3]s: lower the request or raise the limit", name, request, limit)
	}
}

func (f *settingsFlags) readPolicy(s *fleet.Settings) {
	var err error
	p := &s.Policy
	if p.GroupBy, err = placement.ParseGroupBy(f.groupBy, cozystack.Profile); err != nil {
		f.reject("--group-by=%q: %w", f.groupBy, err)
	}
	p.NamespaceSelector = f.readSelector("namespace-selector", f.namespaceSelector)
	p.ObjectSelector = f.readSelector("release-selector", f.releaseSelector)
	if cozystack.Adjust(s); p.Threshold == 0 {
		p.Threshold = math.Inf(1)
	} else if p.Threshold < 0 || math.IsNaN(p.Threshold) {
		f.reject("--rebalance-threshold=%v is not a share of the mean load: give one such as 0.25", p.Threshold)
	}
	p.Pins = f.readPins()
	keys := p.AdoptKeys
	p.AdoptKeys = nil
	for _, key := range keys {
		key = strings.TrimSpace(key)
		switch _, isShard := object.DefaultPool.Index(key); {
		case isShard:
			f.reject("--adopt-keys names %s, which is a shard's own key: leave it out", key)
		case len(validation.IsValidLabelValue(key)) > 0:
			f.reject("--adopt-keys names %q, which is not a label value: give the values alone, such as --adopt-keys=tenants", key)
		case key != "" && !slices.Contains(p.AdoptKeys, key):
			p.AdoptKeys = append(p.AdoptKeys, key)
		}
	}
	s.Clone.Placeholders = len(p.AdoptKeys) > 0
}

func (f *settingsFlags) readPins() map[string]string {
	pins := map[string]string{}
	for _, pin := range f.pins {
		// The name of a group by label has an equals sign of its own.
		at := strings.LastIndex(pin, "=")
		name, key := strings.TrimSpace(pin[:max(at, 0)]), strings.TrimSpace(pin[at+1:])
		switch _, isShard := object.DefaultPool.Index(key); {
		case name == "" && at < 0 && key == "":
		case name == "" || !isShard:
			f.reject("--pin=%q is not a pin: write a group or namespace and a shard, such as team-a=shard2", pin)
		case pins[name] != "" && pins[name] != key:
			f.reject("--pin puts %q on both %s and %s: keep one", name, pins[name], key)
		default:
			pins[name] = key
		}
	}
	return pins
}

func (f *settingsFlags) readSelector(flag, text string) labels.Selector {
	if strings.TrimSpace(text) == "" {
		return nil
	}
	selector, err := labels.Parse(text)
	if err != nil {
		f.reject("--%s=%q is not a label selector (%w): write one such as team=a or 'tier in (web,db)'", flag, text, err)
		return nil
	}
	requirements, _ := selector.Requirements()
	for _, r := range requirements {
		if r.Key() == object.KeyLabel {
			f.reject("--%s names %s, which flux-sharder itself changes: select by other labels, or use --adopt-keys", flag, object.KeyLabel)
		}
	}
	return selector
}
