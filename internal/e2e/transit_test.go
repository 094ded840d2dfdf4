package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/mcpgateway/mcp-gateway/internal/e2e/puppet"
)

// eachPairing runs a test for every kind of server, behind each generation of client.
func eachPairing(t *testing.T, options puppet.Options, test func(t *testing.T, d *daemon, version string)) {
	t.Helper()
	each(t, upstreams, func(t *testing.T, kind string) {
		d := start(t, "mcpServers: {a: {%s}}", upstream(t, kind, options))
		for _, version := range generations {
			t.Logf("a client of %s", version)
			test(t, d, version)
		}
	})
}

func TestDataArrivesByteForByte(t *testing.T) {
	const (
		schema = `"inputSchema":{"required":[],"type":"object","$defs":{"z":{"items":{"$ref":"#/$defs/z"}},"a":{"const":9007199254740993}},"properties":{"n":{"$ref":"#/$defs/z"}}}`
		tool   = `"description":"a | b <i>&amp;</i> **c** \u00e9","annotations":{"readOnlyHint":false},"x-new":null,"_meta":{"k":1.50},` + schema
		fields = `"content":[{"type":"hologram","uri":"as:is","n":1e400},{"type":"text","text":"\ud83d"}],"structuredContent":{"big":9007199254740993,"none":null,"list":[]},"x-new":false`
	)
	options := puppet.Options{RawTools: []json.RawMessage{json.RawMessage(`{"name":"odd",` + tool + `}`)}}
	eachPairing(t, options, func(t *testing.T, d *daemon, version string) {
		c := d.connect(version, "u")
		contains(t, c.request("tools/list", "").ok(), `{"name":"a__odd",`+tool+`}`)
		contains(t, c.request("prompts/list", "").ok(), `"prompts":[]`)
		contains(t, c.call("a__run", `{"result":{`+fields+`}}`).ok(), fields)

		const arguments = `{"z":9007199254740993,"a":[1.0,-0,"\u0041"],"null":null}`
		r := c.post(c.message("9007199254740993", "tools/call", toolParams("a__run", arguments)+`,"x-new":{"b":1}`, `"vendor/key":[1.10]`))
		equal(t, "the id", string(r.ID), "9007199254740993")
		contains(t, r.report().Params, `"name":"run","arguments":`+arguments+`,"x-new":{"b":1}`, `"vendor/key":[1.10]`)
		contains(t, d.lastRecord().Arguments, "9007199254740993")

		contains(t, c.call("a__run", "{}").report().Params, `"arguments":{}`)
		contains(t, c.call("a__run", "null").report().Params, `"arguments":null`)
		lacks(t, c.request("tools/call", `"name":"a__run"`).report().Params, "arguments")
		equal(t, "an id that is a string", string(c.post(c.message(`"1"`, "tools/list", "")).ID), `"1"`)
	})
}

func TestPrettyJSONStaysOneLineAndOneEvent(t *testing.T) {
	t.Parallel()
	_, pretty := remote(t, puppet.Options{})
	c := start(t, "mcpServers: {a: {%s}, b: {%s}}", child(puppet.Options{}), pretty).connect(legacy, "u")
	contains(t, c.call("a__run", "{\r\n  \"say\": \"two\\nlines\"\n}").ok(), `two\nlines`)

	script := puppet.Script{Steps: 1, Raw: "{\n\"jsonrpc\": \"2.0\", \"id\": ID,\n\"result\": {\"content\": [\n  {\"type\": \"text\",\n \"text\": \"whole\"}\n]}}"}
	r := c.startCall("7", "b__run", script).rest()
	equal(t, "the type", r.header.Get("Content-Type"), "text/event-stream")
	contains(t, r.ok(), "whole")
}

func TestInstructionsAreThoseOfTheCallersServers(t *testing.T) {
	t.Parallel()
	d := start(t, "mcpServers: {Open: {%s}, closed: {%s}}\nroles: {some: {allow: [{servers: [Open]}]}}",
		child(puppet.Options{Instructions: "Use it freely."}), child(puppet.Options{Instructions: "Top secret."}))
	contains(t, d.stranger(legacy, d.token("boss")).initialize().ok(), "# closed", "Top secret.", "# open", "Use it freely.")
	narrow := d.connect(modern, "u", "some").request("server/discover", "").ok()
	contains(t, narrow, "# open", "Use it freely.")
	lacks(t, narrow, "closed", "Top secret.")
}

func TestLargeMessages(t *testing.T) {
	each(t, upstreams, func(t *testing.T, kind string) {
		c := start(t, "mcpServers: {a: {%s}}\nlimits: {messageSize: 6MiB}", upstream(t, kind, puppet.Options{})).connect(legacy, "u")
		c.call("a__run", puppet.Script{Set: "kept"}).ok()
		contains(t, c.call("a__run", puppet.Script{Bytes: 5 << 20}).ok(), strings.Repeat("x", 5<<20))
		contains(t, c.call("a__run", fmt.Sprintf(`{"bytes":1,"pad":%q}`, strings.Repeat("y", 5<<20))).ok(), `"x"`)

		other := c.startCall("1", "a__run", puppet.Script{Steps: 2, StepMs: 300})
		c.call("a__run", puppet.Script{Bytes: 7 << 20}).toolError("6 MiB", "limits.messageSize")
		c.startCall("2", "a__run", puppet.Script{Steps: 1, Bytes: 7 << 20}).rest().toolError("limits.messageSize")
		equal(t, "the state, in a call that ran meanwhile", other.rest().report().State, "kept")
		c.call("a__run", puppet.Script{Say: strings.Repeat("y", 7<<20)}).fails(http.StatusRequestEntityTooLarge, -31429, "6 MiB", "limits.messageSize")
	})
}

func TestProgressAndCancellation(t *testing.T) {
	eachPairing(t, puppet.Options{}, func(t *testing.T, d *daemon, version string) {
		c := d.connect(version, "u"+version)
		r := c.startCall(`"mine"`, "a__run", puppet.Script{Steps: 3, Late: true}).rest()
		equal(t, "the progress events", len(r.before), 3)
		for i, e := range r.before {
			contains(t, e.Params, `"progressToken":"mine"`, fmt.Sprintf(`"progress":%d`, i+1))
		}
		lacks(t, r.report().Params, "mine")
		equal(t, "progress without a token", len(c.call("a__run", puppet.Script{Steps: 3}).before), 0)

		s := c.startCall("5", "a__run", puppet.Script{Say: version, Steps: 1, SleepMs: 600_000})
		s.expect("notifications/progress")
		if version == modern {
			s.close()
		} else {
			c.post(`{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":5}}`)
			s.rest().fails(http.StatusOK, -31499)
		}
		eventually(t, "the server to see the cancellation", func() bool { return count(c.call("a__run", "{}").report().Events, "cancelled "+version) == 1 })
		equal(t, "its record", d.lastRecord("--outcome", "cancelled").Subject, "u"+version)
	})
}
