package report

import (
	"fmt"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf16"
)

// Printable escapes what a terminal would obey instead of showing. Line breaks and tabs stay.
func Printable(text string) string {
	var b strings.Builder
	for _, r := range text {
		if r == '\n' || r == '\t' || unicode.IsGraphic(r) {
			b.WriteRune(r)
		} else {
			b.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		}
	}
	return b.String()
}

// PrintableJSON is Printable for JSON, whose meaning it keeps. An encoder escapes only ASCII's control characters.
func PrintableJSON(text string) string {
	var b strings.Builder
	for _, r := range text {
		if r == '\n' || unicode.IsGraphic(r) {
			b.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&b, `\u%04x`, unit)
		}
	}
	return b.String()
}

var oneLine = strings.NewReplacer("\n", `\n`, "\t", `\t`)

// Line is Printable for text from a cluster or a file, which must not pass for a line or a column of ours.
func Line(text string) string { return oneLine.Replace(Printable(text)) }
