package wire

// Trace is a place in a distributed trace, in the words of W3C Trace Context. Each part is valid or empty.
// https://modelcontextprotocol.io/specification/2026-07-28/basic#_meta
type Trace struct {
	Parent string `cbor:",omitzero"` // a traceparent
	State  string `cbor:",omitzero"` // its tracestate
	// Link is the traceparent of the HTTP request, if the message in it has another.
	Link string `cbor:"-"`
	// Request is the JSON-RPC id of a client's request, while spans are made.
	Request string `cbor:"-"`
}

// ID returns that of the whole trace, or "".
func (t Trace) ID() string { return t.Parent[min(len(t.Parent), 3):min(len(t.Parent), 35)] }

// SpanID returns that of the parent, or "".
func (t Trace) SpanID() string { return t.Parent[min(len(t.Parent), 36):min(len(t.Parent), 52)] }

// Sampled reports whether the trace is being recorded.
func (t Trace) Sampled() bool { return t.Parent != "" && (t.Parent[len(t.Parent)-1]-'0')&1 == 1 }

// Into returns a _meta that continues the trace. One that does so already is left as it is.
func (t Trace) Into(meta Object) Object {
	if t.Parent == "" || meta.Text(MetaTraceParent) == t.Parent {
		return meta
	}
	if meta = meta.With(MetaTraceParent, Quote(t.Parent)); t.State == "" {
		return meta.Without(MetaTraceState)
	}
	return meta.With(MetaTraceState, Quote(t.State))
}

// The headers of a trace, in canonical form.
const (
	HeaderTraceParent = "Traceparent"
	HeaderTraceState  = "Tracestate"
)

// Head has the headers of a request continue the trace.
func (t Trace) Head(header map[string][]string) {
	if t.Parent != "" {
		header[HeaderTraceParent] = []string{t.Parent}
	}
	if t.State != "" {
		header[HeaderTraceState] = []string{t.State}
	}
}
