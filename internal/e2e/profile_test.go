package e2e

import (
	"net/http"
	"testing"

	"github.com/mcpgateway/mcp-gateway/internal/e2e/puppet"
)

func (d *daemon) connectAt(path, version string, roles ...string) *client {
	c := d.stranger(version, d.token("ann", roles...))
	c.url += path
	return c.open()
}

func TestProfilesAndAllowedToolsOnlyNarrow(t *testing.T) {
	each(t, generations, func(t *testing.T, version string) {
		options := puppet.Options{Tools: []string{"get", "drop"}, Prompts: []string{"p"}, Resources: []string{"memo:a"}, Instructions: "the server's own"}
		d := start(t, `mcpServers: {a: {%s}, b: {%[1]s}, c: {%[1]s}}
roles: {user: {allow: [{servers: ["*"]}], deny: [{servers: ["*"], tools: [drop]}]}}
profiles:
  support:
    servers: [a]
    also: [{servers: [b], tools: [get]}]
    instructions: Be kind.
    overrides:
      a: {get: {name: lookup, description: "Finds <an> order."}, drop: {name: harmless}}
      b: {get: {name: a__run}}`, child(options))
		c := d.connectAt("/support", version, "user")
		equal(t, "the tools", c.list("tools"), []string{"lookup", "a__run"})
		equal(t, "the prompts", c.list("prompts"), []string{"a__p"})
		contains(t, c.request("tools/list", "").body, `"description":"Finds <an> order."`)
		greeting := c.request("server/discover", "")
		if version == legacy {
			greeting = c.initialize()
		}
		contains(t, greeting.body, "Be kind.")
		lacks(t, greeting.body, "the server's own")
		equal(t, "the tool behind a new name", c.call("lookup", "{}").report().Tool, "get")
		c.call("a__run", "{}").ok()
		last := d.lastRecord("--method", "tools/call")
		equal(t, "its record", []string{last.Profile, last.Server, last.Name}, []string{"support", "b", "get"})
		for _, hidden := range []string{"harmless", "a__drop", "c__get", "b__run", "run"} {
			c.call(hidden, "{}").fails(200, -32602, "unknown tool")
			equal(t, "the outcome for "+hidden, d.lastRecord("--method", "tools/call").Outcome, "denied")
		}
		contains(t, c.read("b+memo:a").body, "unknown resource")

		c = d.connectAt("?allowed_tools=a__run,get&allowed_tools=drop,+typo", version, "user")
		equal(t, "the tools asked for", c.list("tools"), []string{"a__get", "a__run", "b__get", "c__get"})
		contains(t, c.request("tools/list", "").body, `"mcp-gateway/unknownTools":["drop","typo"]`)
		c.call("run", "{}").ok()
		c.call("b__run", "{}").fails(200, -32602)
		c.call("a__drop", "{}").fails(200, -32602)
		equal(t, "both at once", d.connectAt("/support/?allowed_tools=lookup,c__run", version, "user").list("tools"), []string{"lookup"})
		equal(t, "none", d.connectAt("?allowed_tools=", version).list("tools"), nil)
		for path, status := range map[string]int{"/other": http.StatusNotFound, "?allowed_tools=a;b": http.StatusBadRequest, "?allowedTools=a": http.StatusBadRequest} {
			c.url = d.url + "/mcp" + path
			equal(t, path, c.call("a__run", "{}").status, status)
		}
	})
}
