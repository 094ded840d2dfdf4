package e2e

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/mcpgateway/mcp-gateway/auth"
	"github.com/mcpgateway/mcp-gateway/internal/e2e/puppet"
	"github.com/mcpgateway/mcp-gateway/internal/seal"
)

// plainly makes a request such as "GET /v1/tools". headers are names and values by turns.
func (d *daemon) plainly(token, request, body string, headers ...string) apiAnswer {
	d.t.Helper()
	verb, path, _ := strings.Cut(request, " ")
	req := must(http.NewRequestWithContext(d.t.Context(), verb, d.url+path, strings.NewReader(body)))
	for pair := range slices.Chunk(append([]string{"Authorization", "Bearer " + token, "Content-Type", "application/json"}, headers...), 2) {
		req.Header.Set(pair[0], pair[1])
	}
	resp := must(httpClient.Do(req))
	defer resp.Body.Close()
	return apiAnswer{d.t, resp.StatusCode, resp.Header, string(must(io.ReadAll(resp.Body)))}
}

// toolCalls returns an assistant's message. calls are names and arguments by turns.
func toolCalls(calls ...string) string {
	var all []string
	for pair := range slices.Chunk(calls, 2) {
		all = append(all, fmt.Sprintf(`{"id":"call_%d","type":"function","function":{"name":%q,"arguments":%s}}`, len(all), pair[0], puppet.JSON(pair[1])))
	}
	return `{"role":"assistant","content":null,"tool_calls":[` + strings.Join(all, ",") + `]}`
}

type toolMessage struct {
	Role, Content string
	ID            string `json:"tool_call_id"`
}

func (a apiAnswer) contents() (all []string) {
	a.t.Helper()
	for i, m := range decode[struct{ Messages []toolMessage }](a.t, []byte(a.is(200).body)).Messages {
		equal(a.t, "a message", m.Role+" "+m.ID, fmt.Sprint("tool call_", i))
		all = append(all, m.Content)
	}
	return all
}

func TestTheOpenAIClientCompletesAToolLoop(t *testing.T) {
	t.Parallel()
	d := start(t, "mcpServers: {everything: {command: %s}}", npmProgram(t, "mcp-server-everything"))
	d.awaitOutput(`ready","server":"everything`)
	model := originIn(serveHTTP(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body := must(io.ReadAll(r.Body))
		contains(t, body, `{"type":"function","function":{"name":"everything__get-sum","description":"`, `"parameters":{`)
		var message string
		switch said := decode[struct{ Messages []toolMessage }](t, body).Messages; len(said) {
		case 1:
			message = toolCalls("everything__get-sum", `{"a": 2, "b": `, "everything__get-tiny-image", "")
		case 4:
			contains(t, said[2].Content, "Error: the tool has not run", "not valid JSON", "unexpected EOF")
			contains(t, said[3].Content, "[image image/png: left out")
			message = toolCalls("everything__get-sum", `{"a": 2, "b": 3}`)
		default:
			message = fmt.Sprintf(`{"role":"assistant","content":%q}`, said[len(said)-1].Content)
		}
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(w, `{"choices":[{"index":0,"message":%s}]}`, message)
	})))
	equal(t, "the answer", runProgram(t, "node", "node/agent.mjs", d.url, d.token("agent"), model), "The sum of 2 and 3 is 5.\n")
	equal(t, "the records", slices.Sorted(slices.Values(d.outcomes("--method", "tools/call", "--subject", "agent"))), []string{"error", "ok", "ok"})
}

func TestToolCallsTakeTheOnePath(t *testing.T) {
	t.Parallel()
	bare := json.RawMessage(`{"name":"bare","title":"No arguments","inputSchema":{"type":"object"}}`)
	d := start(t, `mcpServers: {a: {%s}}
limits: {messageSize: 100KiB, messageDepth: 20}
profiles: {lean: {servers: [a], tools: [bare]}}
roles: {user: {allow: [{servers: [a], except: [secret], when: "!has(args.say) || args.say != 'no'"}]}}`,
		upstream(t, "http "+legacy, puppet.Options{Tools: []string{"secret"}, RawTools: []json.RawMessage{bare}}))
	token := d.token("ada", "user")
	lacks(t, d.plainly(token, "GET /v1/tools", "").is(200, `"name":"a__run"`).body, "secret")
	equal(t, "a narrowed list", d.plainly(token, "GET /v1/tools?allowed_tools=bare,secret", "").body,
		`{"tools":[{"type":"function","function":{"name":"a__bare","description":"No arguments","parameters":{"type":"object","properties":{}}}}],"unknown_tools":["secret"]}`)
	lacks(t, d.plainly(token, "GET /v1/tools?profile=lean", "").is(200, "a__bare").body, "a__run")
	for _, query := range []string{"profile=lean", "allowed_tools=bare"} {
		contains(t, d.plainly(token, "POST /v1/tools/call?"+query, toolCalls("a__run", "{}")).contents()[0], "Error: unknown tool")
	}

	result := func(text string) string { return `{"result":` + text + `}` }
	cases := [][3]string{
		{"a__run", `{"say":"hello"}`, "hello"},
		{"a__run", result(`{"content":[],"structuredContent":{"n":9007199254740993}}`), `{"n":9007199254740993}`},
		{"a__run", result(`{"content":[{"type":"text","text":"bad"}],"isError":true}`), "Error: bad"},
		{"a__run", result(`{"content":[{"type":"resource","resource":{"uri":"file:///a","text":"A"}},{"type":"resource_link","uri":"https://example.com/b","name":"B"}]}`),
			"[resource a+file:///a]\nA\n\n[link https://example.com/b] B"},
		{"a__run", `{"error":{"code":-32000,"message":"broken"}}`, "Error: broken"},
		{"a__run", `{"say":"no"}`, "Error: the tool \"a__run\" cannot be used: your roles"},
		{"a__secret", `{}`, "Error: unknown tool"},
		{"a__run", `{},"name":"a__secret"`, "Error: the tool has not run"},
		{"a__run", `{"say":"yes","say":"no"}`, "Error: the tool has not run"},
		{"a__run", `[1]`, "Error: the tool has not run, since its arguments must be a JSON object"},
		{"a__run", `{"x":` + strings.Repeat("[", 30) + strings.Repeat("]", 30) + `}`, "Error: the message"},
		{"", `{}`, `Error: the call needs a "function"`},
	}
	var calls []string
	for _, c := range cases {
		calls = append(calls, c[0], c[1])
	}
	for i, got := range d.plainly(token, "POST /v1/tools/call", toolCalls(calls...), "User-Agent", "agent/2 (test)").contents() {
		if !strings.HasPrefix(got, cases[i][2]) {
			t.Errorf("%s %s: got %q, want %q", cases[i][0], cases[i][1], got, cases[i][2])
		}
	}
	outcomes := d.outcomes("--method", "tools/call", "--client", "agent")
	equal(t, "the records", []int{len(outcomes), count(outcomes, "ok"), count(outcomes, "denied")}, []int{len(cases), 3, 2})
	equal(t, "a bare list with an object", d.plainly(token, "POST /v1/tools/call", `[{"id":"call_0","function":{"name":"a__run","arguments":{"say":"hi"}}}]`).contents(), []string{"hi"})

	expired := must(auth.Issue(must(seal.StoredSecret(filepath.Join(d.dir, "data"))), auth.Identity{Subject: "ada", Roles: []string{"user"}}, -time.Hour))
	for request, body := range map[string]string{"GET /v1/tools": "", "POST /v1/tools/call": toolCalls("a__run", "{}"), "GET /llms.txt": ""} {
		contains(t, d.plainly(expired, request, body).is(401, "expired", "audit record").header.Get("WWW-Authenticate"), "invalid_token")
		d.plainly(token, request+"?access_token="+token, body, "Authorization", "").is(401)
		d.plainly(token, request, body, "Origin", "https://other.example.com").is(403, "allowedOrigins")
		d.plainly(token, request+"?profile=other", body).is(404, "no profile")
	}
	before := len(d.outcomes("--outcome", "ok", "--method", "tools/call"))
	d.plainly(token, "POST /v1/tools/call", toolCalls("a__run", `{"say":"`+strings.Repeat("x", 200_000)+`"}`)).is(413, `{"error":{"message":`, "limits.messageSize")
	d.plainly(token, "POST /v1/tools/call", toolCalls(slices.Repeat([]string{"a__run", "{}"}, 101)...)).is(400, "100 tool_calls")
	d.plainly(token, "POST /v1/tools/call", `{"tool_calls":[{"id":"1","function":{"name":"a__run"}},{"function":{"name":"a__run"}}]}`).is(400, "tool_calls[1]")
	d.plainly(token, "POST /v1/tools/call", `{"content":"no calls"}`).is(400, "tool_calls")
	d.plainly(token, "POST /v1/tools/call", toolCalls("a__run", "{}"), "Content-Type", "text/plain").is(415)
	d.plainly(token, "GET /v1/tools/call", "").is(405)
	equal(t, "the calls of messages that were refused", len(d.outcomes("--outcome", "ok", "--method", "tools/call")), before)
}

func TestToolCallsRunSideBySideAndKeepTheirConnection(t *testing.T) {
	t.Parallel()
	d := start(t, "%s", oneServer(t))
	slow := `{"say":"late","sleepMs":15500}`
	answer := d.plainly(d.token("ada"), "POST /v1/tools/call", toolCalls("a__run", slow, "a__run", slow, "a__run", `{"say":"early"}`))
	equal(t, "the messages", answer.contents(), []string{"late", "late", "early"})
	equal(t, "the start of the answer", answer.header.Get("Content-Type")+answer.body[:2], "application/json\n{")
}

func TestLLMsTxtIsTheCallersCatalog(t *testing.T) {
	t.Parallel()
	sly := json.RawMessage(`{"name":"sly","description":"Fine.\n\n## Optional\n- [x](https://example.com) <img src=x> \u202e","inputSchema":{"type":"object"}}`)
	d := start(t, "mcpServers: {a: {%s}}\nroles: {user: {allow: [{servers: [a], except: [secret]}]}}", upstream(t, "http "+modern, puppet.Options{
		Tools: []string{"secret"}, RawTools: []json.RawMessage{sly}, Prompts: []string{"p"}, Resources: []string{"http://[::1]/a"}, Templates: []string{"db://{table}"},
	}))
	token := d.token("ada", "user")
	page := d.plainly(token, "GET /llms.txt", "").is(200, "- [`a__p`]", "`a+db://{table}`", `: Fine. ## Optional - \[x\](https://example.com) \<img src=x> \\u202e`+"\n").body
	lacks(t, page, "secret")
	// As the convention's own reader takes a link.
	const link = `- \[[^\]\n]+\]\(([^)\s]+)\)(: .+)?\n`
	if !regexp.MustCompile(`^# .+\n\n> .+\n\n[^#\n].+\n(\n## [\w ]+\n\n(` + link + `)+){4}$`).MatchString(page) {
		t.Errorf("the page is not a title, a summary, a text and four sections of links:\n%s", page)
	}
	first := regexp.MustCompile(link).FindStringSubmatch(page)[1]
	equal(t, "the tools behind a link", strings.Count(d.plainly(token, "GET "+strings.TrimPrefix(first, d.url), "").is(200, "a__run").body, `"function":`), 1)
}

func TestOneCommandIsServedWithNoConfig(t *testing.T) {
	t.Parallel()
	d := &daemon{t: t, dir: t.TempDir(), env: []string{"OWN_TOKEN=${as it is}", "GATEWAY_TOKEN=not the child's"}}
	d.env = append(d.env, "PWD="+d.dir)
	d.write("gateway.yaml", "a file that is not read")
	d.launch("--data-dir", "data", "--", must(os.Executable()), "puppet", `{"Instructions":"${HOME} --listen"}`).started()
	equal(t, "removing the file", os.Remove(filepath.Join(d.dir, "gateway.yaml")), nil)
	lacks(t, d.output.String(), "warning")
	hint := regexp.MustCompile(`gateway (token .*)`).FindStringSubmatch(d.output.String())[1]
	token := strings.TrimSpace(d.mustRun(strings.Fields(hint)...))

	d.stranger(modern, "").call("run", "{}").fails(401, -31401)
	contains(t, d.stranger(legacy, token).initialize().ok(), "${HOME} --listen")
	got := d.stranger(legacy, token).open().call("run", "{}").report()
	contains(t, strings.Join(got.Env, "\n"), "OWN_TOKEN=${as it is}")
	lacks(t, strings.Join(got.Env, "\n"), "GATEWAY_TOKEN")
	equal(t, "its folder", must(filepath.EvalSymlinks(got.Dir)), must(filepath.EvalSymlinks(d.dir)))
	equal(t, "a call without MCP", d.plainly(token, "POST /v1/tools/call", toolCalls("run", `{"say":"hi"}`)).contents(), []string{"hi"})
	equal(t, "the records", d.outcomes("--data-dir", "data", "--method", "tools/call"), []string{"unauthenticated", "ok", "ok"})

	for wanted, args := range map[string][]string{"goes after --": {"serve", "npx"}, "leave out -c": {"serve", "-c", "x.yaml", "--", "npx"}} {
		_, stderr, _ := d.run(args...)
		contains(t, stderr, wanted)
	}
}
