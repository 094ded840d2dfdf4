package knowledge

import (
	"bytes"
	"slices"
	"testing"
	"unicode/utf8"
)

func TestHeadingsAreFoundOutsideCode(t *testing.T) {
	const text = "# One #\n#no\n~~~\n# code\n```\n~~~\nTwo\nlines\n===\n\n    # indented\n- item\n---\n####### seven\n\n## C#\n"
	var got []string
	for h := range headings([]byte(text), 0) {
		got = append(got, string(rune('0'+h.level))+string(bytes.TrimSpace([]byte(h.title))))
	}
	if want := []string{"1One", "1Two\nlines", "2C#"}; !slices.Equal(got, want) {
		t.Errorf("got %q", got)
	}
}

// FuzzMarkdown holds that the sections have all of a text, once and in order.
func FuzzMarkdown(f *testing.F) {
	f.Add([]byte("---\ntitle: T\narguments: [{name: a}]\n---\r\n# A\n## B\n{{a}} [l](<x>)\n```\n# c\n```\nD\n---\né"))
	f.Fuzz(func(t *testing.T, text []byte) {
		if !utf8.Valid(text) {
			return
		}
		links(text)
		_, _ = newPrompt("a", text)
		d := newDocument("a.md", text)
		_, _, end, unreadable := splitFront(text)
		if unreadable != nil {
			end = 0
		}
		for _, s := range append(d.sections, section{from: len(d.text), to: len(d.text)}) {
			if s.from < end || s.to-s.from > longestSection || len(bytes.TrimSpace(d.text[end:s.from])) > 0 || !utf8.Valid(d.text[s.from:s.to]) {
				t.Fatalf("a section from %d to %d follows one that ends at %d", s.from, s.to, end)
			}
			end = s.to
		}
	})
}
