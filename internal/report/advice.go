package report

import (
	"fmt"
	"maps"
	"strconv"
	"strings"

	"sigs.k8s.io/yaml"

	"flux-sharder/internal/advice"
	"flux-sharder/internal/clone"
	"flux-sharder/internal/object"
)

// KindAdvice is the advice for one kind, and the sample that it rests on.
type KindAdvice struct {
	Kind  string          `json:"kind"`
	Pools []advice.Advice `json:"pools"`
	// MainPatch gives the main controller more workers. It is for the kustomization.yaml that installs Flux.
	MainPatch string `json:"mainPatch,omitempty"`
	Sample    *Top   `json:"sample"`
}

// NewKindAdvice describes the advice of each pool. main may be nil.
func NewKindAdvice(sample *Top, pools []advice.Advice, main *clone.Main) *KindAdvice {
	k := &KindAdvice{Kind: sample.say.Kind, Pools: pools, Sample: sample}
	if a := pools[0]; a.Verdict == advice.Workers && a.ShardsNow == 0 && main != nil {
		k.MainPatch = fmt.Sprintf("patches:\n  - target: {kind: Deployment, name: %s}\n    patch: '%s'\n",
			main.Deployment.Name, main.FlagPatch("--concurrent="+strconv.Itoa(a.Workers)))
	}
	return k
}

// Advised is a plan, if there is a count to make one for, and the advice.
type Advised struct {
	*Plans
	Advice []*KindAdvice `json:"advice"`
	// Values are the chart's that follow from it, as YAML.
	Values string `json:"values,omitempty"`
}

// NewAdvised joins the advice of each kind. plans may be nil. pools are the present entries, which it changes:
// Helm replaces a list whole, so values that touch one pool must have them all.
func NewAdvised(plans *Plans, kinds []*KindAdvice, pools []map[string]any) *Advised {
	values, list := map[string]any{}, make([]any, len(pools))
	for i := range pools {
		list[i] = pools[i]
	}
	for _, k := range kinds {
		for _, a := range k.Pools {
			if entry := entryOf(pools, k, a.Pool); entry == nil && a.Pool == object.DefaultPool.Name() {
				addValues(values, strings.TrimSuffix(k.Sample.say.Prefix, "-"), changes(a, "shardConcurrent"))
			} else if changed := changes(a, "concurrent"); entry != nil && changed != nil {
				maps.Copy(entry, changed)
				values["pools"] = list
			}
			for _, p := range a.NewPools {
				list = append(list, p)
				values["pools"] = list
			}
		}
	}
	all := &Advised{Plans: plans, Advice: kinds}
	if len(values) > 0 {
		text, _ := yaml.Marshal(values) // strings and numbers always encode
		all.Values = string(text)
	}
	return all
}

// entryOf finds a pool of a kind. An entry without a kind is of the one whose flags have no prefix.
func entryOf(pools []map[string]any, k *KindAdvice, name string) map[string]any {
	for _, entry := range pools {
		if entry["name"] == name && (entry["kind"] == k.Kind || entry["kind"] == nil && k.Sample.say.Prefix == "") {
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

// Text is the plan and the advice for people.
func (all *Advised) Text() string {
	var parts []string
	if all.Plans != nil {
		parts = append(parts, all.Plans.Text())
	}
	for _, k := range all.Advice {
		parts = append(parts, k.text())
	}
	if all.Values != "" {
		parts[len(parts)-1] += "\nMerge this into the chart's values, and measure again afterwards:\n\n" + Printable(all.Values)
	}
	return sections(parts, func(text string) string { return text })
}

func (k *KindAdvice) text() string {
	p := newPage()
	for _, a := range k.Pools {
		of := ""
		if len(k.Pools) > 1 {
			of = " in pool " + a.Pool
		}
		p.heading(fmt.Sprintf("Advice for %ss%s: %s", k.Kind, of, headline(a)))
		for _, f := range a.Findings {
			p.linef("  - %s", f.Message)
		}
	}
	text := k.Sample.Text() + p.String()
	if k.MainPatch != "" {
		text += "\nAdd this to the kustomization.yaml that installs Flux, and measure again afterwards:\n\n" + Printable(k.MainPatch)
	}
	return text
}

func headline(a advice.Advice) string {
	switch {
	case a.Verdict == advice.Unknown:
		return "none, as the sample is too small."
	case a.Verdict == advice.Workers:
		return fmt.Sprintf("raise the workers from %d to %d. Shards with as many workers would be no faster.", a.WorkersNow, a.Workers)
	case a.Verdict == advice.Enough:
		return "neither more shards nor more workers would make this faster."
	case a.Shards == a.ShardsNow:
		return fmt.Sprintf("keep the %d shards. More workers alone would not help.", a.Shards)
	default:
		return fmt.Sprintf("sharding would help. Run %d shards of %s.", a.Shards, plural(a.Workers, "worker"))
	}
}
