package e2e

import (
	"encoding/json"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/mcpgateway/mcp-gateway/internal/e2e/puppet"
)

func TestEachGenerationGetsItsOwnResults(t *testing.T) {
	eachPairing(t, puppet.Options{}, func(t *testing.T, d *daemon, version string) {
		c := d.connect(version, "u")
		called, cacheable := c.call("a__run", puppet.Script{Bytes: 1}).ok(), []json.RawMessage{c.request("tools/list", "").ok(), c.read("a+memo:x").ok()}
		if version == legacy {
			lacks(t, slices.Concat(called, cacheable[0], cacheable[1]), "resultType", "ttlMs", "cacheScope", "serverInfo")
			return
		}
		contains(t, called, `"resultType":"complete"`, `"io.modelcontextprotocol/serverInfo":{"name":"mcp-gateway"`)
		lacks(t, called, "ttlMs")
		for _, result := range cacheable {
			contains(t, result, `"resultType":"complete"`, `"ttlMs":0`, `"cacheScope":"private"`)
		}
		for code, status := range map[string]int{"-32020": 400, "-32021": 400, "-32022": 400, "-32601": 404, "-32602": 200, "-32603": 200} {
			c.call("a__run", `{"error":{"code":`+code+`,"message":"no"}}`).fails(status, decode[int](t, []byte(code)))
		}
	})
}

func TestAModernRequestIsChecked(t *testing.T) {
	t.Parallel()
	c := startOne(t, "").connect(modern, "u")
	for _, method := range []string{"initialize", "ping", "logging/setLevel", "resources/subscribe", "tasks/list", "made/up"} {
		c.request(method, "").fails(http.StatusNotFound, -32601)
	}
	for _, header := range []string{"Mcp-Method", "Mcp-Name", "Mcp-Protocol-Version"} {
		c.with(header, "").call("a__run", "{}").fails(http.StatusBadRequest, -32020, header)
	}
	future := strings.ReplaceAll(c.message("1", "tools/list", ""), modern, "2031-01-01")
	c.with("Mcp-Protocol-Version", "2031-01-01").post(future).fails(http.StatusBadRequest, -32022, `"requested":"2031-01-01"`, modern)
	c.post(`{"jsonrpc":"2.0","id":1,"method":"tools/list"}`).fails(http.StatusBadRequest, -32602, "protocolVersion")
	equal(t, "the session id", c.with("Mcp-Session-Id", "ignored").request("tools/list", "").header.Get("Mcp-Session-Id"), "")
	c.logLevel = "loud"
	c.call("a__run", "{}").fails(http.StatusBadRequest, -32602, "log level")
}

func TestArgumentsAreMirroredIntoHeaders(t *testing.T) {
	t.Parallel()
	_, entry := remote(t, puppet.Options{Era: modern, RawTools: []json.RawMessage{json.RawMessage(`{"name":"größe","inputSchema":{"type":"object","properties":{` +
		`"region":{"type":"string","x-mcp-header":"Region"},"page":{"type":"object","properties":{"n":{"type":"integer","x-mcp-header":"N"}}}}}}`)}})
	d := start(t, "mcpServers: {a: {%s}}", entry)
	const arguments, region = `{"region":"a\nb","page":{"n":42}}`, "=?base64?YQpi?="
	old, c := d.connect(legacy, "u"), d.connect(modern, "u")
	tool := old.list("tools")[0]
	for _, client := range []*client{old, c.with("Mcp-Param-Region", region, "Mcp-Param-N", "42.0")} {
		header := client.call(tool, arguments).report().Header
		equal(t, "the headers", []string{header.Get("Mcp-Name"), header.Get("Mcp-Param-Region"), header.Get("Mcp-Param-N")}, []string{"=?base64?Z3LDtsOfZQ==?=", region, "42"})
	}
	c.with("Mcp-Param-Region", region).call(tool, arguments).fails(http.StatusBadRequest, -32020, "Mcp-Param-N")
	c.with("Mcp-Param-Region", "other", "Mcp-Param-N", "42").call(tool, arguments).fails(http.StatusBadRequest, -32020, "Mcp-Param-Region")
	equal(t, "the header for null", c.call(tool, `{"region":null}`).report().Header.Values("Mcp-Param-Region"), nil)
}

func TestALegacyClientCanReadWhatOnlyModernServersSend(t *testing.T) {
	t.Parallel()
	const tool = `"inputSchema":{"type":"object","properties":{"any":true}},"outputSchema":{"type":"array"}`
	d := start(t, "mcpServers: {a: {%s}}", child(puppet.Options{Era: modern, RawTools: []json.RawMessage{json.RawMessage(`{"name":"list",` + tool + `}`)}}))
	const script = `{"result":{"resultType":"complete","content":[],"structuredContent":[1,2]}}`
	contains(t, d.connect(modern, "u").request("tools/list", "").ok(), tool)
	contains(t, d.connect(modern, "u").call("a__list", script).ok(), `"structuredContent":[1,2]`)
	contains(t, d.connect(legacy, "u").request("tools/list", "").ok(), `"properties":{"any":{}}}}`)
	equal(t, "the result", string(d.connect(legacy, "u").call("a__list", script).ok()), `{"content":[{"type":"text","text":"[1,2]"}]}`)
}

func TestEachClientHasItsOwnLogLevel(t *testing.T) {
	eachPairing(t, puppet.Options{}, func(t *testing.T, d *daemon, version string) {
		script := puppet.Script{Logs: []string{"debug", "warning", "error"}}
		for level, want := range map[string]int{"debug": 3, "warning": 2, "emergency": 0} {
			c := d.connect(version, "u")
			c.setLogLevel(level)
			equal(t, "the messages at "+level, len(c.call("a__run", script).before), want)
		}
		r := d.connect(version, "u").call("a__run", script)
		equal(t, "the messages with no level", len(r.before), map[bool]int{true: 3}[version == legacy && !r.report().Modern])
	})
}

func TestASubscriptionEndsWithItsLastClient(t *testing.T) {
	each(t, generations, func(t *testing.T, era string) {
		server, entry := remote(t, puppet.Options{Era: era})
		d := start(t, "mcpServers: {a: {isolation: shared, %s}}", entry)
		old, c := d.connect(legacy, "u"), d.connect(modern, "v")
		first, second, other := old.listen("a+memo:x"), c.listen("a+memo:x"), d.connect(legacy, "w").listen("a+memo:xy")
		c.call("a__run", puppet.Script{Touch: "memo:x"}).ok()
		equal(t, "a legacy notice", string(first.expect("notifications/resources/updated").Params), `{"uri":"a+memo:x"}`)
		contains(t, second.expect("notifications/resources/updated").Params, `"uri":"a+memo:x"`, `subscriptionId":1`)

		old.request("resources/unsubscribe", `"uri":"a+memo:x"`).ok()
		c.call("a__run", puppet.Script{Touch: "memo:x"}).ok()
		second.expect("notifications/resources/updated")
		second.close()
		eventually(t, "the server's subscription to end", func() bool {
			return count(server.Events(), "resources/unsubscribe memo:x") == 1 || count(server.Events(), `listen ended {"resourceSubscriptions":["memo:x"]}`) == 2
		})
		d.stop()
		equal(t, "the other notices", len(first.rest().before)+len(other.rest().before), 0)
	})
}

func TestAPartIsHeardOfByTheWatchersOfTheWholeToo(t *testing.T) {
	t.Parallel()
	d := startOne(t, "")
	whole, part := d.connect(legacy, "u").listen("a+memo:dir"), d.connect(modern, "u").listen("a+memo:dir/x")
	d.connect(legacy, "u").call("a__run", puppet.Script{Touch: "memo:dir/x"}).ok()
	contains(t, whole.expect("notifications/resources/updated").Params, "a+memo:dir/x")
	part.expect("notifications/resources/updated")
}
