package config

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/util/sets"

	"flux-sharder/internal/object"
)

// Sources are the values from which a Config is made. They have not been validated.
type Sources struct {
	flags *Flags
	// pools is nil if there is no file of pools.
	pools *poolsFile
	// stored has the names of the flags whose values an operator has stored, and the user has not given.
	stored sets.Set[string]
}

// Gather returns the flags that were given, and the file of pools that they name.
// A file that cannot be read is an error, and never stands for no pools.
func (f *Flags) Gather() (*Sources, error) {
	s := &Sources{flags: f}
	if !f.set.Changed(poolsFlag) {
		return s, nil
	}
	pools, err := readPoolsFile(f.poolsPath)
	if err != nil {
		const advice = "correct the file as docs/operations.md#pools describes; one with no pools reads pools: []"
		unreadable := fmt.Errorf("--pools=%s: %w: %s", f.poolsPath, err, advice)
		// One run names all that is wrong.
		return nil, errors.Join(unreadable, s.CheckAlone(DefaultNamespace))
	}
	s.pools = pools
	return s, nil
}

// WithStored returns the sources with every flag that was not given taken from text, which is an operator's Config.Stored.
// It passes over the flags of a later version. An empty text adds nothing.
func (s *Sources) WithStored(text string) (*Sources, error) {
	if text == "" {
		return s, nil
	}
	var stored map[string]string
	if err := json.Unmarshal([]byte(text), &stored); err != nil {
		return nil, err
	}
	merged := &Sources{flags: s.flags.blank(), pools: s.pools, stored: sets.New[string]()}
	for _, flag := range s.flags.given() {
		if err := copyFlag(merged.flags.set.Lookup(flag.Name), flag); err != nil {
			return nil, err
		}
	}
	for name, value := range stored {
		flag := merged.flags.set.Lookup(name)
		if flag == nil || flag.Changed || name == namespaceFlag {
			continue
		}
		if err := merged.setStored(name, value); err != nil {
			return nil, err
		}
	}
	return merged, nil
}

func copyFlag(to, from *pflag.Flag) error {
	to.Changed = true
	if list, ok := from.Value.(pflag.SliceValue); ok {
		return to.Value.(pflag.SliceValue).Replace(list.GetSlice())
	}
	return to.Value.Set(from.Value.String())
}

func (s *Sources) setStored(name, value string) error {
	s.stored.Insert(name)
	if name == poolsFlag {
		return json.Unmarshal([]byte(value), &s.pools)
	}
	return s.flags.set.Set(name, value)
}

// storedText returns the flags that are set, as a JSON object.
func (s *Sources) storedText() string {
	values := map[string]string{}
	for _, flag := range s.flags.given() {
		values[flag.Name] = flagText(flag)
	}
	if s.pools != nil {
		// The other commands cannot read the operator's file, so its content takes the place of its path.
		pools, _ := json.Marshal(s.pools) // The file was read from JSON.
		values[poolsFlag] = string(pools)
	}
	// A reader of the ConfigMap knows a sharded kind by its count flag, so a count in the default pool is stored as that too.
	for _, k := range s.flags.kinds {
		for _, p := range s.poolsOf(k) {
			if p.Name == object.DefaultPool.Name() && p.Shards != "" {
				values[k.kind.Say.Flag(shardsFlag)] = string(p.Shards)
			}
		}
	}
	text, _ := json.Marshal(values) // Strings always encode.
	return string(text)
}

func flagText(flag *pflag.Flag) string {
	if list, ok := flag.Value.(pflag.SliceValue); ok {
		return strings.Join(list.GetSlice(), ",")
	}
	return flag.Value.String()
}

// poolsOf returns the entries of the file of pools that are of one kind.
func (s *Sources) poolsOf(k *kindFlags) []poolEntry {
	if s.pools == nil {
		return nil
	}
	var entries []poolEntry
	for _, p := range s.pools.Pools {
		if s.flags.kindOf(p) == k {
			entries = append(entries, p)
		}
	}
	return entries
}
