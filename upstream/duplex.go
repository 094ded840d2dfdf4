package upstream

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/mcpgateway/mcp-gateway/internal/frame"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

// duplex is a part of each conn on which all that a server says comes one way: a child's
// stdout, a WebSocket, or the event stream of HTTP+SSE. The instance ends with that.
type duplex struct {
	in      *instance
	server  *Server
	heard   atomic.Int64 // how many messages it has sent, noise included
	suspect atomic.Bool  // it is being checked for signs of life
}

func (d *duplex) attach(in *instance, c conn) {
	d.in, d.server, in.conn, in.bound = in, in.link.server, c, true
}

func (d *duplex) limit() int { return int(d.server.pool.limits.Load().MessageSize) }

// take deals with what was read, and returns the error unless there can be more.
func (d *duplex) take(text []byte, err error) error {
	d.heard.Add(1)
	switch text = bytes.TrimSpace(text); {
	case errors.Is(err, frame.ErrOverlong):
		d.reject(text, d.server.pool.tooLarge())
		return nil
	case len(text) > 0:
		if m, bad := wire.ParseServer(text); bad == nil {
			d.in.receive(m, nil)
		} else if err == nil {
			d.reject(text, misbehaved(bad, "sent an answer that cannot be read"))
		}
	}
	return err
}

// reject fails the call that a message was meant to answer, or else skips it.
func (d *duplex) reject(text []byte, why *fault) {
	if call := d.in.link.callOf(frame.ResponseID(text)); call != nil {
		call.answer(reply{err: why})
	} else {
		d.in.skip(text)
	}
}

// await blocks until a call that was sent has its response.
func (d *duplex) await(ctx context.Context, call *call) (*wire.Message, error) {
	select {
	case r := <-call.reply:
		return r.message, r.err
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	case <-d.in.ctx.Done():
	}
	select {
	case r := <-call.reply: // it answered, and then went away
		return r.message, r.err
	default:
	}
	if call.written.Load() {
		return nil, lost(context.Cause(d.in.ctx))
	}
	return nil, gone(context.Cause(d.in.ctx))
}

// broke ends the instance of a remote server whose connection has ended.
func (d *duplex) broke(err error) {
	err = fmt.Errorf("its connection ended: %w", err)
	if d.in.link.private() && d.in.ctx.Err() == nil {
		d.server.noteTrouble("a user's link: " + d.server.describe(err))
	}
	d.in.end(err)
}

func (*duplex) awaitReader(context.Context) {}

func (*duplex) initialized(context.Context) {}

// timedOut ends an instance that has hung: one that says nothing for another
// timeout, though it is asked something that takes no work.
func (d *duplex) timedOut() {
	if !d.suspect.CompareAndSwap(false, true) {
		return
	}
	d.server.pool.spawn(func() {
		defer d.suspect.Store(false)
		const shortest = 10 * time.Second
		patience, method, before := max(d.server.config.Timeout, shortest), wire.Ping, d.heard.Load()
		if d.in.modern() {
			method = wire.Discover
		}
		ctx, cancel := context.WithTimeout(d.in.ctx, patience)
		defer cancel()
		if _, err := d.in.request(ctx, method, nil); err != nil && d.heard.Load() == before {
			d.in.end(fmt.Errorf("it wrote nothing for %v after a ping, and was stopped", patience))
		}
	})
}

// pipe is a duplex on which all that the gateway says goes one way too.
type pipe struct {
	duplex
	outbox chan outgoing // unbuffered, so that a call can be given up until it is written
}

type outgoing struct {
	line []byte
	call *call // nil for a notification or a response
}

// pour writes each message, until the instance ends or one fails.
func (p *pipe) pour(write func(line []byte, timeout time.Duration) error) {
	for {
		select {
		case <-p.in.ctx.Done():
			return
		case out := <-p.outbox:
			if err := write(out.line, max(p.server.config.Timeout, p.server.config.StartTimeout)); err != nil {
				if out.call != nil {
					out.call.written.Store(false) // a message without its end is not run
				}
				// If it has exited or closed, the way in which it did says more than this does.
				wire.Sleep(p.in.ctx, 2*lastWords)
				p.in.end(fmt.Errorf("it does not read its input: %w", err))
				return
			}
		}
	}
}

func (p *pipe) enqueue(ctx context.Context, m *wire.Message, call *call) error {
	if p.in.ctx.Err() == nil {
		select {
		case p.outbox <- outgoing{m.Line(), call}:
			return nil
		case <-ctx.Done():
			return context.Cause(ctx)
		case <-p.in.ctx.Done():
		}
	}
	return gone(context.Cause(p.in.ctx))
}

func (p *pipe) send(ctx context.Context, m *wire.Message) error { return p.enqueue(ctx, m, nil) }

func (p *pipe) roundTrip(ctx context.Context, call *call) (*wire.Message, error) {
	// Until the writer says otherwise, a call that it has taken may have been read.
	call.written.Store(true)
	if err := p.enqueue(ctx, &call.message, call); err != nil {
		call.written.Store(false)
		return nil, err
	}
	return p.await(ctx, call)
}
