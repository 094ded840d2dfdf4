package transport

import (
	"slices"
	"strings"

	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

// jsonText is a text in pieces, each as it stands between the quotes of JSON, so that a large one is never decoded.
type jsonText [][]byte

func (t jsonText) plain(text string) jsonText { return t.quoted(wire.Quote(text)) }

func (t jsonText) quoted(text wire.Value) jsonText {
	if text.Kind() != '"' {
		return t
	}
	return append(t, text[1:len(text)-1])
}

func failed(cause string) jsonText { return jsonText{}.plain("Error: " + cause) }

// textOf returns a tool's result as text, which is all that a tool message can have.
func textOf(result wire.Object) (text jsonText) {
	content, _ := wire.ParseObjects(result.Get("content"))
	paragraph := func() jsonText {
		if text == nil {
			return jsonText{}
		}
		return text.plain("\n\n")
	}
	hasText := false
	for _, item := range content {
		switch kind, resource := item.Text("type"), item.Child("resource"); {
		case kind == "text":
			text, hasText = paragraph().quoted(item.Get("text")), true
		case kind == "resource" && resource.Has("text"):
			text = paragraph().plain("[resource " + resource.Text("uri") + "]\n").quoted(resource.Get("text"))
		case kind == "resource_link":
			words := []string{"[link " + item.Text("uri") + "]", item.Text("name"), item.Text("description")}
			text = paragraph().plain(strings.Join(slices.DeleteFunc(words, func(s string) bool { return s == "" }), " "))
		default:
			about := strings.Join(strings.Fields(kind+" "+resource.Text("uri")+" "+item.Text("mimeType")+resource.Text("mimeType")), " ")
			text = paragraph().plain("[" + about + ": left out, since it is not text]")
		}
	}
	// A server should repeat it as text, and not all do.
	if structured := result.Get("structuredContent"); structured != nil && !hasText {
		text = paragraph().plain(string(structured))
	}
	return text
}
