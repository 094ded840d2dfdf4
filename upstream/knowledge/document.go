package knowledge

import (
	"bytes"
	"cmp"
	"io/fs"
	"net/url"
	"path"
	"regexp"
	"strings"

	"github.com/yuin/goldmark/v2/ast"
	"github.com/yuin/goldmark/v2/parser"
	"gopkg.in/yaml.v3"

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

var (
	markdown    = parser.New()
	frontMatter = regexp.MustCompile(`^---[ \t]*\n(?s:(.*?\n)?)(?:---|\.\.\.)[ \t]*(?:\n|$)`)
	lineEnds    = strings.NewReplacer("\r\n", "\n", "\r", "\n")
)

// splitFront returns a text with plain line ends, the YAML at its top, and where the rest starts.
func splitFront(saved []byte) (text, front []byte, rest int) {
	text = []byte(lineEnds.Replace(string(saved)))
	if found := frontMatter.FindSubmatch(text); found != nil {
		return text, found[1], len(found[0])
	}
	return text, nil, 0
}

func newDocument(name string, saved []byte) *document {
	text, front, start := splitFront(saved)
	var meta struct{ Title, Description string }
	if yaml.Unmarshal(front, &meta) != nil { // so its dashes are rules, or it is for another tool
		start = 0
	}
	d := &document{uri: uriOf(name), name: name, text: text, version: builtin.Version(text) | 1, title: builtin.Line(meta.Title, 200), description: builtin.Line(meta.Description, 500)}
	var above [6]string
	from, first, bare := start, "", false
	for n := range markdown.Parse(text[start:]).Children() {
		heading, isHeading := n.(*ast.Heading)
		if !isHeading {
			bare = false
			continue
		}
		at := bytes.LastIndexByte(text[:start+heading.Pos()], '\n') + 1
		if !bare || above[heading.Level-1] != "" { // a heading with only another below it is a part of that one's
			d.addSection(above[:], from, at)
			from = at
		}
		line, _, _ := bytes.Cut(text[at:], []byte("\n"))
		clear(above[heading.Level-1:])
		above[heading.Level-1], bare = builtin.Line(headingMarks.ReplaceAllString(string(line), ""), 200), true
		first = cmp.Or(first, above[heading.Level-1])
	}
	d.addSection(above[:], from, len(text))
	d.title = cmp.Or(d.title, first, strings.TrimSuffix(path.Base(name), path.Ext(name)))
	return d
}

var headingMarks = regexp.MustCompile(`^\s*#+\s|\s#+\s*$`)

func (d *document) addSection(above []string, from, to int) {
	headings := strings.Join(strings.FieldsFunc(strings.Join(above, "\n"), func(r rune) bool { return r == '\n' }), " > ")
	for from < to {
		part := builtin.Start(d.text[from:to], longestSection)
		if len(bytes.TrimSpace(part)) > 0 {
			d.sections = append(d.sections, section{d, headings, from, from + len(part)})
		}
		from += len(part)
	}
}

// links returns where the links of a text lead, in their order.
func links(text []byte) (all []string) {
	var visit func(ast.Node)
	visit = func(n ast.Node) {
		if link, isLink := n.(*ast.Link); isLink {
			all = append(all, link.Destination.Value(text))
		}
		for child := range n.Children() {
			visit(child)
		}
	}
	visit(markdown.Parse(text))
	return all
}
