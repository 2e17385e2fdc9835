package manifest

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

func errorAt(line int, format string, args ...any) error {
	return fmt.Errorf("line %d: %s", line, fmt.Sprintf(format, args...))
}

func lineAt(text []byte, offset int) int {
	return 1 + bytes.Count(text[:min(max(offset, 0), len(text))], []byte("\n"))
}

var tooDeep = fmt.Sprintf("it is nested more than %d levels deep, which no manifest is", MaxDepth)

var startsAsJSON = regexp.MustCompile(`^\s*(\[\s*)?(\[|\{\s*")`)

// parse returns the documents of a file. apimachinery's YAMLOrJSONDecoder would lose
// their lines, take the last of two equal keys, and refuse "--- {}" and %YAML.
func parse(file []byte) ([]*yaml.Node, error) {
	text, err := toText(file)
	if err != nil {
		return nil, err
	}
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
			return nil, fmt.Errorf("document %d, %w", len(documents)+1, yamlError(err, text))
		}
		documents = append(documents, document.Content...)
	}
}

var yamlMessage = regexp.MustCompile(`(?s)^(?:yaml: )?(?:line (\d+): )?(unknown anchor '(.*)' referenced|.*)`)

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

func yamlError(err error, text []byte) error {
	m := yamlMessage.FindStringSubmatch(err.Error())
	line, _ := strconv.Atoi(cmp.Or(m[1], "1")) // the parser leaves out the first line's number
	message, anchor := m[2], m[3]
	if anchor != "" {
		line = lineAt(text, bytes.Index(text, []byte("*"+anchor)))
	}
	if strings.Contains(message, "max depth") {
		return errorAt(line, "%s", tooDeep)
	}
	for _, slip := range slips {
		if at := slip.pattern.FindIndex(text); at != nil {
			return errorAt(line, "this is not valid YAML: %s (line %d %s)", message, lineAt(text, at[1]), slip.hint)
		}
	}
	return errorAt(line, "this is not valid YAML: %s", message)
}

// parseJSON hands a stream of JSON values to the YAML parser as one list, with every line in its place.
func parseJSON(text []byte) ([]*yaml.Node, error) {
	var values [][]byte
	decoder := json.NewDecoder(bytes.NewReader(text))
	for start := int64(0); len(bytes.TrimSpace(text[start:])) > 0; start = decoder.InputOffset() {
		if err := decoder.Decode(new(json.RawMessage)); err != nil {
			return nil, fmt.Errorf("document %d, %w", len(values)+1, jsonError(err, text))
		}
		values = append(values, jsonString.ReplaceAllFunc(text[start:decoder.InputOffset()], requote))
	}
	list, err := parseYAML(fmt.Appendf(nil, "[%s]", bytes.Join(values, []byte(","))))
	if err != nil {
		return nil, err
	}
	return list[0].Content, nil
}

var jsonString = regexp.MustCompile(`"([^"\\]|\\.)*"(\s*:)?`)

// requote avoids the JSON that the YAML parser refuses: surrogate pairs, \/, and
// a key that is long or on another line than its colon, unless ? marks it.
func requote(match []byte) []byte {
	var value string
	end := bytes.LastIndexByte(match, '"') + 1
	_ = json.Unmarshal(match[:end], &value) // the whole has been read before
	if end < len(match) {
		return fmt.Appendf(nil, "? %+q%s", value, match[end:])
	}
	return strconv.AppendQuoteToASCII(nil, value)
}

func jsonError(err error, text []byte) error {
	switch syntax, ok := errors.AsType[*json.SyntaxError](err); {
	case !ok:
		return errorAt(lineAt(text, len(text)-1), "the JSON breaks off: the file is incomplete")
	case strings.Contains(err.Error(), "max depth"):
		return errorAt(lineAt(text, int(syntax.Offset)-1), "%s", tooDeep)
	default:
		return errorAt(lineAt(text, int(syntax.Offset)-1), "this is not valid JSON: %v", err)
	}
}
