package upstream

import (
	"cmp"
	"context"
	"maps"
	"strconv"
	"time"

	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

// callTool calls a tool that may run as a task. A task goes to a client of the
// server's own generation that asks for one. For any other the gateway waits for it.
func (l *link) callTool(ctx context.Context, req *wire.Request, peer wire.Peer) (wire.Result, error) {
	// A client of the revision with tasks gets the server's refusal if it forgets to ask for one that it could.
	if req.NeedsTask && (req.Client.Version != wire.LegacyVersion || req.Via != "") {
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
	out.Method, out.Meta, out.Mirrors, out.Hold = method, nil, nil, nil // the answers to many polls would add up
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
	return result, midway(err)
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
		if err == nil && (polled || task.Text("status") == "working") && !wire.Sleep(ctx, max(cmp.Or(milliseconds(task.Get("pollIntervalMs")), usual), shortest)) {
			err = context.Cause(ctx)
		}
		if err == nil {
			var result wire.Result
			if result, _, err = l.send(ctx, about(req, wire.GetTask, task), peer); err == nil {
				task = result.Fields.With("taskId", task.Get("taskId"))
			} else if asFault(err).what != "" {
				task, err = task.With("status", wire.Quote("working")), nil // the task may well outlast an outage
			}
		}
	}
	l.cancelTask(req, task, peer)
	return wire.Result{}, midway(err)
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
	return time.Duration(min(max(ms, 0), float64(wire.TaskLifetime.Milliseconds()))) * time.Millisecond
}

// getTask relays tasks/get. What the task asks and its client cannot answer is put to
// the gateway instead, which answers or refuses it.
func (l *link) getTask(ctx context.Context, req *wire.Request, peer wire.Peer) (wire.Result, error) {
	for asked := map[string]bool{}; ; {
		result, _, err := l.send(ctx, req, peer)
		if err != nil {
			return result, err
		}
		questions, err := l.questionsIn(result.Fields)
		if err != nil || req.Client.Capabilities.Check(questions) == nil {
			return result, err
		}
		own := maps.Clone(questions)
		maps.DeleteFunc(own, func(_ string, q wire.Question) bool { return !req.Client.Capabilities.CanAnswer(q) })
		for key := range own {
			asked[key] = true
		}
		before := len(asked)
		if err := l.answerTask(ctx, req, result.Fields, asked, peer); err != nil || len(asked) == before || len(asked) > maxRounds {
			result.Fields = result.Fields.With("inputRequests", own.Value()) // the server has not caught up yet
			return result, err
		}
	}
}
