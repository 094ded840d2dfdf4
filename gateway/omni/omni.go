// Package omni has the few tools and prompts through which a profile offers all its others: what they
// are, and what they say to a model. It decides and runs nothing.
package omni

import (
	"fmt"
	"slices"
	"strings"

	"github.com/mcpgateway/mcp-gateway/config"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

// Their names.
const (
	Discover = config.DiscoverTool
	Describe = config.DescribeTool
	Execute  = config.ExecuteTool
	Omni     = config.OmniTool

	SystemPrompt = "system-prompt"
	ToolHints    = "tool-hints"
)

const (
	// LongestRequest bounds the text that is searched for.
	LongestRequest = 8 << 10
	// DefaultLimit is how many tools a search returns unless it says otherwise.
	DefaultLimit = 8
	// MaxLimit is how many it can.
	MaxLimit = 50
)

// Names returns those of the tools or the prompts that a profile has of its own.
func Names(expose config.Expose, kind wire.Kind) []string {
	switch {
	case !expose.Hides():
	case kind == wire.Prompt:
		return []string{SystemPrompt, ToolHints}
	case kind == wire.Tool:
		return expose.Tools()
	}
	return nil
}

// IsTool reports whether some profile could have a tool of this name.
func IsTool(name string) bool {
	return slices.Contains([]string{Discover, Describe, Execute, Omni}, name)
}

const readOnly = `{"readOnlyHint":true,"openWorldHint":false}`

// Definition returns one of those as a list has it. servers are the caller's.
func Definition(name string, servers []Server) wire.Value {
	var title, description, schema string
	var more wire.Object
	switch name {
	case Discover:
		title, description = "Find tools", "Finds tools for a task, best first. Most tools are not listed, so search before you say that something cannot be done."+reach(servers)
		schema = fmt.Sprintf(`"query":{"type":"string","description":"The task in plain words. Give each step a sentence of its own."},`+
			`"limit":{"type":"integer","minimum":1,"maximum":%d,"default":%d}},"required":["query"]`, MaxLimit, DefaultLimit)
		more = wire.Object{wire.Field("annotations", wire.Value(readOnly)), wire.Field("outputSchema", wire.Value(`{"type":"object","properties":{"tools":{"type":"array",`+
			`"items":{"type":"object","properties":{"name":{"type":"string"},"description":{"type":"string"}},"required":["name","description"]}}},"required":["tools"]}`))}
	case Describe:
		title, description = "Describe a tool", "Gives the whole definition of a tool that "+Discover+" has found, with the schema of its arguments."
		schema, more = `"name":{"type":"string"}},"required":["name"]`, wire.Object{wire.Field("annotations", wire.Value(readOnly))}
	case Execute:
		title, description = "Run a tool", "Runs a tool that "+Discover+" has found, and returns its result."
		schema = `"name":{"type":"string"},"arguments":{"type":"object","additionalProperties":true,"description":"As the tool's schema has them."}},"required":["name"]`
	case Omni:
		title, description = "Do a task", "Does one task with the tool that fits it best, and returns that tool's result. If that is not clear, it runs nothing and returns candidates."+reach(servers)
		schema = `"request":{"type":"string","description":"One task in plain words, with each value that it needs. The conversation is not seen."},` +
			`"tool":{"type":"string","description":"Only to run a candidate that was returned: its name."},` +
			`"arguments":{"type":"object","additionalProperties":true,"description":"That candidate's arguments."}},"required":["request"]`
	default:
		return wire.Object{wire.Text("name", name), wire.Text("description", promptDescriptions[name])}.Value()
	}
	return append(wire.Object{
		wire.Text("name", name), wire.Text("title", title), wire.Text("description", description), wire.Field("inputSchema", wire.Value(`{"type":"object","properties":{`+schema+`}`)),
	}, more...).Value()
}

// reach tells a model what there is to find.
func reach(servers []Server) string {
	if servers == nil {
		return ""
	}
	const most = 30
	var names []string
	for _, s := range servers[:min(len(servers), most)] {
		names = append(names, s.Name)
	}
	return " There are tools for: " + some(names, len(servers)) + "."
}

// some lists the first few of so many names.
func some(names []string, of int) string {
	if len(names) == of {
		return strings.Join(names, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(names, ", "), of-len(names))
}
