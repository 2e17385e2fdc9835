package manifest

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"regexp"
	"slices"

	utilyaml "k8s.io/apimachinery/pkg/util/yaml"
	kjson "sigs.k8s.io/json"
)

var (
	errNotYAML = errors.New("it cannot be read as YAML")
	errTooDeep = fmt.Errorf("it is nested more than %d levels deep, which no manifest is", MaxDepth)
	// errKeepOne ends the message about a key that is given twice. The reader of each sort of file adds the other way out.
	errKeepOne = errors.New("keep one")
)

// parse returns the documents of a file that are not empty, as maps, slices and scalars.
func parse(file []byte, check yamlCheck) ([]any, error) {
	text, err := toText(file)
	if err != nil {
		return nil, err
	}
	encoded, err := toJSON(text, check)
	if err != nil {
		return nil, err
	}
	var documents []any
	for _, data := range encoded {
		var document any
		duplicates, err := kjson.UnmarshalStrict(data, &document, kjson.DisallowDuplicateFields)
		switch {
		case err != nil:
			return nil, fmt.Errorf("document %d: %w", len(documents)+1, err)
		case len(duplicates) > 0:
			return nil, fmt.Errorf("document %d: it has the %w: %w", len(documents)+1, duplicates[0], errKeepOne)
		case depthOf(document) > MaxDepth:
			return nil, fmt.Errorf("document %d: %w", len(documents)+1, errTooDeep)
		case document != nil:
			documents = append(documents, document)
		}
	}
	return documents, nil
}

// toJSON returns each document of a text as JSON. It tries JSON first, because YAML parsers refuse some of JSON's escapes.
func toJSON(text []byte, check yamlCheck) ([]json.RawMessage, error) {
	documents, jsonErr := decodeAll(json.NewDecoder(bytes.NewReader(text)))
	if jsonErr == nil {
		return documents, nil
	}
	err := check.file(text)
	if errors.Is(err, errNotYAML) && utilyaml.IsJSONBuffer(text) {
		return nil, jsonError(jsonErr, text)
	}
	if err != nil {
		return nil, err
	}
	if !bytes.HasSuffix(text, []byte("\n")) {
		// The decoder loses a last line that has no line end, if its length is a multiple of 4096.
		text = append(text, '\n')
	}
	documents, err = decodeAll(utilyaml.NewYAMLToJSONDecoder(bytes.NewReader(text)))
	if err != nil {
		return nil, yamlError(err, text)
	}
	return documents, nil
}

func decodeAll(decoder interface{ Decode(into any) error }) ([]json.RawMessage, error) {
	var documents []json.RawMessage
	for {
		var document json.RawMessage
		err := decoder.Decode(&document)
		switch {
		case errors.Is(err, io.EOF):
			return documents, nil
		case err != nil:
			return nil, err
		case len(document) > 0:
			documents = append(documents, document)
		}
	}
}

// depthOf returns how many maps and lists enclose the innermost part of a value.
func depthOf(value any) int {
	var children []any
	switch value := value.(type) {
	case []any:
		children = value
	case map[string]any:
		children = slices.Collect(maps.Values(value))
	default:
		return 0
	}
	deepest := 0
	for _, child := range children {
		deepest = max(deepest, depthOf(child))
	}
	return 1 + deepest
}

// commonMistakes are the usual causes of a syntax error, which the parser's own message does not name.
var commonMistakes = []struct {
	pattern *regexp.Regexp
	hint    string
}{
	{pattern: regexp.MustCompile("(?m)^```"), hint: "is a Markdown fence: remove it"},
	{pattern: regexp.MustCompile(`(?m)^%(YAML|TAG)`), hint: "is a directive, which Kubernetes does not read: remove it"},
	{pattern: regexp.MustCompile(`(?m)^---[ \t]+[^#\s]`), hint: "has text after ---: move it to the next line"},
	{pattern: regexp.MustCompile(`(?m)^[ \t]*(//|/\*)`), hint: "is a comment, which JSON cannot have: remove it"},
	{pattern: regexp.MustCompile(`(?m)^ *\t`), hint: "is indented with a tab: use spaces"},
	{pattern: regexp.MustCompile(`(?m)(^ *|:)\x{a0}`), hint: "has a no-break space: use a plain one"},
}

func yamlError(err error, text []byte) error {
	for _, mistake := range commonMistakes {
		if at := mistake.pattern.FindIndex(text); at != nil {
			return fmt.Errorf("%w: %w (line %d %s)", errNotYAML, err, lineAt(text, at[1]), mistake.hint)
		}
	}
	return fmt.Errorf("%w: %w", errNotYAML, err)
}

func jsonError(err error, text []byte) error {
	syntax, isSyntax := errors.AsType[*json.SyntaxError](err)
	if !isSyntax {
		return errorAt(lineAt(text, len(text)-1), "the JSON breaks off: the file is incomplete")
	}
	offset := min(int(syntax.Offset), len(text))
	return errorAt(lineAt(text, offset), "this is not valid JSON: %v", err)
}
