package upstream

import (
	"cmp"
	"context"
	"maps"
	"strconv"
	"time"

	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

const (
	// maxTasks bounds the tasks of one link whose notifications are passed on.
	maxTasks = 1000
	// longestTask is how long a task keeps its link open, if its ttl does not say less.
	longestTask = 24 * time.Hour
)

// callTool calls a tool that may run as a task. A task goes to a client of the
// server's own generation that asks for one. For any other the gateway waits for it.
func (l *link) callTool(ctx context.Context, req *wire.Request, peer wire.Peer) (wire.Result, error) {
	// A client of the revision with tasks gets the server's refusal if it forgets to ask for one.
	if req.NeedsTask && req.Client.Version != wire.LegacyVersion {
		in, err := l.connectWithin(ctx)
		if err != nil {
			return wire.Result{}, err
		} else if !in.modern() {
			return l.runLegacyTask(ctx, req, peer)
		}
	}
	result, err := l.converse(ctx, req, peer)
	if errorCode(err) == wire.CodeMissingCapability && !req.Client.Modern() &&
		wire.Lookup(wire.AsError(err).Data, []string{"requiredCapabilities", "extensions", wire.TasksExtension}) != nil {
		req = withTasks(req)
		result, err = l.converse(ctx, req, peer)
	}
	switch {
	case err != nil || !result.IsTask():
		return result, err
	case req.Client.Modern() && req.TakesTasks():
		l.keepFor(result.Fields.Get("ttlMs"))
		return result, nil
	}
	return l.awaitModernTask(ctx, withTasks(req), result.Fields, peer)
}

func withTasks(req *wire.Request) *wire.Request {
	out := *req
	out.Client.Capabilities = req.Client.Capabilities.WithTasks()
	return &out
}

// about returns a request about a task that req started.
func about(req *wire.Request, method string, task wire.Object, more ...wire.Member) *wire.Request {
	out := *req
	out.Method, out.Meta, out.Mirrors = method, nil, nil
	out.Params = append(wire.Object{wire.Field("taskId", task.Get("taskId"))}, more...)
	return &out
}

// cancelTask stops a task that no one waits for any more.
func (l *link) cancelTask(req *wire.Request, task wire.Object, peer wire.Peer) {
	l.server.pool.spawn(func() {
		ctx, cancel := context.WithTimeout(l.ctx, courtesyTimeout)
		defer cancel()
		_, _, _ = l.sendOnce(ctx, about(req, wire.CancelTask, task), peer) // it may have ended already
	})
}

// https://modelcontextprotocol.io/specification/2025-11-25/basic/utilities/tasks
func (l *link) runLegacyTask(ctx context.Context, req *wire.Request, peer wire.Peer) (wire.Result, error) {
	start := *req
	start.Params = req.Params.With("task", wire.Object{wire.Field("ttl", wire.Int(2*l.server.config.Timeout.Milliseconds()))}.Value())
	result, err := l.converse(ctx, &start, peer)
	task := result.LegacyTask()
	if err != nil || task == nil {
		return result, err
	}
	if result, _, err = l.send(ctx, about(req, wire.TaskResult, task), peer); err != nil && !refused(err) {
		l.cancelTask(req, task, peer)
	}
	l.forgetTask(task.Text("taskId"))
	return result, err
}

// awaitModernTask polls a task to its end, and puts its questions to the client.
// https://modelcontextprotocol.io/extensions/tasks/overview
func (l *link) awaitModernTask(ctx context.Context, req *wire.Request, task wire.Object, peer wire.Peer) (_ wire.Result, err error) {
	ctx, cancel := l.server.withTimeout(ctx)
	defer cancel()
	asked := map[string]bool{}
	for polled := false; err == nil; polled = true {
		switch status := task.Text("status"); {
		case status == "completed" && polled:
			result, err := wire.ParseResult(task.Get("result"))
			if err != nil {
				return result, misbehaved(err, "completed a task with no result")
			}
			result.Fields = result.Fields.With("resultType", wire.Quote("complete")) // as it would have come directly
			return result, nil
		case status == "failed" && polled:
			return wire.Result{}, wire.ParseError(task.Get("error"))
		case status == "cancelled":
			return wire.Result{}, misbehaved(nil, "cancelled its task")
		case status == "input_required":
			err = l.answerTask(ctx, req, task, asked, peer)
		}
		const usual, shortest = time.Second, 20 * time.Millisecond
		if err == nil && (polled || task.Text("status") == "working") && !sleep(ctx, max(cmp.Or(milliseconds(task.Get("pollIntervalMs")), usual), shortest)) {
			err = context.Cause(ctx)
		}
		if err == nil {
			var result wire.Result
			if result, _, err = l.send(ctx, about(req, wire.GetTask, task), peer); err == nil {
				task = result.Fields.With("taskId", task.Get("taskId"))
			}
		}
	}
	l.cancelTask(req, task, peer)
	return wire.Result{}, err
}

// answerTask gets answers to those of a task's questions that were not asked before.
func (l *link) answerTask(ctx context.Context, req *wire.Request, task wire.Object, asked map[string]bool, peer wire.Peer) error {
	questions, err := l.questionsIn(task)
	if maps.DeleteFunc(questions, func(key string, _ wire.Question) bool { return asked[key] }); err != nil || len(questions) == 0 {
		return err
	}
	for key := range questions {
		asked[key] = true
	}
	answers, err := peer.Ask(ctx, questions)
	if err == nil {
		_, _, err = l.send(ctx, about(req, wire.UpdateTask, task, wire.Field("inputResponses", answers.Value())), peer)
	}
	return err
}

func milliseconds(v wire.Value) time.Duration {
	ms, _ := strconv.ParseFloat(string(v), 64)
	return time.Duration(min(max(ms, 0), float64(longestTask.Milliseconds()))) * time.Millisecond
}

// keepFor keeps the link from being closed as idle while the server keeps a task.
func (l *link) keepFor(ttl wire.Value) time.Time {
	until, p := time.Now().Add(cmp.Or(milliseconds(ttl), longestTask)), l.server.pool
	p.mu.Lock()
	defer p.mu.Unlock()
	if until.After(l.keptUntil) {
		l.keptUntil = until
	}
	return until
}

// adoptTask keeps the call that started a legacy task, so that what the server says
// of the task later reaches that call's client.
func (l *link) adoptTask(c *call, task wire.Object) {
	until := l.keepFor(task.Get("ttl"))
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.tasks == nil {
		l.tasks = map[string]*call{}
	}
	for id, other := range l.tasks {
		if len(l.tasks) >= maxTasks || time.Now().After(other.taskUntil) {
			delete(l.tasks, id)
		}
	}
	c.taskUntil, l.tasks[task.Text("taskId")] = until, c
}

func (l *link) forgetTask(id string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.tasks, id)
}

// callOfTask returns the call that waits for a legacy task's result, or else the one
// that started it, or nil.
func (l *link) callOfTask(id string) *call {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, c := range l.calls {
		if c.req != nil && c.req.Method == wire.TaskResult && c.req.Params.Text("taskId") == id {
			return c
		}
	}
	return l.tasks[id]
}

// progressOf returns the call, or the task's call, with this progress token.
func (l *link) progressOf(token wire.Value) *call {
	if c := l.callOf(token); c != nil {
		return c
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, c := range l.tasks {
		if string(c.message.ID) == string(token) {
			return c
		}
	}
	return nil
}
