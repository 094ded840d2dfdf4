package wire

import (
	"encoding/base64"
	"slices"
	"strconv"
	"strings"
	"time"
)

// HTTP headers of the Streamable HTTP transport, spelt as net/http stores them.
const (
	HeaderSession     = "Mcp-Session-Id"
	HeaderVersion     = "Mcp-Protocol-Version"
	HeaderMethod      = "Mcp-Method"
	HeaderName        = "Mcp-Name"
	HeaderLastEventID = "Last-Event-Id"
	HeaderParamPrefix = "Mcp-Param-"
)

// The gateway's paths, one for each transport. The name of a profile may follow.
const (
	PathMCP    = "/mcp"
	PathSSE    = "/sse"
	PathSocket = "/ws"
	PathPoll   = "/poll"
)

// SplitEndpoint reads such a path, which may have a slash at its end. The profile's name is not checked.
func SplitEndpoint(path string) (transport, profile string, ok bool) {
	transport, profile, _ = strings.Cut(strings.TrimPrefix(strings.TrimSuffix(path, "/"), "/"), "/")
	return "/" + transport, profile, strings.HasPrefix(path, "/") && slices.Contains([]string{PathMCP, PathSSE, PathSocket, PathPoll}, "/"+transport)
}

// The media types of the HTTP transports.
const (
	TypeJSON   = "application/json"
	TypeEvents = "text/event-stream"
)

// KeepAlive is how often a silent connection is given a sign of life. It is well under the idle limit of common proxies.
const KeepAlive = 15 * time.Second

// MediaType returns a Content-Type or one entry of Accept, without its parameters.
func MediaType(value string) string {
	name, _, _ := strings.Cut(value, ";")
	return strings.ToLower(strings.TrimSpace(name))
}

// MirroredName returns what a modern request repeats in Mcp-Name, if its method has that header.
func MirroredName(method string, params Object) (string, bool) {
	switch method {
	case CallTool, GetPrompt:
		return params.Text("name"), true
	case ReadResource:
		return params.Text("uri"), true
	case GetTask, UpdateTask, CancelTask:
		return params.Text("taskId"), true
	}
	return "", false
}

const encodedPrefix, encodedSuffix = "=?base64?", "?="

func encodedPart(value string) (string, bool) {
	rest, prefixed := strings.CutPrefix(value, encodedPrefix)
	rest, suffixed := strings.CutSuffix(rest, encodedSuffix)
	return rest, prefixed && suffixed
}

func unsafeInHeader(r rune) bool { return r < ' ' || r > '~' }

// EncodeHeader makes any text fit for a header.
// https://modelcontextprotocol.io/specification/2026-07-28/basic/transports/streamable-http#value-encoding
func EncodeHeader(text string) string {
	_, looksEncoded := encodedPart(text)
	if looksEncoded || strings.ContainsFunc(text, unsafeInHeader) || strings.Trim(text, " ") != text {
		return encodedPrefix + base64.StdEncoding.EncodeToString([]byte(text)) + encodedSuffix
	}
	return text
}

// DecodeHeader reverses [EncodeHeader] for a header that must occur exactly once.
func DecodeHeader(values []string) (string, bool) {
	if len(values) != 1 {
		return "", false
	}
	if encoded, ok := encodedPart(values[0]); ok {
		text, err := base64.StdEncoding.Strict().DecodeString(encoded)
		return string(text), err == nil
	}
	return values[0], !strings.ContainsFunc(values[0], func(r rune) bool { return r != '\t' && unsafeInHeader(r) })
}

// Mirror is a tool argument that is repeated in an HTTP header.
type Mirror struct {
	Header string
	Value  Value // nil if the call has no such argument
}

// Text returns the header's value before encoding, and whether there is one.
func (m Mirror) Text() (string, bool) {
	switch m.Value.Kind() {
	case '"':
		return Unquote(m.Value)
	case '0':
		if n, err := strconv.ParseFloat(string(m.Value), 64); err == nil && strings.ContainsAny(string(m.Value), ".eE") {
			return strconv.FormatFloat(n, 'f', -1, 64), true
		}
		return string(m.Value), true
	case 't', 'f':
		return string(m.Value), true
	}
	return "", false
}

// Matches reports whether a request's headers of this name agree with the argument.
func (m Mirror) Matches(values []string) bool {
	want, present := m.Text()
	if !present {
		return len(values) == 0
	}
	got, ok := DecodeHeader(values)
	if ok && m.Value.Kind() == '0' && Value(got).Kind() == '0' {
		got, _ = Mirror{Value: Value(got)}.Text()
	}
	return ok && got == want
}
