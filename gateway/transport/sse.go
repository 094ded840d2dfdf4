package transport

import (
	"context"
	"io"
	"maps"
	"net/http"

	"github.com/mcpgateway/mcp-gateway/cluster"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
	"github.com/mcpgateway/mcp-gateway/session"
)

const sessionParameter = "sessionId"

// serveSSE serves the transport HTTP+SSE.
// https://modelcontextprotocol.io/specification/2024-11-05/basic/transports#http-with-sse
func (in *inbound) serveSSE() *refusal {
	if refused := in.admitMessage("GET, POST, OPTIONS"); refused != nil {
		return refused
	}
	switch id := in.query.Get(sessionParameter); {
	case in.r.Method == http.MethodOptions:
		return nil
	case in.r.Method == http.MethodGet:
		return in.streamChannel()
	case in.r.Method == http.MethodPost && id != "":
		return in.postMessage(id, 0)
	}
	// On this status a client that has tried Streamable HTTP falls back.
	in.w.Header().Set("Allow", "GET, OPTIONS")
	return refuse(http.StatusMethodNotAllowed, wire.CodeInvalidRequest,
		"this is an HTTP+SSE endpoint: open its stream with GET, and post to the URL in the first event; Streamable HTTP is at %s", wire.PathMCP)
}

// postMessage serves a POST with a message for the channel of a session.
func (in *inbound) postMessage(id string, number uint64) *refusal {
	if refused := in.checkType(); refused != nil {
		return refused
	}
	body, refused := in.readBody()
	if refused != nil {
		return refused
	}
	s, refused := in.sessionWithID(id)
	if refused != nil {
		in.name(body)
		return refused
	}
	if refused = in.postToChannel(s, body, number); refused == nil {
		in.w.WriteHeader(http.StatusAccepted)
	}
	return refused
}

// streamChannel serves a new channel as events, or with Last-Event-ID goes on with one. The
// stream lasts until its token expires and the calls of that have ended, or the replica at either end stops.
func (in *inbound) streamChannel() *refusal {
	if _, events := in.accepts(); !events {
		return refuse(http.StatusNotAcceptable, wire.CodeInvalidRequest, "Accept must allow %s for GET", wire.TypeEvents)
	}
	server, lastID := in.server, in.header(wire.HeaderLastEventID)
	id, offset, valid := session.ParseEventID(lastID)
	var refused *refusal
	if lastID == "" {
		var c *channel
		// The TypeScript SDK connects again with no Last-Event-ID, and does not greet again. It names its revision only then.
		if c, id, refused = in.openChannel(true); refused == nil && wire.IsLegacy(in.header(wire.HeaderVersion)) {
			_ = c.session.PresumeClient(wire.Client{Name: wire.AgentName(in.r.UserAgent()), Version: in.header(wire.HeaderVersion)}) // or else its requests say what is wrong
		}
	} else if !valid {
		refused = refusalOf(session.ErrUnknown)
	}
	if refused != nil {
		return refused
	}
	s, refused := in.sessionWithID(id)
	if refused != nil {
		return refused
	}
	ctx, cancel := context.WithCancel(context.Background())
	expired := cancel
	var reader *session.Reader
	done := func() {}
	err := in.atChannel(in.r.Context(), s, func(c *channel) (err error) {
		if reader, done, err = c.read(in.req.Caller, offset); err == nil && lastID == "" { // not all clients can resume
			expired = func() {
				c.AwaitAnswers(ctx)
				cancel()
			}
		}
		return err
	}, func(home cluster.Replica) (err error) {
		stop := context.AfterFunc(server.open, cancel)
		if reader, err = server.afar.stream.Open(ctx, home, reading{From: in.carried(), Offset: offset}); err != nil {
			stop()
		}
		done = func() { stop() }
		return err
	})
	if lastID != "" {
		server.metrics.countResumption(err)
	}
	if err != nil {
		cancel()
		return refusalOf(err)
	}
	in.req.Method = http.MethodGet
	_ = server.gateway.Record(&in.req, nil)
	unwatch := server.gateway.Watch(new(in.req), cancel)

	allowed, stop := in.untilExpiry(ctx)
	context.AfterFunc(allowed, expired)

	reader.Name = id
	maps.Copy(in.w.Header(), streamHeaders)
	in.w.Header().Set("Connection", "close")
	reader.Begin(ctx)
	_, _ = io.WriteString(in.w, "event: endpoint\ndata: "+in.messageURL(id)+"\n"+string(reader.AppendID([]byte("id: "), 0))+"\n\n")
	server.unfinished.Add(1)
	detach(in.w, in.r, cancel, func(w http.ResponseWriter) {
		defer server.unfinished.Add(-1)
		followStream(ctx, w, reader, server.metrics.channelStreams)
		_ = http.NewResponseController(w).Flush()
		cancel()
		stop()
		unwatch()
		done()
	})
	return nil
}

// messageURL returns where the client of a stream posts. Not all clients can follow a
// relative URL, but only that is right both through a proxy with a path prefix and past it.
func (in *inbound) messageURL(id string) string {
	query := sessionParameter + "=" + id
	if names := in.req.AllowedTools; names != nil {
		query += "&" + allowedToolsQuery(names)
	}
	if in.site.prefix != "" {
		return "?" + query
	}
	return endpointOf(in.path, in.req.Profile) + "?" + query
}
