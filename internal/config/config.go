// Package config turns the settings flags, the file of pools and the flags that an operator has stored into one Config.
//
// Flags.Gather collects what the user gave, Sources.WithStored adds what an operator has stored,
// and Sources.Validate checks the whole of it once.
package config

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"flux-sharder/internal/fleet"
	"flux-sharder/internal/kinds"
)

// DefaultNamespace is where Flux is installed unless something says otherwise.
const DefaultNamespace = "flux-system"

// ErrNoCount means that a command needs a sharded kind, and no kind has a shard count.
var ErrNoCount = errors.New("--shards is required: say how many shards to run, such as --shards=4, or give --kustomize-shards")

// Config is a valid configuration.
type Config struct {
	// Namespace is Flux's namespace.
	Namespace string
	// Kinds has an entry for every kind, whether it is sharded or not.
	Kinds []Kind
	// Stored is the text that an operator stores of this configuration, and that Sources.WithStored reads.
	Stored string

	pools *poolsFile
}

// Kind is the configuration of one kind.
type Kind struct {
	Kind     kinds.Kind
	Settings fleet.Settings
	// Sharded is true if the kind has a shard count, which may be 0.
	Sharded bool
	// CountFlag is the value of the kind's --shards flag as it was written.
	CountFlag string
}

// Autoscaled reports whether any pool of the kind has a count of auto.
func (k Kind) Autoscaled() bool {
	return slices.ContainsFunc(k.Settings.AllPools(), func(p fleet.Pool) bool { return p.Auto != nil })
}

// Sharded returns the kinds that have a shard count, or ErrNoCount if there is none.
func (c *Config) Sharded() ([]Kind, error) {
	var sharded []Kind
	for _, k := range c.Kinds {
		if k.Sharded {
			sharded = append(sharded, k)
		}
	}
	if len(sharded) == 0 {
		return nil, ErrNoCount
	}
	return sharded, nil
}

// HasPoolsFile reports whether there is a file of pools, even one that lists none.
func (c *Config) HasPoolsFile() bool { return c.pools != nil }

// PoolValues returns the entries of the file of pools as the chart's values would have them.
func (c *Config) PoolValues() []map[string]any {
	if c.pools == nil {
		return nil
	}
	// Neither call can fail, as the entries were read from JSON.
	var entries []map[string]any
	text, _ := json.Marshal(c.pools.Pools)
	_ = json.Unmarshal(text, &entries)
	for _, entry := range entries {
		if n, err := strconv.Atoi(fmt.Sprint(entry["shards"])); err == nil {
			entry["shards"] = n
		}
	}
	return entries
}
