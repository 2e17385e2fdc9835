package manifest

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// yamlCheck refuses the YAML that apimachinery's decoder would misread. That decoder keeps the last of two equal
// keys, ignores what follows the first object of a document, drops tags, and does not bound the bytes that aliases add.
type yamlCheck struct {
	// refuseTags is for a file with label selectors, in which an unquoted ! starts a tag.
	refuseTags bool

	lines []string
	// aliasBytes is how much the file's aliases have added so far.
	aliasBytes int
}

func (c *yamlCheck) file(text []byte) error {
	if c.refuseTags {
		c.lines = strings.Split(string(text), "\n")
	}
	decoder := yaml.NewDecoder(bytes.NewReader(text))
	for {
		var document yaml.Node
		err := decoder.Decode(&document)
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return yamlError(err, text)
		}
		if err := c.node(&document, 0, 0); err != nil {
			return err
		}
	}
}

// node checks n and all that is below it. aliasLine is the line of the alias that led to n, or 0.
func (c *yamlCheck) node(n *yaml.Node, depth, aliasLine int) error {
	if n.Kind == yaml.AliasNode {
		return c.node(n.Alias, depth, cmp.Or(aliasLine, n.Line))
	}
	if aliasLine != 0 {
		c.aliasBytes += len(n.Value) + len(`""`)
	}
	if c.aliasBytes > MaxAliasBytes {
		return errorAt(aliasLine, "its aliases expand to more than %d MiB, which no manifest's do", MaxAliasBytes>>20)
	}
	if depth > MaxDepth && n.Kind != yaml.ScalarNode {
		return errorAt(n.Line, "%v", errTooDeep)
	}
	for _, child := range n.Content {
		if err := c.node(child, depth+1, aliasLine); err != nil {
			return err
		}
	}
	if aliasLine != 0 {
		// The node was checked where it is written.
		return nil
	}
	return cmp.Or(checkKeys(n), c.checkTag(n))
}

// oldBoolean matches the words that Kubernetes reads as true or false, as YAML 1.1 does.
var oldBoolean = regexp.MustCompile(`^([yYnN]|[yY]es|YES|[nN]o|NO|[oO]n|ON|[oO]ff|OFF)$`)

// checkKeys refuses a mapping of which a key would be lost or changed.
func checkKeys(n *yaml.Node) error {
	if n.Kind != yaml.MappingNode {
		return nil
	}
	lines := map[string]int{}
	for pair := range slices.Chunk(n.Content, 2) {
		key := pair[0]
		switch {
		case key.Kind != yaml.ScalarNode:
			return errorAt(key.Line, "a key is not plain text: if this is a template, give what helm template makes of it")
		case key.Style == 0 && (oldBoolean.MatchString(key.Value) || key.ShortTag() == "!!float"):
			return errorAt(key.Line, "the key %q is not read as text: put it in quotes", key.Value)
		case lines[key.Value] != 0:
			return fmt.Errorf("line %d: %q is also given on line %d: %w", key.Line, key.Value, lines[key.Value], errKeepOne)
		case key.ShortTag() == "!!merge":
			if err := checkMerge(pair, lines); err != nil {
				return err
			}
		}
		lines[key.Value] = key.Line
	}
	return nil
}

// checkMerge refuses a << that brings a key which stands above it. YAML keeps the mapping's own value, and Kubernetes does not.
func checkMerge(pair []*yaml.Node, linesAbove map[string]int) error {
	line := pair[0].Line
	merge := yaml.Node{Kind: yaml.MappingNode, Content: pair}
	var merged map[string]yaml.Node
	if err := merge.Decode(&merged); err != nil {
		return errorAt(line, "<< cannot be merged: %v", err)
	}
	for key := range merged {
		if linesAbove[key] != 0 {
			return errorAt(line, "<< would overwrite a key above it: put << first in its mapping")
		}
	}
	return nil
}

// checkTag refuses a tag of the author's own. The selector !legacy is one and would be read
// as empty, and "! legacy" would be read as its opposite.
func (c *yamlCheck) checkTag(n *yaml.Node) error {
	switch {
	case !c.refuseTags:
		return nil
	case n.Style&yaml.TaggedStyle != 0 && !strings.HasPrefix(n.ShortTag(), "!!"):
		return errorAt(n.Line, "%.40q is read as a YAML tag: put the value in quotes", n.Tag)
	case n.Kind == yaml.ScalarNode && n.Style == 0 && n.ShortTag() == "!!str" && c.hasBareTag(n):
		return errorAt(n.Line, "the ! before %.40q is read as a YAML tag, and would be lost: put the value in quotes", n.Value)
	}
	return nil
}

// hasBareTag reports whether a node is written with a lone ! before it, of which the parser keeps no trace.
func (c *yamlCheck) hasBareTag(n *yaml.Node) bool {
	if n.Line > len(c.lines) {
		return false
	}
	line := []rune(c.lines[n.Line-1])
	start := min(n.Column-1, len(line))
	words := strings.Fields(string(line[start:]))
	if n.Anchor != "" && len(words) > 0 && words[0] == "&"+n.Anchor {
		words = words[1:]
	}
	return len(words) > 0 && words[0] == "!"
}
