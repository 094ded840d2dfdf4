package upstream

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"strconv"

	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

// maxQuestions bounds the requests of one instance that wait for an answer.
const maxQuestions = 1000

// receive takes a message from the server, and never waits for a client. on is the
// call whose stream carried it, or nil if the transport cannot tell.
func (in *instance) receive(m *wire.Message, on *call) {
	l := in.link
	n := wire.Notification{Method: m.Method, Params: m.Params}
	if on == nil && in.modern() {
		on = l.callOf(m.Params.Child("_meta").Get(wire.MetaSubscriptionID))
	}
	task := wire.TaskOf(m.Params)
	if m.Method == wire.TaskStatus {
		task = m.Params.Text("taskId")
		defer in.tasks.update(task, m.Params.Text("status"))
	}
	if task != "" {
		// It goes to the task's owner, whichever stream it came on. A task that is not
		// known may be the one that this stream's call is starting.
		if c := in.callOfTask(task); c != nil {
			on = c
		} else if starting := on != nil && on.req != nil && on.req.Params.Has("task"); !starting && (!l.private() || m.ID == nil) {
			on = nobody
		}
	}
	switch {
	case m.IsResponse():
		if c := l.callOf(m.ID); c != nil && in.bound {
			in.observe(c, m)
			c.answer(reply{message: m})
		}
	case m.ID != nil:
		in.question(m, on)
	case m.Method == wire.Progress, m.Method == wire.Cancelled:
		if !in.take(n) && on == nil && l.hasGuests() {
			l.server.pool.guests.stray.Publish(onLink[wire.Notification]{Link: l.id(), Body: n})
		}
	case slices.ContainsFunc(wire.Kinds[:], func(k wire.KindInfo) bool { return k.Changed == m.Method }):
		in.noticeChange()
	case on != nil && on.stream != nil:
		n.Params = n.Params.Edit("_meta", func(meta wire.Object) wire.Object { return meta.Without(wire.MetaSubscriptionID) })
		on.stream(n)
	case m.Method == wire.Updated:
		l.updated(n)
	case m.Method != wire.Acknowledged && m.Method != wire.TaskChanged:
		if peer := l.listenerFor(n, on); peer != nil {
			peer.Notify(n)
		}
	}
}

// take deals with progress or a cancellation, and reports whether that is about anything on this replica.
func (in *instance) take(n wire.Notification) bool {
	if n.Method == wire.Cancelled {
		return in.withdraw(n.Params.Get("requestId"))
	}
	c := in.progressOf(n.Params.Get(wire.MetaProgressToken))
	if c != nil && c.wantsProgress() {
		n.Params = n.Params.With(wire.MetaProgressToken, c.req.Meta.Get(wire.MetaProgressToken))
		c.peer.Notify(n)
	}
	return c != nil
}

// callOf returns the running call with this id or progress token, or nil.
func (l *link) callOf(id wire.Value) *call {
	// Some servers hand a number back as a string.
	n, err := strconv.ParseInt(string(bytes.Trim(id, `"`)), 10, 64)
	if err != nil {
		return nil
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.calls[n]
}

// wantsProgress reports whether the client asked for it. Only a task's follows the response.
func (c *call) wantsProgress() bool {
	return c.req != nil && c.req.Meta.Has(wire.MetaProgressToken) && (!c.answered.Load() || c.req.Params.Has("task"))
}

func (c *call) answer(r reply) {
	select {
	case c.reply <- r:
		c.answered.Store(true)
	default: // a second answer
	}
}

var errWithdrawn = wire.Cancellation("the server withdrew its question")

// withdraw takes a server's cancellation of its question, or of a listen stream.
func (in *instance) withdraw(id wire.Value) bool {
	in.mu.Lock()
	cancel := in.questions[string(id)]
	in.mu.Unlock()
	if cancel != nil {
		cancel(errWithdrawn)
	} else if c := in.link.callOf(id); c != nil && c.stream != nil && in.bound {
		c.answer(reply{message: &wire.Message{}})
	}
	return cancel != nil
}

// question answers a legacy server's request in the background.
func (in *instance) question(m *wire.Message, on *call) {
	l, id := in.link, string(m.ID)
	// Whose it is must be settled now, while the call that caused it still runs.
	calls, peer := in.askersFor(on)
	ctx, cancel := context.WithCancelCause(in.ctx)
	in.mu.Lock()
	admitted := in.answering.Load() < maxQuestions && in.questions[id] == nil
	if admitted {
		in.questions[id] = cancel
		in.answering.Add(1)
	}
	in.mu.Unlock()
	if !admitted {
		cancel(nil)
		in.skip(m.Bytes())
		return
	}
	l.server.pool.spawn(func() {
		defer in.answering.Add(-1)
		defer cancel(nil)
		result, err := in.ask(ctx, wire.Question{Method: m.Method, Params: m.Params}, calls, on != nil, peer)
		in.mu.Lock()
		delete(in.questions, id)
		in.mu.Unlock()
		if ctx.Err() == nil {
			ctx, cancel := l.server.withTimeout(ctx)
			defer cancel()
			_ = in.conn.send(ctx, wire.Response(m.ID, result, err)) // the server's call fails if this does
		}
	})
}

// ask puts a question to the client of the first of calls that can take it, or else to owner.
func (in *instance) ask(ctx context.Context, q wire.Question, calls []*call, tied bool, owner wire.Peer) (wire.Result, error) {
	q.Guessed = len(calls) > 1
	questions := wire.Questions{"question": q}
	switch {
	case q.Method == wire.Ping:
		return wire.Result{}, nil
	case q.Method != wire.Elicit && q.Method != wire.Sample && (q.Method != wire.ListRoots || !in.link.server.config.Roots):
		return wire.Result{}, wire.UnknownMethod(q.Method)
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	// What is asked for roots or for a task is still wanted when the call has ended. So may
	// be what came on no call's stream, if other replicas have calls too.
	if len(calls) == 1 && (tied || !in.link.hasGuests()) && q.Method != wire.ListRoots && wire.TaskOf(q.Params) == "" {
		defer context.AfterFunc(calls[0].ctx, func() { cancel(wire.Cancellation("the call that it belongs to has ended")) })()
	}
	var answers wire.Answers
	var err error = wire.Errorf(wire.CodeInternal, "the gateway cannot tell which user this question is for")
	for _, c := range calls {
		c.questions.Add(1)
		answers, err = c.peer.Ask(ctx, questions)
		c.questions.Add(-1)
		if !unasked(err) {
			owner = nil
			break
		}
	}
	if owner != nil && (len(calls) == 0 || errors.Is(err, wire.ErrNoClient)) {
		answers, err = owner.Ask(ctx, questions)
	}
	if errorCode(err) == wire.CodeMissingCapability {
		err = wire.Errorf(wire.CodeMethodNotFound, "%v", err) // as a legacy client would say it
	}
	if err != nil {
		return wire.Result{}, err
	}
	fields, err := wire.ParseObject(answers["question"])
	return wire.NewResult(fields...), err
}

// unasked reports whether a question failed without reaching a client.
func unasked(err error) bool {
	return errors.Is(err, wire.ErrNoClient) || errorCode(err) == wire.CodeMissingCapability
}
