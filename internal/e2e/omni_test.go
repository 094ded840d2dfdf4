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
	"sync/atomic"
	"testing"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/mcpgateway/mcp-gateway/internal/e2e/puppet"
)

func shopTools() []json.RawMessage {
	tool := func(name, description, more string) json.RawMessage {
		return json.RawMessage(fmt.Sprintf(`{"name":%q,"description":%q,%s}`, name, description, more))
	}
	const readOnly, anything = `"annotations":{"readOnlyHint":true},`, `"inputSchema":{"type":"object"}`
	return []json.RawMessage{
		tool("get_order", "Looks up an order.", readOnly+`"inputSchema":{"type":"object","required":["number"],"properties":{"number":{"type":"integer","x-mcp-header":"Number"},"password":{"type":"integer"}}}`),
		tool("refund_order", "Pays an order back.", anything), tool("cancel_order", "Cancels an order.", anything),
		tool("payroll_order", "Orders the secret payroll.", readOnly+anything), tool("ship", "Sends a parcel.", `"inputSchema":{"type":"object","properties":{"carrier":{"enum":["pigeon"]}}}`),
	}
}

const shopConfig = `mcpServers: {shop: {%s}}
profiles:
  lean: {servers: ["*"], expose: search, instructions: Be brief., listed: [{servers: [shop], tools: [ship, payroll_order]}], overrides: {shop: {refund_order: {name: reimburse, description: Returns money.}}}}
  one: {servers: ["*"], expose: omni}
rateLimits: {few: {servers: [shop], tools: [ship], rate: 2/h}}
roles:
  user:
    allow:
      - {servers: ["*"], except: [payroll_order, cancel_order], when: "!has(args.say) || args.say != 'no'"}
      - {servers: [shop], tools: [cancel_order], approval: user}
`

func (d *daemon) atProfile(profile, version, subject, capabilities string) *client {
	d.t.Helper()
	c := d.stranger(version, d.token(subject, "user")).to(d.url + "/mcp/" + profile)
	c.declare = capabilities
	return c.open()
}

// found returns the names of the tools in a result.
func (r *response) found() (names []string) {
	r.t.Helper()
	for _, tool := range decode[struct {
		StructuredContent struct{ Tools []struct{ Name string } }
	}](r.t, r.ok()).StructuredContent.Tools {
		names = append(names, tool.Name)
	}
	return names
}

func (c *client) discover(query string) []string {
	c.t.Helper()
	return c.call("discover_tools", `{"query":`+string(puppet.JSON(query))+`}`).found()
}

func through(name string, arguments any) string {
	return "{" + toolParams(name, arguments) + "}"
}

func TestASearchProfileReachesAllItsToolsAndNoOthers(t *testing.T) {
	each(t, generations, func(t *testing.T, version string) {
		server, entry := remote(t, puppet.Options{Era: version, RawTools: shopTools(), Prompts: []string{"p"}, Instructions: "Orders have numbers."})
		d := start(t, shopConfig, entry)
		for _, version := range generations {
			c := d.atProfile("lean", version, version, everyCapability)
			equal(t, "the tools", c.list("tools"), []string{"discover_tools", "get_tool_schema", "execute_tool", "shop__ship"})
			equal(t, "the prompts", c.list("prompts"), []string{"system-prompt", "tool-hints", "shop__p"})
			contains(t, c.request("prompts/get", `"name":"system-prompt"`).ok(), "discover_tools", "Be brief.")
			hints := c.request("prompts/get", `"name":"tool-hints"`).ok()
			contains(t, hints, "## shop", "shop__get_order", "reimburse", "Orders have numbers.")

			for query, wanted := range map[string]string{"look up my orders": "shop__get_order", "money": "reimburse", "by pigeon": "shop__ship", "shop__run": "shop__run"} {
				equal(t, query, c.discover(query)[0], wanted)
			}
			equal(t, "a limit", len(c.call("discover_tools", `{"query":"shop","limit":2}`).found()), 2)
			contains(t, c.call("discover_tools", `{"query":"zzzz"}`).ok(), `"tools":[]`, "other words")
			c.call("discover_tools", `{}`).toolError(`needs the argument \"query\"`)
			c.call("discover_tools", `{"query":"a","limit":0}`).toolError("limit")
			c.call("discover_tools", `{"query":"`+strings.Repeat("a ", 5000)+`"}`).toolError("8192 bytes")
			contains(t, c.call("get_tool_schema", `{"name":"get_order"}`).ok(), `"structuredContent":{"name":"shop__get_order"`, `"required":["number"]`)

			lacks(t, string(hints)+fmt.Sprint(c.discover("secret payroll order"), c.discover("shop__payroll_order")), "payroll")
			for _, tool := range []string{"get_tool_schema", "execute_tool"} {
				hidden := c.call(tool, `{"name":"shop__payroll_order"}`).toolError("unknown tool", "shop__get_order", "discover_tools")
				equal(t, "how often the hidden name stands there", strings.Count(hidden.body, "payroll"), 1)
				equal(t, "its outcome", d.lastRecord("--method", "tools/call").Outcome, "denied")
				c.call(tool, `{"name":"shop__getOrder"}`).toolError("similar names are shop__get_order")
			}

			before := len(server.Events())
			c.call("execute_tool", through("shop__get_order", `{"number":"seven","password":"hunter2"}`)).toolError("has not run", "/number", "want integer", `\"required\":[\"number\"]`)
			lacks(t, d.mustRun("audit", "export"), "hunter2")
			c.call("execute_tool", `{"name":"reimburse","number":7}`).toolError("put the tool's own into")
			c.call("execute_tool", through("reimburse", `"{\"say\":\"yes\",\"say\":\"no\"}"`)).toolError("not valid JSON")
			c.call("execute_tool", through("reimburse", `{"say":"no"}`)).toolError("with these arguments")
			c.call("execute_tool", through("execute_tool", through("reimburse", "{}"))).toolError("unknown tool")
			c.converse("execute_tool", through("shop__cancel_order", "{}"), always(`{"action":"decline"}`)).toolError("did not confirm")
			lacks(t, fmt.Sprint(server.Events()[before:]), "call ")

			got := c.call("execute_tool", through("shop__get_order", `"{\"number\":9007199254740993}"`)).report()
			contains(t, got.Params, `"name":"get_order"`, `"number":9007199254740993`)
			r := d.lastRecord("--method", "tools/call")
			equal(t, "its record", []string{r.Server, r.Name, r.Reason, string(r.Arguments)}, []string{"shop", "get_order", "through execute_tool; allowed by roles.user.allow[0]", `{"number":9007199254740993}`})
			asked := c.converse("execute_tool", through("shop__cancel_order", puppet.Script{Steps: 2, Ask: oneQuestion.Ask}), always(accept))
			equal(t, "the answers", len(asked.report().Answers), 1)
			equal(t, "the first steps", asked.steps()[:2], upTo(1, 2))
			c.call("shop__ship", "{}").ok()
			c.call("execute_tool", through("ship", "{}")).ok()
			c.call("execute_tool", through("ship", "{}")).toolError("rateLimits.few")
		}

		c := d.atProfile("lean?allowed_tools=discover_tools,ship", modern, "ada", "{}")
		equal(t, "what allowed_tools leaves", c.discover("shop"), []string{"shop__ship"})
		lacks(t, c.request("tools/list", "").ok(), "unknownTools")
		d.atProfile("", modern, "ada", "{}").call("discover_tools", `{"query":"a"}`).fails(200, -32602)
		contains(t, d.plainly(d.token("ada", "user"), "POST /v1/tools/call?profile=lean", toolCalls("discover_tools", `{"query":"parcel"}`)).contents()[0], "shop__ship")

		c = d.atProfile("lean", legacy, "ada", "{}")
		server.AddTool("translate", 1)
		eventually(t, "a new tool to be found", func() bool { return slices.Equal(c.discover("translation"), []string{"shop__translate"}) })
		d.mustRun("block", "tool", "shop__translate", "--reason", "broken")
		eventually(t, "a blocked tool not to be", func() bool { return c.discover("translation") == nil })
		contains(t, d.plainly(d.token("admin"), "GET /metrics", "").body, `server="",tool="discover_tools"`)
	})
}

func TestWhatOneUserHasGainedIsFoundByThemAlone(t *testing.T) {
	t.Parallel()
	d := start(t, shopConfig, upstream(t, "stdio "+legacy, puppet.Options{RawTools: shopTools()}))
	ada, bob := d.atProfile("lean", legacy, "ada", "{}"), d.atProfile("lean", legacy, "bob", "{}")
	ada.call("execute_tool", through("shop__run", puppet.Script{AddTool: "diary", Notices: 1})).ok()
	equal(t, "hers", ada.discover("diary"), []string{"shop__diary"})
	equal(t, "his", bob.discover("diary"), nil)
}

func TestASchemaReadsNoFileAndOldOnesWork(t *testing.T) {
	t.Parallel()
	file := filepath.Join(t.TempDir(), "schema.json")
	equal(t, "writing a schema", os.WriteFile(file, []byte(`{"const":"from the disk"}`), 0o600), nil)
	tool := func(name, property string) json.RawMessage {
		return json.RawMessage(`{"name":"` + name + `","annotations":{"readOnlyHint":true},"inputSchema":{"type":"object","properties":{"a":` + property + `}}}`)
	}
	d := start(t, shopConfig, upstream(t, "http "+modern, puppet.Options{RawTools: []json.RawMessage{
		tool("file", `{"$ref":"file://`+file+`"}`), tool("old", `{"minimum":1,"exclusiveMinimum":true}`), tool("look", `{"type":"string","pattern":"^(?!x)"}`),
		tool("negated", `{"not":{"pattern":"^(?=bad)"}}`), json.RawMessage(`{"name":"widget","_meta":{"ui":{"visibility":["app"]}},"inputSchema":{"type":"object"}}`),
	}}))
	c := d.atProfile("lean", modern, "ada", "{}")
	c.call("execute_tool", through("file", `{"a":1}`)).ok()
	d.atProfile("one", modern, "ada", "{}").call("omni_tool", `{"tool":"file","arguments":{"a":1}}`).toolError("cannot be checked")
	c.call("execute_tool", through("negated", `{"a":"good"}`)).ok()
	equal(t, "a tool that is for its app", c.discover("widget"), nil)
	c.call("execute_tool", through("widget", "{}")).toolError("unknown tool")
	c.call("shop__widget", "{}").ok()
	c.call("execute_tool", through("old", `{"a":2}`)).ok()
	c.call("execute_tool", through("old", `{"a":1}`)).toolError("do not fit")
	c.call("execute_tool", through("look", `{"a":"y"}`)).ok()
	c.call("execute_tool", through("look", `{"a":1}`)).toolError("want string")
}

// scriptedPick is what the scripted model answers: the text after "=>" in the request.
func scriptedPick(t testing.TB, prompt string) string {
	task := decode[struct {
		Request string
		Tools   json.RawMessage
	}](t, []byte(prompt))
	lacks(t, task.Tools, "payroll")
	contains(t, task.Tools, `"inputSchema"`)
	_, answer, _ := strings.Cut(task.Request, "=>")
	return answer
}

func TestOmniRunsOnlyASoundPick(t *testing.T) {
	each(t, []string{"client " + legacy, "client " + modern, "llm " + legacy, "llm " + modern}, func(t *testing.T, name string) {
		model, version, _ := strings.Cut(name, " ")
		server, entry := remote(t, puppet.Options{Era: map[string]string{"client": legacy, "llm": modern}[model], RawTools: shopTools()})
		var picks, confirmations atomic.Int64
		llm := serveHTTP(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			equal(t, "whose model is asked", model, "llm")
			picks.Add(1)
			prompt := decode[struct{ Messages []toolMessage }](t, must(io.ReadAll(r.Body))).Messages[1].Content
			fmt.Fprintf(w, `{"choices":[{"message":{"content":%s}}]}`, puppet.JSON(scriptedPick(t, prompt)))
		}))
		d := start(t, shopConfig+"llm: {%s, model: m}", entry, llm)
		c := d.atProfile("one", version, "ada", map[string]string{"client": everyCapability, "llm": `{"elicitation":{}}`}[model])
		equal(t, "the tools", c.list("tools"), []string{"omni_tool"})
		user := accept
		ask := func(answer string) *response {
			t.Helper()
			return c.converse("omni_tool", `{"request":`+string(puppet.JSON("an order =>"+answer))+`}`, func(q puppet.Question) string {
				if q.Method == "elicitation/create" {
					confirmations.Add(1)
					return user
				}
				picks.Add(1)
				prompt := decode[struct {
					Messages []struct{ Content struct{ Text string } }
				}](t, q.Params).Messages[0].Content.Text
				return fmt.Sprintf(`{"role":"assistant","model":"m","content":{"type":"text","text":%s}}`, puppet.JSON(scriptedPick(t, prompt)))
			})
		}
		for answer, why := range map[string]string{
			`{"tool":"shop__payroll_order","arguments":{}}`: "not among the candidates", `{"tool":"shop__invented","arguments":{}}`: "not among the candidates",
			`{"tool":"omni_tool","arguments":{"request":"x"}}`: "not among the candidates", `{"tool":null}`: "not sure", `I would rather not.`: "cannot be read",
			`{"tool":"shop__get_order","arguments":{"number":`: "cannot be read", `{"tool":"shop__get_order","arguments":[7]}`: "arguments cannot be read",
			`{"tool":"shop__get_order","arguments":{"number":1,"number":2}}`: "cannot be read",
		} {
			r := ask(answer)
			contains(t, r.ok(), `"ran":false`, why, "Nothing was run")
			contains(t, fmt.Sprint(r.found()), "shop__get_order")
			lacks(t, r.Result, "payroll")
		}
		ask(`{"tool":"shop__get_order","arguments":{"number":"seven"}}`).toolError("do not fit its schema")
		ask(`{"tool":"shop__refund_order","arguments":{"say":"no"}}`).toolError("with these arguments")
		equal(t, "the confirmations so far", confirmations.Load(), 0)
		user = `{"action":"decline"}`
		ask(`{"tool":"shop__refund_order","arguments":{}}`).toolError("did not confirm")
		lacks(t, fmt.Sprint(server.Events()), "call ")

		user = accept
		r := ask("Sure:\n```json\n" + `{"tool":"shop__get_order","arguments":{"number":9007199254740993,"steps":2}}` + "\n```")
		contains(t, string(r.report().Params)+r.body, `"number":9007199254740993`, "chosen is shop__get_order")
		equal(t, "the steps", r.steps(), upTo(1, 2))
		equal(t, "the confirmations", confirmations.Load(), 1)

		picks.Store(0)
		equal(t, "the answers", len(ask(`{"tool":"shop__refund_order","arguments":`+string(puppet.JSON(oneQuestion))+`}`).report().Answers), 1)
		equal(t, "the picks and questions of one call", []int64{picks.Load(), confirmations.Load()}, []int64{1, 3})
		last, names := d.lastRecord("--name", "refund_order", "--method", "tools/call"), map[string]bool{}
		for _, r := range d.records() {
			if r.CallID == last.CallID {
				names[r.Method+" "+r.Name] = true
			}
		}
		equal(t, "the call's records", names, map[string]bool{
			"tools/call omni_tool": true, "sampling/createMessage omni_tool": true, "tools/call refund_order": true, "elicitation/create refund_order": true,
		})
		contains(t, last.Reason, "through omni_tool")
		secret := "ghp_" + strings.Repeat("a1", 18)
		ask("\n" + secret)
		lacks(t, d.mustRun("audit", "export"), secret)
	})
}

func TestOmniWithNoModelReturnsCandidates(t *testing.T) {
	t.Parallel()
	server, entry := remote(t, puppet.Options{RawTools: shopTools()})
	d := start(t, shopConfig, entry)
	for _, version := range generations {
		c := d.atProfile("one", version, "ada", "{}")
		r := c.call("omni_tool", `{"request":"look up order 7"}`)
		equal(t, "the best candidate", r.found()[0], "shop__get_order")
		contains(t, r.Result, "there is no model", `"required":["number"]`)
		c.call("omni_tool", `{"request":"x","tool":"shop__refund_order"}`).toolError("cannot ask for it")
		c.call("omni_tool", `{"request":"x","tool":"shop__payroll_order"}`).toolError("unknown tool")
		c.call("omni_tool", `{}`).toolError("request")
		c.call("omni_tool", `{"request":"x","arguments":{"number":7}}`).toolError("nothing has run")
	}
	d.atProfile("one", modern, "ada", "{}").call("omni_tool", `{"request":"x","tool":"shop__get_order","arguments":{"number":7}}`).report()
	equal(t, "the calls", count(server.Events(), "call "), 1)

	// A confirmation is for one user's one request.
	ada, bob := d.atProfile("one", modern, "ada", everyCapability), d.atProfile("one", modern, "bob", everyCapability)
	call := toolParams("omni_tool", `{"request":"x","tool":"shop__refund_order"}`)
	retry := ada.request("tools/call", call).interim().retry(always(accept))
	bob.request("tools/call", call+retry).fails(200, -32602, "requestState")
	ada.request("tools/call", strings.Replace(call, "refund", "cancel", 1)+retry).fails(200, -32602, "requestState")
	ada.request("tools/call", call+retry).report()
	ada.request("tools/call", call+retry).toolError("used already")
	equal(t, "the calls", count(server.Events(), "call "), 2)
}

func TestEmbeddingsAreBlendedInAndDoneWithout(t *testing.T) {
	t.Parallel()
	var broken atomic.Bool
	var longer atomic.Int64
	var texts output
	endpoint := serveHTTP(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if broken.Load() {
			http.Error(w, "bad key "+r.Header.Get("Authorization"), http.StatusUnauthorized)
			return
		}
		body := must(io.ReadAll(r.Body))
		if strings.Contains(string(body), "Cancels") {
			w.WriteHeader(http.StatusBadRequest)
			return
		}
		equal(t, "the request", r.URL.Path+" "+r.Header.Get("Authorization"), "/mcp/embeddings Bearer hunter2-embed")
		var data []string
		for i, text := range slices.Backward(decode[struct{ Input []string }](t, body).Input) {
			fmt.Fprintln(&texts, text)
			post := strings.Count(text, "parcel") + strings.Count(text, "Paket")
			data = append(data, fmt.Sprintf(`{"index":%d,"embedding":[%d,0.5,%d%s]}`, i, 3*post, 3*strings.Count(text, "payroll"), strings.Repeat(",0", int(longer.Load()))))
		}
		fmt.Fprintf(w, `{"data":[%s]}`, strings.Join(data, ","))
	}))
	server, entry := remote(t, puppet.Options{RawTools: shopTools()})
	d := start(t, shopConfig+"embeddings: {%s, model: m, apiKey: hunter2-embed, timeout: 30s}", entry, endpoint)
	c := d.atProfile("lean", modern, "ada", "{}")
	eventually(t, "a tool to be found by meaning", func() bool { return slices.Index(c.discover("Paket verschicken"), "shop__ship") == 0 })
	equal(t, "what words find best", c.discover("look up")[0], "shop__get_order")
	lacks(t, fmt.Sprint(c.discover("payroll")), "payroll")
	server.AddTool("translate", 1)
	eventually(t, "a new tool's vector", func() bool {
		return slices.Contains(c.discover("translate"), "shop__translate") && strings.Contains(texts.String(), "translate: ")
	})
	equal(t, "how often an old one was embedded", strings.Count(texts.String(), "Sends a parcel"), 1)

	equal(t, "a query and a tool that are refused", c.discover("Cancels"), []string{"shop__cancel_order"})
	longer.Store(1)
	eventually(t, "the tools to be embedded anew", func() bool { return slices.Index(c.discover("Paket"), "shop__ship") == 0 })

	broken.Store(true)
	equal(t, "what is found without it", c.discover("parcel"), []string{"shop__ship"})
	d.awaitOutput("searches go on without it")
	lacks(t, d.output.String(), "hunter2-embed")
}

func TestOfficialPeersUseASearchProfile(t *testing.T) {
	t.Parallel()
	d := start(t, "mcpServers: {everything: {command: %s}}\nprofiles: {lean: {servers: ['*'], expose: search}}", npmProgram(t, "mcp-server-everything"))
	d.awaitOutput(`ready","server":"everything`)
	for _, version := range generations {
		transport := &mcp.StreamableClientTransport{Endpoint: d.url + "/mcp/lean", HTTPClient: &http.Client{Transport: bearer(d.token("ada"))}}
		session := must(mcp.NewClient(&mcp.Implementation{Name: "go"}, nil).Connect(t.Context(), transport, &mcp.ClientSessionOptions{ProtocolVersion: version}))
		equal(t, "the tools", len(must(session.ListTools(t.Context(), nil)).Tools), 3)
		contains(t, callText(t, session, "discover_tools", `{"query":"the sum of two numbers","limit":1}`), "everything__get-sum")
		equal(t, "the sum", callText(t, session, "execute_tool", through("everything__get-sum", `{"a":2,"b":3}`)), "The sum of 2 and 3 is 5.")
		contains(t, callText(t, session, "execute_tool", through("everything__simulate-research-query", `{"topic":"tasks"}`)), "Research Report")
		equal(t, "the prompt's messages", len(must(session.GetPrompt(t.Context(), &mcp.GetPromptParams{Name: "tool-hints"})).Messages), 1)
		_ = session.Close()
	}
	contains(t, runProgram(t, npmProgram(t, "mcp-inspector"), "--cli", d.url+"/mcp/lean", "--transport", "http", "--header", "Authorization: Bearer "+d.token("ada"),
		"--method", "tools/call", "--tool-name", "discover_tools", "--tool-arg", "query=echo"), "everything__echo")
}

func TestOmniAsksTheUserAndThenTheApprover(t *testing.T) {
	each(t, generations, func(t *testing.T, version string) {
		d := start(t, `mcpServers: {shop: {%s}}
profiles: {one: {servers: [shop], expose: omni}}
roles: {user: {allow: [{servers: [shop], approval: approver}]}}`, upstream(t, "http "+modern, puppet.Options{}))
		c, answered := d.atProfile("one", version, "ada", everyCapability), make(chan *response)
		go func() { answered <- c.converse("omni_tool", `{"request":"x","tool":"shop__run"}`, always(accept)) }()
		var id string
		eventually(t, "an approval", func() bool {
			found := regexp.MustCompile(`"id":"(\w+)"`).FindStringSubmatch(d.admin(d.token("boss"), "GET /approvals", "").body)
			if found != nil {
				id = found[1]
			}
			return found != nil
		})
		equal(t, "the confirmations before it", d.outcomes("--method", "elicitation/create"), []string{"ok"})
		d.admin(d.token("boss"), "POST /approvals/"+id+"/approve", "{}")
		(<-answered).report()
		call := d.lastRecord("--name", "run", "--method", "tools/call").CallID
		equal(t, "whether a record of the call names the approver", slices.ContainsFunc(d.records(), func(r record) bool {
			return r.CallID == call && strings.Contains(r.Reason, id+", approved by boss")
		}), true)
	})
}
