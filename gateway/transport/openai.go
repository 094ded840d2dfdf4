package transport

import (
	"cmp"
	"fmt"
	"net/http"
	"time"

	"github.com/maypok86/otter/v2"

	"github.com/mcpgateway/mcp-gateway/gateway/catalog"
	"github.com/mcpgateway/mcp-gateway/internal/telemetry"
	"github.com/mcpgateway/mcp-gateway/internal/wire"
)

// toolsPath serves tools in the format of OpenAI's Chat Completions.
const toolsPath = "/v1/tools"

func writeOpenAIError(w http.ResponseWriter, status int, e *wire.Error) {
	kind := cmp.Or(map[int]string{
		http.StatusUnauthorized: "authentication_error", http.StatusForbidden: "permission_error", http.StatusServiceUnavailable: "server_error",
	}[status], "invalid_request_error")
	failure := wire.Object{wire.Text("message", e.Message), wire.Text("type", kind)}
	writeBody(w, status, [][]byte{wire.Object{wire.Field("error", failure.Value())}.Value()})
}

func newFunctions() *otter.Cache[string, []byte] {
	return otter.Must(&otter.Options[string, []byte]{MaximumWeight: 32 << 20, Weigher: func(digest string, body []byte) uint32 { return uint32(len(digest) + len(body)) }})
}

func (in *inbound) listFunctions() *refusal {
	list, refused := in.list(wire.Tool)
	if refused != nil {
		return refused
	}
	body, known := in.server.functions().GetIfPresent(list.Summary().Digest)
	if !known {
		tools, _ := wire.ParseArray(list.Fields.Get("tools"))
		for i, tool := range tools {
			tools[i] = asFunction(tool)
		}
		answer := wire.Object{wire.Field("tools", wire.Array(tools))}
		if unknown := list.Fields.Child("_meta").Get(catalog.MetaUnknownTools); unknown != nil {
			answer = append(answer, wire.Field("unknown_tools", unknown))
		}
		body = answer.Value()
		in.server.functions().Set(list.Summary().Digest, body)
	}
	writeBody(in.w, http.StatusOK, [][]byte{body})
	return nil
}

func asFunction(text wire.Value) wire.Value {
	tool, _ := wire.ParseObject(text)
	function, schema := wire.Object{wire.Field("name", tool.Get("name"))}, tool.Get("inputSchema")
	if description := cmp.Or(tool.Text("description"), tool.Text("title")); description != "" {
		function = append(function, wire.Text("description", description))
	}
	if members := tool.Child("inputSchema"); !members.Has("properties") { // without which some endpoints refuse the whole request
		schema = members.With("properties", wire.Value("{}")).Value()
	}
	return wire.Object{wire.Text("type", "function"), wire.Field("function", append(function, wire.Field("parameters", schema)).Value())}.Value()
}

// readCalls returns the tool_calls of an assistant's message. It fails, and nothing runs, if one could not be answered.
func (in *inbound) readCalls() (calls []wire.Object, _ *refusal) {
	if refused := in.checkType(); refused != nil {
		return nil, refused
	}
	body, refused := in.readBody()
	if refused != nil {
		return nil, refused
	}
	list := wire.Value(body)
	if list.Kind() == '{' {
		message, err := wire.ParseObject(body)
		if list = message.Get("tool_calls"); err != nil {
			return nil, refuse(http.StatusBadRequest, wire.CodeParse, "the body cannot be read: %v", err)
		}
	}
	entries, err := wire.ParseArrayUpTo(list, maxBatch)
	if err != nil && wire.AsError(err).Outcome == wire.OutcomeLimited {
		return nil, badRequest(wire.Limited("a message can have %d tool_calls", maxBatch))
	} else if err != nil || list.Kind() != '[' {
		return nil, refuse(http.StatusBadRequest, wire.CodeInvalidRequest, `the body must be an assistant's message as JSON, with a list in "tool_calls"`)
	}
	for i, entry := range entries {
		call, err := wire.ParseObject(entry)
		if calls = append(calls, call); err != nil || call.Text("id") == "" {
			return nil, refuse(http.StatusBadRequest, wire.CodeInvalidRequest, `tool_calls[%d] must be an object with an "id", and no key twice`, i)
		}
	}
	return calls, nil
}

func (in *inbound) callFunctions() *refusal {
	calls, refused := in.readCalls()
	if refused != nil {
		return refused
	}
	contents, answered := make([]jsonText, len(calls)), make(chan struct{}, len(calls))
	for i, call := range calls {
		one := *in
		workers.run(func() { contents[i] = one.callFunction(call) }, func(failure error) {
			if failure != nil {
				contents[i] = failed(failure.Error())
			}
			answered <- struct{}{}
		})
	}
	out, idle, begun := deadlineWriter{w: in.w}, time.NewTicker(wire.KeepAlive), false
	defer idle.Stop()
	for left := len(calls); left > 0; {
		select {
		case <-answered:
			left--
		case <-idle.C: // JSON may start with blank lines, which keep a proxy from giving up on a long call
			in.w.Header()["Content-Type"], in.w.Header()["X-Accel-Buffering"], begun = contentJSON, streamHeaders["X-Accel-Buffering"], true
			out.write([]byte("\n"))
			out.flush()
		}
	}
	parts := [][]byte{messagesStart}
	for i, call := range calls {
		if i > 0 {
			parts = append(parts, comma)
		}
		parts = append(append(append(parts, fmt.Appendf(nil, `{"role":"tool","tool_call_id":%s,"content":"`, call.Get("id"))), contents[i]...), []byte(`"}`))
	}
	if parts = append(parts, []byte("]}")); !begun {
		writeBody(in.w, http.StatusOK, parts)
		return nil
	}
	for _, part := range parts {
		out.write(part)
	}
	return nil
}

// callFunction returns what the model is told of one call.
func (in *inbound) callFunction(call wire.Object) jsonText {
	var result wire.Result
	err := in.takeCall(call)
	if err != nil {
		err = in.server.gateway.Record(&in.req, err)
	} else {
		result, err = in.server.gateway.Handle(in.r.Context(), &in.req, wire.NoPeer{})
	}
	switch {
	case err != nil:
		return failed(wire.AsError(err).Message)
	case result.NeedsInput():
		return failed("the tool needs more rounds with its client, which only a client of MCP can give")
	case result.Fields.True("isError"):
		return append(failed(""), textOf(result.Fields)...)
	}
	return textOf(result.Fields)
}

// takeCall reads a call into the request, as strictly as one that has come by MCP.
func (in *inbound) takeCall(call wire.Object) error {
	function, err := wire.ParseObject(call.Get("function"))
	name, arguments := wire.Field("name", function.Get("name")), function.Get("arguments")
	if err != nil || function.Text("name") == "" {
		return wire.Errorf(wire.CodeInvalidParams, `the call needs a "function" with a "name"`)
	}
	in.req.Params = wire.Object{name}
	if arguments, err = wire.ModelArguments(arguments, in.site.Limits.MessageDepth); err != nil {
		return err
	}
	in.req.Params, in.req.Trace = append(in.req.Params, wire.Field("arguments", arguments)), telemetry.TraceOfMessage(in.req.Trace, call.Get("id"), nil)
	return nil
}
