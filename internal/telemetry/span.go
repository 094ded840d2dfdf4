// Package telemetry is how the gateway tells of its work to an operator: its log, the
// spans of its traces, and the metrics of its requests.
package telemetry

import (
	"context"
	"net/url"
	"strconv"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/propagation"
	semconv "go.opentelemetry.io/otel/semconv/v1.41.0"
	"go.opentelemetry.io/otel/trace"

	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

// tracing is nil unless spans are made.
var tracing atomic.Pointer[tracer]

type tracer struct {
	trace.Tracer
	mask func(string) string
}

// carrier lets a propagator read and write a [wire.Trace].
type carrier wire.Trace

func (c *carrier) field(key string) *string {
	if key == wire.MetaTraceParent {
		return &c.Parent
	}
	return &c.State
}

func (c *carrier) Get(key string) string { return *c.field(key) }
func (c *carrier) Set(key, value string) { *c.field(key) = value }
func (*carrier) Keys() []string          { return []string{wire.MetaTraceParent, wire.MetaTraceState} }

func contextOf(t wire.Trace) context.Context {
	return propagation.TraceContext{}.Extract(context.Background(), (*carrier)(&t))
}

func traceOf(ctx context.Context) (t wire.Trace) {
	propagation.TraceContext{}.Inject(ctx, (*carrier)(&t))
	return t
}

// ParseTrace reads a client's traceparent and tracestate, and leaves out what is not valid.
func ParseTrace(parent, state string) wire.Trace {
	const longestState = 512 // that must be passed on
	if parent == "" {
		return wire.Trace{}
	} else if len(state) > longestState {
		state = ""
	}
	return traceOf(contextOf(wire.Trace{Parent: parent, State: state}))
}

// TraceOfMessage returns the trace of a request with this id and _meta, which came within ambient.
func TraceOfMessage(ambient wire.Trace, id wire.Value, meta wire.Object) wire.Trace {
	t := ParseTrace(meta.Text(wire.MetaTraceParent), meta.Text(wire.MetaTraceState))
	if t.Parent == "" {
		t = ambient
	} else if t.Parent != ambient.Parent {
		t.Link = ambient.Parent
	}
	if tracing.Load() != nil {
		var quoted bool
		if t.Request, quoted = wire.Unquote(id); !quoted {
			t.Request = string(id)
		}
	}
	return t
}

// Kind says which side of an exchange a span is.
type Kind = trace.SpanKind

// The kinds.
const (
	Server   = trace.SpanKindServer
	Client   = trace.SpanKindClient
	Internal = trace.SpanKindInternal
)

// Span is a piece of work in a trace. The zero value is none, and so is each while tracing is off.
type Span struct {
	// Trace is where what happens within the span belongs. Without a span that is its parent.
	Trace wire.Trace
	span  trace.Span
}

// Start begins a span at a time, or now if that is zero.
func Start(parent wire.Trace, kind Kind, name string, began time.Time) Span {
	t := tracing.Load()
	if t == nil {
		return Span{Trace: parent}
	}
	ctx, span := t.Start(contextOf(parent), name, trace.WithSpanKind(kind), trace.WithTimestamp(began))
	if !span.IsRecording() {
		span = nil
	}
	s := Span{traceOf(ctx), span}
	s.Link(parent.Link)
	return s
}

// Link ties the span to another, by its traceparent, which may be empty.
func (s Span) Link(other string) {
	if s.span != nil && other != "" {
		s.span.AddLink(trace.LinkFromContext(contextOf(wire.Trace{Parent: other})))
	}
}

// Recording reports whether anyone will see the span.
func (s Span) Recording() bool { return s.span != nil }

// End ends a span that is not an MCP exchange.
func (s Span) End(failed bool) {
	if s.span != nil {
		if failed {
			s.span.SetAttributes(semconv.ErrorTypeOther)
			s.span.SetStatus(codes.Error, "")
		}
		s.span.End()
	}
}

// Exchange is what a span says of an MCP request. It has no argument, result or user.
type Exchange struct {
	Method  string
	Params  wire.Object // of which it takes the name or the URI
	Request string      // its JSON-RPC id
	Version string
	Session string // a digest
	Server  string // the key

	// One of these says who is at the other end.
	Address  string
	Endpoint *url.URL
	Pipe     bool
	Socket   bool // the endpoint is a WebSocket

	Outcome   wire.Outcome
	Code      int // of a JSON-RPC error
	ToolError bool
	Reason    string // of a failure
	Record    string
}

// Finish ends the span of an exchange.
// https://github.com/open-telemetry/semantic-conventions-genai/blob/main/docs/gen-ai/mcp.md
func (s Span) Finish(e Exchange) {
	if s.span == nil {
		return
	}
	mask, attributes := tracing.Load().mask, make([]attribute.KeyValue, 0, 16)
	add := func(key attribute.Key, value string) {
		if value != "" {
			attributes = append(attributes, key.String(value))
		}
	}
	add(semconv.McpMethodNameKey, e.Method)
	add(semconv.McpProtocolVersionKey, e.Version)
	add(semconv.McpSessionIDKey, e.Session)
	add(semconv.JSONRPCRequestIDKey, mask(e.Request))
	add(semconv.ClientAddressKey, e.Address)
	add("mcp.gateway.server", e.Server)
	add("mcp.gateway.outcome", string(e.Outcome))
	add("mcp.gateway.audit.id", e.Record)

	named := func(key attribute.Key) {
		if name := mask(e.Params.Text("name")); name != "" {
			add(key, name)
			s.span.SetName(e.Method + " " + name)
		}
	}
	switch e.Method {
	case wire.CallTool:
		add(semconv.GenAIOperationNameKey, "execute_tool")
		named(semconv.GenAIToolNameKey)
	case wire.GetPrompt:
		named(semconv.GenAIPromptNameKey)
	case wire.ReadResource, wire.Subscribe, wire.Unsubscribe:
		add(semconv.McpResourceURIKey, mask(e.Params.Text("uri")))
	}

	switch {
	case e.Pipe:
		attributes = append(attributes, semconv.NetworkTransportPipe)
	case e.Socket:
		attributes = append(attributes, semconv.NetworkTransportTCP, semconv.NetworkProtocolName("websocket"))
	default:
		attributes = append(attributes, semconv.NetworkTransportTCP, semconv.NetworkProtocolName("http"))
	}
	if u := e.Endpoint; u != nil {
		attributes = append(attributes, semconv.ServerAddress(u.Hostname()), semconv.ServerPort(portOf(u)))
	}

	var failure string
	switch {
	case e.ToolError:
		failure = string(wire.OutcomeToolError)
	case e.Code != 0:
		failure = strconv.Itoa(e.Code)
		add(semconv.RPCResponseStatusCodeKey, failure)
	case e.Outcome != wire.OutcomeOK && e.Outcome != wire.OutcomeInputRequired:
		failure = string(e.Outcome)
	}
	if add(semconv.ErrorTypeKey, failure); failure != "" {
		s.span.SetStatus(codes.Error, mask(e.Reason))
	}
	s.span.SetAttributes(attributes...)
	s.span.End()
}

func portOf(u *url.URL) int {
	if port, err := strconv.Atoi(u.Port()); err == nil {
		return port
	} else if u.Scheme == "https" {
		return 443
	}
	return 80
}
