package e2e

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/mcpgateway/mcp-gateway/internal/e2e/puppet"
)

const takesTasks = `{"elicitation":{},"extensions":{"io.modelcontextprotocol/tasks":{}}}`

type task struct{ TaskID, Status string }

func (k task) param() string { return fmt.Sprintf(`"taskId":%q`, k.TaskID) }

func (c *client) awaitStatus(k task, status string) (last *response) {
	c.t.Helper()
	eventually(c.t, "the task to be "+status, func() bool {
		last = c.request("tasks/get", k.param())
		return decode[task](c.t, last.ok()) == task{k.TaskID, status}
	})
	return last
}

func TestModernTasksAreRelayedToTheirOwner(t *testing.T) {
	each(t, []string{"stdio " + modern, "http " + modern}, func(t *testing.T, kind string) {
		d := start(t, "mcpServers: {a: {%s}}\nroles: {other: {allow: [{servers: [a], tools: [greet]}]}}", upstream(t, kind, puppet.Options{Tasks: true}))
		c := d.capable(modern, "u", takesTasks)
		k := decode[task](t, c.call("a__confirm_delete", "{}").ok())
		c.awaitStatus(k, "input_required")
		for _, method := range []string{"tasks/get", "tasks/update", "tasks/cancel"} {
			d.capable(modern, "v", takesTasks).request(method, k.param()).fails(http.StatusOK, -32602, "unknown task")
			c.as(d.token("u", "other")).request(method, k.param()).fails(http.StatusOK, -32602, "unknown task")
			c.request(method, task{TaskID: k.TaskID + "A"}.param()).fails(http.StatusOK, -32602, "unknown task")
			d.connect(modern, "u").request(method, k.param()).fails(http.StatusBadRequest, -32021)
		}
		d.connect(legacy, "u").request("tasks/get", k.param()).fails(http.StatusOK, -32602, "unknown task")

		s := c.begin(http.MethodPost, c.message("", "subscriptions/listen", fmt.Sprintf(`"notifications":{"taskIds":[%q,"made-up"]}`, k.TaskID)))
		contains(t, s.expect("notifications/subscriptions/acknowledged").Params, fmt.Sprintf(`"taskIds":[%q]`, k.TaskID))
		c.request("tasks/update", k.param()+`,"inputResponses":{"first":`+accept+`}`).ok()
		contains(t, s.expect("notifications/tasks").Params, k.param(), `"completed"`, `"a+memo:report"`)
		contains(t, c.awaitStatus(k, "completed").ok(), `"uri":"a+memo:report"`)

		last := d.lastRecord("--method", "tasks/get")
		equal(t, "the record", []string{last.CallID, last.Name}, []string{d.lastRecord("--method", "tools/call").ID, "confirm_delete"})
	})
}

func TestALegacyClientGetsTheResultOfAModernTask(t *testing.T) {
	t.Parallel()
	server, entry := remote(t, puppet.Options{Era: modern, Tasks: true})
	c := start(t, "mcpServers: {a: {%s}}", entry).capable(legacy, "u", everyCapability)
	asked := 0
	result := c.converse("a__multi_input", "{}", func(puppet.Question) string {
		asked++
		return `{"action":"accept","content":{"name":"given"}}`
	}).ok()
	equal(t, "the questions", asked, 2)
	contains(t, result, "given", `"uri":"a+memo:report"`)
	lacks(t, result, "taskId", "resultType")
	contains(t, c.converse("a__test_tool_with_task", "{}", always(accept)).ok(), "user_name")
	c.call("a__failing_job", "{}").toolError("it failed")
	c.call("a__protocol_error_job", "{}").fails(http.StatusOK, -32603, "it broke")

	s := c.startCall("7", "a__failing_job", `{"seconds":600}`)
	c.post(`{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":7}}`)
	s.rest().fails(http.StatusOK, -31499)
	eventually(t, "the task to be cancelled", func() bool { return slices.Contains(server.Events(), "tasks/cancel") })
}

func TestLegacyTasksOfTheReferenceServer(t *testing.T) {
	t.Parallel()
	d := start(t, "mcpServers: {e: {command: %s}}", npmProgram(t, "mcp-server-everything"))
	const tool, topic = "e__simulate-research-query", `{"topic":"python","ambiguous":true}`
	choice := always(`{"action":"accept","content":{"interpretation":"snake"}}`)
	t.Run("relayed", func(t *testing.T) {
		t.Parallel()
		c := d.capable(legacy, "u", everyCapability)
		statuses := c.listen()
		create := func() task {
			return decode[struct{ Task task }](t, c.request("tools/call", toolParams(tool, topic)+`,"task":{"ttl":60000}`).ok()).Task
		}
		k, doomed := create(), create()
		equal(t, "the cancelled task", decode[task](t, c.request("tasks/cancel", doomed.param()).ok()), task{doomed.TaskID, "cancelled"})
		for e, _ := statuses.next(); e.Method != "notifications/tasks/status" || decode[task](t, e.Params).TaskID != k.TaskID; {
			e, _ = statuses.next()
		}
		c.awaitStatus(k, "input_required")
		contains(t, c.request("tasks/list", "").ok(), k.param(), doomed.param())
		stranger := d.capable(legacy, "v", everyCapability)
		equal(t, "another user's tasks", string(stranger.request("tasks/list", "").ok()), `{"tasks":[]}`)
		stranger.request("tasks/result", k.param()).fails(http.StatusOK, -32602, "unknown task")

		s := c.begin(http.MethodPost, c.message("", "tasks/result", k.param()))
		asked, _ := s.next()
		for asked.Method != "elicitation/create" {
			asked, _ = s.next()
		}
		contains(t, asked.Params, k.param())
		c.answer(asked.ID, choice(puppet.Question{}))
		contains(t, s.rest().ok(), "Research Report", "snake", k.param())
	})
	for _, version := range []string{modern, "2025-06-18"} {
		t.Run("awaited for "+version, func(t *testing.T) {
			t.Parallel()
			r := d.capable(version, version, everyCapability).converse(tool, topic, choice)
			contains(t, r.ok(), "Research Report", "snake")
			lacks(t, r.body, "taskId")
		})
	}
}

// numbering is a legacy server whose first task is always "1". On tasks/result it first
// asks about a task that the gateway never heard of.
func numbering(t *testing.T) (*puppet.Server, string) {
	return remote(t, puppet.Options{}, func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		respond := func(m puppet.Message, result string) {
			fmt.Fprintf(w, `{"jsonrpc":"2.0","id":%s,"result":%s}`, m.ID, result)
		}
		switch m := peek(t, r); {
		case m.Method == "initialize":
			recorded := httptest.NewRecorder()
			next.ServeHTTP(recorded, r)
			w.Header().Set("Mcp-Session-Id", recorded.Header().Get("Mcp-Session-Id"))
			fmt.Fprint(w, strings.Replace(recorded.Body.String(), `"capabilities":{`, `"capabilities":{"tasks":{},`, 1))
		case m.Method == "tools/call" && strings.Contains(string(m.Params), `"task"`):
			respond(m, `{"task":{"taskId":"1","status":"working"}}`)
		case m.Method == "tasks/get":
			respond(m, `{"taskId":"1","status":"working"}`)
		case m.Method == "tasks/result":
			w.Header().Set("Content-Type", "text/event-stream")
			fmt.Fprint(w, `data: {"jsonrpc":"2.0","id":0,"method":"elicitation/create","params":{"_meta":{"io.modelcontextprotocol/related-task":{"taskId":"2"}}}}`+"\n\ndata: ")
			respond(m, `{"content":[]}`)
			fmt.Fprint(w, "\n\n")
		default:
			next.ServeHTTP(w, r)
		}
	})
}

func TestASharedServersTasksStayWithTheirOwners(t *testing.T) {
	t.Parallel()
	server, entry := numbering(t)
	d := start(t, "mcpServers: {a: {isolation: shared, %s}, plain: {%s}}", entry, child(puppet.Options{}))
	u, v := d.capable(legacy, "u", everyCapability), d.capable(legacy, "v", everyCapability)
	create := func(c *client) task {
		return decode[struct{ Task task }](t, c.request("tools/call", `"name":"a__run","task":{}`).ok()).Task
	}
	old := create(u)
	u.awaitStatus(old, "working")
	server.ForgetSessions()
	v.call("a__run", "{}").ok()
	reused := create(v)
	u.request("tasks/get", old.param()).fails(http.StatusOK, -32602, "unknown task")
	equal(t, "the questions about another task", len(v.request("tasks/result", reused.param()).before), 0)
	eventually(t, "that question to be refused", func() bool { return strings.Contains(strings.Join(server.Events(), ""), "cannot tell which user") })

	lacks(t, u.call("a__run", "{}", `"io.modelcontextprotocol/related-task":{"taskId":"1"}`).report().Params, "related-task")
	u.request("tools/call", `"name":"plain__run","task":{}`).fails(http.StatusOK, -32601, "cannot run as a task")
}

func TestATaskAsksOnlyWhatItsClientDeclared(t *testing.T) {
	t.Parallel()
	c := start(t, "mcpServers: {a: {%s}}", child(puppet.Options{Era: modern, Tasks: true})).capable(modern, "u", `{"extensions":{"io.modelcontextprotocol/tasks":{}}}`)
	k := decode[task](t, c.call("a__confirm_delete", "{}").ok())
	eventually(t, "the refusal", func() bool {
		r := c.request("tasks/get", k.param())
		lacks(t, r.body, "Your name?")
		return strings.Contains(r.body, "-32021")
	})
}
