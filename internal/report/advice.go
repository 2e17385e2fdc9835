package report

import (
	"fmt"
	"maps"
	"slices"
	"strconv"

	appsv1 "k8s.io/api/apps/v1"
	"sigs.k8s.io/yaml"

	"flux-sharder/internal/advice"
	"flux-sharder/internal/clone"
	"flux-sharder/internal/events"
	"flux-sharder/internal/object"
)

// KindAdvice is the advice for one kind, and the sample that it rests on.
type KindAdvice struct {
	Kind  string          `json:"kind"`
	Pools []advice.Advice `json:"pools"`
	// MainPatch gives the main controller the flags that are advised. It is for the kustomization.yaml that installs Flux.
	MainPatch string `json:"mainPatch,omitempty"`
	// MainFix says where those flags go in this install.
	MainFix string `json:"mainFix,omitempty"`
	Sample  *Top   `json:"sample"`
}

// NewKindAdvice describes the advice of each pool. main is the main controller's Deployment, and may be nil.
func NewKindAdvice(sample *Top, pools []advice.Advice, program *clone.Program, main *appsv1.Deployment) *KindAdvice {
	k := &KindAdvice{Kind: sample.say.Kind, Pools: pools, Sample: sample}
	var flags []string
	if a := pools[0]; a.Shards == 0 && a.Workers != a.WorkersNow {
		flags = append(flags, "--concurrent="+strconv.Itoa(a.Workers))
	}
	if i := slices.IndexFunc(pools, func(a advice.Advice) bool { return a.RequeueDependency != "" }); i >= 0 {
		flags = append(flags, "--requeue-dependency="+pools[i].RequeueDependency)
	}
	if len(flags) > 0 && main != nil {
		patch := program.FlagsPatch(main, flags...)
		k.MainPatch = fmt.Sprintf("patches:\n  - target: {kind: Deployment, name: %s}\n    patch: '%s'\n", main.Name, patch)
		k.MainFix = program.FlagsFix(main, flags...)
	}
	return k
}

// SourceAdvice is the advice for source-controller, and the sample that it rests on.
type SourceAdvice struct {
	// Controllers has only those that are short of something.
	Controllers []advice.SourceAdvice `json:"controllers,omitempty"`
	Sample      *SourceTop            `json:"sample,omitempty"`
}

// Advised is a plan, if there is a count to make one for, and the advice.
type Advised struct {
	*Plans
	Advice  []*KindAdvice `json:"advice"`
	Sources SourceAdvice  `json:"sources,omitzero"`
	// Values are the chart's that follow from it, as YAML.
	Values string `json:"values,omitempty"`
}

// NewAdvised joins the advice of each kind. plans may be nil. pools are the present entries, which it changes:
// Helm replaces a list whole, so values that touch one pool must have them all.
func NewAdvised(plans *Plans, kinds []*KindAdvice, sources SourceAdvice, pools []map[string]any) *Advised {
	all := &Advised{Plans: plans, Advice: kinds, Sources: sources}
	values := &chartValues{changed: map[string]any{}, presentPools: pools}
	for _, entry := range pools {
		values.pools = append(values.pools, entry)
	}
	for _, k := range kinds {
		for _, a := range k.Pools {
			values.add(k.Sample.say, a)
		}
	}
	if len(values.changed) > 0 {
		text, _ := yaml.Marshal(values.changed) // Strings and numbers always encode.
		all.Values = string(text)
	}
	return all
}

// chartValues collects the values of the chart that follow from the advice.
type chartValues struct {
	changed map[string]any
	// presentPools are the entries that the install has now. pools has those and the advised ones.
	presentPools []map[string]any
	pools        []any
}

// add takes in the advice for one pool of a kind.
func (v *chartValues) add(say events.Words, a advice.Advice) {
	entry := v.entryOf(say, a.Pool)
	changed := changes(a, "concurrent")
	switch {
	case entry == nil && a.Pool == object.DefaultPool.Name():
		addValues(v.changed, say.ValuesKey, changes(a, "shardConcurrent"))
	case entry != nil && changed != nil:
		maps.Copy(entry, changed)
		v.changed["pools"] = v.pools
	}
	for _, pool := range a.NewPools {
		v.pools = append(v.pools, pool)
		v.changed["pools"] = v.pools
	}
}

// entryOf returns the present entry of a kind's pool, or nil.
func (v *chartValues) entryOf(say events.Words, pool string) map[string]any {
	for _, entry := range v.presentPools {
		ofKind := entry["kind"] == say.Kind || entry["kind"] == nil && say.DefaultForPools
		if ofKind && entry["name"] == pool {
			return entry
		}
	}
	return nil
}

// changes returns the settings of a pool's shards that are to change, or nil. A count that holds is left out, as it may be auto.
func changes(a advice.Advice, workers string) map[string]any {
	switch {
	case a.Shards != a.ShardsNow:
		return map[string]any{"shards": a.Shards, workers: a.Workers}
	case a.Shards > 0 && a.Workers != a.WorkersNow:
		return map[string]any{workers: a.Workers}
	default:
		return nil
	}
}

func addValues(values map[string]any, under string, settings map[string]any) {
	if under == "" {
		maps.Copy(values, settings)
	} else if settings != nil {
		values[under] = settings
	}
}
