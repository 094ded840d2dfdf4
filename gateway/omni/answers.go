package omni

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

// Tool is the definition of one that was found, as the caller's list would have it.
type Tool struct{ wire.Object }

// Name returns what the caller calls it.
func (t Tool) Name() string { return t.Text("name") }

// brief returns its name and description, and with withSchema what a call needs too.
func (t Tool) brief(withSchema bool) wire.Value {
	const longestDescription, largestSchema = 1000, 8 << 10
	brief := wire.Object{wire.Text("name", t.Name()), wire.Text("description", wire.Clip(cmp.Or(t.Text("description"), t.Text("title")), longestDescription))}
	if schema := t.Get("inputSchema"); withSchema && len(schema) <= largestSchema {
		brief = append(brief, wire.Field("inputSchema", schema))
	}
	return brief.Value()
}

func briefs(tools []Tool, withSchemas bool) wire.Value {
	values := make([]wire.Value, len(tools))
	for i, t := range tools {
		values[i] = t.brief(withSchemas)
	}
	return wire.Array(values)
}

// structured returns a result that has the same as text, and then advice unless that is empty.
func structured(content wire.Object, advice string) wire.Result {
	value := content.Value()
	return noted(wire.NewResult(wire.Field("content", wire.TextContent(string(value))), wire.Field("structuredContent", value)), advice)
}

// noted adds a text to a result's content, unless it is empty.
func noted(result wire.Result, text string) wire.Result {
	if text == "" {
		return result
	}
	content, err := wire.ParseArray(result.Fields.Get("content"))
	if err != nil {
		return result
	}
	note := wire.TextBlock(text)
	return wire.NewResult(result.Fields.With("content", wire.Array(append(content, note.Value())))...)
}

const otherWords = "No tool was found. Try other words, in the language that tools are described in, which is most often English."

// Found returns the result of discover_tools.
func Found(tools []Tool) wire.Result {
	advice := ""
	if len(tools) == 0 {
		advice = otherWords
	}
	return structured(wire.Object{wire.Field("tools", briefs(tools, false))}, advice)
}

// Described returns the result of get_tool_schema.
func Described(t Tool) wire.Result { return structured(t.Object, "") }

// Candidates returns the result of an omni_tool that has run nothing.
func Candidates(tools []Tool, why string) wire.Result {
	advice := otherWords
	if len(tools) > 0 {
		advice = "Nothing was run, since " + why + ". To run one of these candidates, call " + Omni + " again with its name as \"tool\" and its \"arguments\"."
	}
	return structured(wire.Object{wire.Field("ran", wire.Value("false")), wire.Text("reason", why), wire.Field("tools", briefs(tools, true))}, advice)
}

// Picked adds to the result of omni_tool which call it is about, whether or not that has run.
func Picked(result wire.Result, pick Pick) wire.Result {
	return noted(result, fmt.Sprintf("(The tool that was chosen is %s, with the arguments %s.)", pick.Tool, wire.Clip(string(pick.Arguments), 1000)))
}

// Mistake returns an error that a model gets to read, to correct itself by.
func Mistake(format string, args ...any) *wire.Error {
	e := wire.Errorf(wire.CodeInvalidParams, format, args...)
	e.Failure = true
	return e
}

// Instead returns what follows the refusal of an unknown name, given the tools that are most like it.
func Instead(like []Tool, via string) string {
	names, finder := make([]string, len(like)), Discover
	for i, t := range like {
		names[i] = t.Name()
	}
	if via == Omni {
		finder = Omni + ` with only a "request"`
	}
	similar := ". Tools with similar names are " + strings.Join(names, ", ")
	switch {
	case via == wire.Script && len(like) == 0:
		return ""
	case via == wire.Script:
		return similar
	case len(like) == 0:
		return ". Use " + finder + " to find a tool"
	}
	return similar + ", and " + finder + " finds others"
}
