package e2e

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/mcpgateway/mcp-gateway/internal/e2e/puppet"
)

// retry returns the params that accept each question of a round.
func retry(round *response, params string) string {
	round.t.Helper()
	asked := decode[struct {
		RequestState  string
		InputRequests map[string]json.RawMessage
	}](round.t, round.ok())
	for key := range asked.InputRequests {
		asked.InputRequests[key] = json.RawMessage(`{"action":"accept","content":{}}`)
	}
	return fmt.Sprintf(`%s,"requestState":%q,"inputResponses":%s`, params, asked.RequestState, puppet.JSON(asked.InputRequests))
}

func TestAUserConfirmsExactlyOneCall(t *testing.T) {
	t.Parallel()
	server, entry := remote(t, puppet.Options{Era: modern})
	d := start(t, "mcpServers: {a: {%s}}\nroles: {asks: {members: ['user:ann', 'user:bob'], allow: [{servers: [a], approval: user}]}}", entry)
	calls := func(say string) int { return count(server.Events(), "call "+say) }

	old := d.capable(legacy, "ann", everyCapability)
	for action, wanted := range map[string]int{"accept": 1, "decline": 0, "cancel": 0} {
		s := old.startCall("7", "a__run", `{"say":"`+action+`","note":"a\u202eb"}`)
		question := s.expect("elicitation/create")
		contains(t, question.Params, action, `a\\u202eb`)
		equal(t, "the calls before the answer", calls(action), 0)
		old.answer(question.ID, `{"action":"`+action+`"}`)
		equal(t, "whether it ran after "+action, []any{s.rest().ran(), calls(action)}, []any{wanted == 1, wanted})
	}
	for _, version := range generations {
		d.connect(version, "ann").call("a__run", "{}").toolError("must support elicitation")
	}

	c, params := d.capable(modern, "ann", everyCapability), toolParams("a__run", `{"say":"once"}`)
	contains(t, c.request("tools/call", params+`,"inputResponses":{"confirm-1":{"action":"accept"}}`).body, "input_required")
	round := c.request("tools/call", params)
	c.request("tools/call", retry(round, toolParams("a__run", `{"say":"other"}`))).fails(200, -32602, "invalid requestState")
	c.as(d.token("bob")).request("tools/call", retry(round, params)).fails(200, -32602, "invalid requestState")
	c.request("tools/call", retry(round, params)).report()
	c.request("tools/call", retry(round, params)).fails(200, -32602, "used already")
	equal(t, "the calls", []int{calls("once"), calls("other")}, []int{1, 0})
	c.call("a__run", `{"say":"a","say":"b"}`)
	equal(t, "the calls with a key twice", calls("a")+calls("b"), 0)

	// The server's own question needs no second confirmation, unless its state is used again.
	params = toolParams("a__run", puppet.Script{Say: "rounds", Ask: []puppet.Question{{Method: "elicitation/create", Params: []byte(`{"message":"?"}`)}}})
	last := retry(c.request("tools/call", retry(c.request("tools/call", params), params)), params)
	equal(t, "the server's answers", len(c.request("tools/call", last).report().Answers), 1)
	contains(t, c.request("tools/call", last).body, "Allow the tool run")
	equal(t, "the rounds at the server", calls("rounds"), 2)

	// Nor does one confirmation last for any number of rounds.
	params = toolParams("a__run", puppet.Script{Say: "endless", Rounds: 100, Ask: []puppet.Question{{Method: "elicitation/create", Params: []byte(`{"message":"?"}`)}}})
	for round = c.request("tools/call", params); calls("endless") == 0 || !strings.Contains(round.body, "Allow the tool"); {
		round = c.request("tools/call", retry(round, params))
	}
	equal(t, "the rounds for one confirmation", calls("endless"), 10)
}

func TestASecondPersonApprovesExactlyOneCall(t *testing.T) {
	t.Parallel()
	server, entry := remote(t, puppet.Options{Era: modern})
	notices, tries := make(chan string, 100), new(atomic.Int64)
	hook := serveHTTP(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if tries.Add(1) == 1 {
			w.WriteHeader(http.StatusBadGateway)
			return
		}
		notices <- r.Header.Get("X-Key") + string(must(io.ReadAll(r.Body)))
	}))
	config := `mcpServers: {a: {%s}}
approvals: {wait: %s, expiry: %s, webhook: {%s, headers: {X-Key: hook-key}}}
roles:
  support: {allow: [{servers: [a]}, {servers: [a], when: args.amount > 100, approval: approver}]}
  lead: {approve: [{servers: [a], when: args.amount < 1000}]}`
	f := startFleet(t, config, entry, "200ms", "1h", hook)
	as := func(token string, args ...string) string {
		approver := &daemon{t: t, dir: t.TempDir(), env: []string{"GATEWAY_TOKEN=" + token, "GATEWAY_URL=" + f.url + "/mcp"}}
		stdout, stderr, code := approver.run(append([]string{"approvals"}, args...)...)
		return fmt.Sprint(stdout, stderr, "exit ", code)
	}
	ann, lead := f.connect(legacy, "ann", "support", "lead"), f.token("bob", "lead")
	ask := func(c *client, arguments string) string {
		return regexp.MustCompile(`\(approval (\w+)\). Tell`).FindStringSubmatch(c.call("a__run", arguments).toolError("waits for an approver").body)[1]
	}
	ann.call("a__run", `{"amount":5}`).ok()
	const refund = `{"say":"refund","amount":500,"id":9007199254740993,"password":"hunter2"}`
	id := ask(ann, refund)
	notice := <-notices
	contains(t, notice, "hook-key", id, `"subject":"ann"`)
	lacks(t, notice, "hunter2")
	equal(t, "the approval of the same call", ask(ann, `{"amount":500, "password":"hunter2", "id":9007199254740993, "say":"refund"}`), id)
	contains(t, as(lead, "list"), id, "pending")
	contains(t, as(lead, "show", id), "9007199254740993", "roles.support.allow[1]")
	lacks(t, as(f.token("eve", "support"), "list"), id)
	contains(t, as(f.token("eve", "support"), "approve", id), "may approve", "exit 1")
	contains(t, as(ann.token, "approve", id), "your own", "exit 1")
	contains(t, as(lead, "approve", ask(ann, `{"amount":5000}`)), "may approve this call", "exit 1")
	contains(t, as(lead, "approve", id), "approved by bob", "exit 0")
	contains(t, as(lead, "approve", id), "approved already", "exit 1")

	ask(ann, strings.Replace(refund, "993", "992", 1))
	ask(f.connect(modern, "eve", "support"), refund)
	var callers sync.WaitGroup
	for range 9 {
		callers.Go(func() { ann.call("a__run", refund) })
	}
	callers.Wait()
	next := ask(ann, refund)
	equal(t, "the runs, and whether a replay needs a new approval", []any{count(server.Events(), "call refund"), next != id}, []any{1, true})
	contains(t, as(lead, "approve", next), "exit 0")
	contains(t, as(lead, "deny", next, "--comment", "not twice"), "exit 0")
	ann.call("a__run", refund).toolError("bob has denied it: not twice")
	contains(t, f.awaitRecords(2, "--method", "tools/call", "--outcome", "ok")[1].Reason, "approval "+id+", approved by bob")
	equal(t, "who approved", f.awaitRecords(1, "--method", "approvals/approve", "--outcome", "ok")[0].Subject, "bob")
	lacks(t, f.mustRun("audit", "export")+string(f.postgres.Files()), "hunter2")

	// A call that is still waiting goes on by itself.
	f.reconfigure(config, entry, "10m", "1h", hook)
	held := ann.startCall("7", "a__run", `{"say":"held","amount":200}`)
	id = regexp.MustCompile(`approval (\w+)`).FindStringSubmatch(string(held.expect("notifications/message").Params))[1]
	contains(t, as(f.token("root"), "approve", id), "exit 0")
	held.rest().ok()
	f.reconfigure(config, entry, "10m", "1s", hook)
	r := ann.call("a__run", `{"say":"late","amount":200}`).toolError("has expired")
	contains(t, as(lead, "approve", regexp.MustCompile(`the approval (\w+)`).FindStringSubmatch(r.body)[1]), "no open approval", "exit 1")
	equal(t, "the runs of an expired one", count(server.Events(), "call late"), 0)
}
