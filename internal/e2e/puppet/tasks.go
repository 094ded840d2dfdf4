package puppet

import (
	"crypto/rand"
	"encoding/json"
	"maps"
	"time"
)

const tasksExtension = "io.modelcontextprotocol/tasks"

// taskTools are those that the conformance suite's scenarios for modern tasks call.
var taskTools = []string{"greet", "slow_compute", "failing_job", "protocol_error_job", "confirm_delete", "multi_input", "test_tool_with_task"}

// task is guarded by the server's lock.
type task struct {
	fields  object
	pending map[string]Question
	text    string
}

func textResult(text string) object {
	return object{"content": []object{{"type": "text", "text": text}, {"type": "resource_link", "name": "report", "uri": "memo:report"}}}
}

func nameQuestion() Question {
	schema := object{"type": "object", "properties": object{"name": object{"type": "string"}}}
	return Question{"elicitation/create", JSON(object{"mode": "form", "message": "Your name?", "requestedSchema": schema})}
}

func (r *request) needsTasks() []byte {
	return r.fail(-32021, "Missing required client capability", object{"requiredCapabilities": object{"extensions": object{tasksExtension: object{}}}})
}

func (s *Server) callTaskTool(r *request) []byte {
	var arguments struct {
		Name    string
		Seconds float64
	}
	_ = json.Unmarshal(r.params.Arguments, &arguments)
	name, declared := r.params.Name, containsText(r.params.Meta.Capabilities, tasksExtension)
	switch {
	case name == "greet":
		return r.result(object{"content": []object{{"type": "text", "text": "Hello, " + arguments.Name + "!"}}})
	case name == "slow_compute" && !declared:
		return r.result(textResult("computed"))
	case !declared:
		return r.needsTasks()
	case name == "test_tool_with_task" && len(r.params.InputResponses) == 0:
		return r.result(object{"resultType": "input_required", "inputRequests": object{"user_name": nameQuestion()}})
	}
	id, now := rand.Text(), time.Now().UTC().Format(time.RFC3339)
	t := &task{text: name + " " + string(JSON(r.params.InputResponses)), fields: object{
		"taskId": id, "status": "working", "createdAt": now, "lastUpdatedAt": now, "ttlMs": 600_000, "pollIntervalMs": 50,
	}}
	created := maps.Clone(t.fields)
	created["resultType"] = "task"
	s.locked(func() { s.tasks[id] = t })
	time.AfterFunc(time.Duration(arguments.Seconds*float64(time.Second)), func() {
		s.updateTask(t, func() {
			switch name {
			case "failing_job":
				t.fields["status"], t.fields["result"] = "completed", object{"isError": true, "content": textResult("it failed")["content"]}
			case "protocol_error_job":
				t.fields["status"], t.fields["error"] = "failed", object{"code": -32603, "message": "it broke"}
			case "confirm_delete":
				t.pending = map[string]Question{"first": nameQuestion()}
			case "multi_input":
				t.pending = map[string]Question{"first": nameQuestion(), "second": nameQuestion()}
			}
			t.advance()
		})
	})
	return r.result(created)
}

func (t *task) ended() bool {
	return t.fields["status"] != "working" && t.fields["status"] != "input_required"
}

func (t *task) advance() {
	switch delete(t.fields, "inputRequests"); {
	case t.ended():
	case len(t.pending) > 0:
		t.fields["status"], t.fields["inputRequests"] = "input_required", maps.Clone(t.pending)
	default:
		t.fields["status"], t.fields["result"] = "completed", textResult(t.text)
	}
}

// updateTask changes a task that has not ended, and announces it.
func (s *Server) updateTask(t *task, change func()) {
	var fields object
	s.locked(func() {
		if !t.ended() {
			change()
		}
		fields = maps.Clone(t.fields)
	})
	s.announce(s.stateless, "notifications/tasks", fields, string(JSON(fields["taskId"])), false)
}

func (s *Server) serveTask(r *request) []byte {
	var t *task
	var fields object
	s.locked(func() {
		if t = s.tasks[r.params.TaskID]; t != nil {
			fields = maps.Clone(t.fields)
		}
	})
	switch {
	case !containsText(r.params.Meta.Capabilities, tasksExtension):
		return r.needsTasks()
	case t == nil:
		return r.fail(-32602, "Task not found", nil)
	case r.Method == "tasks/get":
		return r.result(fields)
	case r.Method == "tasks/cancel":
		s.note("tasks/cancel")
		s.updateTask(t, func() {
			t.fields["status"] = "cancelled"
			t.advance()
		})
	case fields["status"] == "input_required":
		s.updateTask(t, func() {
			for key, answer := range r.params.InputResponses {
				delete(t.pending, key)
				t.text += " " + string(answer)
			}
			t.advance()
		})
	}
	return r.result(object{})
}
