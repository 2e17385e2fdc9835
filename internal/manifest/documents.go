package manifest

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

// lineError is a fault at one line of a file.
type lineError struct {
	line    int
	message string
}

func (e *lineError) Error() string { return fmt.Sprintf("line %d: %s", e.line, e.message) }

func errorAt(line int, format string, args ...any) error {
	return &lineError{line, fmt.Sprintf(format, args...)}
}

var tooDeep = fmt.Sprintf("it is nested more than %d levels deep, which no manifest is", MaxDepth)

var startsAsJSON = regexp.MustCompile(`^\s*(\[\s*)?(\[|\{\s*")`)

// parse returns the documents of a file, and with an error those before the faulty one.
// JSON has a parser of its own, as YAML's refuses surrogate pairs and one object after another.
func parse(text []byte) ([]*yaml.Node, error) {
	if !startsAsJSON.Match(text) {
		return parseYAML(text)
	}
	documents, err := parseJSON(text)
	if err != nil {
		if asYAML, yamlErr := parseYAML(text); yamlErr == nil {
			return asYAML, nil
		}
	}
	return documents, err
}

func parseYAML(text []byte) ([]*yaml.Node, error) {
	var documents []*yaml.Node
	for decoder := yaml.NewDecoder(bytes.NewReader(text)); ; {
		var document yaml.Node
		switch err := decoder.Decode(&document); {
		case errors.Is(err, io.EOF):
			return documents, nil
		case err != nil:
			return documents, syntaxError(err, text)
		}
		documents = append(documents, document.Content...)
	}
}

var (
	yamlMessage   = regexp.MustCompile(`^yaml: (?:line (\d+): )?`)
	unknownAnchor = regexp.MustCompile(`^unknown anchor '(.*)' referenced`)
)

// slips are the usual causes of a syntax error, which the parser's own message does not name.
var slips = []struct {
	pattern *regexp.Regexp
	hint    string
}{
	{regexp.MustCompile("(?m)^```"), "is a Markdown fence: remove it"},
	{regexp.MustCompile(`(?m)^[ \t]*(//|/\*)`), "is a comment, which JSON cannot have: remove it"},
	{regexp.MustCompile(`(?m)^ *\t`), "is indented with a tab: use spaces"},
	{regexp.MustCompile(`(?m)(^ *|:)\x{a0}`), "has a no-break space: use a plain one"},
}

func hint(text []byte) string {
	for _, slip := range slips {
		if at := slip.pattern.FindIndex(text); at != nil {
			return fmt.Sprintf(" (line %d %s)", lineAt(text, at[1]), slip.hint)
		}
	}
	return ""
}

func syntaxError(err error, text []byte) error {
	message, line := err.Error(), 1
	if m := yamlMessage.FindStringSubmatch(message); m != nil {
		message = message[len(m[0]):]
		line, _ = strconv.Atoi(m[1]) // the parser leaves out the first line's number
	}
	if m := unknownAnchor.FindStringSubmatch(message); m != nil {
		line = lineAt(text, bytes.Index(text, []byte("*"+m[1])))
	}
	if line = max(line, 1); strings.Contains(message, "max depth") {
		return errorAt(line, "%s", tooDeep)
	}
	return errorAt(line, "this is not valid YAML: %s%s", message, hint(text))
}

func lineAt(text []byte, offset int) int {
	return 1 + bytes.Count(text[:min(max(offset, 0), len(text))], []byte("\n"))
}

// jsonParser turns JSON into the nodes that YAML gives, so that both have lines.
type jsonParser struct {
	*json.Decoder
	text         []byte
	offset, line int
}

func parseJSON(text []byte) ([]*yaml.Node, error) {
	p := &jsonParser{Decoder: json.NewDecoder(bytes.NewReader(text)), text: text, line: 1}
	p.UseNumber()
	var documents []*yaml.Node
	for len(bytes.TrimSpace(text[p.offset:])) > 0 {
		document, err := p.value(1)
		if err != nil {
			return documents, err
		}
		documents = append(documents, document)
	}
	return documents, nil
}

func (p *jsonParser) token() (json.Token, error) {
	token, err := p.Token()
	end := int(p.InputOffset())
	p.line, p.offset = p.line+bytes.Count(p.text[p.offset:end], []byte("\n")), end
	switch {
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
		return nil, errorAt(p.line, "the JSON breaks off: the file is incomplete")
	case err != nil:
		return nil, errorAt(p.line, "this is not valid JSON: %v", err)
	}
	return token, nil
}

func (p *jsonParser) value(depth int) (*yaml.Node, error) {
	token, err := p.token()
	if err != nil {
		return nil, err
	}
	node := &yaml.Node{Kind: yaml.ScalarNode, Line: p.line}
	switch token := token.(type) {
	case json.Delim:
		if node.Kind = yaml.SequenceNode; token == '{' {
			node.Kind = yaml.MappingNode
		}
		return node, p.content(node, depth)
	case string:
		node.Value, node.Style = token, yaml.DoubleQuotedStyle
	case nil:
		node.Value = "null"
	default:
		node.Value = fmt.Sprint(token)
	}
	return node, nil
}

func (p *jsonParser) content(node *yaml.Node, depth int) error {
	if depth > MaxDepth {
		return errorAt(p.line, "%s", tooDeep)
	}
	for p.More() {
		child, err := p.value(depth + 1)
		if err != nil {
			return err
		}
		node.Content = append(node.Content, child)
	}
	_, err := p.token()
	return err
}
