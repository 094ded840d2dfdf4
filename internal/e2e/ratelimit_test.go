package e2e

import (
	"regexp"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/mcpgateway/mcp-gateway/internal/e2e/puppet"
)

func (r *response) ran() bool { return strings.Contains(r.body, "structuredContent") }

func TestALimitOf100AdmitsThatManyAcrossReplicas(t *testing.T) {
	t.Parallel()
	server, entry := remote(t, puppet.Options{Era: modern, Tools: []string{"slow"}})
	f := startFleet(t, "mcpServers: {a: {%s}}\nrateLimits: {each: {rate: 100/minute}, slow: {tools: [slow], per: all, concurrency: 2}}", entry)
	var admitted atomic.Int64
	var callers sync.WaitGroup
	for i := range 12 {
		c := f.connect(generations[i%2], "ann")
		callers.Go(func() {
			for range 20 {
				if r := c.call("a__run", puppet.Script{Say: "counted"}); r.ran() {
					admitted.Add(1)
				} else {
					r.toolError("limit of 100 calls in 60 seconds", "rateLimits.each", "retry in")
				}
				time.Sleep(100 * time.Millisecond) // so that a bucket which refills would show
			}
		})
	}
	callers.Wait()
	equal(t, "the admitted calls", []int{int(admitted.Load()), count(server.Events(), "call counted")}, []int{100, 100})
	f.awaitRecords(140, "--outcome", "limited")

	bob, slow := f.connect(modern, "bob"), puppet.Script{Steps: 1, SleepMs: 600_000}
	first, _ := bob.at(f.replicas[0]).startCall("1", "a__slow", slow), bob.at(f.replicas[1]).startCall("2", "a__slow", slow)
	last := f.connect(modern, "eve").at(f.replicas[2])
	last.call("a__slow", "{}").toolError("2 calls at once")
	first.close()
	eventually(t, "a free place", func() bool { return last.call("a__slow", "{}").ran() })
	bob.at(f.replicas[0]).startCall("3", "a__slow", slow)
	f.replicas[1].kill()
	eventually(t, "the dead replica's place", func() bool {
		time.Sleep(300 * time.Millisecond)
		return last.call("a__slow", "{}").ran()
	})
}

func TestWhatLimitsCount(t *testing.T) {
	t.Parallel()
	d := start(t, `mcpServers: {a: {%s}}
roles: {interns: {allow: [{servers: [a]}]}, guests: {allow: [{servers: [a]}]}}
rateLimits:
  teams: {roles: [interns, guests], per: [role, tool], tools: [x, y], daily: 2}
  quick: {members: ["user:quick"], rate: 1/2s}
  large: {tools: [y], when: "args.size > 10", per: server, daily: 1}
  rounds: {tools: [asks], daily: 2}`, upstream(t, "http "+modern, puppet.Options{Tools: []string{"x", "y", "asks"}, Resources: []string{"memo:a"}}))
	ran := func(c *client, tool string, arguments ...string) (all []bool) {
		for _, text := range arguments {
			all = append(all, c.call(tool, text).ran())
		}
		return all
	}
	one, two, guest := d.connect(modern, "one", "interns"), d.connect(legacy, "two", "interns"), d.connect(modern, "three", "guests")
	equal(t, "a role's first member", ran(one, "x", "{}"), []bool{true})
	equal(t, "its second", ran(two, "x", "{}", "{}"), []bool{true, false})
	equal(t, "another role", ran(guest, "x", "{}"), []bool{true})
	// A call that one limit refuses counts for no other, and a condition that fails counts.
	equal(t, "another tool", ran(one, "y", `{"size":50}`, `{"size":50}`, `{}`, `{"size":1}`, `{"size":1}`), []bool{true, false, false, true, false})
	one.call("x", "{}").toolError("quota of 2 calls a day", "T00:00:0")

	quick := d.connect(modern, "quick")
	var refusal *response
	eventually(t, "the rate", func() bool { refusal = quick.read("a+memo:a"); return refusal.Error != nil })
	seconds := regexp.MustCompile(`"retryAfterSeconds":(\d+)`).FindStringSubmatch(refusal.fails(200, -31429).body)[1]
	time.Sleep(time.Duration(must(strconv.Atoi(seconds))) * time.Second)
	quick.read("a+memo:a").ok()

	// A call's later round is free, once.
	c := d.capable(modern, "asker", everyCapability)
	params := toolParams("asks", puppet.Script{Ask: []puppet.Question{{Method: "elicitation/create", Params: []byte(`{"message":"?","requestedSchema":{"type":"object","properties":{}}}`)}}})
	again := retry(c.request("tools/call", params), params)
	equal(t, "its rounds", []bool{c.request("tools/call", again).ran(), c.request("tools/call", again).ran(), c.request("tools/call", again).ran()}, []bool{true, true, false})
}
