package upstream

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/mcpgateway/mcp-gateway/internal/frame"
	"github.com/mcpgateway/mcp-gateway/internal/outbound"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

// sse is the conn to a server over HTTP+SSE: one event stream, and a POST for each message to it.
// https://modelcontextprotocol.io/specification/2024-11-05/basic/transports#http-with-sse
type sse struct {
	duplex
	web *remote // whose location is the endpoint that the stream has named
}

// endpointWait is how long a server may take to open its stream and name its endpoint.
const endpointWait = 15 * time.Second

var errNoEndpoint = misbehaved(nil, "has no event stream that starts with an endpoint event")

// openEvents gives the instance such a conn.
func openEvents(ctx context.Context, in *instance) error {
	c := &sse{web: newRemote(in)}
	c.attach(in, c)
	ctx, cancel := context.WithTimeoutCause(ctx, endpointWait, errNoEndpoint)
	defer cancel()
	defer context.AfterFunc(ctx, func() { in.end(context.Cause(ctx)) })() // the stream outlasts the handshake
	header := c.server.endpoint.newHeader()
	header["Accept"] = acceptEvents
	resp, err := c.web.do(in.ctx, http.MethodGet, header, nil, nil)
	if err != nil {
		return cmp.Or(context.Cause(ctx), err)
	}
	switch kind := wire.MediaType(resp.Header.Get("Content-Type")); {
	case resp.StatusCode != http.StatusOK:
		defer drain(resp.Body)
		return c.web.refusal(ctx, resp)
	case kind != wire.TypeEvents:
		drain(resp.Body)
		return misbehaved(fmt.Errorf("it has %.100q", kind), "answered a GET with no event stream")
	}
	stream, events := bufio.NewReaderSize(resp.Body, 4<<10), &frame.Events{Limit: c.limit()}
	kind, data, err := events.Next(stream)
	if err != nil || kind != frame.EndpointEvent {
		err = errNoEndpoint
	} else {
		err = c.aim(string(data))
	}
	if err != nil {
		_ = resp.Body.Close()
		return err
	}
	// The handshake's own goroutine keeps the count above zero.
	c.server.pool.background.Go(func() {
		defer resp.Body.Close()
		var err error
		for err == nil {
			var data []byte
			events.Limit = c.limit()
			if kind, data, err = events.Next(stream); kind != frame.EndpointEvent {
				err = c.take(data, err)
			}
		}
		c.broke(err)
	})
	c.keepAlive(0)
	return nil
}

// aim takes the endpoint to which messages are posted.
func (c *sse) aim(reference string) error {
	from := c.web.location.Load()
	to, err := from.Parse(strings.TrimSpace(reference))
	switch {
	case err != nil:
		return misbehaved(nil, "names an endpoint that is not a URL")
	case outbound.Origin(to.String()) != outbound.Origin(from.String()):
		return misbehaved(fmt.Errorf("it names %.200q, and requests go to no other origin than that of url", outbound.Origin(to.String())), "names an endpoint elsewhere")
	}
	to.Scheme, to.Host, to.User = from.Scheme, from.Host, nil
	c.web.location.Store(to)
	return nil
}

// keepAlive pings a server whose stream is silent, since a proxy would cut that, and the session with it.
func (c *sse) keepAlive(heard int64) {
	time.AfterFunc(wire.KeepAlive, func() {
		if now := c.heard.Load(); c.in.ctx.Err() == nil {
			if now == heard {
				c.timedOut()
			}
			c.keepAlive(now)
		}
	})
}

// post sends a message, which is that of call unless that is nil.
func (c *sse) post(ctx context.Context, m *wire.Message, call *call) error {
	if c.in.ctx.Err() != nil {
		return gone(context.Cause(c.in.ctx))
	}
	ctx, cancel := until(ctx, c.in.ctx, errStale) // a server may never answer for a stream that has ended
	defer cancel()
	resp, err := c.web.post(ctx, m, call)
	if err != nil {
		return err
	}
	defer drain(resp.Body)
	switch {
	case resp.StatusCode/100 != 2:
		err = c.web.refusal(ctx, resp)
		// The stream may be dead though it looks open, as behind a proxy whose server was replaced.
		if status := asFault(err).status; status == http.StatusNotFound || status == http.StatusGone {
			c.in.end(errStale)
			return gone(errStale)
		}
		c.timedOut()
	case resp.StatusCode == http.StatusOK && wire.MediaType(resp.Header.Get("Content-Type")) == wire.TypeJSON:
		if body, err := c.web.read(call, resp); errors.Is(err, ErrResultDropped) {
			return err
		} else if frame.ResponseID(body) != nil { // some answer here, and not on the stream
			_ = c.take(body, nil)
		}
	}
	return err
}

func (c *sse) send(ctx context.Context, m *wire.Message) error { return c.post(ctx, m, nil) }

func (c *sse) roundTrip(ctx context.Context, call *call) (*wire.Message, error) {
	call.written.Store(true)
	if err := c.post(ctx, &call.message, call); err != nil && !call.answered.Load() {
		return nil, err
	}
	return c.await(ctx, call)
}
