package cli

import (
	"encoding/json"
	"slices"
	"strings"

	"github.com/spf13/pflag"
)

// record returns the flags that were given, as the operator stores them for the other commands.
func (f *settingsFlags) record() string {
	given := map[string]string{}
	f.set.VisitAll(func(flag *pflag.Flag) {
		if list, ok := flag.Value.(pflag.SliceValue); ok && flag.Changed {
			given[flag.Name] = strings.Join(list.GetSlice(), ",")
		} else if flag.Changed {
			given[flag.Name] = flag.Value.String()
		}
	})
	text, _ := json.Marshal(given) // strings always encode
	return string(text)
}

// inherit sets the flags that were not given from what an operator has stored. A
// flag of a later version is passed over.
func (f *settingsFlags) inherit(recorded string) error {
	if recorded == "" {
		return nil
	}
	var given map[string]string
	if err := json.Unmarshal([]byte(recorded), &given); err != nil {
		return err
	}
	for name, value := range given {
		if flag := f.set.Lookup(name); flag != nil && !flag.Changed && name != "flux-namespace" {
			if err := f.set.Set(name, value); err != nil {
				return err
			}
		}
	}
	return nil
}

func (f *settingsFlags) hideAllBut(shown []string) {
	f.set.VisitAll(func(flag *pflag.Flag) {
		flag.Hidden = !slices.ContainsFunc(f.kinds, func(k *kindFlags) bool {
			return slices.ContainsFunc(shown, func(name string) bool { return name == flag.Name || k.kind.Say.Flag(name) == flag.Name })
		})
	})
}
