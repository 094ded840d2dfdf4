package gateway

import (
	"context"
	"time"

	"github.com/mcpgateway/mcp-gateway/cluster"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

// taskState is what the task id that a client sees holds. It is a stored format.
type taskState struct {
	ID      string          `json:"id"` // the server's own
	Server  string          `json:"server"`
	Tool    string          `json:"tool"`
	Call    string          `json:"call"`
	Session string          `json:"session,omitzero"` // whose link it runs on
	Replica cluster.Replica `json:"replica,omitzero"` // or, on a shared link, whose
	Modern  bool            `json:"modern,omitzero"`
	Expires int64           `json:"expires"` // in Unix seconds
}

func (x *exchange) taskBinding() []byte {
	return wire.Strings([]string{x.call.Issuer, x.call.Subject, x.call.Profile})
}

// openTask finds the task that the request names. It is decided as a call of its
// tool would be now. It returns the request for the server.
func (x *exchange) openTask() (*wire.Request, error) {
	if x.req.Client.Modern() && !x.req.TakesTasks() {
		return nil, errNoTasksExtension
	}
	shown := x.req.Params.Text("taskId")
	unknown := wire.Errorf(wire.CodeInvalidParams, "unknown task")
	state, err := x.g.tasks.Open(shown, x.taskBinding())
	if err != nil {
		return nil, unknown.Because(wire.OutcomeDenied, "the task id was changed, or is another user's")
	}
	x.call.CallID, x.call.Server, x.call.Name = state.Call, state.Server, state.Tool
	if x.g.now().Servers[state.Server] == nil || state.Modern != x.req.Client.Modern() || time.Now().Unix() > state.Expires {
		return nil, unknown.Because(wire.OutcomeError, "the task has expired, is of the other generation, or its server is gone")
	}
	if x.route = x.view().Direct(state.Server, wire.Tool, state.Tool); !x.route.Allowed {
		return nil, unknown.Because(wire.OutcomeDenied, x.route.Reason)
	}
	x.call.Rule, x.taskIDs = x.route.Reason, map[string]string{state.ID: shown}
	out := *x.req
	out.Session, out.Replica, out.Params = state.Session, string(state.Replica), out.Params.With("taskId", wire.Quote(state.ID))
	return &out, nil
}

var errNoTasksExtension = wire.Errorf(wire.CodeMissingCapability, "the client has not declared the extension %s", wire.TasksExtension).
	WithData(wire.Object{wire.Field("requiredCapabilities", wire.Capabilities{}.WithTasks().Value())})

// task relays a request about a task, or a subscription to one.
func (x *exchange) task(ctx context.Context) (wire.Result, error) {
	out, err := x.openTask()
	if err == nil {
		err = x.begin()
	}
	if err != nil {
		return wire.Result{}, err
	}
	return x.forward(ctx, out, x.peer)
}

// relaysTasks reports whether the client is to hear of tasks. If not, the gateway waits for them.
func (x *exchange) relaysTasks() bool {
	if x.req.Method == wire.CallTool {
		// A modern client hears of a task only in the result, and never of a legacy one.
		return x.req.TakesTasks() && !x.req.Client.Modern()
	}
	return x.req.AboutTask()
}

// shownTask returns the id that the client knows a server's task by. It is the same
// each time, since clients compare them.
func (x *exchange) shownTask(id string) wire.Value {
	x.taskMu.Lock()
	defer x.taskMu.Unlock()
	if x.taskIDs[id] == "" {
		// Sealing fails only for text that is not Unicode, which Text does not return.
		shown, _ := x.g.tasks.Seal(taskState{
			ID: id, Server: x.route.Server.Key, Tool: x.route.Name, Call: x.callID(), Session: x.req.Session, Replica: x.replica,
			Modern: x.req.Client.Modern(), Expires: time.Now().Add(wire.TaskLifetime).Unix(),
		}, x.taskBinding())
		if x.taskIDs == nil {
			x.taskIDs = map[string]string{}
		}
		x.taskIDs[id] = shown
	}
	return wire.Quote(x.taskIDs[id])
}

// mapTask returns a task, and the result that it may hold, in the client's names.
func (x *exchange) mapTask(task wire.Object) wire.Object {
	if result, err := wire.ParseResult(task.Get("result")); err == nil {
		task = task.With("result", x.g.catalog.Names().MapResult(x.route.Server, result).Fields.Value())
	}
	if id := task.Text("taskId"); id != "" {
		task = task.With("taskId", x.shownTask(id))
	}
	return task
}

// mapRelatedTask does so for the task that a legacy message's params or result name in _meta.
func (x *exchange) mapRelatedTask(fields wire.Object) wire.Object {
	id := wire.TaskOf(fields)
	if id == "" {
		return fields
	}
	return fields.Edit("_meta", func(meta wire.Object) wire.Object {
		if !x.relaysTasks() {
			return meta.Without(wire.MetaRelatedTask)
		}
		return meta.With(wire.MetaRelatedTask, meta.Child(wire.MetaRelatedTask).With("taskId", x.shownTask(id)).Value())
	})
}

// mapTasks returns a server's result with its task ids as the client knows them.
func (x *exchange) mapTasks(result wire.Result) wire.Result {
	switch method := x.req.Method; {
	case method == wire.GetTask, method == wire.CancelTask, result.IsTask():
		result.Fields = x.mapTask(result.Fields)
	case method == wire.CallTool && x.relaysTasks() && result.LegacyTask() != nil:
		result.Fields = result.Fields.With("task", x.mapTask(result.LegacyTask()).Value())
	}
	result.Fields = x.mapRelatedTask(result.Fields)
	return result
}

// restoreRelatedTask returns an answer that names its question's task as the server does, and no other.
func restoreRelatedTask(answer wire.Value, q wire.Question) wire.Value {
	fields, _ := wire.ParseObject(answer)
	if wire.TaskOf(q.Params) == "" && !fields.Child("_meta").Has(wire.MetaRelatedTask) {
		return answer
	}
	return fields.Edit("_meta", func(meta wire.Object) wire.Object {
		if wire.TaskOf(q.Params) == "" {
			return meta.Without(wire.MetaRelatedTask)
		}
		return meta.With(wire.MetaRelatedTask, q.Params.Child("_meta").Get(wire.MetaRelatedTask))
	}).Value()
}
