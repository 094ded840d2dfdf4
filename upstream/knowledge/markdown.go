package knowledge

import (
	"bytes"
	"iter"
	"regexp"
)

// Only headings and links are needed, and a whole parser of Markdown takes hundreds of bytes for each byte of some texts.

type heading struct {
	level    int
	title    string
	from, to int
}

// run returns how often a line's first character stands at its start.
func run(line []byte) int { return len(line) - len(bytes.TrimLeft(line, string(line[:1]))) }

// headings yields those of a text from an offset on, but not what looks like one in a block of code.
// https://spec.commonmark.org/0.31.2/#atx-headings
func headings(text []byte, from int) iter.Seq[heading] {
	return func(yield func(heading) bool) {
		var fence []byte
		paragraph, to := -1, from // where the one that is open has started
		for whole := range bytes.Lines(text[from:]) {
			from, to = to, to+len(whole)
			line, opened := bytes.TrimSpace(whole), paragraph
			if paragraph = -1; len(line) == 0 {
				continue
			}
			marks, h := run(line), heading{from: from, to: to}
			switch mark, rest := line[0], line[marks:]; {
			case fence != nil:
				if len(rest) == 0 && bytes.HasPrefix(line, fence) {
					fence = nil
				}
			case marks >= 3 && (mark == '~' || mark == '`' && bytes.IndexByte(rest, '`') < 0):
				fence = line[:marks]
			case bytes.HasPrefix(whole, []byte("    ")) || whole[0] == '\t':
			case mark == '#' && marks <= 6 && (len(rest) == 0 || rest[0] == ' ' || rest[0] == '\t'):
				if bare := bytes.TrimRight(rest, "#"); bytes.HasSuffix(bare, []byte(" ")) {
					rest = bare
				}
				h.level, h.title = marks, string(rest)
			case opened >= 0 && len(rest) == 0 && (mark == '=' || mark == '-'):
				h.level, h.title, h.from = map[byte]int{'=': 1, '-': 2}[mark], string(text[opened:from]), opened
			case opened >= 0:
				paragraph = opened
			case bytes.IndexByte([]byte("-*+>|<"), mark) < 0:
				paragraph = from
			}
			if h.level > 0 && !yield(h) {
				return
			}
		}
	}
}

var inlineLink = regexp.MustCompile(`\]\(\s*<?([^\s<>()]+(?:\([^\s()]*\)[^\s<>()]*)*)`)

// links returns where the first of a text lead, in their order.
func links(text []byte) (all []string) {
	for _, found := range inlineLink.FindAllSubmatch(text, 100*maxPages) {
		all = append(all, string(found[1]))
	}
	return all
}
