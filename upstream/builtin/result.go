package builtin

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"fmt"
	"math"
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

// Page returns a tool's result that is a part of a text, and then any remarks. A script gets all of the text unless it asks for less.
func (c Call) Page(p Paging, text []byte, remarks ...wire.Object) (wire.Result, error) {
	if p.Offset > uint(len(text)) {
		return wire.Result{}, Mistakef("the offset is past the end of the text, which has %d bytes", len(text))
	} else if p.Length == 0 && c.Via != wire.Script {
		p.Length = pageSize
	}
	from := int(p.Offset)
	for from > 0 && from < len(text) && !utf8.RuneStart(text[from]) {
		from--
	}
	part := Start(text[from:], int(min(max(cmp.Or(p.Length, math.MaxInt), utf8.UTFMax), uint(len(text)))))
	blocks := []wire.Object{wire.TextBlock(string(part))}
	if to := from + len(part); to < len(text) {
		blocks = append(blocks, c.Remark(fmt.Sprintf("[Truncated: these are bytes %d to %d of %d. For the rest, call again with offset %d.]", from, to, len(text), to)))
	}
	return Blocks(append(blocks, remarks...)...), nil
}

const remarkKey = "mcp-gateway/cut"

// Remark returns a block of text that is about a result, and no part of it.
func (c Call) Remark(text string) wire.Object { return c.remark(text, "false") }

// Cut returns the remark that a result is not whole.
func (c Call) Cut(text string) wire.Object { return c.remark(text, "true") }

// remark marks one for a script, which cannot tell it by reading.
func (c Call) remark(text, cut string) wire.Object {
	if c.Via != wire.Script {
		return wire.TextBlock(text)
	}
	return wire.TextBlock(text).With("_meta", wire.Object{wire.Field(remarkKey, wire.Value(cut))}.Value())
}

// IsRemark reports whether a block that a script's call has returned is a remark, and whether it says that the result is cut.
func IsRemark(block wire.Object) (remark, cut bool) {
	meta := block.Child("_meta")
	return meta.Has(remarkKey), meta.True(remarkKey)
}

// Plain returns a string's text, nothing for null, and any other value as JSON. A number keeps its digits.
func Plain(v wire.Value) string {
	if text, isString := wire.Unquote(v); isString || v == nil || v.Kind() == 'n' {
		return text
	}
	v = v.Clone()
	_ = v.Compact() // it is valid
	return string(v)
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
