package manifest

import (
	"bytes"
	"regexp"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/encoding/unicode/utf32"
	"golang.org/x/text/transform"
)

var controlCharacter = regexp.MustCompile(`[\x00-\x08\x0b-\x1f]`)

// toText returns a file as UTF-8 with no byte-order marks, whose lines end in LF.
// It refuses the bytes that the YAML parser would refuse without naming a line.
func toText(file []byte) ([]byte, error) {
	text, _ := encodingOf(file).NewDecoder().Bytes(file) // they replace what they cannot decode
	// Files that were joined have a mark in the middle too.
	for _, swap := range [][2]string{{"\r\n", "\n"}, {"\r", "\n"}, {"\n\ufeff", "\n"}} {
		text = bytes.ReplaceAll(text, []byte(swap[0]), []byte(swap[1]))
	}
	text = bytes.TrimLeft(text, "\ufeff")
	valid, end, err := transform.Bytes(encoding.UTF8Validator, text)
	if at := controlCharacter.FindIndex(valid); at != nil {
		return nil, errorAt(lineAt(text, at[0]), "there is a control character (%U): give plain YAML or JSON, with no colours or compression", text[at[0]])
	}
	if err != nil {
		return nil, errorAt(lineAt(text, end), "the byte 0x%02X is not UTF-8: save the file as UTF-8 or UTF-16", text[end])
	}
	return text, nil
}

// encodingOf recognises UTF-16 and UTF-32 by a byte-order mark, or by the zeros of a
// first character in ASCII. unicode.BOMOverride knows only UTF-16, and only by its mark.
func encodingOf(text []byte) encoding.Encoding {
	if len(text) < 4 {
		return encoding.Nop
	}
	switch first, second := string(text[:2]), string(text[2:4]); {
	case first == "\x00\x00":
		return utf32.UTF32(utf32.BigEndian, utf32.UseBOM)
	case second == "\x00\x00" && (first == "\xff\xfe" || text[1] == 0):
		return utf32.UTF32(utf32.LittleEndian, utf32.UseBOM)
	case first == "\xfe\xff" || text[0] == 0:
		return unicode.UTF16(unicode.BigEndian, unicode.UseBOM)
	case first == "\xff\xfe" || text[1] == 0:
		return unicode.UTF16(unicode.LittleEndian, unicode.UseBOM)
	default:
		return encoding.Nop
	}
}
