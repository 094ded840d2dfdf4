package transport

import (
	"context"
	"net/http"
	"slices"
	"time"

	"github.com/mcpgateway/mcp-gateway/internal/wire"
	"github.com/mcpgateway/mcp-gateway/session"
)

// legacyPatience is how long a silent call may still be answered as JSON. After that
// it becomes a stream, which the client can resume.
const legacyPatience = time.Second

// postLegacy serves a message of the generation with sessions.
// https://modelcontextprotocol.io/specification/2025-11-25/basic/transports#streamable-http
func (in *inbound) postLegacy(m *wire.Message) *refusal {
	if m.Method == wire.Initialize && m.ID != nil {
		return in.initialize(m)
	}
	s, refused := in.session()
	if refused != nil {
		// Clients do not send these again, and a running call depends on them. They wait in memory.
		if refused.status == http.StatusServiceUnavailable && len(m.Bytes()) <= 64<<10 {
			in.passOn(m)
		}
		return refused
	}
	if !m.IsRequest() {
		in.take(s, m)
		in.w.WriteHeader(http.StatusAccepted)
		return nil
	}
	peer := in.newLegacyPeer(s, session.Owed{ID: m.ID, Method: m.Method})
	peer.finish(http.StatusOK, in.request(s, m, peer))
	return nil
}

// introduce takes in what a client says of itself in initialize.
func (in *inbound) introduce(m *wire.Message) error {
	client := &in.req.Client
	client.Name, client.Version = wire.ClientName(m.Params.Get("clientInfo")), m.Params.Text("protocolVersion")
	if client.Version == "" {
		return wire.Errorf(wire.CodeInvalidParams, `initialize needs a "protocolVersion"`)
	} else if !wire.IsLegacy(client.Version) {
		client.Version = wire.LegacyVersion
	}
	const largestCapabilities = 16 << 10 // they are kept for as long as the session
	if len(m.Params.Get("capabilities")) > largestCapabilities {
		return wire.Limited("the client's capabilities are larger than %d bytes", largestCapabilities)
	}
	client.Capabilities.Object = m.Params.Child("capabilities")
	return nil
}

// initialize starts a new session, whatever session id the request still carries.
func (in *inbound) initialize(m *wire.Message) *refusal {
	if err := in.introduce(m); err != nil {
		return badRequest(err)
	}
	s, id, err := in.server.sessions.Create(in.req.Caller.User(), in.req.Client)
	if err != nil {
		return refusalOf(err)
	}
	in.req.Session = s.Owner.Session
	result, err := in.server.gateway.Handle(in.r.Context(), &in.req, nil)
	if err != nil {
		_ = in.server.sessions.Delete(s) // or else it expires
	} else {
		in.w.Header()[wire.HeaderSession] = []string{id}
	}
	var out reply
	out.init(in, 0, func() *session.Stream { return session.NewStream(in.site.Limits) })
	out.finish(http.StatusOK, wire.Response(m.ID, result, err))
	return nil
}

// session finds the caller's session, and adds what it knows to the request.
func (in *inbound) session() (*session.Session, *refusal) {
	if version := in.header(wire.HeaderVersion); version != "" && !wire.IsLegacy(version) {
		return nil, unsupportedVersion(version)
	}
	id := in.header(wire.HeaderSession)
	if id == "" {
		return nil, refuse(http.StatusBadRequest, wire.CodeInvalidRequest,
			"the request has no %s header: start a session with initialize, or name revision %s in _meta", wire.HeaderSession, wire.ModernVersion)
	}
	return in.sessionWithID(id)
}

// sessionWithID is session for any transport. A session is known only to those of its own kind.
func (in *inbound) sessionWithID(id string) (*session.Session, *refusal) {
	in.req.Session = session.Digest(id)
	s, err := in.server.sessions.Get(in.req.Owner())
	if err == nil && s.HasChannel() == (in.path == wire.PathMCP) {
		err = session.ErrUnknown
	}
	if err != nil {
		return nil, refusalOf(err)
	}
	in.req.Client, in.req.LogLevel = s.Client(), s.LogLevel()
	return s, nil
}

// delete ends a session, unless finding it was refused.
func (in *inbound) delete(s *session.Session, refused *refusal) *refusal {
	if refused != nil {
		return refused
	}
	in.req.Method = http.MethodDelete
	if err := in.server.sessions.Delete(s); err != nil {
		return refusalOf(err)
	}
	_ = in.server.gateway.Record(&in.req, nil)
	in.w.WriteHeader(http.StatusOK)
	return nil
}

// take deals with a notification or a response.
func (in *inbound) take(s *session.Session, m *wire.Message) {
	g := in.server.gateway
	switch {
	case m.IsResponse():
		// An answer is recorded with its question.
		if !in.passOn(m) {
			in.req.Method = "response"
			_ = g.Record(&in.req, wire.Errorf(wire.CodeInvalidRequest, "no question waits for this response"))
		}
	case m.Method == wire.RootsChanged:
		_, _ = g.Handle(s.Context(), &in.req, nil) // there is no way to answer a notification
	default:
		in.passOn(m)
		in.recordNotification()
	}
}

// passOn takes an answer or a cancellation to its call, and reports whether an answer is awaited.
func (in *inbound) passOn(m *wire.Message) bool {
	if m.Method == wire.Cancelled {
		in.server.sessions.CancelRequest(in.req.Owner(), m.Params.Get("requestId"))
	}
	return m.IsResponse() && in.server.sessions.Answer(in.req.Owner(), m)
}

var modernOnly = []string{wire.Discover, wire.Listen, wire.UpdateTask}

// request runs a request and returns its response. A dropped connection does not cancel it.
func (in *inbound) request(s *session.Session, m *wire.Message, peer wire.Peer) *wire.Message {
	ctx, end, done := s.Run(m.ID)
	defer done()
	return in.requestWithin(ctx, end, s, m, peer)
}

func (in *inbound) requestWithin(ctx context.Context, end context.CancelCauseFunc, s *session.Session, m *wire.Message, peer wire.Peer) *wire.Message {
	result, err := in.handleLegacy(ctx, end, s, peer)
	if task := result.LegacyTask(); task != nil && in.req.TakesTasks() {
		_ = s.AddTask(task.Text("taskId")) // the client has its id, even if tasks/list will not
	}
	return wire.Response(m.ID, legacyResult(result), err)
}

func (in *inbound) handleLegacy(ctx context.Context, end context.CancelCauseFunc, s *session.Session, peer wire.Peer) (wire.Result, error) {
	g, req := in.server.gateway, &in.req
	switch {
	case slices.Contains(modernOnly, req.Method), req.Method == wire.RootsChanged:
		return wire.Result{}, g.Record(req, wire.UnknownMethod(req.Method))
	case req.Method == wire.Initialize:
		return wire.Result{}, g.Record(req, wire.Errorf(wire.CodeInvalidRequest, "initialize cannot be part of a batch"))
	case req.Method == wire.Subscribe, req.Method == wire.Unsubscribe:
		return wire.Result{}, in.subscribe(ctx, s)
	case req.Method == wire.ListTasks:
		return in.listTasks(ctx, s, peer)
	case req.Method == wire.SetLogLevel:
		level, invalid := wire.ParseLogLevel(req.Params.Get("level"))
		if invalid != nil {
			return wire.Result{}, g.Record(req, invalid)
		}
		if err := s.SetLogLevel(level); err != nil {
			return wire.Result{}, g.Record(req, err)
		}
		req.LogLevel = level
	}
	return g.HandleWithin(ctx, end, req, peer)
}

// legacyResult takes out of a modern server's result what a legacy client would refuse.
func legacyResult(result wire.Result) wire.Result {
	fields := result.Fields
	if !fields.Has("resultType") {
		return result
	}
	fields = fields.Without("resultType", "ttlMs", "cacheScope")
	if fields.Child("_meta").Has(wire.MetaServerInfo) {
		fields = fields.Edit("_meta", func(meta wire.Object) wire.Object { return meta.Without(wire.MetaServerInfo) })
	}
	if structured := fields.Get("structuredContent"); structured != nil && structured.Kind() != '{' {
		if content, _ := wire.ParseArray(fields.Get("content")); len(content) == 0 {
			fields = fields.With("content", wire.TextContent(string(structured)))
		}
		fields = fields.Without("structuredContent")
	}
	return wire.NewResult(fields...)
}
