package builtin

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

// Text returns a tool's result that is one text.
func Text(text string) wire.Result {
	return wire.NewResult(wire.Field("content", wire.TextContent(text)))
}

// Blocks returns a tool's result with this content.
func Blocks(blocks ...wire.Object) wire.Result {
	values := make([]wire.Value, len(blocks))
	for i, block := range blocks {
		values[i] = block.Value()
	}
	return wire.NewResult(wire.Field("content", wire.Array(values)))
}

// Binary returns the block of content for what is not text.
func Binary(uri, mediaType string, data []byte) wire.Object {
	encoded := append(base64.StdEncoding.AppendEncode([]byte{'"'}, data), '"')
	mimeType := wire.Text("mimeType", cmp.Or(mediaType, "application/octet-stream"))
	switch mediaType {
	case "image/png", "image/jpeg", "image/gif", "image/webp": // model APIs refuse a whole conversation for another kind
		return wire.Object{wire.Text("type", "image"), wire.Field("data", encoded), mimeType}
	}
	return wire.Object{wire.Text("type", "resource"), wire.Field("resource", wire.Object{wire.Text("uri", uri), mimeType, wire.Field("blob", encoded)}.Value())}
}

// Contents returns the result of reading a resource that is text.
func Contents(uri, mediaType, text string) (wire.Result, error) {
	content := wire.Object{wire.Text("uri", uri), wire.Text("mimeType", mediaType), wire.Text("text", text)}
	return wire.ParseResult(wire.Object{wire.Field("contents", wire.Array([]wire.Value{content.Value()}))}.Value()) // which finds the URI
}

// pageSize is how much of a long text a tool returns unless it is asked for more. Clients cut or refuse results of about twice that.
const pageSize = 50_000

// Paging is the arguments that choose a part of a long text.
type Paging struct {
	Offset uint `json:"offset,omitzero" jsonschema:"The byte at which to go on, from the end of an earlier part"`
	Length uint `json:"length,omitzero" jsonschema:"The most bytes to return; by default 50000"`
}

// page returns the blocks for that part: the text, and a notice if there is more.
func (p Paging) page(text []byte) ([]wire.Object, error) {
	if p.Offset > uint(len(text)) {
		return nil, Mistakef("the offset is past the end of the text, which has %d bytes", len(text))
	}
	from := int(p.Offset)
	for from > 0 && from < len(text) && !utf8.RuneStart(text[from]) {
		from--
	}
	part := Start(text[from:], int(min(max(cmp.Or(p.Length, pageSize), utf8.UTFMax), uint(len(text)))))
	blocks := []wire.Object{wire.TextBlock(string(part))}
	if to := from + len(part); to < len(text) {
		blocks = append(blocks, wire.TextBlock(fmt.Sprintf("[Truncated: these are bytes %d to %d of %d. For the rest, call again with offset %d.]", from, to, len(text), to)))
	}
	return blocks, nil
}

// Start returns up to so many bytes of a text. It ends after a paragraph or a line if one ends in their second half.
func Start(text []byte, most int) []byte {
	if len(text) <= most {
		return text
	}
	for _, end := range []string{"\n\n", "\n"} {
		if i := bytes.LastIndex(text[:most], []byte(end)); i > most/2 {
			return text[:i+len(end)]
		}
	}
	for i := most; i > most-utf8.UTFMax && i > 0; i-- {
		if utf8.RuneStart(text[i]) {
			return text[:i]
		}
	}
	return text[:most]
}

// Line returns a text as one line of at most so many bytes.
func Line(text string, most int) string {
	return wire.Clip(strings.Join(strings.Fields(text[:min(len(text), 4*most)]), " "), most)
}

// Result returns a tool's result that is that part, and then any other blocks.
func (p Paging) Result(text []byte, after ...wire.Object) (wire.Result, error) {
	blocks, err := p.page(text)
	return Blocks(append(blocks, after...)...), err
}
