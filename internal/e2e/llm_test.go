package e2e

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/mcpgateway/mcp-gateway/internal/e2e/puppet"
)

// serveModel is a mock of a chat completions endpoint. It returns its config, and what it was sent.
func serveModel(t *testing.T) (entry string, requests *output) {
	t.Helper()
	requests = new(output)
	return strings.Replace(serveHTTP(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		fmt.Fprintf(requests, "%s %s %s\n", r.URL.Path, r.Header.Get("Authorization"), body)
		message, reason := `{"content":"Paris"}`, "stop"
		switch has := func(text string) bool { return bytes.Contains(body, []byte(text)) }; {
		case has("break"):
			http.Error(w, "bad key "+r.Header.Get("Authorization"), http.StatusUnauthorized)
			return
		case has("stall"):
			<-r.Context().Done()
			return
		case has("reason") && has(`"max_tokens"`):
			http.Error(w, `{"error":{"message":"Use 'max_completion_tokens' instead."}}`, http.StatusBadRequest)
			return
		case has(`"tools"`):
			message, reason = `{"content":null,"tool_calls":[{"id":"c2","type":"function","function":{"name":"look","arguments":"{\"n\":1}"}}]}`, "tool_calls"
		}
		fmt.Fprintf(w, `{"model":"m-1","choices":[{"message":%s,"finish_reason":%q}],"usage":{"prompt_tokens":90,"completion_tokens":10}}`, message, reason)
	})), "/mcp", "/v1", 1), requests
}

func TestTheModelAnswersWhatTheClientCannot(t *testing.T) {
	each(t, upstreams, func(t *testing.T, kind string) {
		model, requests := serveModel(t)
		d := start(t, "llm: {%s, model: m, apiKey: hunter2-llm, maxTokens: 64}\nmcpServers: {a: {llm: true, %s}, b: {%s}}",
			model, upstream(t, kind, puppet.Options{}), upstream(t, kind, puppet.Options{}))
		for _, version := range generations {
			script := puppet.Script{Ask: []puppet.Question{sampling("Capital?"), elicitation("Sure?")}}
			report := d.capable(version, version, `{"elicitation":{}}`).converse("a__run", script, always(accept)).report()
			equal(t, "the answers", report.Answers, []json.RawMessage{
				[]byte(`{"role":"assistant","content":{"type":"text","text":"Paris"},"model":"m-1","stopReason":"endTurn"}`), []byte(accept),
			})
			contains(t, report.Capabilities, "sampling")
			got := d.lastRecord("--method", "sampling/createMessage")
			contains(t, got.Subject+got.Server+got.Reason+string(got.Arguments), version+"aanswered by llm m: 90 tokens in, 10 out", "Capital?")

			before := requests.String()
			script.Ask = script.Ask[:1]
			contains(t, d.capable(version, "able", everyCapability).converse("a__run", script, always(`{"from":"client"}`)).report().Answers[0], "client")
			lacks(t, d.connect(version, "unable").call("b__run", script).body, "Paris")
			equal(t, "the requests to the model", requests.String(), before)
		}
		contains(t, requests.String(), `/v1/chat/completions Bearer hunter2-llm {"model":"m","messages":[{"role":"user","content":"Capital?"}],"max_tokens":64}`)
	})
}

func TestTheModelsRequestsAndLimits(t *testing.T) {
	t.Parallel()
	model, requests := serveModel(t)
	d := start(t, "llm: {%s, model: m, apiKey: hunter2-llm, maxTokens: 64, tokensPerHour: 2400}\nmcpServers: {a: {llm: true, %s}}", model, child(puppet.Options{}))
	c := d.connect(modern, "u")
	ask := func(c *client, q puppet.Question) string {
		return string(c.call("a__run", puppet.Script{Ask: []puppet.Question{q}}).report().Answers[0])
	}
	contains(t, ask(c, puppet.Question{Method: "sampling/createMessage", Params: json.RawMessage(`{"maxTokens":5,"systemPrompt":"Be brief","toolChoice":{"mode":"required"},
		"tools":[{"name":"look","inputSchema":{"type":"object"}}],"messages":[
		{"role":"user","content":[{"type":"text","text":"See"},{"type":"image","mimeType":"image/png","data":"AA=="}]},
		{"role":"assistant","content":{"type":"tool_use","id":"c1","name":"look","input":{}}},
		{"role":"user","content":[{"type":"tool_result","toolUseId":"c1","content":[{"type":"text","text":"seen"}]}]}]}`)}),
		`"content":{"type":"tool_use","id":"c2","name":"look","input":{"n":1}}`, "toolUse")
	contains(t, requests.String(), `{"role":"system","content":"Be brief"}`, `{"type":"image_url","image_url":{"url":"data:image/png;base64,AA=="}}`,
		`"tool_calls":[{"id":"c1","type":"function","function":{"name":"look","arguments":"{}"}}]`, `{"role":"tool","content":"seen","tool_call_id":"c1"}`,
		`"max_tokens":5`, `"tool_choice":"required"`)

	contains(t, ask(c, sampling("reason")), "Paris")
	contains(t, requests.String(), `"max_completion_tokens":64`)
	contains(t, ask(c, sampling("break")), "model did not answer")
	eventually(t, "the hour's tokens to run out", func() bool { return strings.Contains(ask(c, sampling("more")), "llm.tokensPerHour") })
	contains(t, ask(d.connect(modern, "v"), sampling("mine")), "Paris")
	lacks(t, d.stored(), "hunter2")
}

func TestAStalledModelIsPaidForAndHoldsUpNoShutdown(t *testing.T) {
	t.Parallel()
	model, requests := serveModel(t)
	d := start(t, "llm: {%s, model: m, tokensPerHour: 1200}\nmcpServers: {a: {llm: true, %s}}", model, child(puppet.Options{}))
	c, script := d.connect(modern, "u"), puppet.Script{Steps: 1, Ask: []puppet.Question{sampling("stall")}}
	stall := func(times int) *stream {
		s := c.startCall("1", "a__run", script)
		eventually(t, "the model to be asked", func() bool { return strings.Count(requests.String(), "stall") == times })
		return s
	}
	stall(1).close()
	eventually(t, "its record", func() bool {
		return len(d.records("--method", "sampling/createMessage", "--outcome", "cancelled")) == 1
	})
	c.startCall("2", "a__run", puppet.Script{Steps: 1, SleepMs: 600_000}) // so that the next question belongs to no one call
	stall(2)
	contains(t, c.call("a__run", script).report().Answers[0], "llm.tokensPerHour")
	d.stop()
}
