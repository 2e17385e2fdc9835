package manifest

import (
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// budget is how many bytes the aliases of a file have added so far.
type budget int

// check refuses a document that is too deep, or too large once its aliases are
// expanded. via is the line of the alias that led to n, or 0. Whatever else walks
// a document relies on this check to end.
func (b *budget) check(n *yaml.Node, depth, via int) error {
	if via != 0 {
		if *b += budget(len(n.Value) + 2); *b > MaxAliasBytes {
			return errorAt(via, "its aliases expand to more than %d MiB, which no manifest's do", MaxAliasBytes>>20)
		}
	}
	if n.Kind == yaml.AliasNode {
		if via == 0 {
			via = n.Line
		}
		return b.check(n.Alias, depth, via)
	}
	if depth > MaxDepth && n.Kind != yaml.ScalarNode {
		return errorAt(n.Line, "%s", tooDeep)
	}
	for _, child := range n.Content {
		if err := b.check(child, depth+1, via); err != nil {
			return err
		}
	}
	return nil
}

func resolve(n *yaml.Node) *yaml.Node {
	if n.Kind == yaml.AliasNode {
		return n.Alias
	}
	return n
}

// entry is one key of a mapping.
type entry struct {
	key   string
	line  int
	value *yaml.Node
}

// entries returns a mapping's own keys, and then those that it merges in with <<.
func entries(n *yaml.Node) ([]entry, error) {
	var all, merged []entry
	seen := map[string]int{}
	for i := 0; i+1 < len(n.Content); i += 2 {
		key, value := resolve(n.Content[i]), resolve(n.Content[i+1])
		switch first, twice := seen[key.Value]; {
		case key.Kind != yaml.ScalarNode:
			return nil, errorAt(key.Line, "a key is not plain text: if this is a template, give what helm template makes of it")
		case key.ShortTag() == "!!merge":
			more, err := mergedEntries(value)
			if err != nil {
				return nil, err
			}
			merged = append(merged, more...)
		case twice:
			return nil, errorAt(key.Line, "%q is also given on line %d: keep one, or put --- between two objects", key.Value, first)
		default:
			seen[key.Value], all = key.Line, append(all, entry{key.Value, key.Line, value})
		}
	}
	for _, e := range merged {
		if _, overridden := seen[e.key]; !overridden {
			seen[e.key], all = e.line, append(all, e)
		}
	}
	return all, nil
}

func mergedEntries(n *yaml.Node) ([]entry, error) {
	sources := []*yaml.Node{n}
	if n.Kind == yaml.SequenceNode {
		sources = n.Content
	}
	var all []entry
	for _, source := range sources {
		if resolve(source).Kind != yaml.MappingNode {
			return nil, errorAt(source.Line, "<< merges something that is not a mapping")
		}
		more, err := entries(resolve(source))
		if err != nil {
			return nil, err
		}
		all = append(all, more...)
	}
	return all, nil
}

// plain returns n as maps, slices and scalars.
func plain(n *yaml.Node) (any, error) {
	switch n = resolve(n); n.Kind {
	case yaml.MappingNode:
		all, err := entries(n)
		object := make(map[string]any, len(all))
		for i := 0; err == nil && i < len(all); i++ {
			object[all[i].key], err = plain(all[i].value)
		}
		return object, err
	case yaml.SequenceNode:
		var err error
		list := make([]any, len(n.Content))
		for i := 0; err == nil && i < len(list); i++ {
			list[i], err = plain(n.Content[i])
		}
		return list, err
	default:
		return scalar(n)
	}
}

// oldBooleans are YAML 1.1's, which is what kubectl reads.
var oldBooleans = map[string]bool{"y": true, "yes": true, "on": true, "n": false, "no": false, "off": false}

func scalar(n *yaml.Node) (any, error) {
	if value, ok := oldBooleans[strings.ToLower(n.Value)]; ok && n.Style == 0 {
		return value, nil
	}
	if tag := n.ShortTag(); tag == "!!str" || tag == "!!timestamp" {
		return n.Value, nil
	}
	var value any
	if err := n.Decode(&value); err != nil {
		return nil, errorAt(n.Line, "%s", strings.TrimPrefix(err.Error(), "yaml: "))
	}
	return value, nil
}

// blame finds the innermost part of n that is enough to make decoding fail. fails
// is given a value that holds nothing but the way to the part that is being tried.
func blame(n *yaml.Node, fails func(any) bool) (path string, culprit *yaml.Node) {
	try := func(step string, child *yaml.Node, wrap func(any) any) bool {
		value, _ := plain(child) // the whole has been read before
		if !fails(wrap(value)) {
			return false
		}
		path, culprit = blame(child, func(v any) bool { return fails(wrap(v)) })
		path = step + path
		return true
	}
	switch n = resolve(n); {
	case n.Kind == yaml.MappingNode && !fails(map[string]any{}):
		all, _ := entries(n)
		for _, e := range all {
			if try("."+e.key, e.value, func(v any) any { return map[string]any{e.key: v} }) {
				return path, culprit
			}
		}
	case n.Kind == yaml.SequenceNode && !fails([]any{}):
		for i, item := range n.Content {
			if try("["+strconv.Itoa(i)+"]", item, func(v any) any { return []any{v} }) {
				return path, culprit
			}
		}
	}
	return "", n
}
