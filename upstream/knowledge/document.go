package knowledge

import (
	"bytes"
	"cmp"
	"errors"
	"io/fs"
	"net/url"
	"path"
	"regexp"
	"strings"

	"github.com/mcpgateway/mcp-gateway/config"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
	"github.com/mcpgateway/mcp-gateway/upstream/builtin"
)

// document is one page. It never changes.
type document struct {
	uri, name          string
	title, description string
	address            string // on the web, if it has one
	text               []byte
	version            uint64
	sections           []section
	file               fs.FileInfo // nil for one from the web
}

// section is the part of a document that a search returns.
type section struct {
	*document
	headings string // those above it too
	from, to int
}

// longestSection is as much as the ranker reads of a text. A longer one is cut, between paragraphs if it can be.
const longestSection = 4 << 10

const scheme = "kb://"

func uriOf(name string) string { return scheme + (&url.URL{Path: "/" + name}).EscapedPath() }

var frontMatter = regexp.MustCompile(`^---[ \t]*\n(?s:(.*?\n)??)(?:---|\.\.\.)[ \t]*(?:\n|$)`)

// splitFront returns a text with plain line ends, the YAML at its top, and where the rest starts.
func splitFront(saved []byte) (text []byte, front wire.Object, rest int, _ error) {
	const longest = 32 << 10
	if text = saved; bytes.IndexByte(saved, '\r') >= 0 {
		text = bytes.ReplaceAll(bytes.ReplaceAll(saved, []byte("\r\n"), []byte("\n")), []byte("\r"), []byte("\n"))
	}
	found := frontMatter.FindSubmatch(text[:min(len(text), longest)])
	if found == nil {
		return text, nil, 0, nil
	}
	value, err := config.ToJSON("its front matter", found[1])
	if front, _ = wire.ParseObject(value); errors.Is(err, config.ErrEmpty) {
		err = nil
	}
	return text, front, len(found[0]), err
}

func newDocument(name string, saved []byte) *document {
	text, front, start, unreadable := splitFront(saved)
	d := &document{uri: uriOf(name), name: name, text: text, version: builtin.Version(text) | 1}
	d.title, d.description = builtin.Line(builtin.Plain(front.Get("title")), 200), builtin.Line(builtin.Plain(front.Get("description")), 500)
	var above [6]string
	from, ended := start, 0
	if unreadable != nil { // its dashes may be rules, so what is between them can be found
		from = 0
	}
	for h := range headings(text, start) {
		if len(bytes.TrimSpace(text[ended:h.from])) > 0 || above[h.level-1] != "" { // a heading with only another below it is a part of that one's
			d.addSection(above[:], from, h.from)
			from = h.from
		}
		clear(above[h.level-1:])
		above[h.level-1], ended = builtin.Line(h.title, 200), h.to
		d.title = cmp.Or(d.title, above[h.level-1])
	}
	d.addSection(above[:], from, len(text))
	d.title = cmp.Or(d.title, strings.TrimSuffix(path.Base(name), path.Ext(name)))
	return d
}

// A document with very many sections has several in each, so that they take no more memory than its text.
const manySections, shortestOfMany = 100, 300

func (d *document) addSection(above []string, from, to int) {
	if n := len(d.sections); n > manySections+to/shortestOfMany && d.sections[n-1].to == from && to-d.sections[n-1].from <= longestSection {
		d.sections[n-1].to = to
		return
	}
	headings := strings.Join(strings.FieldsFunc(strings.Join(above, "\n"), func(r rune) bool { return r == '\n' }), " > ")
	for from < to {
		part := builtin.Start(d.text[from:to], longestSection)
		if len(bytes.TrimSpace(part)) > 0 {
			d.sections = append(d.sections, section{d, headings, from, from + len(part)})
		}
		from += len(part)
	}
}
