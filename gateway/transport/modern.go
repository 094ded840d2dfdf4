package transport

import (
	"context"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/mcpgateway/mcp-gateway/internal/wire"
	"github.com/mcpgateway/mcp-gateway/session"
)

// modernPatience is how long a silent call may still be answered as JSON, with the
// HTTP status that its error calls for.
const modernPatience = 10 * time.Second

var legacyOnly = []string{wire.Initialize, wire.Ping, wire.Subscribe, wire.Unsubscribe, wire.SetLogLevel, wire.RootsChanged, wire.TaskResult, wire.ListTasks}

// postModern serves a message of the stateless generation.
// https://modelcontextprotocol.io/specification/2026-07-28/basic/transports/streamable-http
func (in *inbound) postModern(m *wire.Message) *refusal {
	in.introduceModern()
	switch {
	case m.IsResponse():
		return refuse(http.StatusBadRequest, wire.CodeInvalidRequest, "a client of revision %s sends no responses", wire.ModernVersion)
	case m.ID == nil:
		return in.accept()
	}
	if refused := in.checkModern(m, in.r.Header); refused != nil {
		return refused
	}
	ctx, peer := in.r.Context(), &modernPeer{level: in.req.LogLevel} // a closed or broken stream cancels the call
	out := &peer.reply
	out.init(in, modernPatience, func() *session.Stream { return session.NewStream(in.site.Limits) })
	if m.Method == wire.Listen {
		if !out.events {
			out.stopTimer()
			return refuse(http.StatusNotAcceptable, wire.CodeInvalidRequest, "Accept must allow %s for %s", wire.TypeEvents, wire.Listen)
		}
		var cancel context.CancelFunc
		ctx, cancel = in.untilExpiry(ctx)
		defer cancel()
		defer context.AfterFunc(in.server.open, cancel)()
		peer.subscription = m.ID
	}
	result, err := in.server.gateway.Handle(ctx, &in.req, peer)
	out.finish(peer.response(m, result, err))
	return nil
}

func (in *inbound) introduceModern() {
	in.req.Client = wire.Client{Name: wire.ClientName(in.meta.Get(wire.MetaClientInfo)), Version: wire.ModernVersion}
}

// response returns the answer to a request, with the status that it has over HTTP.
func (p *modernPeer) response(m *wire.Message, result wire.Result, err error) (int, *wire.Message) {
	if err == nil {
		return http.StatusOK, &wire.Message{ID: m.ID, Result: modernResult(m.Method, result, p.subscription)}
	}
	e, status := wire.AsError(err), http.StatusOK
	switch e.Code {
	case wire.CodeResourceNotFound:
		e = e.WithCode(wire.CodeInvalidParams)
	case wire.CodeMethodNotFound:
		status = http.StatusNotFound
	case wire.CodeHeaderMismatch, wire.CodeMissingCapability, wire.CodeUnsupportedVersion:
		status = http.StatusBadRequest
	}
	return status, &wire.Message{ID: m.ID, Error: e}
}

// accept records a notification that calls for nothing.
func (in *inbound) accept() *refusal {
	in.recordNotification()
	in.w.WriteHeader(http.StatusAccepted)
	return nil
}

// checkModern takes in a request's _meta, and compares its body with its headers, unless the transport has none.
func (in *inbound) checkModern(m *wire.Message, headers http.Header) *refusal {
	mismatch := func(header, with string) *refusal {
		return refuse(http.StatusBadRequest, wire.CodeHeaderMismatch, "the header %s is missing, or differs from %s", header, with)
	}
	version := in.meta.Text(wire.MetaVersion)
	capabilities, err := wire.ParseObject(in.meta.Get(wire.MetaCapabilities))
	switch {
	case version == "":
		return refuse(http.StatusBadRequest, wire.CodeInvalidParams, "_meta needs %q", wire.MetaVersion)
	case headers != nil && !slices.Equal(headers[wire.HeaderVersion], []string{version}):
		return mismatch(wire.HeaderVersion, "the version in _meta")
	case !wire.IsModern(version):
		return unsupportedVersion(version)
	case capabilities == nil || err != nil:
		return refuse(http.StatusBadRequest, wire.CodeInvalidParams, "_meta needs %q, as an object", wire.MetaCapabilities)
	case headers != nil && !slices.Equal(headers[wire.HeaderMethod], []string{m.Method}):
		return mismatch(wire.HeaderMethod, "the method")
	case slices.Contains(legacyOnly, m.Method):
		return &refusal{http.StatusNotFound, wire.UnknownMethod(m.Method)}
	}
	if name, mirrored := wire.MirroredName(m.Method, m.Params); mirrored && name != "" && headers != nil {
		if header, ok := wire.DecodeHeader(headers[wire.HeaderName]); !ok || header != name {
			return mismatch(wire.HeaderName, "the name in params")
		}
	}
	if in.meta.Has(wire.MetaLogLevel) {
		var invalid *wire.Error
		if in.req.LogLevel, invalid = wire.ParseLogLevel(in.meta.Get(wire.MetaLogLevel)); invalid != nil {
			return badRequest(invalid)
		}
	}
	if in.req.Client.Capabilities.Object = capabilities; headers != nil {
		in.req.Header = headers.Values
	}
	return nil
}

var (
	complete  = wire.Quote("complete")
	private   = wire.Quote("private")
	ownMeta   = sync.OnceValue(func() wire.Value { return wire.Object{wire.Field(wire.MetaServerInfo, wire.Identity())}.Value() })
	alwaysAsk = wire.Int(0)
)

// modernResult adds what the modern generation requires of a result.
func modernResult(method string, result wire.Result, subscription wire.Value) wire.Result {
	fields := result.Fields
	if !fields.Has("resultType") {
		fields = fields.With("resultType", complete)
	}
	// What a caller sees depends on their roles, so no cache may share it.
	if wire.Cacheable(method) && !result.NeedsInput() {
		if fields = fields.With("cacheScope", private); fields.Get("ttlMs").Kind() != '0' {
			fields = fields.With("ttlMs", alwaysAsk)
		}
	}
	meta := ownMeta()
	if fields.Has("_meta") || subscription != nil {
		meta = tagged(fields.Child("_meta").With(wire.MetaServerInfo, wire.Identity()), subscription).Value()
	}
	return wire.NewResult(fields.With("_meta", meta)...)
}

func tagged(meta wire.Object, subscription wire.Value) wire.Object {
	if subscription == nil {
		return meta
	}
	return meta.With(wire.MetaSubscriptionID, subscription)
}

// modernPeer is the way back on one request's stream.
type modernPeer struct {
	reply
	level        wire.LogLevel
	subscription wire.Value // the id of a subscriptions/listen request
}

func (p *modernPeer) Notify(n wire.Notification) {
	switch {
	case n.Method == wire.Log && (p.level == 0 || !p.level.Admits(n)), n.Method == wire.ElicitationComplete:
		return
	case p.subscription != nil:
		n.Params = n.Params.Edit("_meta", func(meta wire.Object) wire.Object { return tagged(meta, p.subscription) })
	}
	p.send(n.Message())
}

// Ask fails: where a modern client can be asked, the gateway parks the call instead.
func (*modernPeer) Ask(context.Context, wire.Questions) (wire.Answers, error) {
	return nil, wire.ErrNoClient
}
