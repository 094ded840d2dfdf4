package wire

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strconv"
)

// Error codes of JSON-RPC and MCP.
const (
	CodeParse              = -32700
	CodeInvalidRequest     = -32600
	CodeMethodNotFound     = -32601
	CodeInvalidParams      = -32602
	CodeInternal           = -32603
	CodeResourceNotFound   = -32002 // legacy only
	CodeURLElicitation     = -32042 // legacy only
	CodeHeaderMismatch     = -32020
	CodeMissingCapability  = -32021
	CodeUnsupportedVersion = -32022
)

// The gateway's own error codes lie outside the reserved range, as MCP asks.
// https://modelcontextprotocol.io/specification/2026-07-28/basic#error-codes
const (
	CodeUnauthenticated = -31401
	CodeForbidden       = -31403
	CodeConflict        = -31409
	CodeNotConnected    = -31424
	CodeLimited         = -31429
	CodeCancelled       = -31499
	CodeUnavailable     = -31503
)

// Outcome is how an exchange ended, in the words of the audit log.
type Outcome string

// The outcomes.
const (
	OutcomeOK              Outcome = "ok"
	OutcomeRunning         Outcome = "running"
	OutcomeInputRequired   Outcome = "input_required"
	OutcomeToolError       Outcome = "tool_error"
	OutcomeError           Outcome = "error"
	OutcomeDenied          Outcome = "denied"
	OutcomeUnauthenticated Outcome = "unauthenticated"
	OutcomeLimited         Outcome = "limited"
	OutcomeCancelled       Outcome = "cancelled"
	OutcomeTimeout         Outcome = "timeout"
	OutcomeUnknown         Outcome = "unknown"
)

// Outcomes lists them all.
var Outcomes = []Outcome{
	OutcomeOK, OutcomeRunning, OutcomeInputRequired, OutcomeToolError, OutcomeError, OutcomeDenied,
	OutcomeUnauthenticated, OutcomeLimited, OutcomeCancelled, OutcomeTimeout, OutcomeUnknown,
}

// Error is a JSON-RPC error. Code, Message and Data go to the other side; the
// rest is for the gateway.
type Error struct {
	Code    int
	Message string
	Data    Value

	Outcome Outcome
	// Reason is recorded in place of Message. It can say what a client must not
	// learn, such as the rule that hides a tool or a server's address.
	Reason string
	// Quotes says that Reason, after its first colon, has words of the server's, which may repeat the arguments.
	Quotes bool
	// Failure marks a request that was sound but could not be carried out. For
	// a tool call it becomes a result with isError, which the model gets to read.
	Failure bool

	// Received is the error as a server or client sent it.
	Received Object
}

func (e *Error) Error() string { return e.Message }

// Is makes one of the gateway's errors equal to its copies, such as another replica sends.
func (e *Error) Is(target error) bool {
	other, ok := target.(*Error)
	return ok && !e.Relayed() && e.Code == other.Code && e.Message == other.Message
}

// Relayed reports whether a server or client sent the error, not the gateway.
func (e *Error) Relayed() bool { return e.Received != nil }

// Fault reports whether the gateway or a server has failed, and not the request.
func (e *Error) Fault() bool {
	return e.Outcome == OutcomeTimeout || e.Outcome == OutcomeUnknown ||
		e.Outcome == OutcomeError && !e.Relayed() && (e.Code == CodeInternal || e.Code == CodeUnavailable)
}

var limitKey = regexp.MustCompile(`\(((?:limits|rateLimits|llm)\.[^)]+)\)`)

// Limit returns the key of the config that the refusal of something past a limit names, or "" for a fixed limit.
func (e *Error) Limit() string {
	if found := limitKey.FindStringSubmatch(e.Message); found != nil && e.Outcome == OutcomeLimited {
		return found[1]
	}
	return ""
}

// Because returns the error with a reason for the audit log.
func (e *Error) Because(outcome Outcome, reason string) *Error {
	out := *e
	out.Outcome, out.Reason = outcome, reason
	return &out
}

// WithCode returns the error under another code.
func (e *Error) WithCode(code int) *Error {
	out := *e
	out.Code = code
	return &out
}

// WithData returns the error with other data.
func (e *Error) WithData(data Object) *Error {
	out := *e
	out.Data = data.Value()
	return &out
}

// Errorf returns a refusal with the given code.
func Errorf(code int, format string, args ...any) *Error {
	return &Error{Code: code, Message: fmt.Sprintf(format, args...), Outcome: OutcomeError}
}

// Limited returns the refusal of something that is past a limit. The message has its key in brackets, if it has one.
func Limited(format string, args ...any) *Error {
	return Errorf(CodeLimited, format, args...).Because(OutcomeLimited, "")
}

// Failuref returns a failure with the given outcome.
func Failuref(outcome Outcome, format string, args ...any) *Error {
	return &Error{Code: CodeInternal, Message: fmt.Sprintf(format, args...), Outcome: outcome, Failure: true}
}

// Cancellation returns the error that ends a cancelled request.
func Cancellation(why string) *Error {
	return Errorf(CodeCancelled, "%s", why).Because(OutcomeCancelled, "")
}

// UnknownMethod returns the refusal of a method that is not served.
func UnknownMethod(method string) *Error {
	return Errorf(CodeMethodNotFound, "unknown method %.100q", method)
}

// AsError returns err as an Error. The text of an unexpected error is kept from clients.
func AsError(err error) *Error {
	if e, ok := errors.AsType[*Error](err); ok {
		return e
	}
	if errors.Is(err, context.Canceled) {
		return Cancellation("the client closed its connection, or stopped reading it")
	}
	return Errorf(CodeInternal, "internal error").Because(OutcomeError, err.Error())
}

// ParseError reads an error that lies inside another message.
func ParseError(v Value) (e *Error) {
	if scan(v, 0, true, func(s *scanner) (err error) {
		e, err = s.rpcError()
		return err
	}) != nil {
		return Errorf(CodeInternal, "the server reported a failure that cannot be read")
	}
	return e
}

func (s *scanner) rpcError() (*Error, error) {
	o, err := s.object()
	if err != nil {
		return nil, err
	}
	code, err := strconv.Atoi(string(o.Get("code")))
	if err != nil {
		return nil, errors.New(`"error" needs an integer "code"`)
	}
	return &Error{Code: code, Message: o.Text("message"), Data: o.Get("data"), Outcome: OutcomeError, Received: o}, nil
}

func (e *Error) object() Object {
	o := e.Received.With("code", Int(int64(e.Code)))
	if o.Get("message").Kind() != '"' {
		o = o.With("message", Quote(e.Message))
	}
	if e.Data != nil {
		o = o.With("data", e.Data)
	}
	return o
}
