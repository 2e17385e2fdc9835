package object

import (
	"cmp"
	"slices"
	"unique"
)

type label struct{ name, value string }

// Labels are an object's labels without the key label. Objects share most of
// theirs, so each pair is stored once. It implements labels.Labels.
type Labels []unique.Handle[label]

// NewLabels converts a label map, leaving out the key label.
func NewLabels(set map[string]string) Labels {
	var out Labels
	for name, value := range set {
		if name != KeyLabel {
			out = append(out, unique.Make(label{name: name, value: value}))
		}
	}
	slices.SortFunc(out, func(a, b unique.Handle[label]) int {
		return cmp.Compare(a.Value().name, b.Value().name)
	})
	return out
}

// Lookup returns a label's value and whether it is present.
func (l Labels) Lookup(name string) (string, bool) {
	for _, h := range l {
		if pair := h.Value(); pair.name == name {
			return pair.value, true
		}
	}
	return "", false
}

// Has reports whether a label is present.
func (l Labels) Has(name string) bool {
	_, ok := l.Lookup(name)
	return ok
}

// Get returns a label's value, or "".
func (l Labels) Get(name string) string {
	value, _ := l.Lookup(name)
	return value
}
