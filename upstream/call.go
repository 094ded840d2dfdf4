package upstream

import (
	"context"
	"errors"
	"io"
	"sync/atomic"
	"time"

	"github.com/mcpgateway/mcp-gateway/config"
	"github.com/mcpgateway/mcp-gateway/internal/telemetry"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

// call is one request on a link. Its id is also its progress token, so neither can
// collide with those of other clients.
type call struct {
	id      int64
	message wire.Message
	ctx     context.Context
	req     *wire.Request // nil for a request of the gateway's own
	peer    wire.Peer
	span    telemetry.Span
	// stream, if set, takes the notifications of a subscriptions/listen request.
	stream func(wire.Notification)

	questions atomic.Int32 // how many are waiting for this call's client
	answered  atomic.Bool  // a bound instance has responded, though its caller may not have woken yet
	written   atomic.Bool  // a bound instance may have read it
	reply     chan reply   // from a bound instance
}

// meter has a large response wait for room, for as long as a client that does not read can hold that.
func (c *call) meter(body io.Reader) *wire.Metered {
	const patience = time.Minute
	if c == nil || c.req == nil {
		return (*wire.Hold)(nil).Meter(context.Background(), body, 0)
	}
	return c.req.Hold.Meter(c.ctx, body, patience)
}

type reply struct {
	message *wire.Message
	err     error
}

func (l *link) register(c *call) {
	c.reply = make(chan reply, 1)
	l.mu.Lock()
	defer l.mu.Unlock()
	l.lastID++
	c.id = l.lastID
	l.calls[c.id] = c
	l.audience.note(c)
}

func (l *link) unregister(c *call) {
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.calls, c.id)
	l.audience.note(c)
}

// send makes one round trip for a client's request.
func (l *link) send(ctx context.Context, req *wire.Request, peer wire.Peer) (wire.Result, *instance, error) {
	ctx, cancel := l.server.withTimeout(ctx)
	defer cancel()
	// What only waits for a task, or asks about one, must not keep it from being cancelled.
	if l.slots != nil && !req.AboutTask() && req.Method != wire.Subscribe {
		select {
		case l.slots <- struct{}{}:
			defer l.freeSlot(ctx)
		case <-ctx.Done():
			return wire.Result{}, nil, context.Cause(ctx)
		}
	}
	result, in, err := l.sendOnce(ctx, req, peer)
	// A tool may change things, so it is called again only if it certainly did not run.
	if f := asFault(err); f.transient && (f.unsent || req.Method != wire.CallTool) {
		return l.sendOnce(ctx, req, peer)
	}
	return result, in, err
}

// cancelGrace is how long a call that was given up keeps its place under a concurrency
// limit. A server does not say when it has stopped.
const cancelGrace = time.Second

func (l *link) freeSlot(ctx context.Context) {
	if ctx.Err() != nil {
		time.AfterFunc(cancelGrace, func() { <-l.slots })
	} else {
		<-l.slots
	}
}

func (l *link) sendOnce(ctx context.Context, req *wire.Request, peer wire.Peer) (wire.Result, *instance, error) {
	// It is registered first, since a server may ask for roots as soon as it has started.
	c := &call{ctx: ctx, req: req, peer: peer}
	l.register(c)
	defer l.unregister(c)
	var connecting telemetry.Span
	if req.Trace.Sampled() && l.current() == nil {
		connecting = telemetry.Start(req.Trace, telemetry.Internal, "connect "+l.server.config.Key, time.Time{})
	}
	in, err := l.connect(ctx)
	if connecting.End(err != nil); err == nil {
		err = in.mayUse(req)
	}
	if err != nil {
		return wire.Result{}, nil, err
	}
	if req.LogLevel != 0 && !in.modern() {
		in.wantLogs(ctx, req.LogLevel)
	}
	params := req.Params
	if params.Has("task") && (in.modern() || in.offers("tasks") == nil || req.Client.Modern() && !req.NeedsTask) {
		if req.Method == wire.CallTool && req.Client.Version == wire.LegacyVersion {
			return wire.Result{}, in, wire.ErrNoTask
		}
		params = params.Without("task")
	}
	c.span = telemetry.Start(req.Trace, telemetry.Client, req.Method, time.Time{})
	result, err := in.exchange(c, req.Method, params)
	if c.span.Recording() {
		in.finishSpan(c, result, err)
	}
	return result, in, err
}

// mayUse keeps users apart on an instance of the common link.
func (in *instance) mayUse(req *wire.Request) error {
	switch c := in.link.server.config; {
	case in.link.private(), in.stateless():
	case c.Isolation != config.Shared: // the link was chosen for a modern server
		return unavailable(errors.New("it has just changed to the legacy generation"))
	case req.AboutTask() && in.tasks.get(req.Params.Text("taskId")).user != req.Caller.User():
		return wire.Errorf(wire.CodeInvalidParams, "unknown task")
	}
	return nil
}

// request makes a request of the gateway's own.
func (in *instance) request(ctx context.Context, method string, params wire.Object) (wire.Result, error) {
	c := &call{ctx: ctx}
	in.link.register(c)
	defer in.link.unregister(c)
	return in.exchange(c, method, params)
}

func (in *instance) exchange(c *call, method string, params wire.Object) (wire.Result, error) {
	id := wire.Int(c.id)
	if meta := in.meta(c, id); len(meta) > 0 {
		params = params.With("_meta", meta.Value())
	}
	c.message = wire.Message{ID: id, Method: method, Params: params}
	response, err := in.conn.roundTrip(c.ctx, c)
	if err == nil && !in.bound { // or else it was observed before its next message is read
		in.observe(c, response)
	}
	switch {
	case err == nil && response.Error != nil:
		return wire.Result{}, in.hideIn(response.Error)
	case err == nil:
		return response.Result, nil
	case c.ctx.Err() != nil:
		in.cancel(c)
		if errors.Is(c.ctx.Err(), context.DeadlineExceeded) {
			in.conn.timedOut()
		}
		return wire.Result{}, context.Cause(c.ctx)
	}
	return wire.Result{}, err
}

var modernVersion = wire.Quote(wire.ModernVersion)

// meta returns the _meta of a call as this hop needs it.
func (in *instance) meta(c *call, id wire.Value) wire.Object {
	var meta wire.Object
	if c.req != nil {
		if meta = c.span.Trace.Into(c.req.Meta); meta.Has(wire.MetaProgressToken) {
			meta = meta.With(wire.MetaProgressToken, id)
		}
	}
	if !in.modern() {
		return meta
	}
	meta = append(make(wire.Object, 0, len(meta)+4), meta...)
	meta = append(meta, wire.Field(wire.MetaVersion, modernVersion), wire.Field(wire.MetaClientInfo, wire.Identity()))
	if c.req == nil {
		return append(meta, wire.Field(wire.MetaCapabilities, in.link.capabilities()))
	}
	if c.req.LogLevel != 0 {
		meta = append(meta, wire.Text(wire.MetaLogLevel, c.req.LogLevel.String()))
	}
	return append(meta, wire.Field(wire.MetaCapabilities, in.link.server.declare(c.req.Client.Capabilities)))
}

// cancel tells the server that a call was given up, where closing its stream has not.
func (in *instance) cancel(c *call) {
	if method := c.message.Method; in.stateless() || method == wire.Initialize || method == wire.Discover || in.bound && !c.written.Load() {
		return
	}
	reason := "the client cancelled the request"
	if errors.Is(context.Cause(c.ctx), errTimeout) {
		reason = "the request timed out"
	}
	in.tell(&wire.Message{Method: wire.Cancelled, Params: wire.Object{wire.Field("requestId", c.message.ID), wire.Text("reason", reason)}})
}

// tell sends a message in the background. Nothing depends on whether it arrives.
func (in *instance) tell(m *wire.Message) {
	in.link.server.pool.spawn(func() {
		// It should go out even though the link is being closed behind it.
		ctx, cancel := context.WithTimeout(context.WithoutCancel(in.ctx), courtesyTimeout)
		defer cancel()
		_ = in.conn.send(ctx, m)
	})
}
