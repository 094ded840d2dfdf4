package transport

import (
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/mcpgateway/mcp-gateway/internal/telemetry"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
	"github.com/mcpgateway/mcp-gateway/session"
)

const allowedMethods = "POST, GET, DELETE, OPTIONS"

// inbound is one HTTP request to an endpoint, or one message on a channel, with what is known of it so far.
type inbound struct {
	server *Server
	site   *site
	path   string              // of its transport
	w      http.ResponseWriter // nil for a message that has no HTTP response of its own here
	r      *http.Request
	query  url.Values
	req    wire.Request
	id     wire.Value  // of its JSON-RPC message
	meta   wire.Object // that message's whole _meta
	// recorded says that the gateway has been given the request, and so has recorded its refusal.
	recorded bool
	hasBody  bool // all of it has been read
	body     *wire.Hold
	// settling says that it is a message on a channel, which a worker answers and releases.
	settling bool
}

func (s *Server) newInbound(w http.ResponseWriter, r *http.Request) *inbound {
	in := &inbound{server: s, site: s.site.Load(), w: w, r: r}
	in.req = wire.Request{Began: time.Now(), Address: in.site.guard.address(r)}
	in.req.Trace = telemetry.ParseTrace(in.header(wire.HeaderTraceParent), strings.Join(r.Header[wire.HeaderTraceState], ","))
	return in
}

// header returns a header whose name is given in canonical form.
func (in *inbound) header(name string) string {
	if values := in.r.Header[name]; len(values) > 0 {
		return values[0]
	}
	return ""
}

// responseID returns the id for an error, which is null if the request's is not known.
func (in *inbound) responseID() wire.Value {
	if in.id == nil {
		return wire.Value("null")
	}
	return in.id
}

// admit lets a request in, and finds out whose it is and what it may see. It answers one with OPTIONS itself.
func (in *inbound) admit(methods string) *refusal {
	if in.header(wire.HeaderInstance) == wire.Instance {
		in.w.Header().Set(wire.HeaderInstance, wire.Instance)
		return refuse(http.StatusLoopDetected, wire.CodeInvalidRequest, "the gateway is one of its own servers")
	}
	if refused := in.site.guard.check(in.w, in.r); refused != nil {
		return refused
	}
	if in.r.Method == http.MethodOptions { // a browser sends no token with its preflight
		in.w.Header().Set("Allow", methods)
		in.w.WriteHeader(http.StatusNoContent)
		return nil
	}
	if refused := in.authenticate(in.credential()); refused != nil {
		return refused
	}
	in.hold()
	return in.narrow()
}

// admitMessage is admit for a request that may have one.
func (in *inbound) admitMessage(methods string) *refusal {
	refused := in.admit(methods)
	if refused != nil {
		in.peek()
	}
	return refused
}

// serve serves Streamable HTTP.
func (in *inbound) serve() *refusal {
	if refused := in.admitMessage(allowedMethods); refused != nil {
		return refused
	}
	switch modern := wire.IsModern(in.header(wire.HeaderVersion)); {
	case in.r.Method == http.MethodOptions:
		return nil
	case in.r.Method == http.MethodPost:
		return in.post()
	case in.r.Method == http.MethodGet && !modern && in.header(wire.HeaderSession) != "":
		return in.get()
	case in.r.Method == http.MethodDelete && !modern && in.header(wire.HeaderSession) != "":
		return in.delete(in.session())
	}
	in.w.Header().Set("Allow", "POST, OPTIONS")
	return refuse(http.StatusMethodNotAllowed, wire.CodeInvalidRequest,
		"this is a Streamable HTTP endpoint: send messages with POST; GET and DELETE need a session")
}

// name takes from a message that is refused what its record and its response need.
func (in *inbound) name(text []byte) {
	m, _ := wire.ParseClient(text, in.site.Limits.MessageDepth)
	in.id, in.req.Method, in.req.Params = m.ID, m.Method, m.Params.Without("arguments")
}

// checkType refuses a body that is not plain JSON.
func (in *inbound) checkType() *refusal {
	// A page on any origin can post other types without a preflight.
	if wire.MediaType(in.header("Content-Type")) != wire.TypeJSON {
		return refuse(http.StatusUnsupportedMediaType, wire.CodeInvalidRequest, "the Content-Type must be %s", wire.TypeJSON)
	}
	if encoding := in.header("Content-Encoding"); encoding != "" && encoding != "identity" {
		return refuse(http.StatusUnsupportedMediaType, wire.CodeInvalidRequest, "the body must have no Content-Encoding")
	}
	return nil
}

func (in *inbound) post() *refusal {
	if refused := in.checkType(); refused != nil {
		return refused
	}
	if json, events := in.accepts(); !json && !events {
		return refuse(http.StatusNotAcceptable, wire.CodeInvalidRequest, "Accept must allow %s or %s", wire.TypeJSON, wire.TypeEvents)
	}
	body, refused := in.readBody()
	if refused != nil {
		return refused
	}
	if wire.Value(body).Kind() == '[' {
		return in.postBatch(body)
	}
	m, err := in.parse(body)
	if err != nil {
		return badRequest(err)
	}
	// A client's generation comes from its version, before its method.
	if in.namesModern() || wire.IsModern(in.header(wire.HeaderVersion)) {
		return in.postModern(m)
	}
	return in.postLegacy(m)
}

// namesModern reports whether the message names a revision that has no handshake.
func (in *inbound) namesModern() bool {
	return in.meta.Has(wire.MetaVersion) && !wire.IsLegacy(in.meta.Text(wire.MetaVersion))
}

// hopKeys are the members of _meta that describe the hop from the client alone. A
// task's id is one of them: the server knows the task by another.
var hopKeys = []string{wire.MetaRelatedTask, wire.MetaVersion, wire.MetaClientInfo, wire.MetaCapabilities, wire.MetaLogLevel}

// parse reads one message into the request.
func (in *inbound) parse(text []byte) (*wire.Message, error) {
	m, refused := wire.ParseClient(text, in.site.Limits.MessageDepth)
	in.id, in.req.Method, in.req.Params = m.ID, m.Method, m.Params.Without("_meta")
	if refused != nil {
		return nil, refused
	}
	if m.Params.Has("_meta") {
		var err error
		if in.meta, err = wire.ParseObject(m.Params.Get("_meta")); err != nil {
			return nil, wire.Errorf(wire.CodeInvalidParams, `"_meta" cannot be read: %v`, err)
		}
		in.req.Meta = in.meta.Without(hopKeys...)
	}
	in.req.Trace = telemetry.TraceOfMessage(in.req.Trace, m.ID, in.meta)
	return m, wire.Unambiguous(in.meta)
}

// idOnly returns a request as a stream that owes its answer keeps it.
func idOnly(m *wire.Message) session.Owed {
	return session.Owed{ID: slices.Clone(m.ID), Method: m.Method}
}

// accepts reports which forms of answer the client takes. With no Accept it takes any.
func (in *inbound) accepts() (json, events bool) {
	values := in.r.Header["Accept"]
	if len(values) == 0 || values[0] == "" || values[0] == wire.TypeJSON+", "+wire.TypeEvents {
		return true, true
	}
	for entry := range strings.SplitSeq(strings.Join(values, ","), ",") {
		if _, weight, found := strings.Cut(strings.ReplaceAll(entry, " ", ""), ";q="); !found || strings.Trim(weight, "0.") != "" {
			name := wire.MediaType(entry)
			json = json || slices.Contains([]string{wire.TypeJSON, "application/*", "*/*"}, name)
			events = events || slices.Contains([]string{wire.TypeEvents, "text/*", "*/*"}, name)
		}
	}
	return json, events
}

func unsupportedVersion(requested string) *refusal {
	e := wire.Errorf(wire.CodeUnsupportedVersion, "unsupported protocol version %.40q: the gateway speaks %s", requested, strings.Join(wire.Versions, ", "))
	return badRequest(e.WithData(wire.Object{wire.Field("supported", wire.Strings(wire.Versions)), wire.Text("requested", requested)}))
}

// recordNotification keeps a message with no id from passing in the audit log for a call or a change that was made.
func (in *inbound) recordNotification() {
	var err error
	if !strings.HasPrefix(in.req.Method, "notifications/") {
		err = wire.Errorf(wire.CodeInvalidRequest, "the message has no id and is not a notification, so it was ignored")
	}
	_ = in.server.gateway.Record(&in.req, err)
}
