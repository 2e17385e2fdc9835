package manifest

import (
	"bytes"
	"fmt"
	"io"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/encoding/unicode/utf32"
)

// readText returns the input as UTF-8 with no byte-order marks, whose lines end in LF.
func readText(in io.Reader) ([]byte, error) {
	text, err := io.ReadAll(io.LimitReader(in, MaxBytes+1))
	if err != nil {
		return nil, err
	}
	if len(text) > MaxBytes {
		return nil, fmt.Errorf("it is larger than %d MiB: give only the Deployments, Services and NetworkPolicies of Flux", MaxBytes>>20)
	}
	if wide := wideEncoding(text); wide != nil {
		if text, err = wide.NewDecoder().Bytes(text); err != nil {
			return nil, fmt.Errorf("it is not valid %s (%w): save it as UTF-8", wide, err)
		}
	}
	// Files that were joined have a mark in the middle too.
	for _, swap := range [][2]string{{"\r\n", "\n"}, {"\r", "\n"}, {"\n\ufeff", "\n"}} {
		text = bytes.ReplaceAll(text, []byte(swap[0]), []byte(swap[1]))
	}
	text = bytes.TrimLeft(text, "\ufeff")
	return text, checkCharacters(text)
}

// wideEncoding recognises UTF-16 and UTF-32 by a byte-order mark, or by the zeros of a first character in ASCII.
func wideEncoding(text []byte) encoding.Encoding {
	if len(text) < 4 {
		return nil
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
		return nil
	}
}

// checkCharacters finds what the YAML parser would refuse without naming a line.
func checkCharacters(text []byte) error {
	for line := 1; len(text) > 0; {
		r, size := utf8.DecodeRune(text)
		switch {
		case r == '\n':
			line++
		case r == utf8.RuneError && size == 1:
			return errorAt(line, "the byte 0x%02X is not UTF-8: save the file as UTF-8 or UTF-16", text[0])
		case r < ' ' && r != '\t':
			return errorAt(line, "there is a control character (%U): give plain YAML or JSON, with no colours or compression", r)
		}
		text = text[size:]
	}
	return nil
}
