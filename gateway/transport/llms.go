package transport

import (
	"cmp"
	"fmt"
	"net/url"
	"strings"

	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

var (
	inText = strings.NewReplacer(`\`, `\\`, "`", "\\`", "*", `\*`, "[", `\[`, "]", `\]`, "<", `\<`, "&", `\&`, "~", `\~`)
	// Readers of llms.txt end a link's name at its first bracket, whatever stands before that.
	inName = strings.NewReplacer("[", "%5B", "]", "%5D", "`", "%60")
)

// oneLine returns a server's text with nothing in it that could start a line, or cannot be seen.
func oneLine(text string) string { return wire.Visible(strings.Join(strings.Fields(text), " ")) }

// describe serves the caller's catalog as Markdown, with a section of links for each kind.
// https://llmstxt.org/#format
func (in *inbound) describe() *refusal {
	base, query := in.site.base(in.r), url.Values{}
	if in.req.Profile != "" {
		query.Set("profile", in.req.Profile)
	}
	endpoint, call := base+endpointOf(wire.PathMCP, in.req.Profile), strings.TrimSuffix(base+toolsPath+"/call?"+query.Encode(), "?")
	var page strings.Builder
	fmt.Fprintf(&page, "# MCP Gateway\n\n> The tools, prompts and resources that you may use here.\n\n"+
		"A client of MCP connects to <%s>. Any other agent gets a tool's schema from its link, and posts its `tool_calls` to <%s>. "+
		"Each request needs the `Authorization` header that this page was read with.\n", endpoint, call)
	for kind, title := range [...]string{wire.Tool: "Tools", wire.Prompt: "Prompts", wire.Resource: "Resources", wire.Template: "Resource templates"} {
		list, refused := in.list(wire.Kind(kind))
		if refused != nil {
			return refused
		}
		items, _ := wire.ParseArray(list.Fields.Get(wire.Kinds[kind].Field))
		if len(items) > 0 {
			fmt.Fprintf(&page, "\n## %s\n\n", title)
		}
		for _, value := range items {
			item, _ := wire.ParseObject(value)
			name, link := item.Text(wire.Kinds[kind].Key), endpoint
			if wire.Kind(kind) == wire.Tool {
				query.Set(allowedToolsParameter, name)
				link = base + toolsPath + "?" + query.Encode()
			}
			fmt.Fprintf(&page, "- [`%s`](%s)", inName.Replace(oneLine(name)), link)
			if about := oneLine(cmp.Or(item.Text("description"), item.Text("title"))); about != "" {
				page.WriteString(": " + inText.Replace(about))
			}
			page.WriteByte('\n')
		}
	}
	in.w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	in.w.Header().Set("X-Content-Type-Options", "nosniff")
	(&deadlineWriter{w: in.w}).write([]byte(page.String()))
	return nil
}
