package omni

import (
	"fmt"
	"strings"

	"github.com/mcpgateway/mcp-gateway/config"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

var promptDescriptions = map[string]string{
	SystemPrompt: "How to work with this gateway's tools.",
	ToolHints:    "What each of your servers is for, with some of its tools.",
}

// Instructions returns a profile's, which may be empty, after how its tools are reached.
func Instructions(expose config.Expose, own string) string {
	how := "Most tools are not listed. Find them with " + Discover + ", read a tool's arguments with " + Describe + ", and run it with " + Execute + "."
	if expose == config.ExposeOmni {
		how = "Most tools are not listed. Give " + Omni + " one task at a time, in plain words and with each value that it needs."
	}
	return strings.TrimSpace(how + "\n\n" + own)
}

// Server is one of which a caller may use tools.
type Server struct {
	Name, Instructions string
	Count              int      // of those tools
	Tools              []string // the first HintedTools
}

// HintedTools is how many of a server's tools the hints name at most.
const HintedTools = 12

// Hints returns the text of the prompt tool-hints.
func Hints(servers []Server) string {
	if len(servers) == 0 {
		return "You have no tools here."
	}
	// The more there are, the less is said of each.
	const budget = 16 << 10
	share := min(max(budget/len(servers), 80), 2000)
	var text strings.Builder
	text.WriteString("These servers have tools for you. A search can name a server.\n")
	for _, s := range servers {
		fmt.Fprintf(&text, "\n## %s\n\nTools: %s.\n", s.Name, some(s.Tools[:min(max(share/80, 2), len(s.Tools))], s.Count))
		if about := s.Instructions; about != "" {
			text.WriteString("\n" + wire.Clip(about, share/2) + "\n")
		}
	}
	return text.String()
}

// Prompt returns the result for one of the prompts.
func Prompt(name, text string) wire.Result {
	content := wire.TextBlock(text)
	message := wire.Object{wire.Text("role", "user"), wire.Field("content", content.Value())}
	return wire.NewResult(wire.Text("description", promptDescriptions[name]), wire.Field("messages", wire.Array([]wire.Value{message.Value()})))
}
