package wire

import (
	"encoding/json/jsontext"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"unicode/utf8"
)

// Message is a JSON-RPC request, notification or response.
type Message struct {
	ID     Value // nil in a notification
	Method string
	Params Object
	Result Result // in a response without Error
	Error  *Error
}

// IsResponse reports whether the message answers a request.
func (m *Message) IsResponse() bool { return m.Method == "" }

// IsRequest reports whether the message asks for a response.
func (m *Message) IsRequest() bool { return m.ID != nil && !m.IsResponse() }

// ParseClient reads a message from a client. It refuses whatever two JSON readers
// could understand differently, so that what the gateway checks is what a server
// runs. On failure the message holds what was read before the fault.
func ParseClient(text []byte, maxDepth int) (*Message, *Error) {
	m := new(Message)
	if !utf8.Valid(text) {
		return m, Errorf(CodeParse, "the message is not valid UTF-8")
	}
	err := scan(text, maxDepth, false, m.read)
	if err == nil {
		err = Unambiguous(m.Params)
	}
	if err == nil {
		return m, nil
	}
	if refusal, ok := errors.AsType[*Error](err); ok {
		return m, refusal
	}
	syntax, isSyntax := errors.AsType[*jsontext.SyntacticError](err)
	switch {
	case errors.Is(err, jsontext.ErrDuplicateName):
		return m, Errorf(CodeInvalidRequest, "the key %.100q appears twice in one object", syntax.JSONPointer.LastToken())
	case isSyntax:
		return m, Errorf(CodeParse, "the message is not valid JSON: %v at byte %d", syntax.Err, syntax.ByteOffset)
	case errors.Is(err, io.ErrUnexpectedEOF), errors.Is(err, errTrailingData):
		return m, Errorf(CodeParse, "the message is not valid JSON: %v", err)
	}
	return m, Errorf(CodeInvalidRequest, "the message is not valid JSON-RPC: %v", err)
}

// ParseServer reads a message from an upstream server.
func ParseServer(text []byte) (*Message, error) {
	m := new(Message)
	return m, scan(text, 0, true, m.read)
}

func (m *Message) read(s *scanner) error {
	var version, method, id Value
	seen := make([]string, 0, 4)
	err := s.members(func(name string) (err error) {
		if slices.Contains(seen, name) {
			return fmt.Errorf("%q appears twice", name)
		}
		seen = append(seen, name)
		switch null := s.dec.PeekKind() == 'n'; {
		case name == "jsonrpc":
			version, err = s.value()
		case name == "id":
			if id, err = s.value(); id.Kind() == '"' || id.Kind() == '0' {
				m.ID = id
			}
		case name == "method":
			method, err = s.value()
			m.Method, _ = Unquote(method)
		case name == "params" && !null:
			m.Params, err = s.object()
		case name == "result" && !null:
			m.Result, err = s.result()
		case name == "error" && !null:
			m.Error, err = s.rpcError()
		default:
			err = s.skip()
		}
		if errors.Is(err, errNotObject) {
			return fmt.Errorf("%q must be an object", name)
		}
		return err
	})
	answered := m.Error != nil || slices.Contains(seen, "result")
	switch {
	case err != nil:
		return err
	case string(version) != `"2.0"`:
		return errors.New(`"jsonrpc" must be "2.0"`)
	case method != nil && m.Method == "":
		return errors.New(`"method" must be a string that is not empty`)
	case method == nil && !answered:
		return errors.New(`it has none of "method", "result" and "error"`)
	case method != nil && answered:
		return errors.New("it is both a request and a response")
	case m.ID == nil && m.Error == nil && (id != nil || answered):
		return errors.New(`"id" must be a string or a number`)
	}
	return nil
}

// routingKeys are the members that decide where a request goes, whether it may,
// and what is recorded of it.
var routingKeys = []string{
	"name", "uri", "arguments", "_meta", "ref", "type", "argument", "context", "task", "taskId", "requestState", "inputResponses",
	MetaProgressToken, MetaVersion, MetaCapabilities, MetaClientInfo, MetaLogLevel, MetaRelatedTask,
}

// Unambiguous refuses a key that differs from a routing key in case alone. Some
// servers, among them those that use Go's encoding/json, would read it as that key.
func Unambiguous(o Object) error {
	for _, m := range o {
		for _, key := range routingKeys {
			if m.Name != key && strings.EqualFold(m.Name, key) {
				return Errorf(CodeInvalidParams, "the key %q could be taken for %q: keys are case-sensitive", m.Name, key)
			}
		}
	}
	return nil
}

// SameID reports whether two request ids are the same, however a string is escaped.
func SameID(a, b Value) bool {
	textA, okA := Unquote(a)
	textB, okB := Unquote(b)
	return string(a) == string(b) || okA && okB && textA == textB
}

// ModelArguments reads a tool's arguments as a model has written them, as strictly as a client's. Some models give
// the object, some its text, and some nothing for a tool that takes nothing. Its error is for the model to read.
func ModelArguments(given Value, maxDepth int) (Value, error) {
	if text, quoted := Unquote(given); quoted {
		given = Value(strings.TrimSpace(text))
	}
	mistake := func(what, details string) (Value, error) {
		e := Errorf(CodeInvalidParams, "the tool has not run, since its arguments %s%s", what, details).Because(OutcomeError, "the arguments "+what)
		e.Failure = true
		return nil, e
	}
	if len(given) == 0 || string(given) == "null" {
		return Value("{}"), nil
	}
	// One whole value, so that nothing in it can become a member of the request.
	if _, err := jsontext.AppendFormat(nil, given, jsontext.AllowDuplicateNames(false)); err != nil {
		return mistake("are not valid JSON", ": "+strings.TrimPrefix(err.Error(), "jsontext: "))
	} else if given.Kind() != '{' {
		return mistake("must be a JSON object", "")
	} else if _, refused := ParseClient((&Message{Method: CallTool, Params: Object{{"arguments", given}}}).Bytes(), maxDepth); refused != nil {
		return nil, refused
	}
	return given, nil
}
