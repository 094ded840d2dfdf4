package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/mcpgateway/mcp-gateway/internal/e2e/puppet"
)

func elicitation(message string) puppet.Question {
	return puppet.Question{Method: "elicitation/create", Params: json.RawMessage(`{"message":"` + message + `","requestedSchema":{"type":"object","properties":{}}}`)}
}

func sampling(text string) puppet.Question {
	return puppet.Question{Method: "sampling/createMessage", Params: json.RawMessage(`{"maxTokens":500,"messages":[{"role":"user","content":{"type":"text","text":"` + text + `"}}]}`)}
}

var (
	rootsQuestion = puppet.Question{Method: "roots/list"}
	oneQuestion   = puppet.Script{Say: "asks", Ask: []puppet.Question{elicitation("Sure?")}}
)

const accept = `{"action":"accept","content":{}}`

// interim is an input_required result.
type interim struct {
	ResultType, RequestState string
	InputRequests            map[string]puppet.Question
}

func (r *response) interim() interim {
	r.t.Helper()
	got := decode[interim](r.t, r.ok())
	equal(r.t, "the result's type", got.ResultType, "input_required")
	return got
}

// retry returns the members that answer the questions.
func (i interim) retry(answer func(puppet.Question) string) string {
	responses := map[string]json.RawMessage{}
	for key, q := range i.InputRequests {
		responses[key] = json.RawMessage(answer(q))
	}
	return fmt.Sprintf(`,"requestState":%q,"inputResponses":%s`, i.RequestState, puppet.JSON(responses))
}

func always(answer string) func(puppet.Question) string {
	return func(puppet.Question) string { return answer }
}

// converse calls a tool, and answers its questions as a client of its generation
// does. The response has the notifications of all rounds.
func (c *client) converse(tool string, arguments any, answer func(puppet.Question) string) *response {
	c.t.Helper()
	all := &response{t: c.t}
	for retry := ""; ; {
		s := c.begin(http.MethodPost, c.message("", "tools/call", toolParams(tool, arguments)+retry, `"progressToken":"p"`))
		for e, open := s.next(); open; e, open = s.next() {
			switch {
			case e.Method != "" && e.ID != nil:
				c.answer(e.ID, answer(puppet.Question{Method: e.Method, Params: e.Params}))
			case e.Method != "":
				all.before = append(all.before, e)
			case e.JSONRPC != "":
				all.Message = e.Message
			}
		}
		all.status, all.body = s.status, all.body+s.text.String()
		if all.Result == nil || decode[interim](c.t, all.Result).ResultType != "input_required" {
			return all
		}
		retry = all.interim().retry(answer)
	}
}

func TestSeveralQuestionsInSeveralRounds(t *testing.T) {
	each(t, upstreams, func(t *testing.T, kind string) {
		d := start(t, "mcpServers: {a: {roots: true, %s}}", upstream(t, kind, puppet.Options{}))
		page := puppet.Question{Method: "elicitation/create", Params: json.RawMessage(`{"mode":"url","url":"https://example.com","message":"Go"}`)}
		if strings.HasSuffix(kind, legacy) {
			page.Params = json.RawMessage(`{"mode":"url","url":"https://example.com","message":"Go","elicitationId":"e"}`)
		}
		for _, version := range generations {
			script := puppet.Script{Rounds: 3, Ask: []puppet.Question{elicitation("Name?"), sampling("Hi"), rootsQuestion, page}}
			report := d.capable(version, version, everyCapability).converse("a__run", script, func(q puppet.Question) string {
				if strings.Contains(string(q.Params), `"url"`) {
					equal(t, "whether a page has an id for a client of "+version, strings.Contains(string(q.Params), "elicitationId"), version == legacy)
				}
				return fmt.Sprintf(`{"for":%q,"n":9007199254740993}`, q.Method)
			}).report()
			equal(t, "the answers", len(report.Answers), 12)
			for i, answer := range report.Answers {
				contains(t, answer, script.Ask[i%4].Method, "9007199254740993")
			}

			calls, ids := d.records("--subject", version, "--method", "tools/call"), map[string]bool{}
			for _, r := range d.records("--subject", version, "--server", "a") {
				ids[r.CallID] = true
			}
			equal(t, "the call ids", ids, map[string]bool{calls[0].ID: true})
			equal(t, "the first outcome", calls[0].Outcome, map[string]string{legacy: "ok", modern: "input_required"}[version])
			equal(t, "the last outcome", calls[len(calls)-1].Outcome, "ok")
		}
	})
}

func TestRequestStateIsSealed(t *testing.T) {
	each(t, generations, func(t *testing.T, era string) {
		server, entry := remote(t, puppet.Options{Era: era, Tools: []string{"other"}})
		d := start(t, "mcpServers: {a: {%s}}\nroles: {nothing: {}}", entry)
		c := d.capable(modern, "u", everyCapability)
		asked := c.call("a__run", oneQuestion).interim()
		retry, same := asked.retry(always(accept)), toolParams("a__run", oneQuestion)

		changed := asked
		for _, changed.RequestState = range []string{"[]", asked.RequestState + "A", asked.RequestState[:len(asked.RequestState)-2], strings.Replace(asked.RequestState, "v1", "v2", 1)} {
			c.request("tools/call", same+changed.retry(always(accept))).fails(http.StatusOK, -32602, "requestState")
		}
		d.capable(modern, "v", everyCapability).request("tools/call", same+retry).fails(http.StatusOK, -32602, "requestState")
		c.request("tools/call", toolParams("a__other", oneQuestion)+retry).fails(http.StatusOK, -32602, "requestState")
		c.request("tools/call", toolParams("a__run", puppet.Script{Say: "else", Ask: oneQuestion.Ask})+retry).fails(http.StatusOK, -32602, "requestState")
		c.as(d.token("u", "nothing")).request("tools/call", same+retry).fails(http.StatusOK, -32602, "unknown tool")
		equal(t, "the calls so far", count(server.Events(), "call asks"), 1)

		// A round that lacks the answer asks again, and the arguments may be spelt otherwise.
		again := c.request("tools/call", same+interim{RequestState: asked.RequestState}.retry(nil)).interim()
		respelt := toolParams("a__run", fmt.Sprintf(`{ "ask": %s, "say": "\u0061sks" }`, puppet.JSON(oneQuestion.Ask)))
		contains(t, c.request("tools/call", respelt+again.retry(always(accept))).report().Answers[0], "accept")
		if era == legacy {
			c.request("tools/call", same+again.retry(always(accept))).fails(http.StatusOK, -32602, "used already")
			// Answers that come with no state are not taken for a waiting call.
			c.request("tools/call", same+`,"inputResponses":{"question-1":`+accept+`}`).interim()
		}
	})
}

func TestParkedCallsAreCappedAndExpire(t *testing.T) {
	each(t, upstreams, func(t *testing.T, kind string) {
		d := start(t, "mcpServers: {a: {%s}}\nlimits: {answerTime: 3s, parkedPerUser: 1}", upstream(t, kind, puppet.Options{}))
		c, script := d.capable(modern, "u", everyCapability), oneQuestion
		script.SleepMs = 600_000
		asked, began := c.call("a__run", script).interim(), time.Now()
		if strings.HasSuffix(kind, legacy) {
			extra := script
			extra.Say = "extra"
			c.call("a__run", extra).toolError("limits.parkedPerUser")
			for _, name := range []string{"extra", "asks"} {
				eventually(t, "its cancellation upstream", func() bool { return slices.Contains(c.call("a__run", "{}").report().Events, "cancelled "+name) })
			}
			last := d.lastRecord("--outcome", "cancelled", "--method", "tools/call")
			contains(t, last.Reason, "limits.answerTime")
			equal(t, "its call", last.CallID, d.lastRecord("--outcome", "input_required").ID)
		}
		time.Sleep(time.Until(began.Add(3100 * time.Millisecond)))
		c.request("tools/call", toolParams("a__run", script)+asked.retry(always(accept))).fails(http.StatusOK, -32602, "expired")
	})
}

func TestAClientIsAskedOnlyWhatItDeclared(t *testing.T) {
	eachPairing(t, puppet.Options{}, func(t *testing.T, d *daemon, version string) {
		for declared, q := range map[string]puppet.Question{
			`{}`:                 elicitation("Sure?"),
			`{"sampling":{}}`:    elicitation("Sure?"),
			`{"elicitation":{}}`: {Method: "elicitation/create", Params: json.RawMessage(`{"mode":"url"}`)},
			everyCapability:      rootsQuestion, // which the server is not allowed
		} {
			r := d.capable(version, version+declared, declared).converse("a__run", puppet.Script{Ask: []puppet.Question{q}}, func(puppet.Question) string {
				t.Errorf("a client of %s with %s was asked %s", version, declared, q.Method)
				return "{}"
			})
			// A legacy server gets a refusal as its answer, and a modern one's call ends.
			if !slices.ContainsFunc([]string{`"Answers":[{"code":-32601`, "-32021", "roots: true"}, func(s string) bool { return strings.Contains(r.body, s) }) {
				t.Errorf("the call ended with %.1000s", r.body)
			}
		}
		report := d.capable(version, "offers", everyCapability).request("tools/call", `"name":"a__run","inputResponses":{"q0":{"roots":[{"uri":"file:///"}]}}`).report()
		lacks(t, string(report.Capabilities)+string(report.Params), "roots")
	})
}

func TestTwoServersAskWithTheSameID(t *testing.T) {
	t.Parallel()
	c := start(t, "mcpServers: {a: {%s}, b: {%s}}", child(puppet.Options{}), child(puppet.Options{})).capable(legacy, "u", everyCapability)
	a, b := c.startCall("1", "a__run", oneQuestion), c.startCall("1", "b__run", oneQuestion)
	fromA, fromB := a.expect("elicitation/create"), b.expect("elicitation/create")
	c.answer(fromB.ID, `{"to":"b"}`)
	c.post(fmt.Sprintf(`{"jsonrpc":"2.0","id":%s,"error":{"code":-1,"message":"to a"}}`, fromA.ID))
	contains(t, a.rest().report().Answers[0], `"code":-1`, "to a")
	contains(t, b.rest().report().Answers[0], `"to":"b"`)

	// A question goes when its call does.
	s := c.startCall("2", "a__run", oneQuestion)
	changes, asked := c.listen(), s.expect("elicitation/create")
	c.post(`{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":2}}`)
	r := s.rest()
	if len(r.before) == 0 {
		r.before = append(r.before, changes.expect("notifications/cancelled"))
	}
	contains(t, r.before[0].Params, `"requestId":`+string(asked.ID))
}

func TestOneUsersParallelQuestionsAreAllAnswered(t *testing.T) {
	each(t, generations, func(t *testing.T, version string) {
		c := startOne(t, "").capable(version, "u", everyCapability)
		var calls sync.WaitGroup
		for i := range 20 {
			calls.Go(func() {
				marker := fmt.Sprintf("marker-%d.", i)
				script := puppet.Script{Ask: []puppet.Question{elicitation(marker)}, Steps: 1, StepMs: (20 - i) * 5}
				r := c.converse("a__run", script, func(q puppet.Question) string { return string(q.Params) })
				contains(t, r.report().Answers[0], marker)
			})
		}
		calls.Wait()
	})
}

func TestARequiredPageBecomesAQuestion(t *testing.T) {
	t.Parallel()
	d := startOne(t, "")
	script := puppet.Script{Pages: true}
	d.capable(legacy, "old", everyCapability).call("a__run", script).fails(http.StatusOK, -32042, `"elicitationId":"e1"`)
	c := d.capable(modern, "new", everyCapability)
	c.converse("a__run", script, func(q puppet.Question) string {
		equal(t, "the question", string(q.Params), `{"message":"Connect","mode":"url","url":"https://example.com/connect"}`)
		return `{"action":"accept"}`
	}).ok()
	c.converse("a__run", script, always(`{"action":"decline"}`)).toolError("did not open the page")
	d.connect(modern, "unable").call("a__run", script).fails(http.StatusBadRequest, -32021, `"url"`)
}

func TestWhatComesOutsideACallReachesItsOwner(t *testing.T) {
	t.Parallel()
	server, entry := remote(t, puppet.Options{})
	d := start(t, "mcpServers: {a: {roots: true, %s}}", entry)
	c, bystander := d.capable(legacy, "u", everyCapability), d.capable(legacy, "v", everyCapability).listen()
	own := c.listen()
	c.call("a__run", "{}").ok()
	c.setLogLevel("error")
	c.post(`{"jsonrpc":"2.0","method":"notifications/roots/list_changed"}`)
	eventually(t, "the server to hear of both", func() bool {
		return slices.Contains(server.Events(), "level error") && slices.Contains(server.Events(), "notifications/roots/list_changed")
	})
	server.Push(`{"jsonrpc":"2.0","method":"notifications/message","params":{"level":"info","data":"too low"}}`)
	server.Push(`{"jsonrpc":"2.0","method":"notifications/message","params":{"level":"alert","data":"high"}}`)
	contains(t, own.expect("notifications/message").Params, "high")
	server.Push(`{"jsonrpc":"2.0","id":"r","method":"roots/list"}`)
	c.answer(own.expect("roots/list").ID, `{"roots":[]}`)
	eventually(t, "the answer", func() bool { return slices.Contains(server.Events(), `answer {"roots":[]}`) })
	d.stop()
	equal(t, "what another user heard", len(bystander.rest().before), 0)
}

func TestFiftyUsersHearOnlyTheirOwn(t *testing.T) {
	var cases []string
	for _, isolation := range []string{"session", "user", "shared"} {
		cases = append(cases, isolation+" stdio", isolation+" http", isolation+" http-aside")
	}
	each(t, cases, func(t *testing.T, name string) {
		isolation, transport, _ := strings.Cut(name, " ")
		d := start(t, "mcpServers: {a: {isolation: %s, %s}}", isolation, upstream(t, strings.TrimSuffix(transport, "-aside")+" "+legacy, puppet.Options{}))
		var users sync.WaitGroup
		var clients []*client
		var streams []*stream
		for i := range 50 {
			c := d.stranger(generations[i%2], d.signedToken(fmt.Sprint("user", i)))
			c.declare = everyCapability
			c.open().setLogLevel("debug")
			clients, streams = append(clients, c), append(streams, c.listen())
		}
		onlyOwn := func(i int, text string) {
			lacks(t, strings.ReplaceAll(text, fmt.Sprintf("marker-%d.", i), ""), "marker-")
		}
		for i, c := range clients {
			users.Go(func() {
				marker := fmt.Sprintf("marker-%d.", i)
				script := puppet.Script{Say: marker, Logs: []string{"info"}, Steps: 2, StepMs: 100, Ask: []puppet.Question{elicitation(marker)}, Aside: transport == "http-aside"}
				r := c.converse("a__run", script, func(q puppet.Question) string {
					onlyOwn(i, string(q.Params))
					return `{"action":"accept","content":{"from":"` + marker + `"}}`
				})
				heard, answer := "", string(r.report().Answers[0])
				for _, e := range r.before {
					heard += e.Method + string(e.Params)
				}
				onlyOwn(i, heard+answer)
				equal(t, "the progress events", strings.Count(heard, "notifications/progress"), 2)
				if isolation != "shared" || transport == "http" {
					contains(t, answer, marker)
					contains(t, heard, "notifications/message")
				} else if !strings.Contains(answer, marker) {
					contains(t, answer, "cannot tell which user")
				}
			})
		}
		users.Wait()
		d.stop()
		for i, s := range streams {
			onlyOwn(i, s.rest().body)
		}
	})
}

func TestASharedChildAsksOnlyWhenOneUserCanBeMeant(t *testing.T) {
	t.Parallel()
	d := start(t, "mcpServers: {a: {isolation: shared, timeout: 3s, %s}}", child(puppet.Options{}))
	u, v := d.capable(legacy, "u", everyCapability), d.capable(legacy, "v", everyCapability)
	ask := func(c *client) string {
		return string(c.converse("a__run", oneQuestion, always(accept)).report().Answers[0])
	}
	contains(t, ask(u)+ask(u), accept+accept)
	// The server may still be at work for the first user.
	contains(t, ask(v), "cannot tell which user")
	eventually(t, "the server's timeout to pass", func() bool { return strings.Contains(ask(v), accept) })
}

func TestAQuestionIsNotLeftForAClientThatHasGone(t *testing.T) {
	t.Parallel()
	server, entry := remote(t, puppet.Options{})
	d := start(t, "mcpServers: {a: {isolation: user, %s}}", entry)
	c := d.capable(legacy, "u", everyCapability)
	present := c.listen()
	c.call("a__run", "{}").ok()
	d.capable(legacy, "u", everyCapability).listen().close()
	eventually(t, "the question", func() bool {
		server.Push(fmt.Sprintf(`{"jsonrpc":"2.0","id":%d,"method":"elicitation/create","params":{}}`, c.lastID.Add(1)))
		return strings.Contains(present.text.String(), "elicitation/create")
	})
}

func TestProgressRisesOverRounds(t *testing.T) {
	t.Parallel()
	d := start(t, "mcpServers: {a: {%s}}", child(puppet.Options{Era: modern}))
	script := oneQuestion
	script.Steps = 2
	equal(t, "the progress events", len(d.capable(legacy, "u", everyCapability).converse("a__run", script, always(accept)).before), 2)

	d.capable(modern, "v", everyCapability).converse("a__run", script, always(`{"action":"decline"}`)).ok()
	contains(t, d.lastRecord("--subject", "v", "--method", "elicitation/create").Arguments, "Sure?")
	contains(t, d.lastRecord().Reason, "the user chose decline")
}
