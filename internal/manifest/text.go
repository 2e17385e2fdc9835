package manifest

import (
	"bytes"
	"fmt"
	"regexp"
	"strings"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

var (
	// lineEnds makes every line end in LF. It also drops the byte order mark that joined files have in the middle.
	lineEnds         = strings.NewReplacer("\r\n\ufeff", "\n", "\n\ufeff", "\n", "\r\n", "\n", "\r", "\n")
	controlCharacter = regexp.MustCompile(`[\x00-\x08\x0b-\x1f]`)
)

// toText returns a file as UTF-8 whose lines end in LF. It refuses what is not text, and names the line.
func toText(file []byte) ([]byte, error) {
	decoded, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), file)
	if err != nil {
		return nil, err
	}
	text := []byte(lineEnds.Replace(string(decoded)))

	if at := bytes.IndexByte(text, 0); at >= 0 {
		return nil, errorAt(lineAt(text, at), "there is a zero byte, as in UTF-32, UTF-16 with no byte order mark "+
			"or a compressed file: save the file as plain UTF-8")
	}
	if at := controlCharacter.FindIndex(text); at != nil {
		return nil, errorAt(lineAt(text, at[0]),
			"there is a control character (%U): give plain YAML or JSON, with no colours or compression", text[at[0]])
	}
	if _, at, err := transform.Bytes(encoding.UTF8Validator, text); err != nil {
		return nil, errorAt(lineAt(text, at), "the byte 0x%02X is not UTF-8: save the file as UTF-8", text[at])
	}
	return text, nil
}

func errorAt(line int, format string, args ...any) error {
	return fmt.Errorf("line %d: %s", line, fmt.Sprintf(format, args...))
}

func lineAt(text []byte, offset int) int {
	return 1 + bytes.Count(text[:offset], []byte("\n"))
}
