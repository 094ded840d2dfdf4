package e2e

import (
	"testing"

	"github.com/mcpgateway/mcp-gateway/internal/e2e/puppet"
)

func TestTheResultCache(t *testing.T) {
	each(t, generations, func(t *testing.T, version string) {
		server, entry := remote(t, puppet.Options{Tools: []string{"own", "shared", "brief"}, Resources: []string{"memo:a"}})
		d := start(t, `mcpServers: {a: {%s}}
roles: {small: {allow: [{servers: [a], when: "args.say != 'public'"}]}}
cache:
  - {servers: [a], tools: [own], resources: ["memo:*"], ttl: 1h}
  - {servers: [a], tools: [shared], ttl: 1h, public: true}
  - {servers: [a], tools: [brief, "r*"], ttl: 1s}`, entry)
		ann, bob := d.capable(version, "ann", everyCapability), d.connect(version, "bob")
		runs := func(tool string, script puppet.Script, clients ...*client) int {
			for _, c := range clients {
				c.call(tool, script, `"client/id":"`+c.session+`"`)
			}
			return count(server.Events(), "call "+script.Say)
		}
		equal(t, "a tool that is neither named nor read-only", runs("run", puppet.Script{Say: "plain"}, ann, ann), 2)
		equal(t, "for each user", runs("own", puppet.Script{Say: "own"}, ann, bob, ann, bob), 2)
		records := d.records("--subject", "ann", "--name", "own")
		contains(t, records[1].Reason, "from the cache, with the result of "+records[0].ID, "allowed by")
		equal(t, "the digest of a hit", records[1].ResultDigest, records[0].ResultDigest)
		equal(t, "other arguments", runs("own", puppet.Script{Say: "own", Set: "x"}, ann), 3)
		equal(t, "public", runs("shared", puppet.Script{Say: "public"}, ann, bob, ann), 1)
		lacks(t, bob.call("shared", puppet.Script{Say: "public"}).body, "client/id")
		d.connect(version, "eve", "small").call("shared", puppet.Script{Say: "public"}).toolError("do not allow")
		equal(t, "failures", runs("own", puppet.Script{Say: "fails", Result: []byte(`{"content":[],"isError":true}`)}, ann, ann), 2)
		eventually(t, "the expiry", func() bool { return runs("brief", puppet.Script{Say: "brief"}, ann) == 2 })

		asks := puppet.Script{Say: "asks", Ask: []puppet.Question{{Method: "elicitation/create", Params: []byte(`{"message":"?"}`)}}}
		for range 2 {
			if params := toolParams("own", asks); version == modern {
				ann.request("tools/call", retry(ann.request("tools/call", params), params)).report()
			} else {
				s := ann.startCall("7", "own", asks)
				ann.answer(s.expect("elicitation/create").ID, `{"action":"accept"}`)
				s.rest().report()
			}
		}
		equal(t, "calls that ask", runs("own", asks), 2)

		reads := func() int {
			contains(t, ann.read("a+memo:a").ok(), `"uri":"a+memo:a"`)
			return count(server.Events(), "read memo:a")
		}
		equal(t, "a resource", []int{reads(), reads()}, []int{1, 1})
		changes := ann.listen("a+memo:a")
		ann.call("run", puppet.Script{Touch: "memo:a"}).ok()
		changes.expect("notifications/resources/updated")
		equal(t, "a resource that has changed", reads(), 2)
	})
}
