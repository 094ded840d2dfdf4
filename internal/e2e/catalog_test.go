package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/mcpgateway/mcp-gateway/internal/e2e/puppet"
)

func TestNamesAreValidDistinctAndStable(t *testing.T) {
	t.Parallel()
	tools := []string{"a.b", "a_b", "b__c", "_x", "größe", strings.Repeat("t", 45), strings.Repeat("t", 46), "run"}
	const key = "A Server With A Long Name"
	var lists [][]string
	for _, delay := range []int{0, 300} {
		c := start(t, "mcpServers: {%s: {%s}, root: {namespace: '', %s}}", key, child(puppet.Options{Tools: tools[:7], StartDelayMs: delay}),
			child(puppet.Options{Tools: []string{"a-server-with-a-long-name__a_b"}, StartDelayMs: 300 - delay})).connect(modern, "u")
		var reached []string
		names := c.list("tools")
		for _, name := range names {
			if !regexp.MustCompile(`^[A-Za-z0-9_-]{1,64}$`).MatchString(name) {
				t.Errorf("%q is not a valid name", name)
			}
			reached = append(reached, c.call(name, "{}").report().Tool)
		}
		equal(t, "the tools reached", slices.Sorted(slices.Values(reached)), slices.Sorted(slices.Values(append(tools, "run", "a-server-with-a-long-name__a_b"))))
		equal(t, "where an unchanged name leads", c.call("a-server-with-a-long-name__a_b", "{}").report().Tool, "a_b")
		lists = append(lists, names)
	}
	equal(t, "the names in the other start order", lists[1], lists[0])
}

func TestEveryURIShownWorks(t *testing.T) {
	each(t, generations, func(t *testing.T, version string) {
		options := puppet.Options{Resources: []string{"file:///a", "memo:notes", "ui://app/view.html"}, Templates: []string{"db://{table}/{id}"}, Prompts: []string{"hello"}}
		options.Instructions = "one"
		one, first := remote(t, options)
		options.Instructions, options.Era = "two", modern
		_, second := remote(t, options)
		c := start(t, "mcpServers: {one: {%s}, two: {%s}}", first, second).connect(version, "u")

		uris := c.list("resources")
		equal(t, "the resources", uris, []string{"one+file:///a", "one+memo:notes", "ui://one/app/view.html", "two+file:///a", "two+memo:notes", "ui://two/app/view.html"})
		equal(t, "the templates", c.list("resources/templates"), []string{"one+db://{table}/{id}", "two+db://{table}/{id}"})
		for i, uri := range uris {
			if parsed, err := url.Parse(uri); err != nil || parsed.Scheme == "" {
				t.Errorf("%q is not a valid URI", uri)
			}
			contains(t, c.read(uri).ok(), `"uri":"`+uri+`"`, `"text":"`+[]string{"one", "two"}[i/3]+" "+options.Resources[i%3])
		}
		contains(t, c.read("two+db://users/7").ok(), `"two db://users/7"`)
		c.read("file:///a").fails(http.StatusOK, -32602, "one+file:///a, two+file:///a")
		c.listen(uris...)

		contains(t, c.request("completion/complete", `"ref":{"type":"ref/resource","uri":"one+db://{table}/{id}"},"argument":{"name":"table","value":""}`).ok(), `"public"`)
		contains(t, c.request("completion/complete", `"ref":{"type":"ref/prompt","name":"one__hello"},"argument":{"name":"x","value":""}`).ok(), `"public"`)
		contains(t, strings.Join(one.Events(), "\n"), `"uri":"db://{table}/{id}"`, `"name":"hello"`)
		contains(t, c.request("prompts/get", `"name":"two__hello"`).ok(), `"uri":"two+memo:hello"`)

		const content = `[{"uri":"memo:x","type":"resource_link"},{"type":"resource_link","uri":"https://example.com/x"},` +
			`{"type":"resource","resource":{"uri":"memo:y","text":"memo:y"}}],"structuredContent":{"uri":"memo:z"}`
		contains(t, c.call("one__run", `{"result":{"content":`+content+`}}`).ok(), strings.ReplaceAll(strings.ReplaceAll(content, `"memo:x`, `"one+memo:x`), `"uri":"memo:y`, `"uri":"one+memo:y`))
		for _, server := range []string{"one", "two"} {
			c.read(server+"+memo:missing").fails(http.StatusOK, map[string]int{legacy: -32002, modern: -32602}[version], `"uri":"`+server+`+memo:missing"`)
		}
	})
}

func TestAppsKeepTheirSchemeAndReachSiblings(t *testing.T) {
	t.Parallel()
	app := json.RawMessage(`{"name":"chart","inputSchema":{"type":"object"},"_meta":{"ui":{"resourceUri":"ui://chart/a.html","visibility":["app"]},"ui/resourceUri":"ui://chart/a.html"}}`)
	d := start(t, "mcpServers: {app: {%s}, other: {%s}}\nroles: {viewer: {allow: [{servers: [app]}]}}",
		child(puppet.Options{RawTools: []json.RawMessage{app}, Tools: []string{"refresh"}}), child(puppet.Options{}))
	c := d.connect(legacy, "u")
	contains(t, c.request("tools/list", "").ok(), `"ui":{"resourceUri":"ui://app/chart/a.html","visibility":["app"]},"ui/resourceUri":"ui://app/chart/a.html"`)
	contains(t, c.read("ui://app/chart/a.html").ok(), ` ui://chart/a.html"`)
	report := c.call("refresh", "{}").report()
	equal(t, "the sibling", report.Tool, "refresh")
	contains(t, report.Capabilities, "io.modelcontextprotocol/ui")
	c.call("run", "{}").fails(http.StatusOK, -32602, "app__run, other__run")
	d.connect(legacy, "v", "viewer").call("run", "{}").ok() // the other is not there for this user
}

func TestPagesAreAllReadAndALoopEnds(t *testing.T) {
	t.Parallel()
	var tools []string
	for i := range 249 {
		tools = append(tools, fmt.Sprintf("t%03d", i))
	}
	d := start(t, "mcpServers: {paged: {%s}, loop: {%s}}", child(puppet.Options{Tools: tools, PageSize: 100}), child(puppet.Options{Tools: tools, PageSize: 100, RepeatCursor: true}))
	c := d.connect(legacy, "u")
	equal(t, "the tools", len(c.list("tools")), 250+200)
	lacks(t, c.request("tools/list", "").ok(), "nextCursor")
	d.awaitOutput("gave the same cursor twice")
	c.request("tools/list", `"cursor":"100"`).fails(http.StatusOK, -32602, "cursor")
}

func TestAnInvalidToolAloneIsWithheld(t *testing.T) {
	t.Parallel()
	d := start(t, "mcpServers: {a: {excludeTools: ['drop*'], %s}}", child(puppet.Options{Tools: []string{"drop_all"}, RawTools: []json.RawMessage{
		json.RawMessage(`{"name":"int","inputSchema":{"type":"object","properties":{"n":{"type":"int"}}}}`),
		json.RawMessage(`{"name":"null","inputSchema":{"type":"object","required":null}}`),
		json.RawMessage(`{"name":"bare"}`),
		json.RawMessage(`7`),
	}}))
	c := d.connect(legacy, "u")
	equal(t, "the tools", c.list("tools"), []string{"a__run"})
	c.call("a__drop_all", "{}").fails(http.StatusOK, -32602, "unknown tool")
	stdout, _, code := d.run("check")
	equal(t, "the exit code of check", code, 1)
	contains(t, stdout, `tool "int": inputSchema.properties.n.type cannot be "int"`, `tool "null": inputSchema.required cannot be null`, `tool "bare"`)
}

func TestListChanges(t *testing.T) {
	each(t, generations, func(t *testing.T, era string) {
		server, entry := remote(t, puppet.Options{Era: era})
		d := start(t, "mcpServers: {a: {%s}}\nroles: {narrow: {allow: [{servers: [a], tools: [run, later]}]}}", entry)
		if era == modern {
			eventually(t, "the gateway to listen", func() bool { return strings.Contains(strings.Join(server.Events(), ""), "listen") })
		}
		var wide, narrow []*stream
		for _, version := range generations {
			wide, narrow = append(wide, d.connect(version, "boss").listen()), append(narrow, d.connect(version, "u", "narrow").listen())
		}
		server.AddTool("hidden", 200)
		for _, s := range wide {
			s.expect("notifications/tools/list_changed")
		}
		equal(t, "the tools", d.connect(modern, "boss").list("tools"), []string{"a__hidden", "a__run"})
		if lists := count(server.Events(), "tools/list"); lists > 40 {
			t.Errorf("200 notices caused %d lists", lists)
		}
		server.AddTool("later", 1)
		for _, s := range slices.Concat(wide, narrow) {
			s.expect("notifications/tools/list_changed")
		}
		d.stop()
		for _, s := range slices.Concat(wide, narrow) {
			equal(t, "further notices", len(s.rest().before), 0)
		}
	})
}

func TestAChangeWithNoNoticeIsFound(t *testing.T) {
	t.Parallel()
	server, entry := remote(t, puppet.Options{})
	c := start(t, "mcpServers: {a: {refreshInterval: 200ms, %s}}", entry).connect(legacy, "u")
	server.AddTool("quiet", 0)
	eventually(t, "the tool", func() bool { return slices.Contains(c.list("tools"), "a__quiet") })
}
