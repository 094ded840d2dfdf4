package wire

import (
	"encoding/json/jsontext"
	"fmt"
	"slices"
	"strings"
	"unicode"
	"unicode/utf16"
)

// Canonical returns what is equal for two values that differ only in spaces, escapes and the
// order of keys. Numbers keep their digits. A value with a key twice, or with a string that is
// not Unicode, could be read in several ways, and so stays as it is.
func Canonical(v Value) Value {
	v = slices.Clone(v)
	_ = v.Format(jsontext.ReorderRawObjects(true))
	return v
}

// Display returns a value for a person to judge: indented, with nothing in it that cannot be seen.
func Display(v Value) string {
	v = slices.Clone(v)
	_ = v.Indent(jsontext.WithIndent("  ")) // or else it stays as it is
	return VisibleLines(string(v))
}

// VisibleLines is [Visible] for each line.
func VisibleLines(text string) string {
	lines := strings.Split(text, "\n")
	for i, line := range lines {
		lines[i] = Visible(line)
	}
	return strings.Join(lines, "\n")
}

// Visible returns a line of text with JSON's escapes for control and invisible characters.
func Visible(text string) string {
	if !strings.ContainsFunc(text, func(r rune) bool { return r < ' ' || r > '~' }) {
		return text
	}
	var out strings.Builder
	for _, r := range text {
		if unicode.IsPrint(r) && !unicode.In(r, unicode.Variation_Selector, unicode.Other_Default_Ignorable_Code_Point) {
			out.WriteRune(r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			fmt.Fprintf(&out, `\u%04x`, unit)
		}
	}
	return out.String()
}

// Clip returns the start of a text, with a mark if that is not all of it.
func Clip(text string, most int) string {
	if len(text) <= most {
		return text
	}
	return strings.ToValidUTF8(text[:most], "") + "…"
}
