package config

import (
	"cmp"
	"errors"
	"fmt"
	"math"

	"k8s.io/apimachinery/pkg/util/validation"

	"flux-sharder/internal/fleet"
)

// Validate returns the configuration, or an error that names all that is wrong with the sources.
// Flux's namespace is the given one unless --flux-namespace names another.
func (s *Sources) Validate(namespace string) (*Config, error) {
	v := &validator{Sources: s}
	config := v.readConfig(namespace)
	if err := errors.Join(v.problems...); err != nil {
		return nil, err
	}
	return config, nil
}

// CheckAlone is for a command that has not read the stored flags. It returns what is wrong with the sources whatever is stored.
func (s *Sources) CheckAlone(namespace string) error {
	v := &validator{Sources: s}
	v.readConfig(namespace)
	var certain []error
	for _, problem := range v.problems {
		if !errors.As(problem, &omission{}) {
			certain = append(certain, problem)
		}
	}
	return errors.Join(certain...)
}

// omission is the problem of a setting that needs another one, which an operator may have stored.
type omission struct{ error }

// validator reads the sources, and collects every problem so that one run names them all.
type validator struct {
	*Sources
	problems []error
}

// setting is the text of a flag, or of a field of a pool.
type setting struct {
	// name is what a message calls the setting.
	name string
	text string
	// stored is true if the text comes from an operator, and not from the user.
	stored bool
}

// String returns the setting as a message quotes it.
func (s setting) String() string { return fmt.Sprintf("%s=%q", s.name, s.text) }

func (v *validator) flagSetting(flag, text string) setting {
	return setting{name: "--" + flag, text: text, stored: v.stored.Has(flag)}
}

func (v *validator) reject(format string, args ...any) {
	v.problems = append(v.problems, fmt.Errorf(format, args...))
}

func (v *validator) rejectOmission(format string, args ...any) {
	v.problems = append(v.problems, omission{error: fmt.Errorf(format, args...)})
}

// rejectSlip refuses a setting that is valid, but cannot be what was meant. A stored one passes, as an
// earlier release may have accepted it, and the shards of that release must still be shown and drained.
func (v *validator) rejectSlip(s setting, format string, args ...any) {
	if !s.stored {
		v.reject(format, args...)
	}
}

func (v *validator) readConfig(namespace string) *Config {
	shared := v.readShared(namespace)
	v.checkPoolNames()
	config := &Config{Namespace: shared.Namespace, Stored: v.storedText(), pools: v.pools}
	for _, flags := range v.flags.kinds {
		k := &kindValidator{validator: v, kindFlags: flags}
		config.Kinds = append(config.Kinds, k.readKind(shared))
	}
	v.shareThreshold(config.Kinds)
	return config
}

// readShared returns the settings that hold for every kind.
func (v *validator) readShared(namespace string) fleet.Settings {
	f := v.flags
	var shared fleet.Settings
	shared.Namespace = cmp.Or(f.namespace, namespace)
	shared.AdoptShards = f.adoptShards
	shared.Policy.Threshold = f.threshold
	shared.IdleWait = f.idleWait
	shared.FallbackAfter = v.readFallback(v.flagSetting("fallback-after", f.fallbackAfter))
	if len(validation.IsDNS1123Label(shared.Namespace)) > 0 {
		v.reject("--flux-namespace=%q is not the name of a namespace: give one such as flux-system", shared.Namespace)
	}
	if f.idleWait < 0 {
		v.reject("--idle-wait=%s is negative: give a duration such as 10m", f.idleWait)
	}
	if f.shrinkAfter < 0 {
		v.reject("--shrink-after=%s is negative: give a duration such as 30m", f.shrinkAfter)
	}
	return shared
}

// shareThreshold gives all kinds one threshold for rebalancing, which the profile of any of them may have raised.
func (v *validator) shareThreshold(all []Kind) {
	threshold := v.flags.threshold
	for _, k := range all {
		threshold = max(threshold, k.Settings.Policy.Threshold)
	}
	if threshold < 0 || math.IsNaN(threshold) {
		v.reject("--rebalance-threshold=%v is not a share of the mean load: give one such as 0.25", threshold)
	}
	// A threshold of 0 means never.
	if threshold == 0 {
		threshold = math.Inf(1)
	}
	for i := range all {
		all[i].Settings.Policy.Threshold = threshold
	}
}
