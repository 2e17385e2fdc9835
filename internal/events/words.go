package events

import (
	"fmt"
	"strings"
)

// Words are how people speak of one kind. Each kind states its own in its package.
type Words struct {
	// Program is the kind's controller. Kind, Resource and Short are the kind's names in the API.
	Program, Kind, Resource, Short string
	// Object is one object in prose, Artifact is what it downloads, and Inputs is what it is built from.
	Object, Artifact, Inputs string

	// Prefix starts the names of the kind's flags and of its entries in the ConfigMap.
	Prefix string
	// SelectorFlag and PerShardFlag are the whole names of the two flags that Prefix alone does not give.
	SelectorFlag, PerShardFlag string
	// ObjectPrefix and ShardPrefix start the name of an object and of a shard on the command line.
	ObjectPrefix, ShardPrefix string
	// MetricPrefix starts the names of the kind's series.
	MetricPrefix string
	// ReportField is where the kind stands in JSON output.
	ReportField ReportField
	// ValuesKey is the key under which the chart's values have the kind's settings, or "" if they are at the top.
	ValuesKey string
	// DefaultForPools means that a pool which names no kind is a pool of this kind.
	DefaultForPools bool
}

// ReportField is a place in the JSON output of status, plan and top.
type ReportField string

// These are the places that the JSON output has for a kind.
const (
	TopLevel            ReportField = "."
	KustomizationsField ReportField = "kustomizations"
)

// Flag returns the name of the kind's flag for a setting, such as "shards".
func (w Words) Flag(setting string) string {
	switch setting {
	case "release-selector":
		return w.SelectorFlag
	case "releases-per-shard":
		return w.PerShardFlag
	default:
		return w.Prefix + setting
	}
}

// Qualified returns an object's name on the command line.
func (w Words) Qualified(name string) string { return w.ObjectPrefix + name }

// Shard returns a shard's name on the command line.
func (w Words) Shard(key string) string { return w.ShardPrefix + key }

// Sprintf is fmt.Sprintf for a format with words such as {object} in it. The arguments stay as they are.
func (w Words) Sprintf(format string, args ...any) string {
	for _, word := range [][2]string{
		{"{program}", w.Program},
		{"{Kind}", w.Kind},
		{"{resource}", w.Resource},
		{"{object}", w.Object},
		{"{artifact}", w.Artifact},
		{"{inputs}", w.Inputs},
		{"{prefix}", w.Prefix},
		{"{unit}", strings.ToLower(w.Object)},
		{"{selector}", w.SelectorFlag},
	} {
		format = strings.ReplaceAll(format, word[0], word[1])
	}
	return fmt.Sprintf(format, args...)
}
